"""Carriers that are never cut within a row: a node's operands travel side by side in their rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blobkit.compiling import markers
from blobkit.compiling.carrier import Block, View
from blobkit.compiling.requests import Request
from blobkit.compiling.strategies import (
    MAX_COMPILER_RANK,
    Found,
    Misfit,
    expanded,
    index_map,
    require_types,
    reshaped,
)
from blobkit.formats.dtypes import dtype_bits, numpy_dtype
from blobkit.formats.kernels.extension import IndexLevel, IndexMap
from blobkit.formats.kernels.parameters import CUMSUM_ATTRIBUTES
from blobkit.formats.tasks.schedule import ActTask
from blobkit.graph import Tensor, constant, op
from blobkit.patches.scopes import Shape, chunk_shape

_MARKER_COLUMNS = 2


@dataclass(frozen=True)
class Rows:
    """One tensor with the `packed` inputs side by side in each row, and one like it for the outputs.

    Where the kernel needs an index, two more columns number the rows.
    """

    request: Request
    shapes: tuple[Shape, ...]  # of each operand. The first axis counts these rows, or is 1
    packed: tuple[int, ...]
    padding: int = 0  # spare columns

    @property
    def count(self) -> int:
        return self.shapes[-1][0]

    @property
    def dtype(self) -> str:
        return self.request.node.output_specs[0].dtype

    @property
    def itemsize(self) -> int:
        return dtype_bits(self.dtype) // 8

    @property
    def outputs(self) -> range:
        return range(len(self.request.node.inputs), len(self.shapes))

    @property
    def _marker_columns(self) -> int:
        return _MARKER_COLUMNS if self.request.indexed and self.count > 1 else 0

    def _columns(self, operands: Sequence[int]) -> int:
        return sum(math.prod(self.shapes[at][1:]) for at in operands)

    @cached_property
    def width(self) -> int:
        inputs = self._columns(self.packed) + self._marker_columns
        return max(inputs, self._columns(self.outputs), 2) + self.padding

    def pack(self, inputs: Sequence[Tensor]) -> Tensor:
        parts = [self._as_rows(at, inputs[at]) for at in self.packed]
        filler = np.zeros((self.count, self.width - self._columns(self.packed)), numpy_dtype(self.dtype))
        for digit in range(self._marker_columns):
            filler[:, digit] = markers.encode(np.arange(self.count), self.dtype, digit)
        parts += [constant(filler)] if filler.size else []
        packed: Tensor = op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
        return packed

    def _as_rows(self, at: int, tensor: Tensor) -> Tensor:
        shape = self.shapes[at]
        length = self._columns([at])
        if tensor.spec.element_count != math.prod(shape):  # it broadcasts in a way that these rows cannot
            own = self.request.shapes[at]
            full = self.request.shapes[-1]
            if self.request.custom.scope == "row":
                grid = slice(-self.request.custom.row_axes)
                own = (*own[grid], length)
                full = (*full[grid], length)
            tensor = expanded(reshaped(tensor, own), full)
        return expanded(reshaped(tensor, (shape[0], length)), (self.count, length))

    def unpack(self, result: Tensor) -> list[Tensor]:
        outputs = []
        start = 0
        for spec, at in zip(self.request.node.output_specs, self.outputs, strict=True):
            stop = start + self._columns([at])
            last_axis = len(result.shape) - 1
            is_all = stop - start == self.width
            part = result if is_all else op("Slice", result, [start], [stop], [1], [last_axis])
            outputs.append(reshaped(part, spec.shape))
            start = stop
        return outputs

    def views(self, task: ActTask, carriers: int, operands: Sequence[int]) -> dict[int, View]:
        """`operands`, as parts of the carrier's operand number `carriers`."""
        scope = self.request.custom.scope
        rows = self._rows_of(task)
        views = {}
        for position, at in enumerate(operands):
            offset = self._columns(operands[:position]) * self.itemsize
            shape = (min(rows, self.shapes[at][0]), *self.shapes[at][1:])
            if scope == "row":
                views[at] = View(carriers, offset, shape, 8 * self.width * self.itemsize)
            elif rows > 1 and self._columns([at]) < self.width:
                raise Misfit("a chunk holds several rows")
            else:
                views[at] = View(carriers, offset, self.seen_as(at, shape))
        return views

    def seen_as(self, at: int, shape: Shape) -> Shape:
        scope = self.request.custom.scope
        return self.request.shapes[at] if scope == "tensor" else chunk_shape(scope, shape)

    def _rows_of(self, task: ActTask) -> int:
        return task.inputs[0].count // self.width

    def index(self, found: Found, task: ActTask) -> IndexMap | None:
        if not self.request.indexed:
            return None
        length = self._columns(self.outputs[-1:])
        if self.count == 1:
            return IndexMap.contiguous(0, length)
        rows = self._rows_of(task)
        chunk = found.constants(task, 0)[0].reshape(rows, self.width)
        columns = chunk[:, self._columns(self.packed) :][:, :_MARKER_COLUMNS]
        digits = markers.decode(np.ascontiguousarray(columns), self.dtype)
        if digits is None:
            raise Misfit("the positions of its chunks could not be established")
        return index_of_rows(digits[:, 0] + digits[:, 1] * markers.base_of(self.dtype), length)


def index_of_rows(numbers: markers.Integers, length: int) -> IndexMap:
    """For a chunk that holds the rows with these numbers, each of `length` elements."""
    rows = index_map(numbers)
    if len(rows.levels) == 1 and rows.levels[0].step == 1:
        return IndexMap.contiguous(rows.first * length, len(numbers) * length)
    outer = (level._replace(step=level.step * length) for level in rows.levels)
    return IndexMap(rows.first * length, (IndexLevel(0, length, 1), *outer))


@dataclass(frozen=True)
class Packed:
    """All inputs in the rows of a CumSum. What the rows share is repeated in each."""

    rows: Rows
    op: str = "CumSum"

    def lower(self, request: Request, inputs: Sequence[Tensor], name: str, twin: bool) -> Sequence[Tensor]:
        return self.rows.unpack(op(self.op, self.rows.pack(inputs), np.array(1, np.int64), _name=name))

    def blocks(self, request: Request, found: Found) -> Mapping[int, Block]:
        rows = self.rows
        require_types(found, [[rows.dtype]], [rows.dtype])
        blocks = {}
        for task in found.tasks:
            axis = CUMSUM_ATTRIBUTES.at(task.parameters.attributes).axis
            if task.inputs[0].shape[::-1][: axis + 1] != (*[1] * min(axis, MAX_COMPILER_RANK), rows.width):
                raise Misfit("its rows were split or transposed")
            inputs = rows.views(task, 0, rows.packed)
            outputs = rows.views(task, 1, rows.outputs)
            blocks[task.index] = Block(
                tuple(inputs.values()), tuple(outputs.values()), rows.index(found, task)
            )
        return blocks
