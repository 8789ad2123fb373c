"""The values that a graph's integer inputs may hold, from what the graph does with them."""

from __future__ import annotations

from collections.abc import Iterator

from blobkit.graph.graph import Graph
from blobkit.graph.tensor import CONSTANT, Node, Tensor

# Operations whose results are values of their first input, in other places or of another type.
MOVERS = frozenset(
    [
        "Broadcast",
        "Concat",
        "Convert",
        "Reshape",
        "Slice",
        "Split",
        "Squeeze",
        "StridedSlice",
        "Tile",
        "Transpose",
        "Unsqueeze",
        "VariadicSplit",
    ]
)
_DIVISORS = range(1, 5)


def integer_ranges(graph: Graph) -> dict[Tensor, range]:
    """An input that nothing limits is left out."""
    uses: dict[Tensor, list[tuple[Node, int]]] = {}
    for node in graph.nodes:
        for position, tensor in enumerate(node.inputs):
            uses.setdefault(tensor, []).append((node, position))

    def limits(source: Tensor) -> Iterator[range]:
        if "mask" in (source.name or "").lower():
            yield range(2)
        reached = [source]
        for tensor in reached:
            for node, position in uses.get(tensor, ()):
                if limit := _limit(node, position):
                    yield limit
                elif _passes_on(node, position):
                    reached += (one for one in node.outputs if one not in reached)

    ranges = {}
    for tensor in graph.inputs:
        if tensor.dtype[0] in "iu" and (found := list(limits(tensor))):
            ranges[tensor] = range(max(one.start for one in found), min(one.stop for one in found))
    return ranges


def _passes_on(node: Node, position: int) -> bool:
    if node.op == "Select":
        return position > 0
    keeps_values = node.op in MOVERS or node.op == "Gather"
    return keeps_values and (position == 0 or node.op == "Concat") and node.outputs[0].dtype[0] in "iu"


def _limit(node: Node, position: int) -> range | None:
    if node.op == "OneHot" and position == 0:
        return range(_number(node.inputs[1]) or 0)
    if position != 1:
        return None
    shape = node.inputs[0].shape
    if node.op in ("Divide", "FloorMod", "Mod"):
        return _DIVISORS
    if node.op in ("GatherND", "ScatterNDUpdate"):
        first = int(node.attrs.get("batch_dims", 0))
        return range(min(shape[first : first + node.inputs[1].shape[-1]], default=0))
    axis = None
    if node.op == "GatherElements":
        axis = int(node.attrs["axis"])
    elif node.op in ("Gather", "ScatterElementsUpdate", "ScatterUpdate"):
        axis = _number(node.inputs[-1])
    elif node.op.startswith("Embedding"):
        axis = 0
    return None if axis is None else range(shape[axis])


def _number(tensor: Tensor) -> int | None:
    value = tensor.producer.value
    return (
        int(value.item())
        if tensor.producer.op == CONSTANT and value is not None and value.size == 1
        else None
    )
