"""A part of a graph, as a graph of its own."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Sequence

from blobkit.graph.graph import Graph
from blobkit.graph.tensor import PARAMETER, Node, Tensor


def part_of(graph: Graph, given: Container[Tensor], outputs: Sequence[Tensor]) -> tuple[Graph, list[Tensor]]:
    """The nodes that compute `outputs` from `given` and the graph's inputs, under the names that they have.

    The list says which of the graph's tensors each input of the part stands for.
    """
    new: dict[Tensor, Tensor] = {}
    fed: list[Tensor] = []
    needed: set[Node] = set()
    reached = list(dict.fromkeys(outputs))
    for tensor in reached:
        if tensor in new or (tensor.producer in needed and tensor not in given):
            continue
        if tensor in given or tensor.producer.op == PARAMETER:
            new[tensor] = Node(PARAMETER, (), {}, (tensor.spec,), f"part input {len(fed)}").outputs[0]
            fed.append(tensor)
        else:
            needed.add(tensor.producer)
            reached += tensor.producer.inputs
    for node in (node for node in graph.nodes if node in needed):
        inputs = tuple(new[tensor] for tensor in node.inputs)
        copy = dataclasses.replace(node, inputs=inputs, name=graph.layer_names[node])
        for old, tensor in zip(node.outputs, copy.outputs, strict=True):
            new.setdefault(old, tensor)
    names = [f"part output {at}" for at in range(len(outputs))]
    part = Graph([new[one] for one in fed], [new[one] for one in outputs], graph.name, output_names=names)
    return part, fed
