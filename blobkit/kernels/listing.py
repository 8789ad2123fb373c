"""What each kernel of a graph is given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from blobkit.graph import Graph, Node, TensorSpec
from blobkit.kernels.signatures import label


@dataclass(frozen=True)
class KernelOperand:
    role: Literal["input", "constant", "output"]
    name: str  # the model's, if it has one
    spec: TensorSpec


@dataclass(frozen=True)
class KernelInfo:
    node: str
    scope: Any
    operands: tuple[KernelOperand, ...]  # by their numbers in `bk_data`
    scalars: Mapping[str, int | float]

    def to_json(self) -> dict[str, Any]:
        operands = [
            {"role": one.role, "name": one.name, "dtype": one.spec.dtype, "shape": list(one.spec.shape)}
            for one in self.operands
        ]
        return {"node": self.node, "scope": self.scope, "operands": operands, "scalars": dict(self.scalars)}


def list_kernels(graph: Graph) -> list[KernelInfo]:
    """The custom nodes, in graph order."""
    converted = {node.inputs[0]: node.outputs[0] for node in graph.nodes if _is_added_conversion(node)}
    found = []
    for node in graph.custom_nodes:
        assert node.custom is not None
        operands = [
            KernelOperand(
                "input" if one.producer in graph.varying_nodes else "constant", label(one), one.spec
            )
            for one in node.inputs
        ]
        for one in node.outputs:
            named = one if one.names else converted.get(one, one)
            operands.append(KernelOperand("output", named.name or one.name or "", one.spec))
        scope = node.custom.scope if node.custom.row_axes == 1 else node.custom.row_axes
        found.append(KernelInfo(graph.layer_names[node], scope, tuple(operands), node.custom.scalars))
    return found


def _is_added_conversion(node: Node) -> bool:
    return node.op == "Convert" and not node.name
