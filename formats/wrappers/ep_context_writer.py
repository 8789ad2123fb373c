"""Writing an export into an ONNX model that ONNX Runtime's OpenVINO provider loads without compiling."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import construct as c

from blobkit._base import VERSION
from blobkit._base.errors import UnsupportedError
from blobkit.formats.container.metadata import Port
from blobkit.formats.layout import Buffer, align
from blobkit.formats.wrappers import context_binary
from blobkit.formats.wrappers.export_writer import Release
from blobkit.formats.wrappers.onnx_fields import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    TypeProto,
    ValueInfoProto,
    delimited_field,
    integer_field,
    small_field,
)
from blobkit.formats.wrappers.wrapper import Pieces, size_of

# ONNX Runtime 1.24 comes with this release, and wants the export inside a context binary. 1.23 wants it bare.
FIRST_WITH_CONTEXT_BINARY = Release(2025, 4, 1)
MAX_MODEL_BYTES = (2 << 30) - 1  # Protocol Buffers' limit

_PROVIDER = "OpenVINOExecutionProvider"
_DOMAIN = "com.microsoft"
_SCALAR_SUFFIX = "/on_npu"
_IR_VERSION = 10
_OPSETS = {"": 21, _DOMAIN: 1}
_INT_ATTRIBUTE = 2
_STRING_ATTRIBUTE = 3
# Those that the provider accepts on an NPU.
_ELEMENT_TYPES = {
    "f32": 1,
    "u8": 2,
    "i8": 3,
    "u16": 4,
    "i16": 5,
    "i32": 6,
    "i64": 7,
    "boolean": 9,
    "f16": 10,
}


def write_ep_context(
    export: Pieces,
    release: Release,
    name: str,
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    metadata: Sequence[bytes] = (),
) -> Pieces:
    """The provider binds each port by `name_in_blob`, which must be one of the blob's tensor names."""
    partition = _partition_name(export)
    has_context_binary = release[:2] >= FIRST_WITH_CONTEXT_BINARY[:2]
    content = _context_binary(partition, export) if has_context_binary else export
    wiring = _Wiring(inputs, outputs)
    node = [
        *(small_field(NodeProto.INPUT, one) for one in wiring.inputs),
        *(small_field(NodeProto.OUTPUT, one) for one in wiring.outputs),
        small_field(NodeProto.NAME, partition),
        small_field(NodeProto.OP_TYPE, "EPContext"),
        _integer_attribute("embed_mode", 1),
        *_string_attribute("ep_cache_context", *content),
        *_string_attribute("ep_sdk_version", f"{release.year}.{release.minor}".encode()),
        _integer_attribute("main_context", 1),
        *_string_attribute("partition_name", partition.encode()),
        *_string_attribute("source", _PROVIDER.encode()),
        small_field(NodeProto.DOMAIN, _DOMAIN),
    ]
    graph = [
        *wiring.nodes_before,
        *delimited_field(GraphProto.NODE, *node),
        *wiring.nodes_after,
        small_field(GraphProto.NAME, name or "model"),
        *(_value_info(GraphProto.INPUT, port) for port in inputs),
        *(_value_info(GraphProto.OUTPUT, port) for port in outputs),
        *wiring.value_infos,
    ]
    model = [
        integer_field(ModelProto.IR_VERSION, _IR_VERSION),
        small_field(ModelProto.PRODUCER_NAME, "blobkit"),
        small_field(ModelProto.PRODUCER_VERSION, VERSION),
        *delimited_field(ModelProto.GRAPH, *graph),
        *(_opset(domain, version) for domain, version in _OPSETS.items()),
        *(small_field(ModelProto.METADATA_PROPS, entry) for entry in metadata),
    ]
    if size_of(model) > MAX_MODEL_BYTES:
        raise UnsupportedError(
            f"the model would have {size_of(model):,} bytes, and an ONNX file's limit is 2 GiB",
            "Write an OpenVINO export, or split the model.",
        )
    return model


def name_in_blob(port: Port) -> str:
    """The tensor name by which the provider looks for this port."""
    return port.name if port.shape else port.name + _SCALAR_SUFFIX


