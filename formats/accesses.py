"""The memory that tasks read and write."""

from __future__ import annotations

from collections.abc import Iterator

from blobkit._base.errors import KernelFault
from blobkit.formats.schedule import ActTask, DmaTask, DpuTask, Schedule, Segment, Task


def accesses(task: Task) -> Iterator[tuple[str, range]]:
    """Each stretch that the task "reads" or "writes", from first byte to last, where that is known."""
    if is_understood(task):
        yield from (("reads", span) for spans in read_spans(task) for span in spans)
        yield from (("writes", span) for span in written_spans(task))


def is_understood(task: Task) -> bool:
    """Whether its spans are certain. A feature such as compression leaves them a guess."""
    if isinstance(task, DpuTask):
        return not any(work.unsupported for work in task.workloads())
    return not isinstance(task, DmaTask) or bool(task.conversion or not task.unsupported)


def read_spans(task: Task) -> list[list[range]]:
    """For each operand, weights apart, the stretches that hold it."""
    if isinstance(task, DmaTask):
        return [[task.source.span]] if task.destinations else []
    if isinstance(task, DpuTask):
        works = task.workloads()
        operands = range(len(works[0].sources))
        return [[span for work in works for span in work.sources[k].spans(work.window)] for k in operands]
    return [[operand.span] for operand in task.inputs] if isinstance(task, ActTask) else []


def written_spans(task: Task) -> list[range]:
    if isinstance(task, DmaTask):
        return [pattern.span for pattern in task.destinations]
    if isinstance(task, DpuTask):
        return [span for work in task.workloads() for span in work.destination.spans(work.box)]
    return [operand.span for operand in task.outputs] if isinstance(task, ActTask) else []


def segment_for(schedule: Schedule, task: Task, span: range, verb: str) -> Segment:
    segment = schedule.segment_at(span)
    if segment is None:
        raise KernelFault(
            f"{task} {verb} {span.stop - span.start:,} bytes out of bounds at "
            f"{schedule.describe(span.start)}",
            "The blob is inconsistent; `blobkit verify` lists what is wrong.",
        )
    return segment
