"""Relocation types, as `vpux_loader.cpp` in openvinotoolkit/npu_plugin_elf defines them.

Only the types seen in real blobs are here. Each computes the new content from the old one, the symbol's
value, the addend and the symbol's size.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import NamedTuple

RUNTIME_SYMBOLS = 0xFF20  # an sh_link that names the loader's own symbols, where symbol 0 is a real one
MULTICAST_BITS = 0xC00000  # in an NPU3720 CMX address: also write to other tiles

R_64 = 0
R_64_OR = 1
R_64_LSHIFT = 3
R_32 = 4
R_32_RTM = 5
R_32_SUM = 6
R_32_MULTICAST_BASE = 7
R_16_SUM = 1011
R_64_MULT = 1012
R_64_MULT_SUB = 1013

_U16, _U32, _U64 = map(struct.Struct, ("<H", "<I", "<Q"))


class RelocationType(NamedTuple):
    name: str
    cell: struct.Struct
    compute: Callable[[int, int, int, int], int]


_LOWEST_TILE = {0: 0, 0x400000: 0x200000, 0x800000: 0x100000, MULTICAST_BITS: 0}


def _multicast_base(old: int, value: int, addend: int, size: int) -> int:
    address = value + addend
    return address & ~MULTICAST_BITS | _LOWEST_TILE[address & MULTICAST_BITS]


def _ring_slot(old: int, value: int, addend: int, size: int) -> int:
    """An index becomes a slot in a ring of `size` records (a power of two), each of `addend` bytes."""
    index_mask = size - 1
    return value + addend * (old & index_mask)


RELOCATION_TYPES = {
    R_64: RelocationType("R_VPU_64", _U64, lambda old, value, addend, size: value + addend),
    R_64_OR: RelocationType("R_VPU_64_OR", _U64, lambda old, value, addend, size: old | (value + addend)),
    R_64_LSHIFT: RelocationType(
        "R_VPU_64_LSHIFT", _U64, lambda old, value, addend, size: old << min(value, 64)
    ),
    R_32: RelocationType("R_VPU_32", _U32, lambda old, value, addend, size: value + addend),
    R_32_RTM: RelocationType("R_VPU_32_RTM", _U32, _ring_slot),
    R_32_SUM: RelocationType("R_VPU_32_SUM", _U32, lambda old, value, addend, size: old + value + addend),
    R_32_MULTICAST_BASE: RelocationType("R_VPU_32_MULTICAST_BASE", _U32, _multicast_base),
    R_16_SUM: RelocationType("R_VPU_16_SUM", _U16, lambda old, value, addend, size: old + value + addend),
    R_64_MULT: RelocationType("R_VPU_64_MULT", _U64, lambda old, value, addend, size: old * value),
    R_64_MULT_SUB: RelocationType(
        "R_VPU_64_MULT_SUB", _U64, lambda old, value, addend, size: old * (addend - value)
    ),
}