class _Wiring:
    """The EPContext node's operands.

    The provider declines a node with a scalar operand. So a scalar input is flattened to [1, 1] first, and a
    scalar output has no declared shape until it has passed a Transpose. The provider leaves both of these
    operations to the CPU, and binds by address, so the blob's ports stay as they are.
    """

    def __init__(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        for name in {port.name for port in inputs} & {port.name for port in outputs}:
            raise UnsupportedError(
                f"{name!r} is both an input and an output, which ONNX Runtime's OpenVINO provider refuses",
                "Give the output its own name, with an Identity node, or write an OpenVINO export.",
            )
        self.inputs = list(map(name_in_blob, inputs))
        self.outputs = list(map(name_in_blob, outputs))
        self.nodes_before = [
            _unary_node("Flatten", port.name, name_in_blob(port), _integer_attribute("axis", 0))
            for port in inputs
            if not port.shape
        ]
        scalars = [port for port in outputs if not port.shape]
        self.nodes_after = [_unary_node("Transpose", name_in_blob(port), port.name) for port in scalars]
        self.value_infos = [
            _value_info(GraphProto.VALUE_INFO, replace(port, name=name_in_blob(port)), has_shape=False)
            for port in scalars
        ]


def _unary_node(op_type: str, source: str, result: str, *attributes: bytes) -> bytes:
    return small_field(
        GraphProto.NODE,
        small_field(NodeProto.INPUT, source),
        small_field(NodeProto.OUTPUT, result),
        small_field(NodeProto.OP_TYPE, op_type),
        *attributes,
    )


def _partition_name(export: Pieces) -> str:
    """The provider keeps the embedded blobs of all sessions in one table, so each needs its own name."""
    digest = hashlib.sha256()
    for piece in export:
        digest.update(piece)
    return f"{_PROVIDER}_blobkit_{digest.hexdigest()[:16]}"


def _opset(domain: str, version: int) -> bytes:
    return small_field(
        ModelProto.OPSET_IMPORT,
        small_field(OperatorSetIdProto.DOMAIN, domain),
        integer_field(OperatorSetIdProto.VERSION, version),
    )


def _integer_attribute(name: str, value: int) -> bytes:
    return small_field(
        NodeProto.ATTRIBUTE,
        small_field(AttributeProto.NAME, name),
        integer_field(AttributeProto.INT, value),
        integer_field(AttributeProto.TYPE, _INT_ATTRIBUTE),
    )


def _string_attribute(name: str, *content: Buffer) -> Pieces:
    return delimited_field(
        NodeProto.ATTRIBUTE,
        small_field(AttributeProto.NAME, name),
        *delimited_field(AttributeProto.BYTES, *content),
        integer_field(AttributeProto.TYPE, _STRING_ATTRIBUTE),
    )


def _value_info(side: int, port: Port, has_shape: bool = True) -> bytes:
    if port.dtype not in _ELEMENT_TYPES:
        raise UnsupportedError(
            f"{port.name!r} has the type {port.dtype}, which ONNX Runtime's OpenVINO provider does not take",
            "Convert it inside the model, or write an OpenVINO export.",
        )
    dims = (small_field(TypeProto.DIM, integer_field(TypeProto.DIM_VALUE, size)) for size in port.shape)
    tensor_type = small_field(
        TypeProto.TENSOR_TYPE,
        integer_field(TypeProto.ELEM_TYPE, _ELEMENT_TYPES[port.dtype]),
        small_field(TypeProto.SHAPE, *dims) if has_shape else b"",
    )
    return small_field(
        side, small_field(ValueInfoProto.NAME, port.name), small_field(ValueInfoProto.TYPE, tensor_type)
    )


def _context_binary(name: str, export: Pieces) -> Pieces:
    start = context_binary.BLOB_ALIGNMENT
    size = size_of(export)
    index = _bson(
        {
            "blob_metadata_map": {name: {"data_offset": start, "size": size}},
            "producer": f"blobkit-{VERSION}",
            "version": "1.0.0",
        }
    )
    header = context_binary.HEADER.make(
        magic=context_binary.MAGIC,
        version=1,
        header_size=context_binary.HEADER.size,
        bson_start_offset=context_binary.HEADER.size,
        bson_size=len(index),
    )
    padding = bytes(align(size, context_binary.BLOB_ALIGNMENT) - size)
    return [(header + index).ljust(start, b"\0"), *export, padding]


def _bson(document: Mapping[str, object]) -> bytes:
    body = b""
    for key, value in document.items():
        if isinstance(value, Mapping):
            kind = context_binary.BSON_DOCUMENT
            encoded = _bson(value)
        elif isinstance(value, str):
            kind = context_binary.BSON_STRING
            encoded = c.Prefixed(c.Int32sl, c.CString("utf8")).build(value)
        else:
            kind = context_binary.BSON_INT64
            encoded = c.Int64sl.build(value)
        body += bytes([kind]) + key.encode() + b"\0" + encoded
    return bytes(c.Prefixed(c.Int32sl, c.GreedyBytes, includelength=True).build(body + b"\0"))
