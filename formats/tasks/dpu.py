"""One DPU workload, by meaning: a box of output computed from a window of input."""

from __future__ import annotations

from typing import NamedTuple

import construct as c

from blobkit.formats.layout import Record

WEIGHT_TABLE_ROW = Record(
    "weight table row",
    16,
    "weights_offset" / c.Int32ul,
    "bitmap_offset" / c.Int32ul,  # sparse weights omit zeros; the bitmap marks the rest, low bit first
    "scale" / c.Float32l,
    "bias" / c.Float32l,
)
SWIZZLE_BLOCK_BYTES = 512

# NPU5010 can apply a piecewise linear function to each FP16 result. The layout is as observed.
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


class Source(NamedTuple):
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


class Copy(NamedTuple):
    """One place that a box of output is written to."""

    address: int  # of element (0, 0, 0), which need not lie in the box
    strides: tuple[int, int, int]  # bytes along y, x and z
    box: Box

    @property
    def span(self) -> range:
        address, (along_y, along_x, along_z), (y, x, z) = self
        first = y.start * along_y + x.start * along_x + z.start * along_z
        last = (y.stop - 1) * along_y + (x.stop - 1) * along_x + (z.stop - 1) * along_z
        return range(address + first, address + last + min(along_y, along_x, along_z))


class Destination(NamedTuple):
    addresses: tuple[int, ...]  # one for each copy of the whole
    dtype: str
    strides: tuple[int, int, int]  # bytes along y, x and z
    swizzle: int
    halos: tuple[Copy, ...] = ()  # parts that also go to other tiles

    def copies(self, box: Box) -> list[Copy]:
        return [Copy(at, self.strides, box) for at in self.addresses] + list(self.halos)

    def spans(self, box: Box) -> list[range]:
        return [copy.span for copy in self.copies(box)]


class Weights(NamedTuple):
    table: int  # address of a WEIGHT_TABLE_ROW for each output channel
    base: int  # what the table's offsets count from
    sparse: bool
    swizzle: int
    channels: int  # input channels in each kernel position, padding included


class DpuWork(NamedTuple):
    operation: str  # convolution, depthwise, max pool, average pool, add, subtract or multiply
    sources: tuple[Source, ...]
    window: Box
    padding: tuple[int, int, int, int]  # top, bottom, left, right
    kernel: tuple[int, int]  # height, width
    stride: tuple[int, int]
    destination: Destination
    box: Box
    weights: Weights | None
    pool_weight: float
    # result = clamp(leaky((sum + bias) * scale)); without `scale_and_bias` they come from the weight table
    scale_and_bias: tuple[float, float] | None
    negative_slope: float | None
    clamp: tuple[float, float]
    unsupported: str | None = None  # a feature it uses that blobkit does not model
    function_table: int | None = None  # the address of one, applied before `negative_slope`
    swizzle_block: int = SWIZZLE_BLOCK_BYTES
