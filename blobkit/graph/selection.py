"""Listing a graph's nodes, selecting some, and replacing them with custom kernels.

A selector is one of:
- a node's name, or the name of a tensor that it gives;
- a pattern with `*`, `?` and `[...]`, matched against node names;
- `type:OP`. `type:Gelu` and `type:Swish` also find those functions spelled out in simpler operations;
- `FIRST..LAST`, each end one of the above: all nodes on the paths from one to the other. When the ends
  match several nodes, those that are each other's nearest are paired.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from blobkit._base.errors import InputError
from blobkit.graph.graph import Graph
from blobkit.graph.idioms import IDIOMS, find_idiom
from blobkit.graph.specs import TensorSpec, suggestion
from blobkit.graph.tensor import PARAMETER, Node, Tensor

_TYPE = "type:"
_CHAIN = ".."
_NEVER_CONSTANT = (PARAMETER, "RandomUniform", "Multinomial")


@dataclass(frozen=True)
class NodeInfo:
    name: str
    op: str
    inputs: tuple[TensorSpec, ...]  # without the constant ones
    outputs: tuple[TensorSpec, ...]


@dataclass(frozen=True)
class Selection:
    """One node, or a chain of them, that one custom node can replace."""

    name: str  # of the last node
    nodes: tuple[Node, ...]  # in graph order
    inputs: tuple[Tensor, ...]  # what it reads from outside, each once, without the constants
    constants: tuple[Tensor, ...]

    @property
    def output_specs(self) -> tuple[TensorSpec, ...]:
        return self.nodes[-1].output_specs


MakeCustom = Callable[[Selection, tuple[Tensor, ...]], Tensor | Sequence[Tensor]]


def list_nodes(graph: Graph) -> list[NodeInfo]:
    """The nodes that can be selected, in graph order: all but the inputs and what is constant."""
    index = _Index(graph)
    return [
        NodeInfo(
            name, node.op, tuple(one.spec for one in node.inputs if index.varies(one)), node.output_specs
        )
        for node, name in index.names.items()
    ]


def select(graph: Graph, selector: str) -> list[Selection]:
    """What a selector matches, in graph order. InputError, with suggestions, if that is nothing."""
    return _Index(graph).select(selector)


def replace_with_custom(
    graph: Graph, selection: str | Selection | Iterable[str | Selection], make_custom: MakeCustom
) -> Graph:
    """Replace each match of the selectors with `make_custom(match, inputs)`, which is typically
    `custom(*inputs, source=..., name=match.name, _outputs=match.output_specs)`.
    """
    index = _Index(graph)
    given = [selection] if isinstance(selection, str | Selection) else selection
    found = (match for one in given for match in (index.select(one) if isinstance(one, str) else [one]))
    matches = list(dict.fromkeys(found))
    index.check_replaceable(matches)
    by_last = {match.nodes[-1]: match for match in matches}
    rewritten: dict[Tensor, Tensor] = {}

    def replace(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        rewritten.update(zip(node.inputs, inputs, strict=True))
        if (match := by_last.get(node)) is None:
            return None
        made = make_custom(match, tuple(rewritten[tensor] for tensor in match.inputs))
        return [made] if isinstance(made, Tensor) else made

    return graph.rewritten(replace)


class _Index:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.order = {node: position for position, node in enumerate(graph.nodes)}
        self.consumers: dict[Tensor, list[Node]] = {}
        self._varying: set[Node] = set()
        for node in graph.nodes:
            for tensor in node.inputs:
                self.consumers.setdefault(tensor, []).append(node)
            if node.op in _NEVER_CONSTANT or node.custom or any(map(self.varies, node.inputs)):
                self._varying.add(node)
        selectable = (node for node in graph.nodes if node in self._varying and node.op != PARAMETER)
        self.names = {node: graph.layer_names[node] for node in selectable}

    def varies(self, tensor: Tensor) -> bool:
        return tensor.producer in self._varying

    def select(self, selector: str) -> list[Selection]:
        is_chain = _CHAIN in selector and not self._named(selector)
        groups = self._chains(selector) if is_chain else self._require(selector)
        return sorted(map(self._selection, groups), key=lambda match: self.order[match.nodes[-1]])

    def check_replaceable(self, matches: Sequence[Selection]) -> None:
        owners: dict[Node, Selection] = {}
        for match in matches:
            for node in match.nodes:
                if node not in self.names:
                    raise InputError(
                        f"{match.name!r} was selected in another graph", "Select it in this one."
                    )
                if owners.setdefault(node, match) is not match:
                    raise InputError(f"node {self.names[node]!r} is selected twice", "Narrow the selectors.")
            for tensor in (tensor for node in match.nodes[:-1] for tensor in node.outputs):
                outside = [node for node in self.consumers.get(tensor, ()) if owners.get(node) is not match]
                if outside or tensor in self.graph.outputs:
                    user = f"node {self.names[outside[0]]!r}" if outside else "the graph's outputs"
                    raise InputError(
                        f"the chain that ends at {match.name!r} cannot be replaced: the result of "
                        f"{self.names[tensor.producer]!r}, inside it, is also used by {user}",
                        "End the chain there, start it later, or extend it over the other user.",
                    )

    def _selection(self, members: set[Node]) -> Selection:
        nodes = tuple(sorted(members, key=self.order.__getitem__))
        read = dict.fromkeys(one for node in nodes for one in node.inputs if one.producer not in members)
        constants = tuple(tensor for tensor in read if not self.varies(tensor))
        return Selection(self.names[nodes[-1]], nodes, tuple(filter(self.varies, read)), constants)

    def _named(self, name: str) -> list[Node]:
        by_node = [node for node, its_name in self.names.items() if its_name == name]
        return by_node or [node for node in self.names if any(name in names for names in node.tensor_names)]

    def _require(self, selector: str) -> list[set[Node]]:
        if groups := self._match(selector):
            return groups
        if selector.startswith(_TYPE):
            types = sorted({node.op for node in self.names})
            advice = f"{suggestion(selector.removeprefix(_TYPE), types)}The graph has: {', '.join(types)}."
        else:
            types = [_TYPE + node.op for node in self.names if node.op.lower() == selector.lower()]
            containing = [name for name in self.names.values() if selector.strip("*").lower() in name.lower()]
            close = " or ".join(map(repr, [*types[:1], *containing[:3]]))
            advice = f"Did you mean {close}? " if close else suggestion(selector, self.names.values())
            advice += "A selector is a node's name, a pattern with *, type:OP or FIRST..LAST."
        raise InputError(f"no node matches {selector!r}", advice)

    def _match(self, selector: str) -> list[set[Node]]:
        if named := self._named(selector):
            return [{node} for node in named]
        if not selector.startswith(_TYPE):
            return [{node} for node, name in self.names.items() if fnmatchcase(name, selector)]
        wanted = selector.removeprefix(_TYPE).lower()
        stock = [node for node in self.names if node.custom is None]
        groups = [{node} for node in stock if fnmatchcase(node.op.lower(), wanted)]
        for idiom in IDIOMS:
            if idiom.lower() == wanted:
                groups += find_idiom(idiom, stock, self.consumers)
        return groups

    def _chains(self, selector: str) -> list[set[Node]]:
        first, _, last = selector.partition(_CHAIN)
        starts = {self._last_of(group): group for group in self._require(first)}
        ends = {self._last_of(group): group for group in self._require(last)}
        chains = []
        for start in starts:
            end = next((node for node in self._walk(start, self._after) if node in ends), None)
            if end is None:
                continue
            nearest_start = next(node for node in self._walk(end, self._before) if node in starts)
            if start is nearest_start:
                between = set(self._walk(start, self._after, end)) & set(self._walk(end, self._before, start))
                chains.append(starts[start] | between | ends[end])
        if chains := chains or [group for node, group in starts.items() if node in ends]:
            return chains
        raise InputError(f"no path leads from {first!r} to {last!r}", "Put the earlier node first.")

    def _last_of(self, group: set[Node]) -> Node:
        return max(group, key=self.order.__getitem__)

    def _after(self, node: Node) -> Iterable[Node]:
        return (user for tensor in node.outputs for user in self.consumers.get(tensor, ()))

    def _before(self, node: Node) -> Iterable[Node]:
        return (tensor.producer for tensor in node.inputs)

    def _walk(
        self, origin: Node, step: Callable[[Node], Iterable[Node]], limit: Node | None = None
    ) -> Iterator[Node]:
        """The nodes reached from `origin`, the nearest first, and none beyond `limit` in graph order."""
        low, high = sorted((self.order[origin], self.order[limit])) if limit else (0, len(self.order))
        queue = [origin]
        seen = {origin}
        for current in queue:
            for node in step(current):
                if node not in seen and low <= self.order[node] <= high:
                    seen.add(node)
                    queue.append(node)
                    yield node
