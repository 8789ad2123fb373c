"""Running a blob and comparing the result with a reference."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError, blaming
from blobkit._base.files import StrPath
from blobkit.formats.blob import BlobFile
from blobkit.kernels.reading import read_kernel
from blobkit.oracle.compare import Comparison, Tolerance, compare, with_agreement
from blobkit.oracle.emulator import Settings
from blobkit.oracle.model_rule import compare_to_model
from blobkit.oracle.precision import FP16, QUANTISED, rounded_outputs, steps_in_a_row, working_precision
from blobkit.oracle.provenance import NO_INVOCATION, producers
from blobkit.running.arrays import Array, random_inputs
from blobkit.running.backends import run_once
from blobkit.running.references import (
    MODEL_SUFFIXES,
    as_outputs,
    load_function,
    names_function,
    run_host_build,
)
from blobkit.running.sessions import RunResult

if TYPE_CHECKING:
    from blobkit.device.origin import DeviceRecord
    from blobkit.running.sensitivity import Trials

SCHEMA = "blobkit.check.v1"

Against = Callable[..., Any] | BlobFile | StrPath


@dataclass(frozen=True)
class CheckResult:
    """True when every output passed."""

    outputs: Mapping[str, Comparison]
    backend: str
    reference: str  # what gave the expected values
    shave_cycles: int | None
    device: DeviceRecord | None = None  # the chip and the versions, from an NPU
    flushes: Mapping[str, int] = field(default_factory=dict, repr=False)  # as in RunResult
    judged_as_f16: tuple[str, ...] = ()  # the wider outputs that got FP16's default tolerance
    precision: str | None = None  # against a model: what the blob works in, if that set a tolerance

    @property
    def passed(self) -> bool:
        return all(comparison.passed for comparison in self.outputs.values())

    @property
    def undecided(self) -> bool:
        """Whether it fails only by outputs that rounding leaves no verdict on."""
        return not self.passed and all(one.passed or one.undecided for one in self.outputs.values())

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "passed": self.passed,
            "undecided": self.undecided,
            "backend": self.backend,
            "reference": self.reference,
            "shave_cycles": self.shave_cycles,
            "device": self.device and self.device.to_json(),
            "flushes": dict(self.flushes),
            "judged_as_f16": list(self.judged_as_f16),
            "precision": self.precision,
            "outputs": [{"name": name, "passed": c.passed, **asdict(c)} for name, c in self.outputs.items()],
        }


@dataclass(frozen=True)
class Reference:
    """What to compare with. `group` and the preprocessor settings apply to a C file's host build."""

    against: Against
    group: int | None = None
    definitions: Sequence[str] = ()
    include_dirs: Sequence[StrPath] = ()
    custom: Mapping[str, Any] | None = None  # for a model: what computes some of its nodes, by selector

    def __post_init__(self) -> None:
        if self.custom and not self.is_model:
            raise InputError(
                "custom nodes were given, but the reference is no model", "Check against the model."
            )

    @property
    def _path(self) -> str:
        return os.fspath(self.against) if isinstance(self.against, str | os.PathLike) else ""

    @property
    def is_model(self) -> bool:
        return Path(self._path).suffix.lower() in MODEL_SUFFIXES

    @property
    def is_exact(self) -> bool:
        """Whether it is free of the rounding in the blob, which a host build or another blob shares."""
        return callable(self.against) or self.is_model or names_function(self._path)

    def draw_inputs(self, blob: BlobFile, seed: int, value_range: tuple[float, float]) -> dict[str, Array]:
        """A model says which integers its inputs may hold."""
        ports = blob.metadata.inputs
        if not self.is_model or all(port.dtype[0] not in "iu" for port in ports):
            return random_inputs(ports, seed, value_range)
        from blobkit.kernels.replacing import parse_replacements
        from blobkit.running.model_reference import valid_ranges

        valid = valid_ranges(self._path, ports, parse_replacements(self.custom))
        return random_inputs(ports, seed, value_range, valid)

    def trials(self, blob: BlobFile, inputs: Sequence[Array]) -> Trials | None:
        """Only a model has steps that could round."""
        if not self.is_model:
            return None
        from blobkit.kernels.replacing import parse_replacements
        from blobkit.running.model_reference import as_graph
        from blobkit.running.sensitivity import Trials

        ports = (blob.metadata.inputs, blob.metadata.outputs)
        read = partial(as_graph, self._path, ports, inputs, parse_replacements(self.custom))
        return Trials(read, {"definitions": self.definitions, "include_dirs": self.include_dirs})

    def _run_model(self, name: str, blob: BlobFile, inputs: Sequence[Array]) -> tuple[list[Array], str]:
        from blobkit.kernels.replacing import parse_replacements
        from blobkit.running.model_reference import run_model

        replacements = parse_replacements(self.custom)
        ports = (blob.metadata.inputs, blob.metadata.outputs)
        outputs, runner = run_model(
            name, ports, inputs, replacements, definitions=self.definitions, include_dirs=self.include_dirs
        )
        parts = [f"{one.selector} from {_describe(one.kernel)}" for one in replacements]
        return outputs, ", with ".join(filter(None, (f"{name} on {runner}", ", ".join(parts))))

    def evaluate(
        self, blob: BlobFile, inputs: Sequence[Array], backend: str, settings: Settings
    ) -> tuple[list[Array], str]:
        against = self.against
        ports = blob.metadata.outputs
        if isinstance(against, BlobFile):
            return _run_other(against, blob, inputs, backend, settings, "another blob")
        if callable(against):
            name = getattr(against, "__name__", "a function")
            return as_outputs(ports, against(*(array.copy() for array in inputs))), name
        name = os.fspath(against)
        with blaming(name):
            if names_function(against):
                return as_outputs(ports, load_function(against)(*(array.copy() for array in inputs))), name
            if self.is_model:
                return self._run_model(name, blob, inputs)
            found = read_kernel(against, definitions=self.definitions, include_dirs=self.include_dirs)
            if isinstance(found, BlobFile):
                return _run_other(found, blob, inputs, backend, settings, name)
            if isinstance(found, CSource) and Path(name).suffix.lower() == ".c":
                return run_host_build(blob, found, self.group, inputs, settings), f"the host build of {name}"
            raise InputError(
                "this cannot be a reference", "Give FILE.py:FUNCTION, a .c kernel, a model or a blob."
            )


