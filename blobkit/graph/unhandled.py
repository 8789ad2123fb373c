"""The one error that lists every node which still needs a kernel."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from blobkit._base.errors import CompileError, UnsupportedError
from blobkit.graph.graph import Graph
from blobkit.graph.matches import Selection
from blobkit.graph.naming import TYPE
from blobkit.graph.selection import units
from blobkit.graph.tensor import STAND_IN

KERNEL_ADVICE = (
    'Give each a kernel: `--custom SELECTOR=K.c`, or `{SELECTOR: "K.c"}` in Python. '
    "`--stub SELECTOR` writes one to start from."
)
_NEEDS = {"open length": "capacity=N", "open rank": "output=TYPE[SHAPE]"}


@dataclass(frozen=True)
class Unhandled:
    name: str
    op: str
    domain: str
    selector: str  # it matches no node that is fine
    reason: str
    needs: str | None  # what the user must give besides a kernel


class UnhandledNodes(CompileError, UnsupportedError):
    """A model has nodes that OpenVINO or Intel's compiler does not take. `nodes` lists them."""

    stage = "ir2blob"
    nodes: tuple[Unhandled, ...] = ()

    def details(self) -> dict[str, Any]:
        return {"nodes": [asdict(node) for node in self.nodes]}


def unread(graph: Graph) -> list[tuple[Selection, str]]:
    """The nodes that OpenVINO could not read, each with the reason."""
    if all(node.op != STAND_IN for node in graph.nodes):
        return []
    return [(match, match.stand_ins[0].refusal or "") for match in units(graph) if match.stand_ins]


def require_handled(graph: Graph, advice: str = KERNEL_ADVICE) -> None:
    if found := unread(graph):
        raise unhandled_error(graph, found, advice)


def unhandled_error(
    graph: Graph, found: Sequence[tuple[Selection, str]], advice: str = KERNEL_ADVICE
) -> UnhandledNodes:
    listed = {match for match, _ in found}
    fine = {match.op.lower() for match in units(graph) if match not in listed}
    nodes = tuple(
        Unhandled(
            match.name,
            match.op,
            match.origin.domain if match.origin else "",
            match.name if match.op.lower() in fine else TYPE + match.op,
            reason,
            size_needed(match),
        )
        for match, reason in found
    )
    groups: dict[tuple[str, str, str | None], list[Unhandled]] = {}
    for node in nodes:
        groups.setdefault((node.selector, node.reason, node.needs), []).append(node)
    lines = [f"{len(nodes)} nodes need a kernel:" if len(nodes) > 1 else "1 node needs a kernel:"]
    for (selector, reason, needs), members in groups.items():
        names = ", ".join(repr(node.name) for node in members)
        op = f"{members[0].domain}.{members[0].op}".lstrip(".")
        argument = ",".join(filter(None, (f"{selector}=K.c", needs)))
        lines.append(f"  --custom {_quoted(argument)}   for {names} ({op})")
        lines.append(f"    {reason}")
    error = UnhandledNodes("\n".join(lines), _doubts(graph, found) + advice)
    error.nodes = nodes
    return error


def size_needed(match: Selection) -> str | None:
    """The setting of `--custom` that is missing, if an output's size is still open."""
    return next((_NEEDS[one.sizing] for one in match.stand_ins if one.sizing in _NEEDS), None)


def _doubts(graph: Graph, found: Sequence[tuple[Selection, str]]) -> str:
    """A wrong guess at one node's output makes the next node fail for no fault of its own."""
    read = {tensor.producer for match, _ in found for tensor in match.inputs}
    origins = (node.origins[-1] for node in graph.nodes if node in read and node.origins)
    guessed = [repr(origin.name) for origin in origins if origin.sizing != "known"]
    if not guessed:
        return ""
    return (
        f"The model does not say what {', '.join(dict.fromkeys(guessed))} gives, and a wrong guess may be "
        "the cause further on: add `,output=f32[4,64]` to its --custom.\n"
    )


def _quoted(argument: str) -> str:
    return argument if re.fullmatch(r"[\w./:=,-]+", argument) else f'"{argument}"'
