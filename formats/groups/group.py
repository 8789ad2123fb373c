"""Groups: the invocations that make up one operation.

A blob does not record them, so they are inferred. Invocations belong together when they run the same
code on the same types and attributes, and their data comes from the same place. Code that blobkit installed
serves one group only, so those groups are exact.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from blobkit._base.errors import KernelFault
from blobkit.formats.kernels.kernel import has_notes
from blobkit.formats.tasks.schedule import ActTask, Code, Schedule


@dataclass(frozen=True)
class Group:
    index: int
    code: Code
    invocations: tuple[ActTask, ...]

    @property
    def input_dtypes(self) -> tuple[str, ...]:
        return tuple(operand.dtype for operand in self.invocations[0].inputs)

    @property
    def output_dtypes(self) -> tuple[str, ...]:
        return tuple(operand.dtype for operand in self.invocations[0].outputs)

    @property
    def signature(self) -> str:
        return f"({', '.join(self.input_dtypes)}) -> {', '.join(self.output_dtypes)}"


def find_groups(schedule: Schedule) -> tuple[Group, ...]:
    """Numbered in the order of their first invocations."""
    kinds = _kinds(schedule)
    inferred = [kind for kind in kinds.values() if not isinstance(kind, Code)]
    labels = kinds
    if len(set(inferred)) < len(inferred):
        from blobkit.formats.groups.dataflow import operations_of

        try:
            labels = {**operations_of(schedule, kinds)}
        except KernelFault:  # a blob that cannot run is still worth a look
            labels = {task: (kind, task.waits, task.posts) for task, kind in kinds.items()}
    members: dict[Hashable, list[ActTask]] = {}
    for task, kind in kinds.items():
        members.setdefault(kind if isinstance(kind, Code) else labels[task], []).append(task)
    return tuple(
        Group(index, tasks[0].code, tuple(tasks))
        for index, tasks in enumerate(members.values())
        if tasks[0].code
    )


def _kinds(schedule: Schedule) -> dict[ActTask, Hashable]:
    """What two invocations of one operation must have in common."""
    kinds: dict[ActTask, Hashable] = {}
    batches: dict[Hashable, list[ActTask]] = {}
    for task in schedule.invocations:
        if task.code and is_installed(schedule, task.code):
            kinds[task] = task.code
        elif task.code:
            dtypes = tuple(tuple(operand.dtype for operand in side) for side in (task.inputs, task.outputs))
            batches.setdefault((task.code, dtypes, task.waits, task.posts), []).append(task)
            kinds[task] = task.code, dtypes, task.parameters.attributes
    # Some attributes repeat the chunk's size, and so differ within one operation.
    for tasks in batches.values():
        variants = {(tuple(o.shape for o in task.outputs), task.parameters.attributes) for task in tasks}
        follow_the_shape = len(variants) == len(dict(variants))
        have_one_length = len({len(task.parameters.attributes) for task in tasks}) == 1
        if follow_the_shape and have_one_length:
            kinds |= dict.fromkeys(tasks, kinds[tasks[0]])
    return kinds


def is_installed(schedule: Schedule, code: Code) -> bool:
    """Whether blobkit, rather than Intel's compiler, put this code in the blob."""
    segment = schedule.segment_at(range(code.address, code.address + code.size))
    return bool(
        segment and segment.data and has_notes(segment.data, code.address - segment.address, code.size)
    )
