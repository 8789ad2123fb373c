"""Listing a graph's nodes, selecting some, and replacing them with custom kernels.

A selector is one of:
- a node's name, or the name of a tensor that it gives;
- a pattern with `*`, `?` and `[...]`, matched against node names;
- `type:OP`. It also finds the functions of `idioms` and `row_idioms`, spelled out in simpler operations;
- `FIRST..LAST`, each end one of the above: all nodes on the paths from one to the other. When the ends
  match several nodes, those that are each other's nearest are paired.

In a graph from ONNX, the model's own nodes are tried first, and then those that OpenVINO made of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from graphlib import TopologicalSorter

from blobkit._base.errors import InputError
from blobkit._base.jobs import job
from blobkit.graph import matches, naming
from blobkit.graph.graph import Graph
from blobkit.graph.idioms import IDIOMS, find_idiom
from blobkit.graph.matches import Selection
from blobkit.graph.naming import CHAIN, TYPE
from blobkit.graph.row_idioms import ROW_IDIOMS, find_row_idiom
from blobkit.graph.specs import TensorSpec, suggestion
from blobkit.graph.tensor import PARAMETER, ModelNode, Node, Tensor

__all__ = ["NodeInfo", "Selection", "describe", "list_nodes", "replace_with_custom", "select", "units"]


@dataclass(frozen=True)
class NodeInfo:
    name: str
    op: str
    inputs: tuple[TensorSpec, ...]  # without the constant ones
    outputs: tuple[TensorSpec, ...]
    problem: str | None = None  # why it needs a kernel


MakeCustom = Callable[[Selection, tuple[Tensor, ...]], Tensor | Sequence[Tensor]]


@job
def list_nodes(graph: Graph) -> list[NodeInfo]:
    """The nodes that can be selected, in graph order: all but the inputs and what is constant."""
    index = _Index(graph)
    return [describe(graph, match) for match in index.in_order([*index.calls, *index.units])]


def describe(graph: Graph, match: Selection) -> NodeInfo:
    read = match.inputs if match.is_chain else match.operands
    inputs = tuple(tensor.spec for tensor in read if tensor.producer in graph.varying_nodes)
    problem = match.stand_ins[0].refusal if match.stand_ins else None
    return NodeInfo(match.name, match.op, inputs, match.output_specs, problem)


def units(graph: Graph) -> list[Selection]:
    """The graph cut into its smallest selections: the model's own nodes where it has them."""
    index = _Index(graph)
    return index.in_order(index.units)


def select(graph: Graph, selector: str) -> list[Selection]:
    """What a selector matches, in graph order. InputError, with suggestions, if that is nothing."""
    return _Index(graph).select(selector)


def replace_with_custom(
    graph: Graph, selection: str | Selection | Iterable[str | Selection], make_custom: MakeCustom
) -> Graph:
    """Replace each match of the selectors with `make_custom(match, inputs)`, which is typically
    `custom(*inputs, source=..., name=match.name, _outputs=match.output_specs)`.

    What it makes takes over the match's tensor names and origins.
    """
    index = _Index(graph)
    given = [selection] if isinstance(selection, str | Selection) else selection
    found = (match for one in given for match in (index.select(one) if isinstance(one, str) else [one]))
    chosen = list(dict.fromkeys(found))
    index.check_replaceable(chosen)
    new: dict[Tensor, Tensor] = {}
    names: dict[Tensor, tuple[str, ...]] = {}
    origins: dict[Node, tuple[ModelNode, ...]] = {}
    for part in _parts_in_order(graph, chosen):
        inputs = tuple(new[tensor] for tensor in part.inputs)
        if isinstance(part, Node):
            new.update(zip(part.outputs, part.with_inputs(inputs).outputs, strict=True))
            continue
        made = _checked_outputs(part, make_custom(part, inputs))
        for old, tensor in zip(part.outputs, made, strict=True):
            if old is not None:
                new[old] = tensor
                names[tensor] = old.names
        origins |= dict.fromkeys(_nodes_between(inputs, made), part.origins)
    outputs = [new[tensor] for tensor in graph.outputs]
    replaced = Graph(
        graph.inputs, outputs, graph.name, output_names=graph.output_names, allow_unused_inputs=True
    )
    return replaced.annotated(names, origins) if any(names.values()) else replaced


