"""Reading ONNX: stand-ins, their sizes, functions, external data, and selecting in the model's terms."""

import pickle

import numpy as np
import pytest

import blobkit as npu
from blobkit.graph.selection import select
from tests.graph.helpers import on_cpu
from tests.onnx_models import onnx, ramp, write_model

FLOAT = onnx.TensorProto.FLOAT


@pytest.fixture
def read(tmp_path):
    def run(text, shapes=None, outputs=None, **keywords):
        return npu.read_model(write_model(tmp_path / "m.onnx", text, **keywords), shapes, outputs)

    return run


def gives(graph, selector):
    return [[str(spec) for spec in match.output_specs] for match in select(graph, selector)]


AROUND = "g (float[N,8] x) => (float[?,?] y) { a = Relu(x) [op] b = my.Op(a) y = Neg(b) }"


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        (None, None, "f32[4,8]"),
        (None, ["f16[2,3]"], "f16[2,3]"),
        (None, [((5,), "i32")], "i32[5]"),
        (None, ["f16"], "f16[4,8]"),
        (None, "2x3", "f32[2,3]"),
        ([3, 5], None, "f32[3,5]"),
        (["N", 3, "2*N + 1"], None, "f32[4,3,9]"),
        ([None, 3], None, "f32[4,3]"),
        (["found", 2, 3], 100, "f32[100,2,3]"),
    ],
)
def test_outputs_come_from_the_model_then_the_user_then_the_input(read, declared, given, expected):
    value_info = [("b", FLOAT, declared)] if declared else []
    graph = read(AROUND, {"x": (4, 8)}, given and {"type:Op": given}, value_info=value_info)
    assert gives(graph, "op") == [[expected]]
    assert str(graph.outputs[0].spec) == expected


def test_the_model_overrules_the_user_aloud(read):
    with pytest.warns(npu.BlobkitWarning, match=r"makes 'b' f32\[3,5\]"):
        graph = read(AROUND, {"x": (4, 8)}, {"op": ["f32[2]"]}, value_info=[("b", FLOAT, [3, 5])])
    assert gives(graph, "op") == [["f32[3,5]"]]


def test_declared_lengths_follow_an_input_that_the_user_resizes(read):
    graph = read("g (float[1,8] x) => (float[1,3] y) { y = my.Op(x) }", {"x": (6, 8)})
    assert graph.outputs[0].shape == (6, 3)


def test_onnx_sizes_its_own_operators(read):
    graph = read("g (float[5,3,3] x) => (float[?] y) { d = Det(x) y = Neg(d) }")
    assert (gives(graph, "type:Det"), npu.list_nodes(graph)[0].problem) == (
        [["f32[5]"]],
        "OpenVINO does not know this operator",
    )


def test_a_size_that_depends_on_the_data_needs_a_capacity(read):
    text = "g (float[4,8] x) => (int64[?,2] y) { at = NonZero(x) y = Transpose(at) }"
    with pytest.raises(npu.InputError, match=r"type:NonZero=K\.c,capacity=N"):
        npu.replace_nodes(read(text), "type:NonZero", b"")
    assert read(text, outputs={"type:NonZero": 20}).outputs[0].shape == (20, 2)


def test_one_error_lists_every_node_with_its_selector(read):
    graph = read("""g (float[4,8] x) => (float[4,8] y, int64[2,?] at, float[4,8] z) {
        [one] a = my.First(x)  [two] b = my.First(a)  [fine] c = Softmax(b)  y = my.Second(c)
        at = NonZero(y)  [bad] z = Softmax <axis = 5> (x) }""")
    with pytest.raises(npu.UnhandledNodes) as caught:
        npu.compile(graph)
    listed = {
        node.name: (node.selector, node.needs) for node in pickle.loads(pickle.dumps(caught.value)).nodes
    }
    assert listed == {
        "one": ("type:First", None),
        "two": ("type:First", None),
        "y": ("type:Second", None),
        "at": ("type:NonZero", "capacity=N"),
        "bad": ("bad", None),
    }
    assert "--custom type:First=K.c   for 'one', 'two' (my.First)" in str(caught.value)


def test_a_wrong_guess_is_named_as_the_likely_cause(read):
    text = "g (float[4,8] x) => (float[4,2] y) { [op] a = my.Op(x) y = MatMul(a, w) }"
    with pytest.raises(npu.UnhandledNodes, match=r"does not say what 'op' gives.*output="):
        npu.serialize_ir(read(text, w=ramp(3, 2)))
    assert [node.problem for node in npu.list_nodes(read(text, None, {"op": "4x3"}, w=ramp(3, 2)))][1] is None


