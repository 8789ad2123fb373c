"""A kernel's parameter block: input descriptors, output descriptors, attributes, then dims and strides."""

from __future__ import annotations

import math
import struct
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import mul
from typing import Any, NamedTuple

import construct as c

from blobkit._base.errors import DamagedError
from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.kernels.descriptor import (
    DESCRIPTORS,
    DIM,
    KERNEL_DTYPE_CODES,
    KERNEL_DTYPES,
    LOCATION_CMX,
    MAX_RANK,
    STRIDE,
)
from blobkit.formats.layout import Buffer, Record, align, span

BLOCK_ALIGNMENT = 64
# The attributes of the one carrier whose own blobkit reads. The axis counts from the innermost in memory.
CUMSUM_ATTRIBUTES = Record(
    "CumSum's attributes", 24, "axis" / c.Int64sl, "exclusive" / c.Int64sl, "reverse" / c.Int64sl
)
_DIM_BYTES = DIM.sizeof()
_STRIDE_BYTES = STRIDE.sizeof()
_IMPOSSIBLE_EXTENT = 1 << 40  # in elements, or in bits


@dataclass(frozen=True)
class Operand:
    """The chunk of a tensor that one invocation sees."""

    address: int
    dtype: str
    shape: tuple[int, ...]  # outermost first, in memory order
    bit_strides: tuple[int, ...]
    order: int
    location: int = LOCATION_CMX
    is_static: bool = True

    @classmethod
    def dense(cls, address: int, dtype: str, shape: Sequence[int], location: int = LOCATION_CMX) -> Operand:
        strides = tuple(dtype_bits(dtype) * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        order = sum((axis + 1) << (4 * axis) for axis in range(len(shape)))
        return cls(address, dtype, tuple(shape), strides, order, location)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> range:
        """The addresses from its first byte to its last."""
        last = sum(map(mul, self.shape, self.bit_strides)) - sum(self.bit_strides)
        size = (last + dtype_bits(self.dtype) + 7) // 8 if self.count else 0
        return range(self.address, self.address + size)

    @property
    def is_row_major(self) -> bool:
        """Whether memory holds the axes in the tensor's own order."""
        return self.order == Operand.dense(0, self.dtype, self.shape).order

    @property
    def is_dense(self) -> bool:
        return len(self.span) == (self.count * dtype_bits(self.dtype) + 7) // 8


class ParameterBlock(NamedTuple):
    span: range  # its addresses, the arrays included
    inputs: tuple[Operand, ...] = ()
    outputs: tuple[Operand, ...] = ()
    attributes: bytes = b""
    descriptor_size: int | None = None


def read_parameter_block(
    section: Buffer, base: int, address: int, pointers: Container[int]
) -> ParameterBlock:
    """The block at `address` in a relocated section that is loaded at `base`.

    No count is stored, but a descriptor's dims pointer is always among the relocated `pointers`.
    """
    # The narrow descriptor is tried first: its strides lie where the wide one's dims do.
    for layout in DESCRIPTORS.values():
        dims_field = layout.offset("dims")
        if address + dims_field in pointers and address + layout.offset("strides") in pointers:
            break
    else:
        return ParameterBlock(range(address, address))
    first = layout.values(section, address - base)
    descriptors = [first]
    at = address + layout.size
    while at + layout.size <= first.dims and at + dims_field in pointers:
        descriptors.append(layout.values(section, at - base))
        at += layout.size
    # The arrays run: every input's dims, their strides, every output's dims, their strides.
    operands = []
    input_count = 0
    end = first.dims
    for descriptor in descriptors:
        operands.append(_operand(descriptor, section, base))
        if descriptor.dims < first.strides:
            input_count += 1
        end = max(end, descriptor.strides + descriptor.rank * _STRIDE_BYTES)
    attributes = bytes(span(section, at - base, first.dims - at, "a kernel's attributes"))
    inputs = tuple(operands[:input_count])
    outputs = tuple(operands[input_count:])
    return ParameterBlock(range(address, end), inputs, outputs, attributes, layout.size)


def _operand(descriptor: Any, section: Buffer, base: int) -> Operand:
    rank = descriptor.rank
    if rank > MAX_RANK:
        raise DamagedError(f"a tensor descriptor has rank {rank}")
    dims = span(section, descriptor.dims - base, rank * _DIM_BYTES, "a dims array")
    strides = span(section, descriptor.strides - base, rank * _STRIDE_BYTES, "a strides array")
    shape, bit_strides = _geometry(dims.tobytes(), strides.tobytes())
    dtype = KERNEL_DTYPES.get(descriptor.dtype) or f"type{descriptor.dtype}"
    is_static = bool(descriptor.is_static)
    return Operand(
        descriptor.data, dtype, shape, bit_strides, descriptor.order, descriptor.location, is_static
    )


@lru_cache(maxsize=1024)  # a model's thousands of chunks have few shapes
def _geometry(raw_dims: bytes, raw_strides: bytes) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The dims and the strides, outermost first."""
    rank = len(raw_dims) // _DIM_BYTES
    dims = struct.unpack(_format(DIM, rank), raw_dims)
    strides = struct.unpack(_format(STRIDE, rank), raw_strides)
    reach = sum(dim * stride for dim, stride in zip(dims, strides, strict=True) if dim > 1)
    if min((*dims, *strides), default=0) < 0 or max(reach, math.prod(dims)) >= _IMPOSSIBLE_EXTENT:
        raise DamagedError(f"a tensor descriptor has dims {dims} and strides {strides}")
    return dims[::-1], strides[::-1]


def _format(field: Any, count: int) -> str:
    return f"<{count}{field.fmtstr[1]}"


class BuiltBlock(NamedTuple):
    data: bytes
    data_fields: tuple[int, ...]  # the offset of each operand's address
    pointers: dict[int, int]  # the offset of each pointer into the block, and the offset it points to


def build_parameter_block(
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    attributes: bytes,
    descriptor_size: int,
    base: int = 0,
) -> BuiltBlock:
    """A block as it reads when loaded at `base`, and the fields that a linker must relocate."""
    layout = DESCRIPTORS[descriptor_size]
    operands = [*inputs, *outputs]
    out = bytearray(len(operands) * layout.size) + attributes
    out += bytes(align(len(out), _DIM_BYTES) - len(out))
    pointers = {}
    for first, side in ((0, inputs), (len(inputs), outputs)):
        for name, field in (("dims", DIM), ("strides", STRIDE)):
            for index, operand in enumerate(side, start=first):
                values = operand.shape if name == "dims" else operand.bit_strides
                pointers[index * layout.size + layout.offset(name)] = len(out)
                layout.update(out, index * layout.size, **{name: base + len(out)})
                out += struct.pack(_format(field, len(values)), *reversed(values))
    for index, operand in enumerate(operands):
        layout.update(
            out,
            index * layout.size,
            data=operand.address,
            is_static=int(operand.is_static),
            rank=len(operand.shape),
            dtype=KERNEL_DTYPE_CODES["u8" if operand.dtype == "boolean" else operand.dtype],
            order=operand.order,
            location=operand.location,
        )
    data_fields = tuple(index * layout.size + layout.offset("data") for index in range(len(operands)))
    return BuiltBlock(bytes(out), data_fields, pointers)
