"""What an application sees of a model besides its computation, read from the model's own file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from xml.etree import ElementTree

from blobkit._base.errors import DamagedError, InputError, UnknownFormatError
from blobkit.formats.layout import Buffer
from blobkit.formats.wrappers.ep_context import is_onnx
from blobkit.formats.wrappers.onnx_fields import (
    Field,
    GraphProto,
    Message,
    ModelProto,
    TensorProto,
    ValueInfoProto,
)

ANY_LAYOUT = "[...]"
_NAME_SEPARATOR = re.compile(r"(?<!\\),")


@dataclass(frozen=True)
class Interface:
    """The names are in the model's order. An IR's ports keep theirs in the blob, so it lists none."""

    input_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()
    layouts: Mapping[str, str] = field(default_factory=dict)  # OpenVINO's, such as "[N,C]", by tensor name
    metadata: tuple[bytes, ...] = ()  # ONNX's `metadata_props`, each as it is encoded
    weight_files: frozenset[str] = frozenset()  # those that an ONNX model names, from its folder


def read_interface(raw: Buffer) -> Interface:
    """From an ONNX model, compiled or not, or from the XML of an IR."""
    view = memoryview(raw)
    return _of_onnx(Message(view)) if is_onnx(view) else _of_ir(view)


def _of_onnx(message: Message) -> Interface:
    graphs = message.numbered(message.whole, ModelProto.GRAPH)
    if not graphs:
        raise DamagedError("this ONNX model has no graph", "Export the model again.")
    fields = list(message.fields(graphs[-1]))

    def name_of(value: Field) -> str:
        return message.text(next(iter(message.numbered(value, ValueInfoProto.NAME)), None))

    entries = message.numbered(message.whole, ModelProto.METADATA_PROPS)
    tensors = (message.content(one) for one in fields if one.number == GraphProto.INITIALIZER)
    return Interface(
        input_names=tuple(name_of(one) for one in fields if one.number == GraphProto.INPUT),
        output_names=tuple(name_of(one) for one in fields if one.number == GraphProto.OUTPUT),
        metadata=tuple(bytes(message.content(entry)) for entry in entries),
        weight_files=frozenset(name for tensor in tensors for name in _locations(Message(tensor))),
    )


def _locations(tensor: Message) -> Iterator[str]:
    with suppress(InputError):  # such as one whose elements are a field each
        for entry in tensor.numbered(tensor.whole, TensorProto.EXTERNAL_DATA):
            texts = {one.number: tensor.text(one) for one in tensor.fields(entry)}
            if texts.get(TensorProto.KEY) == "location":
                yield texts.get(TensorProto.VALUE, "")


def _of_ir(raw: memoryview) -> Interface:
    try:
        layers = ElementTree.fromstring(raw).find("layers")
    except (ElementTree.ParseError, LookupError, ValueError):
        layers = None
    if layers is None:
        raise UnknownFormatError("this is not a model", "Give an ONNX file, or the .xml file of an IR.")
    layouts = {}
    for layer in layers:
        for port in layer.iterfind("output/port"):
            attribute = port.find("rt_info/attribute[@name='layout']")
            if attribute is None:
                continue
            for name in _NAME_SEPARATOR.split(port.get("names") or layer.get("name", "")):
                layouts[name.replace("\\,", ",")] = attribute.get("layout", ANY_LAYOUT)
    return Interface(layouts=layouts)
