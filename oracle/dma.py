"""What transfers do to values: copies, conversions, index lists and compression."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import DamagedError, KernelFault
from blobkit.formats.container.segments import Segment
from blobkit.formats.replay.shadow import Shadow, pattern_view
from blobkit.formats.tasks.accesses import segment_for
from blobkit.formats.tasks.compression import compress, decompress
from blobkit.formats.tasks.schedule import Compression, DmaTask, IndexList, Pattern, Schedule
from blobkit.oracle.errors import NotModelled
from blobkit.oracle.memory import Bytes

_INDEX_ADVICE = (
    "Check the indices in the input. Intel's compiler makes Gather a DMA task on this chip, "
    "which neither checks an index nor counts a negative one from the end."
)
_BF16_QUIET_BIT = 0x40
_INT4 = range(-8, 8)

# Constants expand to the same bytes in every run.
_expanded: WeakKeyDictionary[DmaTask, Bytes] = WeakKeyDictionary()


class DmaEngine:
    """`written` has, for some segments, which of their bytes hold a result. The engine adds to it."""

    def __init__(
        self,
        schedule: Schedule,
        cells: Callable[[Segment], Bytes],
        written: Mapping[Segment, NDArray[np.bool_]],
    ) -> None:
        self.schedule = schedule
        self.memory = Shadow(schedule, cells)
        self.written = written

    def run(self, task: DmaTask) -> None:
        if task.unsupported:
            raise NotModelled(f"{task} uses {task.unsupported}, which the emulator does not model")
        if task.indices:
            self._follow_list(task, task.indices)
        elif task.compression:
            self._recode(task, task.compression)
        elif task.fill:
            self._deliver(task, np.resize(np.frombuffer(task.fill, np.uint8), task.destinations[0].size))
        elif task.conversion:
            self._deliver(task, _CONVERSIONS[task.conversion](self.memory.read(task).flatten()))
        else:
            self._deliver(task, self.memory.read(task))

    def _deliver(self, task: DmaTask, data: Bytes) -> None:
        self.memory.write(task, data)
        for pattern in task.destinations:
            target = self.schedule.segment_at(pattern.span)
            if target and target in self.written:
                pattern_view(self.written[target], target, pattern)[...] = True

    def _follow_list(self, task: DmaTask, indices: IndexList) -> None:
        entries = self.memory.cells(task, indices.span).copy().view("<i8").tolist()
        if indices.scatters:
            rows = self.memory.read(task).reshape(indices.length, -1)
            for entry, row in zip(entries, rows, strict=True):
                places = tuple(self._row(task, indices, first, entry) for first in task.destinations)
                self._deliver(replace(task, destinations=places), row)
            return
        gathered = np.empty((indices.length, task.source.width), np.uint8)
        for entry, row in zip(entries, gathered, strict=True):
            row[...] = self.memory.cells(task, self._row(task, indices, task.source, entry).span)
        self._deliver(task, gathered)

    def _row(self, task: DmaTask, indices: IndexList, first: Pattern, entry: int) -> Pattern:
        address = entry if indices.is_absolute else first.address + entry * first.width
        row = Pattern(address, first.width)
        segment = self.schedule.segment_at(row.span)
        if segment is None or not (indices.is_absolute or segment.holds(first.span)):
            raise KernelFault(
                f"{task} is given index {entry:,}, which leads out of bounds from "
                f"{self.schedule.describe(first.address)}",
                _INDEX_ADVICE,
            )
        return row

    def _recode(self, task: DmaTask, compression: Compression) -> None:
        entry = compression.size_span
        if compression.expands:
            data = self._expand(task, compression)
        else:
            data = compress(self.memory.read(task).flatten(), compression)
            if entry:
                self.memory.cells(task, entry)[...] = np.array([len(data)], "<u4").view(np.uint8)
        is_sized_by_stream = compression.expands and entry
        if len(data) > task.destinations[0].size and not is_sized_by_stream:
            raise KernelFault(
                f"{task} makes {len(data):,} bytes, and has room for {task.destinations[0].size:,}",
                "The blob is inconsistent.",
            )
        places = tuple(Pattern(pattern.address, len(data)) for pattern in task.destinations)
        self._deliver(replace(task, destinations=places), data)

    def _expand(self, task: DmaTask, compression: Compression) -> Bytes:
        if task in _expanded:
            return _expanded[task]
        span = task.source.span
        if entry := compression.size_span:
            size = int.from_bytes(self.memory.cells(task, entry).tobytes(), "little")
            span = range(span.start, span.start + size)
        is_constant = segment_for(self.schedule, task, span, "reads").data is not None
        try:
            data = decompress(self.memory.cells(task, span), compression)
        except DamagedError as error:
            raise KernelFault(f"{task}: {error.cause}", "The blob is inconsistent.") from None
        if is_constant and not entry:
            _expanded[task] = data
        return data


def _to_f16(data: Bytes) -> Bytes:
    with np.errstate(all="ignore"):
        return data.view("<f4").astype("<f2").view(np.uint8)


def _to_bf16(data: Bytes) -> Bytes:
    """To the nearest, and ties to even, like the conversion to FP16."""
    words = data.view("<u4")
    upper = words >> 16
    rounded = (words + 0x7FFF + upper % 2) >> 16
    halves: NDArray[np.uint32] = np.where(np.isnan(data.view("<f4")), upper | _BF16_QUIET_BIT, rounded)
    return halves.astype("<u2").view(np.uint8)


def _to_i4(data: Bytes) -> Bytes:
    if not np.isin(data.view(np.int8), _INT4).all():
        raise NotModelled(
            "a DMA task narrows to i4 a value that does not fit, and no source says what results"
        )
    nibbles = data & 0xF
    return np.asarray(nibbles[0::2] | nibbles[1::2] << 4, np.uint8)


_CONVERSIONS = {("f32", "f16"): _to_f16, ("f32", "bf16"): _to_bf16, ("i8", "i4"): _to_i4}
