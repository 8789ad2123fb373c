"""Finding every node of a model that Intel's compiler refuses. It stops at the first, and may not name it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from blobkit._base.errors import BlobkitError
from blobkit._base.progress import log
from blobkit.graph import Graph, Tensor, input, op
from blobkit.graph.cutting import part_of
from blobkit.graph.selection import Selection, units
from blobkit.intel.diagnostics import CompilerCrashed, GraphRefused

MAX_COMPILES = 100

Compile = Callable[[Graph], object]
Refusal = GraphRefused | CompilerCrashed


def refused_nodes(graph: Graph, compile_graph: Compile, first: Refusal | None) -> list[tuple[Selection, str]]:
    """Each with the reason. `first` is what the compiler said to the whole graph, if it was asked."""
    search = _Search(graph, compile_graph)
    stock = [match for match in units(graph) if not match.stand_ins and not match.is_replaced]
    kinds = {match: _kind(match) for match in stock}
    samples = list({kinds[match]: match for match in stock}.values())
    if not samples:
        return []
    log.info("Looking for the nodes that Intel's compiler refuses")
    x = input("x", shape=(1, 16), dtype="f16")
    if search.refusal_of(Graph([x], [op("Abs", x)])):  # then it is the options that are refused
        return []
    reasons = {kinds[match]: _reason(refusal) for match, refusal in search.culprits(samples)}
    found = [(match, reasons[kinds[match]]) for match in stock if kinds[match] in reasons]
    if found or not isinstance(first, GraphRefused):
        return found
    # No node fails alone, so the fault lies in what surrounds the one that the compiler named.
    named = [match for match in stock if any(graph.layer_names[node] in first.nodes for node in match.nodes)]
    return [(match, _reason(first)) for match in named if len(named) == 1]


def _kind(match: Selection) -> str:
    """Nodes that agree in this fare alike."""
    settings = [one.producer.value for one in match.constants if one.spec.element_count <= 16]
    specs = [(tensor.spec, tensor in match.inputs) for tensor in match.operands]
    return repr((match.op, dict(match.attributes), specs, match.output_specs, settings))


def _reason(refusal: Refusal) -> str:
    words = " ".join(line.strip() for line in refusal.cause.splitlines()[1:3])
    return f"Intel's compiler {'refused' if isinstance(refusal, GraphRefused) else 'crashed on'} it: {words}"


class _Search:
    def __init__(self, graph: Graph, compile_graph: Compile) -> None:
        self._graph = graph
        self._compile = compile_graph
        self._compiles_left = MAX_COMPILES

    def culprits(self, matches: Sequence[Selection]) -> Iterator[tuple[Selection, Refusal]]:
        """Halves the nodes until each refusal has one left. Those that the compiler names go first."""
        refusal = self.refusal_of(self._part(matches)) if matches else None
        if refusal is None:
            return
        if len(matches) == 1:
            yield matches[0], refusal
            return
        names = refusal.nodes if isinstance(refusal, GraphRefused) else frozenset()
        half = [match for match in matches if not names.isdisjoint(self._layers(match))]
        if len(half) in (0, len(matches)):
            half = list(matches[: len(matches) // 2])
        yield from self.culprits(half)
        yield from self.culprits([match for match in matches if match not in half])

    def refusal_of(self, graph: Graph | None) -> Refusal | None:
        if graph is None or self._compiles_left == 0:
            return None
        self._compiles_left -= 1
        try:
            self._compile(graph)
        except (GraphRefused, CompilerCrashed) as refusal:
            return refusal
        except BlobkitError as error:  # what is known already is worth more than this
            log.info("That search stopped: %s", error.cause)
            self._compiles_left = 0
        return None

    def _layers(self, match: Selection) -> Iterable[str]:
        return (self._graph.layer_names[node] for node in match.nodes)

    def _part(self, matches: Sequence[Selection]) -> Graph | None:
        """These nodes alone, with inputs in the place of all that they read."""
        outputs: list[Tensor] = [tensor for match in matches for tensor in match.outputs if tensor]
        given = {tensor for match in matches for tensor in match.inputs}.difference(outputs)
        return part_of(self._graph, given, outputs)[0] if given else None
