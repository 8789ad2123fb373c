"""What a task means, as named facts that do not depend on where the blob is stored or loaded."""

from __future__ import annotations

import hashlib
import re
from functools import cache
from typing import NamedTuple

from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.parameters import Operand
from blobkit.formats.layout import Field, Record
from blobkit.formats.readers.precision import dpu_precision
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Pattern, Task
from blobkit.inspection.usage import memory_name

# Fields of a DPU invariant that say where things lie, or in which order they run, rather than what is done.
_PLACEMENT = re.compile(
    "addr|adr|_base|act_offset|wt_offset|cast_offset|_start|start_after|clean_after|_mask|barrier|_tag|_ptr|_id$"
)


class Facts(NamedTuple):
    meaning: dict[str, str]
    addresses: tuple[str, ...]  # in CMX or scratch


class FactFinder:
    def __init__(self, blob: BlobFile) -> None:
        self.blob = blob
        self.schedule = blob.schedule
        self._digests: dict[range, str] = {}
        self._bytes_left = 8 * len(blob.raw) + (1 << 26)  # a damaged blob may read its weights over and over

    def of(self, task: Task) -> Facts:
        if isinstance(task, DmaTask):
            return self._dma(task)
        if isinstance(task, ActTask):
            return self._act(task)
        assert isinstance(task, DpuTask)
        return self._dpu(task)

    def _dma(self, task: DmaTask) -> Facts:
        meaning = {"kind": task.feature or task.kind}
        if not task.destinations:
            return Facts(meaning, ())
        is_data = task.kind == "data"
        source = self._memory(task.source.span) if is_data else "task records"
        meaning["source"] = f"{source}, {_shape(task.source)}"
        targets = " and ".join(self._memory(pattern.span) for pattern in task.destinations)
        meaning["destination"] = f"{targets}, {_shape(task.destinations[0])}"
        if is_data and (digest := self._digest(task.source.span)):
            meaning["constants"] = digest
        return Facts(meaning, self._addresses(task.source.address, *(p.address for p in task.destinations)))

    def _act(self, task: ActTask) -> Facts:
        meaning = {"kind": task.kind}
        for side, operands in (("input", task.inputs), ("output", task.outputs)):
            meaning |= {f"{side} {k}": self._operand(operand) for k, operand in enumerate(operands)}
        if task.parameters.attributes:
            meaning["attributes"] = task.parameters.attributes.hex(" ", -4)
        return Facts(meaning, self._addresses(*(o.address for o in (*task.inputs, *task.outputs))))

    def _operand(self, operand: Operand) -> str:
        words = [
            f"{operand.dtype} {list(operand.shape)}",
            f"order {operand.order:x}",
            self._memory(operand.span),
        ]
        if not operand.is_dense:
            words.append(f"bit strides {list(operand.bit_strides)}")
        return ", ".join(filter(None, [*words, self._digest(operand.span)]))

    def _dpu(self, task: DpuTask) -> Facts:
        works = task.workloads()
        precision = dpu_precision(self.blob.elf, self.blob.chip, task)
        meaning = {
            "operation": task.operation,
            "precision": f"{' x '.join(filter(None, precision[:2]))} -> {precision.output}",
            "workloads": "; ".join(
                f"{_box(w.window)} padded {list(w.padding)} -> {_box(w.box)}" for w in works
            ),
        }
        section, offset, layout = task.site
        addresses = [repr((w.sources, w.destination.addresses, w.weights)) for w in works]
        data = self.blob.elf.sections[section].data
        meaning |= {field.name: str(field.read(data, offset)) for field in _settings(layout)}
        return Facts(meaning, tuple(addresses))

    def _memory(self, span: range) -> str:
        segment = self.schedule.segment_at(range(span.start, span.start))
        name = memory_name(self.schedule, segment)
        if segment and name in ("input", "output"):
            return self.schedule.describe(span.start)
        return segment.name if segment and name == "CMX" else name

    def _addresses(self, *addresses: int) -> tuple[str, ...]:
        segments = ((self.schedule.segment_at(range(at, at)), at) for at in addresses)
        return tuple(f"{at - s.address:#x}" for s, at in segments if s and s.data is None)

    def _digest(self, span: range) -> str:
        segment = self.schedule.segment_at(span)
        if segment is None or segment.data is None:
            return ""
        if span not in self._digests and self._bytes_left >= len(span):
            self._bytes_left -= len(span)
            data = memoryview(segment.data)[span.start - segment.address : span.stop - segment.address]
            self._digests[span] = f"SHA-256 {hashlib.sha256(data).hexdigest()[:16]}"
        return self._digests.get(span, "")


@cache
def _settings(layout: Record) -> list[Field]:
    return [field for field in layout.fields if not field.is_unknown and not _PLACEMENT.search(field.name)]


def _shape(pattern: Pattern) -> str:
    loops = "".join(f"{count:,} x (stride {stride:,}) " for count, stride in pattern.loops)
    return f"{loops}{pattern.width:,} bytes"


def _box(box: tuple[range, ...]) -> str:
    return "[" + ", ".join(f"{axis.start}:{axis.stop}" for axis in box) + "]"
