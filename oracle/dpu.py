"""FP16 DPU workloads in NumPy. Sums are kept in FP32; the chip's own rounding is not known."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from blobkit._base.errors import KernelFault
from blobkit.formats.dtypes import numpy_dtype
from blobkit.formats.layout import ceil_div
from blobkit.formats.tasks.dpu import (
    FUNCTION_BASE_BITS,
    FUNCTION_LINE,
    FUNCTION_TABLE,
    UNCHANGED,
    WEIGHT_TABLE_ROW,
    Box,
    DpuWork,
    Source,
    Weights,
)
from blobkit.oracle.errors import NotModelled
from blobkit.oracle.memory import Bytes, Memory

Floats = NDArray[np.float32]
_HALF_BYTES = 2
_F16_MAX = 65504
_MANTISSA_BITS = 10
_ELEMENTWISE: dict[str, Any] = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}
_MAX_ELEMENTS = 1 << 27  # far above what fits in CMX


class _Cmx(NamedTuple):
    memory: Memory
    block_bytes: int  # swizzling moves data within blocks of this size


def run_workload(memory: Memory, work: DpuWork) -> None:
    cmx = _Cmx(memory, work.swizzle_block)
    shape = tuple(map(len, work.box))
    if not all((*shape, *work.window, *work.kernel)) or np.prod([*shape, *work.kernel]) > _MAX_ELEMENTS:
        raise KernelFault(f"its workload of {shape} elements is impossible")
    with np.errstate(all="ignore"):  # padding channels hold junk
        sources = [_read_window(cmx, source, work.window) for source in work.sources]
        table = _read_table(cmx, work.weights, len(work.box.z)) if work.weights else None
        combine = _ELEMENTWISE.get(work.operation)
        sums = combine(*sources) if combine else _slide(cmx, work, sources[0], table)
        if sums.shape != shape:
            raise KernelFault(f"its input window gives {sums.shape} elements, not {shape}")
        scale, bias = work.scale_and_bias or (table["scale"], table["bias"])  # type: ignore[index]
        result = (sums + np.float32(bias)) * np.float32(scale)
        if work.function_table is not None:
            result = _through_function(memory, work.function_table, result)
        if work.negative_slope is not None:
            result = np.where(result < 0, result * np.float32(work.negative_slope), result)
        limit = _F16_MAX if work.destination.dtype == "f16" else np.inf
        _write(cmx, work, np.clip(result, max(work.clamp[0], -limit), min(work.clamp[1], limit)))


def _through_function(memory: Memory, address: int, values: Floats) -> Floats:
    table = FUNCTION_TABLE.at(memory.view(address, FUNCTION_TABLE.size).tobytes())
    if any(table.options) or table.is_odd > 1:
        raise NotModelled("its function table has options that the emulator does not model")
    halves = (np.abs(values) if table.is_odd else values).astype(np.float16)
    patterns = halves.view(np.uint16).astype(np.intp)
    segment = np.array(table.segments)[patterns >> _MANTISSA_BITS]
    dropped = np.maximum(_MANTISSA_BITS - (segment >> FUNCTION_BASE_BITS), 0)
    index = segment % (1 << FUNCTION_BASE_BITS) + ((patterns % (1 << _MANTISSA_BITS)) >> dropped)
    raw = memory.view(address + FUNCTION_TABLE.size, (int(index.max()) + 1) * FUNCTION_LINE.size)
    lines = raw.view(FUNCTION_LINE.dtype)[index]
    line_origins = _floats((patterns >> dropped) << dropped)
    result = _floats(lines["start"]) + _floats(lines["slope"]) * (halves - line_origins)
    for flat, first, last in np.reshape(table.flat_ranges, (-1, 3)):
        within = (first <= patterns) & (patterns <= last)
        result = np.where(within, halves if flat == UNCHANGED else _floats(flat), result)
    return np.where(np.signbit(values), -result, result) if table.is_odd else result


def _floats(patterns: NDArray[Any]) -> Floats:
    return np.asarray(patterns, np.uint16).view(np.float16).astype(np.float32)


def _slide(cmx: _Cmx, work: DpuWork, window: Floats, table: Any) -> Floats:
    top, bottom, left, right = work.padding
    if any(work.padding):
        fill = -np.inf if work.operation == "max pool" else 0
        window = np.pad(window, ((top, bottom), (left, right), (0, 0)), constant_values=fill)
    if window.shape[0] < work.kernel[0] or window.shape[1] < work.kernel[1]:
        raise KernelFault("its kernel is larger than its input window")
    patches = sliding_window_view(window, work.kernel, (0, 1))[:: work.stride[0], :: work.stride[1]]
    patches = patches[: len(work.box.y), : len(work.box.x)]  # y, x, channel, kernel y, kernel x
    result: Floats
    if work.weights is None:
        pooled = (
            patches.max((3, 4)) if work.operation == "max pool" else patches.sum((3, 4)) * work.pool_weight
        )
        result = pooled.astype(np.float32)
    elif work.operation == "depthwise":
        weights = _read_weights(cmx, work.weights, table, work.kernel[0] * work.kernel[1])
        if len(weights) != patches.shape[2]:
            raise KernelFault("its input and output have different channel counts")
        result = np.einsum("yxcij,cij->yxc", patches, weights.reshape(-1, *work.kernel))
    else:
        weights = _read_weights(
            cmx, work.weights, table, work.kernel[0] * work.kernel[1] * work.weights.channels
        )
        weights = weights.reshape(len(weights), -1, work.weights.channels)[..., : patches.shape[2]]
        weights = weights.reshape(len(weights), -1)
        columns = patches.transpose(0, 1, 3, 4, 2).reshape(-1, weights.shape[1])
        used = weights.any(axis=0)  # the chip skips zero weights, so junk under them must not spread
        if not used.all():
            columns = columns[:, used]
            weights = weights[:, used]
        result = (columns @ weights.T).reshape(*patches.shape[:2], -1)
    return result


def _read_window(cmx: _Cmx, source: Source, window: Box) -> Floats:
    parts = [_read(cmx, span, source.swizzle) for span in source.spans(window)]
    if not parts or window.z.stop * _HALF_BYTES > source.pixel_bytes:
        raise KernelFault("its input window lies outside its tensor")
    raw = parts[0] if len(parts) == 1 else np.concatenate(parts)
    strides = (source.width * source.pixel_bytes, source.pixel_bytes, _HALF_BYTES)
    halves = np.ndarray(tuple(map(len, window)), np.float16, raw, window.z.start * _HALF_BYTES, strides)
    return halves.astype(np.float32)


def _read_table(cmx: _Cmx, weights: Weights, channels: int) -> Any:
    span = range(weights.table, weights.table + channels * WEIGHT_TABLE_ROW.size)
    return _read(cmx, span, weights.swizzle).view(WEIGHT_TABLE_ROW.dtype)


def _read_weights(cmx: _Cmx, weights: Weights, table: Any, count: int) -> Floats:
    """`count` weights for each output channel."""
    if not weights.sparse:
        rows = _read_rows(cmx, weights, table["weights_offset"], count * _HALF_BYTES)
        return rows.view(np.float16).astype(np.float32)
    bitmaps = _read_rows(cmx, weights, table["bitmap_offset"], (count + 7) // 8)
    present = np.unpackbits(bitmaps, axis=1, count=count, bitorder="little").astype(bool)
    dense = np.zeros(present.shape, np.float32)
    for row, mask, offset in zip(dense, present, table["weights_offset"].tolist(), strict=True):
        if size := int(mask.sum()) * _HALF_BYTES:
            start = weights.base + offset
            row[mask] = _read(cmx, range(start, start + size), weights.swizzle).view(np.float16)
    return dense


def _read_rows(cmx: _Cmx, weights: Weights, offsets: NDArray[np.uint32], size: int) -> Bytes:
    first, last = int(offsets.min()), int(offsets.max())
    raw = _read(cmx, range(weights.base + first, weights.base + last + size), weights.swizzle)
    return np.ascontiguousarray(sliding_window_view(raw, size)[offsets - first])


def _swizzled_pieces(cmx: _Cmx, span: range, key: int) -> tuple[Bytes, NDArray[np.intp], int]:
    """The blocks around `span` cut into pieces, where each logical piece is stored, and the span's offset.

    With key k, block b is rotated by b mod 2^k pieces of 1/2^k block.
    """
    first = span.start // cmx.block_bytes
    last = ceil_div(span.stop, cmx.block_bytes)
    per_block = 1 << key
    raw = cmx.memory.view(first * cmx.block_bytes, (last - first) * cmx.block_bytes)
    blocks = np.arange(first, last)[:, None]
    places = (blocks - first) * per_block + (np.arange(per_block) + blocks) % per_block
    return raw.reshape(-1, cmx.block_bytes >> key), places.ravel(), span.start % cmx.block_bytes


def _read(cmx: _Cmx, span: range, key: int) -> Bytes:
    if not key:
        return cmx.memory.view(span.start, len(span))
    pieces, places, offset = _swizzled_pieces(cmx, span, key)
    return pieces[places].ravel()[offset : offset + len(span)]


def _write(cmx: _Cmx, work: DpuWork, values: Floats) -> None:
    target = work.destination
    stored = values.astype(numpy_dtype(target.dtype))
    for copy in target.copies(work.box):
        span = copy.span
        within = zip(copy.box, work.box, strict=True)
        part = stored[
            tuple(slice(axis.start - whole.start, axis.stop - whole.start) for axis, whole in within)
        ]
        pieces, places, offset = _swizzled_pieces(cmx, span, target.swizzle)
        if not pieces.flags.writeable:
            raise KernelFault(f"it writes to constants at {span.start:#x}")
        if offset + len(span) - min(copy.strides) + part.itemsize > pieces.size:
            raise KernelFault(f"its output at {span.start:#x} has rows of no width")
        logical = pieces[places] if target.swizzle else pieces
        np.ndarray(part.shape, part.dtype, logical, offset, copy.strides)[...] = part
        if target.swizzle:
            pieces[places] = logical
