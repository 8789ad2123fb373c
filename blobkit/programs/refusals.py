"""Finding every node of a model that Intel's compiler refuses. It names only the first that it meets."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from blobkit._base.errors import BlobkitError
from blobkit._base.progress import log
from blobkit.graph import Graph
from blobkit.graph.cutting import part_of
from blobkit.graph.selection import Selection, units
from blobkit.intel.diagnostics import GraphRefused

MAX_ROUNDS = 24

Compile = Callable[[Graph], object]


def refused_nodes(
    graph: Graph, compile_graph: Compile, first: GraphRefused | None = None
) -> list[tuple[Selection, str]]:
    """Compiles the graph without the nodes found so far, until it passes. `first` is a refusal at hand."""
    everything = units(graph)
    absent = [match for match in everything if match.stand_ins or match.is_replaced]
    found: list[tuple[Selection, str]] = []
    for _ in range(MAX_ROUNDS):
        stock = [match for match in everything if match not in absent]
        refusal = first or _refusal(graph, absent, compile_graph)
        first = None
        if refusal is None:
            break
        blamed = [m for m in stock if any(graph.layer_names[node] in refusal.nodes for node in m.nodes)]
        if len(blamed) > 1:  # the message also quotes the neighbours of the node at fault
            alone = [m for m in blamed if _refusal(graph, [m], compile_graph, alone=True)]
            blamed = alone or blamed
        if not blamed:
            break
        kinds = set(map(_kind, blamed))
        alike = [match for match in stock if _kind(match) in kinds]
        words = " ".join(line.strip() for line in refusal.cause.splitlines()[1:3])
        found += [(match, f"Intel's compiler refused it: {words}") for match in alike]
        absent += alike
    return found


def _kind(match: Selection) -> str:
    """Nodes that agree in this fare alike."""
    settings = [one.producer.value for one in match.constants if one.spec.element_count <= 16]
    specs = [tensor.spec for tensor in match.operands]
    return repr((match.op, dict(match.attributes), specs, match.output_specs, settings))


def _refusal(
    graph: Graph, matches: Sequence[Selection], compile_graph: Compile, alone: bool = False
) -> GraphRefused | None:
    """What the compiler says to the graph without these nodes, or to them alone."""
    given = [tensor for match in matches for tensor in match.outputs if tensor]
    wanted = [tensor for match in matches for tensor in match.inputs]
    if alone:
        given, wanted = wanted, given
    else:
        wanted += graph.outputs
    known = {*given, *graph.inputs}
    outputs = [
        one for one in dict.fromkeys(wanted) if one not in known and one.producer in graph.varying_nodes
    ]
    if not outputs:
        return None
    log.info("Looking for more nodes that Intel's compiler refuses")
    try:
        compile_graph(part_of(graph, known, outputs)[0])
    except GraphRefused as refusal:
        return refusal
    except BlobkitError as error:  # what was found already is worth more than this
        log.info("That search stopped: %s", error.cause)
    return None
