"""Hypothesis's strategy for graphs of stock operations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

from blobkit.probes.models.building import Builder, Operator, Repertoire
from blobkit.probes.models.evaluating import Unfit
from blobkit.probes.models.recipes import Step
from blobkit.probes.models.specimens import Specimen
from blobkit.probes.models.values import I32, I64, Type, fill
from blobkit.running.arrays import Array

# Around the sizes at which the hardware pads, splits and tiles.
LENGTHS = (
    1,
    2,
    3,
    4,
    5,
    6,
    7,
    8,
    8,
    9,
    12,
    14,
    15,
    16,
    16,
    17,
    24,
    31,
    32,
    32,
    33,
    48,
    64,
    65,
    100,
    128,
    257,
)
ATTEMPTS = 8  # at a step, or at a graph, before it is given up
_SIZES = (1 << 8, 1 << 10, 1 << 12, 1 << 12, 1 << 13, 1 << 15, 1 << 11)
_STEPS = (1, 2, 2, 3, 3, 4, 5, 2)
_BATCHES = (1, 1, 1, 2, 3, 1, 1)
_SEEDS = st.integers(0, (1 << 32) - 1)


def seed_of(draw: st.DrawFn) -> int:
    return draw(_SEEDS)


def add_step(draw: st.DrawFn, builder: Builder, choose: Callable[[], str], attempts: int = ATTEMPTS) -> bool:
    """False if no attempt fitted."""
    for _ in range(attempts):
        with suppress(Unfit):
            builder.add(Step(choose(), seed_of(draw)), lambda count: draw(st.integers(0, count - 1)))
            return True
    return False


def quantise(draw: st.DrawFn, builder: Builder) -> None:
    add_step(draw, builder, lambda: "QDQ", attempts=1)


@st.composite
def stock_graphs(draw: st.DrawFn, repertoire: Repertoire, wanted: Sequence[str]) -> Specimen:
    """A chain of up to five steps, with branches. Each has a step that `wanted` names."""
    operators = list(repertoire.operators.values())
    for _ in range(ATTEMPTS):
        first = draw(_by_weight([repertoire.operators[name] for name in wanted]))
        builder = Builder(repertoire, _input_for(draw, first))
        is_quantised = draw(st.sampled_from((False, False, True, False, False)))
        if is_quantised:
            quantise(draw, builder)
        if not add_step(draw, builder, lambda: first.name, attempts=3):  # noqa: B023 (called at once)
            continue
        for _ in range(draw(st.sampled_from(_STEPS)) - 1):
            if is_quantised:
                quantise(draw, builder)
            _add_any(draw, builder, operators)
        with suppress(Unfit):
            return builder.finish()
    reject()


def _add_any(draw: st.DrawFn, builder: Builder, operators: Sequence[Operator]) -> None:
    x = builder.x
    if fitting := [one for one in operators if x.dtype in one.types and x.rank in one.ranks]:
        add_step(draw, builder, lambda: draw(_by_weight(fitting)).name)


def _by_weight(operators: Sequence[Operator]) -> st.SearchStrategy[Operator]:
    return st.sampled_from([one for one in operators for _ in range(one.weight)])


def _input_for(draw: st.DrawFn, operator: Operator) -> Array:
    dtype = draw(st.sampled_from([one for one in operator.types for _ in range(_type_weight(one))]))
    rank = draw(st.sampled_from([*operator.ranks, *([4, 4] if 4 in operator.ranks else [])]))
    shape = [draw(st.sampled_from(_BATCHES if rank > 3 and not axis else LENGTHS)) for axis in range(rank)]
    most = draw(st.sampled_from(_SIZES))
    while math.prod(shape) > most:
        shape[shape.index(max(shape))] //= 2
    style = draw(st.sampled_from(operator.values))
    return fill(style, dtype, shape, np.random.default_rng(seed_of(draw)))


def _type_weight(dtype: Type) -> int:
    """Most of what Intel's compiler does, it does for floats. It refuses many narrow integers."""
    return 12 if dtype.kind == "f" else 3 if dtype in (I32, I64) else 1
