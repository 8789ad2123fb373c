"""Custom nodes through Intel's compiler: its merges, folds, reorderings and changes of precision."""

import numpy as np
import pytest

import blobkit as npu
from tests.compiling import random_graphs
from tests.compiling.helpers import assert_computes, tensor
from tests.kernels import elementwise

pytestmark = pytest.mark.usefixtures("offline")

SHAPE = (1, 16, 16, 16)
ADD_ONE, DOUBLE = elementwise("a + 1"), elementwise("2 * a")
ADD_ONE_F32 = elementwise("a + 1", ["f32"])
DIFFERENCE = elementwise("a - 2 * b", ["f16", "f16"])


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs(seed):
    random_graphs.check(seed)


@pytest.mark.parametrize(("seed", "chip"), [(1, "4000"), (2, "5010")])
def test_random_graphs_on_later_chips(seed, chip):
    random_graphs.check(seed, chip)


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_on_a_cube(seed):
    random_graphs.check(seed, shape=SHAPE)


def test_two_kernels_and_a_stock_node_on_one_input_and_one_carrier():
    x = tensor("x", SHAPE)
    outputs = [npu.custom(x, source=source, carrier="Abs") for source in (ADD_ONE, DOUBLE)]
    assert_computes([x], [*outputs, npu.Abs(x)], lambda x: (x + 1, 2 * x, x))


def test_kernels_on_inputs_that_only_become_equal_in_the_compiler():
    x = tensor("x", SHAPE)
    outputs = [npu.custom(npu.Floor(x), source=source, carrier="Abs") for source in (ADD_ONE, DOUBLE)]
    assert_computes([x], outputs, lambda x: (x + 1, 2 * x))


@pytest.mark.parametrize("carrier", ["Abs", "Swish"])
def test_a_slice_after_a_kernel(carrier):
    x = tensor("x", SHAPE)
    y = npu.custom(x, source=ADD_ONE, carrier=carrier)
    assert_computes([x], [npu.Slice(y, [2], [6], [1], [1])], lambda x: x[:, 2:6] + 1)


def test_a_slice_after_a_kernel_leaves_its_indices_alone():
    x = tensor("x", (1, 16, 8, 8))
    y = npu.custom(x, source=elementwise("a + bk_index(args, i)"))
    positions = np.arange(1024).reshape(x.shape)
    assert_computes([x], [npu.Slice(y, [2], [6], [1], [2])], lambda x: (x + positions)[:, :, 2:6])


def test_a_carrier_that_would_be_fused_into_a_convolution():
    x = tensor("x", SHAPE)
    negated = npu.Convolution(x, npu.constant(-np.eye(16, dtype=np.float16)[:, :, None, None]))
    assert_computes([x], [npu.custom(negated, source=ADD_ONE, carrier="Relu")], lambda x: 1 - x)


@pytest.mark.parametrize("carrier", ["Maximum", "Power", "Divide", "Subtract"])
def test_a_carrier_that_a_constant_would_turn_into_another_operation(carrier):
    x = tensor("x", (16, 128))
    y = npu.custom(x, npu.constant(np.full((1, 1), 2, np.float16)), source=DIFFERENCE, carrier=carrier)
    assert_computes([x], [y], lambda x: x - 4)


def test_a_divide_carrier_whose_divisor_the_compiler_would_clamp():
    x = tensor("x", (16, 64))
    negative = npu.custom(x, source=elementwise("-a"))
    assert_computes([x], [npu.custom(x, negative, source=DIFFERENCE, carrier="Divide")], lambda x: 3 * x)
    with pytest.warns(npu.BlobkitWarning, match="negative values"):
        npu.prepare(npu.Graph([x], [x / negative]), compiler="offline")


def test_a_kernel_on_constants_alone_is_never_folded(without_external_kernels):
    x = tensor("x", (4,))
    folded = npu.custom(npu.constant(np.ones(4, np.float16)), source=ADD_ONE, name="k")
    with pytest.raises(npu.UnsupportedError, match=r"custom node 'k'.*would fold a carrier"):
        npu.compile(npu.Graph([x], [x + folded]), compiler="offline")


def test_fp32_survives_the_moves_between_and_after_kernels():
    x = tensor("x", SHAPE, "f32")
    moved = npu.Transpose(npu.Reshape(npu.custom(x, source=ADD_ONE_F32), [64, 64]), [1, 0])
    y = npu.Slice(npu.custom(moved, source=ADD_ONE_F32), [0], [8], [1], [0])
    assert_computes([x], [y], lambda x: x.reshape(64, 64).T[:8] + 2)


