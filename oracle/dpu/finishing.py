"""The DPU's post-processor: from sums to the numbers that are stored."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobkit.formats.tasks.dpu import (
    FUNCTION_BASE_BITS,
    FUNCTION_LINE,
    FUNCTION_TABLE,
    INTEGER_TABLE_ROW,
    UNCHANGED,
    WEIGHT_TABLE_ROW,
    Finish,
)
from blobkit.oracle.dpu.cmx import Cmx
from blobkit.oracle.dpu.halves import Floats, Halves
from blobkit.oracle.dpu.storage import read_table
from blobkit.oracle.dpu.sums import Sums
from blobkit.oracle.errors import NotModelled

_MANTISSA_BITS = 10
_SIGN = 0x8000


class _Function(NamedTuple):
    values: Floats  # at each FP16 pattern
    cliffs: dict[int, str]  # a warning for each pattern at which a flat range ends far from the line


def finished(cmx: Cmx, finish: Finish, sums: Sums, halves: Halves, warnings: list[str]) -> Sums:
    """The sums may be overwritten. FP64 is exact for a 32-bit sum times a 16-bit multiplier."""
    values: Sums = sums.astype(np.float64 if finish.in_integers else np.float32, copy=False)
    bias, scale = _bias_and_scale(cmx, finish, values.shape[-1])
    if bias.any():
        values += bias
    if finish.negative_scale is not None:
        negative = np.minimum(values, 0) * finish.negative_scale if finish.negative_scale else 0
        np.maximum(values, 0, out=values)
    if (scale != 1).any():
        values *= scale
    if finish.negative_scale:
        values += negative
    if finish.function_table is not None:
        function = _function(cmx, finish.function_table)
        arguments = halves.narrow(values)
        values = function.values[arguments]
        warnings += [warning for pattern, warning in function.cliffs.items() if (arguments == pattern).any()]
    if finish.gain != 1:
        values *= finish.gain
    if finish.negative_slope == 0:
        np.maximum(values, 0, out=values)
    elif finish.negative_slope != 1:
        values = np.maximum(values, 0) + np.minimum(values, 0) * finish.negative_slope
    if finish.step:
        _round(values, finish)
    if finish.zero_point:
        values += finish.zero_point
    return np.clip(values, *finish.clamp, out=values)


def _bias_and_scale(cmx: Cmx, finish: Finish, channels: int) -> tuple[Sums, Sums]:
    dtype: Any = np.float64 if finish.in_integers else np.float32
    if finish.table is None:
        return np.array(finish.bias, dtype), np.array(finish.scale, dtype)
    layout = INTEGER_TABLE_ROW if finish.in_integers else WEIGHT_TABLE_ROW
    rows = read_table(cmx, layout, finish.table, finish.table_swizzle, channels)
    scale = (
        rows["multiplier"] * np.power(0.5, rows["shift"], dtype=dtype)
        if finish.in_integers
        else rows["scale"]
    )
    return rows["bias"].astype(dtype), scale.astype(dtype)


def _round(values: Sums, finish: Finish) -> None:
    if finish.step != 1:
        values *= 1 / finish.step
    (np.floor if finish.rounds_down else np.rint)(values, out=values)
    if finish.step != 1:
        values *= finish.step


def _function(cmx: Cmx, address: int) -> _Function:
    header = cmx.memory.view(address, FUNCTION_TABLE.size).tobytes()
    lines = int(_lines(header)[0].max()) + 1
    return _function_values(
        header, cmx.memory.view(address + len(header), lines * FUNCTION_LINE.size).tobytes()
    )


@lru_cache(maxsize=8)
def _lines(header: bytes) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each FP16 pattern, the index of its line, and the pattern at which that line starts."""
    patterns = np.arange(1 << 16)
    segments = np.array(FUNCTION_TABLE.at(header).segments)[patterns >> _MANTISSA_BITS]
    choosing_bits, first_line = np.divmod(segments, 1 << FUNCTION_BASE_BITS)
    dropped = np.maximum(_MANTISSA_BITS - choosing_bits, 0)
    return first_line + (patterns % (1 << _MANTISSA_BITS) >> dropped), patterns >> dropped << dropped


@lru_cache(maxsize=8)
def _function_values(header: bytes, raw_lines: bytes) -> _Function:
    table = FUNCTION_TABLE.at(header)
    if any(table.options) or table.is_odd > 1:
        raise NotModelled("its function table has options that the emulator does not model")
    indices, origins = _lines(header)
    lines = FUNCTION_LINE.view(raw_lines)[indices]
    arguments = _floats(np.arange(1 << 16))
    values = _floats(lines["start"]) + _floats(lines["slope"]) * (arguments - _floats(origins))
    cliffs = {}
    for flat, first, last in np.reshape(table.flat_ranges, (-1, 3)).tolist():
        on_line = values[last]
        values[first : last + 1] = arguments[first : last + 1] if flat == UNCHANGED else _floats(flat)
        if table.segments[last >> _MANTISSA_BITS] and abs(values[last] - on_line) > 1:
            cliffs[last] = (
                f"Intel's function table gives {values[last]:g} at exactly {arguments[last]:g}, and "
                f"{on_line:g} beside it. Attention that falls on one key alone probably fails on a device."
            )
    if table.is_odd:
        values[_SIGN:] = -values[:_SIGN]
    return _Function(values, cliffs)


def _floats(patterns: Any) -> Floats:
    return np.asarray(patterns, np.uint16).view(np.float16).astype(np.float32)
