"""ONNX models whose EPContext nodes hold compiled models, or name the files that do.

Attributes: `core/providers/openvino/onnx_ctx_model_helper.cc` in microsoft/onnxruntime. Field numbers:
`onnx.proto`. The few fields needed are read in place, so that a model of gigabytes is not copied.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import construct as c

from blobkit._base.errors import DamagedError, InputError, UnknownFormatError, UnsupportedError
from blobkit._base.files import map_file
from blobkit.formats.layout import c_string
from blobkit.formats.wrappers.wrapper import Member, Pieces, Wrapper, check_part_count, size_of

EP_CONTEXT = "onnx-epcontext"
MAX_FIELDS = 100_000
_MODEL_START = b"\x08"  # the tag of `ir_version`, which a small number follows
_MAX_IR_VERSION = 64
_MAX_VARINT_BYTES = 10
_MAX_NAME_BYTES = 1024
_GRAPH = 7
_NODE = 1
_NODE_NAME = 3
_OP_TYPE = 4
_ATTRIBUTE = 5
_ATTRIBUTE_NAME = 1
_ATTRIBUTE_INT = 3
_ATTRIBUTE_BYTES = 4
_VARINT = 0
_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}


class _Field(NamedTuple):
    number: int
    length_at: int  # where the length of a delimited field starts
    start: int
    stop: int
    integer: int = 0


class _Message:
    def __init__(self, raw: memoryview) -> None:
        self.raw = raw
        self.fields_read = 0

    def _varint(self, position: int, stop: int) -> tuple[int, int]:
        value = 0
        for index, byte in enumerate(self.raw[position : min(position + _MAX_VARINT_BYTES, stop)]):
            value |= (byte & 0x7F) << (7 * index)
            if byte < 0x80:
                return value, position + index + 1
        raise _unreadable()

    def fields(self, owner: _Field) -> Iterator[_Field]:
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
                yield _Field(number, length_at, start, position, value)
            elif kind in _FIXED_SIZES:
                position = length_at + _FIXED_SIZES[kind]
            else:
                raise _unreadable()

    def text(self, field: _Field | None) -> str:
        return c_string(self.raw[field.start : field.stop][:_MAX_NAME_BYTES]) if field else ""


class _Context(NamedTuple):
    """One EPContext node."""

    name: str
    source: str
    sdk_version: str
    is_embedded: bool
    path: Sequence[_Field]  # from the graph down to the bytes of `ep_cache_context`; empty if it has none


def is_onnx(raw: memoryview) -> bool:
    return len(raw) > 2 and raw[:1] == _MODEL_START and 0 < raw[1] < _MAX_IR_VERSION and raw[2] % 8 in (0, 2)


def read_ep_context(raw: memoryview, folder: Path | None) -> Wrapper:
    message = _Message(raw)
    contexts = [context for context in _contexts(message) if context.path]
    if not contexts:
        raise UnknownFormatError(
            "this is an ONNX model that is not compiled", "Make a blob of it with `blobkit compile`."
        )
    ours = [context for context in contexts if context.source.startswith("OpenVINO")]
    if not ours:
        raise UnsupportedError(
            f"this ONNX model was compiled by {contexts[0].source or 'an unnamed provider'}, not OpenVINO",
            "Compile it with the OpenVINO execution provider, for the NPU.",
        )
    members: dict[object, Member] = {}
    for context in ours:
        content = context.path[-1]
        if context.is_embedded:
            rewrap = partial(_rewrap, raw, context.path)
            members[content] = Member(context.name, raw[content.start : content.stop], content.start, rewrap)
        elif (name := message.text(content)) not in members:
            refusal = f"its blob lies in {name}, which is the file to patch"
            members[name] = Member(name, map_file(_beside(folder, name)), None, refusal)
        check_part_count(len(members))
    facts = {"openvino": ours[0].sdk_version or None}
    return Wrapper(EP_CONTEXT, "ONNX Runtime EPContext model", list(members.values()), facts)


def _contexts(message: _Message) -> Iterator[_Context]:
    model = _Field(0, 0, 0, len(message.raw))
    for graph in (field for field in message.fields(model) if field.number == _GRAPH):
        for node in (field for field in message.fields(graph) if field.number == _NODE):
            fields = list(message.fields(node))
            single = {field.number: field for field in fields}
            if message.text(single.get(_OP_TYPE)) != "EPContext":
                continue
            strings = {}
            integers = {}
            path = []
            for attribute in (field for field in fields if field.number == _ATTRIBUTE):
                parts = {field.number: field for field in message.fields(attribute)}
                name = message.text(parts.get(_ATTRIBUTE_NAME))
                content = parts.get(_ATTRIBUTE_BYTES)
                strings[name] = message.text(content)
                integers[name] = parts[_ATTRIBUTE_INT].integer if _ATTRIBUTE_INT in parts else 0
                if name == "ep_cache_context" and content and content.stop > content.start:
                    path = [graph, node, attribute, content]
            yield _Context(
                message.text(single.get(_NODE_NAME)),
                strings.get("source", ""),
                strings.get("ep_sdk_version", ""),
                bool(integers.get("embed_mode", 1)),
                path,
            )


def _beside(folder: Path | None, name: str) -> Path:
    relative = PureWindowsPath(name)  # it takes both kinds of slash
    if relative.anchor or ".." in relative.parts:
        raise UnsupportedError(
            f"its blob is said to lie in {name}, outside the model's folder", "Give that file itself."
        )
    if folder is None:
        raise InputError(f"its blob lies in another file, {name}", "Open the model by its path.")
    return folder.joinpath(*relative.parts)


def _unreadable() -> DamagedError:
    return DamagedError("it starts like an ONNX model, but is unreadable")


def _rewrap(raw: memoryview, path: Sequence[_Field], pieces: Pieces) -> Pieces:
    """Each enclosing message gets its new length, from the innermost out."""
    start, stop = path[-1].start, path[-1].stop
    for field in reversed(path):
        body = [raw[field.start : start], *pieces, raw[stop : field.stop]]
        pieces = [c.VarInt.build(size_of(body)), *body]
        start, stop = field.length_at, field.stop
    return [raw[:start], *pieces, raw[stop:]]
