"""Ways to get a custom node through Intel's compiler as stock operations, and to read the result back."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from blobkit.compiling import markers
from blobkit.compiling.carrier import Block, View
from blobkit.compiling.requests import Request
from blobkit.formats.dtypes import dtype_bits, numpy_dtype
from blobkit.formats.kernels.extension import IndexLevel, IndexMap
from blobkit.formats.kernels.parameters import CUMSUM_ATTRIBUTES
from blobkit.formats.tasks.schedule import ActTask
from blobkit.graph import Tensor, constant, op
from blobkit.patches.scopes import Shape, broadcasts, element_shapes

MAX_COMPILER_RANK = 5
_MARKER_COLUMNS = 2


class Misfit(Exception):
    """Intel's compiler did not keep the carrier as the strategy needs it. The message says how."""


@dataclass(frozen=True)
class Found:
    """A carrier's invocations, and their constant inputs in the blob (0) or in its profiling twin (1)."""

    tasks: Sequence[ActTask]
    constants: Callable[[ActTask, int], Sequence[NDArray[Any]]]


class Strategy(Protocol):
    @property
    def op(self) -> str: ...

    def lower(self, request: Request, inputs: Sequence[Tensor], name: str, twin: bool) -> Sequence[Tensor]:
        """Stock operations that give the node's outputs. The carrier among them is called `name`."""

    def blocks(self, request: Request, found: Found) -> Mapping[int, Block]:
        """The new parameter blocks, if any are needed. Raises Misfit."""


def _reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    if tensor.shape == shape:
        return tensor
    if tensor.producer.value is not None:
        return constant(tensor.producer.value.reshape(shape))
    result: Tensor = op("Reshape", tensor, np.array(shape, np.int64))
    return result


def _expanded(tensor: Tensor, shape: Shape) -> Tensor:
    if tensor.spec.element_count == math.prod(shape):
        return _reshaped(tensor, shape)
    if tensor.producer.value is not None:
        return constant(np.broadcast_to(tensor.producer.value, shape))
    result: Tensor = op("Broadcast", tensor, np.array(shape, np.int64))
    return result


def _shapes(request: Request) -> tuple[list[Shape], list[Shape]]:
    return [t.shape for t in request.node.inputs], [t.shape for t in request.node.outputs]


def _require_types(found: Found, inputs: Sequence[Sequence[str]], outputs: Sequence[str]) -> None:
    """`inputs` lists the acceptable tuples of input types."""

    def stored(dtypes: Sequence[str]) -> list[str]:
        return ["8 bits" if dtype in ("boolean", "i8", "u8") and loosely else dtype for dtype in dtypes]

    loosely = "boolean" in (*inputs[0], *outputs)
    for task in found.tasks:
        got = [[operand.dtype for operand in side] for side in (task.inputs, task.outputs)]
        if stored(got[0]) not in map(stored, inputs) or stored(got[1]) != stored(outputs):
            raise Misfit(
                f"it runs as ({', '.join(got[0])}) -> {', '.join(got[1])}, "
                f"not ({', '.join(inputs[0])}) -> {', '.join(outputs)}"
            )
        if not all(operand.is_dense for operand in (*task.inputs, *task.outputs)):
            raise Misfit("its chunks are strided")


@dataclass(frozen=True)
class Direct:
    """The node is one stock operation on its own inputs."""

    op: str
    attrs: Mapping[str, Any] = field(default_factory=dict)
    is_users: bool = False  # the carrier that the node names, which may be any operation

    def lower(self, request: Request, inputs: Sequence[Tensor], name: str, twin: bool) -> Sequence[Tensor]:
        if self.is_users:
            return replace(
                request.node, inputs=tuple(inputs), name=name, custom=None, tensor_names=()
            ).outputs
        own, (full,) = _shapes(request)
        if len(full) > MAX_COMPILER_RANK or not all(broadcasts(s, full) and len(s) <= len(full) for s in own):
            inputs = list(map(_reshaped, inputs, element_shapes(own, [full])))
        return [_reshaped(op(self.op, *inputs, _name=name, **self.attrs), full)]

    def blocks(self, request: Request, found: Found) -> Mapping[int, Block]:
        node = request.node
        dtypes = [tensor.dtype for tensor in node.inputs]
        # Trailing constants, such as an axis, may become attributes of an operation that is not element-wise.
        varying = max(at for at, t in enumerate(node.inputs, 1) if at == 1 or t.producer.value is None)
        counts = range(len(dtypes), varying - 1, -1) if self.op not in ELEMENTWISE else [len(dtypes)]
        _require_types(found, [dtypes[:count] for count in counts], [t.dtype for t in node.outputs])
        for task in found.tasks if self.op in ELEMENTWISE else ():
            for at, (tensor, operand) in enumerate(zip(node.inputs, task.inputs, strict=True)):
                is_whole = tensor.spec.element_count == node.output_specs[0].element_count
                if is_whole and operand.count != task.outputs[0].count:
                    raise Misfit("its operands were swapped")
                if tensor.producer.value is not None:
                    _require_same_values(tensor.producer.value, found.constants(task, 0)[at], at)
        if request.extension is None:
            return {}
        if any(len(task.inputs) != len(dtypes) for task in found.tasks):
            raise Misfit("some of its inputs became attributes")
        views = tuple(map(View, range(len(dtypes) + len(node.outputs))))
        return {task.index: Block(views[: len(dtypes)], views[len(dtypes) :]) for task in found.tasks}


