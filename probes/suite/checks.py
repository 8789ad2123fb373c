"""What a check of the suite is, and how a blob is judged on the emulator and on the device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from blobkit._base.errors import KernelFault
from blobkit.formats.blob import BlobFile
from blobkit.oracle.compare import Tolerance
from blobkit.oracle.emulator import Settings
from blobkit.probes.example import arrays_digest
from blobkit.probes.results import Result
from blobkit.probes.running import Run, agree, judged, on_device, on_emulator
from blobkit.running.arrays import Array

EXACT = Tolerance(0, 0, 0)
_UNWRITTEN = "the output holds memory that nothing wrote"


class _UnwrittenOutput(KernelFault):
    """An output changes with the junk in memory."""


class Check(NamedTuple):
    id: str
    run: Callable[[str], Result]  # takes the id; raises MissingToolError or UnsupportedError to be skipped


@dataclass(frozen=True)
class Trial:
    blob: BlobFile
    inputs: Sequence[Array]
    expected: Sequence[Array] | None  # None where the emulator is the only reference
    tolerance: Tolerance = EXACT
    view: Callable[[Sequence[Array]], Sequence[Array]] | None = None  # the part of the outputs that counts
    about: str = ""  # what the numbers in a mismatch are
    deviation: str | None = field(default=None, kw_only=True)  # why the emulator is known to miss `expected`

    def judge(self, name: str, backend: str) -> Result:
        ports = self.blob.metadata
        signature = ":".join(",".join(port.dtype for port in side) for side in (ports.inputs, ports.outputs))
        result = Result(name, "recorded", backend="emulator", signature=signature)
        if self.view is None:
            result = replace(result, shapes=tuple(array.shape for array in self.inputs))
        emulated = self._emulated()
        if emulated.fault:  # and so it is not sent to a device
            if self.deviation and isinstance(emulated.fault, _UnwrittenOutput):
                return replace(
                    result, status="deviates", blame="kernel", detail=f"{_UNWRITTEN}; {self.deviation}"
                )
            return replace(result, status="failed", symptom="fault", detail=emulated.fault.cause)
        modelled = self._seen(emulated)
        result = self._against_expected(replace(result, digest=arrays_digest(modelled)), modelled)
        ran = on_device(self.blob, self.inputs, backend, result)
        return (
            self._against_emulator(result, self._seen(ran), modelled)
            if isinstance(ran, Run)
            else ran or result
        )

    def _emulated(self) -> Run:
        """Intel's kernels may leave padding unwritten, which does no harm unless it reaches an output."""
        if self.view:
            return on_emulator(self.blob, self.inputs, Settings())
        first, second = (
            on_emulator(self.blob, self.inputs, Settings(junk=junk, allow_unwritten=True))
            for junk in (0xFF, 0x44)
        )
        return first if first.fault or first.same_as(second) else Run(fault=_UnwrittenOutput(_UNWRITTEN))

    def _seen(self, run: Run) -> Sequence[Array]:
        return self.view(run.outputs) if self.view else run.outputs

    def _compared(self, result: Result, got: Sequence[Array], expected: Sequence[Array]) -> Result:
        found = judged(result, () if self.view else self.inputs, got, expected, self.tolerance)
        return (
            replace(found, detail=f"{self.about}: {found.detail}")
            if self.about and found.is_failure
            else found
        )

    def _against_expected(self, result: Result, modelled: Sequence[Array]) -> Result:
        if self.expected is None:
            return result
        result = self._compared(result, modelled, self.expected)
        if not result.is_failure:
            return result
        if self.deviation:
            return replace(
                result, status="deviates", blame="kernel", detail=f"{result.detail}; {self.deviation}"
            )
        return replace(
            result, detail=f"{result.detail}; a device would tell the kernel's fault from the emulator's"
        )

    def _against_emulator(self, result: Result, got: Sequence[Array], modelled: Sequence[Array]) -> Result:
        fresh = replace(result, backend="npu", blame=None, symptom=None, detail="", index=None)
        found = self._compared(fresh, got, modelled)
        is_right = self.expected is not None and agree(got, self.expected, self.tolerance)
        if is_right and result.status == "passed":  # two results within the tolerance may be further apart
            return self._compared(fresh, got, self.expected or ())
        if found.is_failure and is_right:
            return replace(
                found, blame="emulator", detail=f"{found.detail} as on the emulator; the device is right"
            )
        if found.is_failure:
            return replace(
                found, blame="device", detail=f"{found.detail}, with the emulator as the reference"
            )
        if is_right or result.status in ("recorded", "passed"):
            return found
        detail = f"{result.detail.partition(';')[0]}; the device and the emulator agree"
        return replace(
            result, status="deviates", blame="kernel", backend="npu", detail=detail, digest=found.digest
        )
