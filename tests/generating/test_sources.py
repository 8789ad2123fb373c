"""Generated C on the host, against NumPy."""

import numpy as np
import pytest

import blobkit as npu
from blobkit.generating.piece import CannotGenerate, piece_of
from blobkit.generating.rendering import renderings
from blobkit.generating.spreading import spreads_of
from blobkit.generating.trials import EXACT, INTELS, difference
from blobkit.graph.selection import select
from tests.onnx_models import onnx, ramp, write_model


def first_rendering(path, selector="n"):
    graph = npu.read_model(path)
    (match,) = select(graph, selector)
    piece = piece_of(graph, match)
    return piece, next(renderings(piece, next(spreads_of(piece)), []))


def on_host(path, *inputs, selector="n"):
    piece, made = first_rendering(path, selector)
    specs = piece.match.output_specs
    return made, npu.run_on_host(made.source.encode(), inputs, specs, scope=made.scope, scratch=made.scratch)[
        0
    ]


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@pytest.mark.parametrize(("axis", "scope"), [(-1, "row"), (1, 2), (0, "tensor")])
def test_a_node_is_cut_in_front_of_its_axis(tmp_path, axis, scope):
    text = f"g (float[2,3,5] x) => (float[2,3,5] y) {{ [n] y = Softmax<axis = {axis}>(x) }}"
    made, y = on_host(write_model(tmp_path / "m.onnx", text), ramp(2, 3, 5))
    assert made.scope == scope
    np.testing.assert_allclose(y, softmax(ramp(2, 3, 5), axis), 1e-5)


def test_fp16_is_summed_in_fp32_in_scratch_memory(tmp_path):
    text = "g (float16[2,4096] x) => (float16[2,1] y) <int64[1] a = {1}> { [n] y = ReduceSum(x, a) }"
    made, y = on_host(write_model(tmp_path / "m.onnx", text), np.ones((2, 4096), "f2"))
    assert (made.scope, made.scratch) == ("row", 4 * 4096)
    assert y.tolist() == [[4096], [4096]]  # an FP16 sum would stop at 2,048


def test_a_chain_with_a_broadcast_weight_is_one_kernel(tmp_path):
    text = "g (float[3,4] x) => (float[3,4] y) { [a] t = Mul(x, w) [b] y = Tanh(t) }"
    path = write_model(tmp_path / "m.onnx", text, w=ramp(4))
    made, y = on_host(path, ramp(3, 4), ramp(4), selector="a..b")
    assert made.scope == "row"
    np.testing.assert_allclose(y, np.tanh(ramp(3, 4) * ramp(4)), 1e-5)


def test_a_scan_is_unrolled(tmp_path):
    text = """g (float[2] s, float[3,2] x) => (float[3,2] y) {
        [n] last, y = Scan<num_scan_inputs = 1, body = b (float[2] a, float[2] v) => (float[2] c, float[2] o)
            { c = Add(a, v) o = Identity(c) }>(s, x) }"""
    from blobkit.generating.lowering import lowered

    model = lowered(onnx.load(write_model(tmp_path / "m.onnx", text)), ())
    assert "Scan" not in {node.op_type for node in model.graph.node}
    from onnx.reference import ReferenceEvaluator

    (y,) = ReferenceEvaluator(model).run(None, {"s": ramp(2), "x": ramp(3, 2)})
    np.testing.assert_allclose(y, ramp(2) + ramp(3, 2).cumsum(0), 1e-5)


def test_a_shift_by_too_much_fills_with_the_sign(tmp_path):
    text = 'g (uint8[3] x, uint8[3] k) => (uint8[3] y) { [n] y = BitShift<direction = "RIGHT">(x, k) }'
    _, y = on_host(write_model(tmp_path / "m.onnx", text), np.uint8([200] * 3), np.uint8([2, 8, 33]))
    assert y.tolist() == [50, 0, 0]


def test_no_name_from_the_model_reaches_the_c(tmp_path):
    model = onnx.load(write_model(tmp_path / "m.onnx", "g (float[4] x) => (float[4] y) { y = Erf(x) }"))
    model.graph.node[0].name = "*/ planted"
    model.graph.input[0].name = model.graph.node[0].input[0] = "*/ planted too"
    onnx.save(model, tmp_path / "m.onnx")
    assert "planted" not in first_rendering(tmp_path / "m.onnx", "type:Erf")[1].source


def test_text_that_could_end_a_comment_is_refused(tmp_path):
    text = 'g (float[4] x) => (float[4] y) { [n] y = my.Op<mode = "*/ planted">(x) }'
    with pytest.raises(CannotGenerate, match="'mode' is not plain text"):
        first_rendering(write_model(tmp_path / "m.onnx", text))


def test_the_margins_pass_fp16_rounding_only_for_intels_code():
    right = ramp(100)
    rounded = right * np.float32(1.004)
    assert difference(rounded, right, INTELS) is None
    assert "values differ" in difference(rounded, right, EXACT)
    assert difference(np.where(np.arange(100) == 7, np.nan, right), right, INTELS).startswith("1 of 100")
    assert difference(np.float32([-np.inf]), np.float32([-3e38]), INTELS) is None  # an attention mask
    assert difference(np.int32([5]), np.int32([6]), INTELS)
