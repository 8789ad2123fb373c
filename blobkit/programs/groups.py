"""A prepared graph's groups, described as npunlock describes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from blobkit._base.errors import InputError
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.descriptor import LOCATION_CMX
from blobkit.formats.kernels.parameters import Operand
from blobkit.formats.tasks.schedule import ActTask
from blobkit.graph import Tensor

# The bits of a contract's flags.
_STATIC = 0x01
_DENSE = 0x02
_FP16 = 0x04
_IN_CMX = 0x08
_DISJOINT = 0x10
_FP32 = 0x20
_INPUT_1_SCALAR = 0x40
_CONVERSION = 1  # in a target's flags
# Those of a tensor's differ from the third on.
_TENSOR_IN_CMX = 0x04
_TENSOR_DISJOINT = 0x08
_T = TypeVar("_T")


@dataclass(frozen=True)
class PatchTarget:
    """One invocation whose operands are all FP16, or all FP32."""

    invocation_index: int
    range_index: int
    input_count: int
    element_count: int
    span_bytes: int
    contract_flags: int = _STATIC | _DENSE | _FP16 | _IN_CMX | _DISJOINT


@dataclass(frozen=True)
class PatchTensorContract:
    role: str
    index: int
    dtype: str
    element_count: int
    span_bytes: int
    observed_flags: int

    def __post_init__(self) -> None:
        if self.role not in ("input", "output"):
            raise InputError(f"unknown role {self.role!r}", 'A tensor is an "input" or an "output".')


@dataclass(frozen=True)
class PatchTargetV2:
    """One invocation, with each operand described."""

    invocation_index: int
    range_index: int
    tensors: tuple[PatchTensorContract, ...]
    target_flags: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "tensors", tuple(self.tensors))
        if not any(tensor.role == "output" for tensor in self.tensors):
            raise InputError("a patch target has no output", "List its inputs, then its output.")

    @property
    def input_count(self) -> int:
        return sum(tensor.role == "input" for tensor in self.tensors)

    @property
    def output(self) -> PatchTensorContract:
        return next(tensor for tensor in self.tensors if tensor.role == "output")


def output_of(target: PatchTarget | PatchTargetV2) -> PatchTarget | PatchTensorContract:
    """What holds the `element_count` and `span_bytes` of a target's output."""
    return target.output if isinstance(target, PatchTargetV2) else target


def _common(values: Iterable[_T]) -> _T | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


@dataclass(frozen=True)
class ActGroup:
    """The invocations of one operation. A property is None where they disagree."""

    index: int
    targets: tuple[PatchTarget | PatchTargetV2, ...]
    invocation_indices: tuple[int, ...]
    range_indices: tuple[int, ...]
    input_count: int | None
    input_dtypes: tuple[str, ...] | None
    output_dtype: str | None
    dtype: str | None  # of all operands
    element_count: int  # summed over the invocations, so tile replicas count twice; a conversion's, once
    span_bytes: int
    contract_flags: int | None
    scalar_input_indices: tuple[int, ...] | None
    per_invocation_input_element_counts: tuple[int, ...] | None
    per_invocation_output_element_count: int | None

    @property
    def input_1_scalar(self) -> bool | None:
        return None if self.scalar_input_indices is None else 1 in self.scalar_input_indices

    @property
    def unary_conversion(self) -> bool:
        return self.input_count == 1 and self.dtype is None

    def __str__(self) -> str:
        counts = self.per_invocation_input_element_counts, self.per_invocation_output_element_count
        chunks = f"of {counts[0]} -> {counts[1]} elements" if all(counts) else "of uneven size"
        signature = f"({', '.join(self.input_dtypes or ())}) -> {self.output_dtype}"
        return f"group {self.index}: {signature}, {len(self.targets)} invocations {chunks}"


@dataclass(frozen=True)
class CustomMapping:
    output: Tensor
    name: str
    group_indices: tuple[int, ...]
    reason: str
    status: str  # "automatic", "explicit-required", "raw-explicit" or "saved"


# An invocation, with the inputs and outputs that its kernel sees.
Chunk = tuple[ActTask, Sequence[Operand], Sequence[Operand]]


