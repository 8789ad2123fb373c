"""Giving each invocation scratch memory of its own, within a buffer that several of them are handed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, DmaTask, Schedule


def assign_slots(schedule: Schedule, tasks: Sequence[ActTask], operand: int) -> dict[ActTask, int]:
    """A number for each task. Two with the same input `operand` share one only if they can never overlap."""
    slots: dict[ActTask, int] = {}
    for task, finished in _finished_before(schedule, tasks).items():
        address = task.inputs[operand].address
        taken = {
            slot
            for other, slot in slots.items()
            if other not in finished and other.inputs[operand].address == address
        }
        slots[task] = next(slot for slot in count() if slot not in taken)
    return slots


def _finished_before(schedule: Schedule, tasks: Sequence[ActTask]) -> dict[ActTask, frozenset[ActTask]]:
    """For each of `tasks`, in running order, those that have certainly ended by its start."""
    wanted = set(tasks)
    at_barrier: dict[int, frozenset[ActTask]] = defaultdict(frozenset)
    in_queue: dict[str, frozenset[ActTask]] = defaultdict(frozenset)
    result = {}
    for task in execution_order(schedule):
        finished = in_queue[task.queue].union(*(at_barrier[barrier] for barrier in task.waits))
        if isinstance(task, DmaTask):  # transfers start in order
            in_queue[task.queue] = finished
        elif isinstance(task, ActTask) and task in wanted:
            result[task] = finished
            finished |= {task}
        for barrier in task.posts:
            at_barrier[barrier] |= finished
    return result
