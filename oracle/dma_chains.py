"""DMA records that kernels write, on the later chips.

Ahead of such a kernel, a DMA list goes on in CMX, with a record that links to itself. The kernel writes
records of its own, links them in, and polls for their end. At last it links back to the blob's list.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import KernelFault
from blobkit.formats.container.segments import Segment
from blobkit.formats.readers.npu4000.dma import read_transfers
from blobkit.formats.readers.npu4000.memory_map import tiles_of
from blobkit.formats.readers.npu4000.records import DMA, DMA_WATERMARK
from blobkit.formats.readers.tables import Table
from blobkit.formats.tasks.schedule import DmaTask, Schedule
from blobkit.oracle.call import Call, Outcome
from blobkit.oracle.dma import DmaEngine
from blobkit.oracle.errors import NotModelled
from blobkit.oracle.memory import Bytes, Memory

_DESCRIPTOR_BYTES = DMA.offset("start_after")  # the rest is for the firmware


class _Written(NamedTuple):
    task: DmaTask
    link: int
    marks_its_end: bool


class Chains:
    """The DMA lists that are running from CMX now."""

    def __init__(self, schedule: Schedule, memory: Memory, cells: Callable[[Segment], Bytes]) -> None:
        self._schedule = schedule
        self._memory = memory
        self._cells = cells
        self._positions: dict[str, int] = {}  # by queue, the address of the record that runs next
        self._away: set[str] = set()  # queues whose next tasks are the originals of the records in CMX

    @property
    def are_open(self) -> bool:
        return bool(self._positions)

    @cached_property
    def entries(self) -> tuple[range, ...]:
        """The records in CMX at which lists wait, and which kernels therefore write."""
        places = {task.detour for task in self._schedule.tasks if isinstance(task, DmaTask) and task.detour}
        return tuple(range(place, place + DMA.size) for place in places)

    @cached_property
    def _delivered(self) -> dict[Segment, NDArray[np.bool_]]:
        return {one: np.zeros(one.size, np.bool_) for one in self._schedule.segments if one.data is None}

    @cached_property
    def _engine(self) -> DmaEngine:
        return DmaEngine(self._schedule, self._cells, self._delivered)

    def reach(self, task: DmaTask) -> None:
        """The blob's own list has come to this task."""
        if task.detour and task.queue not in self._away:
            self._away.add(task.queue)
            self._positions[task.queue] = task.detour
        elif not task.detour and task.queue in self._away:
            self._away.remove(task.queue)
            self.advance()
            if task.queue in self._positions:
                raise KernelFault(
                    f"deadlock: {task} waits for a kernel to hand its list back, and none does",
                    "This blob's kernel drives the DMA engine itself, so no other kernel can replace it.",
                )

    def advance(self) -> None:
        """Run each list until it only repeats itself, or leaves CMX."""
        for queue, position in list(self._positions.items()):
            seen = set()
            while tiles_of(position):
                record = self._memory.view(position, DMA.size)
                raw = record.tobytes()
                if (position, raw) in seen:
                    self._positions[queue] = position
                    break
                seen.add((position, raw))
                written = _decoded(raw)
                self._run(written.task, position)
                if written.marks_its_end:
                    record[0] |= DMA_WATERMARK
                position = written.link
            else:
                del self._positions[queue]

    def _run(self, task: DmaTask, position: int) -> None:
        if not (task.destinations or task.unsupported):
            return
        try:
            self._engine.run(task)
        except (KernelFault, NotModelled) as error:
            cause = error.cause.replace(str(task), f"its DMA record at {self._schedule.describe(position)}")
            raise type(error)(cause, error.advice) from None

    def with_deliveries(self, call: Call, outcome: Outcome) -> Outcome:
        """The outcome of a call, in which what its records have moved counts as written."""
        written = []
        for span, stored in zip(call.outputs, outcome.written, strict=True):
            segment = self._schedule.segment_at(span)
            assert segment
            delivered = self._delivered[segment][span.start - segment.address :][: len(span)]
            written.append(stored | delivered)
            delivered[...] = False
        return replace(outcome, written=tuple(written))


@lru_cache(maxsize=256)
def _decoded(raw: bytes) -> _Written:
    raw = raw[:_DESCRIPTOR_BYTES].ljust(DMA.size, b"\0")
    row = DMA.at(raw)
    (task,) = read_transfers(Table(DMA, data=raw), 0, "", 0)
    if row.barrier_en and (row.wait_mask or row.post_mask or row.wait_mask_hi or row.post_mask_hi):
        task.unsupported = "barriers"
    elif task.kind == "register":
        task.unsupported = "a register"
    return _Written(task, row.link_address & ~DMA_WATERMARK, bool(row.watermark_en))