def _require_same_values(value: NDArray[Any], chunk: NDArray[Any], position: int) -> None:
    bits = markers.bits_of(chunk)
    known = bits[(bits != 0) & (bits != np.iinfo(bits.dtype).max)]  # padding, and what the DPU delivers
    if not np.isin(known, markers.bits_of(value.reshape(-1))).all():
        raise Misfit(f"the values of its constant input {position} were changed")


@dataclass(frozen=True)
class Marked:
    """A unary node on a binary operation, whose second operand counts the elements."""

    op: str

    def lower(self, request: Request, inputs: Sequence[Tensor], name: str, twin: bool) -> Sequence[Tensor]:
        (data,), spec = inputs, request.node.output_specs[0]
        shape = data.shape if 0 < len(data.shape) <= MAX_COMPILER_RANK else (spec.element_count,)
        # Where one element cannot hold an index, the twin's constant carries the high digit.
        digit = int(twin and self._has_two_digits(request))
        marker = markers.encode(np.arange(spec.element_count), spec.dtype, digit).reshape(shape)
        return [_reshaped(op(self.op, _reshaped(data, shape), constant(marker), _name=name), spec.shape)]

    @staticmethod
    def _has_two_digits(request: Request) -> bool:
        spec = request.node.output_specs[0]
        return request.indexed and spec.element_count > markers.base_of(spec.dtype)

    def blocks(self, request: Request, found: Found) -> Mapping[int, Block]:
        dtype = request.node.output_specs[0].dtype
        _require_types(found, [[dtype, dtype]], [dtype])
        blocks = {}
        for task in found.tasks:
            digits = [
                markers.decode(found.constants(task, twin)[1], dtype)
                for twin in range(1 + self._has_two_digits(request))
            ]
            known = [
                digit * markers.base_of(dtype) ** k for k, digit in enumerate(digits) if digit is not None
            ]
            if len(known) < len(digits) or {len(known[0]), task.inputs[0].count} != {task.outputs[0].count}:
                raise Misfit("the positions of its chunks could not be established")
            index = _index_map(np.sum(known, axis=0)) if request.indexed else None
            blocks[task.index] = Block((View(0),), (View(2),), index)
        return blocks


def _index_map(indices: markers.Integers) -> IndexMap:
    index = markers.infer_index_map(indices)
    if index is None:
        raise Misfit("the elements of a chunk follow no loop nest")
    return index


