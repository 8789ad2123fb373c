"""Which node of the model each task works for.

Only a custom kernel, or a build with PERF_COUNT=YES, records names. Any other blob borrows them from such a
build of its model, whose tasks are nearly the same and in nearly the same order.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from blobkit.formats.blob import BlobFile
from blobkit.formats.readers.profiling import node_of, task_names
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Schedule, Task
from blobkit.patches.splice import KernelSummary
from blobkit.running.deliveries import first_readers

CONTROL = "(control)"  # fetching task records, signals and cache operations
TRANSFERS = "(transfers)"


def recorded_names(blob: BlobFile) -> dict[Task, str]:
    """What the blob itself says."""
    names = {task: node_of(name) for task, name in task_names(blob.elf, blob.schedule).items() if name}
    for group in blob.groups:
        if node := blob.kernel(group.code).notes.node:
            names |= dict.fromkeys(group.invocations, node)
    return names


def borrowed_names(blob: BlobFile, twin: BlobFile, in_twin: Mapping[Task, str]) -> dict[Task, str]:
    """Tasks that differ get names only where as many stand between the same neighbours in both."""
    others = _work_by_engine(twin)
    names: dict[Task, str] = {}
    for engine, own in _work_by_engine(blob).items():
        theirs = others.get(engine, [])
        matcher = SequenceMatcher(None, _signatures(blob, own), _signatures(twin, theirs), autojunk=False)
        for _, start, stop, their_start, their_stop in matcher.get_opcodes():
            if stop - start == their_stop - their_start:
                pairs = zip(own[start:stop], theirs[their_start:their_stop], strict=True)
                names |= {task: in_twin[other] for task, other in pairs if other in in_twin}
    return names


def _work_by_engine(blob: BlobFile) -> dict[tuple[str, int], list[Task]]:
    engines: dict[tuple[str, int], list[Task]] = {}
    for task in sorted(blob.schedule.tasks, key=lambda task: task.index):
        if isinstance(task, DpuTask) or (isinstance(task, ActTask) and task.code):
            engines.setdefault((task.engine, task.tile), []).append(task)
    return engines


def _signatures(blob: BlobFile, tasks: Sequence[Task]) -> list[Hashable]:
    codes = {task.code for task in tasks if isinstance(task, ActTask)}
    texts = {code: blob.kernel(code).text for code in codes if code}

    def signature(task: Task) -> Hashable:
        if isinstance(task, DpuTask):
            return tuple((work.operation, work.kernel, work.window, work.box) for work in task.workloads())
        assert isinstance(task, ActTask) and task.code
        return texts[task.code], tuple((one.shape, one.dtype) for one in (*task.inputs, *task.outputs))

    return list(map(signature, tasks))


def label_tasks(blob: BlobFile, names: Mapping[Task, str]) -> dict[Task, str]:
    """A label for every task. Where no node is known, it says in brackets what the task is."""
    labels = dict(_descriptions(blob)) | dict(names)
    labels |= _label_transfers(blob.schedule, labels)
    return {task: labels.get(task, CONTROL) for task in blob.schedule.tasks}


def _label_transfers(schedule: Schedule, labels: Mapping[Task, str]) -> dict[Task, str]:
    """A transfer into CMX serves the node that reads it; any other, the node that it waits for.

    Where the reader is not seen, it is the node that waits for it. One without such a barrier relies on the
    order of its queue, and so goes with its neighbour there.
    """
    readers: dict[int, str] = {}
    writers: dict[int, str] = {}
    for task, label in labels.items():
        for barrier in task.waits:
            readers.setdefault(barrier, label)
        for barrier in task.posts:
            writers.setdefault(barrier, label)
    transfers = [task for task in schedule.tasks if isinstance(task, DmaTask) and task.kind == "data"]
    loads = [task for task in transfers if _writes_to_cmx(schedule, task)]
    stores = [task for task in transfers if not _writes_to_cmx(schedule, task)]
    found: dict[Task, str] = {}
    for tasks, owners, side in ((loads[::-1], readers, "posts"), (stores, writers, "waits")):
        neighbours: dict[str, str] = {}  # by queue
        for task in tasks:
            own = (owners[barrier] for barrier in getattr(task, side) if barrier in owners)
            found[task] = neighbours[task.queue] = next(own, neighbours.get(task.queue, TRANSFERS))
    return found | {task: labels.get(reader, CONTROL) for task, reader in first_readers(schedule).items()}


def _writes_to_cmx(schedule: Schedule, task: DmaTask) -> bool:
    segments = (schedule.segment_at(pattern.span) for pattern in task.destinations)
    return any(segment and segment.tile is not None for segment in segments)


def _descriptions(blob: BlobFile) -> Iterator[tuple[Task, str]]:
    kernels = {code: KernelSummary.of(blob.kernel(code)) for code in {group.code for group in blob.groups}}
    for group in blob.groups:
        kernel = kernels[group.code]
        label = f"(group {group.index}: {kernel.name or kernel.sha256[:8]})"
        yield from ((task, label) for task in group.invocations)
    yield from (
        (task, f"(DPU {task.operation})") for task in blob.schedule.tasks if isinstance(task, DpuTask)
    )
