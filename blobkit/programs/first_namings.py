"""The names that blobkit 0.1.0 gave the nodes of an ONNX model, which its prepared graphs hold a hash of.

That release let OpenVINO read the file as it stands. OpenVINO names the nodes that it adds by a counter
that runs through the whole process, so the names also depend on what the process had read before.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from importlib import import_module

from blobkit._base.errors import InputError
from blobkit.graph import Graph, Node, Tensor
from blobkit.graph.converting import fold_constants, import_openvino, relayed, to_graph

# Each naming costs a hash of the graph. These bound the search for where the counter stood to seconds.
_MAX_HASHED_BYTES = 2 << 30
_MAX_HASHED_NODES = 100_000


def first_release_namings(graph: Graph) -> Iterator[Mapping[Node, str]]:
    """Candidates, from that of a process which had read nothing before. None unless the graph is ONNX's."""
    file = next((origin.file for origin in graph.model_nodes), None)
    if not file:
        return
    try:
        start = _counter()
        first = _read_plainly(file, graph)
        second = _read_plainly(file, graph)
    except InputError:  # that release could not have read it either
        return
    # Two readings show which numbers in the names are the counter's.
    again = dict(zip(first.layer_names.values(), second.layer_names.values(), strict=True))
    names = {node: first.layer_names[old] for node, old in _counterparts(graph, first).items()}
    size = sum(node.value.nbytes for node in graph.nodes if node.value is not None)
    tries = min(_MAX_HASHED_BYTES // max(size, 1), _MAX_HASHED_NODES // len(graph.nodes))
    has_counted_names = any(name != again[name] for name in names.values())
    for stood_at in range(max(tries, 1) if has_counted_names else 1):
        shifted = {node: _shifted(name, again[name], stood_at - start) for node, name in names.items()}
        yield {**graph.layer_names, **shifted}


def _counter() -> int:
    """The number of the next node that OpenVINO makes."""
    import_openvino()
    return int(import_module("openvino.opset1").parameter([1]).get_instance_id()) + 1


def _read_plainly(file: str, graph: Graph) -> Graph:
    openvino = import_openvino()
    with relayed("read the model", ""):
        model = openvino.Core().read_model(file)
        shapes = [openvino.PartialShape(list(tensor.shape)) for tensor in graph.inputs]
        model.reshape(dict(enumerate(shapes)))
        fold_constants(model)
    return to_graph(model)


def _counterparts(graph: Graph, old: Graph) -> dict[Node, Node]:
    """Each node's namesake. A custom node's is the last node of those that it replaced."""
    named = graph.named_tensors
    pairs = [(named[name], tensor) for name, tensor in old.named_tensors.items() if name in named]
    pairs += zip(graph.outputs, old.outputs, strict=False)
    found: dict[Node, Node] = {}
    for tensor, old_tensor in pairs:
        node = _before_conversion(tensor).producer
        if node not in found:
            found[node] = old_tensor.producer
            if not node.custom:
                pairs += zip(node.inputs, old_tensor.producer.inputs, strict=False)
    return {node: namesake for node, namesake in found.items() if node.name}


def _before_conversion(tensor: Tensor) -> Tensor:
    """`dtype=` puts a nameless Convert between a custom node and its readers."""
    node = tensor.producer
    return node.inputs[0] if node.op == "Convert" and not node.name else tensor


def _shifted(name: str, again: str, shift: int) -> str:
    if name == again:
        return name
    parts = zip(re.split(r"(\d+)", name), re.split(r"(\d+)", again), strict=True)
    return "".join(part if part == other else str(int(part) + shift) for part, other in parts)
