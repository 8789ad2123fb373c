"""Records field by field, and what a byte of a file is."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from blobkit._base.errors import InputError
from blobkit.formats.blob import BlobFile
from blobkit.formats.byte_map import iter_records, iter_stretches, parameters_offset
from blobkit.formats.container import elf
from blobkit.formats.container.elf import Section
from blobkit.formats.layout import Field, Record
from blobkit.formats.shave.flow import code_packets
from blobkit.formats.shave.isa import instruction_set
from blobkit.formats.tasks.schedule import ActTask, Code, DmaTask, Site
from blobkit.patches.splice import KernelSummary

_USERS_LISTED = 8


def file_offset(blob: BlobFile, site: Site) -> int:
    return blob.elf_offset + blob.elf.sections[site.section].offset + site.offset


def record_owners(blob: BlobFile) -> dict[int, str]:
    """What each record belongs to, by its offset, where that is more than its section."""
    base = blob.elf_offset
    file = blob.elf
    headers = file.table_span[:: file.layouts.section.size]
    owners = {
        base + offset: f"{section.index}: {section.name or 'null'}"
        for offset, section in zip(headers, file.sections, strict=True)
    }
    with suppress(InputError):
        for task in blob.schedule.tasks:
            owners[file_offset(blob, task.site)] = str(task)
            if isinstance(task, ActTask):
                owners.setdefault(file_offset(blob, task.range_site), str(task))
                block = task.parameters
                start = parameters_offset(file, blob.schedule, task.parameters)
                sides = (("input", block.inputs), ("output", block.outputs))
                names = [f"{side} {k} of {task}" for side, operands in sides for k in range(len(operands))]
                if start is not None:
                    for index, name in enumerate(names):
                        owners[base + start + index * (block.descriptor_size or 0)] = name
        barriers = (site for site in blob.schedule.sites() if site.layout.name == "barrier")
        owners |= {file_offset(blob, site): f"barrier {index}" for index, site in enumerate(barriers)}
    return owners


def list_records(blob: BlobFile) -> Iterator[dict[str, Any]]:
    """Each record with its fields. Values are those in the file, before relocation."""
    owners = record_owners(blob)
    for offset, layout in iter_records(blob):
        yield {
            "offset": offset,
            "size": layout.size,
            "record": layout.name,
            "owner": owners.get(offset),
            "fields": [_field(blob, offset, field) for field in layout.fields],
        }


def _field(blob: BlobFile, record: int, field: Field) -> dict[str, Any]:
    value = field.read(blob.raw, record)
    entry = {
        "name": field.name,
        "offset": record + field.offset,
        "size": field.size,
        "unknown": field.is_unknown,
    }
    if field.width:
        return {**entry, "value": value, "bits": [field.shift, field.shift + field.width - 1]}
    if not isinstance(value, bytes):
        return {**entry, "value": list(value) if isinstance(value, tuple) else value}
    stripped = value.rstrip(b"\0")
    if "name" in field.name:  # one string, or a table of them
        return {
            **entry,
            "value": ", ".join(n.decode(errors="backslashreplace") for n in stripped.split(b"\0") if n),
        }
    return {**entry, "value": value.hex() if stripped else 0}


def explain(blob: BlobFile, offset: int) -> dict[str, Any]:
    """What the byte at `offset` is."""
    if not 0 <= offset < len(blob.raw):
        raise InputError(f"offset {offset:#x} lies outside it", f"Give one from 0 to {len(blob.raw) - 1:#x}.")
    stretch = next(s for s in iter_stretches(blob) if offset < s.offset + s.size)
    inner = offset - blob.elf_offset
    section = next((s for s in blob.elf.sections if 0 <= inner - s.offset < len(s.data)), None)
    report: dict[str, Any] = {
        "offset": offset,
        "value": blob.raw[offset],
        "kind": stretch.kind,
        "section": section
        and {"index": section.index, "name": section.name, "offset": inner - section.offset},
        "record": None,
        "notes": [],
    }
    if stretch.layout:
        report["record"] = _record_at(blob, stretch.offset, stretch.layout, offset)
    elif stretch.kind == "wrapper":
        report["notes"] = [wrapper.description for wrapper in blob.part.wrappers]
    if section:
        with suppress(InputError):  # what is known so far holds without the tasks
            report["notes"] += _relocations(blob, section, inner - section.offset)
            report["notes"] += _uses(blob, section, inner - section.offset)
    return report


def _record_at(blob: BlobFile, start: int, layout: Record, offset: int) -> dict[str, Any]:
    def holds(field: Field) -> bool:
        first = 8 * (start + field.offset) + field.shift
        return first < 8 * offset + 8 and 8 * offset < first + (field.width or 8 * field.size)

    fields = [_field(blob, start, field) for field in layout.fields if holds(field)]
    owner = record_owners(blob).get(start)
    return {"offset": start, "size": layout.size, "record": layout.name, "owner": owner, "fields": fields}


def _relocations(blob: BlobFile, section: Section, offset: int) -> Iterator[str]:
    from blobkit.formats.container.relocation import RELOCATION_TYPES, RUNTIME_SYMBOLS

    for table in (table for table in blob.elf.of_type(elf.SHT_RELA) if table.info == section.index):
        for target, kind, symbol, addend in elf.RELOCATION.tuples(table.data):
            if kind in RELOCATION_TYPES and 0 <= offset - target < RELOCATION_TYPES[kind].cell.size:
                name = f"the loader's symbol {symbol}"
                if table.link != RUNTIME_SYMBOLS:
                    symbols = blob.elf.symbols(blob.elf.section(table.link, str(table)))
                    name = symbols[symbol].name if symbol < len(symbols) else f"symbol {symbol}"
                yield f"relocated by {RELOCATION_TYPES[kind].name} to {name} {addend:+#x}"


def _uses(blob: BlobFile, section: Section, offset: int) -> Iterator[str]:
    schedule = blob.schedule
    segment = next((s for s in schedule.segments if s.section == section.index), None)
    if segment is None:
        return
    address = segment.address + offset
    for code in dict.fromkeys(task.code for task in schedule.invocations):
        if code and code.address <= address < code.address + code.size:
            yield from _in_kernel(blob, code, address - code.address)
    for task in schedule.invocations:
        if address in task.parameters.span:
            yield f"in the parameter block of {task}"
    tasks = (task for task in schedule.tasks if isinstance(task, DmaTask))
    readers = [str(task) for task in tasks if task.kind != "signal" and address in task.source.span]
    if readers:
        listed = readers[:_USERS_LISTED]
        if len(readers) > _USERS_LISTED:
            listed.append("more")
        yield f"read by {', '.join(listed)}"


def _in_kernel(blob: BlobFile, code: Code, offset: int) -> Iterator[str]:
    kernel = blob.kernel(code)
    groups = ", ".join(str(group.index) for group in blob.groups if group.code == code)
    name = KernelSummary.of(kernel).name or "without a name"
    yield f"at {offset:#x} in the kernel {name}, of group {groups}"
    packets = code_packets(kernel, instruction_set(kernel.notes.chip or blob.chip))
    packet = next((packet for packet in packets if packet.offset <= offset < packet.end), None)
    yield f"instruction at {packet.offset:#x}: {packet}" if packet else "among its constants"
    if packet and (line := kernel.notes.line_at(offset)):
        yield f"from {line.file}:{line.line}"
