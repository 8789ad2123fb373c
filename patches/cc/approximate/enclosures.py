"""Interval arithmetic: for many inputs at once, bounds on all that a core may compute for a formula.

Rounding is applied to both ends. A subnormal result may be kept or flushed. NaN at an end means "anything".
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobkit.patches.cc.approximate.formulas import (
    HALF,
    SINGLE,
    SINGLE_LEAST,
    SINGLE_MAX,
    TRUTH,
    Formula,
)
from blobkit.patches.cc.ir.ssa import HALF_LEAST, HALF_MAX

Array = NDArray[np.float64]

HARDWARE_ERROR = 6.5e-4  # relative, with the rounding. qwen.rs measured about 6e-4 on a device
_LIBRARY_ERROR = 4 * 2.0**-24


class Interval(NamedTuple):
    low: Array
    high: Array


class Coarse(NamedTuple):
    """What a function of front/coarse_math.c promises, for arguments of a size from `least` to `most`."""

    function: str
    relative: float
    absolute: float = 0
    least: float = 0
    most: float = math.inf


COARSE = {
    "exp": Coarse("exp", 2e-5),
    "mixed_exp": Coarse("exp", HARDWARE_ERROR + 1.5e-4),
    "log": Coarse("log", 2e-5, least=SINGLE_LEAST, most=SINGLE_MAX),
    "sqrt": Coarse("sqrt", 1e-5, most=SINGLE_MAX),
    "reciprocal": Coarse("reciprocal", 1e-5, least=SINGLE_LEAST, most=2.0**125),
    "erf": Coarse("erf", 3e-5),
    "sin": Coarse("sin", 0, 3e-6, most=HALF_MAX),
    "cos": Coarse("cos", 0, 3e-6, most=HALF_MAX),
}
COARSE_EXP_LIMIT = 86.0  # both exponentials clamp their argument to this


def _each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.fromiter(map(function, x.tolist()), np.float64, len(x))


_MONOTONIC: dict[str, Callable[[Array], Array]] = {
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sinh": np.sinh,
    "atan": np.arctan,
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
_WAVES = {"sin": np.sin, "cos": np.cos}
LIBRARY_FUNCTIONS = frozenset({*_MONOTONIC, *_WAVES, "cosh"} - {"sigmoid"})


def _hull(*values: Array) -> Interval:
    return Interval(reduce(np.minimum, values), reduce(np.maximum, values))


def _unknown_where(condition: NDArray[np.bool_], x: Interval) -> Interval:
    return Interval(np.where(condition, np.nan, x.low), np.where(condition, np.nan, x.high))


def _magnitude(x: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(x.high, -x.low))


def _negated(x: Interval) -> Interval:
    return Interval(-x.high, -x.low)


def _function(name: str, x: Interval) -> Interval:
    if name == "reciprocal":
        return _unknown_where((x.low < 0) & (x.high >= 0), _hull(1 / (x.low + 0.0), 1 / (x.high + 0.0)))
    if name == "cosh":
        return _hull(*map(np.cosh, _magnitude(x)))
    if name in _WAVES:  # their slope is at most 1
        middle = _WAVES[name]((x.low + x.high) / 2)
        radius = (x.high - x.low) / 2
        return Interval(np.maximum(middle - radius, -1), np.minimum(middle + radius, 1))
    at_low = _MONOTONIC[name](x.low)
    return _hull(at_low, at_low if np.array_equal(*x) else _MONOTONIC[name](x.high))


def _product(x: Interval, y: Interval) -> Interval:
    if x is y:
        return _hull(*map(np.square, _magnitude(x)))
    return _hull(*(a * b for a in x for b in y))


def _compare(predicate: str, x: Interval, y: Interval) -> Interval:
    """A truth is 0 or 1."""
    relation = predicate[1:]
    if relation in ("gt", "ge"):
        x, y = y, x
    if relation in ("lt", "gt"):
        holds, fails = x.high < y.low, x.low >= y.high
    elif relation in ("le", "ge"):
        holds, fails = x.high <= y.low, x.low > y.high
    else:
        holds = (x.low == y.high) & (x.high == y.low)
        fails = (x.high < y.low) | (x.low > y.high)
        if relation == "ne":
            holds, fails = fails, holds
    return Interval(np.where(holds, 1.0, 0.0), np.where(fails, 0.0, 1.0))


def _select(test: Interval, x: Interval, y: Interval) -> Interval:
    ends = zip(x, y, _hull(*x, *y), strict=True)
    return Interval(*(np.where(test.low, a, np.where(test.high, either, b)) for a, b, either in ends))


def _copy_sign(x: Interval, y: Interval) -> Interval:
    size = _magnitude(x)
    is_positive = Interval(np.where(y.low > 0, 1.0, 0.0), np.where(y.high < 0, 0.0, 1.0))
    return _select(is_positive, size, _negated(size))


def _least(x: Interval, y: Interval) -> Interval:
    return Interval(np.minimum(x.low, y.low), np.minimum(x.high, y.high))


def _greatest(x: Interval, y: Interval) -> Interval:
    return Interval(np.maximum(x.low, y.low), np.maximum(x.high, y.high))


_OPERATIONS: dict[str, Callable[..., Interval]] = {
    "cast": lambda x: x,
    "fadd": lambda x, y: Interval(x.low + y.low, x.high + y.high),
    "fsub": lambda x, y: Interval(x.low - y.high, x.high - y.low),
    "fmul": _product,
    "fdiv": lambda x, y: _product(x, _function("reciprocal", y)),
    "fneg": _negated,
    "fabs": _magnitude,
    "fmin": _least,
    "fmax": _greatest,
    "and": _least,
    "or": _greatest,
    "copysign": _copy_sign,
    "select": _select,
}


def _widened(x: Interval, relative: float, absolute: float = 0) -> Interval:
    low = np.minimum(x.low * (1 - relative), x.low * (1 + relative))
    high = np.maximum(x.high * (1 - relative), x.high * (1 + relative))
    return Interval(low - absolute, high + absolute)


def _nearest(x: Array, bits: int) -> Array:
    if bits == SINGLE:
        return x.astype(np.float32).astype(np.float64)
    # NumPy's own conversion to FP16 is slow for what overflows or underflows.
    step = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 11, -24))
    nearest: Array = np.rint(x / step) * step
    return np.where(abs(nearest) > HALF_MAX, nearest * np.inf, nearest)


def _stored(x: Interval, bits: int) -> Interval:
    least = HALF_LEAST if bits == HALF else SINGLE_LEAST
    low = np.where((x.low > 0) & (x.low < least), 0, _nearest(x.low, bits))
    high = np.where((x.high < 0) & (x.high > -least), 0, _nearest(x.high, bits))
    return Interval(low, high)


def _hardware(name: str, x: Interval) -> Interval:
    """Its error includes the rounding, so only an overflow or an underflow can move the bounds further."""
    result = _widened(_function(name, x), HARDWARE_ERROR)
    if name in ("tanh", "sigmoid"):
        result = Interval(*(np.clip(end, -1, 1) for end in result))
    ends = zip(result, _stored(result, HALF), strict=True)
    return Interval(*(np.where((abs(a) >= HALF_LEAST) & np.isfinite(b), a, b) for a, b in ends))


def _coarse(promise: Coarse, x: Interval) -> Interval:
    if promise.function == "exp":
        x = Interval(*(np.clip(end, -COARSE_EXP_LIMIT, COARSE_EXP_LIMIT) for end in x))
    size = _magnitude(x)
    result = _widened(_function(promise.function, x), promise.relative, promise.absolute)
    return _unknown_where((size.low < promise.least) | (size.high > promise.most), result)


class Evaluator:
    """With `exact`, nothing is rounded but by float64 itself."""

    def __init__(self, inputs: Mapping[Formula, Interval], exact: bool = False) -> None:
        self._known = dict(inputs)
        self._exact = exact

    def __call__(self, formula: Formula) -> Interval:
        with np.errstate(all="ignore"):
            for node in formula.nodes:
                if node not in self._known:
                    self._known[node] = self._compute(node, [self._known[arg] for arg in node.args])
        return self._known[formula]

    def _compute(self, node: Formula, args: list[Interval]) -> Interval:
        family, _, name = node.op.rpartition(".")
        if family == "half":
            return _hardware(name, *args)
        if family == "coarse":
            result = _coarse(COARSE[name], *args)
        elif name == "number":
            result = _hull(np.array([node.detail]))
        elif name == "fcmp":
            result = _compare(node.detail, *args)
        elif name in _OPERATIONS:
            result = _OPERATIONS[name](*args)
        else:
            result = _widened(_function(name, *args), 0 if self._exact else _LIBRARY_ERROR)
        return result if self._exact or node.bits == TRUTH else _stored(result, node.bits)


def input_bounds(node: Formula) -> tuple[float, float]:
    if node.bits == TRUTH:
        return 0, 1
    largest = HALF_MAX if node.bits == HALF else SINGLE_MAX
    return max(node.detail.low, -largest), min(node.detail.high, largest)


def bounds(formula: Formula) -> tuple[float, float]:
    """On its exact value, for all finite inputs."""
    inputs = {x: Interval(*(np.array([end], np.float64) for end in input_bounds(x))) for x in formula.inputs}
    low, high = (float(end[0]) for end in Evaluator(inputs, exact=True)(formula))
    return -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high
