"""Finding a model's tensor among the chunks that a run wrote, by its values.

A blob names no tensor, and the compiler reshapes, transposes and tiles them all. But a chunk is still a box
in its tensor: an offset, and for each axis a stride that divides the tensor's size. The largest value not yet
found says which chunk and which offset to try, and samples along each axis give the strides. A tensor counts
as found only once every element has been.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobkit.oracle.compare import rms
from blobkit.running.arrays import Array

_RELATIVE_ERROR = 0.005
_ERROR_OVER_RMS = 0.02
_MOST_CHUNKS = 32  # tried for one value, the closest first
_MOST_ANCHORS = 4  # places in one chunk
_MOST_TIES = 256  # places with the same integer, among which those are chosen
_NEIGHBOURS = 16
_EXACT_IN_F64 = 2.0**53
_LESS_THAN_ONE = 0.25
_REACH = 4  # chunks before and after those of a tensor
_SAMPLES = 48
_LEAST_SHARE = 0.6  # of an axis's samples that must fit. The rest may be padding.

Indices = NDArray[np.intp]


class _Likeness(NamedTuple):
    """Which chunks may hold a tensor, and how near to its values theirs must be."""

    is_eligible: NDArray[np.bool_]
    peaks: Array  # of each chunk's numbers
    numbers: Callable[[Array], Array]
    relative: float
    floor: float

    def allowed(self, size: Any) -> Any:
        return self.relative * size + self.floor


class Locator:
    """Each chunk belongs to one tensor at most."""

    def __init__(self, chunks: Sequence[Array]) -> None:
        self._chunks = chunks
        self._has_floats = np.array([chunk.dtype.kind == "f" for chunk in chunks], np.bool_)
        self._has_codes = np.array([chunk.dtype in (np.int8, np.uint8) for chunk in chunks], np.bool_)
        self._peaks = np.array([_magnitudes(chunk).max(initial=0) for chunk in chunks], np.float32)
        self._code_ranges = np.zeros((len(chunks), 2), np.float32)
        for at in np.flatnonzero(self._has_codes).tolist():
            codes = _unsigned(chunks[at])
            self._code_ranges[at] = codes.min(), codes.max()
        self._sizes = np.array([chunk.size for chunk in chunks], np.intp)
        self.is_free = np.ones(len(chunks), np.bool_)

    def find(self, expected: Array, slack: float = 0) -> Array | None:
        """The run's own values for a tensor: floats within rounding and `slack`, or equal integers."""
        if not expected.size:
            return None
        if expected.dtype.kind == "f":
            floor = _ERROR_OVER_RMS * rms(expected) + slack
            likeness = _Likeness(self._has_floats, self._peaks, _as_f32, _RELATIVE_ERROR, floor)
        elif _magnitudes(expected).max() < _EXACT_IN_F64:
            likeness = _Likeness(~self._has_floats, self._peaks, _as_f64, 0, _LESS_THAN_ONE)
        else:
            return None
        found = self._search(expected, likeness)
        return None if found is None else found.astype(expected.dtype, order="C")

    def find_codes(self, expected: Array) -> Array | None:
        """For 8-bit codes, each of which may be the next one. The blob may hold signed ones as unsigned."""
        if not expected.size:
            return None
        usual = int(np.bincount(_unsigned(expected).ravel()).argmax())  # it tells least, as a zero does

        def centred(codes: Array) -> Array:
            return _unsigned(codes).astype(np.float32) - usual

        peaks = np.abs(self._code_ranges - usual).max(axis=1)
        found = self._search(expected, _Likeness(self._has_codes, peaks, centred, 0, 1))
        if found is None:
            return None
        return np.array(expected + (found - centred(expected)), expected.dtype, order="C")

    def _search(self, expected: Array, likeness: _Likeness) -> Array | None:
        with np.errstate(all="ignore"):
            values = likeness.numbers(expected)
            if not self._candidates(float(_magnitudes(values).max()), likeness, self.is_free, values.size):
                return None
            for order in _layouts(values.shape):
                laid_out = values.transpose(order)
                found = self._cover(_Target(laid_out.ravel(), likeness))
                if found is not None:
                    return found.reshape(laid_out.shape).transpose(np.argsort(order).tolist())
        return None

    def _candidates(
        self, peak: float, likeness: _Likeness, is_free: NDArray[np.bool_], size: int
    ) -> list[int]:
        distances = np.abs(likeness.peaks - peak)
        is_near = distances <= likeness.allowed(peak)
        fits = self._sizes <= 16 * size  # padding makes a chunk at most that much larger
        near = np.flatnonzero(is_free & likeness.is_eligible & is_near & fits & (likeness.peaks > 0))
        # Among chunks that FP16 cannot tell apart, the earliest comes first.
        steps = np.round(distances[near] / (peak * 2.0**-9))
        return [int(one) for one in near[np.argsort(steps, kind="stable")][:_MOST_CHUNKS]]

    def _beside(self, taken: Sequence[int], is_free: NDArray[np.bool_]) -> list[int]:
        """A chunk's own peak may lie in its padding, or where it overlaps one that is taken."""
        if not taken:
            return []
        around = range(max(min(taken) - _REACH, 0), min(max(taken) + _REACH + 1, len(is_free)))
        return [one for one in around if is_free[one]][:_MOST_CHUNKS]

    def _cover(self, target: _Target) -> Array | None:
        is_free = self.is_free.copy()
        taken: list[int] = []
        while target.missing[place := int(target.missing.argmax())] >= 0:
            candidates = self._candidates(float(target.missing[place]), target.likeness, is_free, target.size)
            candidates += self._beside(taken, is_free & target.likeness.is_eligible)
            chosen = next((one for one in candidates if target.take(self._chunks[one], place)), None)
            if chosen is None:
                return None
            is_free[chosen] = False
            taken.append(chosen)
        self.is_free = is_free
        return target.found


