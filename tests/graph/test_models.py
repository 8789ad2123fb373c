import os
import re
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blobkit.graph as g
from blobkit._base.errors import BlobkitError, InputError, MissingToolError, UnsupportedError
from blobkit.graph.ir_reader import parse_net, read_net
from blobkit.graph.models import read_model
from blobkit.graph.selection import replace_with_custom, select
from tests.evidence import missing
from tests.graph.helpers import on_cpu, tensor

MINILM_SHAPES = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], (1, 128))


def small_ir():
    a, b = tensor(2, 4, name="a,1"), tensor(4, name="b")
    halves = g.op("Split", g.op("Add", a * 3, b, _name="sum"), 1, num_splits=2, _name="half")
    return g.serialize_ir(g.Graph([b, a], halves[::-1]))


@pytest.fixture
def path(tmp_path):
    ir, path = small_ir(), tmp_path / "my modèle.xml"
    path.write_bytes(ir.xml)
    path.with_suffix(".bin").write_bytes(ir.weights)
    return path


@pytest.fixture
def ops(openvino):
    from openvino import opset13

    return opset13


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_static_ir_needs_no_openvino(path, monkeypatch, encoding):
    monkeypatch.setitem(sys.modules, "openvino", None)
    text = path.read_text("utf-8").replace(' encoding="utf-8"', "").replace("\n", "\r\n")
    path.write_bytes(text.encode(encoding))
    again = g.serialize_ir(read_model(path, {"b": (4,)}))
    assert (again.xml, again.weights) == (small_ir().xml, small_ir().weights)
    with pytest.raises(MissingToolError, match="models"):
        read_model(path, {"b": (1,)})


def test_bad_files_are_named(path):
    weights = path.with_suffix(".bin")
    with pytest.raises(InputError, match="not a model"):
        read_model(weights)
    weights.write_bytes(b"abc")
    with pytest.raises(InputError, match=r"(?s)modèle.xml: node .* needs 4 bytes.*cut short"):
        read_model(path)
    weights.unlink()
    with pytest.raises(InputError, match=r"modèle.bin, are missing"):
        read_model(path)
    for content, message in [(b"", "not a model"), (b"<html/>", "not an OpenVINO"), (b"<net><", "malformed")]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_model(path)


@given(st.data())
def test_only_blobkits_errors_escape_from_a_mutated_ir(data):
    ir = small_ir()
    values = list(re.finditer(rb'(?<=")[\w,.]+(?=")|(?<=<dim>)\d+|[\w-]+(?==")', ir.xml))
    victim = data.draw(st.sampled_from(values))
    junk = data.draw(
        st.sampled_from([b"", b"0", b"5", b"-1", b"x", b"9" * 30, b"Result", b"Const", b"Parameter"])
    )
    with suppress(BlobkitError):
        graph = read_net(parse_net(ir.xml[: victim.start()] + junk + ir.xml[victim.end() :]), ir.weights)
        assert parse_net(g.serialize_ir(graph).xml).get("version") == "11"


