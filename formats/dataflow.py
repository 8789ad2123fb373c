"""Which operation each task belongs to, found by following data from the inputs through memory."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import KernelFault
from blobkit.formats.ordering import execution_order
from blobkit.formats.schedule import ActTask, DmaTask, DpuTask, Schedule, Segment
from blobkit.formats.transfer import pattern_view, segment_for

_NO_ORIGIN = 0  # constants, and memory that nothing has written
_MAX_LABELS = 0xFFFF
_MAX_TRACED_BYTES = 1 << 28

Origins = tuple[frozenset[int], ...]  # for each operand, the labels found in it


@dataclass
class _Operation:
    label: int
    origins: Origins


class _Tracer:
    """Keeps, for each byte of scratch memory, the label of the input or operation that its data came from."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.shadows: dict[Segment, NDArray[np.uint16]] = {}
        self.input_labels = {segment: label for label, segment in enumerate(schedule.inputs, start=1)}
        self.ancestors = [0] * (len(schedule.inputs) + 1)  # by label, as a bit set of labels
        self.operations: dict[Hashable, dict[int, _Operation]] = {}  # by kind and a first origin, then label
        # Who has read each span since it was last written. No operation computes the same chunk twice.
        self.readers: dict[range, set[int]] = {}

    def _shadow(self, segment: Segment) -> NDArray[np.uint16]:
        if segment not in self.shadows:
            if segment.size + sum(map(len, self.shadows.values())) > _MAX_TRACED_BYTES:
                raise KernelFault("the blob has too much scratch memory to trace")
            self.shadows[segment] = np.zeros(segment.size, np.uint16)
        return self.shadows[segment]

    def _is_uniform(self, segment: Segment) -> bool:
        return segment.data is not None or segment in self.input_labels

    def move(self, task: DmaTask) -> None:
        if not task.destinations:
            return
        source = segment_for(self.schedule, task, task.source.span, "reads")
        for pattern in task.destinations:
            target = segment_for(self.schedule, task, pattern.span, "writes")
            if pattern.size > target.size:
                raise KernelFault(f"{task} writes the same bytes over and over")
            self._forget_readers(pattern.span)
            view = pattern_view(self._shadow(target), target, pattern)
            if self._is_uniform(source) or task.unsupported:  # such as a conversion, which changes the size
                view[...] = max(self._labels_in([task.source.span]), default=_NO_ORIGIN)
            else:
                view[...] = pattern_view(self._shadow(source), source, task.source).reshape(view.shape)

    def _labels_in(self, spans: Iterable[range]) -> frozenset[int]:
        labels = set()
        for span in spans:
            segment = self.schedule.segment_at(span)
            if segment is None or not span:
                continue
            if self._is_uniform(segment):
                labels.add(self.input_labels.get(segment, _NO_ORIGIN))
                continue
            cells = self._shadow(segment)[span.start - segment.address : span.stop - segment.address]
            labels.add(int(cells[0]))
            labels.update(cells[1:][cells[1:] != cells[:-1]].tolist())
        return frozenset(labels - {_NO_ORIGIN})

    def _forget_readers(self, written: range) -> None:
        for span in [s for s in self.readers if s.start < written.stop and written.start < s.stop]:
            del self.readers[span]

    def compute(
        self,
        kind: Hashable,
        reads: Sequence[Iterable[range]],
        writes: Iterable[range],
        chunks: Sequence[range] = (),
    ) -> int:
        """Record a task's work, and give its operation's label. `chunks` are inputs that are its own."""
        others = set.intersection(*(self.readers.get(span, set()) for span in chunks)) if chunks else set()
        label = self._label_for(kind, tuple(map(self._labels_in, reads)), others)
        for span in chunks:
            self.readers.setdefault(span, set()).add(label)
        for span in writes:
            self._forget_readers(span)
            if segment := self.schedule.segment_at(span):
                self._shadow(segment)[span.start - segment.address : span.stop - segment.address] = label
        return label

    def _label_for(self, kind: Hashable, origins: Origins, others: set[int]) -> int:
        ancestors = 0
        for label in frozenset().union(*origins):
            ancestors |= self.ancestors[label] | 1 << label
        # An operation that fits shares a label with the first operand, or has none there either.
        keys = [(kind, label) for label in (origins[0] if origins else ()) or (_NO_ORIGIN,)]
        known = {one.label: one for key in keys for one in self.operations.get(key, {}).values()}
        for _, operation in sorted(known.items(), reverse=True):
            alike = all(a & b or a == b for a, b in zip(origins, operation.origins, strict=True))
            if alike and operation.label not in others and not ancestors >> operation.label & 1:
                operation.origins = tuple(a | b for a, b in zip(origins, operation.origins, strict=True))
                self.ancestors[operation.label] |= ancestors
                break
        else:
            operation = self._new_operation(origins, ancestors)
        for key in keys:
            self.operations.setdefault(key, {})[operation.label] = operation
        return operation.label

    def _new_operation(self, origins: Origins, ancestors: int) -> _Operation:
        if len(self.ancestors) > _MAX_LABELS:
            raise KernelFault("the blob has too many operations to trace")
        self.ancestors.append(ancestors)
        return _Operation(len(self.ancestors) - 1, origins)


def operations_of(schedule: Schedule, kinds: Mapping[ActTask, Hashable]) -> Iterator[tuple[ActTask, int]]:
    """A label for each invocation in `kinds`, equal for those of one operation."""
    tracer = _Tracer(schedule)
    for task in execution_order(schedule):
        if isinstance(task, DmaTask):
            tracer.move(task)
        elif isinstance(task, DpuTask):
            _trace_dpu(tracer, task)
        elif isinstance(task, ActTask) and task in kinds:
            reads = [[operand.span] for operand in task.inputs]
            yield task, tracer.compute(kinds[task], reads, [o.span for o in task.outputs], _own_chunks(task))


def _own_chunks(task: ActTask) -> list[range]:
    """Its inputs, if no other invocation of the same operation could read just the same ones."""
    is_elementwise = task.outputs and any(operand.count == task.outputs[0].count for operand in task.inputs)
    return [operand.span for operand in task.inputs] if is_elementwise else []


def _trace_dpu(tracer: _Tracer, task: DpuTask) -> None:
    works = task.workloads()
    first = works[0]
    reads = [
        [span for work in works for span in work.sources[operand].spans(work.window)]
        for operand in range(len(first.sources))
    ]
    writes = [span for work in works for span in work.destination.spans(work.box)]
    tracer.compute((first.operation, first.kernel, first.stride, first.negative_slope), reads, writes)
