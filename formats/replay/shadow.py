"""Carrying out a DMA task's addressing on arrays that stand for segments, one element for each byte."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import KernelFault
from blobkit.formats.container.metadata import Port
from blobkit.formats.container.segments import Segment
from blobkit.formats.tasks.accesses import segment_for
from blobkit.formats.tasks.schedule import DmaTask, Pattern, Schedule, Task


def pattern_view(cells: NDArray[Any], segment: Segment, pattern: Pattern) -> NDArray[Any]:
    """The cells that the pattern touches, in the order it touches them. The segment must hold its span."""
    size = cells.itemsize
    shape = (*(count for count, _ in pattern.loops), pattern.width)
    strides = (*(stride * size for _, stride in pattern.loops), size)
    return np.ndarray(shape, cells.dtype, cells, (pattern.address - segment.address) * size, strides)


def port_view(port: Port, elements: NDArray[Any]) -> NDArray[Any]:
    """A port's elements, given in the order of memory, in the port's shape."""
    order = port.order or tuple(range(len(port.shape)))
    return elements.reshape([port.shape[axis] for axis in order]).transpose(np.argsort(order))


class Shadow:
    """A value for each byte of memory. `initial` makes a segment's array, when a task first touches it."""

    def __init__(self, schedule: Schedule, initial: Callable[[Segment], NDArray[Any]]) -> None:
        self.schedule = schedule
        self.of = cache(initial)

    def cells(self, task: Task, span: range) -> NDArray[Any]:
        segment = segment_for(self.schedule, task, span, "uses")
        return self.of(segment)[span.start - segment.address : span.stop - segment.address]

    def read(self, task: DmaTask) -> NDArray[Any]:
        source = segment_for(self.schedule, task, task.source.span, "reads")
        return pattern_view(self.of(source), source, task.source)

    def write(self, task: DmaTask, values: NDArray[Any] | int) -> None:
        """Give each destination the values in order, or one value throughout."""
        for pattern in task.destinations:
            target = segment_for(self.schedule, task, pattern.span, "writes")
            if target.data is not None or pattern.size > target.size:
                raise KernelFault(f"{task} overwrites {target.name}", "The blob is inconsistent.")
            view = pattern_view(self.of(target), target, pattern)
            view[...] = values if isinstance(values, int) else values.reshape(view.shape)
