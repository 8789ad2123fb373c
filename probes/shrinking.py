"""Making a failing example as small and plain as it can be.

A run can cost a second, on a device or through Intel's compiler. So this works on the arrays themselves and
goes straight to the wrong element, in tens of runs where shrinking Hypothesis's choices takes hundreds.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from blobkit.formats.dtypes import dtype_name
from blobkit.probes.domains import Domain
from blobkit.probes.example import DEFAULT_JUNK, Example
from blobkit.probes.results import Result
from blobkit.probes.strategies import fill
from blobkit.running.arrays import Array

MAX_RUNS = 400
_EVERY_LENGTH_TO = 36  # whether a tail is dropped does not grow with the length, so bisection would miss it
_FEW_ELEMENTS = 12


class _OutOfRuns(Exception):
    pass


def shrink(
    example: Example,
    result: Result,
    run: Callable[[Example], Result],
    domains: Sequence[Domain],
    deadline: float = math.inf,
) -> tuple[Example, Result]:
    """The smallest example found that fails with the same blame and symptom."""
    shrinker = _Shrinker(example, result, run, domains, deadline)
    with suppress(_OutOfRuns):
        shrinker.work()
    return shrinker.best, shrinker.result


class _Shrinker:
    def __init__(
        self,
        example: Example,
        result: Result,
        run: Callable[[Example], Result],
        domains: Sequence[Domain],
        deadline: float,
    ) -> None:
        self.best = example
        self.result = result
        self.run = run
        self.domains = domains
        self.deadline = deadline
        self.tried = {example.digest}

    def work(self) -> None:
        before = None
        while before is not self.best:
            before = self.best
            self._adopt(replace(self.best, order_seed=None))
            self._adopt(replace(self.best, junk=DEFAULT_JUNK))
            self._shapes()
            for at in range(len(self.best.inputs)):
                self._values(at)

    def _adopt(self, candidate: Example) -> bool:
        if candidate.digest in self.tried:
            return candidate.digest == self.best.digest
        if len(self.tried) > MAX_RUNS or time.monotonic() > self.deadline:
            raise _OutOfRuns
        self.tried.add(candidate.digest)
        found = self.run(candidate)
        if found.status == "lost":  # a device is not to be lost again and again
            raise _OutOfRuns
        if (found.blame, found.symptom) != (self.result.blame, self.result.symptom):
            return False
        self.best = candidate
        self.result = found
        return True

    def _try(self, inputs: Sequence[Array]) -> bool:
        return self._adopt(replace(self.best, inputs=tuple(np.ascontiguousarray(one) for one in inputs)))

    @property
    def _shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*self.best.shapes)

    def _focus(self, axis: int) -> int:
        """Where along an axis the first wrong element lies."""
        index = self.result.index or ()
        return min(index[axis], self._shape[axis] - 1) if axis < len(index) else 0

    def _shapes(self) -> None:
        shape = self._shape
        whole = [np.broadcast_to(array, shape) for array in self.best.inputs]
        focus = tuple(map(self._focus, range(len(shape))))
        if not self._try([array[focus].reshape(1) for array in whole]):
            self._try([array.ravel() for array in whole])
        for axis in range(len(self._shape)):
            self._shorten(axis)
        for axis in range(-len(self._shape), 0):
            if len(self._shape) > 1 and -axis <= len(self._shape) and self._shape[axis] == 1:
                self._try([_without_axis(array, axis) for array in self.best.inputs])

    def _shorten(self, axis: int) -> None:
        inputs = self.best.inputs
        length = self._shape[axis]
        focus = self._focus(axis)
        back = axis - len(self._shape)

        def cut(wanted: int) -> bool:
            starts = dict.fromkeys((max(focus + 1 - wanted, 0), 0))
            return any(self._try([_slice(one, back, start, wanted) for one in inputs]) for start in starts)

        good = 0
        for wanted in _rising_lengths(length):
            if cut(wanted):
                length = wanted
                break
            good = wanted
        _least(cut, good, length)

    def _with(self, at: int, values: Array) -> bool:
        """Try other values for one input, if they are in its domain."""
        inputs = list(self.best.inputs)
        inputs[at] = values.reshape(inputs[at].shape)
        return bool(self.domains[at].holds(values).all()) and self._try(inputs)

    def _values(self, at: int) -> None:
        array = self.best.inputs[at]
        ramp = fill("ramp", dtype_name(array.dtype), array.size, self.domains[at])
        if any(self._with(at, plain) for plain in (np.zeros_like(array), np.ones_like(array), ramp)):
            return
        if array.size <= _FEW_ELEMENTS:
            for position in range(array.size):
                self._element(at, position)
            return
        if self._with(at, np.full_like(array, array.flat[0])):
            return
        plainest = self.domains[at].edges(dtype_name(array.dtype))[0]
        span = range(array.size)
        while len(span) > 1:  # blank the half that does not matter, then half of the rest
            halves = span[: len(span) // 2], span[len(span) // 2 :]
            kept = [
                half
                for half, blanked in (halves, halves[::-1])
                if self._with(at, self._set(at, blanked, plainest))
            ]
            span = kept[0] if kept else range(0)

    def _set(self, at: int, positions: range, value: object) -> Array:
        flat = self.best.inputs[at].flatten()
        flat[positions.start : positions.stop] = value
        return flat

    def _element(self, at: int, position: int) -> None:
        def becomes(value: object) -> bool:
            return self._with(at, self._set(at, range(position, position + 1), value))

        if becomes(0) or becomes(1):
            return
        value = self.best.inputs[at].flat[position]
        if np.isnan(value):
            return
        is_float = value.dtype.kind == "f"
        sign = -1 if value < 0 else 1
        if sign < 0 and is_float and becomes(-value):
            sign = 1
        if abs(float(value)) < 1:
            any(becomes(sign * size) for size in (0.5, 0.25, 0.1, 0.01, 0.001))
            return
        # The least whole magnitude that fails: first its power of two, then among the numbers below that.
        largest = abs(value.item())
        if is_float:
            largest = int(min(largest, float(np.finfo(value.dtype).max)))
        top = _least(lambda bits: becomes(sign * min(1 << bits, largest)), -1, largest.bit_length() + 1)
        if top <= min(largest.bit_length(), 24):
            _least(lambda size: becomes(sign * size), (1 << top) // 2, min(1 << top, largest))


def _least(fails: Callable[[int], bool], good: int, bad: int) -> int:
    while bad - good > 1:
        middle = (good + bad) // 2
        if fails(middle):
            bad = middle
        else:
            good = middle
    return bad


def _rising_lengths(limit: int) -> Iterator[int]:
    yield from range(1, min(limit, _EVERY_LENGTH_TO + 1))
    past_powers_of_two = (2**bits + 1 for bits in range(6, limit.bit_length()))
    yield from (length for length in past_powers_of_two if length < limit)


def _slice(array: Array, axis: int, start: int, length: int) -> Array:
    """`axis` counts from the end. An input that broadcasts along it stays as it is."""
    if -axis > array.ndim or array.shape[axis] == 1:
        return array
    return np.take(array, np.arange(start, start + length), axis)


def _without_axis(array: Array, axis: int) -> Array:
    return array.squeeze(axis) if array.ndim > 1 and -axis <= array.ndim else array
