"""Finding functions that an exporter spelled out in simpler operations.

Exporters order and group the factors in many ways, so a spelling is recognised by its values, not its form.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit.graph.specs import NUMPY_TYPES
from blobkit.graph.tensor import CONSTANT, Node, Tensor

Values = NDArray[np.float64]
Consumers = Mapping[Tensor, Sequence[Node]]

_erf = np.vectorize(math.erf, otypes=[np.float64])
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Subtract": np.subtract,
    "Multiply": np.multiply,
    "Divide": np.divide,
    "Power": np.power,
    "Negative": np.negative,
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Tanh": np.tanh,
    "Erf": _erf,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
# For each idiom: the operations of which its spellings contain one, and the function itself.
IDIOMS: dict[str, tuple[tuple[str, ...], Callable[[Values], Values]]] = {
    "Gelu": (("Erf", "Tanh"), lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2),
    "Swish": (("Sigmoid",), lambda x: x / (1 + np.exp(-x))),
}
_PROBES = np.linspace(-8, 8, 65)
_TOLERANCE = 1e-3  # admits constants rounded to FP16, and GELU's tanh form
_MAX_NODES = 16


def find_idiom(name: str, nodes: Sequence[Node], consumers: Consumers) -> Iterator[set[Node]]:
    """The nodes of each spelling of an idiom."""
    anchors, function = IDIOMS[name]
    expected = function(_PROBES)
    for anchor in (node for node in nodes if node.op in anchors and _is_plain(node)):
        for source in _sources(anchor):
            with np.errstate(all="ignore"):
                members = _spelling(source, expected, consumers)
            if anchor in members:
                yield members
                break


def _is_plain(node: Node) -> bool:
    return node.op in ARITHMETIC and node.custom is None


def _sources(anchor: Node) -> list[Tensor]:
    """The tensors from which plain arithmetic leads to the anchor, the nearest first."""
    found = list(anchor.inputs)
    for tensor in found:
        if _is_plain(tensor.producer) and len(found) < 2 * _MAX_NODES:
            found += [one for one in tensor.producer.inputs if one not in found]
    return [tensor for tensor in found if tensor.dtype.startswith(("f", "bf"))]


def scalar_value(tensor: Tensor, depth: int = 4) -> Any:
    """The value of a one-element constant expression, or None."""
    node = tensor.producer
    if tensor.spec.element_count != 1 or depth == 0:
        return None
    if node.op == CONSTANT and node.value is not None and tensor.dtype in NUMPY_TYPES:
        return np.float64(node.value.item())
    if node.op == "Convert" and node.custom is None and tensor.dtype.startswith("f"):
        return scalar_value(node.inputs[0], depth - 1)
    operands = [scalar_value(one, depth - 1) for one in node.inputs] if _is_plain(node) else [None]
    return None if any(one is None for one in operands) else ARITHMETIC[node.op](*operands)


def _spelling(source: Tensor, expected: Values, consumers: Consumers) -> set[Node]:
    """The nodes that compute `expected` from `source` and scalars alone, or none."""
    values = {source: _PROBES}
    members = {source: set[Node]()}
    reached = [source]
    for tensor in reached:
        for node in consumers.get(tensor, ()):
            output = node.outputs[0]
            if not _is_plain(node) or output in values or output.spec != source.spec:
                continue
            operands = [values[one] if one in values else scalar_value(one) for one in node.inputs]
            if any(one is None for one in operands) or len(members[tensor]) >= _MAX_NODES:
                continue
            values[output] = ARITHMETIC[node.op](*operands)
            members[output] = {node}.union(*(members.get(one, ()) for one in node.inputs))
            if np.allclose(values[output], expected, rtol=_TOLERANCE, atol=_TOLERANCE):
                return members[output]
            reached.append(output)
    return set()
