"""Selected nodes as an ONNX model of their own. It keeps none of the file's names, so none reaches the C."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import helper, numpy_helper

from blobkit._base.errors import UnsupportedError
from blobkit.generating.operators import ELEMENT_WISE, RANDOM, SIZED_BY_DATA
from blobkit.graph import NUMPY_TYPES, Graph, Tensor, TensorSpec
from blobkit.graph.matches import Selection
from blobkit.graph.onnx_import.files import subgraphs
from blobkit.graph.onnx_import.sizing import declared_dims
from blobkit.graph.tensor import CONSTANT, ModelNode
from blobkit.kernels.signatures import usual_operands

_LARGEST_BUILT_IN = 64  # elements of a constant that goes into the C; larger ones are operands
_IR_VERSION = 10
_PLAIN = re.compile(rb"[\w .,:>-]*")  # the generator copies attributes into comments


class CannotGenerate(UnsupportedError):
    """Its cause completes the sentence "no kernel was generated: ..."."""


@dataclass(frozen=True, eq=False)
class Piece:
    match: Selection
    steps: tuple[ModelNode, ...]
    operands: tuple[Tensor, ...]  # the kernel's inputs, as `--custom` would choose them
    fed: tuple[int, ...]  # the operands that are the model's inputs; it has the others built in
    model: Any

    @property
    def inputs(self) -> list[Tensor]:
        return [self.operands[at] for at in self.fed]

    @property
    def is_element_wise(self) -> bool:
        return _is_element_wise(self.steps)

    @property
    def key(self) -> bytes:
        """Pieces that agree in this can share a kernel."""
        operands = [(one.spec, one in self.match.inputs) for one in self.operands]
        return bytes(self.model.SerializeToString()) + repr((operands, self.fed)).encode()


def value_info(name: str, spec: TensorSpec) -> Any:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(NUMPY_TYPES[spec.dtype]), spec.shape
    )


def piece_of(graph: Graph, match: Selection) -> Piece:
    steps = _steps_of(graph, match)
    largest = 1 if _is_element_wise(steps) else _LARGEST_BUILT_IN
    built_in = [one for one in match.constants if has_value(one) and one.spec.element_count <= largest]
    operands = match.inputs if len(built_in) == len(match.constants) else tuple(usual_operands(match))
    for spec in (*(one.spec for one in operands), *match.output_specs):
        if spec.dtype not in NUMPY_TYPES or not spec.element_count:
            raise CannotGenerate(f"a kernel cannot have an operand of {spec}")
    names = _Names(graph, steps, [None if one in built_in else one for one in operands])
    last = match.origin or steps[-1]
    written = [name for name in last.outputs if name in last.specs]
    if len(written) != len(match.output_specs):
        raise CannotGenerate("it ends inside one of the model's nodes")
    names.own.update((name, f"out{at}") for at, name in enumerate(written))
    protos = [copy.deepcopy(step.proto) for step in steps]
    _rename(protos, names.of)
    fed = tuple(sorted(names.fed))
    if not set(match.inputs) <= {operands[at] for at in fed}:
        raise CannotGenerate("it reads a tensor that the model does not name")
    inputs = [value_info(f"in{at}", operands[at].spec) for at in fed]
    outputs = [value_info(f"out{at}", spec) for at, spec in enumerate(match.output_specs)]
    opsets = {"": onnx.defs.onnx_opset_version()} | {step.domain: step.opset for step in steps}
    model = helper.make_model(
        helper.make_graph(protos, "node", inputs, outputs, names.initializers),
        opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
        ir_version=_IR_VERSION,
    )
    return Piece(match, steps, operands, fed, model)


def is_misread(graph: Graph, match: Selection) -> bool:
    try:
        model = piece_of(graph, match).model
    except CannotGenerate:
        return False
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    inferred = [declared_dims(port.type) for port in onnx.shape_inference.infer_shapes(model).graph.output]
    return any(
        dims is not None and all(isinstance(dim, int) for dim in dims) and dims != spec.shape
        for dims, spec in zip(inferred, match.output_specs, strict=True)
    )


def has_value(tensor: Tensor) -> bool:
    return tensor.producer.op == CONSTANT and tensor.dtype in NUMPY_TYPES


def _is_element_wise(steps: Sequence[ModelNode]) -> bool:
    return all(step.op in ELEMENT_WISE and not step.domain for step in steps)


def _steps_of(graph: Graph, match: Selection) -> tuple[ModelNode, ...]:
    if not all(node.origins for node in match.nodes):
        raise CannotGenerate("kernels are generated from ONNX, and this node is not from an ONNX file")
    if match.is_replaced:
        raise CannotGenerate("it has a kernel already")
    steps = tuple(dict.fromkeys(node.origins[-1] for node in match.nodes))
    for step in steps:
        if any(node in graph.varying_nodes and node not in match.nodes for node in graph.model_nodes[step]):
            raise CannotGenerate(f"it is only a part of the model's node {step.name!r}")
        if step.op in SIZED_BY_DATA or step.sizing.startswith("open"):
            raise CannotGenerate("a size depends on the data, and only you can say what fills the rest")
        if step.op in RANDOM:
            raise CannotGenerate("its result is random, and a kernel has no source of chance")
        if not step.op.isidentifier():
            raise CannotGenerate("it is not one of ONNX's operators")
    return steps


class _Names:
    """Gives each tensor its new name, and notes which operands and constants are read."""

    def __init__(self, graph: Graph, steps: Sequence[ModelNode], operands: Sequence[Tensor | None]) -> None:
        constants = {name: tensor for step in steps for name, tensor in step.constants.items()}
        passed = {name: tensor for name, tensor in graph.named_tensors.items() if tensor in operands}
        self._tensors = {**graph.named_tensors, **constants, **passed}
        self._operands = operands
        written = [name for step in steps for name in step.outputs if name]
        self._written = {self._tensors[name]: name for name in written if name in self._tensors}
        self.own = {name: f"t{at}" for at, name in enumerate(written)}
        self.fed: set[int] = set()
        self.initializers: list[Any] = []

    def of(self, name: str) -> str:
        if name and name not in self.own:
            self.own[name] = self._new(self._tensors.get(name))
        return name and self.own[name]

    def _new(self, tensor: Tensor | None) -> str:
        fresh = f"v{len(self.own)}"
        if tensor is None:  # it belongs to a branch or a loop's body
            return fresh
        if tensor in self._operands:
            self.fed.add(self._operands.index(tensor))
            return f"in{self._operands.index(tensor)}"
        if tensor in self._written:  # through a node that changes nothing
            return self.own[self._written[tensor]]
        if not has_value(tensor) or tensor.producer.value is None:
            raise CannotGenerate(f"its constant {tensor.spec} cannot be written in C")
        self.initializers.append(numpy_helper.from_array(tensor.producer.value.reshape(tensor.shape), fresh))
        return fresh


def _rename(protos: Sequence[Any], new_name: Callable[[str], str]) -> None:
    for proto in protos:
        for field in ("name", "doc_string", "metadata_props"):
            proto.ClearField(field)
        proto.input[:] = map(new_name, list(proto.input))
        proto.output[:] = map(new_name, list(proto.output))
        for attribute in proto.attribute:
            if attribute.HasField("t"):
                attribute.t.ClearField("name")
            if not all(map(_PLAIN.fullmatch, (attribute.name.encode(), attribute.s, *attribute.strings))):
                raise CannotGenerate(f"its attribute {attribute.name!r} is not plain text")
        for inner in subgraphs(proto):
            inner.name = "body"
            inner.ClearField("doc_string")
            for entry in (*inner.input, *inner.output, *inner.initializer, *inner.value_info):
                entry.name = new_name(entry.name)
            _rename(inner.node, new_name)
