"""Recording the numbers that each task of a run computes, before a later task overwrites them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from blobkit.formats.dtypes import NUMPY_CODES, numpy_dtype
from blobkit.formats.kernels.parameters import Operand
from blobkit.formats.tasks.dpu import Box, DpuWork
from blobkit.formats.tasks.schedule import ActTask, DpuTask, Task
from blobkit.oracle.dpu.cmx import Cmx
from blobkit.oracle.memory import Memory
from blobkit.running.arrays import Array

MAX_RECORDED_BYTES = 2 << 30


class Recorder:
    """A chunk is the part of a tensor that one task wrote, with its axes as they lie in memory."""

    def __init__(self) -> None:
        self.chunks: list[Array] = []
        self._bytes = 0

    def __call__(self, task: Task, memory: Memory) -> None:
        for view in _written(task, memory) if self._bytes < MAX_RECORDED_BYTES else ():
            self.chunks.append(np.squeeze(view).copy())
            self._bytes += view.nbytes


def _written(task: Task, memory: Memory) -> Iterator[Array]:
    if isinstance(task, ActTask) and task.code:
        yield from (
            _of_operand(one, memory) for one in task.outputs if one.dtype in NUMPY_CODES and one.count
        )
    elif isinstance(task, DpuTask):
        for work in _joined(task.workloads()):
            if work.destination.dtype in NUMPY_CODES and work.destination.bitmap is None:
                yield _of_workload(work, memory)


def _of_operand(operand: Operand, memory: Memory) -> Array:
    raw = memory.view(operand.address, len(operand.span))
    strides = [stride // 8 for stride in operand.bit_strides]
    return np.ndarray(operand.shape, numpy_dtype(operand.dtype), raw, 0, strides)


def _of_workload(work: DpuWork, memory: Memory) -> Array:
    target = work.destination
    copy = target.copies(work.box)[0]
    dtype = numpy_dtype(target.dtype)
    shape = tuple(map(len, work.box))
    size = (
        sum((count - 1) * stride for count, stride in zip(shape, copy.strides, strict=True)) + dtype.itemsize
    )
    raw = Cmx(memory, work.swizzle_block).read(range(copy.span.start, copy.span.start + size), target.swizzle)
    return np.ndarray(shape, dtype, raw, 0, copy.strides)


def _joined(works: Sequence[DpuWork]) -> Sequence[DpuWork]:
    """Workloads that fill one box of one tensor count as one."""
    if len({(work.destination.addresses, work.destination.strides) for work in works}) != 1:
        return works
    axes = zip(*(work.box for work in works), strict=True)
    box = Box(*(range(min(one.start for one in axis), max(one.stop for one in axis)) for axis in axes))
    is_filled = math.prod(map(len, box)) == sum(math.prod(map(len, work.box)) for work in works)
    return [works[0]._replace(box=box)] if is_filled else works
