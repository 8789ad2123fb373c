"""The memory that tasks read and write."""

from __future__ import annotations

from collections.abc import Iterator

from blobkit._base.errors import KernelFault
from blobkit.formats.container.segments import Segment
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Schedule, Task


def accesses(task: Task, reads: bool = True) -> Iterator[tuple[str, range]]:
    """Each stretch that the task "reads" or "writes", from first byte to last, where that is known."""
    if isinstance(task, DpuTask):  # a feature that blobkit does not model may affect one workload only
        for work in (work for work in task.workloads() if not work.unsupported):
            if reads:
                yield from (("reads", span) for source in work.sources for span in source.spans(work.window))
            yield from (("writes", span) for span in work.destination.spans(work.box))
    elif not (isinstance(task, DmaTask) and task.unsupported):
        if reads:
            yield from (("reads", span) for spans in read_spans(task) for span in spans)
        yield from (("writes", span) for span in written_spans(task))


def read_spans(task: Task) -> list[list[range]]:
    """For each operand, weights apart, the stretches that hold it."""
    if isinstance(task, DmaTask):
        spans = [] if task.fill else [task.source.span]
        if task.indices:
            spans.append(task.indices.span)
        return [spans] if task.destinations else []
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
