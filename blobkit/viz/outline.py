"""The page of an ArtifactGraph: its tree, with each node's fields, links and first bytes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from html import escape

from blobkit.viz.annotations import Link, Node, Span
from blobkit.viz.artifact_graph import ArtifactGraph

MAX_BYTES_SHOWN = 256  # of each span
_ROW_BYTES = 16
_HEAD = """<!doctype html><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 15px system-ui, sans-serif }
details { margin: .2em 0 .2em .6em; padding-left: .5em; border-left: 4px solid }
summary { cursor: pointer }
th { text-align: left; padding-right: 1em }
small { opacity: .7 }
:target { outline: 2px solid Highlight }
</style>"""


def render_outline(graph: ArtifactGraph, viewers: Mapping[str, str]) -> str:
    """`viewers` has, by artifact, the address of a page that shows all of it."""
    parts = [_HEAD, f"<title>{escape(graph.title)}</title><h1>{escape(graph.title)}</h1><ul>"]
    for artifact in graph.artifacts.values():
        address = viewers.get(artifact.id)
        viewer = f' <a href="{escape(address)}">Open its schedule and all its bytes</a>' if address else ""
        parts.append(f"<li>{escape(artifact.name)}: {artifact.size:,} bytes.{viewer}</li>")
    return "\n".join([*parts, "</ul>", *_Tree(graph).render()])


class _Tree:
    def __init__(self, graph: ArtifactGraph) -> None:
        self.graph = graph
        self.numbers = {node_id: number for number, node_id in enumerate(graph.nodes)}
        self.children: dict[str | None, list[Node]] = {}
        for node in graph.nodes.values():
            self.children.setdefault(graph.parents.get(node.id), []).append(node)
        self.links: dict[str, list[Link]] = {}
        for link in graph.links:
            self.links.setdefault(link.source, []).append(link)

    def render(self, parent: str | None = None) -> Iterator[str]:
        for node in self.children.get(parent, ()):
            colour = self.graph.categories[node.category].color
            yield f'<details style="border-color: {colour}"{" open" if parent is None else ""}>'
            yield f"<summary>{escape(node.label)} <small>{escape(node.kind)}</small></summary>"
            yield f'<div id="node{self.numbers[node.id]}"><p>{escape(node.description or "")}</p><table>'
            for name, content in self._rows(node):
                yield f"<tr><th>{escape(name)}</th><td>{content}</td></tr>"
            yield "</table>"
            yield from map(_dump, node.spans)
            yield "</div>"
            yield from self.render(node.id)
            yield "</details>"

    def _rows(self, node: Node) -> Iterator[tuple[str, str]]:
        for name, value in node.properties.items():
            yield name, escape(str(value))
        for name, address in node.addresses.items():
            yield name, f"{address.value:#x} <small>{escape(address.space)}</small>"
        for name, field in node.fields.items():
            remarks = " ".join([*map(_place, field.spans), escape(field.description or "")])
            yield name, f"{escape(field.display or str(field.value))} <small>{remarks}</small>"
        for link in self.links.get(node.id, ()):
            label = escape(self.graph.nodes[link.target].label)
            yield link.kind, f'<a href="#node{self.numbers[link.target]}">{label}</a>'


def _place(span: Span) -> str:
    return f"{span.size:,} bytes at {span.start:#x} of {escape(span.artifact.name)}"


def _dump(span: Span) -> str:
    end = min(span.end, span.start + MAX_BYTES_SHOWN)
    rows = [
        f"{start:08x}  {span.artifact.read(start, min(start + _ROW_BYTES, end)).hex(' ')}"
        for start in range(span.start, end, _ROW_BYTES)
    ]
    if end < span.end:
        rows.append("...")
    return "\n".join([f"<pre>{_place(span)}", *rows, "</pre>"])