class _Target:
    """A flat tensor, and what has been found of it."""

    def __init__(self, expected: Array, likeness: _Likeness) -> None:
        self.expected = expected
        self.size = expected.size
        self.likeness = likeness
        self.found = np.zeros_like(expected)
        self.missing = _magnitudes(expected)  # -1 once found

    def _fits(self, values: Array, places: Indices) -> NDArray[np.bool_]:
        wanted = self.expected.take(places, mode="clip")
        is_close = np.abs(values - wanted) <= self.likeness.allowed(np.abs(values))
        is_same = (values == wanted) | (np.isnan(values) & np.isnan(wanted))
        fits: NDArray[np.bool_] = (
            ((is_close & np.isfinite(values)) | is_same) & (places >= 0) & (places < self.size)
        )
        return fits

    def take(self, chunk: Array, place: int) -> bool:
        """Whether the chunk is the box around that place. If so, its values are noted."""
        values = self.likeness.numbers(chunk)
        distances = np.abs(values - self.expected[place]).ravel()
        near = np.flatnonzero(distances <= self.likeness.allowed(self.missing[place]))
        near = near[np.argsort(distances[near], kind="stable")]
        if chunk.dtype.kind != "f" and len(near) > _MOST_ANCHORS:
            near = self._by_neighbours(values, near[:_MOST_TIES], place)
        for at in near[:_MOST_ANCHORS]:
            anchor = [int(index) for index in np.unravel_index(at, values.shape)] if values.ndim else []
            if (box := self._box(values, anchor, place)) is None:
                continue
            inside, places = (one.ravel() for one in box)
            if self._fits(inside, places).all():
                self.found[places] = inside
                self.missing[places] = -1
                return True
        return False

    def _by_neighbours(self, values: Array, anchors: Indices, place: int) -> Indices:
        """Integers have many ties. The anchors whose line fits best, at any stride, come first."""
        length = values.shape[-1]
        along = anchors % length
        starts = np.clip(along - _NEIGHBOURS // 2, 0, max(length - _NEIGHBOURS, 0))
        steps = (starts - along)[:, None] + np.arange(min(_NEIGHBOURS, length))
        lines = values.ravel()[anchors[:, None] + steps]
        places = place + _divisors(self.size)[:, None, None] * steps
        scores = self._fits(lines, places).sum(axis=2).max(axis=0)
        return anchors[np.argsort(-scores, kind="stable")]

    def _box(self, values: Array, anchor: Sequence[int], place: int) -> tuple[Array, Indices] | None:
        """The chunk without its padding, and each element's place. The box grows an axis at a time."""
        key: list[int | slice] = list(anchor)
        places = np.array(place, np.intp)
        solved: list[int] = []
        for axis in sorted(range(values.ndim), key=lambda axis: -values.shape[axis]):
            key[axis] = slice(None)
            position = sum(other < axis for other in solved)
            rows = np.moveaxis(values[tuple(key)], position, 0)
            steps = np.arange(len(rows)) - anchor[axis]
            found = self._stride(rows.reshape(len(rows), -1), steps, places.ravel())
            if found is None:
                return None
            stride, length = found
            key[axis] = slice(length)
            places = np.moveaxis(np.add.outer(steps[:length] * stride, places), 0, position)
            solved.append(axis)
        return np.asarray(values[tuple(key)]), places

    def _stride(self, rows: Array, steps: Indices, places: Indices) -> tuple[int, int] | None:
        """Row `steps == 0` is at `places`. The stride to the others, and how many rows are not padding."""
        known = int(-steps[0])
        is_telling = _magnitudes(rows) > 2 * self.likeness.floor
        is_telling[known] = False
        telling = np.flatnonzero(
            is_telling if is_telling.any() else np.broadcast_to(steps[:, None], rows.shape)
        )
        row, column = np.divmod(
            telling[np.linspace(0, len(telling) - 1, _SAMPLES).astype(np.intp)], len(places)
        )
        strides = _divisors(self.size)
        scores = self._fits(rows[row, column], places[column] + np.outer(strides, steps[row])).mean(axis=1)
        if scores.max() < _LEAST_SHARE:
            is_only_padding = known == 0 and not is_telling.any()
            return (0, 1) if is_only_padding else None
        best = None
        for stride in strides[scores == scores.max()][:_MOST_ANCHORS]:
            is_right = self._fits(rows, places + stride * steps[:, None]).all(axis=1)
            length = len(rows) if is_right.all() else int(is_right.argmin())
            if length > known and (best is None or length > best[1]):
                best = int(stride), length
        return best


def _as_f32(values: Array) -> Array:
    return values.astype(np.float32)


def _as_f64(values: Array) -> Array:
    return values.astype(np.float64)


def _unsigned(codes: Array) -> Array:
    return codes.view(np.uint8) ^ np.uint8(0x80) if codes.dtype == np.int8 else codes


def _magnitudes(values: Array) -> Array:
    magnitudes = np.abs(values, dtype=np.float32)
    return np.where(np.isfinite(magnitudes), magnitudes, np.float32(0))


def _layouts(shape: Sequence[int]) -> Iterator[list[int]]:
    """A chunk's axis may span several of the tensor's, which are neighbours only with the channels last."""
    axes = list(range(len(shape)))
    yield axes
    long = [axis for axis in axes if shape[axis] > 1]
    if len(long) > 1:
        channels = 1 if len(shape) > 2 and shape[1] > 1 else long[0]
        yield [*(axis for axis in axes if axis != channels), channels]


@lru_cache(maxsize=256)
def _divisors(number: int) -> Indices:
    small = [one for one in range(1, math.isqrt(number) + 1) if number % one == 0]
    return np.array(sorted({*small, *(number // one for one in small)}), np.intp)
