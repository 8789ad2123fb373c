"""The nodes of a graph that meet an entry of the catalogue."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from blobkit.faults.catalogue import FAULTS
from blobkit.faults.entries import Site
from blobkit.formats.blob import BlobFile
from blobkit.graph import Graph, Node, Tensor
from blobkit.graph.matches import shown_name


@dataclass(frozen=True)
class KnownFault:
    node: str  # as a selector names it
    name: str  # of the catalogue's entry
    condition: str
    effect: str
    evidence: str

    def __str__(self) -> str:
        return f"Intel's fault {self.name} ({_lower(self.condition)}): {_lower(self.effect)}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def known_faults(
    graph: Graph,
    chip: str,
    release: str | None = None,
    kept_in_fp32: Iterable[str] = (),
    blob: BlobFile | None = None,
) -> list[KnownFault]:
    """`release` is that of Intel's compiler, if it is known. Some faults are found only with the `blob`."""
    faults = [one for one in FAULTS if chip in one.chips and release not in one.absent_from]
    readers: dict[Tensor, list[Node]] = {}
    for node in graph.nodes:
        for tensor in node.inputs:
            readers.setdefault(tensor, []).append(node)
    kept = frozenset(map(str.lower, kept_in_fp32))
    found = (
        KnownFault(shown_name(graph, node), fault.name, fault.condition, fault.effect, fault.evidence)
        for node in graph.nodes
        for fault in faults
        if node.op.lower() in map(str.lower, fault.operators)
        and node in graph.varying_nodes
        and not node.custom
        if fault.applies(Site(node, graph, readers, kept, blob))
    )
    return list(dict.fromkeys(found))


def fault_warnings(found: Sequence[KnownFault], advice: str) -> Iterator[str]:
    """One for each fault."""
    by_fault: dict[str, list[KnownFault]] = {}
    for one in found:
        by_fault.setdefault(one.name, []).append(one)
    for first, *others in by_fault.values():
        nodes = f"{first.node!r} and {len(others)} more" if others else repr(first.node)
        yield f"node {nodes} may meet {first}. {advice}"


def _lower(text: str) -> str:
    return text[0].lower() + text[1:]