def test_a_damaged_onnx_file_is_explained(openvino, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(b"\x08\x07\x3a\xff\xff\x03abc")
    with pytest.raises(InputError, match=r"cut.onnx: OpenVINO could not read"):
        read_model(tmp_path / "cut.onnx")


def test_dynamic_inputs_need_shapes_and_shape_arithmetic_is_folded(openvino, ops, path):
    x = ops.parameter([-1, 4], np.float32, name="tokens")
    openvino.save_model(openvino.Model([ops.reshape(ops.exp(x), ops.shape_of(x), False)], [x]), path)
    with pytest.raises(InputError, match=r"no fixed shape: 'tokens' \[\?,4\]"):
        read_model(path)
    with pytest.raises(InputError, match="Did you mean 'tokens'"):
        read_model(path, {"token": (3, 4)})
    graph = read_model(path, {"tokens": (3, 4)})
    assert graph.outputs[0].shape == (3, 4)
    assert "ShapeOf" not in [node.op for node in graph.nodes]


def test_a_shape_that_depends_on_the_data_is_refused(openvino, ops, path):
    x = ops.parameter([4], np.float32)
    openvino.save_model(openvino.Model([ops.non_zero(x, name="where")], [x]), path)
    with pytest.raises(UnsupportedError, match=r"'where' \(NonZero\)"):
        read_model(path)


def test_packed_weights_branches_and_unused_inputs_survive(core, openvino, ops, path):
    x, flag = ops.parameter([3], np.float32, name="x"), ops.parameter([], bool, name="flag")
    unused = ops.parameter([1], np.int32, name="unused")
    packed = ops.convert(ops.constant(np.array([1, 7, 15], np.uint8), openvino.Type.u4), "f32")
    scaled = ops.multiply(ops.add(x, packed), np.array([0.5, 2, 4], np.float32))
    inner = [ops.parameter([3], np.float32) for _ in range(2)]
    ends = [ops.result(ops.add(one, np.array([step, 2, 3], np.float32))) for step, one in enumerate(inner)]
    branch = ops.if_op(flag)
    branch.set_then_body(openvino.Model([ends[0]], [inner[0]]))
    branch.set_else_body(openvino.Model([ends[1]], [inner[1]]))
    branch.set_input(scaled.output(0), *inner)
    openvino.save_model(openvino.Model([branch.set_output(*ends)], [unused, flag, x]), path)

    graph = read_model(path)
    assert graph.input_names == ("unused", "flag", "x")
    assert b'"decompression"' in g.serialize_ir(graph).xml
    for taken, first in [(True, 1), (False, 2)]:
        (actual,) = on_cpu(core, graph, [np.zeros(1, np.int32), np.array(taken), np.ones(3, np.float32)])
        assert actual.tolist() == [first, 18, 67]


@pytest.mark.parametrize("name", ["transformer_block", "conv_relu_pool", "branches_f32_unary_f16_binary"])
def test_a_model_that_went_through_graph_compiles_to_the_same_blob(offline, corpus, name):
    path = corpus / "ir" / f"{name}.xml"
    numbers = iter(range(9))  # Result layers are the one thing that is renamed
    xml = re.sub(rb'name="Result_\d+"', lambda _: b'name="Result_%d"' % next(numbers), path.read_bytes())
    again = g.serialize_ir(read_model(path))
    assert offline.compile_ir(again.xml, again.weights) == offline.compile_ir(
        xml, path.with_suffix(".bin").read_bytes()
    )


@pytest.fixture(scope="module")
def minilm_path():
    if not os.environ.get("BLOBKIT_TEST_MINILM"):
        missing("BLOBKIT_TEST_MINILM, the path of Xenova/all-MiniLM-L6-v2's onnx/model.onnx")
    return os.environ["BLOBKIT_TEST_MINILM"]


@pytest.fixture(scope="module")
def minilm(minilm_path, openvino):
    return read_model(minilm_path, MINILM_SHAPES)


def test_minilm_round_trips_and_its_gelus_can_be_replaced(core, minilm_path, minilm):
    ids = np.random.default_rng(0).integers(1000, 20000, (1, 128))
    inputs = dict(
        zip(MINILM_SHAPES, [ids, (np.arange(128) < 100)[None].astype(np.int64), 0 * ids], strict=True)
    )
    original = core.read_model(minilm_path)
    original.reshape({name: list(shape) for name, shape in MINILM_SHAPES.items()})
    expected = on_cpu(core, original, inputs)
    assert minilm.output_names == ("last_hidden_state",)
    np.testing.assert_allclose(on_cpu(core, minilm, inputs), expected, atol=1e-5)

    gelus = select(minilm, "type:Gelu")
    assert [len(match.nodes) for match in gelus] == [5] * 6
    assert gelus == select(minilm, "*act_fn/Div..*act_fn/Mul_1")
    fused = replace_with_custom(minilm, gelus, lambda match, inputs: g.op("Gelu", *inputs))
    assert "Erf" not in [node.op for node in fused.nodes]
    np.testing.assert_allclose(on_cpu(core, fused, inputs), expected, atol=1e-5)


def test_minilm_compiles_with_custom_gelus(offline, minilm):
    graph = replace_with_custom(minilm, "type:Gelu", lambda match, inputs: g.custom(*inputs, name=match.name))
    ir = g.serialize_ir(graph)
    blob = offline.compile_ir(ir.xml, ir.weights, config={"PERF_COUNT": "YES"})
    assert len(ir.custom_nodes) == 6
    assert all(f"{node.name}?t_Abs".encode() in blob for node in ir.custom_nodes)
