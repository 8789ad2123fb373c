"""Lists of records in a loaded blob."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import NamedTuple, TypeVar

from blobkit._base.errors import DamagedError
from blobkit.formats.container.loader import Image
from blobkit.formats.layout import Buffer, Record, Row
from blobkit.formats.tasks.schedule import Barrier, Site

NO_SUCCESSOR = -1
_T = TypeVar("_T")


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

    def decoded(self, decode: Callable[[Row], _T], *, ignoring: str) -> list[_T]:
        """`decode` of each record. It runs once for all that differ only in fields that it ignores."""
        known: dict[tuple[bytes, ...], _T] = {}
        results = []
        for index, key in enumerate(self.layout.without(self.data, ignoring)):
            result = known.get(key)
            if result is None:
                result = known[key] = decode(self.layout.at(self.data, index * self.layout.size))
            results.append(result)
        return results

    def sites(self) -> list[Site]:
        return list(map(Site, repeat(self.section), self._starts(self.offset), repeat(self.layout)))

    def addresses(self) -> range:
        return self._starts(self.address)

    def _starts(self, first: int) -> range:
        return range(first, first + self.length * self.layout.size, self.layout.size)


def read_barriers(table: Table) -> tuple[Barrier, ...]:
    """Their fields have the same names on every chip."""
    *counts, successors = table.columns("real_id producer_count consumer_count next_same_id")
    for successor in successors:
        if not NO_SUCCESSOR <= successor < len(successors):
            raise DamagedError(f"a barrier is followed by barrier {successor}, which does not exist")
    return tuple(map(Barrier, *counts, [None if index == NO_SUCCESSOR else index for index in successors]))
