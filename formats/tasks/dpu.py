"""One DPU workload, by meaning: a box of output computed from a window of input."""

from __future__ import annotations

import math
from typing import NamedTuple

import construct as c

from blobkit.formats.layout import Record, ceil_div

WEIGHT_TABLE_ROW = Record(
    "weight table row",
    16,
    "weights_offset" / c.Int32ul,
    "bitmap_offset" / c.Int32ul,  # sparse weights omit zeros; the bitmap marks the rest, low bit first
    "scale" / c.Float32l,
    "bias" / c.Float32l,
)
# The same row where NPU3720 and NPU4000 work in integers. The scale is multiplier / 2^shift.
INTEGER_TABLE_ROW = Record(
    "integer weight table row",
    16,
    "weights_offset" / c.Int32ul,
    "bitmap_offset" / c.Int32ul,
    "unused" / c.Int8ul,
    "shift" / c.Int8ul,
    "multiplier" / c.Int16sl,
    "bias" / c.Int32sl,
)
TABLE_OFFSET_BITS = 28  # the compiler may put a zero point above these, which these chips do not read
# An entry of a storage-element table: from its lowest bit, which base, and the offset from it.
POINTER_BYTES = 4
POINTER_BASE_BITS = 9
POINTER_OFFSET_BITS = 20
ADDRESS_UNIT = 16
NIBBLES = ("i4", "u4")
SWIZZLE_BLOCK_BYTES = 512

# NPU5010 can apply a piecewise linear function to each FP16 result. The layout is from
# `sprlut_generator.hpp` in openvinotoolkit/npu_compiler.
FLAT_RANGES = 8
FUNCTION_EXPONENTS = 64
FUNCTION_BASE_BITS = 10
UNCHANGED = 0xFFFF  # as the result of a flat range: the argument itself
FUNCTION_TABLE = Record(
    "function table",
    192,
    "flat_ranges" / c.Int16ul[3 * FLAT_RANGES],  # a result, then the first and last bit pattern that give it
    "is_odd" / c.Int16ul,  # 1: it holds only the positive half of an odd function
    "options" / c.Int16ul[7],
    # For each sign and exponent: its first line, and above that how many mantissa bits choose a line.
    "segments" / c.Int16ul[FUNCTION_EXPONENTS],
)
FUNCTION_LINE = Record("function line", 4, "slope" / c.Int16ul, "start" / c.Int16ul)  # FP16; after the table


class Box(NamedTuple):
    y: range
    x: range
    z: range


