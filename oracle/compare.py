"""Comparing a result with its reference."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import InputError

MISMATCHES_KEPT = 10
_DEFAULTS = {2: (2e-3, 2e-3), 4: (1e-6, 1e-5), 8: (1e-12, 1e-12)}  # by the float's size in bytes


@dataclass(frozen=True)
class Tolerance:
    """An element passes within `atol + rtol * |reference|`, or within `ulp` units in the last place.

    With none of them given, floats get a default for their type and integers must be equal.
    """

    atol: float | None = None
    rtol: float | None = None
    ulp: float | None = None

    def __post_init__(self) -> None:
        if not all(value is None or value >= 0 for value in (self.atol, self.rtol, self.ulp)):
            raise InputError("a tolerance is negative or not a number", "Give 0 or more.")

    def resolved(self, dtype: np.dtype[Any]) -> tuple[float, float, float]:
        if self == Tolerance() and dtype.kind == "f":
            return (*_DEFAULTS[dtype.itemsize], 0)
        return self.atol or 0, self.rtol or 0, self.ulp or 0


@dataclass(frozen=True)
class Mismatch:
    index: tuple[int, ...]
    got: float
    expected: float
    invocation: int | None = None


@dataclass(frozen=True)
class Comparison:
    """The largest errors are infinite if a NaN or an infinity stands where none should, or is missing."""

    count: int
    mismatch_count: int
    mismatches: tuple[Mismatch, ...]  # the first few
    max_abs_error: float
    max_rel_error: float
    max_ulp_error: float
    flushed_subnormals: int  # zeros accepted in place of subnormal references
    atol: float
    rtol: float
    ulp: float
    not_finite: int = 0  # the mismatches in which either side is NaN or infinite
    cosine: float | None = None  # these three are for floats, from `check`
    top1_agreement: float | None = None  # the share of rows whose largest element is in the right place
    rms_error: float | None = None  # over the reference's root mean square
    rms_tolerance: float | None = None  # these two only against a model
    undecided: str | None = None  # why rounding leaves no verdict; it does not pass

    @property
    def passed(self) -> bool:
        is_too_far = self.rms_tolerance is not None and (self.rms_error or 0) > self.rms_tolerance
        return not (self.mismatch_count or is_too_far or self.undecided)


@dataclass(frozen=True)
class Verdicts:
    """An array of each, with an entry for every element."""

    error: NDArray[np.float64]
    unit: NDArray[np.float64]  # in the last place of the reference
    special: NDArray[np.bool_]  # both are NaN, or the result is the infinity that the reference rounds to
    underflowed: NDArray[np.bool_]  # a zero, for a reference below the normal range
    flushed: NDArray[np.bool_]  # those of them whose reference does not round to zero
    passed: NDArray[np.bool_]


def judge_elements(
    got: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance, atols: NDArray[Any] | None = None
) -> Verdicts:
    """The rule for passing. The arrays are flat. `atols` gives each element an `atol` of its own."""
    common, rtol, ulp = tolerance.resolved(got.dtype)
    atol = common if atols is None else atols
    unit = np.ones(len(got))
    special = underflowed = flushed = np.zeros(len(got), bool)
    with np.errstate(all="ignore"):
        wanted = expected.astype(np.float64)
        error = _distance(got, expected)
        if got.dtype.kind == "f":
            limits = np.finfo(got.dtype)
            rounded = expected.astype(got.dtype)
            magnitude = np.clip(np.abs(wanted), limits.smallest_normal, limits.max)
            unit = np.ldexp(float(limits.eps), np.frexp(magnitude)[1] - 1)
            special = (np.isnan(got) & np.isnan(wanted)) | (np.isinf(got) & (got == rounded))
            underflowed = (got == 0) & (np.abs(wanted) < limits.smallest_normal)
            flushed = underflowed & (rounded != 0)
        close = np.isfinite(error) & ((error <= atol + rtol * np.abs(wanted)) | (error <= ulp * unit))
    return Verdicts(error, unit, special, underflowed, flushed, passed=close | special | flushed)


def compare(
    got: NDArray[Any],
    expected: NDArray[Any],
    tolerance: Tolerance | None = None,
    atols: NDArray[Any] | None = None,
) -> Comparison:
    """`expected` has the same shape, and may be more precise than `got`."""
    tolerance = tolerance or Tolerance()
    atol, rtol, ulp = tolerance.resolved(got.dtype)
    shape = got.shape
    got = got.ravel()
    expected = expected.ravel()
    verdicts = judge_elements(got, expected, tolerance, None if atols is None else atols.ravel())
    wrong = np.flatnonzero(~verdicts.passed)
    mismatches = tuple(
        Mismatch(tuple(map(int, np.unravel_index(at, shape))), got[at].item(), expected[at].item())
        for at in wrong[:MISMATCHES_KEPT]
    )
    measurable = np.isfinite(verdicts.error) & ~verdicts.flushed
    not_finite = int(np.count_nonzero(~np.isfinite(verdicts.error[wrong])))

    def largest(errors: NDArray[np.float64]) -> float:
        return math.inf if not_finite else float(errors[measurable].max(initial=0))

    with np.errstate(all="ignore"):
        wanted = expected.astype(np.float64)
        relative = np.where(wanted != 0, verdicts.error / np.abs(wanted), 0)
        in_ulps = verdicts.error / verdicts.unit
    return Comparison(
        count=math.prod(shape),
        mismatch_count=len(wrong),
        mismatches=mismatches,
        max_abs_error=largest(verdicts.error),
        max_rel_error=largest(relative),
        max_ulp_error=largest(in_ulps),
        flushed_subnormals=int(verdicts.flushed.sum()),
        atol=atol,
        rtol=rtol,
        ulp=ulp,
        not_finite=not_finite,
    )


def _distance(got: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.float64]:
    if {got.dtype.kind, expected.dtype.kind} <= set("iu") and max(got.itemsize, expected.itemsize) == 8:
        # float64 would round 64-bit integers together.
        return np.array(np.abs(got.astype(object) - expected.astype(object)), np.float64)
    return np.abs(got.astype(np.float64) - expected.astype(np.float64))


def rms(values: NDArray[Any]) -> float:
    """The root mean square of the finite values."""
    finite = values[np.isfinite(values)].astype(np.float64)
    return math.sqrt(float(np.square(finite).mean())) if finite.size else 0.0


def rms_error(got: NDArray[Any], expected: NDArray[Any]) -> float:
    """The size of the error over that of the reference. Infinite for a NaN or an infinity on one side."""
    got = got.ravel()
    expected = expected.ravel()
    with np.errstate(all="ignore"):
        error = _distance(got, expected)
        odd = ~np.isfinite(error)
        if not judge_elements(got[odd], expected[odd], Tolerance()).special.all():
            return math.inf
        size = rms(expected)
        return rms(error) / size if size else rms(error)


def with_agreement(found: Comparison, got: NDArray[Any], expected: NDArray[Any]) -> Comparison:
    """With the measures that a model's owner knows, which take the tensor as a whole."""
    if got.dtype.kind != "f" or not got.size:
        return found
    both = np.isfinite(got) & np.isfinite(expected)
    ours = got[both].astype(np.float64)
    theirs = expected[both].astype(np.float64)
    lengths = float(np.linalg.norm(ours) * np.linalg.norm(theirs))
    cosine = float(ours @ theirs) / lengths if lengths else float(np.array_equal(ours, theirs))
    return replace(
        found,
        cosine=math.nan if found.not_finite else cosine,
        top1_agreement=_top1_agreement(np.squeeze(got), np.squeeze(expected)),
        rms_error=rms_error(got, expected),
    )


def _top1_agreement(got: NDArray[Any], expected: NDArray[Any]) -> float | None:
    if not got.ndim:
        return None
    chosen = np.take_along_axis(expected, got.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]
    return float(np.mean((chosen == expected.max(axis=-1)) & ~np.isnan(got).any(axis=-1)))
