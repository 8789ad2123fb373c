"""How a workload's inputs, weights and outputs lie in CMX, dense or sparse."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import KernelFault
from blobkit.formats.layout import Record, ceil_div
from blobkit.formats.tasks.dpu import (
    ADDRESS_UNIT,
    POINTER_BASE_BITS,
    POINTER_OFFSET_BITS,
    TABLE_OFFSET_BITS,
    WEIGHT_TABLE_ROW,
    Box,
    Coding,
    Destination,
    Plane,
    Source,
    Sparsity,
    Weights,
    stored_box,
)
from blobkit.oracle.dpu.cmx import Cmx
from blobkit.oracle.memory import Bytes

Flags = NDArray[np.bool_]


def read_window(cmx: Cmx, source: Source, window: Box) -> Bytes:
    """The window's elements as they would be in a dense tensor: by row, column and byte."""
    first, last = (ceil_div(z * source.coding.bits, 8) for z in (window.z.start, window.z.stop))
    if last > source.data.pixel_bytes:
        raise KernelFault("its input window lies outside its tensor")
    if source.sparsity:
        pixels = _sparse_pixels(cmx, source, source.sparsity, window)
    else:
        pixels = _pixels(cmx, source.data, window)
    return pixels[..., first:last]


def _pixels(cmx: Cmx, plane: Plane, window: Box) -> Bytes:
    parts = [cmx.read(span, plane.swizzle) for span in plane.spans(window)]
    if not parts or not plane.pixel_bytes:
        raise KernelFault("its input window lies outside its tensor")
    raw = parts[0] if len(parts) == 1 else np.concatenate(parts)
    shape = len(window.y), len(window.x), plane.pixel_bytes
    return np.ndarray(shape, np.uint8, raw, 0, (plane.width * plane.pixel_bytes, plane.pixel_bytes, 1))


def _sparse_pixels(cmx: Cmx, source: Source, sparsity: Sparsity, window: Box) -> Bytes:
    size = source.coding.bits // 8
    channels = source.data.pixel_bytes // size
    present = np.ones((len(window.y), len(window.x), channels), np.bool_)
    if sparsity.bitmap:
        present = _flags(_pixels(cmx, sparsity.bitmap, window), channels)
    firsts = range(0, channels, sparsity.element_channels)
    where = _pixels(cmx, sparsity.pointers or source.data, window)
    if sparsity.pointers and where.view(np.uint32).shape[-1] != len(firsts):
        raise KernelFault("its storage elements do not add up to its channels")
    elements = []
    for index, first in enumerate(firsts):
        flags = present[..., first : first + sparsity.element_channels]
        if sparsity.pointers:
            packed = _follow(cmx, where.view(np.uint32)[..., index], sparsity.bases, flags, size)
        else:
            packed = where[..., first * size : (first + flags.shape[-1]) * size]
        elements.append(_spread(packed, flags, source.coding))
    return elements[0] if len(elements) == 1 else np.concatenate(elements, axis=-1)


def _follow(cmx: Cmx, pointers: NDArray[np.uint32], bases: tuple[int, ...], flags: Flags, size: int) -> Bytes:
    """The elements that the pointers lead to. One without values may point anywhere."""
    offsets = (pointers >> POINTER_BASE_BITS) % (1 << POINTER_OFFSET_BITS) * ADDRESS_UNIT
    choices = pointers % (1 << POINTER_BASE_BITS)
    is_read = flags.any(axis=-1)
    packed = np.zeros((*pointers.shape, flags.shape[-1] * size), np.uint8)
    for choice in np.unique(choices[is_read]).tolist():
        if choice >= len(bases):
            raise KernelFault(f"a storage element counts from base {choice}, which does not exist")
        chosen = is_read & (choices == choice)
        packed[chosen] = cmx.read_rows(bases[choice], offsets[chosen], packed.shape[-1], 0)
    return packed


def _flags(bitmaps: Bytes, count: int) -> Flags:
    return np.unpackbits(bitmaps, axis=-1, count=count, bitorder="little").view(np.bool_)


def _leading(flags: Flags, length: int) -> Flags:
    """In each row of `length`, as many places from the start as it has flags."""
    leading: Flags = np.arange(length) < np.count_nonzero(flags, axis=-1, keepdims=True)
    return leading


def _spread(packed: Bytes, flags: Flags, coding: Coding) -> Bytes:
    """Each row's packed values at the places of its flags, and zero between them."""
    if flags.all():
        return packed
    values = packed.view(f"u{coding.bits // 8}")
    dense = np.full(flags.shape, coding.zero_point % 256, values.dtype)
    dense[flags] = values[_leading(flags, values.shape[-1])]
    return dense.view(np.uint8)


def read_table(cmx: Cmx, layout: Record, address: int, key: int, channels: int) -> NDArray[np.void]:
    raw = cmx.read(range(address, address + channels * layout.size), key)
    rows: NDArray[np.void] = raw.view(layout.dtype)
    return rows


def read_weights(cmx: Cmx, weights: Weights, channels: int, count: int) -> Bytes:
    """`count` stored weights for each of `channels` output channels."""
    table = read_table(cmx, WEIGHT_TABLE_ROW, weights.table, weights.swizzle, channels)

    def rows(column: str, bits: int) -> Bytes:
        offsets = table[column] & (1 << TABLE_OFFSET_BITS) - 1
        return cmx.read_rows(weights.base, offsets, ceil_div(bits, 8), weights.swizzle)

    if not weights.sparse:
        return rows("weights_offset", count * weights.coding.bits)
    flags = _flags(rows("bitmap_offset", count), count)
    longest = max(int(np.count_nonzero(flags, axis=-1).max()), 1)
    return _spread(rows("weights_offset", longest * weights.coding.bits), flags, weights.coding)


def write_output(cmx: Cmx, target: Destination, box: Box, elements: NDArray[Any]) -> None:
    """A sparse output has one storage element for each pixel of the workload."""
    bitmaps = None
    if target.bitmap is not None:
        patterns = elements.view(f"u{elements.itemsize}")
        flags = patterns != target.omitted
        bitmaps = np.packbits(flags, axis=-1, bitorder="little")
        elements = np.zeros_like(patterns)
        elements[_leading(flags, flags.shape[-1])] = patterns[flags]
    whole = stored_box(box, target.dtype)
    for copy in target.copies(box):
        start = copy.span.start
        if not all(copy.strides):
            raise KernelFault(f"its output at {start:#x} has rows of no width")
        axes = zip(copy.box, whole, strict=True)
        part = tuple([slice(axis.start - outer.start, axis.stop - outer.start) for axis, outer in axes])
        cmx.write(start, copy.strides, elements[part], target.swizzle)
        if bitmaps is not None and copy.bitmap is not None:
            ratio = 8 * elements.itemsize  # bytes of elements to a byte of the bitmap
            strides = copy.strides[0] // ratio, copy.strides[1] // ratio, 1
            cmx.write(
                copy.bitmap + (start - copy.address) // ratio, strides, bitmaps[part[:2]], target.swizzle
            )
