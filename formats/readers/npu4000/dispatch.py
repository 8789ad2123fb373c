"""How tasks reach their engines.

DMA tasks copy the SHAVE and DPU records into CMX. Records are linked into chains, and each chain is started
by a work item (NPU4000, and DMA on both chips) or by a DMA task that writes to the engine's FIFO (NPU5010).
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import count

from blobkit.formats.layout import align
from blobkit.formats.readers.npu4000 import memory_map
from blobkit.formats.readers.npu4000.barriers import Pending
from blobkit.formats.readers.npu4000.lists import Lists
from blobkit.formats.readers.npu4000.records import DMA, WORK_DMA, WORK_DPU, WORK_SHAVE
from blobkit.formats.readers.tables import Table
from blobkit.formats.tasks.schedule import DmaTask, Task

_FIFO_SHIFT = 5  # a FIFO takes a record's offset in CMX, in units of 32 bytes
_FIFO_ENTRY_BYTES = 4

Engine = tuple[int, int]  # a work item's type and unit


class Dispatch:
    def __init__(self, lists: Lists) -> None:
        self.lists = lists
        self.faults: list[str] = []
        # For each record that starts a chain, by engine and address, what starts it each time.
        self._starts: dict[tuple[int, int, int], deque[int | Task | None]] = defaultdict(deque)
        self._copies: dict[int, dict[int, int]] = defaultdict(dict)  # by section and index, a CMX address
        self._tables = {
            table.section: table
            for layout, tables in lists.tasks.items()
            for table in tables.values()
            if layout is not DMA
        }
        self._dma_sections = {table.section for table in lists.of(DMA).values()}
        self._read_work_items()

    def _read_work_items(self) -> None:
        items = self.lists.work_items.rows()
        at_once = self.lists.managed.rows()[0].bootstrap_workitems_count
        triggers: dict[int, int | None] = dict.fromkeys(range(min(at_once, len(items))))
        enqueued = zip(*self.lists.barriers.columns("work_item_idx enqueue_count"), strict=True)
        for index, (number, item_count) in enumerate(enqueued):
            for _ in range(item_count):
                if number >= len(items) or number in triggers:
                    self.faults.append(f"barrier {index} starts work item {number}, which is not its own")
                    break
                triggers[number] = index
                number = items[number].next_workitem_idx or number + 1
        for number, trigger in sorted(triggers.items()):
            item = items[number]
            address = item.wi_desc_ptr if item.type == WORK_DMA else memory_map.cmx_offset(item.wi_desc_ptr)
            self._starts[item.type, item.unit, address].append(trigger)

    def observe(self, task: DmaTask, destination: int) -> None:
        """Note a DMA task that copies records or starts a chain."""
        found = self.lists.image.find(task.source.address) if task.kind != "signal" else None
        if found is None or found.data is None or found.section is None:
            return
        offset = task.source.address - found.address
        if task.kind == "register":
            if engine := _fifo_owner(destination):
                entry = int.from_bytes(found.data[offset : offset + _FIFO_ENTRY_BYTES], "little")
                self._starts[(*engine, (entry & 0xFFFF) << _FIFO_SHIFT)].append(task)
        elif found.section in self._dma_sections:
            task.kind = "fetch"
        elif table := self._tables.get(found.section):
            task.kind = "fetch"
            size = table.layout.size
            first = align(offset, size) // size
            stop = min((offset + task.source.width) // size, table.length)
            places = count(destination + first * size - offset, size)
            self._copies[table.section].update(zip(range(first, stop), places, strict=False))

    def cmx_offsets(self, table: Table) -> list[int]:
        """Where in its tile each record of a list is copied to."""
        copies = self._copies[table.section]
        if len(copies) < table.length:
            name = self.lists.image.sections[table.section].name
            self.faults.append(f"no DMA task copies {table.length - len(copies):,} records of {name} to CMX")
        return [memory_map.cmx_offset(copies.get(index, 0)) for index in range(table.length)]

    def release(
        self, engine: Engine, tasks: Sequence[Pending], addresses: Sequence[int], links: Sequence[int]
    ) -> None:
        """Find what starts each chain in a list, given each record's task, address and link (0: none)."""
        linked: set[int] = set()
        for pending, address, link in zip(tasks, addresses, links, strict=True):
            if address in linked:
                linked.remove(address)
            elif starts := self._starts.get((*engine, address)):
                trigger = starts.popleft()
                if pending.released_by is None:
                    pending.released_by = trigger
            else:
                self.faults.append(f"nothing starts {pending.task.queue}'s chain at {address:#x}")
            if link:
                linked.add(link)


def _fifo_owner(address: int) -> Engine | None:
    dpu = (address - memory_map.DPU_FIFO) // memory_map.FIFO_BYTES
    tile = (address - memory_map.SHAVE_FIFO) // (memory_map.FIFO_BYTES * memory_map.SHAVES_PER_TILE)
    if 0 <= dpu < memory_map.MAX_TILES:
        return WORK_DPU, dpu
    return (WORK_SHAVE, tile) if 0 <= tile < memory_map.MAX_TILES else None
