"""A compiled graph whose custom nodes still run their carriers, and where each of those nodes lies in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.compiling.requests import Request
from blobkit.formats.blob import BlobFile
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
    row_bits: int | None = None  # the stride of the first of two axes, where rows have gaps between them

    def of(self, task: ActTask) -> Operand:
        whole = (*task.inputs, *task.outputs)[self.operand]
        if self.shape is None:
            return whole
        part = Operand.dense(whole.address + self.offset, whole.dtype, self.shape, whole.location)
        return replace(part, bit_strides=(self.row_bits, *part.bit_strides[1:])) if self.row_bits else part


class Block(NamedTuple):
    """The parameter block that one invocation gets in place of its carrier's."""

    inputs: tuple[View, ...]
    outputs: tuple[View, ...]
    index_map: IndexMap | None = None


@dataclass(frozen=True)
class Placement:
    """The invocations of one custom node; or none, and the reason."""

    invocations: tuple[int, ...] = ()
    blocks: Mapping[int, Block] = field(default_factory=dict)  # by invocation; empty keeps the blob's own
    reason: str = ""

    def operands(self, task: ActTask) -> tuple[Sequence[Operand], Sequence[Operand]]:
        """The inputs and outputs that the kernel sees."""
        if task.index not in self.blocks:
            return task.inputs, task.outputs
        block = self.blocks[task.index]
        return [view.of(task) for view in block.inputs], [view.of(task) for view in block.outputs]

    def to_json(self) -> dict[str, Any]:
        blocks = {str(index): block for index, block in self.blocks.items()}
        return {"invocations": self.invocations, "blocks": blocks, "reason": self.reason}

    @classmethod
    def from_json(cls, fields: Any) -> Placement:
        def view(operand: int, offset: int, shape: Sequence[int] | None, row_bits: int | None) -> View:
            dims = None if shape is None else tuple(map(int, shape))
            return View(int(operand), int(offset), dims, row_bits and int(row_bits))

        blocks = {
            int(number): Block(
                tuple(view(*one) for one in inputs),
                tuple(view(*one) for one in outputs),
                index and IndexMap(int(index[0]), tuple(IndexLevel(*map(int, level)) for level in index[1])),
            )
            for number, (inputs, outputs, index) in fields["blocks"].items()
        }
        return cls(tuple(map(int, fields["invocations"])), blocks, str(fields["reason"]))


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
                spans = [operand.span for operand in (*tasks[index].inputs, *tasks[index].outputs)]
                if not all(
                    any(o.address in s and o.span.stop <= s.stop for s in spans) for o in (*inputs, *outputs)
                ):
                    raise DamagedError(f"an operand of invocation {index} lies outside its carrier's")


def install(blob: BlobFile, work: Sequence[tuple[Request, Placement, Kernel]]) -> bytes:
    """The blob with each node's kernel and parameter blocks in place."""
    editor = Editor(blob)
    invocations = blob.schedule.invocations
    for request, placement, kernel in work:
        if kernel.notes.extension not in (None, request.extension):
            raise UnsupportedError(
                f"the kernel of {request} was built for other scalars, another scope or an index",
                "Give the node its C source.",
            )
        tasks = [invocations[index] for index in placement.invocations]
        notes = replace(kernel.notes, node=request.name, extension=request.extension)
        editor.install(tasks, replace(kernel, notes=notes))
        for task in (task for task in tasks if task.index in placement.blocks):
            extension = request.extension
            index = placement.blocks[task.index].index_map
            attributes = extension.attributes(request.custom.scalars, index) if extension else b""
            editor.set_parameters(task, *placement.operands(task), attributes)
    return b"".join(editor.finish())
