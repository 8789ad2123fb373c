"""OpenVINO's operations: the opset that holds each, its attributes, and its shape rule."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from blobkit.graph import inference as rules
from blobkit.graph import inference_movement as moves

REQUIRED: Any = object()
_MANY = 1 << 16


@dataclass(frozen=True)
class Operation:
    opset: str
    rule: rules.Rule | None = None
    arity: range = range(_MANY)
    attributes: Mapping[str, Any] = field(default_factory=dict)  # each with its default; None: the rule's
    indices: tuple[int, ...] = ()  # the inputs that are axes, sizes or indices, not data


OPERATIONS: dict[str, Operation] = {}
# Attributes whose names in the IR are not Python's, or not npunlock's.
ATTRIBUTE_ALIASES = {("Pad", "mode"): "pad_mode", ("AvgPool", "exclude_pad"): "exclude-pad"}


def _define(
    names: str,
    rule: rules.Rule | None = None,
    inputs: int | tuple[int, int] = (0, _MANY),
    indices: tuple[int, ...] = (),
    /,
    **attributes: Any,
) -> None:
    """`names` are written `Name` if they are in opset 1, else `Name:opset`."""
    least, most = (inputs, inputs) if isinstance(inputs, int) else inputs
    for entry in names.split():
        name, _, opset = entry.partition(":")
        spelled = {ATTRIBUTE_ALIASES.get((name, key), key): value for key, value in attributes.items()}
        OPERATIONS[name] = Operation(f"opset{opset or 1}", rule, range(least, most + 1), spelled, indices)


_NUMPY = {"auto_broadcast": "numpy"}
_WINDOW = {"strides": None, "pads_begin": None, "pads_end": None, "auto_pad": "explicit"}
_POOL = {"kernel": REQUIRED, "rounding_type": "floor", **_WINDOW}

_define(
    """Abs Acos Acosh:4 Asin Asinh:4 Atan Atanh:4 BitwiseNot:13 Ceiling Cos Cosh Erf Exp Floor HSigmoid:5
    HSwish:4 Log Mish:4 Negative Relu Sigmoid Sign Sin Sinh SoftPlus:4 SoftSign:9 Sqrt Tan Tanh""",
    rules.same,
    1,
)
_define("Clamp", rules.same, 1, min=REQUIRED, max=REQUIRED)
_define("Elu", rules.same, 1, alpha=1.0)
_define("Gelu:7", rules.same, 1, approximation_mode="ERF")
_define("Round:5", rules.same, 1, mode="half_to_even")
_define("Swish:4", rules.same_with_equal_types, (1, 2))
_define("PRelu", rules.same_with_equal_types, 2)
_define("HardSigmoid Selu", rules.same_with_equal_types, 3)
_define("IsFinite:10 IsNaN:10", rules.predicate, 1)
_define("IsInf:10", rules.predicate, 1, detect_negative=True, detect_positive=True)
_define("Convert", rules.convert, 1, destination_type=REQUIRED)
_define("ConvertLike", rules.convert_like, 2)

_define(
    """Add BitwiseAnd:13 BitwiseLeftShift:15 BitwiseOr:13 BitwiseRightShift:15 BitwiseXor:13 FloorMod Maximum
    Minimum Mod Multiply Power SquaredDifference Subtract""",
    rules.arithmetic,
    2,
    **_NUMPY,
)
_define("Divide", rules.arithmetic, 2, m_pythondiv=True, **_NUMPY)
_define("Equal Greater GreaterEqual Less LessEqual NotEqual", rules.comparison, 2, **_NUMPY)
_define("LogicalAnd LogicalOr LogicalXor", rules.logical, 2, **_NUMPY)
_define("LogicalNot", rules.logical, 1)
_define("Select", rules.select, 3, **_NUMPY)
_define("FakeQuantize", rules.fake_quantize, 5, levels=256, **_NUMPY)

_define("Softmax:8 LogSoftmax:5", rules.along_axis_attribute, 1, axis=1)
_define("CumSum:3", rules.along_axes_operand, 2, (1,), exclusive=False, reverse=False)
_define("MVN:6", rules.along_axes_operand, 2, (1,), normalize_variance=True, eps=1e-5, eps_mode="inside_sqrt")
_define("NormalizeL2", rules.along_axes_operand, 2, (1,), eps=1e-12, eps_mode="add")
_define("LRN", rules.along_axes_operand, 2, (1,), alpha=REQUIRED, beta=REQUIRED, bias=REQUIRED, size=REQUIRED)
_define("BatchNormInference:5", rules.same_with_equal_types, 5, epsilon=1e-5)
_define("GroupNormalization:12", rules.same_with_equal_types, 3, num_groups=REQUIRED, epsilon=1e-5)
_define(
    """ReduceL1:4 ReduceL2:4 ReduceLogicalAnd ReduceLogicalOr ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum""",
    rules.reduction,
    2,
    (1,),
    keep_dims=False,
)
_define(
    "TopK:11", rules.top_k, 2, (1,), axis=-1, mode="max", sort="value", index_element_type="i32", stable=False
)

_define("MatMul", rules.matmul, 2, transpose_a=False, transpose_b=False)
_define("ScaledDotProductAttention:13", rules.attention, (3, 5), causal=False)
_define("Convolution", rules.convolution, 2, dilations=None, **_WINDOW)
_define("GroupConvolution", rules.group_convolution, 2, dilations=None, **_WINDOW)
_define(
    "ConvolutionBackpropData",
    rules.transposed_convolution,
    (2, 3),
    (2,),
    dilations=None,
    output_padding=None,
    **_WINDOW,
)
_define("MaxPool", rules.pooling, 1, **_POOL)
_define("AvgPool", rules.pooling, 1, exclude_pad=True, **_POOL)
_define("AdaptiveAvgPool:8", rules.adaptive_pooling, 2, (1,))

_define("Concat", moves.concat, (1, _MANY), axis=REQUIRED)
_define("Transpose", moves.transpose, 2, (1,))
_define("Reshape", moves.reshape, 2, (1,), special_zero=False)
_define("Squeeze", moves.squeeze, (1, 2), (1,))
_define("Unsqueeze", moves.unsqueeze, 2, (1,))
_define("Split", moves.split, 2, (1,), num_splits=REQUIRED)
_define("VariadicSplit", moves.variadic_split, 3, (1, 2))
_define("Pad", moves.pad, (3, 4), (1, 2), mode="constant")
_define("Slice:8", moves.slice_, (4, 5), (1, 2, 3, 4))
_define("Gather:8", moves.gather, 3, (1, 2), batch_dims=0)
_define("GatherElements:6", moves.gather_elements, 2, (1,), axis=REQUIRED)
_define("GatherND:8", moves.gather_nd, 2, (1,), batch_dims=0)
_define("ScatterNDUpdate:4", moves.scatter, 3, (1,))
_define("ScatterElementsUpdate:3 ScatterUpdate:3", moves.scatter, 4, (1, 3))
_define("Tile", moves.tile, 2, (1,))
_define("Broadcast:3", moves.broadcast_to, (2, 3), (1, 2), mode="numpy")
_define("Roll:7", rules.same, 3, (1, 2))
_define("ShuffleChannels:3", rules.along_axis_attribute, 1, axis=1, group=1)
_define("DepthToSpace", moves.depth_to_space, 1, block_size=REQUIRED, mode="blocks_first")
_define("SpaceToDepth", moves.space_to_depth, 1, block_size=REQUIRED, mode="blocks_first")
_define("OneHot", moves.one_hot, 4, (1,), axis=-1)
_define("ShapeOf:3", moves.shape_of, 1, output_type="i64")
_define(
    "Interpolate:11",
    moves.interpolate,
    (2, 3),
    (1, 2),
    mode="nearest",
    shape_calculation_mode="sizes",
    coordinate_transformation_mode="half_pixel",
    nearest_mode="round_prefer_floor",
    antialias=False,
    pads_begin=None,
    pads_end=None,
    cube_coeff=-0.75,
)

# These take `_shape` and `_dtype`, and every attribute, from the caller.
_define(
    """AdaptiveMaxPool:8 BatchToSpace:2 BinaryConvolution Bucketize:3 CTCGreedyDecoder
    CTCGreedyDecoderSeqLen:6 CTCLoss:4 Col2Im:15 DFT:7 DeformableConvolution:8 DeformablePSROIPooling
    DetectionOutput:8 Einsum:7
    EmbeddingBagOffsets:15 EmbeddingBagOffsetsSum:3 EmbeddingBagPacked:15 EmbeddingBagPackedSum:3
    EmbeddingSegmentsSum:3 ExtractImagePatches:3 Eye:9 FakeConvert:13 GRN GRUCell:3 GRUSequence:5 GatherTree
    GridSample:9 GroupConvolutionBackpropData I420toBGR:8 I420toRGB:8 IDFT:7 IRDFT:9 ISTFT:16 Identity:16
    Inverse:14 LSTMCell:4 LSTMSequence:5 MatrixNms:8 MulticlassNms:9 Multinomial:13 NV12toBGR:8 NV12toRGB:8
    NonMaxSuppression:9 NonZero:3 PSROIPooling PriorBox:8 PriorBoxClustered Proposal:4 RDFT:9 RNNCell
    RNNSequence:5 ROIAlign:9 ROIPooling:2 RandomUniform:8 Range:4 RegionYolo ReorgYolo:2 Reverse
    ReverseSequence STFT:15 SearchSorted:15 SliceScatter:15 SpaceToBatch:2 StridedSlice Unique:10"""
)
