"""What a selector matched: its nodes, what they read and give, and their attributes."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from blobkit.graph.graph import Graph
from blobkit.graph.specs import TensorSpec
from blobkit.graph.tensor import STAND_IN, ModelNode, Node, Tensor

_STANDARD_DOMAINS = ("", "ai.onnx.ml", "com.microsoft")


@dataclass(frozen=True)
class Selection:
    """One node, or a chain of them, that one custom node can replace."""

    name: str  # of the last node
    nodes: tuple[Node, ...]  # in graph order
    inputs: tuple[Tensor, ...]  # what it reads from outside, each once, without the constants
    constants: tuple[Tensor, ...]
    operands: tuple[Tensor, ...] = field(compare=False)  # both of those, in the order that a kernel gets them
    outputs: tuple[Tensor | None, ...] = field(compare=False)  # None where the graph has no use for one
    output_specs: tuple[TensorSpec, ...] = field(compare=False)
    op: str = field(compare=False)
    attributes: Mapping[str, Any] = field(compare=False)
    kind: Literal["node", "idiom", "chain"] = field(default="node", compare=False)
    origin: ModelNode | None = field(default=None, compare=False)  # if it is one node of an ONNX model

    @property
    def is_chain(self) -> bool:
        return self.kind != "node"

    @property
    def is_replaced(self) -> bool:
        return any(node.custom for node in self.nodes)

    @property
    def is_standard(self) -> bool:
        """Whether it is not an operator of the user's own."""
        return self.origin is None or self.origin.domain in _STANDARD_DOMAINS

    @property
    def origins(self) -> tuple[ModelNode, ...]:
        return tuple(dict.fromkeys(origin for node in self.nodes for origin in node.origins))

    @property
    def stand_ins(self) -> list[ModelNode]:
        return [node.origins[-1] for node in self.nodes if node.op == STAND_IN and node.origins]


def shown_name(graph: Graph, node: Node) -> str:
    """The name that the model's author knows it by."""
    return node.origins[-1].name if node.origins and not node.custom else graph.layer_names[node]


def of_node(graph: Graph, node: Node) -> Selection:
    inputs, constants = _split(graph, node.inputs)
    attributes = node.custom.scalars if node.custom else {k: _typed(v) for k, v in node.attrs.items()}
    name = graph.layer_names[node]
    return Selection(
        name, (node,), inputs, constants, node.inputs, node.outputs, node.output_specs, node.op, attributes
    )


def of_model_node(graph: Graph, origin: ModelNode) -> Selection | None:
    """None if the graph does not compute it: it is constant, changes nothing, or was replaced with others."""
    nodes = tuple(node for node in graph.model_nodes[origin] if node in graph.varying_nodes)
    written = [name for name in origin.outputs if name in origin.specs]
    found = (graph.named_tensors.get(name) for name in written)
    outputs = tuple(tensor if tensor and tensor.producer in nodes else None for tensor in found)
    if not any(outputs):
        return None
    known = (origin.constants.get(name) or graph.named_tensors.get(name) for name in origin.inputs)
    operands = [tensor for tensor in known if tensor]
    # A branch or a loop's body may read more than the node's inputs.
    outside, _ = _split(graph, _read_from_outside(nodes))
    operands += [tensor for tensor in outside if tensor not in operands and tensor.names]
    if any(tensor.producer in nodes for tensor in operands):
        return None
    inputs, constants = _split(graph, tuple(operands))
    specs = tuple(origin.specs[name] for name in written)
    return Selection(
        origin.name,
        nodes,
        inputs,
        constants,
        tuple(operands),
        outputs,
        specs,
        origin.op,
        origin.attributes,
        origin=origin,
    )


def of_chain(graph: Graph, nodes: tuple[Node, ...], last: Selection | None = None) -> Selection:
    """It gives what `last` gives, which is by default its last node."""
    name = last.name if last else shown_name(graph, nodes[-1])
    last = last or of_node(graph, nodes[-1])
    inputs, constants = _split(graph, _read_from_outside(nodes))
    parts = dict.fromkeys(node.origins[-1] if node.origins else node for node in nodes)
    op = "+".join(part.op for part in parts)
    operands = (*inputs, *constants)
    return Selection(
        name, nodes, inputs, constants, operands, last.outputs, last.output_specs, op, {}, "chain"
    )


def of_row_idiom(graph: Graph, nodes: tuple[Node, ...], op: str, attributes: Mapping[str, Any]) -> Selection:
    """Like the operator that it spells out: the data, then the gain and the bias if it has them."""
    chain = of_chain(graph, nodes)
    rows = tuple(tensor for tensor in chain.constants if tensor.spec.element_count > 1)
    return replace(
        chain, constants=rows, operands=(*chain.inputs, *rows), op=op, attributes=attributes, kind="idiom"
    )


def _read_from_outside(nodes: tuple[Node, ...]) -> tuple[Tensor, ...]:
    members = set(nodes)
    return tuple(tensor for node in nodes for tensor in node.inputs if tensor.producer not in members)


def _split(graph: Graph, read: tuple[Tensor, ...]) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """Those that vary, and the constants, each once."""
    distinct = dict.fromkeys(read)
    varying = tuple(tensor for tensor in distinct if tensor.producer in graph.varying_nodes)
    return varying, tuple(tensor for tensor in distinct if tensor not in varying)


def _typed(value: Any) -> Any:
    """An IR holds every attribute as text."""
    if not isinstance(value, str):
        return value
    if value in ("true", "false"):
        return int(value == "true")
    for kind in (int, float):
        with suppress(ValueError):
            numbers = tuple(kind(part) for part in value.split(","))
            return numbers if len(numbers) > 1 else numbers[0]
    return value
