"""The metadata section: a blob's name, its needs, and its inputs and outputs.

Layouts: `vpux_headers/metadata_primitives.hpp` in openvinotoolkit/npu_plugin_elf. The section is a chain
of list headers, each followed by its records.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import construct as c

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.formats.container.variables import is_state
from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.layout import Buffer, Record, Row, align, c_string, fixed_string, span

NAME_BYTES = 256
MAX_NAMES = 32
MAX_RANK = 8
_NAME = c.Bytes(NAME_BYTES)

LIST_HEADER = Record(
    "metadata list header",
    32,
    "data_offset" / c.Int64ul,
    "next_offset" / c.Int64ul,  # 0 ends the chain
    "count" / c.Int64ul,
    "element_size" / c.Int64ul,
)
IDENTIFICATION = Record("identification", 512, "arch_name" / _NAME, "blob_name" / _NAME)
RESOURCES = Record(
    "resource requirements",
    12,
    "nn_slice_length" / c.Int32ul,
    "ddr_scratch_length" / c.Int32ul,
    "pad" / c.Bytes(2),
    "nn_slice_count" / c.Int8ul,
    "nn_barriers" / c.Int8ul,
)
TENSOR = Record(
    "tensor",
    384,
    "strides" / c.Int64ul[MAX_RANK + 1],  # the element's bits, then bit strides, outermost first
    "dimensions" / c.Int32ul[MAX_RANK],
    "name" / _NAME,
    "order" / c.Int64ul,
    "data_type" / c.Int32ul,
    "dimensions_size" / c.Int32ul,
    "strides_size" / c.Int32ul,
    "pad" / c.Bytes(4),
)
PREPROCESSING = Record(
    "preprocessing step",
    268,
    "input_name" / _NAME,
    "input_format" / c.Int32ul,
    "output_format" / c.Int32ul,
    "algorithm" / c.Int32ul,
)
NODE = Record(
    "OpenVINO node",
    8784,
    "tensor_names" / c.Bytes(MAX_NAMES * NAME_BYTES),
    "shape" / c.Int64ul[MAX_RANK],
    "friendly_name" / _NAME,
    "input_name" / _NAME,
    "type" / c.Int32ul,
    "shape_size" / c.Int32ul,
    "tensor_names_count" / c.Int32ul,
    "pad" / c.Bytes(4),
)
_LISTS = {
    "identification": IDENTIFICATION,
    "resources": RESOURCES,
    "inputs": TENSOR,
    "outputs": TENSOR,
    "input descriptors": TENSOR,
    "output descriptors": TENSOR,
    "profiling outputs": TENSOR,
    "preprocessing": PREPROCESSING,
    "parameters": NODE,
    "results": NODE,
}
_LIST_ALIGNMENT = 8

_TENSOR_DTYPES = dict(enumerate("? f64 f32 f16 f8 u64 u32 u16 u8 i64 i32 i16 i8 i4 i2".split())) | {  # noqa: SIM905
    19: "bf16",
    20: "u4",
}
_NODE_DTYPES = dict(
    enumerate("? dynamic boolean bf16 f16 f32 f64 i4 i8 i16 i32 i64 u1 u4 u8 u16 u32 u64".split())  # noqa: SIM905
)


@dataclass(frozen=True)
class Port:
    """An input or output of a blob."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    aliases: tuple[str, ...] = ()  # its other names: further tensor names, and its node's
    order: tuple[int, ...] | None = None  # the axes from outermost to innermost in memory, unless row-major

    @property
    def nbytes(self) -> int:
        return (math.prod(self.shape) * dtype_bits(self.dtype) + 7) // 8


@dataclass(frozen=True)
class Metadata:
    arch: str
    name: str
    tiles: int
    barriers: int
    cmx_bytes: int
    scratch_bytes: int
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    profiling_outputs: tuple[Port, ...] = ()


def iter_lists(raw: Buffer) -> Iterator[tuple[str, int, Row, Record]]:
    """Each list's name, the offset of its header, that header, and the layout of its records."""
    offset = 0
    for name, layout in _LISTS.items():
        header = LIST_HEADER.at(raw, offset)
        if header.count and header.element_size != layout.size:
            raise UnsupportedError(
                f"the metadata's {name} have {header.element_size:,} bytes each, not {layout.size:,}",
                "The blob is damaged, or comes from a compiler that blobkit does not know.",
            )
        yield name, offset, header, layout
        offset = header.next_offset
        if not offset:
            return


def read_metadata(raw: Buffer) -> Metadata:
    lists = {
        name: layout.rows(raw, head.count, head.data_offset) for name, _, head, layout in iter_lists(raw)
    }
    if not (lists["identification"] and lists.get("resources")):
        raise DamagedError("the metadata does not identify the blob")
    identity = lists["identification"][0]
    needs = lists["resources"][0]
    return Metadata(
        arch=c_string(identity.arch_name),
        name=c_string(identity.blob_name),
        tiles=needs.nn_slice_count,
        barriers=needs.nn_barriers,
        cmx_bytes=needs.nn_slice_length,
        scratch_bytes=needs.ddr_scratch_length,
        inputs=_ports(lists.get("inputs", []), lists.get("parameters", [])),
        outputs=_ports(lists.get("outputs", []), lists.get("results", [])),
        profiling_outputs=_ports(lists.get("profiling outputs", []), []),
    )


