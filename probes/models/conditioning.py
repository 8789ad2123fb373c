"""How far rounding alone can move each element of a graph's outputs.

A comparison, a Floor or a division near zero turns the last bit of FP16 into any error at all. So the
reference is run again with noise wherever the chip may round, and what that moves is not held against it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from onnx.helper import get_attribute_value

from blobkit.probes.models.building import INDEXING
from blobkit.probes.models.evaluating import Unfit, evaluate
from blobkit.probes.models.specimens import Operation, Specimen, Value
from blobkit.probes.models.values import F16, to_half_precision
from blobkit.running.arrays import Array

_PAIRS = 6  # of runs with opposite noise, so that one of each crosses any threshold that is near
_MARGIN = 2  # over the largest move
_OPERAND_NOISE = 2.0**-10  # two roundings to FP16
_RESULT_NOISE = 2.0**-9  # of the element and of the whole tensor, as an approximation by tables has
_UNSTABLE = 0.25  # a move by this share of an element's size shows that it is near a pole or a jump
_FLUSHED = float(np.finfo(F16).smallest_normal)
_NEAR_ZERO = 4 * _FLUSHED  # takes a result that is flushed across zero
_LARGEST = float(np.finfo(F16).max)
_QUANTISING = ("QuantizeLinear", "QLinearConv", "QLinearMatMul")
_CENTRING = tuple(f"{kind}Normalization" for kind in ("Group", "Instance", "Layer", "MeanVariance"))
_WITH_SETTINGS = ("Resize", "Upsample", "Range")  # their constants decide shapes
# Given numbers that FP16 holds, these round nothing.
_EXACT = frozenset(
    [
        *("Abs", "Cast", "Ceil", "Clip", "Floor", "Identity", "IsNaN", "Max", "Min", "Neg", "Relu", "Round"),
        *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Sign", "Where"),
        *("Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "OneHot"),
        *("Pad", "Reshape", "ReverseSequence", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile"),
        *("Transpose", "Trilu", "Unsqueeze", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin", *INDEXING),
    ]
)


def slack(specimen: Specimen) -> dict[str, Array]:
    """For each output. It is infinite for an element that cannot be judged at all."""
    moves = {one: np.zeros(one.shape) for one in specimen.outputs}
    for run in range(2 * _PAIRS):
        try:
            values = _noisy_run(specimen, _Noise(run))
        except Unfit:  # the noise has changed an index, say
            return {one.name: np.full(one.shape, np.inf) for one in specimen.outputs}
        for output in moves:
            with np.errstate(invalid="ignore"):
                move = np.abs(values[output].astype(np.float64) - output.array)
            moves[output] = np.maximum(moves[output], np.where(np.isnan(move), np.inf, move))
    last = specimen.operations[-1]
    indices = last.results[-1] if last.node.op_type in INDEXING else None
    return {one.name: _allowed(one, move, one is indices) for one, move in moves.items()}


def excused(got: Array, expected: Array, allowed: Array) -> Array:
    """`got`, with each element moved towards the reference by as much as it is allowed to be off."""
    with np.errstate(invalid="ignore", over="ignore"):
        error = got.astype(np.float64) - expected
        is_within = np.isinf(allowed) | (np.abs(error) <= allowed)
        rest = got - np.sign(error) * allowed if got.dtype.kind == "f" else got
        return np.where(is_within, expected.astype(got.dtype), np.asarray(rest).astype(got.dtype))


def _allowed(output: Value, move: Array, is_index: bool) -> Array:
    size = np.abs(output.array.astype(np.float64))
    is_unstable = move > 0 if is_index else np.zeros(move.shape, bool)
    if output.is_float and not is_index:
        typical = np.sqrt(np.square(size).mean())
        is_unstable = (move > _UNSTABLE * size) & (move > _UNSTABLE * min(typical, 4 * np.median(size)))
        is_unstable &= move > _UNSTABLE * typical / 16
    return np.where(is_unstable, np.inf, _MARGIN * move)


class _Noise:
    def __init__(self, run: int) -> None:
        self._random = np.random.default_rng(run // 2)
        self._sign = 1 if run % 2 else -1
        self._is_one_sided = run < 2  # errors that all lean one way add up in a sum

    def of_size(self, size: Array | float, shape: tuple[int, ...]) -> Array:
        signs = 1 if self._is_one_sided else self._random.choice([-1, 1], shape)
        return np.asarray(self._sign * signs * size * self._random.uniform(0.5, 1, shape))

    def either(self, where: Array) -> Array:
        """In one run of each pair."""
        return np.asarray(where & (self._sign > 0))

    def added(self, array: Array, size: Array | float) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            moved = array + self.of_size(size, array.shape)
            return np.where(np.abs(moved) > _LARGEST, np.nan, moved).astype(array.dtype)


def _noisy_run(specimen: Specimen, noise: _Noise) -> dict[Value, Array]:
    values: dict[Value, Array] = {}
    for operation in specimen.operations:
        operands = [_operand(operation, one, values, noise) for one in operation.operands]
        results = evaluate(operation.node, specimen.opset, operands)
        if operation.node.op_type == "Equal" and operation.operands[0].is_float:
            results = [results[0] | noise.either(_might_meet(operation, operands))]
        for value, array in zip(operation.results, results, strict=True):
            values[value] = _result(operation, array.astype(value.array.dtype), noise)
    return values


def _might_meet(operation: Operation, operands: Sequence[Array]) -> Array:
    """Two numbers that are close may be rounded to the same, which noise would never hit."""
    first, second = (one.array for one in operation.operands)
    moved = np.abs(operands[0] - first) + np.abs(operands[1] - second)
    return np.asarray(np.abs(first - second) <= moved)


def _operand(operation: Operation, value: Value, values: Mapping[Value, Array], noise: _Noise) -> Array:
    array = values.get(value, value.array)
    op = operation.node.op_type
    if not value.is_float or (value.is_constant and op in _WITH_SETTINGS):
        return array
    if value.is_constant:
        return np.where(
            np.abs(array) < _FLUSHED, array, np.clip(to_half_precision(array), -_LARGEST, _LARGEST)
        )
    return array if op in _EXACT else noise.added(array, _OPERAND_NOISE * np.abs(array))


def _result(operation: Operation, array: Array, noise: _Noise) -> Array:
    op = operation.node.op_type
    if op in _QUANTISING:  # the compiler may skip this rounding, or make it from a sum that is a little off
        codes = array + np.sign(noise.of_size(1, array.shape))
        return np.asarray(np.clip(codes, np.iinfo(array.dtype).min, np.iinfo(array.dtype).max), array.dtype)
    if array.dtype.kind != "f":
        return _interpolated(operation, array, noise)
    if op in _EXACT:
        is_rounded = to_half_precision(array) != array
        return noise.added(array, _OPERAND_NOISE * np.abs(array) * is_rounded)
    if op == "Mod":  # a quotient beyond FP16's whole numbers leaves no remainder to speak of
        dividend, divisor = (np.abs(one.array) for one in operation.operands)
        array = np.where(dividend * _OPERAND_NOISE > divisor, np.nan, array).astype(array.dtype)
    finite = np.abs(array[np.isfinite(array)].astype(np.float64))
    typical = np.sqrt(np.square(finite).mean()) if finite.size else 0
    if all(one.is_constant for one in operation.operands):  # weights
        return noise.added(array, _OPERAND_NOISE * np.abs(array))
    return noise.added(
        array, _RESULT_NOISE * (np.abs(array) + typical) + _NEAR_ZERO + _from_its_mean(operation)
    )


def _from_its_mean(operation: Operation) -> Array | float:
    """A normalisation rounds its mean, which shows where the values lie close together."""
    op = operation.node.op_type
    if op not in _CENTRING:
        return 0
    x, *weights = (one.array.astype(np.float64) for one in operation.operands)
    settings = {one.name: get_attribute_value(one) for one in operation.node.attribute}
    groups = x.reshape(len(x), settings["num_groups"], -1) if op == "GroupNormalization" else x
    first = settings.get("axis", -1) % x.ndim if op == "LayerNormalization" else 2
    usual = (0, 2, 3) if op == "MeanVarianceNormalization" else range(first, groups.ndim)
    axes = tuple(settings.get("axes", usual))
    spread = np.sqrt(groups.var(axes, keepdims=True) + _FLUSHED**2)
    gain = np.broadcast_to(np.abs(groups.mean(axes, keepdims=True)) / spread, groups.shape).reshape(x.shape)
    return np.asarray(_OPERAND_NOISE * gain * (np.abs(weights[0]).max() if weights else 1))


def _interpolated(operation: Operation, array: Array, noise: _Noise) -> Array:
    """ONNX does not say how an integer that lies between two is rounded."""
    modes = [one.s for one in operation.node.attribute if one.name == "mode"]
    is_blended = operation.node.op_type == "Resize" and modes not in ([], [b"nearest"])
    if not is_blended and operation.node.op_type != "ReduceMean":
        return array
    moved = array + np.sign(noise.of_size(1, array.shape))
    return np.asarray(np.clip(moved, np.iinfo(array.dtype).min, np.iinfo(array.dtype).max), array.dtype)
