"""Which invocation computed each element of a blob's outputs."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from blobkit.formats.blob import BlobFile
from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.groups import is_installed
from blobkit.formats.ordering import execution_order
from blobkit.formats.schedule import ActTask, DmaTask, DpuTask, Schedule, Segment
from blobkit.formats.transfer import pattern_view, segment_for

NO_INVOCATION = -1


def producers(blob: BlobFile) -> list[NDArray[np.int32]]:
    """For each output, the last invocation that each element went through, not counting Intel's conversions.

    It is NO_INVOCATION where the DPU or a plain copy came last. The blob must be one that runs.
    """
    schedule = blob.schedule

    @cache
    def shadow(segment: Segment) -> NDArray[np.int32]:
        return np.full(segment.size, NO_INVOCATION, np.int32)

    def cells(task: ActTask | DpuTask, span: range) -> NDArray[np.int32]:
        segment = segment_for(schedule, task, span, "uses")
        return shadow(segment)[span.start - segment.address : span.stop - segment.address]

    for task in execution_order(schedule):
        if isinstance(task, DmaTask):
            for pattern in task.destinations:
                source = segment_for(schedule, task, task.source.span, "reads")
                target = segment_for(schedule, task, pattern.span, "writes")
                view = pattern_view(shadow(target), target, pattern)
                moved = None if source.data else pattern_view(shadow(source), source, task.source)
                view[...] = NO_INVOCATION if moved is None else moved.reshape(view.shape)
        elif isinstance(task, DpuTask):
            for span in (span for work in task.workloads() for span in work.destination.spans(work.box)):
                cells(task, span)[...] = NO_INVOCATION
        elif isinstance(task, ActTask) and _is_conversion(schedule, task):
            before, after = (cells(task, o.span).reshape(o.count, -1) for o in (*task.inputs, *task.outputs))
            after[...] = np.where(before[:, :1] == NO_INVOCATION, task.index, before[:, :1])
        elif isinstance(task, ActTask):
            for operand in task.outputs:
                cells(task, operand.span)[...] = task.index

    results = []
    for port, segment in zip(blob.metadata.outputs, schedule.outputs, strict=True):
        order = port.order or tuple(range(len(port.shape)))
        stored = shadow(segment)[:: dtype_bits(port.dtype) // 8].reshape([port.shape[axis] for axis in order])
        results.append(stored.transpose(np.argsort(order)))
    return results


def _is_conversion(schedule: Schedule, task: ActTask) -> bool:
    if len(task.inputs) != 1 or len(task.outputs) != 1 or not task.code or is_installed(schedule, task.code):
        return False
    before, after = task.inputs[0], task.outputs[0]
    whole_bytes = all(o.is_dense and o.count and dtype_bits(o.dtype) % 8 == 0 for o in (before, after))
    return whole_bytes and before.count == after.count and before.dtype != after.dtype
