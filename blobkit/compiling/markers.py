"""Finding where a chunk lies in its tensor, from a constant that travels with it.

A blob does not record a chunk's position. But a constant operand is cut up and permuted exactly as the data
beside it, so a constant that counts its own elements shows the position, and DMA alone reveals it.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit.formats.blob import BlobFile
from blobkit.formats.container.segments import Segment
from blobkit.formats.dtypes import numpy_dtype
from blobkit.formats.kernels.extension import MAX_INDEX_LEVELS, IndexLevel, IndexMap
from blobkit.formats.replay.shadow import Shadow
from blobkit.formats.replay.walk import MemoryObserver, replay
from blobkit.formats.tasks.accesses import written_spans
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Schedule, Task

UNKNOWN_BYTE = 0xFF
# A digit is stored as these bits plus its value, so that it is an ordinary number that nothing rounds.
_CODES = {
    "f16": (0x0400, 30_000),
    "f32": (0x20000000, 1 << 29),
    "i32": (1, 1 << 30),
    "u32": (1, 1 << 30),
    "i16": (1, 30_000),
    "u16": (1, 30_000),
}
MARKER_DTYPES = tuple(_CODES)

Integers = NDArray[np.int64]


def base_of(dtype: str) -> int:
    return _CODES[dtype][1]


def bits_of(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"<u{array.itemsize}")


def encode(numbers: Integers, dtype: str, digit: int) -> NDArray[Any]:
    """One digit of each number, lowest first."""
    zero, base = _CODES[dtype]
    target = numpy_dtype(dtype)
    return np.array(numbers // base**digit % base + zero, f"<u{target.itemsize}").view(target)


def decode(marker: NDArray[Any], dtype: str) -> Integers | None:
    """The digits, or None if these are not all digits."""
    zero, base = _CODES[dtype]
    digits = bits_of(marker).astype(np.int64) - zero
    return digits if ((digits >= 0) & (digits < base)).all() else None


def constant_inputs(blob: BlobFile, wanted: Collection[int]) -> dict[int, list[NDArray[Any]]]:
    """The inputs of these invocations, flat, as far as they are constants. Other bytes are UNKNOWN_BYTE."""
    tasks = {task for task in blob.schedule.invocations if task.code and task.index in wanted}
    constants = _Constants(blob.schedule, tasks)
    replay(execution_order(blob.schedule), constants, through=tasks)
    return constants.inputs


class _Constants(MemoryObserver):
    """Keeps the bytes that are copies of constants, and notes the inputs of the `wanted` invocations."""

    def __init__(self, schedule: Schedule, wanted: Collection[ActTask]) -> None:
        self.schedule = schedule
        self.wanted = wanted
        self.memory = Shadow(schedule, _known_bytes)
        self.inputs: dict[int, list[NDArray[Any]]] = {}

    def copy(self, task: DmaTask) -> None:
        self.memory.write(task, self.memory.read(task))

    def convert(self, task: DmaTask, read: str, written: str) -> None:
        self.transform(task)

    def transform(self, task: DmaTask) -> None:
        self.memory.write(task, UNKNOWN_BYTE)

    def compute(self, task: DpuTask) -> None:
        self._forget_outputs(task)

    def invoke(self, task: ActTask) -> None:
        if task in self.wanted:
            self.inputs[task.index] = [
                self.memory.cells(task, operand.span).copy().view(numpy_dtype(operand.dtype))
                for operand in task.inputs
            ]
        self._forget_outputs(task)

    def _forget_outputs(self, task: Task) -> None:
        for span in filter(self.schedule.segment_at, written_spans(task)):
            self.memory.cells(task, span)[...] = UNKNOWN_BYTE


def _known_bytes(segment: Segment) -> NDArray[np.uint8]:
    if segment.data:
        return np.frombuffer(segment.data, np.uint8)
    return np.full(segment.size, UNKNOWN_BYTE, np.uint8)


def infer_index_map(indices: Integers, levels_left: int = MAX_INDEX_LEVELS) -> IndexMap | None:
    """The loop nest that produces these indices, if one does."""
    steps = np.diff(indices)
    if not len(steps) or (steps == steps[0]).all():
        return IndexMap(int(indices[0]), (IndexLevel(0, len(indices), int(steps[0]) if len(steps) else 1),))
    # The first run may be cut short, even to one element.
    for step in dict.fromkeys(steps[:2].tolist()) if levels_left > 1 else ():
        starts = np.concatenate(([0], np.flatnonzero(steps != step) + 1))
        runs = np.diff(starts, append=len(indices))
        length = int(runs.max())
        if (runs[1:-1] == length).all():
            skip = length - int(runs[0])
            firsts = indices[starts]
            firsts[0] -= skip * step
            if outer := infer_index_map(firsts, levels_left - 1):
                return IndexMap(outer.first, (IndexLevel(skip, length, step), *outer.levels))
    return None
