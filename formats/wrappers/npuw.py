"""Exports of NPUW, the part of OpenVINO that splits a model, such as an LLM, into several blobs.

The layouts are as observed. Each inner blob is a whole export, directly preceded by its length.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

import construct as c

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.formats.container import elf
from blobkit.formats.layout import Record
from blobkit.formats.wrappers.openvino import is_export
from blobkit.formats.wrappers.wrapper import MAX_PARTS, Member, Pieces, Wrapper, check_part_count, size_of

_STREAM_MAGIC = b"\x13\x37npuw"
_RECORDS_MAGIC = b"NPUWORC\0"
_MODEL_TAG = b"COMPMO"
_LLM_TAG = b"LLMCMO"
# Up to OpenVINO 2026.1, a stream of private data follows this header.
STREAM_HEADER = Record("NPUW header", 24, "magic" / c.Bytes(6), "tag" / c.Bytes(6), "openvino" / c.Int32ul[3])
# From 2026.2 on, nested records follow this one.
RECORDS_HEADER = Record(
    "NPUW header", 26, "magic" / c.Bytes(8), "version" / c.Int16ul, "schema" / c.Bytes(16)
)
RECORD_HEADER = Record(
    "NPUW record", 20, "type" / c.Int16ul, "version" / c.Int16ul, "flags" / c.Int64ul, "length" / c.Int64ul
)
LENGTH = Record("NPUW blob length", 8, "length" / c.Int64ul)
_LEAF = 2  # a flag: the record holds data, not records
_MAX_LEAF_PREFIX = 64  # what a record may hold ahead of its blob
_BLOB_START = re.compile(re.escape(elf.MAGIC + bytes([elf.CLASS_64])))

Lengths = Sequence[tuple[int, Record]]  # the records whose `length` covers a blob


def is_npuw(raw: memoryview) -> bool:
    return bytes(raw[: len(_RECORDS_MAGIC)]).startswith((_STREAM_MAGIC, _RECORDS_MAGIC))


def read_npuw(raw: memoryview) -> Wrapper:
    has_records = raw[: len(_RECORDS_MAGIC)] == _RECORDS_MAGIC
    layout = RECORDS_HEADER if has_records else STREAM_HEADER
    header = layout.at(raw)
    leaves = dict(_leaves(raw)) if has_records else {}
    is_llm = not has_records and header.tag == _LLM_TAG
    members = []
    records = {0: layout}
    for number, export in enumerate(_exports(raw)):
        lengths: Lengths | None = () if not has_records and header.tag == _MODEL_TAG else None
        for start in range(export.start - _MAX_LEAF_PREFIX, export.start - LENGTH.size + 1) if leaves else ():
            lengths = leaves.get(start, lengths)
        covering = [*(lengths or ()), (export.start - LENGTH.size, LENGTH)]
        records.update(covering)
        members.append(
            Member(
                str(number),
                raw[export.start : export.stop],
                export.start,
                "blobkit does not know every length in this kind of NPUW export"
                if lengths is None
                else partial(_rewrap, raw, export, covering),
            )
        )
    if not members:
        raise UnsupportedError(
            "this NPUW export holds no readable NPU blob: it is encrypted, cut short or wholly for the CPU",
            "Export the model again, without encryption callbacks.",
        )
    facts = {"openvino": None if has_records else ".".join(map(str, header.openvino))}
    title = "NPUW LLM export" if is_llm else "NPUW export"
    description = f"{title}, {len(members)} {'parts' if len(members) > 1 else 'part'}"
    return Wrapper("npuw-llm" if is_llm else "npuw", description, members, facts, sorted(records.items()))


def _exports(raw: memoryview) -> Iterator[range]:
    position = LENGTH.size
    candidates = 0
    while match := _BLOB_START.search(raw, position):
        candidates += 1
        check_part_count(candidates)
        start = match.start()
        end = start + LENGTH.at(raw, start - LENGTH.size).length
        position = match.end()
        if end <= len(raw) and is_export(raw[start:end]):
            position = end
            yield range(start, end)


def _leaves(raw: memoryview) -> Iterator[tuple[int, Lengths]]:
    """Where the data of each record within the outermost one starts, and those two records."""
    outermost = RECORDS_HEADER.size
    position = outermost + RECORD_HEADER.size
    end = position + RECORD_HEADER.at(raw, outermost).length
    if end > len(raw):
        raise DamagedError("the NPUW export is shorter than its first record")
    for _ in range(2 * MAX_PARTS):
        if position + RECORD_HEADER.size > end:
            return
        header = RECORD_HEADER.at(raw, position)
        start = position + RECORD_HEADER.size
        if header.flags & _LEAF and start + header.length <= end:
            yield start, [(outermost, RECORD_HEADER), (position, RECORD_HEADER)]
        position = start + header.length


def _rewrap(raw: memoryview, old: range, lengths: Lengths, pieces: Pieces) -> Pieces:
    growth = size_of(pieces) - len(old)
    position = 0
    before: Pieces = []
    for offset, layout in lengths:
        record = bytearray(raw[offset : offset + layout.size])
        layout.update(record, 0, length=max(layout.at(record).length + growth, 0))
        before += [raw[position:offset], record]
        position = offset + layout.size
    return [*before, *pieces, raw[old.stop :]]
