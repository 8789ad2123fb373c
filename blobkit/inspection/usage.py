"""Where a blob's bytes go: in the file, over DMA, and in the chip's memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from blobkit.formats.blob import BlobFile
from blobkit.formats.byte_map import content_of
from blobkit.formats.container import elf
from blobkit.formats.container.elf import Section
from blobkit.formats.container.segments import Segment
from blobkit.formats.tasks.accesses import accesses
from blobkit.formats.tasks.schedule import DmaTask, Pattern, Schedule

_TABLES = (elf.SHT_RELA, elf.SHT_SYMTAB, elf.SHT_STRTAB)


def purpose_of(section: Section) -> str:
    """One of constants, code, parameters, tasks, linking, metadata and scratch."""
    if not len(section.data):
        return "scratch"
    if section.type != elf.SHT_PROGBITS:
        return "linking" if section.type in _TABLES else "metadata"
    content = content_of(section)
    return "tasks" if content == "unknown" else content


def section_list(blob: BlobFile) -> list[dict[str, Any]]:
    return [
        {
            "index": section.index,
            "name": section.name,
            "type": section.type,
            "purpose": purpose_of(section),
            "offset": blob.elf_offset + section.offset if len(section.data) else None,
            "size": section.size,
        }
        for section in blob.elf.sections[1:]
    ]


def file_bytes(blob: BlobFile) -> dict[str, int]:
    """The file's size by purpose, largest first."""
    sizes = Counter({"linking": blob.elf.layouts.header.size + len(blob.elf.table_span)})
    for section in blob.elf.sections:
        sizes[purpose_of(section)] += len(section.data)
    sizes["padding"] = len(blob.elf.raw) - sizes.total()
    sizes["wrapper"] = len(blob.raw) - len(blob.elf.raw)
    return {purpose: size for purpose, size in sizes.most_common() if size > 0}


def memory_name(schedule: Schedule, segment: Segment | None) -> str:
    if segment is None:
        return "unmapped"
    if segment.tile is not None:
        return "CMX"
    if segment.section is None:
        return "input" if segment in schedule.inputs else "output"
    return "scratch" if segment.data is None else "constants"


def dma_routes(schedule: Schedule) -> list[dict[str, Any]]:
    """What DMA does, by the memory that it reads and writes, with the most bytes first."""
    names = {segment: memory_name(schedule, segment) for segment in (None, *schedule.segments)}

    def name_of(pattern: Pattern) -> str:
        return names[schedule.segment_at(range(pattern.address, pattern.address))]

    sizes: dict[tuple[str, str | None, str | None, str | None], list[int]] = {}
    for task in schedule.tasks:
        if isinstance(task, DmaTask) and task.destinations:
            source = "tasks" if task.kind == "fetch" else name_of(task.source)
            route = task.kind, source, name_of(task.destinations[0]), task.feature
            sizes.setdefault(route, []).append((task.destinations[0] if task.indices else task.source).size)
        elif isinstance(task, DmaTask):
            kind = "signal" if task.kind == "data" else task.kind
            sizes.setdefault((kind, None, None, task.feature), []).append(0)
    return [
        {
            **dict(zip(("kind", "source", "destination", "feature"), route, strict=True)),
            "tasks": len(moved),
            "bytes": sum(moved),
        }
        for route, moved in sorted(sizes.items(), key=lambda entry: -sum(entry[1]))
    ]


def memory_use(blob: BlobFile) -> dict[str, Any]:
    """For each tile, the bytes of CMX that lie within something that a task writes; and the DDR scratch."""
    schedule = blob.schedule
    written = {span for task in schedule.tasks for _, span in accesses(task, reads=False)}
    spans: dict[Segment | None, list[range]] = {}
    for span in written:
        spans.setdefault(schedule.segment_at(span), []).append(span)
    tiles = [segment for segment in schedule.segments if segment.tile is not None]
    users_buffer = elf.SHF_USER_INPUT | elf.SHF_USER_OUTPUT
    scratch = (section for section in blob.elf.of_type(elf.SHT_NOBITS) if not section.flags & users_buffer)
    return {
        "cmx": [{"tile": s.tile, "size": s.size, "used": _covered(spans.get(s, ()))} for s in tiles],
        "ddr_scratch": sum(section.size for section in scratch),
    }


def _covered(spans: Iterable[range]) -> int:
    total = reached = 0
    for start, stop in sorted((span.start, span.stop) for span in spans):
        total += max(stop - max(start, reached), 0)
        reached = max(reached, stop)
    return total
