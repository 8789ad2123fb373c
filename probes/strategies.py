"""Hypothesis strategies for the shapes and values that break kernels."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st

from blobkit._base.errors import InputError
from blobkit.formats.dtypes import numpy_dtype
from blobkit.formats.readers.npu3720.memory_map import SHAVES_PER_TILE, TILES, USABLE_WORKSPACE_BYTES
from blobkit.probes.domains import DTYPES, Domain, DomainLike
from blobkit.probes.example import DEFAULT_JUNK, DEFAULT_MAX_ELEMENTS, Example
from blobkit.probes.subject import Subject
from blobkit.running.arrays import Array

Shape = tuple[int, ...]
_Choice = TypeVar("_Choice")


MAX_RANK = 5
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 29, 31, 37, 61, 67, 97, 127, 251, 257, 509, 1021, 2053, 4093, 8191, 65537)
# Vectors hold 4 to 32 elements, and a tensor is cut into 2 to 12 chunks.
_ROUND = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 2048, 4096, 16384, 32768, 65536)
_LENGTHS = sorted({1, *_PRIMES, *(length + step for length in _ROUND for step in (-1, 0, 1))})
# Most examples are small, so that they are quick. None stands for a size at which CMX fills.
_BUDGETS = (*[64] * 8, *[600] * 12, *[5000] * 8, *[70_000] * 3, None)
_PAST_THE_LIMIT = (0, 1, -1, 32, -32, 33, -64)
# As floats: NaN, zero, about one, huge, and small and negative.
_JUNK = (DEFAULT_JUNK, 0x00, 0x3F, 0x7B, 0xB5)
_PATTERNS = ("constant", "ramp", "ordinary", "ordinary", "ordinary", "wide", "wide", "edges")
_ORDINARY_SCALES = (1, 4, 4, 30, 1000)
_SPOT_COUNTS = (0, 0, 1, 1, 2, 4)


def dtypes(*names: str) -> st.SearchStrategy[str]:
    """The named types; by default those that Intel's compiler has carriers for."""
    if unknown := set(names) - set(DTYPES):
        raise InputError(f"unknown dtype {min(unknown)!r}", f"Choose among {', '.join(DTYPES)}.")
    return st.sampled_from(names or ("f16", "f32", "i32"))


@st.composite
def shapes(
    draw: st.DrawFn,
    *,
    min_rank: int = 1,
    max_rank: int = MAX_RANK,
    max_elements: int = DEFAULT_MAX_ELEMENTS,
    bytes_per_element: int = 4,
) -> Shape:
    """Shapes of ones, primes and lengths around vector and chunk sizes, and a few at which CMX fills.

    `bytes_per_element` is summed over a kernel's operands.
    """
    if not 1 <= min_rank <= max_rank or max_elements < 1:
        raise InputError(
            "no shape has such a rank and size", "Give 1 <= min_rank <= max_rank, and max_elements >= 1."
        )
    return _shape(draw, min_rank, max_rank, max_elements, bytes_per_element)


