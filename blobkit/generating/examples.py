"""Inputs for a piece, on which its reference has an answer."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from blobkit.generating.operators import OUTGROWING, RECURRENT
from blobkit.generating.piece import Piece, has_value
from blobkit.generating.references import answers
from blobkit.graph import NUMPY_TYPES, ModelNode, Tensor
from blobkit.running.arrays import Array

# Floats are multiples of this, which FP16 holds exactly. Up to DISTINCT_FLOATS of them all differ.
_STEP = 1 / 512
DISTINCT_FLOATS = 2000
_LARGE = 256  # times the usual floats: up to 500, whose square FP16 does not hold
_ENOUGH_VALUES = 32
_MOST_ROUNDS = 8
_COUNTING_FROM_THE_END = ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")
_SHIFTS_ARE_DEFINED_FROM = 28  # the opset


@dataclass(frozen=True)
class Example:
    inputs: list[Array]  # for the piece's model
    reference: str
    expected: list[Array]


def examples_for(piece: Piece) -> list[Example]:
    """Of mixed signs, positive and large; more for a small node. Failing those, with integers all 1 or 0."""
    is_unsigned_cast = piece.steps[-1].op == "Cast" and piece.match.output_specs[0].dtype.startswith("u")
    has_integers = any(one.dtype[0] in "iu" for one in piece.inputs)
    is_touchy = has_integers and any(map(_has_undefined_results, piece.steps))
    kinds = ["positive"] if is_unsigned_cast or is_touchy else ["signed", "positive"]
    if any(step.op in OUTGROWING for step in piece.steps):
        kinds.append("large")
    rounds = min(math.ceil(_ENOUGH_VALUES / piece.match.output_specs[0].element_count), _MOST_ROUNDS)
    found = [one for seed in range(rounds) for kind in kinds for one in _answered(piece, kind, seed)]
    return found or [*_answered(piece, "ones")] or [*_answered(piece, "zeros")]


def fits(piece: Piece, outputs: list[Array]) -> bool:
    return [one.size for one in outputs] == [spec.element_count for spec in piece.match.output_specs]


def _has_undefined_results(step: ModelNode) -> bool:
    return step.op == "Pow" or (step.op == "BitShift" and step.opset < _SHIFTS_ARE_DEFINED_FROM)


def _answered(piece: Piece, kind: str, seed: int = 0) -> Iterator[Example]:
    random = np.random.default_rng(seed)
    inputs = [_draw(piece, tensor, kind, random) for tensor in piece.inputs]
    if kind == "large" and piece.inputs[0] in piece.match.inputs and inputs[0].dtype.kind == "f":
        inputs[0] = inputs[0] * _LARGE
    for reference, expected in answers(piece.model, inputs):
        if fits(piece, expected) and any(np.isfinite(one).any() for one in expected):
            yield Example(inputs, reference, expected)
            return


def _draw(piece: Piece, tensor: Tensor, kind: str, random: np.random.Generator) -> Array:
    if has_value(tensor) and tensor.producer.value is not None:
        return tensor.producer.value.reshape(tensor.shape)
    dtype = NUMPY_TYPES[tensor.dtype]
    count = math.prod(tensor.shape)
    values: Array
    if dtype.kind == "b":
        values = np.resize(random.permutation(7) % 2 == int(kind == "signed"), count)
    elif dtype.kind == "f":
        lowest = -DISTINCT_FLOATS // 2 if kind in ("signed", "large") else 32
        values = (lowest + random.choice(DISTINCT_FLOATS, count, replace=count > DISTINCT_FLOATS)) * _STEP
    elif kind in ("ones", "zeros"):
        values = np.full(count, int(kind == "ones"))
    elif steps := _longest_sequence(piece):
        values = random.integers(1, steps + 1, count) if kind == "signed" else np.full(count, steps)
    elif bound := _index_bound(piece, tensor):
        values = np.resize(random.permutation(bound), count)
        step = piece.steps[0]
        is_table = step.inputs[0] in step.constants  # nobody counts an embedding's rows from the end
        if kind == "signed" and step.op in _COUNTING_FROM_THE_END and not is_table:
            values[::2] -= bound
    else:  # never 0, which may be a divisor
        is_shift = piece.steps[0].op == "BitShift"  # by a large count, every result is alike
        values = random.integers(1, 100 if kind == "signed" and not is_shift else 8, count)
        if kind == "signed" and dtype.kind == "i":
            values *= random.choice([-1, 1], count)
    return values.astype(dtype).reshape(tensor.shape)


def _longest_sequence(piece: Piece) -> int | None:
    """Of a recurrent layer, whose only integers are the lengths of its sequences."""
    step = piece.steps[0]
    if step.op not in RECURRENT or step.inputs[0] not in step.specs:
        return None
    return int(step.specs[step.inputs[0]].shape[step.attributes.get("layout", 0)])


def _index_bound(piece: Piece, tensor: Tensor) -> int | None:
    """A wide integer that follows the data is taken to point into it."""
    step = piece.steps[0]
    data = step.specs.get(step.inputs[0])
    if piece.is_element_wise or tensor.dtype not in ("i32", "i64") or step.inputs[0] in tensor.names:
        return None
    if data is None or not data.shape:
        return None
    axis = step.attributes.get("axis")
    is_known = isinstance(axis, int) and -len(data.shape) <= axis < len(data.shape)
    return int(data.shape[axis]) if is_known and axis is not None else min(data.shape)
