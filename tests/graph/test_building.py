import dataclasses
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import blobkit.graph as g
from blobkit._base.errors import InputError
from tests.graph.helpers import tensor, to_openvino


def layers(graph):
    return ElementTree.fromstring(g.serialize_ir(graph).xml).findall("layers/layer")


def test_specs_are_normalised_frozen_values():
    spec = g.TensorSpec([np.int64(2), 3], "Float16")
    assert spec == g.TensorSpec((2, 3), np.float16) == g.TensorSpec((2, 3), "f16")
    assert g.TensorSpec((), "bool").dtype == "boolean"
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.dtype = "f32"


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((0,), "f16"),
        ((-1,), "f16"),
        ((True,), "f16"),
        ((None,), "f16"),
        (3, "f16"),
        ((2.0,), "f16"),
        ((1,), "bf16"),
        ((1,), None),
    ],
)
def test_bad_specs_are_value_errors(shape, dtype):
    with pytest.raises(ValueError, match="is not a"):
        g.input("x", shape=shape, dtype=dtype)


def test_a_constant_is_a_snapshot_and_is_stored_once():
    array, x = np.arange(3, dtype=np.int8), tensor(3, dtype="i8")
    weights = g.constant(array)
    array[:] = 0
    assert g.serialize_ir(g.Graph([x], [x * weights + weights])).weights == b"\0\1\2"


def test_nodes_are_in_post_order_and_outputs_are_named():
    a, b = tensor(4, name="a"), tensor(4, name="b")
    left = g.op("Exp", b, _name="twin")
    total = left + g.op("Abs", a) * left
    parts = g.op("Split", total, 0, num_splits=2, _name="parts")
    graph = g.Graph([a, b], [total, *parts, left, g.op("Sin", a, _name="twin")])
    order = "Parameter Exp Parameter Abs Multiply Add Const Split Sin"
    assert [node.op for node in graph.nodes] == order.split()
    assert graph.output_names == ("Result_0", "parts.0", "parts.1", "twin", "twin_2")
    assert [layer.get("name") for layer in layers(graph)][:4] == ["a", "b", "twin", "Abs_3"]


def test_graph_mistakes_are_value_errors():
    a, b = tensor(4, name="a"), tensor(4, name="b")
    for inputs, outputs, message in [
        ([], [a], "no inputs"),
        ([a], [], "no outputs"),
        ([a, a], [-a], "duplicate input 'a'"),
        ([a, tensor(4, name="a")], [-a], "duplicate input 'a'"),
        ([a, b], [-a], "unused input 'b'"),
        ([a], [a + b], "undeclared input 'b'"),
        ([-a], [a], "not a graph input"),
    ]:
        with pytest.raises(ValueError, match=message):
            g.Graph(inputs, outputs)


def test_depth_is_not_limited_by_recursion():
    y = x = tensor(1)
    for _ in range(5000):
        y = g.op("Abs", y)
    graph = g.Graph([x], [y]).rewritten(lambda node, inputs: [g.op("Exp", *inputs)])
    assert g.serialize_ir(graph).xml.count(b'"Exp"') == 5000


def test_names_stay_text_and_layer_names_are_unique(core):
    odd = "a,b <&\"'> é"
    x = tensor(2, name=odd)
    y = g.op(
        "Abs", g.op("Abs", g.op("Abs", g.op("Abs", x, _name="n"), _name="n"), _name="n_2"), _name="Result_0"
    )
    graph = g.Graph([x], [y], name=odd)
    assert [layer.get("name") for layer in layers(graph)] == [
        odd,
        "n",
        "n_3",
        "n_2",
        "Result_0",
        "Result_0_2",
    ]
    model = to_openvino(core, graph)
    assert (model.get_friendly_name(), model.input().names, model.output().names) == (
        odd,
        {odd},
        {"Result_0"},
    )
    with pytest.raises(InputError, match="control characters"):
        tensor(2, name="a\0")


def test_unknown_operations():
    x = tensor(2)
    with pytest.raises(AttributeError, match="Did you mean 'Softmax'"):
        g.factory("SoftMax")
    with pytest.raises(ValueError, match="Did you mean 'Sigmoid'"):
        g.op("Sigmiod", x)
    first, _ = g.op("Novel", x, on=True, sizes=[1, 2], _outputs=[((3,), "i8"), x.spec], _opset=17)
    layer = layers(g.Graph([x], [first]))[1]
    assert (layer.get("version"), layer.find("data").attrib) == ("opset17", {"on": "true", "sizes": "1,2"})
    assert [port.get("id") for port in layer.iter("port")] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"_nmae": "n"}, TypeError),
        ({"_shape": (2,)}, ValueError),
        ({"_outputs": [((2,), "f32")], "_shape": (2,), "_dtype": "f32"}, ValueError),
        ({"_outputs": []}, ValueError),
    ],
)
def test_bad_metadata(keywords, error):
    with pytest.raises(error):
        g.op("Abs", tensor(2), **keywords)


