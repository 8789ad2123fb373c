"""Finding the node behind a failure that Intel's compiler reports with no location."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable

from blobkit.graph import Graph, serialize_ir
from blobkit.graph.ir_reader import parse_net, read_net


def first_failing_layer(xml: bytes, weights: bytes, fails: Callable[[bytes, bytes], bool]) -> str:
    """The name of the node that ends the shortest start of the model on which `fails` holds."""
    graph = read_net(parse_net(xml), weights)
    nodes = [node for node in graph.nodes if node.inputs]

    def start_fails(last: int) -> bool:
        kept = nodes[: last + 1]
        consumed = {tensor for node in kept for tensor in node.inputs}
        outputs = [tensor for node in kept for tensor in node.outputs if tensor not in consumed]
        ir = serialize_ir(Graph(graph.inputs, outputs, allow_unused_inputs=True))
        return fails(ir.xml, ir.weights)

    at = bisect_left(range(len(nodes)), True, key=start_fails)
    if at == len(nodes):
        return ""
    return nodes[at].name or ""