def test_a_node_that_no_output_needs_is_left_out(read):
    graph = read("g (float[4] x) => (float[4] y) { unused = my.Op(x) y = Neg(x) }")
    assert [node.op for node in npu.list_nodes(graph)] == ["Neg"]


FUNCTIONS = """g (float[2,4] x) => (float[2,4] y) {
        [first] a = my.Block <k = 0.25> (x) [second] y = my.Block(a) }
    <domain: "my", opset_import: ["": 21, "my": 1]>
    Block <k: float = 0.5> (v) => (w) {
        [leak] t = my.Leak <slope: float = @k> (v) [sum] w = Add(t, v) }
    <domain: "my", opset_import: ["": 21]>
    Leak <slope> (v) => (w) { w = LeakyRelu <alpha: float = @slope> (v) }"""


def test_local_functions_are_spelled_out_and_can_be_selected_at_any_depth(read, core):
    graph = read(FUNCTIONS)
    expected = x = ramp(2, 4)
    for slope in (0.25, 0.5):
        expected = np.where(expected < 0, slope * expected, expected) + expected
    np.testing.assert_allclose(on_cpu(core, graph, [x])[0], expected, rtol=1e-6)
    assert [(m.name, m.attributes) for m in select(graph, "type:Block")] == [
        ("first", {"k": 0.25}),
        ("second", {"k": 0.5}),
    ]
    assert [match.name for match in select(graph, "type:my.Leak")] == ["first/leak", "second/leak"]
    assert [origin.op for origin in select(graph, "first/leak")[0].origins] == ["Block", "Leak", "LeakyRelu"]
    replaced = npu.replace_nodes(graph, "type:Block", b"")
    assert [node.op for node in replaced.nodes] == ["Parameter", "Custom", "Custom"]


def test_a_function_that_calls_itself_is_refused(read):
    with pytest.raises(npu.UnsupportedError, match="calls itself"):
        read("""g (float[2] x) => (float[2] y) { y = my.F(x) }
            <domain: "my", opset_import: ["my": 1]> F (v) => (w) { w = my.F(v) }""")


def test_a_branch_that_holds_an_unknown_node_becomes_one_stand_in(read):
    graph = read("""g (bool c, float[4] x) => (float[4] y) { a = Relu(x) y = If(c) <
        then_branch = t () => (float[4] p) { p = my.Op(a) },
        else_branch = e () => (float[4] q) { q = Neg(a) }> }""")
    (match,) = select(graph, "type:If")
    assert (match.stand_ins != [], [tensor.name for tensor in match.inputs]) == (True, ["c", "a"])


NORM = """g (float[4,8] x) => (float[4,8] y, float[4,1] mean) {
    [scale] a = Mul(x, gain) [norm] y, mean = LayerNormalization <epsilon = 0.001> (a, gain, bias) }"""


def test_a_node_is_selected_whole_with_its_own_operands(read):
    graph = read(NORM, gain=ramp(8), bias=2 * ramp(8))
    assert [(node.name, node.op) for node in npu.list_nodes(graph)] == [
        ("scale", "Mul"),
        ("norm", "LayerNormalization"),
    ]
    for selector in ("norm", "y", "n*", "type:LayerNormalization", "type:layernorm"):
        (match,) = select(graph, selector)
        assert [tensor.name for tensor in match.operands] == ["a", "gain", "bias"]
        assert list(map(str, match.output_specs)) == ["f32[4,8]", "f32[4,1]"]
    assert [match.name for match in select(graph, "type:Mul")] == ["scale"]
    assert len(select(graph, "type:Multiply")) == 2  # OpenVINO's name still works


def test_every_node_keeps_its_origin_and_tensors_their_names(read):
    graph = npu.replace_nodes(read(NORM, gain=ramp(8), bias=ramp(8)), "scale", b"", dtype="f16")
    varying = [node for node in graph.nodes if node in graph.varying_nodes and node.inputs]
    assert {node.origins[-1].name for node in varying} == {"scale", "norm"}
    assert [origin.name for origin in graph.custom_nodes[0].origins] == ["scale"]
    assert str(graph.named_tensors["a"].spec) == "f32[4,8]"
    assert select(graph, "norm")[0].inputs == (graph.named_tensors["a"],)


SPELLED = {
    "RMSNorm": """s = Pow(a, two) m = ReduceMean(s, last) e = Add(m, eps) r = Sqrt(e) i = Div(one, r)
        n = Mul(a, i) y = Mul(gain, n)""",
    "LayerNormalization": """m = ReduceMean(a, last) c = Sub(a, m) s = Mul(c, c) v = ReduceMean(s, last)
        e = Add(v, eps) r = Sqrt(e) n = Div(c, r) g = Mul(n, gain) y = Add(g, bias)""",
    "Softmax": "m = ReduceMax(a, last) c = Sub(a, m) e = Exp(c) t = ReduceSum(e, last) y = Div(e, t)",
}


