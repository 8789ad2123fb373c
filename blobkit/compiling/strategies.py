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
from blobkit.formats.kernels.extension import IndexMap
from blobkit.formats.tasks.schedule import ActTask, Schedule
from blobkit.graph import Tensor, constant, op
from blobkit.patches.scopes import Shape, broadcasts, element_shapes

MAX_COMPILER_RANK = 5
RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")


class Misfit(Exception):
    """Intel's compiler did not keep the carrier as the strategy needs it. The message says how."""


class NearMiss(Misfit):
    """The result shows how to adjust the strategy."""

    def __init__(self, reason: str, adjusted: Strategy) -> None:
        super().__init__(reason)
        self.adjusted = adjusted


@dataclass(frozen=True)
class Found:
    """A carrier's invocations, and their constant inputs in the blob (0) or in its profiling twin (1)."""

    tasks: Sequence[ActTask]
    constants: Callable[[ActTask, int], Sequence[NDArray[Any]]]
    schedule: Schedule


class Strategy(Protocol):
    @property
    def op(self) -> str: ...

    def lower(self, request: Request, inputs: Sequence[Tensor], name: str, twin: bool) -> Sequence[Tensor]:
        """Stock operations that give the node's outputs. The carrier among them is called `name`."""

    def blocks(self, request: Request, found: Found) -> Mapping[int, Block]:
        """The new parameter blocks, if any are needed. Raises Misfit."""


def value_of(tensor: Tensor) -> NDArray[Any] | None:
    """A constant's elements."""
    return None if tensor.producer.inputs else tensor.producer.value


def unreshaped(tensor: Tensor) -> Tensor:
    """The earliest tensor with the same elements in the same order."""
    while tensor.producer.op in RESHAPES and not tensor.producer.custom:
        tensor = tensor.producer.inputs[0]
    return tensor


def reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    if tensor.shape == shape:
        return tensor
    if tensor.producer.value is not None:
        return constant(tensor.producer.value.reshape(shape))
    result: Tensor = op("Reshape", tensor, np.array(shape, np.int64))
    return result


def expanded(tensor: Tensor, shape: Shape) -> Tensor:
    if tensor.spec.element_count == math.prod(shape):
        return reshaped(tensor, shape)
    if tensor.producer.value is not None:
        return constant(np.broadcast_to(tensor.producer.value, shape))
    result: Tensor = op("Broadcast", tensor, np.array(shape, np.int64))
    return result


def _shapes(request: Request) -> tuple[list[Shape], list[Shape]]:
    return [t.shape for t in request.node.inputs], [t.shape for t in request.node.outputs]


def require_types(found: Found, inputs: Sequence[Sequence[str]], outputs: Sequence[str]) -> None:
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
            inputs = list(map(reshaped, inputs, element_shapes(own, [full])))
        return [reshaped(op(self.op, *inputs, _name=name, **self.attrs), full)]

    def blocks(self, request: Request, found: Found) -> Mapping[int, Block]:
        node = request.node
        dtypes = [tensor.dtype for tensor in node.inputs]
        # Trailing constants, such as an axis, may become attributes of an operation that is not element-wise.
        varying = max(at for at, t in enumerate(node.inputs, 1) if at == 1 or t.producer.value is None)
        counts = range(len(dtypes), varying - 1, -1) if self.op not in ELEMENTWISE else [len(dtypes)]
        require_types(found, [dtypes[:count] for count in counts], [t.dtype for t in node.outputs])
        for task in found.tasks if self.op in ELEMENTWISE else ():
            for at, (tensor, operand) in enumerate(zip(node.inputs, task.inputs, strict=True)):
                is_whole = tensor.spec.element_count == node.output_specs[0].element_count
                if is_whole and operand.count != task.outputs[0].count:
                    raise Misfit("its operands were swapped")
                if tensor.producer.value is not None:
                    require_same_values(tensor.producer.value, found.constants(task, 0)[at], at)
        if request.extension is None:
            return {}
        if any(len(task.inputs) != len(dtypes) for task in found.tasks):
            raise Misfit("some of its inputs became attributes")
        views = tuple(map(View, range(len(dtypes) + len(node.outputs))))
        return {task.index: Block(views[: len(dtypes)], views[len(dtypes) :]) for task in found.tasks}


def require_same_values(value: NDArray[Any], chunk: NDArray[Any], position: int) -> None:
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
        return [reshaped(op(self.op, reshaped(data, shape), constant(marker), _name=name), spec.shape)]

    @staticmethod
    def _has_two_digits(request: Request) -> bool:
        spec = request.node.output_specs[0]
        return request.indexed and spec.element_count > markers.base_of(spec.dtype)

    def blocks(self, request: Request, found: Found) -> Mapping[int, Block]:
        dtype = request.node.output_specs[0].dtype
        require_types(found, [[dtype, dtype]], [dtype])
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
            index = index_map(np.sum(known, axis=0)) if request.indexed else None
            blocks[task.index] = Block((View(0),), (View(2),), index)
        return blocks


def index_map(indices: markers.Integers) -> IndexMap:
    index = markers.infer_index_map(indices)
    if index is None:
        raise Misfit("the elements of a chunk follow no loop nest")
    return index


UNARY_FLOAT = ("Abs", "Sin", "Cos", "Sign", "Log", "Exp")
UNARY_INTEGER = ("Abs", "Sign")
BINARY = ("SquaredDifference", "Maximum", "Minimum", "FloorMod", "Mod", "Subtract")
ELEMENTWISE = frozenset(
    (*UNARY_FLOAT, *BINARY, "Elu", "Convert", "Add", "Multiply", "Divide", "Power", "FakeQuantize")
)
