"""Which task each transfer into CMX is for. Barriers do not tell, since weights are fetched layers ahead."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from blobkit.formats.replay.walk import replay
from blobkit.formats.tasks.accesses import read_spans
from blobkit.formats.tasks.dpu import TABLE_OFFSET_BITS, WEIGHT_TABLE_ROW, DpuWork
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import DmaTask, DpuTask, Pattern, Schedule, Task

_REMEMBERED = 256  # transfers for each tile; CMX is overwritten sooner


def first_readers(schedule: Schedule) -> dict[Task, Task]:
    """For each transfer that a DPU task or an invocation is seen to read, the first that does."""
    deliveries = _Deliveries(schedule)
    replay(execution_order(schedule), deliveries)
    return deliveries.readers


class _Deliveries:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.readers: dict[Task, Task] = {}
        self.recent: dict[int | None, deque[tuple[Pattern, DmaTask]]] = {}  # by tile, the latest first
        self.unread: dict[int | None, list[tuple[range, DmaTask]]] = {}

    def observe(self, task: Task) -> None:
        if isinstance(task, DmaTask):
            self._deliver(task)
            return
        spans = [span for operand in read_spans(task) for span in operand]
        for work in task.workloads() if isinstance(task, DpuTask) else ():
            spans += self._weight_spans(work)
        for span in spans:
            unread = self.unread.get(self._tile_of(span.start), [])
            for delivered, transfer in unread:
                if _overlap(delivered, span):
                    self.readers.setdefault(transfer, task)
            unread[:] = (entry for entry in unread[-_REMEMBERED:] if entry[1] not in self.readers)

    def _tile_of(self, address: int) -> int | None:
        segment = self.schedule.segment_at(range(address, address + 1))
        return segment.tile if segment else None

    def _deliver(self, task: DmaTask) -> None:
        for pattern in task.destinations if task.kind == "data" else ():
            tile = self._tile_of(pattern.address)
            if tile is not None:
                self.recent.setdefault(tile, deque(maxlen=_REMEMBERED)).appendleft((pattern, task))
                self.unread.setdefault(tile, []).append((pattern.span, task))

    def _weight_spans(self, work: DpuWork) -> Iterator[range]:
        weights = work.weights
        if weights is None:
            return
        yield range(weights.table, weights.table + 1)
        if row := self._constant_at(weights.table, WEIGHT_TABLE_ROW.size):
            start = weights.base + WEIGHT_TABLE_ROW.parse(row).weights_offset % (1 << TABLE_OFFSET_BITS)
            depth = weights.channels if work.operation == "convolution" else 1
            count = work.box.z.stop * work.kernel[0] * work.kernel[1] * depth
            yield range(start, start + (1 if weights.sparse else count * weights.coding.bits // 8))

    def _constant_at(self, address: int, size: int) -> bytes | None:
        """What lies there, if it is a plain copy from the blob."""
        recent = self.recent.get(self._tile_of(address), ())
        pattern, task = next(((p, t) for p, t in recent if address in p.span), (None, None))
        if pattern is None or task is None or task.feature:
            return None
        if len(pattern.span) != pattern.size or len(task.source.span) != task.source.size:
            return None
        start = task.source.address + address - pattern.address
        segment = self.schedule.segment_at(range(start, start + size))
        return bytes(segment.data[start - segment.address :][:size]) if segment and segment.data else None


def _overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop
