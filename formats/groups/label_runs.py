"""A label for each byte of memory, kept as runs. Most blobs move whole tensors, so the runs are few."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from itertools import chain, compress, repeat
from operator import ne

from blobkit.formats.tasks.accesses import read_spans
from blobkit.formats.tasks.schedule import DmaTask, Pattern, Schedule, Task

NO_LABEL = 0
_BELOW_ALL = -1 << 128
_MAX_STEPS = 300_000  # about as long as importing NumPy takes


class TooFineError(Exception):
    """The blob interleaves data so finely that arrays follow it faster."""


class LabelRuns:
    """At first, input number k has the label k + 1."""

    def __init__(self, schedule: Schedule) -> None:
        self._starts = [_BELOW_ALL]
        self._labels = [NO_LABEL]
        self._steps_left = _MAX_STEPS + 100 * len(schedule.tasks)
        for label, segment in enumerate(schedule.inputs, start=1):
            self._replace(segment.address, segment.address + segment.size, [segment.address], [label])

    def labels_in(self, task: Task, span: range) -> set[int]:
        return set(self._labels[self._runs_in(span.start, span.stop)])

    def fill(self, task: Task, span: range, label: int) -> None:
        self._replace(span.start, span.stop, [span.start], [label])

    def copy(self, task: DmaTask) -> None:
        source = task.source
        span = source.span
        runs = self._runs_in(span.start, span.stop)
        labels = self._labels[runs]
        if len(set(labels)) < 2:
            self._cover(task, labels)
            return
        offsets = [0, *(start - span.start for start in self._starts[runs][1:])]
        for pattern in task.destinations:
            if source.loops or pattern.loops:
                raise TooFineError
            starts = [pattern.address + offset for offset in offsets]
            self._replace(pattern.address, pattern.address + pattern.width, starts, labels)

    def blend(self, task: DmaTask) -> None:
        """Give all that a transfer writes the newest label among what it reads."""
        spans = chain.from_iterable(read_spans(task))
        self._cover(task, {label for span in spans for label in self.labels_in(task, span)})

    def _cover(self, task: DmaTask, labels: Collection[int]) -> None:
        newest = max(labels, default=NO_LABEL)
        for pattern in task.destinations:
            self._spread(pattern, newest)

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise TooFineError

    def _runs_in(self, start: int, stop: int) -> slice:
        first = bisect_right(self._starts, start) - 1
        last = bisect_left(self._starts, stop, first) if start < stop else first
        self._spend(last - first)
        return slice(first, last)

    def _replace(self, start: int, stop: int, starts: Sequence[int], labels: Sequence[int]) -> None:
        if start < stop:
            first = bisect_left(self._starts, start)
            last = bisect_right(self._starts, stop)
            self._starts[first:last] = (*starts, stop)
            self._labels[first:last] = (*labels, self._labels[last - 1])

    def _spread(self, pattern: Pattern, label: int) -> None:
        """Give one label to all of a pattern. Order does not matter here, so loops without gaps merge."""
        span = pattern.span
        width = pattern.width
        loops = sorted((abs(stride), count) for count, stride in pattern.loops)
        while loops and loops[0][0] <= width:
            stride, count = loops.pop(0)
            width += stride * (count - 1)
        if not (loops and span):
            self._replace(span.start, span.stop, [span.start], [label])
            return
        stride, count = loops[0]
        firsts = [span.start]
        for outer_stride, outer_count in loops[1:]:
            self._spend(len(firsts) * outer_count)
            firsts = [first + k * outer_stride for first in firsts for k in range(outer_count)]
        for first in firsts:
            self._stripe(range(first, first + count * stride, stride), width, label)

    def _stripe(self, rows: range, width: int, label: int) -> None:
        """Label the first `width` bytes of each row, and keep what lies between."""
        self._spend(2 * len(rows))
        first = rows.start
        stride = rows.step
        stop = rows[-1] + width
        runs = self._runs_in(first, stop)
        starts = self._starts[runs][1:]
        labels = self._labels[runs]
        changes = {
            start: old
            for start, old in zip(starts, labels[1:], strict=True)
            if (start - first) % stride > width
        }
        ends = range(first + width, stop, stride)
        changes.update(
            zip(ends, map(labels.__getitem__, map(bisect_right, repeat(starts), ends)), strict=True)
        )
        changes.update(dict.fromkeys(rows, label))
        points = sorted(changes)
        values = list(map(changes.__getitem__, points))
        differs = [True, *map(ne, values[1:], values)]
        self._replace(first, stop, list(compress(points, differs)), list(compress(values, differs)))
