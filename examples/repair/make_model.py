"""Write model.onnx: a padded average pool, one corner of which Intel's compiler gets wrong."""

import onnx

TEXT = """
<ir_version: 10, opset_import: ["": 20]>
pooling (float[1,16,14,14] x) => (float[1,16,7,7] y) {
    [act] active = Relu(x)
    [pool] y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(active)
}
"""
onnx.save(onnx.parser.parse_model(TEXT), "model.onnx")
