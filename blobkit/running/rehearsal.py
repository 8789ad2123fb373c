"""Finding the calls of Intel's kernels that may overflow their stack, without running the model.

Some keep arrays as large as their operands there, and the compiler does not check. A frame follows from
shapes and attributes and is laid out first, so the start of one call of each kind shows it.
"""

from __future__ import annotations

from collections.abc import Hashable

from blobkit._base.errors import KernelFault, UnsupportedError
from blobkit.formats.blob import BlobFile
from blobkit.formats.groups.group import is_installed
from blobkit.formats.tasks.schedule import ActTask
from blobkit.oracle.emulator import Machine, Settings
from blobkit.oracle.errors import StackOverflow

CYCLES = 200_000  # of each call; fewer than would have the emulator compile a hot loop


def suspect_calls(blob: BlobFile) -> set[ActTask]:
    """Their operands hold zeros here, so only a run on real data can tell whether they are at fault."""
    schedule = blob.schedule
    kinds: dict[Hashable, ActTask] = {}
    for task in schedule.invocations:
        if task.code and not is_installed(schedule, task.code):
            kinds.setdefault(_kind(task), task)
    if not kinds:
        return set()
    machine = Machine(blob, Settings(budget=CYCLES, junk=0, allow_unwritten=True, prints=False))
    return {task for task in kinds.values() if _overflows(machine, task)}


def _kind(task: ActTask) -> Hashable:
    operands = tuple((operand.dtype, operand.shape) for operand in (*task.inputs, *task.outputs))
    return task.code, operands, task.parameters.attributes


def _overflows(machine: Machine, task: ActTask) -> bool:
    try:
        machine.invoke(task)
    except (KernelFault, UnsupportedError) as error:  # most only reach the end of their cycles
        return isinstance(error, StackOverflow)
    return False