def test_custom_only_records_the_request():
    x, kernel = tensor(4, 8), object()
    node = g.custom(
        x, source="absent.c", scope="row", scalars={"n": np.int32(3), "eps": 0.5}, name="k"
    ).producer
    assert (node.name, node.op, node.custom.carrier, node.custom.scope) == ("k", "Custom", None, "row")
    assert node.custom.source == Path("absent.c").absolute()
    assert [(name, type(value)) for name, value in node.custom.scalars.items()] == [
        ("n", int),
        ("eps", float),
    ]
    request = g.custom(x, kernel=kernel, carrier="Abs", _patch_targets=[kernel]).producer.custom
    assert (request.kernel, request.patch_targets, request.source) == (kernel, (kernel,), None)


def test_custom_output_defaults():
    x, column = tensor(4, 8, dtype="f16"), tensor(4, 1, dtype="f16", name="c")
    assert g.custom(column, x, carrier="Subtract").spec == g.custom(column, x).spec == x.spec
    assert g.custom(x, tensor(3)).spec == x.spec
    assert g.custom(x, carrier="Convert", destination_type="f32").spec == g.TensorSpec((4, 8), "f32")
    assert g.custom(x, _shape=(2,)).spec == g.TensorSpec((2,), "f16")
    assert [one.spec for one in g.custom(x, _outputs=[x.spec, column.spec])] == [x.spec, column.spec]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"source": b"", "kernel": 1}, "both source and kernel"),
        ({"source": "void f() {\n}"}, "as bytes"),
        ({"scope": "column"}, "unknown scope"),
        ({"scalars": {"a-b": 1}}, "C identifier"),
        ({"scalars": {"a": "1"}}, "int or a float"),
        ({"carrier": "Abz"}, "Did you mean 'Abs'"),
        ({"carrier": "Maximum"}, "takes 2 inputs"),
        ({"name": "a", "_name": "b"}, "differ"),
        ({"alpha": 1}, "scalars="),
    ],
)
def test_custom_mistakes(keywords, message):
    with pytest.raises((InputError, TypeError), match=message):
        g.custom(tensor(2), **keywords)


def test_default_carriers_and_the_f32_mark():
    x = tensor(2)
    half = g.custom(g.custom(x), _dtype="f16")
    graph = g.Graph([x], [g.custom(*[g.custom(half, half)] * 5)])
    assert [(layer.get("type"), [child.tag for child in layer]) for layer in layers(graph)[1:-1]] == [
        ("Abs", ["rt_info", "input", "output"]),
        ("Convert", ["data", "input", "output"]),
        ("Maximum", ["data", "input", "output"]),
        ("FakeQuantize", ["data", "input", "output"]),
    ]
    assert g.serialize_ir(graph).custom_nodes == graph.nodes[1:]
    for y, message in [(g.custom(x, x, x), "3 inputs"), (g.custom(x, _shape=(1,)), "its carrier Abs gives")]:
        with pytest.raises(InputError, match=message):
            g.serialize_ir(g.Graph([x], [y]))


def test_rewriting_keeps_the_interface_and_what_is_untouched():
    x = tensor(2)
    before = g.op("Exp", x)
    after = g.custom(g.op("Abs", before, _name="old"), source=b"")
    graph = g.Graph([x], [after, after.producer.inputs[0]])
    new = graph.rewritten(lambda node, inputs: [g.op("Sin", *inputs)] if node.op == "Abs" else None)
    assert [node.op for node in new.nodes] == ["Parameter", "Exp", "Sin", "Custom"]
    assert (new.inputs, new.output_names) == (graph.inputs, ("Result_0", "old"))
    assert new.nodes[1] is before.producer
    assert new.nodes[3].custom is after.producer.custom
    with pytest.raises(InputError, match=r"'old' gives f32\[2\], but its replacement gives boolean\[2\]"):
        graph.rewritten(lambda node, inputs: [g.op("IsNaN", *inputs)] if node.op == "Abs" else None)
