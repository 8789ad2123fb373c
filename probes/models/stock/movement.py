"""Operators that move elements, or pick some."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import permutations

import numpy as np

from blobkit.probes.models.building import Builder
from blobkit.probes.models.specimens import Value
from blobkit.probes.models.values import F16, F32, I32, I64
from blobkit.running.arrays import Array

_LARGEST_INDEX = np.iinfo(np.int64).max


def _with_length(shape: Sequence[int], axis: int, length: int) -> list[int]:
    changed = list(shape)
    changed[axis] = length
    return changed


def transpose(graph: Builder, op: str) -> Value:
    orders = list(permutations(range(graph.x.rank)))[1:]
    return graph.node(op, graph.x, perm=graph.pick("perm", orders))


def reshape(graph: Builder, op: str) -> Value:
    left = graph.x.array.size
    shape: list[int] = []
    for axis in range(graph.pick("rank", (1, 2, 3, 4, 4, 5)) - 1):
        divisors = [n for n in range(1, min(left, 256) + 1) if left % n == 0]
        shape.insert(0, graph.pick(f"length {axis}", divisors))
        left //= shape[0]
    shape.insert(graph.pick("place of the rest", range(len(shape) + 1)), graph.pick("rest", (left, -1)))
    return graph.node(op, graph.x, graph.integers(shape))


def flatten(graph: Builder, op: str) -> Value:
    return graph.node(op, graph.x, axis=graph.axis())


def squeeze(graph: Builder, op: str) -> Value:
    units = [axis for axis, length in enumerate(graph.x.shape) if length == 1]
    return graph.node(op, graph.x, graph.integers([graph.pick("axis", units)]))


def unsqueeze(graph: Builder, op: str) -> Value:
    return graph.node(op, graph.x, graph.integers([graph.axis()]))


def concat(graph: Builder, op: str) -> Value:
    axis = graph.axis()
    parts = [graph.x]
    for label in ("second", "third")[: graph.pick("count", (1, 2, 1))]:
        length = graph.pick(f"{label} length", (graph.x.shape[axis], 1, 3, 16))
        part = graph.operand(label, _with_length(graph.x.shape, axis, length))
        parts.insert(0 if graph.flag(f"{label} is in front") else len(parts), part)
    return graph.node(op, *parts, axis=axis)


def split(graph: Builder, op: str) -> Value:
    axis = graph.axis()
    length = graph.x.shape[axis]
    if graph.flag("in equal parts"):
        count = graph.pick("count", [n for n in (2, 3, 4) if length % n == 0])
        return graph.node(op, graph.x, outputs=count, axis=axis, num_outputs=count)
    first = graph.pick("first", range(1, length))
    return graph.node(op, graph.x, graph.integers([first, length - first]), outputs=2, axis=axis)


def sliced(graph: Builder, op: str) -> Value:
    rows = {}
    for label in ("first", "second")[: graph.pick("count", (1, 2, 1))]:
        axis = graph.axis(f"{label} axis") % graph.x.rank
        length = graph.x.shape[axis]
        low = graph.pick(f"{label} start", range(length))
        high = graph.pick(f"{label} end", range(length, low, -1))
        step = graph.pick(f"{label} step", (1, 1, 2, 3, -1, -2, 1))
        if step < 0:
            rows[axis] = (high - 1, low - 1 if low else -_LARGEST_INDEX, axis, step)
        elif graph.flag(f"{label} counts from the end"):
            rows[axis] = (low - length, high - length or _LARGEST_INDEX, axis, step)
        else:
            rows[axis] = (low, high, axis, step)
    return graph.node(op, graph.x, *map(graph.integers, zip(*rows.values(), strict=True)))


def pad(graph: Builder, op: str) -> Value:
    mode = graph.pick("mode", (None, "reflect", "edge", "wrap", None))
    rank = graph.x.rank
    padded = graph.pick("axes", range(1, rank + 1))
    pads = [0] * (2 * rank)
    for axis in range(rank - padded, rank):
        length = graph.x.shape[axis]
        amounts = [n for n in (0, 1, 2, 3, 7) if mode not in ("reflect", "wrap") or n < length]
        if mode is None and length > 2:
            amounts.insert(2, -1)
        pads[axis] = graph.pick(f"before {rank - axis}", amounts)
        pads[rank + axis] = graph.pick(f"after {rank - axis}", amounts)
    value = graph.constant(1) if mode is None and graph.flag("has a value") else None
    return graph.node(op, graph.x, graph.integers(pads), value, mode=mode)


def tile(graph: Builder, op: str) -> Value:
    repeats = [graph.pick(f"repeats {axis}", (1, 2, 3, 1)) for axis in range(-graph.x.rank, 0)]
    return graph.node(op, graph.x, graph.integers(repeats))


def expand(graph: Builder, op: str) -> Value:
    shape = (1,) * graph.flag("new axis") + graph.x.shape
    wanted = [graph.pick(f"length {axis}", (1, 2, 5, 16)) if n == 1 else n for axis, n in enumerate(shape)]
    return graph.node(op, graph.x, graph.integers(wanted))


def _indices(graph: Builder, indices: Array, length: int) -> Value:
    if graph.pick("counted from the end", (False, False, True, False)):
        indices = indices - length
    return graph.given("indices", np.asarray(indices).astype(graph.pick("index type", (I32, I64))))


def gather(graph: Builder, op: str) -> Value:
    axis = graph.axis()
    length = graph.x.shape[axis]
    shape = graph.pick("indices", ((1,), (), (3,), (16,), (2, 5), (1, 33)))
    indices = _indices(graph, graph.random("indices").integers(0, length, shape), length)
    return graph.node(op, graph.x, indices, axis=axis)


def gather_elements(graph: Builder, op: str) -> Value:
    axis = graph.axis()
    length = graph.x.shape[axis]
    shape = _with_length(graph.x.shape, axis, graph.pick("count", (length, 1, 3)))
    indices = _indices(graph, graph.random("indices").integers(0, length, shape), length)
    return graph.node(op, graph.x, indices, axis=axis)


def gather_nd(graph: Builder, op: str) -> Value:
    shape = graph.x.shape
    batch = graph.pick("batch_dims", range(min(len(shape), 2)))
    depth = graph.pick("depth", range(1, len(shape) - batch + 1))
    wanted = (*shape[:batch], graph.pick("count", (1, 2, 7)), depth)
    indices = graph.random("indices").integers(0, shape[batch : batch + depth], wanted)
    return graph.node(op, graph.x, graph.given("indices", indices), batch_dims=batch or None)


def _reduction(graph: Builder) -> str | None:
    return graph.pick("reduction", (None, "add", "mul", "max", "min", None)) if graph.x.is_float else None


def scatter_elements(graph: Builder, op: str) -> Value:
    """No place is written twice, which would leave the order open."""
    axis = graph.axis()
    length = graph.x.shape[axis]
    places = graph.random("indices").random(graph.x.shape).argsort(axis)
    places = places.take(range(graph.pick("count", range(1, length + 1))), axis)
    operands = (_indices(graph, places, length), graph.operand("updates", places.shape))
    return graph.node(op, graph.x, *operands, axis=axis, reduction=_reduction(graph))


def scatter_nd(graph: Builder, op: str) -> Value:
    shape = graph.x.shape
    depth = graph.pick("depth", range(1, len(shape) + 1))
    places = math.prod(shape[:depth])
    chosen = graph.random("indices").permutation(places)[: graph.pick("count", (1, 2, 7))]
    indices = np.stack(np.unravel_index(chosen, shape[:depth]), axis=-1).astype(I64)
    operands = (graph.given("indices", indices), graph.operand("updates", (len(chosen), *shape[depth:])))
    return graph.node(op, graph.x, *operands, reduction=_reduction(graph))


def depth_to_space(graph: Builder, op: str) -> Value:
    size = graph.pick("blocksize", [n for n in (2, 3, 4) if graph.x.shape[1] % n**2 == 0])
    return graph.node(op, graph.x, blocksize=size, mode=graph.pick("mode", (None, "CRD")))


def space_to_depth(graph: Builder, op: str) -> Value:
    sizes = [n for n in (2, 3, 4) if all(length % n == 0 for length in graph.x.shape[2:])]
    return graph.node(op, graph.x, blocksize=graph.pick("blocksize", sizes))


def triangle(graph: Builder, op: str) -> Value:
    diagonal = graph.integers(graph.pick("k", (0, 1, -1, 3)))
    return graph.node(op, graph.x, diagonal, upper=graph.flag("upper"))


def reverse_sequence(graph: Builder, op: str) -> Value:
    batch = graph.flag("batch_axis")
    lengths = graph.random("lengths").integers(1, graph.x.shape[1 - batch] + 1, graph.x.shape[batch])
    return graph.node(op, graph.x, graph.given("lengths", lengths), batch_axis=batch, time_axis=1 - batch)


def one_hot(graph: Builder, op: str) -> Value:
    depth = graph.integers(graph.pick("depth", (2, 10, 16, 33)))
    values = graph.constant(graph.pick("values", ((0, 1), (-2, 5))), graph.pick("type", (F32, F16, I32)))
    return graph.node(op, graph.x, depth, values, axis=graph.axis())
