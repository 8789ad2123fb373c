"""Carrying out a DMA task's addressing on arrays that stand for segments, one element for each byte."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import KernelFault
from blobkit.formats.schedule import Pattern, Schedule, Segment, Task


def segment_for(schedule: Schedule, task: Task, span: range, verb: str) -> Segment:
    segment = schedule.segment_at(span)
    if segment is None:
        raise KernelFault(
            f"{task} {verb} {span.stop - span.start:,} bytes out of bounds at "
            f"{schedule.describe(span.start)}",
            "The blob is inconsistent; `blobkit verify` lists what is wrong.",
        )
    return segment


def pattern_view(cells: NDArray[Any], segment: Segment, pattern: Pattern) -> NDArray[Any]:
    """The cells that the pattern touches, in the order it touches them. The segment must hold its span."""
    size = cells.itemsize
    shape = (*(count for count, _ in pattern.loops), pattern.width)
    strides = (*(stride * size for _, stride in pattern.loops), size)
    return np.ndarray(shape, cells.dtype, cells, (pattern.address - segment.address) * size, strides)