def _describe(kernel: object) -> str:
    if callable(kernel):
        return getattr(kernel, "__name__", "a function")
    if not isinstance(kernel, str | os.PathLike):
        return "its kernel's host build"
    return os.fspath(kernel) if names_function(kernel) else f"the host build of {os.fspath(kernel)}"


def _run_other(
    other: BlobFile, blob: BlobFile, inputs: Sequence[Array], backend: str, settings: Settings, name: str
) -> tuple[list[Array], str]:
    result = run_once(other, inputs, backend, settings)
    return as_outputs(blob.metadata.outputs, tuple(result.values())), f"{name} on the {result.backend}"


def judge(
    blob: BlobFile,
    result: RunResult,
    expected: Sequence[Array],
    reference: str,
    tolerance: Tolerance,
    is_exact: bool = False,
    trials: Trials | None = None,
) -> CheckResult:
    """Against an exact reference, the default tolerance is that of the precision which the blob works in.

    A model comes with its `trials`.
    """
    wanted = dict(zip(result, expected, strict=True))
    outputs = {
        name: with_agreement(compare(result[name], wanted[name], tolerance), result[name], wanted[name])
        for name in result
    }
    wide = [name for name in result if result[name].dtype in (np.float32, np.float64)]
    loosened: tuple[str, ...] = ()
    precision = None
    if is_exact and tolerance == Tolerance() and not all(outputs[name].passed for name in wide):
        is_rounded = dict(zip(result, rounded_outputs(blob), strict=True))
        loosened = tuple(name for name in wide if is_rounded[name])
    halves = [name for name in result if result[name].dtype == np.float16]
    if trials and tolerance == Tolerance():
        if judged := [*loosened, *halves, *_rounded_integers(blob, result, outputs)]:
            precision = working_precision(blob)
            share = model_share(blob, trials)
            for at, name in enumerate(result):
                if name in judged:
                    outputs[name] = compare_to_model(result[name], wanted[name], share, trials.of(at))
            if any((outputs[name].rms_tolerance or 0) > share for name in judged):
                precision = QUANTISED  # the compiler may compute a quantised model in FP16
    else:
        for_halves = Tolerance(*tolerance.resolved(np.dtype(np.float16)))
        for name in loosened:
            found = compare(result[name], wanted[name], for_halves)
            outputs[name] = with_agreement(found, result[name], wanted[name])
    if not all(comparison.passed for comparison in outputs.values()):
        outputs = {
            name: _located(outputs[name], at) for name, at in zip(result, producers(blob), strict=True)
        }
    ran = (result.backend, reference, result.shave_cycles, result.device, result.flushes)
    return CheckResult(outputs, *ran, loosened, precision.name if precision else None)


def model_share(blob: BlobFile, trials: Trials) -> float:
    """What a model's own quantisers do is measured. Only those that the compiler added widen the limit."""
    precision = working_precision(blob)
    if precision is QUANTISED and trials.is_quantised:
        precision = FP16
    return precision.error_after(steps_in_a_row(blob))


def _rounded_integers(blob: BlobFile, result: RunResult, outputs: Mapping[str, Comparison]) -> list[str]:
    """Those that differ, and follow from something that the blob rounded."""
    differing = [name for name in result if result[name].dtype.kind != "f" and not outputs[name].passed]
    is_rounded = dict(zip(result, rounded_outputs(blob), strict=True)) if differing else {}
    return [name for name in differing if is_rounded[name]]


def _located(comparison: Comparison, invocations: Array) -> Comparison:
    found = [(mismatch, int(invocations[mismatch.index])) for mismatch in comparison.mismatches]
    located = (replace(mismatch, invocation=None if at == NO_INVOCATION else at) for mismatch, at in found)
    return replace(comparison, mismatches=tuple(located))
