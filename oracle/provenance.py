"""Which invocation computed each element of a blob's outputs."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from blobkit.formats.blob import BlobFile
from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.groups.group import is_installed
from blobkit.formats.replay.shadow import Shadow, port_view
from blobkit.formats.replay.walk import MemoryObserver, replay
from blobkit.formats.tasks.accesses import written_spans
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Schedule, Task

NO_INVOCATION = -1


def producers(blob: BlobFile) -> list[NDArray[np.int32]]:
    """For each output, the last invocation that each element went through, not counting Intel's conversions.

    It is NO_INVOCATION where the DPU, a plain copy or a transfer that blobkit cannot follow came last.
    """
    schedule = blob.schedule
    provenance = _Provenance(schedule)
    replay(execution_order(schedule), provenance)
    results = []
    for port, segment in zip(blob.metadata.outputs, schedule.outputs, strict=True):
        element_bytes = dtype_bits(port.dtype) // 8
        results.append(port_view(port, provenance.shadow.of(segment)[::element_bytes]))
    return results


class _Provenance(MemoryObserver):
    """Keeps, for each byte of memory, the invocation that computed it."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.shadow = Shadow(schedule, lambda segment: np.full(segment.size, NO_INVOCATION, np.int32))

    def copy(self, task: DmaTask) -> None:
        self.shadow.write(task, NO_INVOCATION if self._reads_constants(task) else self.shadow.read(task))

    def convert(self, task: DmaTask, read: str, written: str) -> None:
        read_bytes = dtype_bits(read) // 8
        written_bytes = dtype_bits(written) // 8
        if self._reads_constants(task) or not written_bytes:
            self.transform(task)
        else:
            self.shadow.write(task, self.shadow.read(task).ravel()[::read_bytes].repeat(written_bytes))

    def transform(self, task: DmaTask) -> None:
        self.shadow.write(task, NO_INVOCATION)

    def compute(self, task: DpuTask) -> None:
        self._credit(task, NO_INVOCATION)

    def invoke(self, task: ActTask) -> None:
        if not _is_conversion(self.schedule, task):
            self._credit(task, task.index)
            return
        source, target = (
            self.shadow.cells(task, operand.span).reshape(operand.count, -1)
            for operand in (*task.inputs, *task.outputs)
        )
        earlier = source[:, :1]
        target[...] = np.where(earlier == NO_INVOCATION, task.index, earlier)

    def _credit(self, task: Task, invocation: int) -> None:
        for span in written_spans(task):
            self.shadow.cells(task, span)[...] = invocation

    def _reads_constants(self, task: DmaTask) -> bool:
        """They can be large, and no invocation computed them, so they get no array."""
        source = self.schedule.segment_at(task.source.span)
        return bool(source and source.data)


def _is_conversion(schedule: Schedule, task: ActTask) -> bool:
    if len(task.inputs) != 1 or len(task.outputs) != 1 or not task.code or is_installed(schedule, task.code):
        return False
    before, after = task.inputs[0], task.outputs[0]
    whole_bytes = all(o.is_dense and o.count and dtype_bits(o.dtype) % 8 == 0 for o in (before, after))
    return whole_bytes and before.count == after.count and before.dtype != after.dtype
