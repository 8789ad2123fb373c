"""Trying a blob's kernels in the strict emulator, before a device sees them.

The blob runs on the real inputs, as far as the last call of a new kernel. A task that the emulator cannot run
leaves zeros, so such a model is still checked, and a warning says that the kernel saw other data.
Intel's kernels answer only for their stack, and the run goes as far as any that a rehearsal suspects.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from blobkit._base.errors import DamagedError, KernelFault, UnsupportedError
from blobkit.device.origin import installed_kernels, readable_schedule
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.kernels.names import known_kernel
from blobkit.formats.replay.walk import replay
from blobkit.formats.tasks.accesses import written_spans
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, Task
from blobkit.oracle.emulator import Machine, Settings, require_modelled
from blobkit.oracle.errors import StackOverflow
from blobkit.patches.verify import verify
from blobkit.running.arrays import Array
from blobkit.running.estimating import require_timely
from blobkit.running.rehearsal import suspect_calls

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
        return _try_kernels(blob, inputs, settings, skipped)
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


def _try_kernels(
    blob: BlobFile, inputs: Sequence[Array], settings: Settings, skipped: list[str]
) -> tuple[str, ...]:
    kernels = installed_kernels(blob)
    calls = {task for task in blob.schedule.invocations if (task.code or task.preloads) in kernels}
    require_timely(blob, {})
    awaited = calls | suspect_calls(blob)
    if not awaited:
        return ()
    machine = Machine(blob, replace(settings, prints=False))
    machine.bind(inputs)
    replay(execution_order(blob.schedule), _Lenient(machine, calls, skipped), through=awaited)
    require_timely(blob, machine.outcomes)
    if not skipped or not calls:
        return machine.warnings()
    # Where such a task writes is not always known, so every one that ran earlier counts.
    gap = (
        f"the pre-flight skipped {len(skipped):,} of the tasks ahead of your kernel ({skipped[0]}) and put "
        "zeros in place of their results, so a fault that depends on that data would still reach the device"
    )
    return (*machine.warnings(), gap)


def _stock_advice(kernel: Kernel) -> str:
    known = known_kernel(kernel.text)
    culprit = f"Intel's kernel {known.names[0]}" if known else "This kernel"
    return (
        f"{culprit} needs more stack for these shapes than a SHAVE has. Make that node's tensors smaller, "
        "run it on the CPU, or replace it with `--custom`."
    )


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
            if task in self.calls:
                raise
            if isinstance(error, StackOverflow) and isinstance(task, ActTask) and task.code:
                raise KernelFault(error.cause, _stock_advice(self.machine.blob.kernel(task.code))) from None
            # `verify` has passed, so any other fault in Intel's work is most likely a gap in the emulator.
            self.skipped.append(error.cause)
            self._clear_outputs(task)

    def _clear_outputs(self, task: Task) -> None:
        memory = self.machine.memory
        for span in written_spans(task):
            region = memory.find(span.start, len(span))
            if region and region.data.flags.writeable:
                memory.view(span.start, len(span))[...] = 0