def test_an_fp32_node_that_became_fp16_is_an_error(monkeypatch, without_external_kernels):
    monkeypatch.setattr("blobkit.compiling.intel.keeping_precision", lambda config, *_: dict(config))
    monkeypatch.setattr("blobkit.compiling.candidates._single_operations", lambda *_: ())
    monkeypatch.setattr("blobkit.compiling.candidates._row_carriers", lambda *_: [])
    x = tensor("x", (16, 128), "f32")
    graph = npu.Graph([x], [npu.custom(x, source=ADD_ONE_F32, carrier="Abs", name="k")])
    prepared = npu.prepare(graph, compiler="offline")
    assert prepared.mappings[0].status == "explicit-required"
    with pytest.raises(npu.CompileError, match=r"'k' has no .* runs as \(f16\) -> f16, not \(f32\) -> f32"):
        prepared.build()


def test_conversion_groups_in_a_connected_mixed_precision_graph():
    x = tensor("x", (1, 32), "f32")
    wide = npu.custom(x, source=ADD_ONE_F32, carrier="Abs")
    narrow = npu.custom(
        wide, source=elementwise("2 * a", ["f32"], "f16"), carrier="Convert", destination_type="f16"
    )
    y = npu.Convert(npu.custom(narrow, source=ADD_ONE), destination_type="f32")
    assert_computes([x], [y], lambda x: np.floor(2 * (x + 1)) + 1)


def test_a_carrier_keeps_its_attributes_for_the_kernel():
    x = tensor("x", (1, 64))
    y = npu.custom(
        x, source=elementwise("a * *(const float *)bk_attributes(args, 2)"), carrier="Elu", alpha=3.0
    )
    assert_computes([x], [y], lambda x: 3 * x)


def test_a_compiler_with_narrow_descriptors(earlier_release):
    x = tensor("x", (33, 65), "f32")
    y = npu.custom(x, source=elementwise("a + bk_index(args, i)", ["f32"]))
    positions = np.arange(33 * 65).reshape(x.shape)
    program = assert_computes([x], [y], lambda x: x + positions, openvino=earlier_release)
    assert program.blob.descriptor_size == 0x24


def test_a_stock_kernel_may_skip_the_padding_of_its_rows():
    x, values = tensor("x", (3, 7, 37)), np.zeros((3, 7, 37), np.float16)
    program = npu.compile(npu.Graph([x], [npu.LogSoftmax(x, axis=2)]), compiler="offline", backend="emulator")
    np.testing.assert_allclose(program.run_one(values), -np.log(37), rtol=2e-3)


ROW, COLUMN, GRID, ONE, LINE = (1, 8), (4, 1), (4, 8), (1, 1), (1, 32)
RECIPES = [
    *(("Abs", dtype, [shape], {}) for dtype in ("f16", "f32") for shape in (LINE, (1, 2048), GRID)),
    *(("Abs", dtype, [LINE], {}) for dtype in ("i32", "i16", "i8")),
    *(("Maximum", "f16", shapes, {}) for shapes in ([LINE, LINE], [LINE, ONE], [GRID, ROW])),
    ("Maximum", "i16", [LINE, LINE], {}),
    ("Minimum", "i32", [LINE, LINE], {}),
    *(("Subtract", dtype, [LINE, LINE], {}) for dtype in ("f32", "u16", "u32", "i8")),
    *(("Subtract", dtype, [GRID, ROW], {}) for dtype in ("f32", "u16", "u32")),
    *(
        ("Subtract", dtype, shapes, {})
        for dtype in ("f16", "f32", "u16", "u32")
        for shapes in ([ONE, LINE], [COLUMN, GRID], [GRID, COLUMN])
    ),
    *(("Subtract", dtype, [LINE, ONE], {}) for dtype in ("u16", "u32")),
    ("FakeQuantize", "f16", [(1, 16)] * 5, {"levels": 256}),
    *(
        ("FakeQuantize", "f16", [data] * whole + [other] * (5 - whole), {"levels": 16})
        for data, other in ((LINE, ONE), (GRID, COLUMN))
        for whole in (1, 2)
    ),
]


@pytest.mark.parametrize(("carrier", "dtype", "shapes", "attributes"), RECIPES, ids=str)
def test_npunlocks_carrier_recipes(carrier, dtype, shapes, attributes):
    inputs = [tensor(f"x{k}", shape, dtype) for k, shape in enumerate(shapes)]
    terms = " + ".join(f"{k + 2} * {'abcde'[k]}" for k in range(len(shapes)))
    y = npu.custom(*inputs, source=elementwise(terms, [dtype] * len(shapes)), carrier=carrier, **attributes)
    assert_computes(inputs, [y], lambda *xs: sum((k + 2) * x for k, x in enumerate(xs)))
    assert (
        npu.prepare(npu.Graph(inputs, [y]), compiler="offline").mappings[0].reason.endswith(f"as {carrier}")
    )


@pytest.mark.parametrize(("source", "target"), [("f32", "f16"), ("f16", "f32"), ("u8", "f32")])
def test_npunlocks_conversion_recipes(source, target):
    x = tensor("x", LINE, source)
    y = npu.custom(
        x, source=elementwise("3 * a", [source], target), carrier="Convert", destination_type=target
    )
    assert_computes([x], [y], lambda x: 3 * x)
