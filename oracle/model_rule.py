"""The rule for a model's output: how far the precision of a blob lets it be from the exact one."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from blobkit.oracle.compare import Comparison, Tolerance, compare, rms, with_agreement
from blobkit.oracle.precision import QUANTISED

TRIAL_ERROR = 2.0**-10  # relative, at each step of a trial: five times the RMS error of rounding to FP16
_WORST_OVER_TYPICAL = 6
_TYPICAL_OVER_SPREAD = 5
_WORST_OVER_SPREAD = 8
_BEYOND_DOUBT = 0.25  # of the limit: so small an error passes without trials
_SAMPLING = 2  # over the root of n: how much the RMS error of n elements may exceed its mean by chance
_MOST_NEAR_TIES = 0.25  # of an integer output's elements; with more, wrong ones would pass too
_SMALLEST_HALF = 2.0**-24
_SMALLEST_NORMAL_HALF = 2.0**-14

Floats = NDArray[np.floating[Any]]


class Sensitivity(Protocol):
    """What trials on the CPU say of one output. They take time, so they are asked only if they matter."""

    def is_quantised(self) -> bool: ...

    def spread(self) -> Floats | None:
        """How far each element moves, as a root mean square. None if the trials cannot be run."""


def compare_within(got: NDArray[Any], expected: NDArray[Any], share: float) -> Comparison:
    """For roundings that add up to `share` of the tensor's size, and fall evenly. Integers must be equal."""
    if got.dtype.kind != "f":
        return compare(got, expected)
    atol = max(_WORST_OVER_TYPICAL * share * rms(expected), _SMALLEST_HALF)
    found = with_agreement(compare(got, expected, Tolerance(atol, 2 * share)), got, expected)
    return replace(found, rms_tolerance=share)


def compare_to_model(
    got: NDArray[Any], expected: NDArray[Any], share: float, sensitivity: Sensitivity
) -> Comparison:
    """Each element is held to the size of its own channel, unless trials show that rounding moves it more."""
    evenly = compare_within(got, expected, share)
    if got.dtype.kind != "f":
        found = evenly if evenly.passed else _integers(got, expected, sensitivity) or evenly
        return replace(found, rms_tolerance=share)
    if evenly.not_finite or not got.size:
        return evenly

    def within(limit: float, by_trials: Floats | float = 0) -> Comparison:
        own = min(limit, share)
        atol = max(_WORST_OVER_TYPICAL * own * rms(expected), _SMALLEST_HALF)
        by_channel = np.minimum(np.maximum(_WORST_OVER_TYPICAL * own * sizes, _SMALLEST_NORMAL_HALF), atol)
        found = compare(got, expected, Tolerance(atol, 2 * own), np.maximum(by_channel, by_trials))
        return replace(with_agreement(found, got, expected), rms_tolerance=limit)

    sizes = _channel_sizes(expected)
    if (found := within(_BEYOND_DOUBT * share)).passed:
        return found
    is_near = (evenly.rms_error or 0) <= share
    spread = sensitivity.spread() if is_near or sensitivity.is_quantised() else None
    if spread is None:
        return evenly
    spread = spread.reshape(got.shape)
    moved = rms(spread) / (rms(expected) or 1)
    if not sensitivity.is_quantised():
        around = np.minimum(_WORST_OVER_SPREAD * _channel_sizes(spread), evenly.atol)
        limit = min(max(_TYPICAL_OVER_SPREAD * moved, _BEYOND_DOUBT * share), share)
        return within(limit, np.maximum(around, _WORST_OVER_SPREAD * spread))
    # A trial moves a code more often than a blob does, so the spread needs no margin.
    limit = max(share, moved * (1 + _SAMPLING / math.sqrt(got.size)))
    found = within(limit, _WORST_OVER_TYPICAL * np.maximum(spread, _channel_sizes(spread)))
    if QUANTISED.largest_error < (found.rms_error or 0) <= limit:
        reason = (
            f"Rounding to other codes alone moves this output by {moved:.2g} of its size, which would hide "
            "a fault. Try inputs like those that the model was calibrated on."
        )
        return replace(found, undecided=reason)
    return found


def _integers(got: NDArray[Any], expected: NDArray[Any], sensitivity: Sensitivity) -> Comparison | None:
    """One may differ only where the trials changed it too, as with a near tie, or a code."""
    spread = sensitivity.spread()
    if spread is None:
        return None
    found = compare(got, expected, Tolerance(), _WORST_OVER_TYPICAL * spread.reshape(got.shape))
    unstable = np.count_nonzero(spread) / spread.size
    are_codes = got.itemsize <= 2 and got.dtype.kind in "iu" and sensitivity.is_quantised()
    if not found.passed or are_codes or unstable <= _MOST_NEAR_TIES:
        return found
    reason = f"Rounding decides {unstable:.0%} of these integers, and all that differ. Try other inputs."
    return replace(compare(got, expected), undecided=reason)


def _channel_sizes(values: NDArray[Any]) -> Floats:
    """For each element, the root mean square of the quietest slice through it, along any axis."""
    with np.errstate(all="ignore"):
        squares = np.square(np.where(np.isfinite(values), values, 0), dtype=np.float64)
    least = np.full(values.shape, squares.mean() if values.size == 1 else np.inf)
    for axis in (axis for axis, length in enumerate(values.shape) if length > 1):
        others = tuple(other for other in range(values.ndim) if other != axis)
        least = np.minimum(least, squares.mean(others, keepdims=True))
    sizes: Floats = np.sqrt(least)
    return sizes
