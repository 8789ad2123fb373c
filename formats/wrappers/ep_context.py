"""ONNX models whose EPContext nodes hold compiled models, or name the files that do.

Attributes: `core/providers/openvino/onnx_ctx_model_helper.cc` in microsoft/onnxruntime.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import construct as c

from blobkit._base.errors import InputError, UnknownFormatError, UnsupportedError
from blobkit._base.files import map_file
from blobkit.formats.wrappers.onnx_fields import (
    AttributeProto,
    Field,
    GraphProto,
    Message,
    ModelProto,
    NodeProto,
)
from blobkit.formats.wrappers.wrapper import Member, Pieces, Wrapper, check_part_count, size_of

EP_CONTEXT = "onnx-epcontext"
_MODEL_START = b"\x08"  # the tag of `ir_version`, which a small number follows
_MAX_IR_VERSION = 64


class _Context(NamedTuple):
    """One EPContext node."""

    name: str
    source: str
    sdk_version: str
    is_embedded: bool
    path: Sequence[Field]  # from the graph down to the bytes of `ep_cache_context`; empty if it has none


def is_onnx(raw: memoryview) -> bool:
    return len(raw) > 2 and raw[:1] == _MODEL_START and 0 < raw[1] < _MAX_IR_VERSION and raw[2] % 8 in (0, 2)


def read_ep_context(raw: memoryview, folder: Path | None) -> Wrapper:
    message = Message(raw)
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


def _contexts(message: Message) -> Iterator[_Context]:
    model = message.whole
    for graph in (field for field in message.fields(model) if field.number == ModelProto.GRAPH):
        for node in (field for field in message.fields(graph) if field.number == GraphProto.NODE):
            fields = list(message.fields(node))
            single = {field.number: field for field in fields}
            if message.text(single.get(NodeProto.OP_TYPE)) != "EPContext":
                continue
            strings = {}
            integers = {}
            path = []
            for attribute in (field for field in fields if field.number == NodeProto.ATTRIBUTE):
                parts = {field.number: field for field in message.fields(attribute)}
                name = message.text(parts.get(AttributeProto.NAME))
                content = parts.get(AttributeProto.BYTES)
                strings[name] = message.text(content)
                integers[name] = parts[AttributeProto.INT].integer if AttributeProto.INT in parts else 0
                if name == "ep_cache_context" and content and content.stop > content.start:
                    path = [graph, node, attribute, content]
            yield _Context(
                message.text(single.get(NodeProto.NAME)),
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


def _rewrap(raw: memoryview, path: Sequence[Field], pieces: Pieces) -> Pieces:
    """Each enclosing message gets its new length, from the innermost out."""
    start, stop = path[-1].start, path[-1].stop
    for field in reversed(path):
        body = [raw[field.start : start], *pieces, raw[stop : field.stop]]
        pieces = [c.VarInt.build(size_of(body)), *body]
        start, stop = field.length_at, field.stop
    return [raw[:start], *pieces, raw[stop:]]
