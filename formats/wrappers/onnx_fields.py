"""The few fields of an ONNX file that wrappers need, and their encoding. Field numbers: `onnx.proto`.

They are read in place and written in pieces, so that a model of gigabytes is not copied.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import construct as c

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.formats.layout import Buffer, c_string
from blobkit.formats.wrappers.wrapper import Pieces, size_of

MAX_FIELDS = 100_000
_MAX_VARINT_BYTES = 10
_MAX_NAME_BYTES = 1024
_VARINT = 0
_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}


class ModelProto(IntEnum):
    IR_VERSION = 1
    PRODUCER_NAME = 2
    PRODUCER_VERSION = 3
    GRAPH = 7
    OPSET_IMPORT = 8
    METADATA_PROPS = 14


class OperatorSetIdProto(IntEnum):
    DOMAIN = 1
    VERSION = 2


class GraphProto(IntEnum):
    NODE = 1
    NAME = 2
    INITIALIZER = 5
    INPUT = 11
    OUTPUT = 12
    VALUE_INFO = 13


class TensorProto(IntEnum):
    """With the fields of an entry of its external data."""

    EXTERNAL_DATA = 13
    KEY = 1
    VALUE = 2


class NodeProto(IntEnum):
    INPUT = 1
    OUTPUT = 2
    NAME = 3
    OP_TYPE = 4
    ATTRIBUTE = 5
    DOMAIN = 7


class AttributeProto(IntEnum):
    NAME = 1
    INT = 3
    BYTES = 4
    TYPE = 20


class ValueInfoProto(IntEnum):
    NAME = 1
    TYPE = 2


class TypeProto(IntEnum):
    """With the fields of the messages inside it."""

    TENSOR_TYPE = 1
    ELEM_TYPE = 1
    SHAPE = 2
    DIM = 1
    DIM_VALUE = 1


class Field(NamedTuple):
    number: int
    length_at: int  # where the length of a delimited field starts
    start: int
    stop: int
    integer: int = 0


class Message:
    def __init__(self, raw: memoryview) -> None:
        self.raw = raw
        self.whole = Field(0, 0, 0, len(raw))
        self.fields_read = 0

    def _varint(self, position: int, stop: int) -> tuple[int, int]:
        value = 0
        for index, byte in enumerate(self.raw[position : min(position + _MAX_VARINT_BYTES, stop)]):
            value |= (byte & 0x7F) << (7 * index)
            if byte < 0x80:
                return value, position + index + 1
        raise _unreadable()

    def fields(self, owner: Field) -> Iterator[Field]:
        position = owner.start
        while position < owner.stop:
            self.fields_read += 1
            if self.fields_read > MAX_FIELDS:
                raise UnsupportedError(
                    f"this ONNX model has more than the limit of {MAX_FIELDS:,} fields",
                    "If it is not compiled yet, use `blobkit compile`.",
                )
            tag, length_at = self._varint(position, owner.stop)
            number, kind = divmod(tag, 8)
            if kind in (_VARINT, _DELIMITED):
                value, start = self._varint(length_at, owner.stop)
                position = start + value if kind == _DELIMITED else start
                if position > owner.stop:
                    raise _unreadable()
                yield Field(number, length_at, start, position, value)
            elif kind in _FIXED_SIZES:
                position = length_at + _FIXED_SIZES[kind]
            else:
                raise _unreadable()

    def numbered(self, owner: Field, number: int) -> list[Field]:
        return [field for field in self.fields(owner) if field.number == number]

    def content(self, field: Field) -> memoryview:
        return self.raw[field.start : field.stop]

    def text(self, field: Field | None) -> str:
        return c_string(self.content(field)[:_MAX_NAME_BYTES]) if field else ""


def _unreadable() -> DamagedError:
    return DamagedError("it starts like an ONNX model, but is unreadable")


def integer_field(number: int, value: int) -> bytes:
    return _tag(number, _VARINT) + bytes(c.VarInt.build(value))


def delimited_field(number: int, *content: Buffer) -> Pieces:
    return [_tag(number, _DELIMITED) + c.VarInt.build(size_of(content)), *content]


def small_field(number: int, *content: bytes | str) -> bytes:
    """A string, or a message that is small enough to copy."""
    encoded = (piece.encode() if isinstance(piece, str) else piece for piece in content)
    return b"".join(delimited_field(number, *encoded))


def _tag(number: int, kind: int) -> bytes:
    return bytes(c.VarInt.build(8 * number + kind))
