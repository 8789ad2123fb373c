"""Trying a blob's new kernels in the strict emulator, before a device sees them.

The blob runs on the real inputs, as far as the last call of a new kernel. A task that the emulator cannot run
leaves zeros, so such a model is still checked, and a warning says that the kernel saw other data.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from blobkit._base.errors import DamagedError, KernelFault, UnsupportedError
from blobkit.device.origin import installed_kernels, readable_schedule
from blobkit.formats.blob import BlobFile
from blobkit.formats.replay.walk import replay
from blobkit.formats.tasks.accesses import written_spans
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, Task
from blobkit.oracle.emulator import Machine, Settings, require_modelled
from blobkit.patches.verify import verify
from blobkit.running.arrays import Array
from blobkit.running.estimating import require_timely

_SKIP = "To run it unchecked, set BLOBKIT_SKIP_PREFLIGHT=1."


def preflight(blob: BlobFile, inputs: Sequence[Array], settings: Settings) -> tuple[str, ...]:
    """Raises what would go wrong on a device, and returns warnings."""
    try:
        if readable_schedule(blob) is None:
            return ()
    except DamagedError as error:
        raise DamagedError(f"pre-flight: {error.cause}", f"{error.advice} {_SKIP}") from None
    skipped: list[str] = []
    try:
        if findings := verify(blob):
            raise KernelFault(findings[0].message, "`blobkit verify` lists all that is wrong.")
        return _try_new_kernels(blob, inputs, settings, skipped)
    except KernelFault as fault:
        remarks = ["The blob was not sent to the device."]
        if skipped:
            remarks.append("Operations before it were skipped, so some of its inputs may have been zeros.")
        advice = f"{fault.advice}\n{' '.join(remarks)} {_SKIP}"
        raise KernelFault(f"pre-flight: {fault.cause}", advice.strip()) from None
    except UnsupportedError as error:
        if installed_kernels(blob):
            raise type(error)(f"the pre-flight cannot check its kernels: {error.cause}", _SKIP) from None
        return ()


def _try_new_kernels(
    blob: BlobFile, inputs: Sequence[Array], settings: Settings, skipped: list[str]
) -> tuple[str, ...]:
    kernels = installed_kernels(blob)
    calls = {task for task in blob.schedule.invocations if (task.code or task.preloads) in kernels}
    require_timely(blob, {})
    if not calls:
        return ()
    machine = Machine(blob, replace(settings, prints=False))
    machine.bind(inputs)
    replay(execution_order(blob.schedule), _Lenient(machine, calls, skipped), through=calls)
    require_timely(blob, machine.outcomes)
    if not skipped:
        return machine.warnings()
    # Where such a task writes is not always known, so every one that ran earlier counts.
    gap = (
        f"the pre-flight skipped {len(skipped):,} of the tasks ahead of your kernel ({skipped[0]}) and put "
        "zeros in place of their results, so a fault that depends on that data would still reach the device"
    )
    return (*machine.warnings(), gap)


class _Lenient:
    """Runs every task on the machine, but holds only the `calls` of new kernels to account."""

    def __init__(self, machine: Machine, calls: Collection[ActTask], skipped: list[str]) -> None:
        self.machine = machine
        self.calls = calls
        self.skipped = skipped  # why, for each task that did not run

    def observe(self, task: Task) -> None:
        try:
            require_modelled(task)
            self.machine.observe(task)
        except (UnsupportedError, KernelFault) as error:
            # `verify` has passed, so a fault in Intel's own work is most likely a gap in the emulator.
            if task in self.calls:
                raise
            self.skipped.append(error.cause)
            self._clear_outputs(task)

    def _clear_outputs(self, task: Task) -> None:
        memory = self.machine.memory
        for span in written_spans(task):
            region = memory.find(span.start, len(span))
            if region and region.data.flags.writeable:
                memory.view(span.start, len(span))[...] = 0