def _shape(draw: st.DrawFn, min_rank: int, max_rank: int, max_elements: int, bytes_per_element: int) -> Shape:
    rank = draw(st.integers(min_rank, max_rank))
    budget = _one_of(draw, _BUDGETS)
    if budget is None:
        full = _one_of(draw, (1, TILES)) * USABLE_WORKSPACE_BYTES // bytes_per_element
        count = min(full + _one_of(draw, _PAST_THE_LIMIT), max_elements)
        outer = _lengths(draw, rank - 1, min(16, count))
        return (*outer, count // math.prod(outer))
    lengths = _lengths(draw, rank, min(budget, max_elements))
    return tuple(lengths.pop(_below(draw, len(lengths))) for _ in range(rank))


@lru_cache(maxsize=4096)
def _indices(count: int) -> st.SearchStrategy[int]:
    """Making a strategy costs several times as much as drawing from one."""
    return st.sampled_from(range(count))


def _below(draw: st.DrawFn, count: int) -> int:
    return draw(_indices(count))


def _one_of(draw: st.DrawFn, choices: Sequence[_Choice]) -> _Choice:
    return choices[_below(draw, len(choices))]


def _lengths(draw: st.DrawFn, count: int, budget: int) -> list[int]:
    lengths = []
    for left in reversed(range(count)):
        # Half of the time an axis leaves room for those after it.
        most = round(budget ** (1 / (left + 1)) * 1.5) if left and draw(st.booleans()) else budget
        most = min(most, budget)
        listed = _LENGTHS[: bisect_right(_LENGTHS, most)]
        lengths.append(1 + _below(draw, most) if draw(st.booleans()) else _one_of(draw, listed))
        budget //= lengths[-1]
    return lengths


@st.composite
def broadcast_shapes(draw: st.DrawFn, shape: Sequence[int], count: int) -> tuple[Shape, ...]:
    """`count` shapes that broadcast to exactly `shape`."""
    found = []
    for _ in range(count):
        kind = draw(st.sampled_from(("whole", "whole", "some axes", "some axes", "inner axes", "scalar")))
        first = draw(st.integers(0, len(shape) - 1))
        own = [1 if kind == "some axes" and draw(st.booleans()) else length for length in shape]
        found.append({"inner axes": own[first:], "scalar": [1]}.get(kind, own))
    keeper = draw(st.integers(0, count - 1))
    reached = np.broadcast_shapes(*found, (1,) * len(shape))
    if reached != tuple(shape) or max(map(len, found)) < len(shape):
        own = [1] * (len(shape) - len(found[keeper])) + found[keeper]
        found[keeper] = [n if got < n else mine for n, got, mine in zip(shape, reached, own, strict=True)]
    return tuple(map(tuple, found))


def elements(dtype: str, domain: DomainLike = None) -> st.SearchStrategy[Any]:
    """Values of the domain, with signed zeros, subnormals, infinities, NaN and extremes among them."""
    return _elements(dtype, Domain.of(domain))


@lru_cache(maxsize=64)
def _elements(dtype: str, domain: Domain) -> st.SearchStrategy[Any]:
    kind = numpy_dtype(dtype)
    low, high = domain.bounds(dtype)
    edges = st.sampled_from(domain.edges(dtype).tolist())
    if kind.kind != "f":
        return edges | st.integers(low, high)
    width: Any = 8 * kind.itemsize
    floats = st.floats(low, high, width=width) if low < high else st.just(low)
    return edges | floats.filter(lambda value: bool(domain.holds(np.array(value, kind))))


@st.composite
def arrays(
    draw: st.DrawFn, dtype: str, shape: Sequence[int] | st.SearchStrategy[Shape], domain: DomainLike = None
) -> Array:
    """Arrays of any size for a few draws: a seeded pattern, and some single elements on top."""
    shape = draw(shape) if isinstance(shape, st.SearchStrategy) else tuple(shape)
    return _array(draw, dtype, shape, Domain.of(domain))


def _array(draw: st.DrawFn, dtype: str, shape: Shape, allowed: Domain) -> Array:
    count = math.prod(shape)
    pattern = _one_of(draw, _PATTERNS)
    values = _elements(dtype, allowed)
    if pattern == "constant":
        flat = np.full(count, draw(values), numpy_dtype(dtype))
    else:
        flat = fill(pattern, dtype, count, allowed, _below(draw, 1 << 16))
    for _ in range(_one_of(draw, _SPOT_COUNTS)):
        flat[_below(draw, count) if draw(st.booleans()) else -1] = draw(values)
    return flat.reshape(shape)


_edges = lru_cache(maxsize=64)(Domain.edges)


def fill(pattern: str, dtype: str, count: int, domain: Domain, seed: int = 0) -> Array:
    """A flat array: "ramp", "ordinary" (uniform, near zero), "wide" (any bits) or "edges"."""
    kind = numpy_dtype(dtype)
    random = np.random.default_rng(seed)
    low, high = domain.bounds(dtype)
    edges = _edges(domain, dtype)
    if pattern == "edges":
        return random.choice(edges, count)
    if pattern == "wide" and kind.kind != "f":
        return random.integers(low, high, count, kind, endpoint=True)
    scale = 251 if pattern == "ramp" else _ORDINARY_SCALES[seed % len(_ORDINARY_SCALES)]
    centre = min(max(0, low), high)
    start = max(low, centre - scale)
    stop = min(high, centre + scale)
    with np.errstate(all="ignore"):
        if pattern == "ramp":
            flat = np.clip(
                centre + (1 + np.arange(count) % scale) * (1.0 if centre < high else -1.0), start, stop
            )
        elif kind.kind == "f":
            flat = random.uniform(start, stop, count)
        else:
            flat = random.integers(start, stop, count, kind, endpoint=True)
        flat = flat.astype(kind)
        if pattern == "wide":
            bits = np.frombuffer(random.bytes(count * kind.itemsize), kind)
            share = random.random(count)
            spread = (low * share + high * (1 - share)).astype(kind)
            flat = np.where(domain.holds(bits), bits, spread)
        return np.where(domain.holds(flat), flat, edges[0])


def _broadcast_rows(draw: st.DrawFn, shape: tuple[int, ...], axes: int) -> tuple[int, ...]:
    """All the rows, one that all share, or those along some axes."""
    if not draw(st.booleans()):
        return shape
    grid = shape[:-axes]
    if len(grid) < 2 or draw(st.booleans()):
        return shape[-axes:]
    return (*(length if draw(st.booleans()) else 1 for length in grid), *shape[-axes:])


@st.composite
def examples(draw: st.DrawFn, subject: Subject) -> Example:
    """Everything that one run of the subject needs."""
    signature = _one_of(draw, subject.signatures)
    count = len(signature.inputs)
    size = signature.bytes_per_element
    limit = subject.max_elements
    axes = subject.row_axes
    room = max((USABLE_WORKSPACE_BYTES - SHAVES_PER_TILE * subject.scratch) // size, 1)  # for one call
    if subject.kernel_scope == "tensor":
        limit = min(limit, room)
    shape = _shape(draw, axes, max(MAX_RANK, axes), limit if axes == 1 else min(limit, room), size)
    if subject.kernel_scope == "row":
        shape = (*shape[:-1], min(shape[-1], room))
    own = (shape,) * count
    if subject.broadcasts and count > 1 and subject.kernel_scope == "row":
        own = (shape, *(_broadcast_rows(draw, shape, axes) for _ in own[1:]))
    elif subject.broadcasts and count > 1:
        own = draw(broadcast_shapes(shape, count))
    inputs = tuple(_array(draw, *each) for each in zip(signature.inputs, own, subject.domains, strict=True))
    order = _below(draw, 1000) if draw(st.booleans()) else None
    return Example(inputs, signature.outputs, order, _one_of(draw, _JUNK))