@pytest.mark.parametrize(("idiom", "operands"), [("RMSNorm", 2), ("LayerNormalization", 3), ("Softmax", 1)])
@pytest.mark.parametrize("axis", [-1, 0])
def test_normalisations_are_found_where_an_exporter_spelled_them_out(read, idiom, operands, axis):
    constants = {"one": np.float32(1), "two": np.float32(2), "eps": np.float32(2**-16), "last": [axis]}
    text = f"g (float[8,8] x) => (float[8,8] y) {{ a = Relu(x) {SPELLED[idiom]} }}"
    graph = read(text, gain=ramp(8), bias=3 * ramp(8), **constants)
    for other in SPELLED.keys() - ({idiom} if axis == -1 else set()):
        with pytest.raises(npu.InputError, match="no node matches"):
            select(graph, f"type:{other}")
    if axis == -1:
        (match,) = select(graph, f"type:{idiom}")
        assert [tensor.name for tensor in match.operands] == ["a", "gain", "bias"][:operands]
        assert (match.outputs, match.attributes.get("epsilon", 2**-16)) == (graph.outputs, 2**-16)


def test_rmsnorm_is_also_onnxs_rmsnormalization(read):
    graph = read(
        "g (float[4,8] x) => (float[4,8] y) { y = RMSNormalization(x, gain) }", opset=23, gain=ramp(8)
    )
    assert [match.op for match in select(graph, "type:RMSNorm")] == ["RMSNormalization"]


@pytest.fixture
def external(tmp_path):
    """A model with one large and one small tensor in m.data."""
    text = "g (float[1,64] x) => (float[1,64] y) { m = MatMul(x, w) y = Add(m, b) }"
    path = write_model(tmp_path / "m.onnx", text, w=ramp(64, 64), b=ramp(64))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="m.data", size_threshold=0)
    return path


def test_weights_behind_links_as_in_a_hubs_cache(external, tmp_path, core):
    (tmp_path / "snapshot").mkdir()
    for name, stored in (("m.onnx", "aa"), ("m.data", "bb")):
        (tmp_path / name).rename(tmp_path / stored)
        try:
            (tmp_path / "snapshot" / name).symlink_to(tmp_path / stored)
        except OSError:
            pytest.skip("needs the right to make symbolic links")
    (y,) = on_cpu(core, npu.read_model(tmp_path / "snapshot" / "m.onnx"), [ramp(1, 64)])
    np.testing.assert_allclose(y, ramp(1, 64) @ ramp(64, 64) + ramp(64), atol=1e-4)


def test_weights_that_are_short_missing_or_elsewhere_are_refused(external, tmp_path):
    (tmp_path / "m.data").write_bytes(bytes(100))
    with pytest.raises(npu.DamagedError, match=r"m\.onnx: tensor 'w' needs 16,384 bytes"):
        npu.read_model(external)
    (tmp_path / "m.data").unlink()
    with pytest.raises(npu.InputError, match=r"'m\.data', are missing"):
        npu.read_model(external)
    for location in (b"../m.d", b"/m.dat", b"C:m.da"):
        (tmp_path / "other.onnx").write_bytes(external.read_bytes().replace(b"m.data", location))
        with pytest.raises(npu.InputError, match="outside its folder"):
            npu.read_model(tmp_path / "other.onnx")


@pytest.mark.parametrize(
    ("body", "message"), [("y = Neg(z)", "nothing in the model gives"), ("a = Neg(y) y = Add(a, x)", "cycle")]
)
def test_a_broken_graph_is_refused(read, body, message):
    with pytest.raises(npu.DamagedError, match=message):
        read(f"g (float[2] x) => (float[2] y) {{ {body} }}")


def test_only_blobkits_errors_escape_from_a_mutated_file(tmp_path):
    whole = write_model(tmp_path / "m.onnx", FUNCTIONS.replace("Add", "my.Own")).read_bytes()
    generator = np.random.default_rng(0)
    refused = 0
    for _ in range(150):
        mutant = bytearray(whole)
        mutant[generator.integers(len(whole))] = generator.integers(256)
        (tmp_path / "m.onnx").write_bytes(mutant)
        try:
            npu.list_nodes(npu.read_model(tmp_path / "m.onnx"))
        except npu.BlobkitError:
            refused += 1
    assert 20 < refused < 150
