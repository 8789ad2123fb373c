"""The annotations of a blob and a kernel ELF."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from blobkit._base.errors import blaming
from blobkit._base.files import StrPath, map_file
from blobkit.blob import open as open_blob
from blobkit.formats.blob import BlobFile
from blobkit.formats.byte_map import content_of
from blobkit.formats.container import elf
from blobkit.formats.container.elf import Elf
from blobkit.formats.kernels.kernel_elf import read_kernel_elf
from blobkit.formats.layout import Buffer
from blobkit.formats.tasks.schedule import Code, Site
from blobkit.viz.annotations import Artifact, Field, Node, Span
from blobkit.viz.artifact_graph import ArtifactGraph

BLOB_MEDIA_TYPE = "application/x-npu-blob"
_CATEGORY_OF_CONTENT = {"code": "code", "constants": "data", "parameters": "data"}


def build_npunlock_graph(
    native: Buffer | StrPath,
    kernel: Buffer | StrPath | None = None,
    *,
    title: str = "NPU blob",
    native_name: str = "blob",
    kernel_name: str = "kernel",
    target_groups: Sequence[Sequence[Any]] | None = None,
) -> ArtifactGraph:
    """A blob's sections, invocations, ranges and kernels, and where `kernel`'s code is among them.

    `target_groups`, from `discover_patch_targets`, add to the invocations' properties.
    """
    graph = ArtifactGraph(title)
    blob = open_blob(native if isinstance(native, str | os.PathLike) else bytes(native))._parsed
    artifact = graph.artifact("native", data=blob.raw, name=native_name, media_type=BLOB_MEDIA_TYPE)
    targets = {target.invocation_index: target for group in target_groups or () for target in group}
    codes = _BlobAnnotator(graph, artifact, blob).annotate(targets)
    if kernel is not None:
        with blaming(kernel if isinstance(kernel, str | os.PathLike) else kernel_name):
            raw = bytes(map_file(kernel) if isinstance(kernel, str | os.PathLike) else kernel)
            text = read_kernel_elf(raw).text
        file = Elf(memoryview(raw))
        sections = _sections(graph, graph.artifact("kernel", data=raw, name=kernel_name), file, 0)
        for section in (section for section in file.sections if section.name == ".text"):
            for node in (node for code, node in codes.items() if blob.kernel(code).text == text):
                graph.link(sections[section.index], node, "identical_bytes")
    return graph


def _sections(graph: ArtifactGraph, artifact: Artifact, file: Elf, base: int) -> dict[int, Node]:
    root = graph.node(artifact.id, label=artifact.name, kind="file", spans=[Span(artifact, 0, artifact.size)])
    nodes = {}
    for section in (section for section in file.sections if len(section.data)):
        category = _CATEGORY_OF_CONTENT.get(content_of(section), "metadata")
        if section.type in (elf.SHT_RELA, elf.SHT_SYMTAB):
            category = "reference"
        elif section.name == ".text":
            category = "code"
        start = base + section.offset
        nodes[section.index] = graph.node(
            f"{artifact.id}/section/{section.index}",
            label=section.name,
            kind="section",
            category=category,
            spans=[Span(artifact, start, start + len(section.data))],
            parent=root,
        )
    return nodes


class _BlobAnnotator:
    def __init__(self, graph: ArtifactGraph, artifact: Artifact, blob: BlobFile) -> None:
        self.graph = graph
        self.artifact = artifact
        self.blob = blob
        self.sections = _sections(graph, artifact, blob.elf, blob.elf_offset)

    def annotate(self, targets: dict[int, Any]) -> dict[Code, Node]:
        """Gives the node of each kernel's code."""
        codes: dict[Code, Node] = {}
        ranges: dict[int, Node] = {}
        for task in self.blob.schedule.invocations:
            properties: dict[str, Any] = {"kind": task.kind, "tile": task.tile}
            for side, operands in (("inputs", task.inputs), ("outputs", task.outputs)):
                properties[side] = [f"{operand.dtype}{list(operand.shape)}" for operand in operands]
            if task.index in targets:
                properties["target"] = asdict(targets[task.index])
            invocation = self._record("invocation", task.index, task.site, properties)
            if task.code and task.code not in codes:
                codes[task.code] = self._code(task.code, len(codes))
            if task.range_index not in ranges:
                ranges[task.range_index] = self._record("range", task.range_index, task.range_site, {})
                if task.code:
                    self.graph.link(ranges[task.range_index], codes[task.code], "uses_code")
            self.graph.link(invocation, ranges[task.range_index], "uses_range")
        return codes

    def _span(self, section: int, offset: int, size: int) -> Span:
        start = self.sections[section].spans[0].start + offset
        return Span(self.artifact, start, start + size)

    def _record(self, kind: str, index: int, site: Site, properties: dict[str, Any]) -> Node:
        span = self._span(site.section, site.offset, site.layout.size)
        fields = {}
        for field in site.layout.fields:
            value = field.read(self.blob.raw, span.start)
            place = self._span(site.section, site.offset + field.offset, field.size)
            fields[field.name] = Field(value.hex() if isinstance(value, bytes) else value, [place])
        return self.graph.node(
            f"native/{kind}/{index}",
            label=f"{kind} {index}",
            kind=kind,
            spans=[span],
            fields=fields,
            properties=properties,
            parent=self.sections[site.section],
        )

    def _code(self, code: Code, index: int) -> Node:
        name = self.blob.kernel(code).notes.name
        segment = self.blob.schedule.segment_at(range(code.address, code.address + code.size))
        assert segment and segment.section is not None  # or `kernel` would have refused it
        return self.graph.node(
            f"native/code/{index}",
            label=name or f"kernel {index}",
            kind="code",
            category="code",
            spans=[self._span(segment.section, code.address - segment.address, code.size)],
            addresses={"entry": code.entry},
            parent=self.sections[segment.section],
        )
