"""The 32-bit address space that every engine of the emulator shares."""

from __future__ import annotations

from bisect import bisect_right, insort
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import KernelFault

Bytes = NDArray[np.uint8]


def byte_count(size: int) -> str:
    return "1 byte" if size == 1 else f"{size:,} bytes"


def host_address(array: NDArray[Any]) -> int:
    """Where native code finds an array's first element."""
    return array.ctypes.data


@dataclass(frozen=True, eq=False)
class Region:
    name: str
    address: int
    data: Bytes  # read-only for constants, which then need no copy

    @property
    def end(self) -> int:
        return self.address + len(self.data)

    @cached_property
    def host_address(self) -> int:
        if self.data.shape != (self.data.nbytes,) or not self.data.flags.c_contiguous:
            raise ValueError(f"the data of region {self.name} is not a flat, contiguous array of bytes")
        return host_address(self.data)


class Memory:
    """Regions that do not overlap. Every other address is unmapped."""

    def __init__(self) -> None:
        self.regions: list[Region] = []

    def map(self, name: str, address: int, data: Bytes) -> Region:
        region = Region(name, address, data)
        insort(self.regions, region, key=lambda entry: entry.address)
        return region

    def find(self, address: int, size: int = 1) -> Region | None:
        """The region that holds all `size` bytes at `address`."""
        index = bisect_right(self.regions, address, key=lambda entry: entry.address)
        region = self.regions[index - 1] if index else None
        return region if region and address + size <= region.end else None

    def view(self, address: int, size: int) -> Bytes:
        region = self.find(address, size)
        if region is None:
            raise KernelFault(f"access to unmapped memory: {size:,} bytes at {address:#x}")
        return region.data[address - region.address : address - region.address + size]