def _parts_in_order(graph: Graph, chosen: Sequence[Selection]) -> list[Node | Selection]:
    """The matches and the nodes around them, producers first."""
    owners = {tensor: match for match in chosen for tensor in match.outputs if tensor is not None}
    needs: dict[Node | Selection, list[Node | Selection]] = {}
    reached = [owners.get(tensor) or tensor.producer for tensor in graph.outputs]
    for part in reached:
        if part not in needs:
            needs[part] = [owners.get(tensor) or tensor.producer for tensor in part.inputs]
            reached += needs[part]
    return list(TopologicalSorter(needs).static_order())


def _checked_outputs(match: Selection, made: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    outputs = [made] if isinstance(made, Tensor) else made
    if tuple(tensor.spec for tensor in outputs) != match.output_specs:
        raise InputError(
            f"node {match.name!r} gives {', '.join(map(str, match.output_specs))}, but "
            f"its replacement gives {', '.join(str(tensor.spec) for tensor in outputs) or 'nothing'}",
            "A replacement must keep the shapes and data types.",
        )
    return outputs


def _nodes_between(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> set[Node]:
    nodes: set[Node] = set()
    reached = list(outputs)
    for tensor in reached:
        if tensor not in inputs and tensor.producer.inputs and tensor.producer not in nodes:
            nodes.add(tensor.producer)
            reached += tensor.producer.inputs
    return nodes


class _Index:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.order = {node: position for position, node in enumerate(graph.nodes)}
        self.consumers: dict[Tensor, list[Node]] = {}
        for node in graph.nodes:
            for tensor in node.inputs:
                self.consumers.setdefault(tensor, []).append(node)
        selectable = (node for node in graph.nodes if node in graph.varying_nodes and node.op != PARAMETER)
        self.names = {node: graph.layer_names[node] for node in selectable}

    @cached_property
    def own(self) -> dict[ModelNode, Selection]:
        found = {origin: matches.of_model_node(self.graph, origin) for origin in self.graph.model_nodes}
        return {origin: match for origin, match in found.items() if match}

    @cached_property
    def units(self) -> list[Selection]:
        innermost = dict.fromkeys(node.origins[-1] for node in self.names if node.origins)
        found = [self.own[origin] for origin in innermost if origin in self.own]
        found = [match for match in found if not match.is_replaced]
        covered = {node for match in found for node in match.nodes}
        return found + [matches.of_node(self.graph, node) for node in self.names if node not in covered]

    @property
    def calls(self) -> list[Selection]:
        outer = {origin for node in self.names for origin in node.origins[:-1]}
        return [match for origin, match in self.own.items() if origin in outer and not match.is_replaced]

    def in_order(self, found: Iterable[Selection]) -> list[Selection]:
        return sorted(found, key=lambda match: self.order[match.nodes[-1]])

    def select(self, selector: str) -> list[Selection]:
        is_chain = CHAIN in selector and not self._named(selector)
        return self.in_order(self._chains(selector) if is_chain else self._require(selector))

    def check_replaceable(self, chosen: Sequence[Selection]) -> None:
        owners: dict[Node, Selection] = {}
        for match in chosen:
            for node in match.nodes:
                if node not in self.names:
                    raise InputError(
                        f"{match.name!r} was selected in another graph", "Select it in this one."
                    )
                if owners.setdefault(node, match) is not match:
                    raise InputError(f"node {self._shown(node)!r} is selected twice", "Narrow the selectors.")
            inner = (one for node in match.nodes for one in node.outputs if one not in match.outputs)
            for tensor in inner if match.is_chain else ():
                outside = [node for node in self.consumers.get(tensor, ()) if owners.get(node) is not match]
                if outside or tensor in self.graph.outputs:
                    user = f"node {self._shown(outside[0])!r}" if outside else "the graph's outputs"
                    raise InputError(
                        f"the chain that ends at {match.name!r} cannot be replaced: the result of "
                        f"{self._shown(tensor.producer)!r}, inside it, is also used by {user}",
                        "End the chain there, start it later, or extend it over the other user.",
                    )

    def _shown(self, node: Node) -> str:
        return matches.shown_name(self.graph, node)

    def _named(self, name: str) -> list[Selection]:
        if own := naming.named(self.own, name):
            return [self.own[origin] for origin in own]
        by_node = [node for node, its_name in self.names.items() if its_name == name]
        by_tensor = [node for node in self.names if any(name in names for names in node.tensor_names)]
        return [matches.of_node(self.graph, node) for node in by_node or by_tensor]

    def _require(self, selector: str) -> list[Selection]:
        if found := self._match(selector):
            return found
        listed = [*self.calls, *self.units]
        if selector.startswith(TYPE):
            types = sorted({match.op for match in listed})
            advice = f"{suggestion(selector.removeprefix(TYPE), types)}The graph has: {', '.join(types)}."
        else:
            names = [match.name for match in listed]
            types = [TYPE + match.op for match in listed if match.op.lower() == selector.lower()]
            containing = [name for name in names if selector.strip("*").lower() in name.lower()]
            close = " or ".join(map(repr, [*types[:1], *containing[:3]]))
            advice = f"Did you mean {close}? " if close else suggestion(selector, names)
            advice += "A selector is a node's name, a pattern with *, type:OP or FIRST..LAST."
        raise InputError(f"no node matches {selector!r}", advice)

    def _match(self, selector: str) -> list[Selection]:
        if named := self._named(selector):
            return named
        own = [self.own[origin] for origin in naming.matching(self.own, selector)]
        if not selector.startswith(TYPE):
            nodes = (node for node, name in self.names.items() if fnmatchcase(name, selector))
            return _outermost(own) or [matches.of_node(self.graph, node) for node in nodes]
        wanted = selector.removeprefix(TYPE)
        stock = [node for node in self.names if node.custom is None]
        nodes = (node for node in stock if naming.has_type(node.op, node.opset, wanted))
        direct = [match for match in own if not match.is_replaced]
        if not own:
            direct = [matches.of_node(self.graph, node) for node in nodes]
        return _outermost([*direct, *self._idioms(naming.usual_type(wanted), stock)])

    def _idioms(self, wanted: str, stock: Sequence[Node]) -> Iterator[Selection]:
        for idiom in (name for name in IDIOMS if name.lower() == wanted):
            for members in find_idiom(idiom, stock, self.consumers):
                yield matches.of_chain(self.graph, self._sorted(members))
        for idiom in (name for name in ROW_IDIOMS if name.lower() == wanted):
            for members, attributes in find_row_idiom(idiom, self.graph, stock, self.consumers):
                # A part of some other operator, such as GroupNormalization, is not what the user sees.
                if self._whole(members) == members:
                    yield matches.of_row_idiom(self.graph, self._sorted(members), idiom, attributes)

    def _sorted(self, members: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(sorted(members, key=self.order.__getitem__))

    def _whole(self, members: set[Node]) -> set[Node]:
        """With all of each model node that they are part of."""
        origins = {node.origins[-1] for node in members if node.origins and not node.custom}
        return members.union(*(self.own[origin].nodes for origin in origins if origin in self.own))

    def _chains(self, selector: str) -> list[Selection]:
        first, _, last = selector.partition(CHAIN)
        starts = {match.nodes[-1]: match for match in self._require(first)}
        ends = {match.nodes[-1]: match for match in self._require(last)}
        chains = []
        for start in starts:
            end = next((node for node in self._walk(start, self._after) if node in ends), None)
            if end is None:
                continue
            nearest_start = next(node for node in self._walk(end, self._before) if node in starts)
            if start is nearest_start:
                chains.append(self._chain(starts[start], ends[end]))
        if chains := chains or [match for node, match in starts.items() if node in ends]:
            return chains
        raise InputError(f"no path leads from {first!r} to {last!r}", "Put the earlier node first.")

    def _chain(self, first: Selection, last: Selection) -> Selection:
        start = first.nodes[-1]
        end = last.nodes[-1]
        between = set(self._walk(start, self._after, end)) & set(self._walk(end, self._before, start))
        inner = between - {*first.nodes, *last.nodes}
        members = {*first.nodes, *(self._whole(inner) if last.origin else inner), *last.nodes}
        return matches.of_chain(self.graph, self._sorted(members), last)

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


def _outermost(found: Sequence[Selection]) -> list[Selection]:
    """Without the matches that lie inside another, as a function's body does in its call."""
    kept = set()
    covered: set[Node] = set()
    for match in sorted(found, key=lambda one: -len(one.nodes)):
        if not covered.issuperset(match.nodes):
            kept.add(id(match))
            covered.update(match.nodes)
    return [match for match in found if id(match) in kept]
