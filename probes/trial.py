"""One example through the whole loop: compile, patch, run, compare, and blame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from blobkit._base.cache import digest
from blobkit._base.clang import CSource
from blobkit._base.errors import CompileError, ToolError, UnsupportedError
from blobkit.compiling.carrier import Carrier, install
from blobkit.compiling.compilers import CompilerOptions, compile_carrier
from blobkit.compiling.requests import Request, requests_of
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import core_of
from blobkit.formats.container.metadata import Port
from blobkit.formats.kernels.kernel import Kernel
from blobkit.graph import Graph, custom, input
from blobkit.graph.tensor import Scope
from blobkit.kernels.building import build_for_host, target_in
from blobkit.kernels.source import KernelSource
from blobkit.oracle.compare import judge_elements
from blobkit.oracle.emulator import Settings, StandIn
from blobkit.oracle.errors import NotModelled, ShaveLimitExceeded
from blobkit.oracle.flushes import without_subnormals
from blobkit.patches.toolchains import BuildOptions, Target
from blobkit.probes.domains import Signature
from blobkit.probes.example import Example
from blobkit.probes.results import Result
from blobkit.probes.running import Run, agree, judged, on_device, on_emulator
from blobkit.probes.subject import Subject
from blobkit.running.arrays import Array
from blobkit.running.references import as_outputs

Shapes = tuple[tuple[int, ...], ...]

_NEEDS_SUBNORMALS = "it is right only with subnormal intermediate values, which the chip flushes to zero"
_OTHER_JUNK = 0x44  # an ordinary number in every type, and not among those that are drawn


@dataclass(frozen=True)
class _Given:
    """A kernel that has been read already, in the form that `custom` takes."""

    _kernel: KernelSource


@dataclass(frozen=True)
class Site:
    """A compiled graph of one custom node, ready for any kernel."""

    carrier: Carrier
    request: Request

    @classmethod
    def make(
        cls,
        code: CSource | Kernel | None,
        signature: Signature,
        shapes: tuple[Shapes, Shapes],
        options: CompilerOptions,
        scope: Scope | int = "element",
        scalars: Mapping[str, int | float] | None = None,
        scratch: int = 0,
    ) -> Site:
        inputs = [
            input(f"x{at}", shape=shape, dtype=signature.inputs[at]) for at, shape in enumerate(shapes[0])
        ]
        specs = list(zip(shapes[1], signature.outputs, strict=True))
        kernel = code and _Given(KernelSource(code))
        made = custom(
            *inputs,
            kernel=kernel,
            scope=scope,
            scalars=scalars,
            scratch=scratch,
            name="probed",
            _outputs=specs,
        )
        graph = Graph(inputs, made if isinstance(made, tuple) else [made])
        requests = requests_of(graph)
        carrier, _ = compile_carrier(graph, requests, options)
        if not carrier.placements[0].invocations:
            raise UnsupportedError(f"no carrier survived Intel's compiler: {carrier.placements[0].reason}")
        return cls(carrier, requests[0])

    @property
    def target(self) -> Target:
        blob = self.carrier.blob
        return target_in(blob, self.request.extension, self.carrier.placements[0].tasks_in(blob))

    def holding(self, kernel: Kernel) -> BlobFile:
        return BlobFile(install(self.carrier.blob, [(self.request, self.carrier.placements[0], kernel)]))


class Bench:
    """Runs examples of one subject. Its kernel is compiled once, and recent blobs are kept for shrinking."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._options = subject.tools.compiler_options()
        self._build = BuildOptions(subject.toolchain, subject.optimization, subject.fast_math)
        self._site = lru_cache(8)(self._make_site)
        self._blob = lru_cache(8)(self._make_blob)
        self._kernel = lru_cache(None)(lambda target: KernelSource(subject.code).build(target, self._build))
        self._host = lru_cache(None)(self._make_host)

    def _make_site(self, signature: Signature, inputs: Shapes, outputs: Shapes) -> Site:
        subject = self.subject
        scope = subject.row_axes if subject.kernel_scope == "row" else subject.kernel_scope
        return Site.make(
            subject.code, signature, (inputs, outputs), self._options, scope, subject.scalars, subject.scratch
        )

    def _make_blob(self, signature: Signature, inputs: Shapes, outputs: Shapes) -> BlobFile:
        site = self._site(signature, inputs, outputs)
        return site.holding(self._kernel(site.target))

    def _make_host(self, target: Target) -> StandIn | None:
        code = self.subject.code
        return build_for_host(code, target) if isinstance(code, CSource) else None

    def expected(self, example: Example) -> list[Array] | None:
        """What the user's function gives, if there is one."""
        if self.subject.reference is None:
            return None
        with np.errstate(all="ignore"):
            given = self.subject.reference(*(self._with_row_axes(array) for array in example.inputs))
        results = [np.atleast_1d(one) for one in (given if isinstance(given, tuple) else (given,))]
        shapes = self._output_shapes(example)
        if self.subject.kernel_scope != "element" and len(results) == len(shapes):
            shapes = tuple(one.shape for one in results)
        ports = [Port(str(at), shape, example.output_dtypes[at]) for at, shape in enumerate(shapes)]
        return as_outputs(ports, tuple(results))

    def _with_row_axes(self, array: Array) -> Array:
        """A copy. A scope of several axes shows the kernel all of them, even in a flat tensor."""
        axes = self.subject.row_axes
        return np.array(array, ndmin=axes if axes > 1 else 0)

    def _output_shapes(self, example: Example) -> Shapes:
        try:
            shape = np.broadcast_shapes(*example.shapes)
        except ValueError:
            shape = example.shapes[0]
        if self.subject.reduces:
            axes = self.subject.row_axes
            shape = (*shape[:-axes], *[1] * axes) if self.subject.kernel_scope == "row" else (1,)
        return (shape,) * len(example.output_dtypes)

    def code_digest(self, example: Example) -> str:
        """Of the compiled kernel, or empty if the example has no blob. Raises if the C does not compile."""
        try:
            site = self._site(example.signature, example.shapes, self._output_shapes(example))
        except (UnsupportedError, CompileError, ToolError):
            return ""
        return digest([self._kernel(site.target).text])

    def run(self, name: str, example: Example, expected: Sequence[Array] | None = None) -> Result:
        result = Result(name, "skipped", signature=str(example.signature), shapes=example.shapes)
        expected = expected or self.expected(example)
        outputs = tuple(array.shape for array in expected) if expected else self._output_shapes(example)
        key = (example.signature, example.shapes, outputs)
        try:
            site = self._site(*key)
        except (UnsupportedError, CompileError) as error:
            return replace(result, detail=error.cause)
        except ToolError as error:
            return replace(result, status="crashed", blame="toolchain", symptom="crash", detail=error.cause)
        blob = self._blob(*key)
        if self._options.compiler == "auto":
            result = replace(result, compiler=site.carrier.compiler)
        try:
            if expected is None:
                self._host(site.target)  # set-up, which the first time takes a minute
            return _Trial(self, site, blob, example, expected).judge(result)
        except UnsupportedError as error:
            return replace(result, detail=error.cause)


