"""Which operation each task belongs to, found by following data from the inputs through memory."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

from blobkit._base.errors import KernelFault
from blobkit.formats.groups.label_runs import NO_LABEL, LabelRuns, TooFineError
from blobkit.formats.replay.walk import MemoryObserver, replay
from blobkit.formats.tasks.accesses import read_spans, written_spans
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Schedule, Task

if TYPE_CHECKING:
    from blobkit.formats.groups.label_arrays import LabelArrays

_MAX_LABELS = 0xFFFF

Origins = tuple[frozenset[int], ...]  # for each operand, the labels found in it


def operations_of(schedule: Schedule, kinds: Mapping[ActTask, Hashable]) -> dict[ActTask, int]:
    """A label for each invocation in `kinds`, equal for those of one operation."""
    order = execution_order(schedule)
    try:
        tracer = _Tracer(schedule, kinds, LabelRuns(schedule))
        replay(order, tracer, through=kinds)
    except TooFineError:
        from blobkit.formats.groups.label_arrays import LabelArrays

        tracer = _Tracer(schedule, kinds, LabelArrays(schedule))
        replay(order, tracer, through=kinds)
    return tracer.labels


class _Tracer(MemoryObserver):
    """Keeps, for each byte of memory, the label of the input or operation that its data came from."""

    def __init__(
        self, schedule: Schedule, kinds: Mapping[ActTask, Hashable], memory: LabelRuns | LabelArrays
    ) -> None:
        self.kinds = kinds
        self.memory = memory
        self.labels: dict[ActTask, int] = {}
        self.ancestors = [0] * (len(schedule.inputs) + 1)  # by label, as a bit set of labels
        self.origins: dict[int, Origins] = {}  # by label
        self.operations: dict[Hashable, set[int]] = {}  # the labels of each kind and first origin
        # No operation computes the same chunk twice. So: each chunk's readers, as of so many writes.
        self.readers: dict[range, tuple[set[int], int]] = {}
        self.writes: list[range] = []

    def copy(self, task: DmaTask) -> None:
        self.memory.copy(task)
        self.writes += written_spans(task)

    def convert(self, task: DmaTask, read: str, written: str) -> None:
        self.transform(task)

    def transform(self, task: DmaTask) -> None:
        self.memory.blend(task)
        self.writes += written_spans(task)

    def compute(self, task: DpuTask) -> None:
        work = task.workloads()[0]
        self._record(
            task,
            (
                work.operation,
                work.kernel,
                work.stride,
                work.finish.negative_scale,
                work.finish.negative_slope,
            ),
        )

    def invoke(self, task: ActTask) -> None:
        if task in self.kinds:
            self.labels[task] = self._record(task, self.kinds[task], _own_chunks(task))

    def _record(self, task: Task, kind: Hashable, chunks: Sequence[range] = ()) -> int:
        """Record a task's work, and give its operation's label. `chunks` are inputs that are its own."""
        readers = [self._readers_of(span) for span in chunks]
        origins = tuple([self._labels_in(task, spans) for spans in read_spans(task)])
        label = self._label_for(kind, origins, set.intersection(*readers) if readers else set())
        for labels in readers:
            labels.add(label)
        for span in written_spans(task):
            self.memory.fill(task, span, label)
            self.writes.append(span)
        return label

    def _labels_in(self, task: Task, spans: Sequence[range]) -> frozenset[int]:
        labels: set[int] = set()
        for span in spans:
            labels |= self.memory.labels_in(task, span)
        labels.discard(NO_LABEL)
        return frozenset(labels)

    def _readers_of(self, chunk: range) -> set[int]:
        """The operations that have read it since it was last written."""
        labels, seen = self.readers.get(chunk) or (set(), len(self.writes))
        since = map(self.writes.__getitem__, range(seen, len(self.writes)))
        if any(span.start < chunk.stop and chunk.start < span.stop for span in since):
            labels = set()
        self.readers[chunk] = labels, len(self.writes)
        return labels

    def _label_for(self, kind: Hashable, origins: Origins, others: set[int]) -> int:
        ancestors = 0
        for label in frozenset().union(*origins):
            ancestors |= self.ancestors[label] | 1 << label
        # An operation that fits shares a label with the first operand, or has none there either.
        firsts = (origins[0] if origins else ()) or (NO_LABEL,)
        candidates = [self.operations.setdefault((kind, first), set()) for first in firsts]
        for label in sorted(set().union(*candidates) - others, reverse=True):
            pairs = list(zip(origins, self.origins[label], strict=True))
            feeds_this_task = ancestors >> label & 1
            if not feeds_this_task and all(a == b or a & b for a, b in pairs):
                origins = tuple([a | b for a, b in pairs])
                break
        else:
            label = len(self.ancestors)
            if label > _MAX_LABELS:
                raise KernelFault("the blob has too many operations to trace")
            self.ancestors.append(0)
        self.origins[label] = origins
        self.ancestors[label] |= ancestors
        for labels in candidates:
            labels.add(label)
        return label


def _own_chunks(task: ActTask) -> list[range]:
    """Its inputs, if no other invocation of the same operation could read just the same ones."""
    is_elementwise = task.outputs and any(operand.count == task.outputs[0].count for operand in task.inputs)
    return [operand.span for operand in task.inputs] if is_elementwise else []
