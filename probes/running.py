"""Running one blob on the emulator or a device, where a fault is an answer and not an error."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from blobkit._base.errors import KernelFault, MissingToolError, ToolError
from blobkit.device.errors import DeviceLost, Refused
from blobkit.formats.blob import BlobFile
from blobkit.oracle.compare import Tolerance, compare
from blobkit.oracle.emulator import Settings, emulate
from blobkit.probes.example import arrays_digest, spell
from blobkit.probes.results import Result, error_points
from blobkit.probes.starts import announce_start
from blobkit.running.arrays import Array
from blobkit.running.backends import open_session


@dataclass(frozen=True)
class Run:
    outputs: Sequence[Array] = ()
    fault: KernelFault | None = None
    warnings: Sequence[str] = ()
    has_flushed: bool = False

    def same_as(self, other: Run) -> bool:
        end_alike = (self.fault is None) == (other.fault is None)
        return end_alike and arrays_digest(self.outputs) == arrays_digest(other.outputs)


def on_emulator(blob: BlobFile, inputs: Sequence[Array], settings: Settings) -> Run:
    announce_start()
    try:
        emulation = emulate(blob, inputs, settings)
    except KernelFault as fault:
        return Run(fault=fault)
    return Run(emulation.outputs, warnings=emulation.warnings, has_flushed=bool(emulation.flushes.by_task))


def on_device(blob: BlobFile, inputs: Sequence[Array], backend: str, so_far: Result) -> Run | Result | None:
    """The outputs, or the device's failure, or None if `backend` settles for the emulator.

    The blob must have passed on the emulator, which stands for the pre-flight. It runs in a child process.
    """
    if backend == "emulator":
        return None
    announce_start()
    failure = replace(so_far, blame="device", backend="npu", digest=None, points=())
    with closing(open_session(blob, backend, preflight=False, isolate=True)) as session:
        try:
            return Run(tuple(session.run(inputs).values())) if session.backend == "npu" else None
        except DeviceLost as loss:
            return replace(failure, status="lost", symptom="loss", detail=loss.cause)
        except (Refused, ToolError, MissingToolError) as error:  # the last: the device has gone
            return replace(failure, status="crashed", symptom="crash", detail=error.cause)


def agree(got: Sequence[Array], expected: Sequence[Array], tolerance: Tolerance) -> bool:
    return all(compare(*pair, tolerance).passed for pair in zip(got, expected, strict=True))


def judged(
    so_far: Result,
    inputs: Sequence[Array],
    got: Sequence[Array],
    expected: Sequence[Array],
    tolerance: Tolerance,
) -> Result:
    """Passed, or a mismatch that has yet to be blamed."""
    found = [compare(*pair, tolerance) for pair in zip(got, expected, strict=True)]
    at = next((at for at, one in enumerate(found) if not one.passed), 0)
    result = replace(
        so_far,
        status="passed",
        max_abs_error=max(one.max_abs_error for one in found),
        max_ulp_error=max(one.max_ulp_error for one in found),
        digest=arrays_digest(got),
        points=error_points(inputs[0], got[at], expected[at], found[at]) if inputs else (),
    )
    if found[at].passed:
        return result
    first = found[at].mismatches[0]
    aligned = inputs and all(array.shape == got[at].shape for array in inputs)
    given = f" for {', '.join(spell(array[first.index]) for array in inputs)}" if aligned else ""
    value = spell(got[at][first.index])
    detail = (
        f"output {at} is {value} at {list(first.index)}, not {first.expected:.9g}{given} "
        f"({found[at].mismatch_count:,} of {found[at].count:,} elements differ)"
    )
    return replace(result, status="failed", symptom="mismatch", detail=detail, index=first.index)
