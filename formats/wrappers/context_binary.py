"""The context binary of ONNX Runtime's OpenVINO provider: a header, exports, and a BSON index of them.

Layout: `core/providers/openvino/ov_bin_manager.cc` in microsoft/onnxruntime, and bsonspec.org.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import construct as c

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.formats.layout import Record, align, c_string, span
from blobkit.formats.wrappers.wrapper import (
    EXTRACT_ADVICE,
    Member,
    Pieces,
    Wrapper,
    check_part_count,
    size_of,
)

CONTEXT_BINARY = "onnxruntime-context"
MAGIC = b"OVEP_BIN"
HEADER = Record(
    "context binary header",
    40,
    "magic" / c.Bytes(len(MAGIC)),
    *(name / c.Int64ul for name in ("version", "header_size", "bson_start_offset", "bson_size")),
)
MAX_INDEX_BYTES = 64 << 20
BLOB_ALIGNMENT = 1 << 16

_LENGTH = c.Int32sl
BSON_STRING = 0x02
BSON_DOCUMENT = 0x03
BSON_INT64 = 0x12
_INTEGERS = {0x10: c.Int32sl, 0x11: c.Int64ul, BSON_INT64: c.Int64sl}
_FIXED_SIZES = {0x01: 8, 0x08: 1, 0x09: 8, 0x0A: 0} | {kind: f.sizeof() for kind, f in _INTEGERS.items()}
_BYTES_BEYOND_LENGTH = {BSON_STRING: 4, BSON_DOCUMENT: 0, 0x04: 0, 0x05: 5}  # 4 is an array, 5 binary
_MAX_KEY_BYTES = 4096
_MAX_KEYS = 64


class _Element(NamedTuple):
    kind: int
    value: range  # in the file


class _Integer(NamedTuple):
    offset: int
    field: Any
    value: int


def is_context_binary(raw: memoryview) -> bool:
    return raw[: len(MAGIC)] == MAGIC


def read_context_binary(raw: memoryview) -> Wrapper:
    header = HEADER.at(raw)
    start = header.bson_start_offset
    size = header.bson_size
    span(raw, start, size, "the context binary's index")
    if size > MAX_INDEX_BYTES:
        raise UnsupportedError(
            f"its index has {size:,} bytes and the limit is {MAX_INDEX_BYTES:,}", "Check that it is intact."
        )
    blobs = _fields(raw, _Element(BSON_DOCUMENT, range(start, start + size))).get("blob_metadata_map")
    members: list[Member] = []
    for name, entry in _elements(raw, blobs) if blobs else ():
        fields = _fields(raw, entry)
        offset, length = (_integer(raw, fields.get(key), key) for key in ("data_offset", "size"))
        data = span(raw, offset.value, length.value, f"blob {name}")
        members.append(Member(name, data, offset.value, partial(_rewrap, raw, offset, length)))
        check_part_count(len(members))
    if not members:
        raise UnsupportedError("this ONNX Runtime context binary holds no blob", "Compile the model again.")
    description = "ONNX Runtime context binary"
    return Wrapper(CONTEXT_BINARY, description, members, {"version": header.version}, [(0, HEADER)])


def _elements(raw: memoryview, document: _Element) -> Iterator[tuple[str, _Element]]:
    if document.kind != BSON_DOCUMENT:
        raise _unreadable()
    position = document.value.start + _LENGTH.sizeof()
    end = document.value.stop - 1
    while position < end:
        kind = raw[position]
        key, ended, _ = bytes(raw[position + 1 : min(position + _MAX_KEY_BYTES, end)]).partition(b"\0")
        start = position + len(key) + 2
        size = _FIXED_SIZES.get(kind, -1)
        if kind in _BYTES_BEYOND_LENGTH:
            length = _LENGTH.parse(span(raw, start, _LENGTH.sizeof(), "a length in the index"))
            size = length + _BYTES_BEYOND_LENGTH[kind]
        if not ended or not 0 <= size <= end - start:
            raise _unreadable()
        position = start + size
        yield c_string(key), _Element(kind, range(start, position))


def _fields(raw: memoryview, document: _Element) -> dict[str, _Element]:
    return {key: item for _, (key, item) in zip(range(_MAX_KEYS), _elements(raw, document), strict=False)}


def _integer(raw: memoryview, element: _Element | None, key: str) -> _Integer:
    if element is None or element.kind not in _INTEGERS:
        raise DamagedError(f"a blob in the context binary's index has no {key}")
    field = _INTEGERS[element.kind]
    at = element.value
    return _Integer(at.start, field, field.parse(raw[at.start : at.stop]))


def _unreadable() -> DamagedError:
    return DamagedError("the context binary's index is unreadable")


def _rewrap(raw: memoryview, offset: _Integer, length: _Integer, pieces: Pieces) -> Pieces:
    """A blob of a new size goes to the end, so that nothing else moves."""
    size = size_of(pieces)
    if size == length.value:
        return [raw[: offset.value], *pieces, raw[offset.value + size :]]
    start = align(len(raw), BLOB_ALIGNMENT)
    position = 0
    out: Pieces = []
    for number, value in sorted(((offset, start), (length, size)), key=lambda entry: entry[0].offset):
        try:
            out += [raw[position : number.offset], number.field.build(value)]
        except c.ConstructError:
            raise UnsupportedError("the context binary's index has no room", EXTRACT_ADVICE) from None
        position = number.offset + number.field.sizeof()
    return [*out, raw[position:], bytes(start - len(raw)), *pieces]
