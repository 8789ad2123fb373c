"""A custom node as an external kernel of Intel's compiler: any signature, in one invocation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit.compiling.carrier import Block, View
from blobkit.compiling.requests import Request
from blobkit.compiling.strategies import (
    Found,
    Misfit,
    NearMiss,
    require_types,
    reshaped,
    unreshaped,
    value_of,
)
from blobkit.formats.blob import BlobFile
from blobkit.formats.dtypes import NUMPY_CODES, dtype_bits, numpy_dtype
from blobkit.formats.kernels.extension import SCRATCH_DTYPE, IndexMap
from blobkit.formats.kernels.names import known_kernel
from blobkit.formats.tasks.schedule import ActTask
from blobkit.graph import Tensor, TensorSpec, constant
from blobkit.intel.external import PLACEHOLDER_KERNEL, external_node
from blobkit.patches.scopes import Shape, chunk_shape

_MAX_RANK = 7
_WIDEST_ELEMENT = 8
MAX_OPERANDS = 60  # what the emulator, and so the pre-flight, can follow


@dataclass(frozen=True)
class External:
    """The node gets one more output, of bytes, which nothing reads.

    It is the kernel's scratch memory, its length tells the node from the others, and it keeps the compiler
    from taking a node with two inputs for an element-wise one.
    """

    spare_bytes: int
    output_shapes: tuple[Shape, ...]  # as the node's readers want them, which saves them a Reshape
    why: str
    # The compiler stores constants back to back. So some inputs must start this many bytes into theirs.
    shifts: tuple[tuple[int, int], ...] = ()
    op: str = "an external kernel"

    def lower(self, request: Request, inputs: Sequence[Tensor], name: str, twin: bool) -> Sequence[Tensor]:
        specs = request.node.output_specs
        declared = [
            TensorSpec(shape if len(shape) <= _MAX_RANK else (spec.element_count,), spec.dtype)
            for spec, shape in zip(specs, self.output_shapes, strict=True)
        ]
        spare = TensorSpec((self.spare_bytes,), SCRATCH_DTYPE)
        operands = list(map(_plainest, inputs))
        for at, shift in self.shifts:
            operands[at] = _shifted(inputs[at], shift)
        node = external_node(operands, [*declared, spare], name)
        return [reshaped(tensor, spec.shape) for tensor, spec in zip(node.outputs, specs, strict=False)]

    def find(self, blob: BlobFile) -> list[ActTask]:
        spare = (SCRATCH_DTYPE, self.spare_bytes)
        tasks = [
            task
            for task in blob.schedule.invocations
            if len(task.outputs) > 1
            and (task.outputs[-1].dtype, task.outputs[-1].count) == spare
            and _runs_placeholder(blob, task)
        ]
        if len(tasks) != 1:
            raise Misfit(f"it has {len(tasks)} invocations in place of one")
        return tasks

    def blocks(self, request: Request, found: Found) -> Mapping[int, Block]:
        node = request.node
        (task,) = found.tasks
        shifts = dict(self.shifts)
        tensors = (*node.inputs, *node.outputs)
        dtypes = ["u8" if at in shifts else tensor.dtype for at, tensor in enumerate(tensors)]
        require_types(found, [dtypes[: len(node.inputs)]], [*dtypes[len(node.inputs) :], SCRATCH_DTYPE])
        views = []
        for at, (tensor, operand) in enumerate(zip(tensors, (*task.inputs, *task.outputs), strict=False)):
            if not operand.is_row_major or (at not in shifts and operand.count != tensor.spec.element_count):
                raise Misfit("its operands were cut up or transposed")
            shape = chunk_shape(request.custom.scope, request.shapes[at])
            views.append(View(at, shifts.get(at, 0), shape, dtype=tensor.dtype if at in shifts else None))
        inputs = tuple(views[: len(node.inputs)])
        outputs = tuple(views[len(node.inputs) :])
        self._require_alignment(node.inputs, [view.of(task).address for view in inputs])
        index = IndexMap.contiguous(0, tensors[-1].spec.element_count) if request.indexed else None
        scratch = View(len(views), 0, (request.custom.scratch,)) if request.custom.scratch else None
        return {task.index: Block(inputs, outputs, index, scratch)}

    def _require_alignment(self, inputs: Sequence[Tensor], addresses: Sequence[int]) -> None:
        shifts = dict(self.shifts)
        for at, (tensor, address) in enumerate(zip(inputs, addresses, strict=True)):
            if address % (dtype_bits(tensor.dtype) // 8):
                if _folded(tensor) is None:
                    raise Misfit(f"its input {at}, which the compiler computes from constants, is misaligned")
                shifts[at] = (shifts.get(at, 0) - address) % _WIDEST_ELEMENT
        if shifts != dict(self.shifts):
            raise NearMiss("its constants are misaligned", replace(self, shifts=tuple(shifts.items())))


def _plainest(tensor: Tensor) -> Tensor:
    """The same elements with no Reshape on the way, where the compiler would narrow 64-bit types."""
    source = unreshaped(tensor)
    if len(source.shape) > _MAX_RANK and value_of(source) is not None:
        return reshaped(source, (source.spec.element_count,))
    return source


def _shifted(tensor: Tensor, shift: int) -> Tensor:
    """A constant's bytes, between padding that leaves all later constants aligned as they were."""
    value = _folded(tensor)
    assert value is not None
    return constant(np.pad(value.reshape(-1).view(np.uint8), (shift, _WIDEST_ELEMENT - shift)))


def _folded(tensor: Tensor) -> NDArray[Any] | None:
    """The value of a constant that may have been reshaped, transposed or converted."""
    source = unreshaped(tensor)
    node = source.producer
    value = value_of(source)
    if node.op in ("Convert", "Transpose") and not node.custom:
        operands = [one for one in map(_folded, node.inputs) if one is not None]
        if len(operands) == len(node.inputs) and node.op == "Convert":
            value = operands[0].astype(numpy_dtype(source.dtype))
        elif len(operands) == len(node.inputs):
            value = np.ascontiguousarray(operands[0].transpose(operands[1].tolist() or None))
    return value.reshape(tensor.shape) if value is not None and source.dtype in NUMPY_CODES else None


def _runs_placeholder(blob: BlobFile, task: ActTask) -> bool:
    stock = known_kernel(blob.kernel(task.code).text) if task.code else None
    return stock is not None and PLACEHOLDER_KERNEL in stock.names
