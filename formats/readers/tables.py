"""Lists of records in a loaded blob."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from blobkit._base.errors import DamagedError
from blobkit.formats.container.loader import Image
from blobkit.formats.layout import Buffer, Record, Row
from blobkit.formats.tasks.schedule import Site


class Table(NamedTuple):
    """Records of one layout, one after another."""

    layout: Record
    section: int = 0
    offset: int = 0
    address: int = 0
    data: Buffer = b""

    @classmethod
    def at(cls, image: Image, layout: Record, address: int, count: int) -> Table:
        segment, section, data = image.stored_at(address, f"the list of {layout.name} records")
        start = address - segment.address
        if start + count * layout.size > len(data):
            raise DamagedError(f"the list of {count:,} {layout.name} records overruns {segment.name}")
        return cls(layout, section, start, address, memoryview(data)[start : start + count * layout.size])

    @property
    def length(self) -> int:
        return len(self.data) // self.layout.size

    def rows(self) -> list[Row]:
        return self.layout.rows(self.data)

    def columns(self, names: str) -> list[Sequence[int]]:
        return self.layout.columns(self.data, names)

    def site(self, index: int) -> Site:
        return Site(self.section, self.offset + index * self.layout.size, self.layout)

    def address_of(self, index: int) -> int:
        return self.address + index * self.layout.size
