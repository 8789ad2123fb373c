"""Shape rules and serialisation, judged by OpenVINO: it works every shape out again when it reads the IR."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blobkit.graph as g
from blobkit._base.errors import InputError
from tests.graph.helpers import on_cpu, tensor, to_openvino

X, IMAGE = "f32 4 6 8", "f32 1 8 9 11"


def cases(names, *operands, **attrs):
    return [(name, operands, attrs) for name in names.split()]


# An operand "dtype dims..." is a graph input; anything else becomes a constant.
CASES = [
    *cases("Abs Acos Acosh Asin Asinh Atan Atanh Ceiling Cos Cosh Elu Erf Exp Floor Gelu HSigmoid HSwish", X),
    *cases("IsFinite IsInf IsNaN Log LogSoftmax Mish Negative Relu Round ShapeOf Sigmoid Sign Sin Sinh", X),
    *cases("SoftPlus SoftSign Softmax Sqrt Swish Tan Tanh", X),
    *cases(
        "Add Divide FloorMod Maximum Minimum Mod Multiply Power SquaredDifference Subtract", X, "f32 2 1 6 1"
    ),
    *cases("Equal Greater GreaterEqual Less LessEqual NotEqual", "f32 6 1", X),
    *cases("BitwiseAnd BitwiseOr BitwiseXor BitwiseLeftShift BitwiseRightShift", "i32 3 1", "i32 4"),
    *cases("BitwiseNot", "u8 3"),
    *cases("LogicalAnd LogicalOr LogicalXor", "boolean 3 1", "boolean 4"),
    *cases("LogicalNot", "boolean 3"),
    *cases("ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum", X, [0, -1]),
    *cases("ReduceLogicalAnd ReduceLogicalOr", "boolean 3 4", 1, keep_dims=True),
    *cases("ReduceSum", X, [0, 1, 2]),
    *cases("Select", "boolean 6 1", X, 0.5),
    *cases("Clamp", X, min=-np.inf, max=1e-9),
    *cases("Swish PRelu", X, 0.5),
    *cases("HardSigmoid", X, 0.2, 0.5),
    *cases("Selu", X, [0.2], [0.5]),
    *cases("Convert", X, destination_type="Float16"),
    *cases("Convert", X, destination_type=np.bool_),
    *cases("ConvertLike", X, "u16 1"),
    *cases("FakeQuantize", X, "f32 6 1", 1, 0, 1),
    *cases("Softmax", X, axis=-1),
    *cases("CumSum", X, -1, reverse=True),
    *cases("MVN NormalizeL2", X, [-1]),
    *cases("LRN", IMAGE, [1], alpha=1e-4, beta=0.75, bias=1, size=3),
    *cases("BatchNormInference", IMAGE, *["f32 8"] * 4),
    *cases("GroupNormalization", IMAGE, "f32 8", "f32 8", num_groups=2),
    *cases("TopK", X, 3, axis=1),
    *cases("ScaledDotProductAttention", "f32 2 3 4", "f32 2 5 4", "f32 2 5 7"),
    *cases("MatMul", X, "f32 3 1 5 8", transpose_b=True),
    *cases("Convolution", IMAGE, "f32 4 8 3 3"),
    *cases("GroupConvolution", IMAGE, "f32 4 3 2 3 1", strides=2, pads_begin=(1, 0), pads_end=1),
    *cases("ConvolutionBackpropData", IMAGE, "f32 8 3 3 2", strides=2, pads_end=1, output_padding=(1, 0)),
    *cases("ConvolutionBackpropData", IMAGE, "f32 8 3 3 3", [18, 22], strides=2),
    *cases("MaxPool AvgPool", IMAGE, kernel=2, strides=2),
    *cases("AdaptiveAvgPool", IMAGE, [2, 3]),
    *cases("Concat", X, "f32 4 1 8", X, axis=-2),
    *cases("Transpose", X, [2, 0, 1]),
    *cases("Transpose Squeeze", "f32 1 2 1 3", []),
    *cases("Reshape", X, [0, -1, 2], special_zero=True),
    *cases("Reshape", "f32 1 1", []),
    *cases("Squeeze", "f32 1 2 1"),
    *cases("Squeeze Unsqueeze", "f32 1 2 1", [-1]),
    *cases("Unsqueeze", X, [4, 0]),
    *cases("Split", X, -1, num_splits=4),
    *cases("VariadicSplit", X, 1, [1, -1, 2]),
    *cases("Pad", "u8 2 3", [1, 2], [0, 2], 255),
    *cases("Pad", X, [1, 2, 0], [0, 2, 1], mode="reflect"),
    *cases("Slice", X, [1], [3], [1]),
    *cases("Gather", X, "i32 4 2 3", 2, batch_dims=1),
    *cases("Gather", X, 3, -1),
    *cases("GatherElements", X, "i32 4 2 8", axis=1),
    *cases("GatherND", X, "i32 4 5 1", batch_dims=1),
    *cases("ScatterNDUpdate", X, "i32 2 1", "f32 2 6 8"),
    *cases("ScatterElementsUpdate", X, "i32 1 2 3", "f32 1 2 3", 1),
    *cases("ScatterUpdate", X, "i32 2", "f32 4 2 8", 1),
    *cases("Tile", X, [2, 1, 1, 3]),
    *cases("Broadcast", "f32 6 1", [4, 6, 8]),
    *cases("Broadcast", "f32 6 1", [4, 1, 8], mode="bidirectional"),
    *cases("Roll", X, [1], [2]),
    *cases("ShuffleChannels", IMAGE, group=2),
    *cases("DepthToSpace SpaceToDepth", "f32 1 8 4 6", block_size=2),
    *cases("OneHot", "i32 3 2", 5, 1.0, 0.0, axis=1),
    *cases("Interpolate", IMAGE, [18, 22], [2, 3]),
]


def build(name, operands, attrs):
    inputs, arguments = [], []
    for operand in operands:
        if isinstance(operand, str):
            dtype, *dims = operand.split()
            operand = tensor(*map(int, dims), dtype=dtype, name=f"x{len(inputs)}")
            inputs.append(operand)
        arguments.append(operand)
    return g.Graph(inputs, g.factory(name)(*arguments, **attrs))


def assert_openvino_agrees(core, openvino, graph):
    actual = [(tuple(port.shape), port.element_type) for port in to_openvino(core, graph).outputs]
    assert actual == [(one.shape, getattr(openvino.Type, one.dtype)) for one in graph.outputs]


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_openvino_infers_the_same(core, openvino, case):
    assert_openvino_agrees(core, openvino, build(*case))


def test_every_rule_has_a_case():
    assert {case[0] for case in CASES} == {name for name, one in g.OPERATIONS.items() if one.rule}


def test_operations_without_a_rule_are_in_the_opset_that_is_listed(openvino):
    from openvino.utils.node_factory import NodeFactory

    for name, operation in g.OPERATIONS.items():
        if operation.rule is None:
            assert NodeFactory(operation.opset).create(name).get_type_info().name == name


def spec(dims):
    return " ".join(["f32", *map(str, dims)])


def agrees_unless_refused(core, openvino, name, operands, attrs):
    """OpenVINO gives the same shape, or else refuses it too or finds the result empty."""
    try:
        graph = build(name, operands, attrs)
    except InputError:
        unchecked = {**g.OPERATIONS[name].attributes, **attrs}
        inputs = [
            tensor(*map(int, one.split()[1:]), name=f"x{at}")
            for at, one in enumerate(operands)
            if type(one) is str
        ]
        constants = [g.constant(np.array(one, np.int64)) for one in operands[len(inputs) :]]
        node = g.Node(
            name,
            (*inputs, *constants),
            unchecked,
            (g.TensorSpec((1,), "f32"),),
            opset=g.OPERATIONS[name].opset,
        )
        try:
            shape = to_openvino(core, g.Graph(inputs, node.outputs)).output().shape
        except RuntimeError:
            return
        assert 0 in list(shape)
    else:
        assert_openvino_agrees(core, openvino, graph)


DIMS = st.lists(st.integers(1, 3), min_size=1, max_size=4)


def pair(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=150)
@given(DIMS, DIMS, st.booleans(), st.booleans())
def test_matmul(core, openvino, a, b, transpose_a, transpose_b):
    attrs = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    agrees_unless_refused(core, openvino, "MatMul", [spec(a), spec(b)], attrs)


@settings(max_examples=150)
@given(
    st.sampled_from(["Convolution", "MaxPool", "AvgPool"]),
    pair(1, 12),
    pair(2, 4),
    st.fixed_dictionaries(
        {
            "strides": pair(1, 3),
            "pads_begin": pair(0, 1),
            "pads_end": pair(0, 1),
            "auto_pad": st.sampled_from(["explicit", "valid", "same_upper", "same_lower"]),
        }
    ),
    pair(1, 2),
    st.sampled_from(["floor", "ceil"]),
)
def test_windows(core, openvino, name, size, window, attrs, dilations, rounding):
    data = spec([1, 2, *size])
    if name == "Convolution":
        operands, attrs = [data, spec([3, 2, *window])], {**attrs, "dilations": dilations}
    else:
        operands, attrs = [data], {**attrs, "kernel": window, "rounding_type": rounding}
    agrees_unless_refused(core, openvino, name, operands, attrs)


@given(st.integers(-9, 9), st.integers(-9, 9) | st.just(2**63 - 1), st.integers(-3, 3), st.integers(-3, 2))
def test_slice(core, openvino, start, stop, step, axis):
    agrees_unless_refused(core, openvino, "Slice", ["f32 5 7", [start], [stop], [step], [axis]], {})


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (("Add", [X, "f16 4 6 8"], {}), r"Add\(f32\[4,6,8\], f16\[4,6,8\]\): the data types differ"),
        (("Add", [X, "f32 5"], {}), "do not broadcast"),
        (("Add", [X, "f32 8"], {"auto_broadcast": "none"}), "shapes differ"),
        (("Add", [X], {}), "takes 2 inputs"),
        (("Add", ["u8 3", 0.5], {}), "does not fit u8"),
        (("Add", ["f16 3", 1e9], {}), "does not fit f16"),
        (("Add", [X, X], {"_shape": (3,), "_dtype": "f32"}), r"gives f32\[4,6,8\], not f32\[3\]"),
        (("Softmax", [X], {"axes": 1}), "Did you mean 'axis'"),
        (("Softmax", [X], {"axis": 3}), "out of range"),
        (("Clamp", [X], {"min": 0}), "needs the attribute max"),
        (("Reshape", [X, [5, -1]], {}), "do not fill"),
        (("Reshape", [X, [-1, -1]], {}), "only one size"),
        (("Reshape", [X, "i64 2"], {}), "(?s)not a constant.*_shape"),
        (("Split", [X, 1], {"num_splits": 4}), "equal parts"),
        (("VariadicSplit", [X, 1, [1, 2]], {}), "add up"),
        (("Transpose", [X, [0, 0, 1]], {}), "not an order"),
        (("Einsum", [X], {"equation": "abc->a"}), "no shape rule"),
    ],
)
def test_mistakes_are_named(case, message):
    with pytest.raises(InputError, match=message):
        build(*case)


def test_attributes_and_constants_mean_what_numpy_means(core):
    rng = np.random.default_rng(0)
    data, weights = rng.standard_normal((3, 4), np.float32), rng.standard_normal((4, 5), np.float32).T
    x = tensor(3, 4)
    y = g.op("MatMul", (1 - x) / 4 * np.float32(3), weights.astype(">f4"), transpose_b=True)
    y = g.op(
        "CumSum",
        g.op("Pad", g.op("Clamp", -y, min=-0.25, max=2), [0, 1], [1, 0], mode="edge"),
        1,
        reverse=True,
    )
    expected = np.pad(np.clip(-((1 - data) / 4 * 3 @ weights.T), -0.25, 2), [(0, 1), (1, 0)], "edge")
    (actual,) = on_cpu(core, g.Graph([x], [y]), [data])
    np.testing.assert_allclose(actual, np.cumsum(expected[:, ::-1], 1)[:, ::-1], atol=1e-5)


@pytest.mark.parametrize(("exclude_pad", "corner"), [(True, 1), (False, 0.25)])
def test_an_attribute_that_python_cannot_spell(core, exclude_pad, corner):
    x = tensor(1, 1, 2, 2)
    y = g.op("AvgPool", x, kernel=2, pads_begin=1, exclude_pad=exclude_pad)
    assert on_cpu(core, g.Graph([x], [y]), [np.ones(x.shape, np.float32)])[0][0, 0, 0, 0] == corner
