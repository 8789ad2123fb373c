"""Making a failing graph smaller: fewer steps, then plainer choices, types and shapes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from blobkit.probes.models.building import Repertoire
from blobkit.probes.models.evaluating import Unfit
from blobkit.probes.models.recipes import Recipe
from blobkit.probes.models.specimens import Specimen
from blobkit.probes.models.values import F32, I32, to_half_precision
from blobkit.probes.results import Result
from blobkit.running.arrays import Array

MOST_TRIES = 60  # each is a compile

_Pass = Callable[[Specimen], Iterator[tuple[object, Recipe]]]  # each candidate, after what it changes


class Shrinker:
    """`specimen` and `result` are those of the smallest graph so far that fails as the first did."""

    def __init__(
        self, repertoire: Repertoire, run: Callable[[Specimen], Result], specimen: Specimen, result: Result
    ) -> None:
        self.specimen = specimen
        self.result = result
        self._repertoire = repertoire
        self._run = run
        self._tried = {specimen.digest}

    def drop_steps(self) -> None:
        """A step that meets the catalogue may be innocent, so the entries are allowed to change."""
        self._apply(_fewer_steps, lambda result: _symptom(result) == _symptom(self.result))

    def simplify(self) -> None:
        def is_alike(result: Result) -> bool:
            return _particulars(result) == _particulars(self.result)

        self._apply(_leaps, is_alike)
        before = None
        while before is not self.specimen:
            before = self.specimen
            for shrink in (_plainer_type, _no_choices, _shorter_axes, _fewer_steps, _lower_choices):
                self._apply(shrink, is_alike)
        self._apply(_plainer_values, is_alike)

    def _apply(self, shrink: _Pass, is_alike: Callable[[Result], bool]) -> None:
        """A change that did not work is not tried again in this pass."""
        failed = set()
        while True:
            for change, recipe in shrink(self.specimen):
                if change not in failed and self._try(recipe, is_alike):
                    break
                failed.add(change)
            else:
                return

    def _try(self, recipe: Recipe, is_alike: Callable[[Result], bool]) -> bool:
        if len(self._tried) > MOST_TRIES:
            return False
        try:
            specimen = self._repertoire.build(recipe)
        except Unfit:
            return False
        if specimen.digest in self._tried or len(specimen.operations) > len(self.specimen.operations):
            return False
        self._tried.add(specimen.digest)
        result = self._run(specimen)
        if is_alike(result):
            self.specimen = specimen
            self.result = result
        return self.specimen is specimen


def _symptom(result: Result) -> tuple[object, ...]:
    return result.status, result.symptom, result.blame in ("device", "emulator")


def _particulars(result: Result) -> tuple[object, ...]:
    """Tiny shapes have faults of their own, which a graph must not slip into. Most of those give NaN."""
    return *_symptom(result), result.known_fault, result.max_abs_error == np.inf


def _fewer_steps(specimen: Specimen) -> Iterator[tuple[object, Recipe]]:
    """First each step alone, on the values that it had, since most faults need no more."""
    steps = specimen.recipe.steps
    inputs = [to_half_precision(one.stored) for one in specimen.stages]
    if len(steps) == 1:
        return
    for at in sorted(range(len(steps)), key=lambda at: steps[at].operator == "QDQ"):
        yield (at, len(steps), "alone"), Recipe(inputs[at], steps[at : at + 1])
    yield (len(steps), "last"), Recipe(inputs[0], steps[:-1])
    yield (len(steps), "first"), Recipe(inputs[1], steps[1:])
    for at in range(1, len(steps) - 1):
        yield (at, len(steps)), Recipe(inputs[0], steps[:at] + steps[at + 1 :])


def _leaps(specimen: Specimen) -> Iterator[tuple[object, Recipe]]:
    """Everything at once, which saves most of the tries where a fault hangs on little but the type."""
    recipe = specimen.recipe
    plain = tuple(replace(step, choices={}) for step in recipe.steps)
    yield "all", Recipe(np.asarray(recipe.x.flat[:1]), plain)
    for longest in (1, 2, 4):
        yield longest, replace(recipe, x=np.asarray(recipe.x[(slice(longest),) * recipe.x.ndim]))


def _plainer_type(specimen: Specimen) -> Iterator[tuple[object, Recipe]]:
    x = specimen.recipe.x
    yield "FP32", replace(specimen.recipe, x=to_half_precision(x.astype(F32)))
    if x.dtype.kind != "f":
        yield "int32", replace(specimen.recipe, x=x.astype(I32))


def _with_choices(recipe: Recipe, at: int, choices: dict[str, int]) -> Recipe:
    steps = list(recipe.steps)
    steps[at] = replace(steps[at], choices=choices)
    return replace(recipe, steps=tuple(steps))


def _no_choices(specimen: Specimen) -> Iterator[tuple[object, Recipe]]:
    recipe = specimen.recipe
    for at, step in enumerate(recipe.steps):
        yield at, _with_choices(recipe, at, {})
        for label in step.choices:
            yield (at, label), _with_choices(recipe, at, {**step.choices, label: 0})


def _lower_choices(specimen: Specimen) -> Iterator[tuple[object, Recipe]]:
    recipe = specimen.recipe
    for at, step in enumerate(recipe.steps):
        for label, index in step.choices.items():
            yield (at, label), _with_choices(recipe, at, {**step.choices, label: index // 2})


def _shorter_axes(specimen: Specimen) -> Iterator[tuple[object, Recipe]]:
    recipe = specimen.recipe
    x = recipe.x

    def cut(axis: int, kept: range) -> Recipe:
        return replace(recipe, x=x.take(kept, axis))

    for axis in sorted(range(-x.ndim, 0), key=lambda axis: -x.shape[axis]):
        length = x.shape[axis]
        # The hardware pads channels to 16, so a fault may need a multiple of that.
        for wanted in (one for one in (1, 2, 4, 16) if one < length):
            yield (axis, wanted), cut(axis, range(wanted))
        if length > 2:
            yield (axis, "first half"), cut(axis, range((length + 1) // 2))
        if length > 1:
            yield (axis, "second half"), cut(axis, range(length // 2, length))
        if 2 < length < 8:
            yield (axis, "one less"), cut(axis, range(length - 1))
    if x.ndim > 1 and x.shape[0] == 1:
        yield "rank", replace(recipe, x=x[0])


def _plainer_values(specimen: Specimen) -> Iterator[tuple[object, Recipe]]:
    """Numbers that show where each element went."""
    x: Array = specimen.recipe.x
    counted = (np.arange(x.size) % 97 + 1).reshape(x.shape)
    yield "counted", replace(specimen.recipe, x=counted.astype(x.dtype))
