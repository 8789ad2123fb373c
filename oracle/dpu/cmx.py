"""CMX as the DPU addresses it: with a swizzle key, it finds the bytes of each block rotated."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import KernelFault
from blobkit.formats.layout import ceil_div
from blobkit.oracle.memory import Bytes, Memory


class Cmx(NamedTuple):
    memory: Memory
    block_bytes: int

    def read(self, span: range, key: int) -> Bytes:
        if not key:
            return self.memory.view(span.start, len(span))
        pieces, places, offset = self._pieces(span, key)
        return pieces.take(places, axis=0, mode="clip").ravel()[offset : offset + len(span)]

    def read_rows(self, base: int, offsets: NDArray[np.integer[Any]], size: int, key: int) -> Bytes:
        """`size` bytes from each of the offsets, which form one axis."""
        first = int(offsets.min())
        raw = self.read(range(base + first, base + int(offsets.max()) + size), key)
        starts = offsets - first
        if len(raw) == len(starts) * size and (starts == np.arange(0, len(raw), size)).all():
            return raw.reshape(-1, size)
        rows: Bytes = np.ndarray((len(raw) - size + 1, size), np.uint8, raw, 0, (1, 1))[starts]
        return rows

    def write(self, start: int, strides: tuple[int, ...], values: NDArray[Any], key: int) -> None:
        size = sum((count - 1) * stride for count, stride in zip(values.shape, strides, strict=True))
        span = range(start, start + size + values.itemsize)
        stored = self.memory.view(start, len(span))
        if not stored.flags.writeable:
            raise KernelFault(f"it writes to constants at {start:#x}")
        if not key:
            np.ndarray(values.shape, values.dtype, stored, 0, strides)[...] = values
            return
        pieces, places, offset = self._pieces(span, key)
        logical = pieces.take(places, axis=0, mode="clip")
        np.ndarray(values.shape, values.dtype, logical, offset, strides)[...] = values
        whole = f"V{pieces.shape[1]}"  # quicker to move than rows of bytes
        pieces.view(whole).ravel()[places] = logical.view(whole).ravel()

    def _pieces(self, span: range, key: int) -> tuple[Bytes, NDArray[np.intp], int]:
        """The blocks around `span` in pieces, where each logical piece is stored, and the span's offset."""
        first, offset = divmod(span.start, self.block_bytes)
        blocks = ceil_div(span.stop, self.block_bytes) - first
        raw = self.memory.view(first * self.block_bytes, blocks * self.block_bytes)
        places = _places(first % (1 << key), 1 << blocks.bit_length(), key)
        return raw.reshape(-1, self.block_bytes >> key), places[: blocks << key], offset


@lru_cache(maxsize=64)
def _places(first: int, count: int, key: int) -> NDArray[np.intp]:
    """With key k, block b is rotated by b mod 2^k pieces of 1/2^k block."""
    per_block = 1 << key
    blocks = np.arange(count)[:, None]
    return (blocks * per_block + (np.arange(per_block) + first + blocks) % per_block).ravel()
