"""Small ONNX models, written in ONNX's own text form."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
pytest.importorskip("openvino")

HEADER = '<ir_version: 10, opset_import: ["": {opset}, "my": 1]>\n'


def write_model(path, text, opset=21, value_info=(), **weights):
    """A node is written `[name] y = Op(x)`. The keywords are initializers."""
    model = onnx.parser.parse_model(HEADER.format(opset=opset) + text)
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    model.graph.value_info.extend(onnx.helper.make_tensor_value_info(*entry) for entry in value_info)
    onnx.save(model, path)
    return path


def ramp(*shape, dtype=np.float32):
    return np.sin(np.arange(np.prod(shape))).reshape(shape).astype(dtype)
