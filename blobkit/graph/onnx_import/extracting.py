"""A part of an ONNX file, as an ONNX model of its own with the file's very nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, numpy_helper

from blobkit.graph.graph import Graph
from blobkit.graph.onnx_import.files import DTYPES, OnnxFile
from blobkit.graph.onnx_import.steps import Flattening, Step
from blobkit.graph.specs import NUMPY_TYPES, Shape
from blobkit.graph.tensor import CONSTANT, Tensor

_CODES = {dtype: code for code, dtype in DTYPES.items()}


def extract(
    path: Path, graph: Graph, given: Mapping[Tensor, tuple[str, Shape]], outputs: Sequence[Tensor]
) -> bytes:
    """`graph` was read from `path`. `given` has the name and the shape of each input."""
    file = OnnxFile(path)
    flat = Flattening(file.model, lambda call: False)
    steps = {name: step for step in flat.steps for name in step.writes}
    stored = {one.name: one for one in file.model.graph.initializer}
    folded = {name: one for node in graph.model_nodes for name, one in node.constants.items()}
    inputs = {name: _port(name, tensor, shape) for tensor, (name, shape) in given.items()}
    results = [_port(next(filter(steps.__contains__, one.names)), one, None) for one in outputs]
    initializers = []
    aliases = []
    chosen: set[Step] = set()
    reached = [one.name for one in results]
    for name in reached:
        tensor = graph.named_tensors.get(name)
        constant = folded.get(name)
        if name in inputs:
            continue
        if tensor and tensor in given:
            aliases.append(helper.make_node("Identity", [given[tensor][0]], [name]))
        elif name in stored:
            initializers.append(stored[name])
        elif weight := file.weights.get(name):
            initializers.append(
                helper.make_tensor(name, _CODES[weight.dtype], weight.shape, weight.data.tobytes(), True)
            )
        elif constant and constant.producer.op == CONSTANT and constant.dtype in NUMPY_TYPES:
            assert constant.producer.value is not None
            initializers.append(numpy_helper.from_array(constant.producer.value, name))
        elif name in steps:
            chosen.add(steps[name])
            reached += (one for one in dict.fromkeys(steps[name].reads) if one not in reached)
    nodes = [*aliases, *(step.node.proto for step in flat.steps if step in chosen)]
    part = helper.make_graph(nodes, "part", list(inputs.values()), results, initializers)
    opsets = [helper.make_opsetid(*entry) for entry in flat.opsets.items()]
    model = helper.make_model(part, opset_imports=opsets, ir_version=max(file.model.ir_version, 4))
    return bytes(onnx.shape_inference.infer_shapes(model).SerializeToString())


def _port(name: str, tensor: Tensor, shape: Shape | None) -> Any:
    return helper.make_tensor_value_info(name, _CODES[tensor.dtype], shape)
