"""A blob's estimated time, from a run on the emulator or without one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from blobkit._base.errors import KernelFault
from blobkit.device.origin import installed_kernels
from blobkit.formats.blob import BlobFile
from blobkit.formats.container.performance import compilers_estimate
from blobkit.formats.tasks.schedule import ActTask
from blobkit.oracle.call import Outcome
from blobkit.oracle.emulator import Settings
from blobkit.oracle.timing.estimate import Estimate, estimate_time, hang_remark
from blobkit.patches.verify import CHECKS, Finding, verify
from blobkit.running.arrays import Array
from blobkit.running.sessions import EmulatorSession, RunResult

ALL_CHECKS = (*CHECKS, "time")
HANG_ADVICE = (
    "Split the work over several inferences, or make it cheaper; `run --profile` shows where it goes."
)


def run_and_estimate(
    blob: BlobFile, inputs: Sequence[Array], settings: Settings
) -> tuple[RunResult, Estimate]:
    session = EmulatorSession(blob, replace(settings, profile=True, prints=False))
    result = session.run(inputs)
    estimate = estimate_time(blob.schedule, session.outcomes)
    if estimate.hang_risk:
        result = replace(result, warnings=(*result.warnings, estimate.hang_risk))
    return result, estimate


def verify_with_time(blob: BlobFile) -> list[Finding]:
    """Only a sound schedule has a time."""
    if findings := verify(blob):
        return findings
    risk = _hang_risk(blob, {})
    return [Finding("time", risk)] if risk else []


def require_timely(blob: BlobFile, outcomes: Mapping[ActTask, Outcome]) -> None:
    if risk := _hang_risk(blob, outcomes):
        raise KernelFault(risk, HANG_ADVICE)


def _hang_risk(blob: BlobFile, outcomes: Mapping[ActTask, Outcome]) -> str | None:
    """Intel's figure knows what some of its kernels cost without running them."""
    if risk := estimate_time(blob.schedule, outcomes).hang_risk:
        return risk
    intels = None if installed_kernels(blob) else compilers_estimate(blob.elf)
    remark = intels and hang_remark(intels.us)
    return f"by Intel's own figure, {remark}" if remark else None
