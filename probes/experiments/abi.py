"""What changed between two compiler versions, or two chips?

BEFORE and AFTER are each an OpenVINO release (2026.2.1), a chip (4000), both (2026.5.1:4000) or a blob.
The tensor descriptor is measured from the relocations alone, so a layout new to blobkit shows too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import blobkit
from blobkit._base.errors import InputError, blaming
from blobkit.formats.blob import BlobFile
from blobkit.formats.byte_map import content_of, iter_records
from blobkit.formats.container import elf
from blobkit.formats.kernels.descriptor import DESCRIPTORS
from blobkit.formats.kernels.names import code_digest
from blobkit.probes.discovery import Findings, Lab
from blobkit.probes.operations import OPERATIONS
from blobkit.probes.tables import Table

_TOOLS = re.compile(r"(?P<openvino>\d{4}\.\d+\.\d+)?:?(?:NPU)?(?P<chip>\d{4})?", re.IGNORECASE)
_SIZE = "descriptor size"


def run(lab: Lab, before: str, after: str) -> Findings:
    old, new = (_facts(lab, side) for side in lab.track([before, after], "Compiling"))
    keys = dict.fromkeys([*old, *new])
    changes = {key: [old.get(key), new.get(key)] for key in keys if old.get(key) != new.get(key)}
    rows = [[key, *("-" if value is None else value for value in pair)] for key, pair in changes.items()]
    sizes = old[_SIZE], new[_SIZE]
    verb = f"moved from {sizes[0]} to {sizes[1]}" if _SIZE in changes else f"stayed at {sizes[0]}"
    answer = f"The tensor descriptor {verb} bytes." if all(sizes) else "A blob has no descriptors to measure."
    answer += f" {len(changes)} of {len(keys)} facts differ."
    if is_new := any(size and int(size, 16) not in DESCRIPTORS for size in sizes):
        answer += " blobkit has no layout of that size."
    tables = [Table("What differs", ("Fact", before, after), rows)] if rows else []
    return Findings(answer, tables, {"before": old, "after": new, "changes": changes}, surprising=is_new)


def _facts(lab: Lab, side: str) -> dict[str, Any]:
    if side and (tools := _TOOLS.fullmatch(side)):
        chosen: dict[str, Any] = {key: value for key, value in tools.groupdict().items() if value}
        blob = replace(lab, **chosen).compile(OPERATIONS["Maximum"].graph("f16", (1, 2048)))
    else:
        blob = blobkit.open(side)
    with blaming(side):
        return dict(_measured(blob._parsed)) | dict(_read(blob._parsed))


def _measured(blob: BlobFile) -> Iterator[tuple[str, Any]]:
    """What the ELF container alone shows."""
    file = blob.elf
    size, pointers = descriptor_pattern(file)
    yield _SIZE, size and f"{size:#x}"
    yield "descriptor's relocated fields", " ".join(f"{offset:#x}" for offset in pointers)
    tables = list(file.of_type(elf.SHT_RELA))
    kinds = {kind for table in tables for _, kind, _, _ in elf.RELOCATION.tuples(table.data)}
    yield "relocation types", " ".join(map(str, sorted(kinds)))
    for section in file.sections:
        if section.type not in (elf.SHT_NULL, elf.SHT_RELA, elf.SHT_SYMTAB, elf.SHT_STRTAB):
            yield f"section {section.name}", f"{section.size:,} bytes"


def descriptor_pattern(file: elf.Elf) -> tuple[int | None, list[int]]:
    """The period with which relocations repeat at the start of the parameters, and those in one period."""
    section = next(
        (s for s in file.sections if s.type == elf.SHT_PROGBITS and content_of(s) == "parameters"), None
    )
    tables = (table for table in file.of_type(elf.SHT_RELA) if section and table.info == section.index)
    places = sorted({offset for table in tables for offset, *_ in elf.RELOCATION.tuples(table.data)})
    for count in range(2, len(places) // 2 + 1):
        period = places[count] - places[0]
        if [place + period for place in places[:count]] == places[count : 2 * count]:
            return period, places[:count]
    return None, []


def _read(blob: BlobFile) -> Iterator[tuple[str, Any]]:
    """What blobkit's layouts add, as far as they fit."""
    yield from (
        (key.replace("_", " "), value)
        for key, value in asdict(blob.versions).items()
        if key != "compatibility"
    )
    yield from ((f"record: {layout.name}", f"{layout.size} bytes") for _, layout in iter_records(blob))
    with suppress(InputError):
        yield "tiles", blob.metadata.tiles
        for group in blob.groups:
            first = group.invocations[0]
            yield (
                f"group {group.index}: code",
                f"{group.code.size:,} bytes, {code_digest(blob.kernel(group.code).text)}",
            )
            yield (
                f"group {group.index}: chunks",
                f"{len(group.invocations)} x {[list(o.shape) for o in first.outputs]}",
            )
            yield f"group {group.index}: attributes", first.parameters.attributes.hex() or "none"
