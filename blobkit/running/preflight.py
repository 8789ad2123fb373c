"""Trying a blob's new kernels in the strict emulator, before a device sees them.

Only their invocations run, with the transfers that feed them. The DPU and Intel's kernels are skipped and
leave zeros, so a model that the emulator cannot run as a whole is still checked.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from blobkit._base.errors import DamagedError, KernelFault, UnsupportedError
from blobkit.device.origin import installed_kernels, readable_schedule
from blobkit.formats.blob import BlobFile
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Task
from blobkit.oracle.emulator import Machine, Settings
from blobkit.patches.verify import verify
from blobkit.running.arrays import Array

_SKIP = "To run it unchecked, set BLOBKIT_SKIP_PREFLIGHT=1."


def preflight(blob: BlobFile, inputs: Sequence[Array], settings: Settings) -> tuple[str, ...]:
    """Raises what would go wrong on a device, and returns warnings."""
    try:
        if readable_schedule(blob) is None:
            return ()
    except DamagedError as error:
        raise DamagedError(f"pre-flight: {error.cause}", f"{error.advice} {_SKIP}") from None
    skipped: list[Task] = []
    try:
        if findings := verify(blob):
            raise KernelFault(findings[0].message, "`blobkit verify` lists all that is wrong.")
        return _run_new_kernels(blob, inputs, settings, skipped)
    except KernelFault as fault:
        zeros = " Operations before it were skipped, so some of its inputs may have been zeros." * bool(
            skipped
        )
        advice = f"{fault.advice}\nThe blob was not sent to the device.{zeros} {_SKIP}"
        raise KernelFault(f"pre-flight: {fault.cause}", advice.strip()) from None
    except UnsupportedError as error:
        if installed_kernels(blob):
            raise UnsupportedError(f"the pre-flight cannot check its kernels: {error.cause}", _SKIP) from None
        return ()


def _run_new_kernels(
    blob: BlobFile, inputs: Sequence[Array], settings: Settings, skipped: list[Task]
) -> tuple[str, ...]:
    kernels = installed_kernels(blob)
    left = {task for task in blob.schedule.invocations if task.code in kernels}
    if not left:
        return ()
    machine = Machine(blob, settings)
    machine.bind(inputs)
    for task in execution_order(blob.schedule):
        if task in left or (isinstance(task, DmaTask) and not task.unsupported):
            machine.run(task)
        elif spans := list(_written_by(task)):
            skipped.append(task)
            for span in spans:
                region = machine.memory.find(span.start, len(span))
                if region and region.data.flags.writeable:
                    machine.memory.view(span.start, len(span))[...] = 0
        left.discard(task)
        if not left:
            break
    return machine.warnings()


def _written_by(task: Task) -> Iterable[range]:
    """Gaps between rows are left out where the task describes them, since they may hold live data."""
    if isinstance(task, DpuTask):
        return (span for work in task.workloads() for span in work.destination.spans(work.box))
    if isinstance(task, DmaTask):
        return (pattern.span for pattern in task.destinations)
    return (operand.span for operand in task.outputs) if isinstance(task, ActTask) else ()
