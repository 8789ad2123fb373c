"""How one case ended."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from blobkit.oracle.compare import Comparison, Tolerance, judge_elements
from blobkit.running.arrays import Array

FAILURES = ("failed", "lost", "crashed")
# "recorded": it ran, and only a device can judge it. "deviates": Intel's kernel itself differs from NumPy.
# "refused": OpenVINO or Intel's compiler does not take the graph.
STATUSES = ("passed", "recorded", "deviates", "refused", "skipped", *FAILURES)

_EXPONENTS = (-126, -64, -32, -24, -19, -14, -11, *np.arange(-8, 8.5, 0.5), 10, 12, 14, 16, 24, 32, 64)
_SIZES = np.array([0.0, *np.exp2(_EXPONENTS), np.finfo(np.float64).max])
BINS = range(-len(_SIZES), len(_SIZES) + 2)  # from -inf to +inf, then NaN
_MOST_POINTS_READ = 1 << 16


class Point(NamedTuple):
    """The worst element among those whose first input falls in one bin, and their largest error in ULP."""

    input: float
    abs_error: float
    ulp_error: float
    failed: bool

    @property
    def badness(self) -> tuple[bool, float]:
        return self.failed, self.abs_error

    def to_json(self) -> list[Any]:
        return [*(x if math.isfinite(x) else str(x) for x in self[:3]), self.failed]

    @classmethod
    def from_json(cls, items: Any) -> Point:
        value, error, ulps, failed = items
        if not (float(error) >= 0 and float(ulps) >= 0):
            raise ValueError("an error is negative")
        return cls(float(value), float(error), float(ulps), bool(failed))


def bins_of(values: Any) -> Array:
    """Half an octave wide near 1, and wider towards the ends of the range."""
    steps = np.searchsorted(_SIZES, np.abs(values))
    found: Array = np.where(np.isnan(values), BINS[-1], np.where(np.less(values, 0), -steps, steps))
    return found


def worst_points(points: Iterable[Point]) -> tuple[Point, ...]:
    """One for each bin."""
    ranked = sorted(points, key=lambda point: (*point.badness, repr(point)))
    worst: dict[int, Point] = {}
    for at, point in zip(bins_of([point.input for point in ranked]).tolist(), ranked, strict=True):
        worst[at] = point._replace(ulp_error=max(point.ulp_error, worst.get(at, point).ulp_error))
    return tuple(worst[at] for at in sorted(worst))


def error_points(
    first_input: Array, got: Array, expected: Array, comparison: Comparison
) -> tuple[Point, ...]:
    """Nothing where an output element has no input element of its own."""
    if first_input.size != got.size:
        try:
            first_input = np.broadcast_to(first_input, got.shape)
        except ValueError:
            return ()
    wrong = [np.ravel_multi_index(mismatch.index, got.shape) for mismatch in comparison.mismatches]
    step = math.ceil(got.size / _MOST_POINTS_READ)
    picked = np.concatenate([np.array(wrong, int), np.arange(0, got.size, step)])
    tolerance = Tolerance(comparison.atol, comparison.rtol, comparison.ulp)
    verdicts = judge_elements(got.ravel()[picked], expected.ravel()[picked], tolerance)
    shown_as_exact = verdicts.passed & (verdicts.special | verdicts.underflowed)
    with np.errstate(all="ignore"):
        inputs = first_input.ravel()[picked].astype(np.float64)
        errors = np.where(np.isnan(verdicts.error), np.inf, verdicts.error)
        errors[shown_as_exact] = 0
        ulps = errors / verdicts.unit
    return _worst_of_each_bin(inputs, errors, ulps, ~verdicts.passed)


def _worst_of_each_bin(inputs: Array, errors: Array, ulps: Array, failed: Array) -> tuple[Point, ...]:
    bins = bins_of(inputs)
    order = np.lexsort((errors, failed, bins))
    ends = np.flatnonzero(np.append(np.diff(bins[order]) != 0, True))
    starts = np.append(0, ends[:-1] + 1)
    worst = order[ends]
    most_ulps = np.maximum.reduceat(ulps[order], starts)
    columns = (inputs[worst], errors[worst], most_ulps, failed[worst])
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return tuple(Point(value, float(f"{a:.3g}"), float(f"{u:.3g}"), bad) for value, a, u, bad in rows)


@dataclass(frozen=True)
class Result:
    id: str
    status: str
    blame: str | None = None  # "kernel", "toolchain", "device" or "emulator"; see also summary.blame
    symptom: str | None = None  # "mismatch", "fault", "unstable", "loss", "crash" or "gap"
    detail: str = ""
    backend: str | None = None  # the last that ran it
    compiler: str | None = None  # the graph compiler, where it was chosen for this case
    signature: str = ""
    shapes: tuple[tuple[int, ...], ...] = ()  # of the inputs
    index: tuple[int, ...] | None = None  # of the first wrong element
    max_abs_error: float | None = None
    max_ulp_error: float | None = None
    digest: str | None = None  # of the outputs' bytes
    warning: str | None = None
    points: tuple[Point, ...] = field(default=(), repr=False)
    finding: str | None = None  # of a graph: the name that it shares with those that go wrong alike
    known_fault: str | None = None  # the catalogue's entries that it meets
    recipe: str | None = field(default=None, repr=False)  # the smaller graph, as JSON; only in a journal

    @property
    def is_failure(self) -> bool:
        return self.status in FAILURES

    def to_json(self) -> dict[str, Any]:
        """Fields with nothing to say are left out."""
        values = {**vars(self), "points": [point.to_json() for point in self.points]}
        for key in ("max_abs_error", "max_ulp_error"):
            values[key] = values[key] and min(float(f"{values[key]:.4g}"), 1e308)
        return {key: value for key, value in values.items() if value not in (None, "", (), [])}

    @classmethod
    def from_json(cls, stored: Any) -> Result:
        """Raises one of JSON_ERRORS if a field is wrong. Unknown fields are passed over."""
        readers: dict[str, Any] = {
            "shapes": lambda shapes: tuple(tuple(_length(n) for n in shape) for shape in shapes),
            "index": lambda index: tuple(map(int, index)),
            "max_abs_error": float,
            "max_ulp_error": float,
            "points": lambda points: tuple(map(Point.from_json, points)),
        }
        names = [one.name for one in fields(cls) if stored.get(one.name) is not None]
        result = cls(**{name: readers.get(name, str)(stored[name]) for name in names})
        if result.status not in STATUSES:
            raise ValueError(f"a case has the status {result.status!r}")
        return result


def _length(stored: Any) -> int:
    if not 0 < int(stored) < 1 << 32:
        raise ValueError(f"an axis has the length {stored}")
    return int(stored)
