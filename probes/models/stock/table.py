"""Every stock step. Each takes the types that ONNX allows its operator, unless the table says otherwise."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import onnx

from blobkit.probes.models.building import Builder, Operator, Repertoire
from blobkit.probes.models.specimens import Value
from blobkit.probes.models.stock import elementwise, layers, movement, quantising, reducing
from blobkit.probes.models.values import F32, FLOATS, I8, I32, I64, TYPES, U8, Type

OPSET = 21
QDQ = Operator("QDQ", quantising.round_trip, FLOATS, weight=3)

_IMAGES = (4, 4, 4, 4, 3, 4, 5, 4)


def _allowed_types(op: str) -> list[Type]:
    schema = onnx.defs.get_schema(op, OPSET)
    codes = {one: onnx.helper.np_dtype_to_tensor_dtype(one) for one in TYPES}
    names = {one: onnx.TensorProto.DataType.Name(code).lower() for one, code in codes.items()}
    return [one for one in TYPES if f"tensor({names[one]})" in schema.inputs[0].types]


def _family(
    build: Callable[[Builder, str], Value], names: str, types: Sequence[Type] = (), **rest: Any
) -> list[Operator]:
    return [Operator(name, build, types or _allowed_types(name), **rest) for name in names.split()]


def _elementwise() -> list[Operator]:
    unary = elementwise.unary
    return [
        *_family(unary, "Relu LeakyRelu Sigmoid Tanh Gelu HardSwish", weight=2),
        *_family(unary, "Abs Neg Sign Floor Ceil Round Not BitwiseNot IsNaN Identity"),
        *_family(unary, "Sin Cos Atan Asinh Erf Elu Selu Celu Mish Softplus Softsign HardSigmoid", FLOATS),
        *_family(unary, "Shrink ThresholdedRelu", FLOATS),
        *_family(unary, "Exp Sinh Cosh", values=("normal", "small", "halves")),
        *_family(unary, "Log Sqrt", values=("positive", "over one")),
        *_family(unary, "Asin Acos Atanh Tan", values=("unit", "small")),
        *_family(unary, "Acosh", values=("over one",)),
        *_family(unary, "Reciprocal", values=("nonzero", "positive")),
        *_family(elementwise.binary, "Add Mul", weight=5),
        *_family(elementwise.binary, "Sub Div", weight=2),
        *_family(elementwise.binary, "Mod Equal Less LessOrEqual Greater GreaterOrEqual"),
        *_family(elementwise.binary, "And Or Xor BitwiseAnd BitwiseOr BitwiseXor"),
        *_family(elementwise.variadic, "Max Min Sum Mean"),
        *_family(elementwise.power, "Pow", values=("positive", "normal")),
        *_family(elementwise.shift, "BitShift"),
        *_family(elementwise.clip, "Clip", weight=2),
        *_family(elementwise.prelu, "PRelu", FLOATS),
        *_family(elementwise.where, "Where", TYPES, weight=2),
        *_family(elementwise.cast, "Cast", weight=2),
        *_family(elementwise.swish, "Swish", FLOATS),
    ]


def _movement() -> list[Operator]:
    return [
        *_family(movement.transpose, "Transpose", ranks=range(2, 6), weight=4),
        *_family(movement.reshape, "Reshape", weight=3),
        *_family(movement.flatten, "Flatten"),
        *_family(movement.squeeze, "Squeeze"),
        *_family(movement.unsqueeze, "Unsqueeze", ranks=range(1, 5)),
        *_family(movement.concat, "Concat", weight=3),
        *_family(movement.split, "Split", weight=2),
        *_family(movement.sliced, "Slice", weight=3),
        *_family(movement.pad, "Pad", weight=3),
        *_family(movement.tile, "Tile"),
        *_family(movement.expand, "Expand", ranks=range(1, 5)),
        *_family(movement.gather, "Gather", weight=2),
        *_family(movement.gather_elements, "GatherElements"),
        *_family(movement.gather_nd, "GatherND"),
        *_family(movement.scatter_elements, "ScatterElements"),
        *_family(movement.scatter_nd, "ScatterND"),
        *_family(movement.depth_to_space, "DepthToSpace", ranks=[4], weight=2),
        *_family(movement.space_to_depth, "SpaceToDepth", ranks=[4], weight=2),
        *_family(movement.triangle, "Trilu", ranks=range(2, 5)),
        *_family(movement.reverse_sequence, "ReverseSequence", ranks=range(2, 5)),
        *_family(movement.one_hot, "OneHot", (I32, I64), ranks=range(1, 4), values=("positive", "normal")),
    ]


def _reducing() -> list[Operator]:
    return [
        *_family(reducing.reduce, "ReduceSum ReduceMean ReduceMax", weight=2),
        *_family(reducing.reduce, "ReduceMin ReduceL1 ReduceSumSquare"),
        *_family(reducing.reduce, "ReduceL2 ReduceLogSumExp", FLOATS),
        *_family(reducing.reduce, "ReduceLogSum", FLOATS, values=("positive",)),
        *_family(reducing.reduce, "ReduceProd", values=("nonzero", "unit")),
        *_family(reducing.search, "ArgMax ArgMin"),
        *_family(reducing.top_k, "TopK"),
        *_family(reducing.running_sum, "CumSum"),
        *_family(reducing.along_an_axis, "Softmax", weight=3),
        *_family(reducing.along_an_axis, "LogSoftmax Hardmax"),
        *_family(reducing.lp_norm, "LpNormalization"),
        *_family(reducing.layer_norm, "LayerNormalization", weight=2),
        *_family(reducing.rms_norm, "RMSNorm", FLOATS, values=("normal", "wide")),
        *_family(reducing.channel_norm, "BatchNormalization", ranks=range(2, 6)),
        *_family(reducing.channel_norm, "InstanceNormalization GroupNormalization", ranks=_IMAGES),
        *_family(reducing.mean_variance_norm, "MeanVarianceNormalization", [F32], ranks=[4]),
        *_family(reducing.local_norm, "LRN", ranks=[4]),
    ]


def _layers() -> list[Operator]:
    return [
        *_family(layers.convolution, "Conv", ranks=_IMAGES, weight=20),
        *_family(layers.transposed_convolution, "ConvTranspose", ranks=_IMAGES, weight=4),
        *_family(layers.pool, "MaxPool AveragePool", ranks=_IMAGES, weight=5),
        *_family(layers.pool, "LpPool", ranks=_IMAGES),
        *_family(elementwise.unary, "GlobalAveragePool GlobalMaxPool", ranks=_IMAGES),
        *_family(layers.matmul, "MatMul", (*FLOATS, I32), weight=8),
        *_family(layers.gemm, "Gemm", FLOATS, ranks=[2], weight=3),
        *_family(layers.einsum, "Einsum", FLOATS, ranks=range(2, 5)),
        *_family(layers.attention, "Attention", FLOATS, ranks=(3, 4), values=("normal", "small"), weight=2),
        *_family(layers.resize, "Resize", (*FLOATS, U8), ranks=_IMAGES, weight=5),
        *_family(layers.grid_sample, "GridSample", FLOATS, ranks=[4]),
        *_family(layers.recurrent, "RNN GRU LSTM", ranks=[3], values=("normal", "unit")),
        *_family(layers.integer_product, "QLinearMatMul", (U8, I8), ranks=range(2, 5), values=("wide",)),
        *_family(layers.integer_product, "QLinearConv", (U8, I8), ranks=[4], values=("wide",)),
        *_family(quantising.quantise, "QuantizeLinear", FLOATS),
        *_family(quantising.dequantise, "DequantizeLinear", (U8, I8), values=("wide",)),
        QDQ,
    ]


@cache
def stock_repertoire() -> Repertoire:
    operators = (*_elementwise(), *_movement(), *_reducing(), *_layers())
    return Repertoire({one.name: one for one in operators}, OPSET)