def _ports(tensors: Sequence[Row], nodes: Sequence[Row]) -> tuple[Port, ...]:
    ports: dict[str, Port] = {}
    ordinary = [index for index, tensor in enumerate(tensors) if not is_state(c_string(tensor.name))]
    described = ordinary if len(ordinary) == len(nodes) else range(len(tensors))  # a variable has no node
    nodes_by_index = dict(zip(described, nodes, strict=True)) if len(described) == len(nodes) else {}
    for index, tensor in enumerate(tensors):
        node = nodes_by_index.get(index)
        rank = tensor.dimensions_size
        if rank > MAX_RANK:
            raise DamagedError(f"an input or output has rank {rank}")
        shape = tensor.dimensions[:rank]
        dtype = _TENSOR_DTYPES.get(tensor.data_type, f"type{tensor.data_type}")
        # An output tensor is named after its producer; the user's names are only in the node.
        own_name = c_string(tensor.name)
        names = _tensor_names(node) if node else []
        names = [own_name, *names] if own_name in names or not names else [*names, own_name]
        if node:
            names.append(c_string(node.friendly_name))
            if _NODE_DTYPES.get(node.type) == "boolean" and dtype_bits(dtype) == 8:
                dtype = "boolean"
            if node.shape_size == 0 and shape == (1,):
                shape = ()
        name = next(n for n in (*names, f"{own_name}#{index}") if n not in ports)
        aliases = tuple(dict.fromkeys(n for n in names if n and n != name))
        ports[name] = Port(name, shape, dtype, aliases, _axis_order(tensor.order, len(shape)))
    return tuple(ports.values())


def _tensor_names(node: Row) -> list[str]:
    table = node.tensor_names
    count = min(node.tensor_names_count, MAX_NAMES)
    return sorted(c_string(span(table, k * NAME_BYTES, NAME_BYTES, "a name")) for k in range(count))


def _axis_order(code: int, rank: int) -> tuple[int, ...] | None:
    axes = tuple((code >> (4 * position) & 15) - 1 for position in reversed(range(rank)))
    row_major = tuple(range(rank))
    is_permutation = tuple(sorted(axes)) == row_major
    return axes if is_permutation and axes != row_major else None


def write_metadata(metadata: Metadata) -> bytes:
    """The section for row-major ports."""
    inputs, outputs = (list(map(_tensor_record, ports)) for ports in (metadata.inputs, metadata.outputs))
    identity = IDENTIFICATION.make(
        arch_name=fixed_string(metadata.arch, NAME_BYTES), blob_name=fixed_string(metadata.name, NAME_BYTES)
    )
    needs = RESOURCES.make(
        nn_slice_length=metadata.cmx_bytes,
        ddr_scratch_length=metadata.scratch_bytes,
        nn_slice_count=metadata.tiles,
        nn_barriers=metadata.barriers,
    )
    nodes = (list(map(_node_record, ports)) for ports in (metadata.inputs, metadata.outputs))
    lists = [[identity], [needs], inputs, outputs, inputs, outputs, [], [], *nodes]
    out = bytearray()
    for records in lists:
        start = len(out) + LIST_HEADER.size
        body = b"".join(records)
        end = align(start + len(body), _LIST_ALIGNMENT)
        out += LIST_HEADER.make(
            data_offset=start if records else 0,
            next_offset=0 if records is lists[-1] else end,
            count=len(records),
            element_size=len(records[0]) if records else 0,
        )
        out += body.ljust(end - start, b"\0")
    return bytes(out)


def _padded(values: Sequence[int], length: int) -> list[int]:
    return [*values, *[0] * (length - len(values))]


def _code(table: dict[int, str], dtype: str) -> int:
    return next(code for code, name in table.items() if name == dtype)


def _tensor_record(port: Port) -> bytes:
    shape = port.shape or (1,)
    bits = dtype_bits(port.dtype)
    strides = [bits, *(bits * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))]
    return TENSOR.make(
        strides=_padded(strides, MAX_RANK + 1),
        dimensions=_padded(shape, MAX_RANK),
        name=fixed_string(port.name, NAME_BYTES),
        order=sum((axis + 1) << (4 * (len(shape) - 1 - axis)) for axis in range(len(shape))),
        data_type=_code(_TENSOR_DTYPES, "u8" if port.dtype == "boolean" else port.dtype),
        dimensions_size=len(shape),
        strides_size=len(shape),
    )


def _node_record(port: Port) -> bytes:
    name = fixed_string(port.name, NAME_BYTES)
    return NODE.make(
        tensor_names=name.ljust(MAX_NAMES * NAME_BYTES, b"\0"),
        shape=_padded(port.shape, MAX_RANK),
        friendly_name=name,
        input_name=name,
        type=_code(_NODE_DTYPES, port.dtype),
        shape_size=len(port.shape),
        tensor_names_count=1,
    )
