"""Which invocation computed each element of a blob's outputs."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from blobkit.formats.blob import BlobFile
from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.groups.group import is_installed
from blobkit.formats.replay.shadow import Shadow
from blobkit.formats.tasks.accesses import written_spans
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, DmaTask, Schedule

NO_INVOCATION = -1


def producers(blob: BlobFile) -> list[NDArray[np.int32]]:
    """For each output, the last invocation that each element went through, not counting Intel's conversions.

    It is NO_INVOCATION where the DPU or a plain copy came last. The blob must be one that runs.
    """
    schedule = blob.schedule
    shadow = Shadow(schedule, lambda segment: np.full(segment.size, NO_INVOCATION, np.int32))
    cells = shadow.cells
    for task in execution_order(schedule):
        if isinstance(task, DmaTask):
            shadow.write(task, _carried(shadow, task))
        elif isinstance(task, ActTask) and _is_conversion(schedule, task):
            before, after = (cells(task, o.span).reshape(o.count, -1) for o in (*task.inputs, *task.outputs))
            after[...] = np.where(before[:, :1] == NO_INVOCATION, task.index, before[:, :1])
        else:
            for span in written_spans(task):
                cells(task, span)[...] = task.index if isinstance(task, ActTask) else NO_INVOCATION

    results = []
    for port, segment in zip(blob.metadata.outputs, schedule.outputs, strict=True):
        order = port.order or tuple(range(len(port.shape)))
        stored = shadow.of(segment)[:: dtype_bits(port.dtype) // 8]
        results.append(stored.reshape([port.shape[axis] for axis in order]).transpose(np.argsort(order)))
    return results


def _carried(shadow: Shadow, task: DmaTask) -> NDArray[np.int32] | int:
    source = shadow.schedule.segment_at(task.source.span)
    if not task.destinations or (source and source.data):
        return NO_INVOCATION
    if task.conversion:
        read_bytes, written_bytes = (dtype_bits(dtype) // 8 for dtype in task.conversion)
        return shadow.read(task).ravel()[::read_bytes].repeat(written_bytes)
    return shadow.read(task)


def _is_conversion(schedule: Schedule, task: ActTask) -> bool:
    if len(task.inputs) != 1 or len(task.outputs) != 1 or not task.code or is_installed(schedule, task.code):
        return False
    before, after = task.inputs[0], task.outputs[0]
    whole_bytes = all(o.is_dense and o.count and dtype_bits(o.dtype) % 8 == 0 for o in (before, after))
    return whole_bytes and before.count == after.count and before.dtype != after.dtype
