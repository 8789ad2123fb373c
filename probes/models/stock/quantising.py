"""Quantised activations and weights, with scales that suit their values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper

from blobkit.probes.models.building import Builder
from blobkit.probes.models.specimens import Value
from blobkit.probes.models.values import I8, U8, Type, to_half_precision
from blobkit.running.arrays import Array

_SMALLEST_SCALE = 2.0**-13
# ONNX's type, its range, and whether each channel has a scale.
_WEIGHTS = {
    "i8": (TensorProto.INT8, range(-127, 128), False),
    "i8 by channel": (TensorProto.INT8, range(-127, 128), True),
    "u8": (TensorProto.UINT8, range(256), False),
    "u8 by channel": (TensorProto.UINT8, range(256), True),
    "i4 by channel": (TensorProto.INT4, range(-8, 8), True),
    "u4 by channel": (TensorProto.UINT4, range(16), True),
}


def _calibrated(array: Array, codes: range, axis: int | None, share: float = 1) -> tuple[Array, Array]:
    """The scale and the zero point. Signed codes are symmetric. Below 1, `share` makes some values clip."""
    others = None if axis is None else tuple(one for one in range(array.ndim) if one != axis % array.ndim)
    low = np.minimum(array.min(others), 0) * share
    high = np.maximum(array.max(others), 0) * share
    if codes.start:
        scale = np.maximum(np.maximum(-low, high) / codes[-1], _SMALLEST_SCALE)
        return to_half_precision(np.asarray(scale)), np.zeros(np.shape(scale))
    scale = to_half_precision(np.asarray(np.maximum((high - low) / codes[-1], _SMALLEST_SCALE)))
    return scale, np.clip(np.round(-low / scale), 0, codes[-1])


def _quantiser(graph: Builder, x: Value, types: Sequence[Type]) -> tuple[Value, Value, int | None]:
    dtype = graph.pick("codes", types)
    axis = graph.pick("scale axis", (None, None, None, 1, -1, None)) if x.rank > 1 else None
    codes = range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    scale, zero = _calibrated(x.array, codes, axis, graph.pick("share", (1, 1, 0.5, 2)))
    return graph.constant(scale, x.dtype), graph.constant(zero, dtype), axis


def quantise(graph: Builder, op: str) -> Value:
    scale, zero, axis = _quantiser(graph, graph.x, (U8, I8))
    return graph.node(op, graph.x, scale, zero, axis=axis)


def dequantise(graph: Builder, op: str) -> Value:
    axis = graph.pick("scale axis", (None, None, 1, -1)) if graph.x.rank > 1 else None
    shape = () if axis is None else (graph.x.shape[axis],)
    scale = to_half_precision(np.asarray(graph.random("scale").uniform(0.01, 0.1, shape)))
    zero = np.full(shape, graph.pick("zero point", (0, 3, 100)))
    return graph.node(op, graph.x, graph.constant(scale, np.dtype("f4")), graph.constant(zero), axis=axis)


def round_trip(graph: Builder, _: str) -> Value:
    """QuantizeLinear and DequantizeLinear, as quantised models have them between layers."""
    scale, zero, axis = _quantiser(graph, graph.x, (U8, I8, U8, I8, np.dtype(np.uint16), U8))
    codes = graph.node("QuantizeLinear", graph.x, scale, zero, axis=axis)
    return graph.node("DequantizeLinear", codes, scale, zero, axis=axis)


def weights(graph: Builder, shape: Sequence[int], terms: int, axis: int) -> Value:
    """`terms` of them go into each sum, and `axis` is that of the output's channels."""
    random = graph.random("weights")
    array = random.normal(0, terms**-0.5, shape)
    if graph.pick("mostly zeros", (False, False, True, False, False)):
        array *= 2 * (random.random(shape) < 0.25)
    is_quantised = bool(graph.operations) and graph.operations[-1].node.op_type == "DequantizeLinear"
    plain = ["float"] if is_quantised else ["float"] * 8
    kind = graph.pick("weights", [*plain, "input", *_WEIGHTS, *(list(_WEIGHTS)[:2] if is_quantised else [])])
    if kind in _WEIGHTS:
        return quantised_weights(graph, array, kind, axis)
    array = to_half_precision(array).astype(graph.x.dtype)
    return graph.input(array) if kind == "input" else graph.constant(array)


def quantised_weights(graph: Builder, array: Array, kind: str, axis: int) -> Value:
    code, codes, by_channel = _WEIGHTS[kind]
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(code))
    scale, zero = _calibrated(array, codes, axis if by_channel else None)
    spread = [-1 if one == axis % array.ndim else 1 for one in range(array.ndim)]
    rounded = np.round(array / scale.reshape(spread)) + np.reshape(zero, spread)
    stored = graph.constant(np.clip(rounded, codes.start, codes[-1]).astype(int), dtype)
    operands = (stored, graph.constant(scale), graph.constant(zero.astype(int), dtype))
    return graph.node("DequantizeLinear", *operands, axis=axis if by_channel else None)
