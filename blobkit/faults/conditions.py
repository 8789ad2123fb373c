"""When a node meets a fault. Each condition is as narrow as the evidence allows."""

from __future__ import annotations

import math
from collections.abc import Callable

from blobkit.faults.entries import Site
from blobkit.graph import Node, Tensor

_CONVOLUTIONS = ("Convolution", "GroupConvolution")
_PASSING = ("Add", "Convert", "Multiply", "Reshape", "Subtract")  # a bias, a scale or a zero point
_QUANTISED_READERS = (*_CONVOLUTIONS, "ConvolutionBackpropData", "MatMul")
# Norms, sums and counts. A warning for each of those would bury the ones that matter.
_SELDOM_NEGATIVE = (
    *("Abs", "Clamp", "Exp", "Maximum", "Power", "Relu", "Sigmoid", "SoftPlus", "Sqrt"),
    *("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum"),
)
_MAKING_INDICES = ("Abs", "Clamp", "NonZero", "Range", "ReduceSum", "TopK")  # ArgMax is a TopK
_LSTM_STEP = 8  # hidden units
_LONG_ATTENTION = 384  # keys; the fewest that the fault was seen with


def of_type(*dtypes: str) -> Callable[[Site], bool]:
    return lambda site: site.data.dtype in dtypes


def is_kept_in_fp32(site: Site) -> bool:
    name = site.node.op.lower().replace("squareddifference", "squareddiff")
    return site.data.dtype == "f32" and name in site.kept_in_fp32


def negates_a_cube(site: Site) -> bool:
    shape = site.data.shape
    beside = (site.data.producer, *site.users(), *site.users(site.data))
    is_on_dpu = any(node.op in (*_CONVOLUTIONS, "Relu", "ReLU", "Clamp") for node in beside)
    return len(shape) == 4 and shape[1] == shape[3] and shape[1] % 16 == 0 and is_on_dpu


def resizes_to_fp32(site: Site) -> bool:
    is_output = site.result in site.graph.outputs and site.result.dtype == "f32"
    is_widened = any(
        (task.inputs[0].dtype, task.outputs[0].dtype) == ("f16", "f32")
        for task in site.calls_of("interpolate")
    )
    is_usual = is_bilinear(site) and site.data.shape[1] % 16 != 0
    return is_output and (is_widened or is_usual)


def resizes_a_convolution(site: Site) -> bool:
    is_fourfold = site.result.shape[-1] == 4 * site.data.shape[-1]
    is_output = site.result in site.graph.outputs
    return is_bilinear(site) and is_fourfold and is_output and source_of(site.data).op in _CONVOLUTIONS


def is_long_attention(site: Site) -> bool:
    scores = site.data.producer
    is_unmasked = scores.op != "Add" and source_of(site.data).op == "MatMul"
    is_attention = is_unmasked and any(node.op == "MatMul" for node in site.users())
    return is_attention and site.data.shape[-1] >= _LONG_ATTENTION


def follows_an_average_pool(site: Site) -> bool:
    return site.data.producer.op == "AvgPool" and site.node.inputs[1].spec.element_count == 1


def has_one_padded_corner(site: Site) -> bool:
    geometry = [site.numbers(key) for key in ("kernel", "strides", "pads_begin")]
    is_even = all(length % 2 == 0 for length in site.data.shape[2:])
    excludes_padding = site.node.attrs.get("exclude-pad") == "true"
    return geometry == [(3, 3), (2, 2), (1, 1)] and is_even and excludes_padding


def has_a_wide_border(site: Site) -> bool:
    return site.node.attrs.get("exclude-pad") == "true" and 2 in site.numbers("pads_begin")


def exceeds_its_reach(site: Site) -> bool:
    kernel = site.node.inputs[1].shape[2:]
    axes = zip(site.data.shape[2:], kernel, site.numbers("strides"), site.numbers("dilations"), strict=True)
    reach = [(length - 1) * stride + (size - 1) * dilation + 1 for length, size, stride, dilation in axes]
    is_beyond = any(length > most for length, most in zip(site.result.shape[2:], reach, strict=True))
    return is_beyond and not any(site.numbers("output_padding"))


def shrinks_with_aligned_corners(site: Site) -> bool:
    is_aligned = site.node.attrs.get("coordinate_transformation_mode") == "align_corners"
    return is_bilinear(site) and is_aligned and site.result.shape[-1] < site.data.shape[-1]


