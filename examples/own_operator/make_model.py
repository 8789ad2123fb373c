"""Write model.onnx: two linear layers around Snake, an activation that neither ONNX nor OpenVINO has."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

generator = np.random.default_rng(0)
weights = [
    numpy_helper.from_array(generator.normal(0, 0.04, shape).astype(np.float32), name)
    for name, shape in (("up", (64, 128)), ("down", (128, 64)))
]
nodes = [
    helper.make_node("MatMul", ["x", "up"], ["wide"], "expand"),
    helper.make_node("Snake", ["wide"], ["active"], "act", domain="com.example", alpha=1.5),
    helper.make_node("MatMul", ["active", "down"], ["y"], "reduce"),
]
x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [16, 64]) for name in "xy")
opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.example", 1)]
graph = helper.make_graph(nodes, "snake", [x], [y], weights)
onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), "model.onnx")
