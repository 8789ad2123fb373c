"""A tree of annotations over some files, with links across it, and its JSON."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from typing import Any

from blobkit._base.errors import BlobkitError, DamagedError, InputError, UnknownFormatError
from blobkit._base.files import StrPath
from blobkit.formats.layout import Buffer
from blobkit.viz.annotations import Address, Artifact, Category, Field, Link, Node, Span

_ENVELOPE = {"format": "npunlock.artifact-graph", "version": 1}
_CATEGORIES = (
    Category("metadata", "Metadata", "#4c78a8"),
    Category("code", "Code", "#f58518"),
    Category("data", "Data", "#54a24b"),
    Category("reference", "References", "#b279a2"),
    Category("unknown", "Unknown", "#8c8c8c"),
)

ArtifactData = Mapping[str, Buffer | StrPath]


class ArtifactGraph:
    def __init__(self, title: str, *, categories: Iterable[Category] = _CATEGORIES) -> None:
        self.title = title
        self.categories = {category.id: category for category in categories}
        self.artifacts: dict[str, Artifact] = {}
        self.nodes: dict[str, Node] = {}
        self.links: list[Link] = []
        self.parents: dict[str, str] = {}  # by the child's id

    def artifact(self, artifact_id: str, **keywords: Any) -> Artifact:
        """Add a file. The keywords are Artifact's."""
        if artifact_id in self.artifacts:
            raise InputError(f"there is an artifact {artifact_id!r} already", "Give each its own id.")
        self.artifacts[artifact_id] = Artifact(artifact_id, **keywords)
        return self.artifacts[artifact_id]

    def node(
        self,
        node_id: str,
        *,
        label: str | None = None,
        kind: str = "entity",
        category: str = "metadata",
        spans: Iterable[Span] = (),
        properties: Mapping[str, Any] | None = None,
        fields: Mapping[str, Any] | None = None,
        addresses: Mapping[str, Address | int] | None = None,
        description: str | None = None,
        parent: Node | str | None = None,
    ) -> Node:
        if node_id in self.nodes:
            raise InputError(f"there is a node {node_id!r} already", "Give each its own id.")
        if category not in self.categories:
            raise InputError(f"unknown category {category!r}", f"Choose one of {', '.join(self.categories)}.")
        if parent is not None:
            self.parents[node_id] = self._id_of(parent)
        self.nodes[node_id] = Node(
            node_id,
            label or node_id,
            kind,
            category,
            tuple(spans),
            dict(properties or {}),
            {name: one if isinstance(one, Field) else Field(one) for name, one in (fields or {}).items()},
            {
                name: Address(name, one) if isinstance(one, int) else one
                for name, one in (addresses or {}).items()
            },
            description,
        )
        return self.nodes[node_id]

    def contain(self, parent: Node | str, child: Node | str) -> None:
        child_id = self._id_of(child)
        ancestor: str | None = self._id_of(parent)
        while ancestor not in (None, child_id):
            ancestor = self.parents.get(ancestor or "")
        if ancestor == child_id or child_id in self.parents:
            raise InputError(f"node {child_id!r} cannot go there", "A node has one parent, outside itself.")
        self.parents[child_id] = self._id_of(parent)

    def link(
        self,
        source: Node | str,
        target: Node | str,
        kind: str,
        *,
        properties: Mapping[str, Any] | None = None,
    ) -> Link:
        self.links.append(Link(self._id_of(source), self._id_of(target), kind, dict(properties or {})))
        return self.links[-1]

    def _id_of(self, node: Node | str) -> str:
        node_id = node.id if isinstance(node, Node) else node
        if node_id not in self.nodes:
            raise InputError(f"there is no node {node_id!r}", "Add it first.")
        return node_id

    def validate(self) -> None:
        for node in self.nodes.values():
            for span in [*node.spans, *(span for one in node.fields.values() for span in one.spans)]:
                if self.artifacts.get(span.artifact.id) is not span.artifact or span.end > span.artifact.size:
                    raise InputError(
                        f"a span of node {node.id!r} lies outside this graph's artifacts", "Mend it."
                    )

    def to_dict(self, *, include_data: bool = False) -> dict[str, Any]:
        self.validate()
        artifacts = []
        for artifact in self.artifacts.values():
            entry = {key: getattr(artifact, key) for key in ("id", "name", "size", "sha256", "media_type")}
            if include_data:
                entry["data_base64"] = base64.b64encode(artifact.read()).decode()
            artifacts.append(entry)
        nodes = {node_id: _plain(node) for node_id, node in self.nodes.items()}
        for child, parent in self.parents.items():
            nodes[child]["parent"] = parent
        return {
            **_ENVELOPE,
            "title": self.title,
            "categories": _plain(list(self.categories.values())),
            "artifacts": artifacts,
            "nodes": list(nodes.values()),
            "links": _plain(self.links),
        }

    def dumps(self, *, include_data: bool = False, indent: int | None = 2) -> str:
        return json.dumps(self.to_dict(include_data=include_data), indent=indent)

    @classmethod
    def loads(cls, value: str | bytes, *, artifact_data: ArtifactData | None = None) -> ArtifactGraph:
        return cls.from_dict(json.loads(value), artifact_data=artifact_data)

    @classmethod
    def from_dict(
        cls, value: Mapping[str, Any], *, artifact_data: ArtifactData | None = None
    ) -> ArtifactGraph:
        """`artifact_data` gives, by id, the artifacts whose bytes were left out."""
        if not isinstance(value, Mapping) or any(value.get(key) != one for key, one in _ENVELOPE.items()):
            raise UnknownFormatError("this is no artifact graph of version 1", "Give what `dumps` wrote.")
        try:
            graph = cls(value["title"], categories=[Category(**entry) for entry in value["categories"]])
            for entry in value["artifacts"]:
                graph._read_artifact(entry, artifact_data or {})
            for entry in value["nodes"]:
                graph._read_node(entry)
            for entry in (entry for entry in value["nodes"] if "parent" in entry):
                graph.contain(entry["parent"], entry["id"])
            for entry in value["links"]:
                graph.link(**entry)
        except BlobkitError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DamagedError(f"the artifact graph is incomplete ({error!r})", "Write it again.") from None
        graph.validate()
        return graph

    def _read_artifact(self, entry: Mapping[str, Any], given: ArtifactData) -> None:
        data = base64.b64decode(entry["data_base64"]) if "data_base64" in entry else given.get(entry["id"])
        if data is None:
            raise InputError(f"the bytes of artifact {entry['id']!r} were left out", "Pass artifact_data.")
        artifact = self.artifact(entry["id"], data=data, name=entry["name"], media_type=entry["media_type"])
        if artifact.sha256 != entry["sha256"]:
            raise InputError(f"artifact {artifact.id!r} had other bytes", "Give the file that was annotated.")

    def _read_node(self, entry: Mapping[str, Any]) -> None:
        def spans(owner: Mapping[str, Any]) -> list[Span]:
            listed = owner.get("spans", ())
            return [Span(self.artifacts[one["artifact"]], one["start"], one["end"]) for one in listed]

        def field(one: Mapping[str, Any]) -> Field:
            properties = one.get("properties", {})
            return Field(one.get("value"), spans(one), one.get("display"), one.get("description"), properties)

        self.node(
            entry["id"],
            spans=spans(entry),
            fields={name: field(one) for name, one in entry["fields"].items()},
            addresses={name: Address(**one) for name, one in entry["addresses"].items()},
            **{
                key: entry[key]
                for key in ("label", "kind", "category", "properties", "description")
                if key in entry
            },
        )


def _plain(value: Any) -> Any:
    if isinstance(value, Artifact):
        return value.id
    if is_dataclass(value):
        return {key: _plain(item) for key, item in vars(value).items() if item is not None}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
