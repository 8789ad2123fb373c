"""Finding normalisations of the last axis that an exporter spelled out. As in `idioms`, values decide."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from blobkit.graph.graph import Graph
from blobkit.graph.idioms import ARITHMETIC, Consumers, Values, scalar_value
from blobkit.graph.tensor import Node, Tensor

_REDUCTIONS: dict[str, Callable[..., Any]] = {"ReduceMean": np.mean, "ReduceSum": np.sum, "ReduceMax": np.max}
_TOLERANCE = 1e-3  # admits any usual epsilon, as the probes are large
_LARGEST_EPSILON = 1e-2
_MAX_NODES = 16


def _rms(x: Values) -> Values:
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True))  # type: ignore[no-any-return]


def _centred(x: Values) -> Values:
    return x - np.mean(x, axis=-1, keepdims=True)  # type: ignore[no-any-return]


def _softmax(x: Values) -> Values:
    return np.exp(x) / np.sum(np.exp(x), axis=-1, keepdims=True)  # type: ignore[no-any-return]


# For each idiom: its function, and the operations with a constant row that may follow it, in order.
ROW_IDIOMS: dict[str, tuple[Callable[[Values], Values], tuple[str, ...]]] = {
    "RMSNorm": (_rms, ("Multiply",)),
    "LayerNormalization": (lambda x: _rms(_centred(x)), ("Multiply", "Add")),
    "Softmax": (_softmax, ()),
}


def find_row_idiom(
    name: str, graph: Graph, nodes: Sequence[Node], consumers: Consumers
) -> Iterator[tuple[set[Node], dict[str, Any]]]:
    """The nodes of each spelling, and its attributes."""
    function, tail = ROW_IDIOMS[name]
    taken: set[Node] = set()
    if name == "RMSNorm":  # each layer normalisation holds one, of the centred row
        taken.update(*(found for found, _ in find_row_idiom("LayerNormalization", graph, nodes, consumers)))
    for anchor in (node for node in nodes if node.op in (*_REDUCTIONS, "MVN") and _is_plain(node)):
        for source in () if anchor in taken else _sources(anchor):
            with np.errstate(all="ignore"):
                members, output = _spelling(source, function, consumers)
            if anchor in members:
                attributes = {"axis": -1, **({"epsilon": _epsilon(members)} if tail else {})}
                taken |= members
                yield members | _tail(output, tail, graph, consumers), attributes
                break


def _is_plain(node: Node) -> bool:
    """Whether it is arithmetic that keeps the rows apart."""
    if node.custom is not None:
        return False
    if node.op == "Convert":
        return node.outputs[0].dtype.startswith(("f", "bf"))
    if node.op not in (*_REDUCTIONS, "MVN"):
        return node.op in ARITHMETIC
    data = node.inputs[0]
    keeps_rank = len(node.outputs[0].shape) == len(data.shape)
    return keeps_rank and len(node.inputs) == 2 and scalar_value(node.inputs[1]) in (-1, len(data.shape) - 1)


def _sources(anchor: Node) -> list[Tensor]:
    """The reduction's input, and what that is the square or the exponential of."""
    found = [anchor.inputs[0]]
    if anchor.inputs[0].producer.op in ("Power", "Multiply", "Exp") and _is_plain(anchor.inputs[0].producer):
        found.append(anchor.inputs[0].producer.inputs[0])
    return [tensor for tensor in found if tensor.shape and tensor.shape[-1] > 1]


def _evaluate(node: Node, operands: Sequence[Any]) -> Any:
    if node.op == "Convert":
        return operands[0]
    if node.op in _REDUCTIONS:
        return _REDUCTIONS[node.op](operands[0], axis=-1, keepdims=True)
    if node.op == "MVN":
        is_scaled = str(node.attrs.get("normalize_variance")).lower() == "true"
        return _rms(_centred(operands[0])) if is_scaled else _centred(operands[0])
    return ARITHMETIC[node.op](*operands)


def _spelling(
    source: Tensor, function: Callable[[Values], Values], consumers: Consumers
) -> tuple[set[Node], Tensor]:
    """The nodes that compute the function from `source` and scalars alone, or none; and their result."""
    ramp = np.linspace(-5, 9, source.shape[-1])
    values = {source: np.stack([ramp, 1 - 2 * ramp])}
    expected = function(values[source])
    members = {source: set[Node]()}
    reached = [source]
    for tensor in reached:
        for node in consumers.get(tensor, ()):
            output = node.outputs[0]
            if not _is_plain(node) or output in values or output.shape[:-1] != source.shape[:-1]:
                continue
            operands = [values[one] if one in values else scalar_value(one) for one in node.inputs]
            if any(one is None for one in operands) or len(members[tensor]) >= _MAX_NODES:
                continue
            values[output] = _evaluate(node, operands)
            members[output] = {node}.union(*(members.get(one, ()) for one in node.inputs))
            if output.shape == source.shape and np.allclose(values[output], expected, _TOLERANCE, 1e-9):
                return members[output], output
            reached.append(output)
    return set(), source


def _tail(output: Tensor, ops: Sequence[str], graph: Graph, consumers: Consumers) -> set[Node]:
    """The gain and the bias, with any conversion before them."""
    found: set[Node] = set()
    passed = []
    waiting = list(ops)
    while waiting and output not in graph.outputs and len(consumers.get(output, ())) == 1:
        (node,) = consumers[output]
        others = [tensor for tensor in node.inputs if tensor is not output]
        is_row = all(
            tensor.producer not in graph.varying_nodes
            and tensor.shape[-1:] == output.shape[-1:]
            and tensor.spec.element_count == output.shape[-1]
            for tensor in others
        )
        if not _is_plain(node) or not is_row or node.op not in ("Convert", waiting[0]):
            break
        passed.append(node)
        output = node.outputs[0]
        if node.op != "Convert":
            found.update(passed)
            del waiting[0]
    return found


def _epsilon(members: set[Node]) -> float:
    stated = [float(node.attrs["eps"]) for node in members if node.op == "MVN"]
    added = (scalar_value(tensor) for node in members if node.op == "Add" for tensor in node.inputs)
    small = [float(value) for value in added if value is not None and 0 < value <= _LARGEST_EPSILON]
    return max([*stated, *small], default=0.0)
