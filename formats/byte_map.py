"""Every record of a blob that blobkit has a layout for, and what the other bytes are."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from blobkit._base.errors import InputError
from blobkit.formats.blob import BlobFile
from blobkit.formats.container import elf, metadata, versions
from blobkit.formats.container.elf import Elf, Section
from blobkit.formats.kernels.descriptor import DESCRIPTORS
from blobkit.formats.kernels.parameters import ParameterBlock
from blobkit.formats.layout import Record
from blobkit.formats.tasks.schedule import Schedule

# What the bytes of a section are, where no record covers them.
_CONTENT_OF_TYPE = {
    elf.SHT_STRTAB: "strings",
    elf.SHT_COMPATIBILITY: "strings",
    elf.SHT_COMPILER_HASH: "strings",
    elf.SHT_METADATA: "padding",
    elf.SHT_PERF_METRICS: "estimates",
    elf.SHT_PROFILING: "profiling",
}
_CONTENT_OF_NAME = {
    "code": ("KernelText", "RtConfig", "shave.text", "shave.runtime"),
    "constants": ("ConstIO", "buffer.Constant", "KernelData", "shave.data"),
    "parameters": ("KernelParams", "shave.params"),
}


class Stretch(NamedTuple):
    """Bytes of the file. `kind` is "record", "code", "constants", "parameters" (attributes, dims and
    strides), "strings", "estimates", "profiling", "wrapper", "padding" (all zeros) or "unknown"."""

    offset: int
    size: int
    kind: str
    layout: Record | None = None


def iter_records(blob: BlobFile) -> Iterator[tuple[int, Record]]:
    """Each known record's offset in `blob.raw` and its layout, by offset.

    A blob whose tasks cannot be read still gives the records of its container and metadata.
    """
    found = dict(_container_records(blob.elf))
    with suppress(InputError):
        found |= _schedule_records(blob.elf, blob.schedule)
    records = {blob.elf_offset + offset: layout for offset, layout in found.items()}
    records |= blob.wrapper_records
    return iter(sorted(records.items(), key=lambda entry: entry[0]))


def iter_stretches(blob: BlobFile) -> Iterator[Stretch]:
    """All of `blob.raw` in order, each byte once."""
    position = 0
    gaps = _Gaps(blob)
    for offset, layout in iter_records(blob):
        if offset >= position:  # in a damaged file, records may overlap
            if offset > position:
                yield from gaps.between(position, offset)
            yield Stretch(offset, layout.size, "record", layout)
            position = offset + layout.size
    yield from gaps.between(position, len(blob.raw))


def content_of(section: Section) -> str:
    """The kind of a section's bytes, apart from its records."""
    named = (kind for kind, names in _CONTENT_OF_NAME.items() if any(name in section.name for name in names))
    return _CONTENT_OF_TYPE.get(section.type) or next(named, "unknown")


class _Gaps:
    def __init__(self, blob: BlobFile) -> None:
        self.raw = blob.raw
        base = blob.elf_offset
        areas = [
            (base + s.offset, base + s.offset + s.size, content_of(s))
            for s in blob.elf.sections
            if len(s.data)
        ]
        areas += [(0, base, "wrapper"), (base + len(blob.elf.raw), len(blob.raw), "wrapper")]
        self.areas = sorted((area for area in areas if area[0] < area[1]), reverse=True)

    def between(self, start: int, stop: int) -> Iterator[Stretch]:
        """Calls must come in the order of the file."""
        while start < stop:
            while self.areas and self.areas[-1][1] <= start:
                self.areas.pop()
            first, last, kind = self.areas[-1] if self.areas else (stop, stop, "")
            end, kind = (min(first, stop), "unknown") if start < first else (min(last, stop), kind)
            if kind in ("unknown", "padding"):
                kind = "unknown" if any(self.raw[start:end]) else "padding"
            yield Stretch(start, end - start, kind)
            start = end


def _container_records(file: Elf) -> Iterator[tuple[int, Record]]:
    yield 0, file.layouts.header
    yield from ((offset, file.layouts.section) for offset in file.table_span[:: file.layouts.section.size])
    layouts = {
        elf.SHT_SYMTAB: file.layouts.symbol,
        elf.SHT_RELA: elf.RELOCATION,
        elf.SHT_NOTE: versions.VERSION_NOTE,
        elf.SHT_PLATFORM_INFO: versions.PLATFORM_INFO,
    }
    for section in file.sections:
        if layout := layouts.get(section.type):
            starts = range(0, len(section.data) - layout.size + 1, layout.size)
            yield from ((section.offset + start, layout) for start in starts)
        elif section.type == elf.SHT_METADATA:
            with suppress(InputError):
                yield from _metadata_records(section)


def _metadata_records(section: Section) -> Iterator[tuple[int, Record]]:
    for _, offset, header, layout in metadata.iter_lists(section.data):
        yield section.offset + offset, metadata.LIST_HEADER
        for index in range(len(layout.rows(section.data, header.count, header.data_offset))):
            yield section.offset + header.data_offset + index * layout.size, layout


def _schedule_records(file: Elf, schedule: Schedule) -> Iterator[tuple[int, Record]]:
    for site in schedule.sites():
        yield file.sections[site.section].offset + site.offset, site.layout
    for task in schedule.invocations:
        block = task.parameters
        start = parameters_offset(file, schedule, task.parameters)
        if start is not None and block.descriptor_size:
            for index in range(len(block.inputs) + len(block.outputs)):
                yield start + index * block.descriptor_size, DESCRIPTORS[block.descriptor_size]


def parameters_offset(file: Elf, schedule: Schedule, block: ParameterBlock) -> int | None:
    """Where a parameter block is stored in the ELF."""
    segment = schedule.segment_at(block.span)
    if segment is None or segment.section is None or segment.data is None:
        return None
    return file.sections[segment.section].offset + block.span.start - segment.address
