"""All that the page shows, as plain data. Long tables are lists of rows, whose columns `model.js` names."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any

from blobkit._base.errors import UnsupportedError
from blobkit.formats.blob import BlobFile
from blobkit.formats.byte_map import Stretch, iter_stretches, parameters_offset
from blobkit.formats.layout import Record
from blobkit.formats.shave.listing import disassemble
from blobkit.formats.tasks.schedule import ActTask, Code, DmaTask, Task
from blobkit.inspection.explanation import file_offset, record_owners
from blobkit.inspection.summary import summarize
from blobkit.inspection.task_facts import FactFinder
from blobkit.inspection.views import text
from blobkit.inspection.views.timeline import lay_out, occupations
from blobkit.patches.splice import KernelSummary

MAX_EMBEDDED_BYTES = 32 << 20
_BULK_KINDS = ("constants", "wrapper", "unknown", "padding")  # only their start is shown
_BULK_BYTES = 64 << 10
_MAX_LISTED_CODE_BYTES = 4 << 20


def page_data(blob: BlobFile, name: str) -> dict[str, Any]:
    report = summarize(blob)
    stretches = list(iter_stretches(blob))
    layouts = list(dict.fromkeys(stretch.layout for stretch in stretches if stretch.layout))
    data = {
        "name": name,
        "size": len(blob.raw),
        "headline": text.headline(report),
        "facts": list(text.facts(report)),
        "tables": [[headings, rows] for headings, rows in text.tables(report) if rows],
        "purposes": report["bytes"],
        "sections": [section for section in report["sections"] if section["offset"] is not None],
        "layouts": [
            [layout.name, layout.size, [[*f, f.is_unknown] for f in layout.fields]] for layout in layouts
        ],
        "runs": _runs(stretches, layouts),
        "owners": record_owners(blob),
        "bytes": list(_embedded(blob, stretches)),
    }
    nothing: dict[str, Any] = {key: [] for key in ("tasks", "queues", "barriers", "kernels", "tiles", "cmx")}
    return data | (nothing if report["unread"] else _schedule(blob))


def _runs(stretches: list[Stretch], layouts: list[Record]) -> list[list[Any]]:
    """Offset, size, kind and layout, with records of one layout that follow each other as one run."""
    numbers = {layout: number for number, layout in enumerate(layouts)}
    runs: list[list[Any]] = []
    for offset, size, kind, layout in stretches:
        if layout and runs and runs[-1][3] == numbers[layout]:
            runs[-1][1] += size
        else:
            runs.append([offset, size, kind, numbers[layout] if layout else None])
    return runs


def _embedded(blob: BlobFile, stretches: list[Stretch]) -> Iterator[tuple[int, str]]:
    spans: list[list[int]] = []
    room = MAX_EMBEDDED_BYTES
    for offset, size, kind, _ in stretches:
        size = min(size, room, _BULK_BYTES if kind in _BULK_KINDS else size)
        room -= size
        if spans and spans[-1][1] == offset:
            spans[-1][1] += size
        elif size:
            spans.append([offset, offset + size])
    return ((start, base64.b64encode(blob.raw[start:stop]).decode()) for start, stop in spans)


def _queue_order(name: str) -> tuple[bool, bool, str]:
    """DMA first, and ACT last."""
    return not name.startswith("DMA"), name.startswith("A"), name


def _schedule(blob: BlobFile) -> dict[str, Any]:
    schedule = blob.schedule
    timeline = lay_out(schedule)
    finder = FactFinder(blob)
    queues = sorted({task.queue for task in schedule.tasks}, key=_queue_order)
    codes = list(dict.fromkeys(code for task in schedule.invocations if (code := task.code or task.preloads)))
    groups: dict[Task, int] = {task: group.index for group in blob.groups for task in group.invocations}
    numbers = {task: number for number, task in enumerate(schedule.tasks)}

    def row(task: Task) -> list[Any]:
        code = (task.code or task.preloads) if isinstance(task, ActTask) else None
        meaning = finder.of(task).meaning
        facts = list(meaning.items())[:3] if task.engine == "DPU" else list(meaning.items())
        return [
            str(task),
            task.engine,
            queues.index(task.queue),
            timeline.steps[task],
            task.waits,
            task.posts,
            facts,
            list(_links(blob, task)),
            groups.get(task),
            codes.index(code) if code else None,
        ]

    tiles = [segment for segment in schedule.segments if segment.tile is not None]
    return {
        "problem": timeline.problem,
        "queues": queues,
        "tasks": list(map(row, schedule.tasks)),
        "barriers": [
            [step, *barrier[:3]]
            for step, barrier in zip(timeline.barrier_steps, schedule.barriers, strict=True)
        ],
        "kernels": list(_kernels(blob, codes)),
        "tiles": [[segment.tile, segment.size] for segment in tiles],
        "cmx": [
            [o.tile, o.offset, o.size, o.first, o.last, numbers[o.writer]]
            for o in occupations(schedule, timeline)
        ],
    }


def _stored_at(blob: BlobFile, address: int) -> int | None:
    segment = blob.schedule.segment_at(range(address, address + 1))
    if segment is None or segment.section is None or segment.data is None:
        return None
    return blob.elf_offset + blob.elf.sections[segment.section].offset + address - segment.address


def _links(blob: BlobFile, task: Task) -> Iterator[tuple[str, int]]:
    """Places in the file that belong to the task, its own record first."""
    yield "record", file_offset(blob, task.site)
    if isinstance(task, ActTask):
        yield "range", file_offset(blob, task.range_site)
        if (start := parameters_offset(blob.elf, blob.schedule, task.parameters)) is not None:
            yield "parameters", blob.elf_offset + start
    elif isinstance(task, DmaTask) and (source := _stored_at(blob, task.source.address)) is not None:
        yield "source", source


def _kernels(blob: BlobFile, codes: list[Code]) -> Iterator[dict[str, Any]]:
    room = _MAX_LISTED_CODE_BYTES
    for code in codes:
        kernel = blob.kernel(code)
        summary = KernelSummary.of(kernel)
        room -= code.size
        try:
            listing = (
                disassemble(kernel) if room >= 0 else "; too much code for one page: use `blobkit disasm`"
            )
        except UnsupportedError as error:
            listing = f"; {error.cause}"
        yield {
            "name": summary.name or summary.sha256[:8],
            "offset": _stored_at(blob, code.address),
            "size": code.size,
            "groups": [group.index for group in blob.groups if group.code == code],
            "listing": listing,
        }
