"""blobkit's own definitions of operators, against ONNX's reference for the operator itself."""

import numpy as np
import pytest

from tests.onnx_models import onnx, ramp, write_model

RECURRENT = "g (float[3,2,4] x) => (float[{}] y, float[{}] h) {{ y, h = {} }}"
CASES = {
    "Slice": """g (float[5,6] x) => (float[2,3] y) <int64[2] from = {9, 1}, int64[2] to = {0, 6},
        int64[2] axes = {0, -1}, int64[2] steps = {-3, 2}> { y = Slice(x, from, to, axes, steps) }""",
    "Pad": """g (float[3,4] x) => (float[3,5] y) <int64[2] pads = {-1, 2}, int64[1] axes = {1}>
        { y = Pad<mode = "wrap">(x, pads, "", axes) }""",
    "LogCumSumExp": "g (float[2,5,3] x) => (float[2,5,3] y) { y = LogCumSumExp<axis = -2>(x) }",
    "ScatterElements": """g (int32[3] x) => (int32[3] y) <int64[3] at = {0, 0, 2}, int32[3] u = {-4, -1, 9}>
        { y = ScatterElements<reduction = "mean">(x, at, u) }""",
    "Resize": """g (float[1,1,4,7] x) => (float[1,1,2,10] y) <float[4] s = {1, 1, 0.6, 1.5}>
        { y = Resize<mode = "cubic", coordinate_transformation_mode = "align_corners">(x, "", s) }""",
    "RNN": RECURRENT.format("3,2,2,4", "2,2,4", 'RNN<hidden_size = 4, direction = "bidirectional">(x, w, w)'),
    "RNN by batch": RECURRENT.format(
        "3,2,2,4", "3,2,4", 'RNN<hidden_size = 4, direction = "bidirectional", layout = 1>(x, w, w)'
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_computes_the_operator(tmp_path, name):
    from onnx.reference import ReferenceEvaluator

    from blobkit.generating.lowering import lowered

    if not onnx.defs.has(name.split()[0]) or onnx.defs.onnx_opset_version() < 29:
        pytest.skip("this release of onnx lacks opset 29")
    model = onnx.load(write_model(tmp_path / "m.onnx", CASES[name], 29, w=ramp(2, 4, 4)))
    port = model.graph.input[0].type.tensor_type
    x = ramp(*(dim.dim_value for dim in port.shape.dim)) * 2
    feeds = {"x": x.astype(onnx.helper.tensor_dtype_to_np_dtype(port.elem_type))}
    spelled_out = lowered(model, {node.op_type for node in model.graph.node})
    assert len(spelled_out.graph.node) > 1 + len(model.graph.output)
    expected = ReferenceEvaluator(model).run(None, feeds)
    for got, wanted in zip(ReferenceEvaluator(spelled_out).run(None, feeds), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5, strict=True)
