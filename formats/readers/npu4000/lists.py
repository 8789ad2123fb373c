"""The tables of a loaded blob: its task lists, and the records that lead the firmware to them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.formats.container.loader import Image
from blobkit.formats.layout import Record
from blobkit.formats.readers.npu4000.dpu_records import INVARIANT, VARIANT
from blobkit.formats.readers.npu4000.memory_map import MAX_TILES
from blobkit.formats.readers.npu4000.records import (
    ACT_INVOCATION,
    ACT_RANGE,
    BARRIER,
    DMA,
    INITIAL_BARRIER,
    MANAGED_INFERENCE,
    MAPPED_INFERENCE,
    RUNTIME_CONFIG,
    WORK_ITEM,
)
from blobkit.formats.readers.tables import Table
from blobkit.formats.tasks.schedule import Site

_LAYOUTS = {
    "dma": DMA,
    "shave.range": ACT_RANGE,
    "shave.invocation": ACT_INVOCATION,
    "dpu.invariant": INVARIANT,
    "dpu.variant": VARIANT,
}
_LIST_NAME = re.compile(r"task\.([a-z.]+)\.(\d)\.(\d)", re.ASCII)


class Lists:
    def __init__(self, image: Image) -> None:
        self.image = image
        entry = image.entry()
        self.inference = Table(MAPPED_INFERENCE)
        address = entry.address
        if entry.size != MANAGED_INFERENCE.size:  # NPU5020 does without the older record in front
            self.inference = Table.at(image, MAPPED_INFERENCE, address, 1)
            address = self.inference.rows()[0]["managed_inference.address"]  # its count is 0 on NPU5010
        if not address:
            raise UnsupportedError(
                "it was compiled without workload management, and blobkit cannot read such a schedule",
                "Compile it with the compiler's default settings.",
            )
        self.managed = managed = Table.at(image, MANAGED_INFERENCE, address, 1)
        self.barriers = self._referenced(managed, "task_configs", BARRIER)
        self.work_items = self._referenced(managed, "work_items", WORK_ITEM)
        self.initial_barriers = self._referenced(managed, "initial_barriers", INITIAL_BARRIER)
        self.runtime = self._referenced(managed, "nnrt_config", RUNTIME_CONFIG)
        self.tasks = self._task_lists()

    def of(self, layout: Record) -> dict[tuple[int, int], Table]:
        """The lists of one kind, by port or tile and by their number there."""
        return self.tasks[layout]

    def sites(self) -> Iterator[Site]:
        tables = [self.inference, self.managed, self.barriers, self.work_items, self.initial_barriers]
        tables += [self.runtime, *(table for lists in self.tasks.values() for table in lists.values())]
        for table in tables:
            yield from table.sites()

    def _task_lists(self) -> dict[Record, dict[tuple[int, int], Table]]:
        """The mapped inference omits the second SHAVE's lists on NPU5010, so they are found by name."""
        lists: dict[Record, dict[tuple[int, int], Table]] = {layout: {} for layout in _LAYOUTS.values()}
        for index, segment in self.image.sections.items():
            match = _LIST_NAME.fullmatch(segment.name)
            if match and match[1] in _LAYOUTS and segment.data is not None:
                layout = _LAYOUTS[match[1]]
                key = (int(match[2]), int(match[3]))
                if key[0] >= MAX_TILES or key in lists[layout] or segment.size % layout.size:
                    raise DamagedError(f"section {index} ({segment.name}) is not a list of {layout.name}s")
                lists[layout][key] = Table(layout, index, 0, segment.address, segment.data)
        return {layout: dict(sorted(tables.items())) for layout, tables in lists.items()}

    def _referenced(self, owner: Table, field: str, layout: Record) -> Table:
        row = owner.layout.at(owner.data)
        address = row[f"{field}.address"]
        count = row[f"{field}.count"]
        return Table.at(self.image, layout, address, count) if address and count else Table(layout)
