"""A compiled graph whose custom nodes still run their carriers, and where each of those nodes lies in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.compiling.requests import Request
from blobkit.formats.blob import BlobFile
from blobkit.formats.dtypes import NUMPY_CODES
from blobkit.formats.kernels.extension import IndexLevel, IndexMap
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.kernels.parameters import Operand
from blobkit.formats.tasks.schedule import ActTask
from blobkit.patches.editor import Editor


class View(NamedTuple):
    """An operand of the kernel, as a part of one of the carrier's."""

    operand: int  # among the carrier's inputs, then outputs
    offset: int = 0
    shape: tuple[int, ...] | None = None  # None takes the whole operand as it is
    row_bits: int | None = None  # the stride of the first axis, where rows have gaps between them
    dtype: str | None = None  # where it is not the whole operand's

    def of(self, task: ActTask) -> Operand:
        whole = (*task.inputs, *task.outputs)[self.operand]
        if self.shape is None:
            return whole
        part = Operand.dense(
            whole.address + self.offset, self.dtype or whole.dtype, self.shape, whole.location
        )
        return replace(part, bit_strides=(self.row_bits, *part.bit_strides[1:])) if self.row_bits else part

    def to_json(self) -> list[Any]:
        return list(self if self.dtype else self[:-1])

    @classmethod
    def from_json(cls, fields: Any) -> View:
        operand, offset, shape, row_bits, *dtype = fields
        if dtype and dtype[0] not in NUMPY_CODES:
            raise DamagedError(f"it gives an operand the type {dtype[0]!r}")
        dims = None if shape is None else tuple(map(int, shape))
        return cls(int(operand), int(offset), dims, row_bits and int(row_bits), *dtype)


class Block(NamedTuple):
    """The parameter block that one invocation gets in place of its carrier's."""

    inputs: tuple[View, ...]
    outputs: tuple[View, ...]
    index_map: IndexMap | None = None
    scratch: View | None = None

    def to_json(self) -> list[Any]:
        inputs = [view.to_json() for view in self.inputs]
        outputs = [view.to_json() for view in self.outputs]
        scratch = [self.scratch.to_json()] if self.scratch else []
        return [inputs, outputs, self.index_map, *scratch]

    @classmethod
    def from_json(cls, fields: Any) -> Block:
        inputs, outputs, index, *scratch = fields
        return cls(
            tuple(map(View.from_json, inputs)),
            tuple(map(View.from_json, outputs)),
            index and IndexMap(int(index[0]), tuple(IndexLevel(*map(int, level)) for level in index[1])),
            *map(View.from_json, scratch),
        )


@dataclass(frozen=True)
class Placement:
    """The invocations of one custom node; or none, and the reason."""

    invocations: tuple[int, ...] = ()
    blocks: Mapping[int, Block] = field(default_factory=dict)  # by invocation; empty keeps the blob's own
    reason: str = ""
    external: bool = False  # it is an external kernel of Intel's compiler, and has no carrier

    def operands(self, task: ActTask) -> tuple[Sequence[Operand], Sequence[Operand]]:
        """The inputs and outputs that the kernel sees."""
        if task.index not in self.blocks:
            return task.inputs, task.outputs
        block = self.blocks[task.index]
        return [view.of(task) for view in block.inputs], [view.of(task) for view in block.outputs]

    def tasks_in(self, blob: BlobFile) -> list[ActTask]:
        return [blob.schedule.invocations[index] for index in self.invocations]

    def scratch(self, task: ActTask) -> list[Operand]:
        """What follows the outputs in the parameter block."""
        block = self.blocks.get(task.index)
        return [block.scratch.of(task)] if block and block.scratch else []

    @property
    def fits_first_schema(self) -> bool:
        """Whether version 1 of a prepared graph can hold it."""
        retypes = any(view.dtype for block in self.blocks.values() for view in block.inputs)
        has_scratch = any(block.scratch for block in self.blocks.values())
        return not (self.external or retypes or has_scratch)

    def to_json(self) -> dict[str, Any]:
        blocks = {str(index): block.to_json() for index, block in self.blocks.items()}
        fields = {"invocations": self.invocations, "blocks": blocks, "reason": self.reason}
        return {**fields, "external": True} if self.external else fields

    @classmethod
    def from_json(cls, fields: Any) -> Placement:
        blocks = {int(number): Block.from_json(block) for number, block in fields["blocks"].items()}
        invocations = tuple(map(int, fields["invocations"]))
        return cls(invocations, blocks, str(fields["reason"]), bool(fields.get("external", False)))


@dataclass(frozen=True)
class Carrier:
    blob: BlobFile
    compiler: str  # "builtin", "offline" or "driver"
    placements: tuple[Placement, ...]  # one for each custom node, in graph order
    provenance: Mapping[str, Any]  # the fields of NpuProvenance

    def check(self) -> None:
        """For one that was read from a file."""
        tasks = self.blob.schedule.invocations
        for placement in self.placements:
            for index in placement.invocations:
                if not 0 <= index < len(tasks) or not tasks[index].code:
                    raise DamagedError(f"it names invocation {index}, which runs no kernel")
                inputs, outputs = placement.operands(tasks[index])
                outputs = [*outputs, *placement.scratch(tasks[index])]
                spans = [operand.span for operand in (*tasks[index].inputs, *tasks[index].outputs)]
                if not all(
                    any(o.address in s and o.span.stop <= s.stop for s in spans) for o in (*inputs, *outputs)
                ):
                    raise DamagedError(f"an operand of invocation {index} lies outside its carrier's")


def install(blob: BlobFile, work: Sequence[tuple[Request, Placement, Kernel]]) -> bytes:
    """The blob with each node's kernel and parameter blocks in place."""
    editor = Editor(blob)
    for request, placement, kernel in work:
        if kernel.notes.extension not in (None, request.extension):
            raise UnsupportedError(
                f"the kernel of {request} was built for another scope, index, scalars or scratch memory",
                "Give the node its C source.",
            )
        tasks = placement.tasks_in(blob)
        notes = replace(
            kernel.notes, node=request.name, extension=request.extension, external=placement.external
        )
        editor.install(tasks, replace(kernel, notes=notes))
        for task in (task for task in tasks if task.index in placement.blocks):
            extension = request.extension
            index = placement.blocks[task.index].index_map
            attributes = extension.attributes(request.custom.scalars, index) if extension else b""
            inputs, outputs = placement.operands(task)
            editor.set_parameters(task, inputs, [*outputs, *placement.scratch(task)], attributes)
    return b"".join(editor.finish())
