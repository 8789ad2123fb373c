"""Which of a blob's outputs were rounded to 16 bits on their way."""

from __future__ import annotations

import numpy as np

from blobkit.formats.blob import BlobFile
from blobkit.formats.replay.shadow import Shadow
from blobkit.formats.replay.walk import MemoryObserver, replay
from blobkit.formats.tasks.accesses import written_spans
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Schedule

_HALVES = ("f16", "bf16")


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
