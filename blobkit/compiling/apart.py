"""A carrier with three operands, each cut by rows or given whole, so that nothing is concatenated."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blobkit.compiling import markers
from blobkit.compiling.carrier import Block, View
from blobkit.compiling.packing import index_of_rows
from blobkit.compiling.requests import Request
from blobkit.compiling.strategies import (
    Found,
    Misfit,
    require_same_values,
    require_types,
    reshaped,
    value_of,
)
from blobkit.formats.kernels.extension import IndexMap
from blobkit.formats.tasks.schedule import ActTask
from blobkit.graph import Tensor, constant, op
from blobkit.patches.scopes import Shape, chunk_shape

_DTYPE = "f16"  # the compiler converts the operands of any other Select
_PLACES = 3
_LAST_PLACE = _PLACES - 1


@dataclass(frozen=True)
class Apart:
    """Rows under a Select. The compiler keeps booleans as FP16, so its condition arrives unconverted.

    A place that the inputs leave free holds the rows' numbers, or else a row of filler.
    """

    request: Request
    shapes: tuple[Shape, ...]  # of each operand. The first axis counts the rows, or is 1
    op: str = "Select"

    @property
    def count(self) -> int:
        return self.shapes[-1][0]

    @property
    def width(self) -> int:
        return math.prod(self.shapes[-1][1:])

    @cached_property
    def _order(self) -> list[int]:
        """The input in each place. The condition comes first, and the compiler would fold a constant one."""
        inputs = self.request.node.inputs
        return sorted(range(len(inputs)), key=lambda at: not self._is_computed_and_whole(at))

    def _is_computed_and_whole(self, at: int) -> bool:
        return self.shapes[at][0] == self.count and value_of(self.request.node.inputs[at]) is None

    @property
    def is_possible(self) -> bool:
        node = self.request.node
        if len(node.outputs) > 1 or len(node.inputs) + self.request.indexed > _PLACES:
            return False
        if self.request.indexed and self.count > markers.base_of(_DTYPE):
            return False
        for tensor, shape in zip((*node.inputs, *node.outputs), self.shapes, strict=True):
            if tensor.dtype != _DTYPE or tensor.spec.element_count != shape[0] * self.width:
                return False
            if math.prod(shape[1:]) != self.width:
                return False
        return self._is_computed_and_whole(self._order[0])

    def lower(self, request: Request, inputs: Sequence[Tensor], name: str, twin: bool) -> Sequence[Tensor]:
        places = [reshaped(inputs[at], (1, 1, self.shapes[at][0], self.width)) for at in self._order]
        places += [_counting((1, 1, 1, self.width))] * (_PLACES - len(places))
        if request.indexed:
            places[_LAST_PLACE] = _counting((1, 1, self.count, 1))
        condition = op("Convert", places[0], destination_type="boolean")
        result = op(self.op, condition, *places[1:], _name=name)
        return [reshaped(result, request.node.output_specs[0].shape)]

    def blocks(self, request: Request, found: Found) -> Mapping[int, Block]:
        require_types(found, [[_DTYPE] * _PLACES], [_DTYPE])
        return {task.index: self._block(found, task) for task in found.tasks}

    def _block(self, found: Found, task: ActTask) -> Block:
        rows = task.outputs[0].count // self.width
        inputs = {}
        for place, at in enumerate(self._order):
            inputs[at] = self._view(task, place, at, rows)
            self._require_unchanged(found, task, place, at)
        output = self._view(task, _PLACES, -1, rows)
        index = self._index(found, task, rows) if self.request.indexed else None
        return Block(tuple(inputs[at] for at in sorted(inputs)), (output,), index)

    def _view(self, task: ActTask, place: int, at: int, rows: int) -> View:
        operand = (*task.inputs, *task.outputs)[place]
        count = min(rows, self.shapes[at][0])
        if not operand.is_row_major or operand.shape != (1, 1, count, self.width):
            raise Misfit("its rows were split or transposed")
        return View(place, 0, chunk_shape("row", (count, *self.shapes[at][1:])))

    def _require_unchanged(self, found: Found, task: ActTask, place: int, at: int) -> None:
        value = value_of(self.request.node.inputs[at])
        if value is None:
            return
        delivered = found.constants(task, 0)[place]
        if self.shapes[at][0] > 1:
            require_same_values(value, delivered, at)
        elif delivered.tobytes() != value.tobytes():
            raise Misfit(f"the values of its constant input {at} were changed")

    def _index(self, found: Found, task: ActTask, rows: int) -> IndexMap:
        numbers = markers.decode(found.constants(task, 0)[_LAST_PLACE], _DTYPE)
        if numbers is None or len(numbers) != rows:
            raise Misfit("the positions of its chunks could not be established")
        return index_of_rows(numbers, self.width)


def _counting(shape: Shape) -> Tensor:
    return constant(markers.encode(np.arange(math.prod(shape)), _DTYPE, 0).reshape(shape))