def in_rounds(blob: BlobFile, invocations: Sequence[int]) -> list[tuple[int, ...]]:
    """An operation's invocations as npunlock groups them: those between the same barriers belong together."""
    tasks = blob.schedule.invocations
    rounds: dict[object, list[int]] = {}
    for index in invocations:
        rounds.setdefault((tasks[index].waits, tasks[index].posts), []).append(index)
    return list(map(tuple, rounds.values()))


def describe_group(index: int, chunks: Sequence[Chunk]) -> ActGroup:
    targets = tuple(target_of(*chunk) for chunk in chunks)
    dtype = _common(operand.dtype for _, inputs, outputs in chunks for operand in (*inputs, *outputs))
    input_count = _common(len(inputs) for _, inputs, _ in chunks)
    is_conversion = input_count == 1 and dtype is None
    counted = [
        out[0] for task, _, out in chunks if out and (not is_conversion or task.tile == chunks[0][0].tile)
    ]
    return ActGroup(
        index=index,
        targets=targets,
        invocation_indices=tuple(task.index for task, _, _ in chunks),
        range_indices=tuple(task.range_index for task, _, _ in chunks),
        input_count=input_count,
        input_dtypes=_common(tuple(operand.dtype for operand in inputs) for _, inputs, _ in chunks),
        output_dtype=_common(outputs[0].dtype for _, _, outputs in chunks),
        dtype=dtype,
        element_count=sum(operand.count for operand in counted),
        span_bytes=sum(len(operand.span) for operand in counted),
        contract_flags=_common(getattr(target, "contract_flags", None) for target in targets),
        scalar_input_indices=_common(_scalar_inputs(inputs, outputs) for _, inputs, outputs in chunks),
        per_invocation_input_element_counts=_common(
            tuple(o.count for o in inputs) for _, inputs, _ in chunks
        ),
        per_invocation_output_element_count=_common(outputs[0].count for _, _, outputs in chunks),
    )


def _scalar_inputs(inputs: Sequence[Operand], outputs: Sequence[Operand]) -> tuple[int, ...]:
    return tuple(at for at, operand in enumerate(inputs) if operand.count == 1 < outputs[0].count)


def _flags(operand: Operand) -> int:
    flags = {"f16": _FP16, "f32": _FP32}.get(operand.dtype, 0)
    if operand.is_static:
        flags |= _STATIC
    if operand.is_dense:
        flags |= _DENSE
    if operand.location == LOCATION_CMX:
        flags |= _IN_CMX
    return flags


def target_of(
    task: ActTask, inputs: Sequence[Operand], outputs: Sequence[Operand]
) -> PatchTarget | PatchTargetV2:
    output = outputs[0]
    scalars = _scalar_inputs(inputs, outputs)
    is_uniform = len(outputs) == 1 and {o.dtype for o in (*inputs, output)} in ({"f16"}, {"f32"})
    is_uniform &= all(o.count == output.count or (at == 1 and at in scalars) for at, o in enumerate(inputs))
    if is_uniform:
        flags = _flags(output)
        if _is_disjoint(output, inputs):
            flags |= _DISJOINT
        if 1 in scalars:
            flags |= _INPUT_1_SCALAR
        return PatchTarget(task.index, task.range_index, len(inputs), output.count, len(output.span), flags)
    return described_target(task, inputs, outputs)


def _is_disjoint(output: Operand, inputs: Sequence[Operand]) -> bool:
    return all(o.span.stop <= output.address or output.span.stop <= o.address for o in inputs)


def described_target(task: ActTask, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> PatchTargetV2:
    def describe(role: str, index: int, operand: Operand) -> PatchTensorContract:
        flags = _flags(operand) & (_STATIC | _DENSE)
        if operand.location == LOCATION_CMX:
            flags |= _TENSOR_IN_CMX
        if role == "output" and _is_disjoint(operand, inputs):
            flags |= _TENSOR_DISJOINT
        return PatchTensorContract(role, index, operand.dtype, operand.count, len(operand.span), flags)

    tensors = tuple(
        describe(role, at, operand)
        for role, side in (("input", inputs), ("output", outputs))
        for at, operand in enumerate(side)
    )
    is_conversion = len(inputs) == 1 and inputs[0].dtype != outputs[0].dtype
    return PatchTargetV2(task.index, task.range_index, tensors, _CONVERSION if is_conversion else 0)
