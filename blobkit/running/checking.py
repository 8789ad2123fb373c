"""Running a blob and comparing the result with a reference."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError, blaming
from blobkit._base.files import StrPath
from blobkit.formats.blob import BlobFile
from blobkit.kernels.reading import read_kernel
from blobkit.oracle.compare import Comparison, Tolerance, compare
from blobkit.oracle.emulator import Settings
from blobkit.oracle.provenance import NO_INVOCATION, producers
from blobkit.running.arrays import Array
from blobkit.running.backends import run_once
from blobkit.running.references import (
    MODEL_SUFFIXES,
    as_outputs,
    load_function,
    names_function,
    run_host_build,
    run_on_cpu,
)
from blobkit.running.sessions import RunResult

if TYPE_CHECKING:
    from blobkit.device.origin import DeviceRecord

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

    @property
    def passed(self) -> bool:
        return all(comparison.passed for comparison in self.outputs.values())

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "passed": self.passed,
            "backend": self.backend,
            "reference": self.reference,
            "shave_cycles": self.shave_cycles,
            "device": self.device and self.device.to_json(),
            "flushes": dict(self.flushes),
            "outputs": [{"name": name, "passed": c.passed, **asdict(c)} for name, c in self.outputs.items()],
        }


@dataclass(frozen=True)
class Reference:
    """What to compare with. `group` and the preprocessor settings apply to a C file's host build."""

    against: Against
    group: int | None = None
    definitions: Sequence[str] = ()
    include_dirs: Sequence[StrPath] = ()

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
            if Path(name).suffix.lower() in MODEL_SUFFIXES:
                return run_on_cpu(against, blob, inputs), f"{name} on OpenVINO's CPU plugin"
            found = read_kernel(against, definitions=self.definitions, include_dirs=self.include_dirs)
            if isinstance(found, BlobFile):
                return _run_other(found, blob, inputs, backend, settings, name)
            if isinstance(found, CSource) and Path(name).suffix.lower() == ".c":
                return run_host_build(blob, found, self.group, inputs, settings), f"the host build of {name}"
            raise InputError(
                "this cannot be a reference", "Give FILE.py:FUNCTION, a .c kernel, a model or a blob."
            )


def _run_other(
    other: BlobFile, blob: BlobFile, inputs: Sequence[Array], backend: str, settings: Settings, name: str
) -> tuple[list[Array], str]:
    result = run_once(other, inputs, backend, settings)
    return as_outputs(blob.metadata.outputs, tuple(result.values())), f"{name} on the {result.backend}"


def judge(
    blob: BlobFile, result: RunResult, expected: Sequence[Array], reference: str, tolerance: Tolerance
) -> CheckResult:
    comparisons = [compare(got, want, tolerance) for got, want in zip(result.values(), expected, strict=True)]
    if not all(comparison.passed for comparison in comparisons):
        comparisons = [_located(*pair) for pair in zip(comparisons, producers(blob), strict=True)]
    outputs = dict(zip(result, comparisons, strict=True))
    return CheckResult(outputs, result.backend, reference, result.shave_cycles, result.device, result.flushes)


def _located(comparison: Comparison, invocations: Array) -> Comparison:
    found = [(mismatch, int(invocations[mismatch.index])) for mismatch in comparison.mismatches]
    located = (replace(mismatch, invocation=None if at == NO_INVOCATION else at) for mismatch, at in found)
    return replace(comparison, mismatches=tuple(located))
