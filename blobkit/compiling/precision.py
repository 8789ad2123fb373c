"""Keeping custom nodes' operands exact where Intel's compiler allows it, and naming the places where not."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from blobkit.compiling.strategies import RESHAPES
from blobkit.graph import Graph, Node, Tensor
from blobkit.intel import external
from blobkit.intel.precision import keeping_f32

# Operations that only move data, and what the compiler may turn each into before it lowers precision.
_RESHAPES = (*RESHAPES, "AffineReshape")
_SLICES = ("Slice", "StridedSlice", "Split")
_MOVERS = {
    **dict.fromkeys(RESHAPES, _RESHAPES),
    **dict.fromkeys((*_SLICES, "VariadicSplit"), _SLICES),
    **dict.fromkeys(("Broadcast", "Tile"), ("Broadcast", "Tile", *_RESHAPES)),
    "Transpose": ("Transpose", *_RESHAPES),
    "Concat": ("Concat",),
    **{op: (op, *_RESHAPES) for op in ("Gather", "GatherND", "Pad", "Roll", "DepthToSpace")},
}
_NEVER_NARROWED = frozenset(("Convert", external.OPERATION, external.DECLARATION))
_NARROWED_TO = {"i64": "i32", "u64": "u32", "f64": "f16"}


def keeping_precision(config: Mapping[str, str], lowered: Graph, names: Collection[str]) -> dict[str, str]:
    """The FP32 carriers called `names` stay FP32, and so must whatever only moves their data."""
    carriers = [node for node, name in lowered.layer_names.items() if name in names]
    carriers += [node.inputs[0].producer for node in carriers if node.op == external.OPERATION]
    reached = [node for node in carriers if any(t.dtype == "f32" for t in (*node.inputs, *node.outputs))]
    kept = {node.op for node in reached} - _NEVER_NARROWED
    for node in _beside(lowered, reached, "f32"):
        kept.update(_MOVERS.get(node.op, ()))
    return keeping_f32(kept, config)


def narrowing_warnings(lowered: Graph) -> Iterator[str]:
    """No option keeps a 64-bit type whole in a stock node."""
    for node in (node for node in lowered.nodes if node.op == external.OPERATION):
        for wide, narrow in _NARROWED_TO.items():
            if stock := _stock(_beside(lowered, [node, node.inputs[0].producer], wide)):
                yield (
                    f"{wide} values of custom node {node.name!r} pass through the stock node "
                    f"{lowered.layer_names[stock[0]]!r} ({stock[0].op}), where Intel's compiler "
                    f"narrows them to {narrow}; if they may not fit, do that step in the kernel"
                )


def fp16_neighbours(graph: Graph, node: Node) -> list[str]:
    """The stock nodes that compute in FP16 what a custom node reads or writes as FP32."""
    stock = _stock(_beside(graph, [node], "f32"))
    return [graph.layer_names[other] for other in stock if other.op not in _MOVERS]


def _stock(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if node.inputs and not node.custom and node.op not in _NEVER_NARROWED]


def _beside(graph: Graph, start: list[Node], dtype: str) -> list[Node]:
    """The nodes that exchange `dtype` data with `start`, directly or through nodes that only move it."""
    readers: dict[Tensor, list[Node]] = {}
    for node in graph.nodes:
        for tensor in node.inputs:
            readers.setdefault(tensor, []).append(node)
    found: dict[Node, None] = {}
    pending = list(start)
    for node in pending:
        data = node.inputs[:1] if node.op in _MOVERS and node.op != "Concat" else node.inputs
        neighbours = [tensor.producer for tensor in data if tensor.dtype == dtype]
        neighbours += [
            one for tensor in node.outputs if tensor.dtype == dtype for one in readers.get(tensor, ())
        ]
        for other in neighbours:
            if other not in found and other not in start:
                found[other] = None
                pending += [other] if other.op in _MOVERS and not other.custom else []
    return list(found)
