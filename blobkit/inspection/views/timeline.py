"""A schedule laid out in steps, and what occupies CMX at each.

Every task takes one step, as early as its queue and barriers allow.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blobkit._base.errors import KernelFault
from blobkit.formats.replay.walk import replay
from blobkit.formats.tasks.accesses import accesses
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import DpuTask, Schedule, Task

_CELL_BYTES = 256  # the grain at which a read is matched with the writes that it sees
_UNWRITTEN = -1


class Timeline(NamedTuple):
    steps: dict[Task, int]  # in an order in which the tasks may run
    barrier_steps: list[int]  # when each barrier's producers have finished
    problem: str | None


@dataclass
class Occupation:
    """Bytes of a tile's CMX, from the step that writes them to the last that reads them."""

    tile: int
    offset: int
    size: int
    first: int
    last: int
    writer: Task


def lay_out(schedule: Schedule) -> Timeline:
    try:
        order = execution_order(schedule)
        problem = None
    except KernelFault as fault:
        order = list(schedule.tasks)
        problem = fault.cause
    steps = {}
    ready = [0] * len(schedule.barriers)
    free: dict[str, int] = {}
    for task in order:
        steps[task] = max([free.get(task.queue, 0), *(ready[index] for index in task.waits)])
        free[task.queue] = steps[task] + 1
        for index in task.posts:
            ready[index] = max(ready[index], steps[task] + 1)
    return Timeline(steps, ready, problem)


def _weight_reads(task: Task) -> list[tuple[str, range]]:
    """The first byte of the weight table stands for the transfer that brought it."""
    works = task.workloads() if isinstance(task, DpuTask) else ()
    starts = (work.weights.table for work in works if work.weights)
    return [("reads", range(start, start + 1)) for start in starts]


def occupations(schedule: Schedule, timeline: Timeline) -> list[Occupation]:
    occupancy = _Occupancy(schedule, timeline)
    replay(timeline.steps, occupancy)
    return occupancy.found


class _Occupancy:
    """Keeps, for each cell of CMX, the index of the occupation that holds it."""

    def __init__(self, schedule: Schedule, timeline: Timeline) -> None:
        self.schedule = schedule
        self.steps = timeline.steps
        tiles = (segment for segment in schedule.segments if segment.tile is not None)
        self.holders = {segment: np.full(segment.size // _CELL_BYTES + 1, _UNWRITTEN) for segment in tiles}
        self.found: list[Occupation] = []

    def observe(self, task: Task) -> None:
        step = self.steps[task]
        for verb, span in dict.fromkeys([*_weight_reads(task), *accesses(task)]):
            segment = self.schedule.segment_at(span)
            if segment is None or segment.tile is None or not span:
                continue
            offset = span.start - segment.address
            cells = self.holders[segment][offset // _CELL_BYTES : (offset + len(span) - 1) // _CELL_BYTES + 1]
            if verb == "writes":
                cells[:] = len(self.found)
                self.found.append(Occupation(segment.tile, offset, len(span), step, step, task))
                continue
            at_changes = cells[1:][cells[1:] != cells[:-1]]  # cheaper than sorting all cells
            for index in {int(cells[0]), *at_changes.tolist()} - {_UNWRITTEN}:
                self.found[index].last = max(self.found[index].last, step)
