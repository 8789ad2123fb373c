"""The precision that a blob really works in, and so how far its outputs may be from exact ones."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from blobkit.formats.blob import BlobFile
from blobkit.formats.replay.shadow import Shadow
from blobkit.formats.replay.walk import MemoryObserver, replay
from blobkit.formats.tasks.accesses import written_spans
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Schedule

_HALVES = ("f16", "bf16")


class Precision(NamedTuple):
    """Errors are shares of a tensor's root mean square. Those of steps in a row add up like a random walk."""

    name: str
    step_error: float
    largest_error: float

    def error_after(self, steps: int) -> float:
        return min(self.step_error * math.sqrt(max(steps, 1)), self.largest_error)


FP16 = Precision("FP16", 4e-3, 0.03)
QUANTISED = Precision("8 bits", 0.02, 0.15)  # a sum that is a little off may round to the next code


def working_precision(blob: BlobFile) -> Precision:
    """Weights do not count: the reference has the same ones."""
    works = (task.workloads()[:1] for task in blob.schedule.tasks if isinstance(task, DpuTask))
    sources = (source for first in works for work in first for source in work.sources)
    return QUANTISED if any(source.coding.bits <= 8 for source in sources) else FP16


def steps_in_a_row(blob: BlobFile) -> int:
    """The longest chain of computing tasks that follow each other, by a barrier or in a queue."""
    at_barrier: Counter[int] = Counter()
    in_queue: Counter[str] = Counter()
    for task in execution_order(blob.schedule):
        steps = max([in_queue[task.queue], *(at_barrier[barrier] for barrier in task.waits)])
        if not isinstance(task, DmaTask):
            steps += 1
        for barrier in task.posts:
            at_barrier[barrier] = max(at_barrier[barrier], steps)
        in_queue[task.queue] = steps
    return max(in_queue.values(), default=0)


def rounded_outputs(blob: BlobFile) -> list[bool]:
    """For each output, whether any of it comes from a 16-bit float that the blob made, or from the DPU."""
    schedule = blob.schedule
    rounding = _Rounding(schedule)
    replay(execution_order(schedule), rounding)
    return [bool(rounding.shadow.of(segment).any()) for segment in schedule.outputs]


class _Rounding(MemoryObserver):
    def __init__(self, schedule: Schedule) -> None:
        self.shadow = Shadow(schedule, lambda segment: np.zeros(segment.size, np.bool_))

    def copy(self, task: DmaTask) -> None:
        self.shadow.write(task, self.shadow.read(task))

    def convert(self, task: DmaTask, read: str, written: str) -> None:
        self.shadow.write(task, written in _HALVES or bool(self.shadow.read(task).any()))

    def transform(self, task: DmaTask) -> None:
        self.shadow.write(task, bool(self.shadow.read(task).any()))

    def compute(self, task: DpuTask) -> None:
        for span in written_spans(task):
            self.shadow.cells(task, span)[...] = True

    def invoke(self, task: ActTask) -> None:
        inherited = any(self.shadow.cells(task, one.span).any() for one in task.inputs if one.count)
        for output in (one for one in task.outputs if one.count):
            self.shadow.cells(task, output.span)[...] = inherited or output.dtype in _HALVES
