"""The layout of the buffer that holds a core's state, shared by Python and the native code."""

from __future__ import annotations

import struct
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from blobkit.formats.layout import align
from blobkit.formats.shave.forms import Reg


class Place(NamedTuple):
    """Bytes of the state buffer."""

    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def bytes_mask(self) -> int:
        return ((1 << self.size) - 1) << self.offset

    def element(self, index: int, size: int) -> Place:
        return Place(self.offset + index * size, size)


def _after(previous: Place, size: int) -> Place:
    alignment = min(size, 16)
    return Place(align(previous.end, alignment), size)


WIDEST_VECTOR = 64  # a chip with narrower registers packs them at the start of each area
LATCH_BYTES = 2 * WIDEST_VECTOR  # a result in flight, then the lane mask or index that it will land with
CARRIED_LATCHES = 128  # these hold results from one block to the next
LOCAL_LATCHES = 384
MAX_WINDOWS = 64

# A window is a range of addresses that the kernel may use: start, size, the host address of its
# first byte, and the host address of the map of its written bytes.
WINDOW = struct.Struct("<4Q")

# What a kernel finds holding junk.
SCALARS = Place(0, 32 * 4)
VECTORS = _after(SCALARS, 32 * WIDEST_VECTOR)
ACCUMULATORS = _after(VECTORS, 4 * WIDEST_VECTOR)  # the VAU's two, then the SAU's
FLAGS = _after(ACCUMULATORS, WIDEST_VECTOR)  # a byte for each lane
IAU_RESULT = _after(FLAGS, 4)
JUNK_BYTES = IAU_RESULT.end

CARRY = _after(IAU_RESULT, 4)
PREEMPTION = _after(CARRY, 4)  # a control register that kernels set, and that changes nothing here
CONFIGURATION = _after(PREEMPTION, 4)  # see `controls`
IDENTITY = _after(CONFIGURATION, 4)
REPEATS_LEFT = _after(IDENTITY, 4)
LOOPS_LEFT = _after(REPEATS_LEFT, 4)
TARGET = _after(LOOPS_LEFT, 4)
JUMP_TARGETS = _after(TARGET, 16 * 4)  # of the branches in flight, oldest first

# Between Python and the native code.
FUEL = _after(JUMP_TARGETS, 8)  # cycles until Python wants control back
BLOCK_TABLE = _after(FUEL, 8)
TEXT_BYTES = _after(BLOCK_TABLE, 8)
WINDOW_FINDER = _after(TEXT_BYTES, 8)
REGIONS = _after(WINDOW_FINDER, 8)  # windows on all mapped memory
LSU0_REGIONS = _after(REGIONS, 8)  # the same, after windows with no host on what LSU0 must not load
LAST_RESORT = _after(LSU0_REGIONS, 8)  # a function that may give a window where the lists have none; or 0
STOP = _after(LAST_RESORT, 24)  # three words about why the native code returned
STRAY_READ = _after(STOP, 24)  # site, address and size of the first read outside the call's operands
EARLY_LOAD = _after(STRAY_READ, 8)  # the site of the last one; see `ordering`
LAST_STORES = _after(EARLY_LOAD, 8)  # an address for each LSU
FLUSH_LIMITS = _after(LAST_STORES, 8)  # see `subnormals`
FLUSHES = _after(FLUSH_LIMITS, 8)
READ_WINDOWS = _after(FLUSHES, (MAX_WINDOWS + 1) * WINDOW.size)  # each list ends with an empty one
WRITE_WINDOWS = _after(READ_WINDOWS, READ_WINDOWS.size)
LSU0_WINDOWS = _after(WRITE_WINDOWS, READ_WINDOWS.size)  # for its loads, on a core that restricts them

CARRIED = _after(LSU0_WINDOWS, CARRIED_LATCHES * LATCH_BYTES)
# Nothing from here on outlives a block.
LOCAL = _after(CARRIED, LOCAL_LATCHES * LATCH_BYTES)
LANE_MASK = _after(LOCAL, WIDEST_VECTOR)
NEW_FLAGS = _after(LANE_MASK, WIDEST_VECTOR)
SWIZZLED = _after(NEW_FLAGS, 2 * WIDEST_VECTOR)
SPILL = _after(SWIZZLED, 4 * WIDEST_VECTOR)  # for vectors whose lanes a routine picks by a computed index
STATE_BYTES = SPILL.end

EQUAL = 1
GREATER = 2
LESS = 4
UNORDERED = 8


class Stop(IntEnum):
    """Why the native code returned, and what it left in STOP."""

    FUEL = 0  # the address of the block that is next
    EXIT = 1  # the number of an exit that leads nowhere yet, and the jump's target if it has one
    READ = 2  # site, address, size
    WRITE = 3  # site, address, size
    DIVISION = 4  # site
    CONFIGURATION = 5  # site, the new value
    LSU0_READ = 6  # as READ


WINDOWS = {Stop.READ: READ_WINDOWS, Stop.WRITE: WRITE_WINDOWS, Stop.LSU0_READ: LSU0_WINDOWS}


def register_bytes(register: Reg, vector_bytes: int) -> int:
    return 4 if register.file == "i" else vector_bytes


@cache
def place_of(register: Reg, size: int = 0, vector_bytes: int = 16) -> Place:
    """The whole register, or the element of `size` bytes that it names."""
    whole = register_bytes(register, vector_bytes)
    start = (SCALARS if register.file == "i" else VECTORS).offset + register.number * whole
    return Place(start + (register.element or 0) * size, size or whole)
