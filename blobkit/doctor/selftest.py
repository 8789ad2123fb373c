"""A ladder of blobs for the device, from the best understood to the least. It stops at the first loss."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

import blobkit
from blobkit import samples
from blobkit._base.errors import BlobkitError, MissingToolError, UnsupportedError
from blobkit._base.progress import log
from blobkit.blob import Blob
from blobkit.blob import open as open_blob
from blobkit.compiling.compilers import CompilerOptions
from blobkit.device import compiler
from blobkit.device.compatibility import require_fit
from blobkit.device.errors import DeviceLost, Refused
from blobkit.device.history import History, rung_entry
from blobkit.device.info import DeviceInfo
from blobkit.device.origin import holds_external_kernels
from blobkit.doctor.forms.survey import Survey
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import NPU3720
from blobkit.running.arrays import Array, random_inputs
from blobkit.running.backends import open_session
from blobkit.samples.reference import gelu

RUNGS = ("stock", "transplant", "movitools", "open", "forms", "builtin", "external")
_CASES_NAMED = 12
TIMEOUT = 20.0  # each blob needs a few milliseconds at most

# GELU covers FP32 arithmetic and the math library. This adds FP16, integers, a table, a call and a stack.
_MIXED_KERNEL = b"""#include <blobkit/kernel.h>
static const int primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
__attribute__((noinline)) static int digit_sum(int n) {
    volatile int digits[4];
    for (int k = 0; k < 4; k++, n /= 10) digits[k] = n % 10;
    return digits[0] + digits[1] + digits[2] + digits[3];
}
BLOBKIT_KERNEL(args) {
    const _Float16 *x = bk_data(args, 0);
    _Float16 *y = bk_data(args, 1);
    for (unsigned i = 0, count = bk_count(args, 1); i < count; i++) {
        int n = (int)((x[i] < 0 ? -(float)x[i] : (float)x[i]) * 256);
        y[i] = (_Float16)(digit_sum(n) + n % primes[n & 7]);
    }
}
"""
# No carrier has this signature. Its operands lie in DDR.
_EXTERNAL_KERNEL = b"""#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    const float *x = bk_data(args, 0);
    float *doubled = bk_data(args, 1);
    long long *positives = bk_data(args, 2);
    unsigned width = bk_dim(args, 0, 0);
    for (unsigned row = 0; row < bk_count(args, 2); row++) {
        positives[row] = 0;
        for (unsigned i = row * width; i < (row + 1) * width; i++) {
            doubled[i] = 2 * x[i];
            positives[row] += x[i] > 0;
        }
    }
}
"""


def _external(x: Array) -> Array:
    return np.concatenate([2 * x.ravel(), (x > 0).sum(axis=-1)])


def _mixed(x: Array) -> Array:
    n = (np.abs(x.astype(np.float64)) * 256).astype(np.int64)
    digit_sum = sum(n // 10**place % 10 for place in range(4))
    primes = np.array([2, 3, 5, 7, 11, 13, 17, 19])
    result: Array = digit_sum + n % primes[n % len(primes)]
    return result


@dataclass(frozen=True)
class RungResult:
    name: str
    status: Literal["passed", "wrong", "failed", "lost", "skipped", "not run"]
    detail: str
    max_abs_error: float | None = None

    @property
    def is_failure(self) -> bool:
        return self.status in ("wrong", "failed", "lost")


class _Trial(NamedTuple):
    what: str
    blob: bytes
    reference: Callable[[Array], Any]
    tolerance: float  # absolute, and relative


class _Ladder:
    def __init__(self, device: DeviceInfo) -> None:
        self.device = device

    def carrier(self, operation: str, dtype: str) -> Blob:
        """The packaged blob where it fits the device, else the same model compiled for it."""
        from blobkit.graph import Graph, input, op, serialize_ir
        from blobkit.intel import offline
        from blobkit.intel.precision import keeping_f32

        sample = open_blob(samples.FOLDER / f"{operation.lower()}_{dtype}.blob")
        try:
            require_fit(BlobFile(sample.to_bytes()), self.device)
        except UnsupportedError:
            x = input("x", shape=sample.inputs[0].shape, dtype=dtype)
            ir = serialize_ir(Graph([x], [op(operation, x)], operation))
            config = keeping_f32([operation]) if dtype == "f32" else {}
            if compiler.is_available() and compiler.provenance() == self.device:
                return open_blob(compiler.compile_ir(ir.xml, ir.weights, config=config))
            config = {**config, "NPU_TILES": str(self.device.tiles)}
            return open_blob(
                offline.compile_ir(ir.xml, ir.weights, chip=str(self.device.chip), config=config)
            )
        return sample

    def stock(self) -> Iterator[_Trial]:
        yield _Trial("Intel's Abs", self.carrier("Abs", "f16").to_bytes(), np.abs, 1e-4)

    def transplant(self) -> Iterator[_Trial]:
        patched = self.carrier("Abs", "f16").patch(self.carrier("Exp", "f16"))
        yield _Trial("Intel's Exp, moved into the Abs blob", patched.to_bytes(), np.exp, 1e-2)

    def movitools(self) -> Iterator[_Trial]:
        yield self._gelu("movitools")

    def open(self) -> Iterator[_Trial]:
        yield self._gelu("open")
        patched = self.carrier("Abs", "f16").patch(_MIXED_KERNEL, toolchain="open")
        yield _Trial("integer and FP16 code", patched.to_bytes(), _mixed, 0)

    def _gelu(self, toolchain: str) -> _Trial:
        patched = self.carrier("Abs", "f32").patch(samples.GELU, toolchain=toolchain)
        return _Trial("FP32 GELU", patched.to_bytes(), gelu, 1e-4)

    def builtin(self) -> Iterator[_Trial]:
        if self.device.chip != NPU3720.name:
            raise UnsupportedError("the builtin compiler makes blobs for NPU3720 only")
        x = blobkit.input("x", shape=(1, 2048), dtype="f32")
        y = blobkit.custom(x, source=samples.GELU, name="gelu")
        graph = blobkit.Graph([x], [y])
        with closing(
            blobkit.compile(graph, compiler="builtin", toolchain="open", backend="emulator")
        ) as made:
            yield _Trial("FP32 GELU in a blob that blobkit linked", made.to_bytes(), gelu, 1e-4)

    def external(self) -> Iterator[_Trial]:
        x = blobkit.input("x", shape=(7, 300), dtype="f32")
        outputs = [x.spec, ((7,), "i64")]
        made = blobkit.custom(x, source=_EXTERNAL_KERNEL, scope="tensor", _outputs=outputs)
        tiles = f'--config NPU_TILES="{self.device.tiles}"'
        options: dict[str, Any] = {"chip": self.device.chip, "build_flags": tiles}
        with closing(
            blobkit.compile(
                blobkit.Graph([x], made), compiler="offline", toolchain="open", backend="emulator", **options
            )
        ) as program:
            content = program.to_bytes()
        if not holds_external_kernels(BlobFile(content)):
            raise UnsupportedError("Intel's compiler made no external kernel of the node")
        yield _Trial("an external kernel with two outputs", content, _external, 0)


def self_test(device: DeviceInfo) -> list[RungResult]:
    """Each run is in a child process. Rungs that pass are remembered for `auto`; the others are forgotten."""
    ladder = _Ladder(device)
    history = History(device)
    results: list[RungResult] = []
    for name in RUNGS:
        history.remove(rung_entry(name))
    history.set_passed_forms(())
    for number, name in enumerate(RUNGS, start=1):
        if any(result.status == "lost" for result in results):
            results.append(RungResult(name, "not run", "the device was lost on an earlier rung"))
            continue
        log.info("[%d/%d] Self-test: %s", number, len(RUNGS), name)
        if name == "forms":
            results.append(_try_forms(device, history))
        else:
            results.append(_climb(name, getattr(ladder, name)(), device))
        if results[-1].status == "passed":
            history.add(rung_entry(name))
    return results


def _climb(name: str, making: Iterator[_Trial], device: DeviceInfo) -> RungResult:
    try:
        trials = list(making)
    except (MissingToolError, UnsupportedError) as error:
        return RungResult(name, "skipped", error.cause)
    except BlobkitError as error:
        return RungResult(name, "failed", f"could not be built: {error}")
    worst = 0.0
    for trial in trials:
        try:
            got, expected = _run(trial, device)
        except DeviceLost as error:
            return RungResult(name, "lost", f"{trial.what}: {error}")
        except BlobkitError as error:
            never_sent = isinstance(error, UnsupportedError) and not isinstance(error, Refused)
            return RungResult(name, "skipped" if never_sent else "failed", f"{trial.what}: {error}")
        errors = np.abs(got - expected)
        worst = float(np.max(errors, initial=worst))
        if wrong := np.flatnonzero(~(errors <= trial.tolerance * (1 + np.abs(expected)))).tolist():
            first = f"element {wrong[0]} is {got[wrong[0]]:.6g}, not {expected[wrong[0]]:.6g}"
            return RungResult(
                name, "wrong", f"{trial.what}: {len(wrong)} of {got.size} differ; {first}", worst
            )
    return RungResult(name, "passed", "; ".join(trial.what for trial in trials), worst)


def _try_forms(device: DeviceInfo, history: History) -> RungResult:
    """A wrong result costs only its own form. A rung that did not end vouches for none."""

    def on_device(blob: BlobFile, given: Array) -> list[Array]:
        backend = f"npu:{device.index}"  # the survey's own run on the emulator stands for the pre-flight
        with closing(open_session(blob, backend, timeout=TIMEOUT, isolate=True, preflight=False)) as session:
            return list(session.run([given]).values())

    survey = Survey(str(device.chip))
    options = CompilerOptions(chip=device.chip, config={"NPU_TILES": str(device.tiles)})
    try:
        survey.run(options, on_device)
    except BlobkitError as error:
        never_sent = isinstance(error, MissingToolError | UnsupportedError) and not isinstance(error, Refused)
        if never_sent and not survey.tried:
            return RungResult("forms", "skipped", error.cause)
        if not survey.running:
            return RungResult("forms", "failed", f"could not be built: {error}")
        where = f"among {survey.running[0].id} to {survey.running[-1].id}"
        return RungResult("forms", "lost" if isinstance(error, DeviceLost) else "failed", f"{where}: {error}")
    history.set_passed_forms(survey.passed_forms)
    tally = f"{len(survey.passed_forms)} instruction forms passed, in {len(survey.tried)} cases"
    if not survey.wrong:
        return RungResult("forms", "passed", tally)
    named = " ".join(entry.id for entry in survey.wrong[:_CASES_NAMED])
    advice = "`blobkit probe --suite --backend npu --only instruction --only latency` says how"
    return RungResult("forms", "wrong", f"{tally}; {len(survey.wrong)} differ: {named}\n{advice}")


def _run(trial: _Trial, device: DeviceInfo) -> tuple[Array, Array]:
    blob = BlobFile(trial.blob)
    (x,) = random_inputs(blob.metadata.inputs, 0, (-4, 4)).values()
    with closing(open_session(blob, f"npu:{device.index}", timeout=TIMEOUT, isolate=True)) as session:
        outputs = session.run([x]).values()
    got = np.concatenate([output.astype(np.float64).ravel() for output in outputs])
    return got, np.ravel(trial.reference(x.astype(np.float64)))