@lru_cache(maxsize=16)
def bench_of(subject: Subject) -> Bench:
    """Kept from call to call, since a test under Hypothesis brings one example at a time."""
    return Bench(subject)


class _Trial:
    def __init__(
        self, bench: Bench, site: Site, blob: BlobFile, example: Example, expected: Sequence[Array] | None
    ) -> None:
        self.bench = bench
        self.site = site
        self.blob = blob
        self.example = example
        self.expected = expected
        self.tolerance = bench.subject.tolerance
        self.settings = replace(
            bench.subject.emulator_settings, order_seed=example.order_seed, junk=example.junk
        )

    def _run(self, settings: Settings) -> Run:
        return on_emulator(self.blob, self.example.inputs, settings)

    def _run_host(self, settings: Settings) -> Run | None:
        if (host := self.bench._host(self.site.target)) is None:
            return None
        tasks = (self.blob.schedule.invocations[at] for at in self.site.carrier.placements[0].invocations)
        return self._run(replace(settings, stand_ins=dict.fromkeys(tasks, host)))

    def judge(self, result: Result) -> Result:
        try:
            emulated = self._run(self.settings)
        except NotModelled as gap:
            return replace(result, backend="emulator", detail=gap.cause)
        inputs = self.example.inputs
        result = replace(result, backend="emulator", warning=next(iter(emulated.warnings), None))
        if emulated.fault:
            return self._blame(
                replace(result, status="failed", symptom="fault", detail=emulated.fault.cause), emulated
            )
        expected = self.expected
        if expected is None:
            # Other junk and another order, or both builds would make the same of memory that nothing wrote.
            host = self._run_host(replace(self.settings, junk=_OTHER_JUNK, order_seed=None))
            assert host
            if host.fault:
                return replace(
                    result, status="failed", blame="kernel", symptom="fault", detail=host.fault.cause
                )
            expected = host.outputs
        elif self._is_wrong_only_by_flushing(emulated, expected):
            expected = self._with_subnormal_inputs_as_zeros(emulated.outputs, expected)
            result = judged(result, inputs, emulated.outputs, expected, self.tolerance)
            if result.is_failure:
                return _blamed(result, "kernel", _NEEDS_SUBNORMALS)
        result = judged(result, inputs, emulated.outputs, expected, self.tolerance)
        if result.is_failure:
            return self._blame(result, emulated)
        ran = on_device(self.blob, inputs, self.bench.subject.backend, result)
        if not isinstance(ran, Run):
            return ran or result
        result = judged(replace(result, backend="npu"), inputs, ran.outputs, expected, self.tolerance)
        if not result.is_failure:
            return result
        return self._unstable(result, emulated) or _blamed(
            result, "device", "the emulator is right on the same blob"
        )

    def _is_wrong_only_by_flushing(self, emulated: Run, expected: Sequence[Array]) -> bool:
        if not emulated.has_flushed or agree(emulated.outputs, expected, self.tolerance):
            return False
        kept = self._run(replace(self.settings, keep_subnormals=True))
        return not kept.fault and agree(kept.outputs, expected, self.tolerance)

    def _with_subnormal_inputs_as_zeros(
        self, got: Sequence[Array], expected: Sequence[Array]
    ) -> Sequence[Array]:
        """No kernel can help how the chip reads its inputs, so an element may be right for those instead."""
        flushed_bits = core_of(self.blob.chip).flushed_float_bits
        inputs = [without_subnormals(array, flushed_bits) for array in self.example.inputs]
        zeroed = on_emulator(self.blob, inputs, replace(self.settings, keep_subnormals=True))
        if zeroed.fault:
            return expected
        allowed = []
        for ours, exact, other in zip(got, expected, zeroed.outputs, strict=True):
            passes = judge_elements(ours.ravel(), other.ravel(), self.tolerance).passed
            allowed.append(np.where(passes.reshape(ours.shape), other, exact))
        return allowed

    def _unstable(self, result: Result, emulated: Run) -> Result | None:
        shaky = replace(result, symptom="unstable")
        if not self._run(replace(self.settings, junk=_OTHER_JUNK)).same_as(emulated):
            return _blamed(
                shaky, "kernel", "the result changes with the junk in unwritten memory and registers"
            )
        other = None if self.settings.order_seed is not None else 1
        if not self._run(replace(self.settings, order_seed=other)).same_as(emulated):
            return _blamed(
                shaky, "toolchain", "the result changes with the order of tasks that no barrier separates"
            )
        return None

    def _blame(self, result: Result, emulated: Run) -> Result:
        if unstable := self._unstable(result, emulated):
            return unstable
        host = None if isinstance(emulated.fault, ShaveLimitExceeded) else self._run_host(self.settings)
        if host is None:
            return replace(result, blame="kernel")
        if host.fault:
            reason = "its host build faults too" if emulated.fault else "its host build faults"
            return _blamed(result, "kernel", reason)
        if self.expected and not agree(host.outputs, self.expected, self.tolerance):
            return _blamed(result, "kernel", "its host build is wrong too")
        if not emulated.fault and agree(emulated.outputs, host.outputs, self.tolerance):
            return _blamed(result, "kernel", "its host build is within the tolerance of that value")
        verdict = "is right" if self.expected else "differs"
        return _blamed(
            result, "toolchain", f"its host build {verdict} (which C with undefined behaviour can also cause)"
        )


def _blamed(result: Result, party: str, reason: str) -> Result:
    return replace(result, blame=party, detail=f"{result.detail}; {reason}")
