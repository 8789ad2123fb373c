"""Where things are on the chip: `vpu_cmx_info_40xx.h` in intel/linux-npu-driver.

The registers are as observed.
"""

from __future__ import annotations

from blobkit.formats.chips import NPU4000
from blobkit.formats.kernels.kernel import STACK_BYTES

MAX_TILES = NPU4000.tiles  # the records have room for these on every chip
SHAVES_PER_TILE = 2
# A CMX address is CMX_BASE, one bit for each tile that it names, and an offset. Several bits broadcast.
CMX_BASE = 0x40000000
_TILE_SHIFT = 21
STACK_OFFSET = 0x400
RECORDS_OFFSET = 0x3C00
REGISTERS = range(0x20000000, 0x30000000)
# NPU5010 feeds its engines and programs its barriers with DMA tasks that write these.
DPU_FIFO = 0x2F000000
SHAVE_FIFO = 0x2F00C000
BARRIER_FIFO = 0x2F010000
FIFO_BYTES = 0x20

_BARRIER_IDS = 128  # as many as a task's masks can name
_OFFSET_MASK = (1 << _TILE_SHIFT) - 1
_TILES_BY_MASK = {
    mask: tuple(tile for tile in range(MAX_TILES) if mask >> tile & 1) for mask in range(1 << MAX_TILES)
}


def cmx_address(tile: int, offset: int = 0) -> int:
    return CMX_BASE | 1 << (_TILE_SHIFT + tile) | offset


def cmx_offset(address: int) -> int:
    return address & _OFFSET_MASK


def seen_from(tile: int, address: int) -> int:
    """To a tile's own engines, a CMX address that names no tile means theirs."""
    return cmx_address(tile, cmx_offset(address)) if address - cmx_offset(address) == CMX_BASE else address


def tiles_of(address: int) -> tuple[int, ...]:
    """The tiles that an address names; none if it is not in CMX."""
    return _TILES_BY_MASK.get((address - CMX_BASE) >> _TILE_SHIFT, ())


def is_known_register(address: int) -> bool:
    """Whether it is one of the FIFOs."""
    counts = {DPU_FIFO: MAX_TILES, SHAVE_FIFO: MAX_TILES * SHAVES_PER_TILE, BARRIER_FIFO: _BARRIER_IDS}
    return any(0 <= address - first < count * FIFO_BYTES for first, count in counts.items())


def default_stack(tile: int) -> range:
    """The first SHAVE's stack, where the blob leaves its place to the firmware."""
    start = cmx_address(tile, STACK_OFFSET)
    return range(start, start + STACK_BYTES)
