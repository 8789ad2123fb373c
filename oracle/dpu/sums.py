"""What the DPU's multipliers and accumulators make of their operands. The order of FP32 sums is not known."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import KernelFault
from blobkit.formats.tasks.dpu import DpuWork
from blobkit.oracle.dpu.halves import Floats

Sums = NDArray[Any]  # FP32, or FP64 where integers outgrow FP32

_ELEMENTWISE: dict[str, np.ufunc] = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}
_EXACT_BELOW = 1 << 24
_BYTE_RANGE = 255


def sums_of(work: DpuWork, inputs: list[Floats], weights: Floats | None) -> Sums:
    """By row, column and channel. The inputs may be overwritten."""
    if work.operation in _ELEMENTWISE:
        return _combine(work, inputs)
    window = _padded(work, inputs[0])
    if weights is not None:
        return (
            _convolve(work, window, weights)
            if work.operation == "convolution"
            else _depthwise(work, window, weights)
        )
    if work.operation == "sum of squares":
        window = np.square(window, dtype=np.float64 if work.sources[0].coding.is_integer else np.float32)
    pooled = _pool(work, window, np.maximum if work.operation == "max pool" else np.add)
    if work.operation in ("max pool", "average pool"):
        return pooled
    return np.repeat(np.sum(pooled, axis=-1, keepdims=True), len(work.box.z), axis=-1)


def _combine(work: DpuWork, inputs: list[Floats]) -> Sums:
    factors = [source.factor for source in work.sources]
    first: Sums = inputs[0]
    second: Sums = inputs[1]
    if factors != [1, 1]:
        dtype = np.float64 if work.sources[0].coding.is_integer else np.float32
        first = np.multiply(first, factors[0], dtype=dtype)
        second *= factors[1]  # a byte times 16 bits is exact
    result: Sums = _ELEMENTWISE[work.operation](first, second, out=first)
    return result


def _padded(work: DpuWork, window: Floats) -> Floats:
    top, bottom, left, right = work.padding
    height, width, channels = window.shape
    if any(work.padding):
        fill = -np.inf if work.operation == "max pool" else 0
        padded = np.full((top + height + bottom, left + width + right, channels), fill, np.float32)
        padded[top : top + height, left : left + width] = window
        window = padded
    for length, kernel, stride, box in zip(
        window.shape[:2], work.kernel, work.stride, work.box[:2], strict=True
    ):
        if length < kernel + (len(box) - 1) * stride:
            raise KernelFault("its input window is too small for its kernel and its output")
    return window


def _taps(work: DpuWork, window: Sums) -> Iterator[Sums]:
    """For each position in the kernel, the pixel that it sees for each pixel of output."""
    for y, x in np.ndindex(work.kernel):
        yield window[y :: work.stride[0], x :: work.stride[1]][: len(work.box.y), : len(work.box.x)]


def _pool(work: DpuWork, window: Sums, combine: np.ufunc) -> Sums:
    first, *others = _taps(work, window)
    result = first.copy() if others else first
    for tap in others:
        combine(result, tap, out=result)
    return result


def _patches(work: DpuWork, window: Floats) -> Floats:
    """By row, column, kernel row, kernel column and channel."""
    along_y, along_x, along_z = window.strides
    shape = len(work.box.y), len(work.box.x), *work.kernel, window.shape[2]
    strides = along_y * work.stride[0], along_x * work.stride[1], along_y, along_x, along_z
    return np.ndarray(shape, window.dtype, window, 0, strides)


def _depthwise(work: DpuWork, window: Floats, weights: Floats) -> Sums:
    """Even the largest kernel of bytes stays exact in FP32."""
    if len(weights) != window.shape[2]:
        raise KernelFault("its input and output have different channel counts")
    by_tap = np.ascontiguousarray(weights.T).reshape(*work.kernel, -1)
    result: Sums = np.einsum("yxijc,ijc->yxc", _patches(work, window), by_tap)
    return result


def _convolve(work: DpuWork, window: Floats, weights: Floats) -> Sums:
    columns: Sums = _patches(work, window).reshape(-1, weights.shape[1])
    if work.sources[0].coding.is_integer:
        if not _is_exact(columns, weights):
            columns = columns.astype(np.float64)
    elif not np.isfinite(window).all():  # the chip skips zero weights, so junk under them must not spread
        used = weights.any(axis=0)
        columns = columns[:, used]
        weights = weights[:, used]
    return (columns @ weights.T).reshape(len(work.box.y), len(work.box.x), -1)


def _is_exact(columns: Sums, weights: Floats) -> bool:
    """Whether FP32 holds every partial sum of these integers. None exceeds the product of the two lengths."""
    if weights.shape[1] * _BYTE_RANGE**2 < _EXACT_BELOW:
        return True
    first, second = (float(np.einsum("ij,ij->i", rows, rows).max()) for rows in (columns, weights))
    return first * second < 0.99 * _EXACT_BELOW**2
