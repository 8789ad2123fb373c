"""A part of a graph, as a graph of its own."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Mapping, Sequence

from blobkit._base.errors import InputError
from blobkit.graph.graph import Graph
from blobkit.graph.specs import suggestion
from blobkit.graph.tensor import PARAMETER, Node, Tensor


def part_of(
    graph: Graph,
    given: Container[Tensor],
    outputs: Sequence[Tensor],
    input_names: Mapping[Tensor, str] | None = None,
) -> tuple[Graph, list[Tensor]]:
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
            name = input_names[tensor] if input_names else f"part input {len(fed)}"
            aliases = (tuple(dict.fromkeys((name, *tensor.names))),) if input_names else ()
            new[tensor] = Node(PARAMETER, (), {}, (tensor.spec,), name, tensor_names=aliases).outputs[0]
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


def cut(graph: Graph, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> Graph:
    """The graph from some named tensors to others. By default it starts and ends where it did.

    A node's name stands for its first output. An input that the new outputs do not need is left out.
    """
    inputs = [inputs] if isinstance(inputs, str) else inputs
    outputs = [outputs] if isinstance(outputs, str) else outputs
    starts = {_tensor(graph, name): name for name in inputs}
    ends = [_tensor(graph, name) for name in outputs] or list(graph.outputs)
    names = {**dict(zip(graph.inputs, graph.input_names, strict=True)), **starts}
    part, fed = part_of(graph, starts, ends, names)
    if unused := [name for tensor, name in starts.items() if tensor not in fed]:
        raise InputError(f"no output depends on {unused[0]!r}", "Start at a tensor that lies before the end.")
    by_tensor = dict(zip(fed, part.inputs, strict=True))
    in_order = [by_tensor[tensor] for tensor in names if tensor in by_tensor]
    return Graph(in_order, part.outputs, graph.name, output_names=outputs or graph.output_names)


def _tensor(graph: Graph, name: str) -> Tensor:
    known = {its_name: node.outputs[0] for node, its_name in graph.layer_names.items() if node.outputs}
    for origin in graph.model_nodes:
        if written := [one for one in origin.outputs if one in graph.named_tensors]:
            known[origin.name] = graph.named_tensors[written[0]]
    known |= graph.named_tensors
    if name not in known:
        raise InputError(
            f"the model has no tensor {name!r}", f"{suggestion(name, known)}`compile --list` shows its nodes."
        )
    if known[name].producer not in graph.varying_nodes:
        raise InputError(f"{name!r} is a constant", "Cut the model at a tensor that depends on its inputs.")
    return known[name]