def has_negative_indices(site: Site) -> bool:
    indices = site.node.inputs[1].producer.value
    return indices is not None and bool((indices < 0).any())


def gathers_by_any_index(site: Site) -> bool:
    """Nobody counts an embedding's rows from the end, so a constant table is left out."""
    indices = site.node.inputs[1]
    is_open = all(one.producer in site.graph.varying_nodes for one in (site.data, indices))
    return is_open and indices.dtype.startswith("i") and source_of(indices).op not in _MAKING_INDICES


def rounds_a_quotient_down(site: Site) -> bool:
    return site.data.dtype.startswith("i") and site.node.attrs.get("m_pythondiv") == "true"


def shifts_by_any_count(site: Site) -> bool:
    is_shift = any(origin.op == "BitShift" for origin in site.node.origins)
    return is_shift and site.data.dtype.startswith("i")


def deforms_on_several_tiles(site: Site) -> bool:
    """Whether the first tile computes only a part of each plane."""
    first_tile = (task for task in site.calls_of("deformable_convolution") if task.tile == 0)
    own = (task for task in first_tile if task.inputs[0].shape == site.data.shape)
    parts = {task.parameters.attributes: math.prod(task.outputs[0].shape[2:]) for task in own}
    return 0 < sum(parts.values()) < math.prod(site.result.shape[2:])


def has_odd_hidden_units(site: Site) -> bool:
    (units,) = site.numbers("hidden_size")
    is_served = units % _LSTM_STEP == 0 and units > _LSTM_STEP
    return not is_served and any(
        task.outputs[0].shape[-1] == units for task in site.calls_of("lstm_sequence")
    )


def makes_booleans_of_floats(site: Site) -> bool:
    return site.result.dtype == "boolean" and site.data.dtype.startswith("f")


def looks_for_one_sign(site: Site) -> bool:
    return site.node.attrs.get("detect_negative") != site.node.attrs.get("detect_positive")


def is_last_quantiser(site: Site) -> bool:
    """Its result reaches the model's outputs, and no operation with weights."""
    if source_of(site.data).op not in _QUANTISED_READERS:
        return False
    reached = [site.result]
    for tensor in reached:
        if any(node.op not in _PASSING for node in site.users(tensor)):
            return False
        reached += [node.outputs[0] for node in site.users(tensor)]
    return any(tensor.dtype.startswith("f") for tensor in reached if tensor in site.graph.outputs)


def has_one_weight_a_scale(site: Site) -> bool:
    weights = site.node.inputs[1]
    is_scaled = weights.producer.op == "Multiply" and source_of(weights).outputs[0].dtype == "i8"
    return is_scaled and weights.spec.element_count == weights.shape[0] > 1


def adds_in_fp8(site: Site) -> bool:
    has_fp8_input = any(source_of(one).op == "FakeConvert" for one in site.node.inputs)
    scaled = (after for node in site.users() if node.op == "Divide" for after in site.users(node.outputs[0]))
    return has_fp8_input and any(node.op == "FakeConvert" for node in (*site.users(), *scaled))


def has_a_signed_divisor(site: Site) -> bool:
    divisor = site.node.inputs[1]
    source = divisor.producer
    if not divisor.dtype.startswith("f") or source not in site.graph.varying_nodes or not source.inputs:
        return False
    while source.op in (*_PASSING, "Broadcast", "Squeeze", "Unsqueeze") and source.op != "Subtract":
        varying = (one.producer for one in source.inputs if one.producer in site.graph.varying_nodes)
        source = next(varying)
    return len(site.users(divisor)) == 1 and source.op not in _SELDOM_NEGATIVE


def passes_i64_through(site: Site) -> bool:
    is_given_out = any(one in site.graph.outputs for one in site.node.outputs)
    return site.data.dtype == "i64" and site.data in site.graph.inputs and is_given_out


def is_bilinear(site: Site) -> bool:
    return str(site.node.attrs.get("mode")).startswith("linear") and len(site.data.shape) == 4


def source_of(tensor: Tensor) -> Node:
    """The producer, looking through biases, scales and conversions."""
    node = tensor.producer
    while node.op in _PASSING:
        node = node.inputs[0].producer
    return node