@dataclass(frozen=True)
class Packed:
    """All inputs side by side in the rows of one tensor, under a CumSum, which is never cut within a row.

    The outputs lie side by side in its result. Two more columns number the rows.
    """

    shapes: tuple[tuple[int, int], ...]  # each operand's rows and row length
    padding: int = 0  # spare columns, which keep two nodes on the same inputs from being merged
    op: str = "CumSum"

    @property
    def rows(self) -> int:
        return self.shapes[-1][0]

    def _columns(self, request: Request) -> tuple[list[int], list[int], int]:
        """The lengths of the inputs' rows and the outputs', and the width of the whole."""
        lengths = [length for _, length in self.shapes]
        inputs, outputs = lengths[: len(request.node.inputs)], lengths[len(request.node.inputs) :]
        marker = _MARKER_COLUMNS if request.indexed and self.rows > 1 else 0
        return inputs, outputs, max(sum(inputs) + marker, sum(outputs), 2) + self.padding

    def lower(self, request: Request, inputs: Sequence[Tensor], name: str, twin: bool) -> Sequence[Tensor]:
        node, dtype = request.node, request.node.inputs[0].dtype
        lengths, output_lengths, width = self._columns(request)
        if request.custom.scope == "element":
            full = node.output_specs[0].shape
            inputs = [_expanded(tensor, full) for tensor in inputs]
        parts = [
            _expanded(_reshaped(tensor, shape), (self.rows, shape[1]))
            for tensor, shape in zip(inputs, self.shapes, strict=False)
        ]
        filler = np.zeros((self.rows, width - sum(lengths)), numpy_dtype(dtype))
        for digit in range(_MARKER_COLUMNS if request.indexed and self.rows > 1 else 0):
            filler[:, digit] = markers.encode(np.arange(self.rows), dtype, digit)
        parts += [constant(filler)] if filler.size else []
        packed = op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
        result = op(self.op, packed, np.array(1, np.int64), _name=name)
        outputs, start = [], 0
        for spec, length in zip(node.output_specs, output_lengths, strict=True):
            part = result if length == width else op("Slice", result, [start], [start + length], [1], [1])
            outputs.append(_reshaped(part, spec.shape))
            start += length
        return outputs

    def blocks(self, request: Request, found: Found) -> Mapping[int, Block]:
        dtype = request.node.inputs[0].dtype
        _require_types(found, [[dtype]], [dtype])
        lengths, output_lengths, width = self._columns(request)
        blocks = {}
        for task in found.tasks:
            axis = CUMSUM_ATTRIBUTES.at(task.parameters.attributes).axis
            if task.inputs[0].shape[::-1][: axis + 1] != (*[1] * min(axis, MAX_COMPILER_RANK), width):
                raise Misfit("its rows were split or transposed")
            rows = task.inputs[0].count // width
            if rows > 1 and request.custom.scope != "row":
                raise Misfit("a chunk holds several rows")
            index = self._index(request, found, task, rows) if request.indexed else None
            inputs = self._views(request, 0, lengths, rows, width)
            blocks[task.index] = Block(inputs, self._views(request, 1, output_lengths, rows, width), index)
        return blocks

    def _views(
        self, request: Request, side: int, lengths: Sequence[int], rows: int, width: int
    ) -> tuple[View, ...]:
        tensors = request.node.outputs if side else request.node.inputs
        first, bits = side * len(request.node.inputs), dtype_bits(tensors[0].dtype)
        views = []
        for at, (tensor, length) in enumerate(zip(tensors, lengths, strict=True)):
            offset = sum(lengths[:at]) * bits // 8
            if request.custom.scope == "row":
                views.append(
                    View(side, offset, (min(rows, self.shapes[first + at][0]), length), width * bits)
                )
            else:
                is_whole = request.custom.scope == "tensor"
                views.append(View(side, offset, (tensor.shape or (1,)) if is_whole else (1, 1, 1, length)))
        return tuple(views)

    def _index(self, request: Request, found: Found, task: ActTask, rows: int) -> IndexMap:
        (lengths, _, width), dtype = self._columns(request), request.node.inputs[0].dtype
        length = self.shapes[-1][1]
        if self.rows == 1:
            return IndexMap.contiguous(0, length)
        columns = found.constants(task, 0)[0].reshape(rows, width)[:, sum(lengths) :][:, :_MARKER_COLUMNS]
        digits = markers.decode(np.ascontiguousarray(columns), dtype)
        if digits is None:
            raise Misfit("the positions of its chunks could not be established")
        numbers = _index_map(digits[:, 0] + digits[:, 1] * markers.base_of(dtype))
        if len(numbers.levels) == 1 and numbers.levels[0].step == 1:
            return IndexMap.contiguous(numbers.first * length, rows * length)
        outer = (level._replace(step=level.step * length) for level in numbers.levels)
        return IndexMap(numbers.first * length, (IndexLevel(0, length, 1), *outer))


UNARY_FLOAT = ("Abs", "Sin", "Cos", "Sign", "Log", "Exp")
UNARY_INTEGER = ("Abs", "Sign")
BINARY = ("SquaredDifference", "Maximum", "Minimum", "FloorMod", "Mod", "Subtract")
ELEMENTWISE = frozenset(
    (*UNARY_FLOAT, *BINARY, "Elu", "Convert", "Add", "Multiply", "Divide", "Power", "FakeQuantize")
)
