"""A label for each byte of memory, kept in arrays: for blobs that are too finely interleaved for runs."""

from __future__ import annotations

from itertools import chain

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import KernelFault
from blobkit.formats.container.segments import Segment
from blobkit.formats.groups.label_runs import NO_LABEL
from blobkit.formats.replay.shadow import Shadow
from blobkit.formats.tasks.accesses import read_spans
from blobkit.formats.tasks.schedule import DmaTask, Schedule, Task

_MAX_TRACED_BYTES = 1 << 28


class LabelArrays:
    """At first, input number k has the label k + 1."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._shadow = Shadow(schedule, self._blank)
        self._inputs = {segment: label for label, segment in enumerate(schedule.inputs, start=1)}
        self._bytes_left = _MAX_TRACED_BYTES

    def _blank(self, segment: Segment) -> NDArray[np.uint16]:
        self._bytes_left -= segment.size
        if self._bytes_left < 0:
            raise KernelFault("the blob has too much scratch memory to trace")
        return np.zeros(segment.size, np.uint16)

    def _fixed_label(self, span: range) -> int | None:
        """Inputs and constants, which can be large, never change and so need no array."""
        segment = self._schedule.segment_at(span)
        if segment is None or segment.data is not None:
            return NO_LABEL
        return self._inputs.get(segment)

    def labels_in(self, task: Task, span: range) -> set[int]:
        if not span:
            return set()
        if (label := self._fixed_label(span)) is not None:
            return {label}
        cells = self._shadow.cells(task, span)
        return {int(cells[0]), *cells[1:][cells[1:] != cells[:-1]].tolist()}

    def fill(self, task: Task, span: range, label: int) -> None:
        if self._fixed_label(span) is None:
            self._shadow.cells(task, span)[...] = label

    def copy(self, task: DmaTask) -> None:
        if self._fixed_label(task.source.span) is None:
            self._shadow.write(task, self._shadow.read(task))
        else:
            self.blend(task)

    def blend(self, task: DmaTask) -> None:
        """Give all that a transfer writes the newest label among what it reads."""
        spans = chain.from_iterable(read_spans(task))
        labels = (label for span in spans for label in self.labels_in(task, span))
        self._shadow.write(task, max(labels, default=NO_LABEL))
