"""The parts of a loaded blob's address space."""

from __future__ import annotations

from dataclasses import dataclass

from blobkit.formats.layout import Buffer


@dataclass(frozen=True, eq=False)
class Segment:
    """A stretch of the address space: a loaded section, a user's buffer or a tile's CMX."""

    name: str
    address: int
    size: int
    data: Buffer | None = None  # None for scratch, whose content starts undefined
    section: int | None = None
    tile: int | None = None

    def holds(self, span: range) -> bool:
        return self.address <= span.start and span.stop <= self.address + self.size
