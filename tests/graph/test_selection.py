import numpy as np
import pytest

import blobkit.graph as g
from blobkit._base.errors import InputError
from blobkit.graph.selection import list_nodes, replace_with_custom, select
from tests.graph.helpers import on_cpu, tensor


def kernel(match, inputs):
    return g.custom(*inputs, source=b"", name=match.name, _outputs=match.output_specs)


@pytest.fixture
def graph():
    """Two blocks of (exp(x + bias) * x), negated. The bias is a compressed constant."""
    y = x = tensor(2, 4)
    for block in "ab":
        bias = g.op("Convert", np.ones(4, np.float16), destination_type="f32")
        grown = g.op("Exp", g.op("Add", y, bias, _name=f"{block}/add"), _name=f"{block}/exp[0]")
        y = g.op("Negative", g.op("Multiply", grown, y, _name=f"{block}/mul"), _name=f"{block}/up..down")
    return g.Graph([x], [y])


def names(graph, selector):
    return [[node.name for node in match.nodes] for match in select(graph, selector)]


def test_the_listing_leaves_out_what_is_constant(graph):
    listed = [(node.name, node.op, len(node.inputs)) for node in list_nodes(graph)]
    assert listed[:3] == [("a/add", "Add", 1), ("a/exp[0]", "Exp", 1), ("a/mul", "Multiply", 2)]
    assert len(listed) == 8


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("b/exp[0]", [["b/exp[0]"]]),
        ("a/up..down", [["a/up..down"]]),
        ("*/mul", [["a/mul"], ["b/mul"]]),
        ("type:add", [["a/add"], ["b/add"]]),
        ("*/add..type:Multiply", [["a/add", "a/exp[0]", "a/mul"], ["b/add", "b/exp[0]", "b/mul"]]),
        ("*/add..b/exp*", [["b/add", "b/exp[0]"]]),
        ("a/add..type:Exp", [["a/add", "a/exp[0]"]]),
        ("a/mul..a/mul", [["a/mul"]]),
    ],
)
def test_selectors(graph, selector, expected):
    assert names(graph, selector) == expected


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("a/mull", "Did you mean 'a/mul'"),
        ("Exp", "Did you mean 'type:Exp'"),
        ("type:Gelu", "The graph has: Add, Exp, Multiply, Negative"),
        ("a/add..nothing", "no node matches 'nothing'"),
        ("b/mul..a/add", "no path leads"),
        ("a/mul..b/add", "'a/up..down', inside it, is also used by node 'b/mul'"),
        (["*/add..*/mul", "type:Exp"], "selected twice"),
    ],
)
def test_refusals(graph, selector, message):
    with pytest.raises(InputError, match=message):
        replace_with_custom(graph, selector, kernel)


def test_a_chain_cannot_swallow_an_output(graph):
    inner = select(graph, "a/add")[0].nodes[0].outputs[0]
    with pytest.raises(InputError, match="also used by the graph's outputs"):
        replace_with_custom(g.Graph(graph.inputs, [*graph.outputs, inner]), "a/add..a/mul", kernel)


def test_a_chain_becomes_one_node_on_its_varying_inputs(graph):
    new = replace_with_custom(graph, "*/add..*/mul", kernel)
    assert [(node.op, len(node.inputs)) for node in new.nodes[1:]] == [("Custom", 1), ("Negative", 1)] * 2
    assert [node.name for node in new.custom_nodes] == ["a/mul", "b/mul"]


def test_a_faithful_replacement_computes_the_same(core, graph):
    def same(match, inputs):
        return g.op("Exp", inputs[0] + match.constants[0]) * inputs[0]

    data = np.linspace(-1, 1, 8, dtype=np.float32).reshape(2, 4)
    new = replace_with_custom(graph, select(graph, "*/add..*/mul"), same)
    assert "a/add" not in new.layer_names.values()
    np.testing.assert_allclose(on_cpu(core, new, [data]), on_cpu(core, graph, [data]), rtol=1e-6)


def erf(x):
    return g.op("Erf", x)


SPELLINGS = {
    "op": ("Gelu", 1, lambda x: g.op("Gelu", x)),
    "divided": ("Gelu", 5, lambda x: x * (erf(x / 2**0.5) + 1) * 0.5),
    "half first": ("Gelu", 5, lambda x: (0.5 * x) * (1 + erf(x * 0.5**0.5))),
    "tanh": (
        "Gelu",
        8,
        lambda x: 0.5 * x * (1 + g.op("Tanh", 0.79788 * (x + 0.044715 * g.op("Power", x, 3)))),
    ),
    "silu": ("Swish", 2, lambda x: x * g.op("Sigmoid", x)),
    "wrong scale": ("Gelu", 0, lambda x: x * (erf(x / 1.5) + 1) * 0.5),
    "no half": ("Gelu", 0, lambda x: x * (erf(x / 2**0.5) + 1)),
    "gated by another": ("Swish", 0, lambda x: g.op("Abs", x) * g.op("Sigmoid", x)),
}


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_idioms_are_found_by_their_values(spelling, dtype):
    idiom, size, spell = SPELLINGS[spelling]
    x = tensor(2, 4, dtype=dtype)
    source = x * 2 + 1
    graph = g.Graph([x], [spell(source) * 3 + source])
    if size:
        (match,) = select(graph, f"type:{idiom}")
        assert (len(match.nodes), match.inputs) == (size, (source,))
    else:
        with pytest.raises(InputError, match="no node matches"):
            select(graph, f"type:{idiom}")
