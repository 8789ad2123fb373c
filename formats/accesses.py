"""The memory that tasks read and write."""

from __future__ import annotations

from collections.abc import Iterator

from blobkit.formats.schedule import ActTask, DmaTask, DpuTask, Task


def accesses(task: Task) -> Iterator[tuple[str, range]]:
    """Each stretch that the task "reads" or "writes", from first byte to last, where that is known."""
    if isinstance(task, DmaTask) and task.destinations and (task.conversion or not task.unsupported):
        yield "reads", task.source.span
        yield from (("writes", pattern.span) for pattern in task.destinations)
    elif isinstance(task, ActTask):
        yield from (("reads", operand.span) for operand in task.inputs)
        yield from (("writes", operand.span) for operand in task.outputs)
    elif isinstance(task, DpuTask):
        for work in (work for work in task.workloads() if not work.unsupported):
            yield from (("reads", span) for source in work.sources for span in source.spans(work.window))
            yield from (("writes", span) for span in work.destination.spans(work.box))
