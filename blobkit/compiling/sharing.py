"""Carriers with a second operand that each tile gets once and whole: shared inputs and scratch memory."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit.compiling.carrier import Block, View
from blobkit.compiling.packing import Rows
from blobkit.compiling.requests import Request
from blobkit.compiling.scratch import assign_slots
from blobkit.compiling.strategies import Found, Misfit, require_types, reshaped, value_of
from blobkit.formats.dtypes import dtype_bits, numpy_dtype
from blobkit.formats.kernels.extension import SCRATCH_ALIGNMENT, SCRATCH_DTYPE
from blobkit.formats.kernels.parameters import Operand
from blobkit.formats.layout import align
from blobkit.formats.tasks.schedule import ActTask
from blobkit.graph import Tensor, constant, op
from blobkit.patches.scopes import Shape

_FLOAT_DTYPES = ("f16", "f32")
_SHARED_ALIGNMENT = SCRATCH_ALIGNMENT


@dataclass(frozen=True)
class Sharing:
    """Floating-point rows under an RMS, or integer rows under a Gather, whose indices serve as weights.

    Those weights hold the inputs that all rows share, and then scratch memory. Constants go in as plain
    bytes, so they may have any type.
    """

    rows: Rows
    number: int  # tells the graph's custom nodes apart, so that neither they nor their weights are merged
    scratch_slots: int = 0  # how many invocations can use one copy of the weights at a time

    @property
    def op(self) -> str:
        return "RMS" if self.rows.dtype in _FLOAT_DTYPES else "Gather"

    @property
    def weights_dtype(self) -> str:
        return self.rows.dtype if self.op == "RMS" else "i32"

    @property
    def is_possible(self) -> bool:
        """A Gather has one index for each column, and only constant ones can be seen to arrive unchanged."""
        shared = [self.rows.request.node.inputs[at] for at in self._shared]
        computed = [tensor for tensor in shared if value_of(tensor) is None]
        if self.op == "RMS":
            return all(tensor.dtype == self.weights_dtype for tensor in computed)
        return not computed and self._used_bytes <= self.shared_bytes

    @cached_property
    def _offsets(self) -> dict[int, int]:
        """Of each shared input, in bytes. The last entry, under the first output's number, is their end."""
        offsets = {}
        end = 0
        for at, tensor in enumerate(self.rows.request.node.inputs):
            if at not in self.rows.packed:
                offsets[at] = align(end, _SHARED_ALIGNMENT)
                end = offsets[at] + tensor.spec.element_count * dtype_bits(tensor.dtype) // 8
        return {**offsets, self.rows.outputs[0]: end}

    @property
    def _shared(self) -> list[int]:
        return list(self._offsets)[:-1]

    def _slot_offset(self, slot: int) -> int:
        first = align(self._offsets[self.rows.outputs[0]], SCRATCH_ALIGNMENT)
        return first + slot * align(self.rows.request.custom.scratch, SCRATCH_ALIGNMENT)

    @property
    def _used_bytes(self) -> int:
        end = self._offsets[self.rows.outputs[0]]
        return self._slot_offset(self.scratch_slots) if self.scratch_slots else end

    @property
    def _weights_shape(self) -> Shape:
        """Whole rows, since the compiler cuts longer weights short when it works in steps."""
        rows = self.rows
        count = math.ceil(self._used_bytes / (rows.width * rows.itemsize))
        if count == 1 or self.op == "Gather":
            return (rows.width,)
        is_like_the_data = count == rows.count  # and so might be cut up with it
        return (count + 1 if is_like_the_data else count, rows.width)

    @property
    def shared_bytes(self) -> int:
        return math.prod(self._weights_shape) * dtype_bits(self.weights_dtype) // 8

    def lower(self, request: Request, inputs: Sequence[Tensor], name: str, twin: bool) -> Sequence[Tensor]:
        rows = self.rows
        weights = reshaped(self._weights(inputs), self._weights_shape)
        if self.op == "Gather":
            return rows.unpack(op(self.op, rows.pack(inputs), weights, np.array(1, np.int64), _name=name))
        data = reshaped(rows.pack(inputs), (1, rows.count, rows.width))
        result = op(
            self.op,
            data,
            weights,
            epsilon=1000.0 + self.number,
            output_type=rows.dtype,
            _name=name,
            _opset="ie_internal_opset",
            _outputs=[data.spec],
        )
        return rows.unpack(result)

    def _weights(self, inputs: Sequence[Tensor]) -> Tensor:
        itemsize = dtype_bits(self.weights_dtype) // 8
        image = np.full(self.shared_bytes // itemsize, 2 + self.number, numpy_dtype(self.weights_dtype))
        parts: list[Tensor | NDArray[Any]] = []
        done = 0
        for at in self._shared:
            value = value_of(self.rows.request.node.inputs[at])
            if value is not None:
                image.view(np.uint8)[self._offsets[at] :][: value.nbytes] = value.reshape(-1).view(np.uint8)
                continue
            start = self._offsets[at] // itemsize
            count = inputs[at].spec.element_count
            parts += [image[done:start], reshaped(inputs[at], (count,))]
            done = start + count
        parts.append(image[done:])
        tensors = [one if isinstance(one, Tensor) else constant(one) for one in parts if one.shape != (0,)]
        weights: Tensor = op("Concat", *tensors, axis=0) if len(tensors) > 1 else tensors[0]
        return weights

    def blocks(self, request: Request, found: Found) -> Mapping[int, Block]:
        rows = self.rows
        require_types(found, [[rows.dtype, self.weights_dtype]], [rows.dtype])
        slots = assign_slots(found.schedule, found.tasks, operand=1) if self.scratch_slots else {}
        if max(slots.values(), default=-1) >= self.scratch_slots:
            raise Misfit("too many of its invocations may use the same scratch memory at once")
        blocks = {}
        for task in found.tasks:
            if not all(_has_rows_of(rows.width, one) for one in (task.inputs[0], task.outputs[0])):
                raise Misfit("its rows were split or transposed")
            if len(task.inputs[1].span) != self.shared_bytes:
                raise Misfit("what its rows share was split")
            inputs = rows.views(task, 0, rows.packed)
            inputs |= {at: self._shared_view(found, task, at) for at in self._shared}
            scratch = None
            if slots:
                offset = self._slot_offset(slots[task])
                scratch = View(1, offset, (request.custom.scratch,), dtype=SCRATCH_DTYPE)
            blocks[task.index] = Block(
                tuple(inputs[at] for at in sorted(inputs)),
                tuple(rows.views(task, 2, rows.outputs).values()),
                rows.index(found, task),
                scratch,
            )
        return blocks

    def _shared_view(self, found: Found, task: ActTask, at: int) -> View:
        tensor = self.rows.request.node.inputs[at]
        value = value_of(tensor)
        if value is not None:
            delivered = found.constants(task, 0)[1].view(np.uint8)[self._offsets[at] :][: value.nbytes]
            if delivered.tobytes() != value.tobytes():
                raise Misfit(f"the values of its constant input {at} were changed")
        dtype = None if tensor.dtype == self.weights_dtype else tensor.dtype
        return View(1, self._offsets[at], self.rows.seen_as(at, self.rows.shapes[at]), dtype=dtype)


def _has_rows_of(width: int, operand: Operand) -> bool:
    lengths = [length for length in operand.shape if length > 1]
    return operand.is_row_major and lengths[-1:] == [width]
