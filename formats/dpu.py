"""One DPU workload, by meaning: a box of output computed from a window of input."""

from __future__ import annotations

from dataclasses import dataclass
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
        first, last = box.y.start * self.width + box.x.start, (box.y.stop - 1) * self.width + box.x.stop
        split = last if self.split is None else self.split
        parts = (
            (self.address, first, min(last, split)),
            (self.second_address, max(first - split, 0), last - split),
        )
        return [range(at + a * self.pixel_bytes, at + b * self.pixel_bytes) for at, a, b in parts if a < b]


class Destination(NamedTuple):
    addresses: tuple[int, ...]  # one for each copy
    dtype: str
    strides: tuple[int, int, int]  # bytes along y, x and z
    swizzle: int

    def spans(self, box: Box) -> list[range]:
        first = sum(axis.start * stride for axis, stride in zip(box, self.strides, strict=True))
        last = sum((axis.stop - 1) * stride for axis, stride in zip(box, self.strides, strict=True))
        return [range(at + first, at + last + min(self.strides)) for at in self.addresses]


class Weights(NamedTuple):
    table: int  # address of a WEIGHT_TABLE_ROW for each output channel
    base: int  # what the table's offsets count from
    sparse: bool
    swizzle: int
    channels: int  # input channels in each kernel position, padding included


@dataclass(frozen=True)
class DpuWork:
    operation: str  # convolution, depthwise, max pool, average pool or add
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
