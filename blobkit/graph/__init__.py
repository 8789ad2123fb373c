"""Building graphs and writing them as OpenVINO IR. `models` reads files; `selection` picks nodes."""

from blobkit.graph.graph import Graph
from blobkit.graph.ops import custom, factory, input, op
from blobkit.graph.opset import OPERATIONS
from blobkit.graph.serialize import SerializedIR, serialize_ir
from blobkit.graph.specs import NUMPY_TYPES, DType, Shape, TensorSpec
from blobkit.graph.tensor import CustomOp, ModelNode, Node, Scope, Tensor, constant

__all__ = [
    "NUMPY_TYPES",
    "OPERATIONS",
    "CustomOp",
    "DType",
    "Graph",
    "ModelNode",
    "Node",
    "Scope",
    "SerializedIR",
    "Shape",
    "Tensor",
    "TensorSpec",
    "constant",
    "custom",
    "factory",
    "input",
    "op",
    "serialize_ir",
]
