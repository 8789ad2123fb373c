"""An ONNX file and the weights that it keeps beside it."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray
from onnx import TensorProto

from blobkit._base.errors import DamagedError, InputError, UnsupportedError
from blobkit._base.files import map_file, read_bytes
from blobkit.formats.dtypes import dtype_bits

MAX_ONNX_BYTES = 2 << 30  # protobuf's own limit
DTYPES: dict[int, str] = {
    TensorProto.BOOL: "boolean",
    TensorProto.BFLOAT16: "bf16",
    TensorProto.FLOAT16: "f16",
    TensorProto.FLOAT: "f32",
    TensorProto.DOUBLE: "f64",
    **{getattr(TensorProto, f"INT{bits}"): f"i{bits}" for bits in (4, 8, 16, 32, 64)},
    **{getattr(TensorProto, f"UINT{bits}"): f"u{bits}" for bits in (4, 8, 16, 32, 64)},
}
EXPORT_AGAIN = "Check that the file is whole, and export it again."

_SHARED_FROM_BYTES = 4096
_FREE_TEXT = ("doc_string", "metadata_props", "producer_version")
_NAMES = ("name", "input", "output")
_NOT_IN_XML = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f]")


class Weight(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    data: NDArray[np.uint8]


class OnnxFile:
    """`weights` are the large initializers. They are taken out of `model`, so that it is cheap to copy."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._mapped: dict[str, memoryview] = {}
        self.weights: dict[str, Weight] = {}
        self.model = onnx.ModelProto()
        try:
            self.model.ParseFromString(read_bytes(path, MAX_ONNX_BYTES))
        except DecodeError:
            raise DamagedError("OpenVINO could not read it, as it is not valid ONNX", EXPORT_AGAIN) from None
        if not self.model.graph.output:
            raise DamagedError("the model has no outputs", EXPORT_AGAIN)
        initializers = self.model.graph.initializer
        for at in reversed(range(len(initializers))):
            if weight := self._as_weight(initializers[at]):
                self.weights[initializers[at].name] = weight
                del initializers[at]
        self.model = copy.deepcopy(self.model)  # protobuf frees nothing until the whole message goes
        _check_names(self.model)
        for tensor in _tensors_in(self.model):
            if tensor.data_location == TensorProto.EXTERNAL:
                tensor.raw_data = bytes(self._external(tensor))
                tensor.ClearField("data_location")
                tensor.ClearField("external_data")

    def _as_weight(self, tensor: Any) -> Weight | None:
        size = _byte_count(tensor)
        if size is None or size < _SHARED_FROM_BYTES:
            return None
        if tensor.data_location == TensorProto.EXTERNAL:
            data = self._external(tensor)
        elif tensor.HasField("raw_data"):
            data = tensor.raw_data
        else:
            return None
        if len(data) < size:
            raise DamagedError(
                f"tensor {tensor.name!r} has {len(data):,} of its {size:,} bytes", EXPORT_AGAIN
            )
        return Weight(DTYPES[tensor.data_type], tuple(tensor.dims), np.frombuffer(data, np.uint8, size))

    def _external(self, tensor: Any) -> memoryview:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        if location not in self._mapped:
            self._mapped[location] = map_file(self._locate(location))
        stored = self._mapped[location]
        try:
            offset = int(entries.get("offset", 0))
            length = int(entries.get("length", 0)) or _byte_count(tensor) or len(stored) - offset
        except ValueError:
            raise DamagedError(f"tensor {tensor.name!r} has an unreadable offset", EXPORT_AGAIN) from None
        if offset < 0 or length < 0 or offset + length > len(stored):
            raise DamagedError(
                f"tensor {tensor.name!r} needs {length:,} bytes at {offset:,}, "
                f"but {location!r} has {len(stored):,}",
                "That file is cut short, or belongs to another model.",
            )
        return stored[offset : offset + length]

    def _locate(self, location: str) -> Path:
        """Links are followed, as a hub's cache needs. The model's own text cannot leave its folder."""
        written = PureWindowsPath(location)  # it knows both kinds of separator
        if not written.parts or written.anchor or ".." in written.parts or "\0" in location:
            raise InputError(
                f"it keeps weights in {location!r}, which is outside its folder",
                "Export it again, with the weights beside it.",
            )
        for folder in (self._path.parent, self._path.resolve().parent):
            if (path := folder.joinpath(*written.parts)).exists():
                return path
        raise InputError(f"its weights, {location!r}, are missing", "Keep that file beside the model.")


def subgraphs(node: Any) -> Iterator[Any]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def _check_names(message: Any) -> None:
    """protobuf hands over text that is not UTF-8 as bytes."""
    for field, value in message.ListFields():
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE) or field.name in _FREE_TEXT:
            continue
        for item in [value] if isinstance(value, str | bytes | Message) else value:
            if isinstance(item, bytes):
                raise DamagedError(f"the name {item[:80]!r} is not UTF-8", EXPORT_AGAIN)
            if isinstance(item, Message):
                _check_names(item)
            elif field.name in _NAMES and _NOT_IN_XML.search(item):
                raise UnsupportedError(
                    f"the name {item[:80]!r} holds a control character, which OpenVINO's IR cannot",
                    "Rename it.",
                )


def _byte_count(tensor: Any) -> int | None:
    if tensor.data_type not in DTYPES or min(tensor.dims, default=0) < 0:
        return None
    return math.ceil(math.prod(tensor.dims) * dtype_bits(DTYPES[tensor.data_type]) / 8)


def _tensors_in(model: Any) -> Iterator[Any]:
    yield from model.graph.initializer
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
        for graph in subgraphs(node):
            yield from graph.initializer
            nodes += graph.node
