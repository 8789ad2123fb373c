"""Between stored elements and numbers. Integers are held in FP32, which is exact for them."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit.formats.dtypes import dtype_bits, numpy_dtype
from blobkit.formats.tasks.dpu import NIBBLES, Coding
from blobkit.oracle.dpu.halves import Floats, Halves
from blobkit.oracle.memory import Bytes

_SIGN = 0x80
_E4M3_NAN = 0x7F


def decode(raw: Bytes, coding: Coding, halves: Halves) -> Floats:
    """The last axis holds whole elements, one after another. The result is a new array."""
    if coding.bits == 16:
        return halves.widen(raw.view(np.uint16))
    if coding.bits == 8 and coding.is_integer:
        values = raw.view(numpy_dtype(coding.dtype)).astype(np.float32, order="C")
        if coding.zero_point:
            values -= coding.zero_point
        return values
    table = _byte_table(coding, halves.keep_subnormals)
    return table.take(raw, axis=0, mode="clip").reshape(*raw.shape[:-1], -1)


@lru_cache(maxsize=64)
def _byte_table(coding: Coding, keep_subnormals: bool) -> Floats:
    """The numbers that each of the 256 bytes holds."""
    codes = np.arange(256)[:, None] >> np.arange(0, 8, coding.bits) & (1 << coding.bits) - 1
    bits = dtype_bits(coding.dtype)
    patterns = np.array(coding.palette)[codes] % (1 << bits) if coding.palette else codes
    if coding.dtype == "f16":
        return Halves(keep_subnormals).widen(patterns.astype(np.uint16))
    if not coding.is_integer:
        return np.asarray(_eight_bit_floats(coding.dtype)[patterns])
    if coding.dtype[0] == "i":
        patterns = np.where(patterns >> bits - 1, patterns - (1 << bits), patterns)
    return (patterns - coding.zero_point).astype(np.float32)


@cache
def _eight_bit_floats(dtype: str) -> Floats:
    """The value of each pattern. E5M2 is the upper half of FP16; E4M3 has no infinity and one NaN."""
    if dtype == "f8e5m2":
        return (np.arange(256, dtype=np.uint16) << 8).view(np.float16).astype(np.float32)
    exponent, mantissa = np.divmod(np.arange(_SIGN), 8)
    positive = np.where(exponent, (8 + mantissa) * 2.0 ** (exponent - 10), mantissa * 2.0**-9)
    positive[_E4M3_NAN] = np.nan
    return np.concatenate([positive, -positive]).astype(np.float32)


def encode(values: NDArray[np.floating[Any]], dtype: str, halves: Halves) -> NDArray[Any]:
    """Integers are already whole, and keep their low bits."""
    if dtype == "f16":
        return halves.narrow(values)
    if dtype == "f32":
        return values.astype(np.float32, copy=False)
    if dtype.startswith("f8"):
        return _nearest_eight_bit_floats(values, dtype)
    if dtype in NIBBLES:
        nibbles = values.astype(np.int32).astype(np.uint8) & 0xF
        return nibbles[..., 0::2] | nibbles[..., 1::2] << 4
    return values.astype(np.int32).astype(numpy_dtype(dtype), copy=False)


def _nearest_eight_bit_floats(values: NDArray[np.floating[Any]], dtype: str) -> Bytes:
    """Ties go to the even pattern. The pattern after the largest number stands for all that is larger."""
    positive = _eight_bit_floats(dtype)[:_SIGN]
    finite = positive[np.isfinite(positive)]
    steps = np.append(finite, 2 * finite[-1] - finite[-2])
    borders = (steps[:-1] + steps[1:]) / 2
    below, above = (np.searchsorted(borders, np.abs(values), side) for side in ("left", "right"))
    patterns = np.where(np.isnan(values), _E4M3_NAN, np.where(below % 2, above, below))
    return np.where(np.signbit(values), patterns | _SIGN, patterns).astype(np.uint8)
