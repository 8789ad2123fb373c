"""The cheapest way to compute a formula of one variable within a tolerance.

Each candidate is judged by interval arithmetic. For an FP16 variable that covers every value, so it is a
proof. An FP32 variable is tried at both ends of each stretch that rounds to one FP16 value, and at sixteen
points an octave outside FP16's range.
"""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobkit.patches.cc.approximate.enclosures import Array, Evaluator, Interval, input_bounds
from blobkit.patches.cc.approximate.forms import Choices, Form, cheaper_forms, cost, realized
from blobkit.patches.cc.approximate.formulas import (
    ARITHMETIC,
    HALF,
    SINGLE_MAX,
    Formula,
    cast,
)
from blobkit.patches.cc.approximate.identities import spellings
from blobkit.patches.cc.ir.ssa import HALF_LEAST, HALF_MAX

_SCREEN_POINTS = 500  # candidates are compared on so many, and only the winner meets them all
_ATTEMPTS = 4
_ROUNDS_TO_INFINITY = 65520.0
_HUGE = 1e37  # FP32 results past this are all alike


class Tolerance(NamedTuple):
    """An error may reach the larger of `relative` times the exact value, and `absolute`."""

    relative: float
    absolute: float

    def times(self, share: float) -> Tolerance:
        return Tolerance(self.relative * share, self.absolute * share)


@cache
def _points(bits: int) -> Array:
    """Subnormal inputs count as zero."""
    sizes = np.arange(0x400, 0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    if bits != HALF:
        ties = ((sizes[:-1] + sizes[1:]) / 2).astype(np.float32)
        ends = [np.nextafter(ties, np.float32(towards)) for towards in (0, np.inf)]
        octaves = np.exp2(np.arange(-126, 128, 1 / 16)).astype(np.float32)
        edges = [HALF_LEAST * (1 - 2.0**-24), _ROUNDS_TO_INFINITY - 2.0**-8, _ROUNDS_TO_INFINITY]
        sizes = np.sort(np.concatenate([*ends, octaves, edges]))
    return np.concatenate([[-np.inf], -sizes[::-1], [0], sizes, [np.inf]])


def _domain(variable: Formula) -> Array:
    low, high = input_bounds(variable)
    largest = HALF_MAX if variable.bits == HALF else SINGLE_MAX
    points = _points(variable.bits)
    inside = ((points >= low) | (low == -largest)) & ((points <= high) | (high == largest))
    return np.concatenate([[low], points[inside], [high]])


class _Judge:
    def __init__(
        self, formula: Formula, points: Array, tolerance: Tolerance, to_half: bool, was_double: bool
    ) -> None:
        (variable,) = formula.inputs
        inputs = {variable: Interval(points, points)}
        self._evaluate = Evaluator(inputs)
        self._limit = _ROUNDS_TO_INFINITY if to_half else _HUGE
        in_double = Evaluator(inputs, exact=True)(formula)
        exact = self._clipped(in_double.low)
        written = in_double if was_double else self._evaluate(realized(formula, {}))
        # Nothing is promised where the formula fails as it is written, and its own error comes on top.
        self._matters = np.isfinite(written.low) & np.isfinite(written.high) & ~np.isnan(exact)
        self._exact = exact
        own_error = self._error(written)
        # A formula whose values are all small is held to their scale.
        scale = min(1, np.max(abs(exact), where=self._matters, initial=0))
        floor = max(tolerance.absolute * scale, min(tolerance.absolute, 1.01 * HALF_LEAST))
        self._allowed = np.maximum(tolerance.relative * abs(exact), floor) + own_error

    def _clipped(self, values: Array) -> Array:
        return np.clip(values, -self._limit, self._limit)

    def _error(self, computed: Interval) -> Array:
        low, high = (abs(self._clipped(end) - self._exact) for end in computed)
        return np.maximum(low, high)

    def failures(self, candidate: Formula) -> NDArray[np.intp]:
        is_within = self._error(self._evaluate(candidate)) <= self._allowed
        return np.flatnonzero(self._matters & ~is_within)


class _Search:
    def __init__(self, judge: _Judge, to_half: bool) -> None:
        self._judge = judge
        self._to_half = to_half

    def _built(self, spelling: Formula, choices: Choices) -> Formula:
        formula = realized(spelling, choices)
        return cast(formula, HALF) if self._to_half else formula

    def _passes(self, candidate: Formula) -> bool:
        return not len(self._judge.failures(candidate))

    def cheapest(self, spelling: Formula) -> Formula | None:
        forms = {node: found for node in spelling.nodes if (found := cheaper_forms(node))}
        boldest = self._built(spelling, {node: found[0] for node, found in forms.items()})
        if self._passes(boldest):
            return boldest
        choices: dict[Formula, Form] = {}
        best = self._built(spelling, choices)
        if not self._passes(best):
            return None
        # Functions gain most, so they get the tolerance first. Then FP16 spreads from both ends.
        functions = [node for node in reversed(forms) if node.op not in ARITHMETIC]
        arithmetic = [node for node in forms if node.op in ARITHMETIC]
        for node in (*functions, *arithmetic, *reversed(arithmetic)):
            for form in forms[node]:
                candidate = self._built(spelling, {**choices, node: form})
                if cost(candidate) < cost(best) and self._passes(candidate):
                    choices[node] = form
                    best = candidate
                    break
        return best


@lru_cache(maxsize=256)
def cheapest(
    formula: Formula, tolerance: Tolerance, to_half: bool, was_double: bool = False
) -> Formula | None:
    """None if nothing beats the formula as written. With `to_half`, the rounding to FP16 is part of it."""
    (variable,) = formula.inputs
    points = _domain(variable)
    screen = np.append(points[:: max(len(points) // _SCREEN_POINTS, 1) | 1], [0, points[-1]])
    screen = screen[(screen >= points.min()) & (screen <= points.max())]
    written = realized(formula, {})
    price = math.inf if was_double else cost(cast(written, HALF) if to_half else written)
    proposals = list(dict.fromkeys(spellings(formula)))
    judge = None
    for _ in range(_ATTEMPTS):
        search = _Search(_Judge(formula, screen, tolerance, to_half, was_double), to_half)
        best = min(filter(None, map(search.cheapest, proposals)), key=cost, default=None)
        if best is None or cost(best) >= price:
            break
        judge = judge or _Judge(formula, points, tolerance, to_half, was_double)
        failures = judge.failures(best)
        if not len(failures):
            return best
        screen = np.append(screen, points[failures[:: len(failures) // _SCREEN_POINTS + 1]])
    return None
