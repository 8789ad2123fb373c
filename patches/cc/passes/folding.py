"""Combining all the lanes of a vector into one value."""

from __future__ import annotations

from collections.abc import Callable

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import Value, Writer

_SUMMED_BITS = 128  # what the SAU adds up at once


def _halves(w: Writer, value: Value) -> list[Value]:
    half = value.type.length // 2
    type_ = ssa.vector(value.type.scalar, half)
    picks = (range(half), range(half, 2 * half))
    return [w.emit("shufflevector", type_, value, value, detail=tuple(each)) for each in picks]


def fold_lanes(w: Writer, value: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """By halving. The length must be a power of two."""
    while value.type.length > 1:
        value = combine(*_halves(w, value))
    return w.lane(value, 0)


def reduce_lanes(w: Writer, op: str, value: Value, flags: frozenset[str] = frozenset()) -> Value:
    """With an operation whose order does not matter."""

    def combine(a: Value, b: Value) -> Value:
        return w.emit(op, a.type, a, b, flags=flags)

    if op != "fadd" or value.type.scalar != ssa.F32 or value.type.bits < _SUMMED_BITS:
        return fold_lanes(w, value, combine)
    while value.type.bits > _SUMMED_BITS:
        value = combine(*_halves(w, value))
    return w.emit("add_lanes", ssa.F32, value)
