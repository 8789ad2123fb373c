"""Where things are on the chip: `vpu_cmx_info_37xx.h` in intel/linux-npu-driver, and `hpi_3720.cpp`
in openvinotoolkit/npu_plugin_elf."""

from __future__ import annotations

from enum import IntEnum

from blobkit.formats.chips import NPU3720
from blobkit.formats.kernels.kernel import STACK_BYTES

TILES = NPU3720.tiles
TILE_BYTES = NPU3720.cmx_bytes
SHAVES_PER_TILE = 2
CMX_BASE = 0x2E000000
WORKSPACE_OFFSET = 0x14000
WORKSPACE_BYTES = 0x1EC000
USABLE_WORKSPACE_BYTES = 0x1E4000  # what Intel's compiler allots to tensors
SHF_DMA = 0x20000000  # a section flag: the DMA engines can reach it
BARRIERS_PER_TILE = 32
DMA_RING_LENGTH = 256
ACT_RING_LENGTH = 32
INVARIANT_RING_LENGTH = 32
_STACK_OFFSET = 0x800
_DMA_RING = 0x4400
_INVARIANT_RING = 0xC400
_RANGE_RING = 0xEA00


class RuntimeSymbol(IntEnum):
    WORKSPACE = 0
    INVARIANT_RING = 1
    RANGE_RING = 2
    DMA_RING_0 = 3
    DMA_RING_1 = 4
    TILE = 5
    FIRST_BARRIER = 6
    REGISTER_BASE = 7


def workspace(tile: int) -> int:
    return CMX_BASE + tile * TILE_BYTES + WORKSPACE_OFFSET


def tile_of(address: int) -> int | None:
    tile = (address - CMX_BASE) // TILE_BYTES
    return tile if 0 <= tile < TILES else None


def stack(tile: int) -> range:
    start = CMX_BASE + tile * TILE_BYTES + _STACK_OFFSET
    return range(start, start + STACK_BYTES)


def runtime_symbols(tiles: int) -> list[tuple[int, int]]:
    """Each RuntimeSymbol's value and size, for a blob placed from tile 0 on."""
    return [
        (workspace(0), WORKSPACE_BYTES),
        (CMX_BASE + _INVARIANT_RING, INVARIANT_RING_LENGTH),
        (CMX_BASE + _RANGE_RING, ACT_RING_LENGTH),
        (CMX_BASE + _DMA_RING, DMA_RING_LENGTH),
        (CMX_BASE + _DMA_RING + (TILE_BYTES if tiles > 1 else 0), DMA_RING_LENGTH),
        (0, 0),
        (0, 0),
        (0, 0),
    ]