def stored_box(box: Box, dtype: str) -> Box:
    """Two channels of a 4-bit output share a byte, and count as one element of a Copy."""
    return box._replace(z=range(box.z.start // 2, ceil_div(box.z.stop, 2))) if dtype in NIBBLES else box


class Coding(NamedTuple):
    """How stored elements become numbers. Elements narrower than a byte fill it from its lowest bit."""

    dtype: str
    bits: int  # of a stored element
    zero_point: int = 0
    palette: tuple[int, ...] = ()  # if stored elements are indices: the bit patterns that they stand for

    @property
    def is_integer(self) -> bool:
        return self.dtype[0] in "iu"


HALVES = Coding("f16", 16)


class Plane(NamedTuple):
    """A tensor stored pixel by pixel, channels innermost. Pixels from `split` on lie at `second_address`."""

    address: int
    width: int
    pixel_bytes: int
    swizzle: int
    split: int | None = None
    second_address: int = 0

    def spans(self, box: Box) -> list[range]:
        """Address ranges that cover the box's rows."""
        first = box.y.start * self.width + box.x.start
        last = (box.y.stop - 1) * self.width + box.x.stop
        address = self.address
        size = self.pixel_bytes
        split = self.split
        if split is None:
            return [range(address + first * size, address + last * size)] if first < last else []
        parts = (address, first, min(last, split)), (self.second_address, max(first - split, 0), last - split)
        return [range(at + a * size, at + b * size) for at, a, b in parts if a < b]


class Sparsity(NamedTuple):
    """A pixel's channels are cut into storage elements. Each holds, packed, the values that its bits mark."""

    element_channels: int
    bitmap: Plane | None  # a bit for each channel; without it, no value is left out
    pointers: Plane | None  # where each element is; without them, where it would be in a dense tensor
    bases: tuple[int, ...] = ()  # what the pointers count from


class Source(NamedTuple):
    data: Plane
    coding: Coding = HALVES
    factor: float = 1  # of an element-wise operand
    sparsity: Sparsity | None = None

    def spans(self, box: Box) -> list[range]:
        """Where pointers lead shows only at run time, so the tensor's first byte stands for it."""
        if self.sparsity and self.sparsity.pointers:
            return [range(self.data.address, self.data.address + 1)]
        return self.data.spans(box)


class Copy(NamedTuple):
    """One place that a box of output is written to."""

    address: int  # of element (0, 0, 0), which need not lie in the box
    strides: tuple[int, int, int]  # bytes along y, x and z
    box: Box
    bitmap: int | None = None  # of a sparse output: the address of that element's bit

    @property
    def span(self) -> range:
        address, (along_y, along_x, along_z), (y, x, z), _ = self
        first = y.start * along_y + x.start * along_x + z.start * along_z
        last = (y.stop - 1) * along_y + (x.stop - 1) * along_x + (z.stop - 1) * along_z
        return range(address + first, address + last + min(along_y, along_x, along_z))


class Destination(NamedTuple):
    addresses: tuple[int, ...]  # one for each copy of the whole
    dtype: str
    strides: tuple[int, int, int]  # bytes along y, x and z
    swizzle: int
    halos: tuple[Copy, ...] = ()  # parts that also go to other tiles
    bitmap: int | None = None  # of the first copy, if the output is sparse
    omitted: int = 0  # the bit pattern that a sparse output leaves out

    def copies(self, box: Box) -> list[Copy]:
        box = stored_box(box, self.dtype)
        first = self.addresses[0]
        bitmaps = [None if self.bitmap is None else self.bitmap + at - first for at in self.addresses]
        wholes = zip(self.addresses, bitmaps, strict=True)
        return [*(Copy(at, self.strides, box, bitmap) for at, bitmap in wholes), *self.halos]

    def spans(self, box: Box) -> list[range]:
        return [copy.span for copy in self.copies(box)]


class Weights(NamedTuple):
    table: int  # address of a WEIGHT_TABLE_ROW for each output channel
    base: int  # what the table's offsets count from
    sparse: bool
    swizzle: int
    channels: int  # input channels in each kernel position, padding included
    coding: Coding = HALVES


class Finish(NamedTuple):
    """What becomes of a sum, in the order of these fields."""

    table: int | None = None  # the address of a row for each output channel, with its own bias and scale
    table_swizzle: int = 0
    in_integers: bool = False  # the arithmetic is exact, and the rows are INTEGER_TABLE_ROW
    bias: float = 0
    scale: float = 1
    negative_scale: float | None = None  # in place of the scale, below zero
    function_table: int | None = None  # the address of one
    gain: float = 1
    negative_slope: float = 1
    step: float = 0  # the result is rounded to a multiple of this, ties to even
    rounds_down: bool = False
    zero_point: int = 0
    clamp: tuple[float, float] = (-math.inf, math.inf)


class DpuWork(NamedTuple):
    # convolution, depthwise, max pool, average pool, add, subtract, multiply, channel sum or sum of squares
    operation: str
    sources: tuple[Source, ...]
    window: Box
    padding: tuple[int, int, int, int]  # top, bottom, left, right
    kernel: tuple[int, int]  # height, width
    stride: tuple[int, int]
    destination: Destination
    box: Box
    weights: Weights | None
    finish: Finish
    unsupported: str | None = None  # a feature it uses that blobkit does not model
    swizzle_block: int = SWIZZLE_BLOCK_BYTES
