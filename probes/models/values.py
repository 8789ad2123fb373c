"""Types and values for the tensors of a graph. FP16 holds every float, so inputs bring no rounding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from blobkit.running.arrays import Array

Type = np.dtype[Any]

F32: Type = np.dtype(np.float32)
F16: Type = np.dtype(np.float16)
I32: Type = np.dtype(np.int32)
I64: Type = np.dtype(np.int64)
I8: Type = np.dtype(np.int8)
U8: Type = np.dtype(np.uint8)
BOOL: Type = np.dtype(np.bool_)
FLOATS = (F32, F16)
INTEGERS: tuple[Type, ...] = (I32, I64, I8, U8, *map(np.dtype, ("int16", "uint16", "uint32")))
TYPES = (*FLOATS, *INTEGERS, BOOL)

_Style = Callable[[np.random.Generator, Sequence[int]], Array]


def _signs(random: np.random.Generator, shape: Sequence[int]) -> Array:
    return np.asarray(random.choice([-1, 1], shape))


# For floats, and for integers.
_STYLES: dict[str, tuple[_Style, range]] = {
    "normal": (lambda random, shape: random.normal(0, 1, shape), range(-9, 10)),
    "wide": (lambda random, shape: random.normal(0, 5, shape), range(-100, 101)),
    "small": (lambda random, shape: random.normal(0, 0.05, shape), range(-2, 3)),
    "large": (lambda random, shape: random.normal(0, 20, shape), range(-30_000, 30_001)),
    "halves": (lambda random, shape: random.integers(-8, 9, shape) / 2, range(2)),
    "positive": (lambda random, shape: np.exp2(random.uniform(-3, 3, shape)), range(1, 10)),
    "nonzero": (lambda random, shape: random.uniform(0.5, 3, shape) * _signs(random, shape), range(1, 50)),
    "unit": (lambda random, shape: random.uniform(-0.95, 0.95, shape), range(-1, 2)),
    "over one": (lambda random, shape: random.uniform(1.1, 20, shape), range(2, 20)),
}
ANY_VALUES = ("normal", "normal", "normal", "wide", "small", "large", "halves", "positive")


def fill(style: str, dtype: Type, shape: Sequence[int], random: np.random.Generator) -> Array:
    floats, integers = _STYLES[style]
    if dtype == BOOL:
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind == "f":
        return to_half_precision(np.asarray(floats(random, shape))).astype(dtype)
    limits = np.iinfo(dtype)
    low = max(integers.start, limits.min)
    return np.asarray(random.integers(low, min(integers.stop, limits.max + 1), shape)).astype(dtype)


def to_half_precision(array: Array) -> Array:
    """Of the same type. Subnormals, which the chip flushes, become zeros."""
    if array.dtype.kind != "f":
        return array
    with np.errstate(over="ignore"):
        halves = array.astype(F16)
    return np.where(np.abs(halves) < np.finfo(F16).smallest_normal, 0, halves).astype(array.dtype)
