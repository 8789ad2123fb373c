"""Where each group's results go, in the records that npunlock gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.replay.shadow import Shadow
from blobkit.formats.replay.walk import MemoryObserver, replay
from blobkit.formats.tasks.accesses import read_spans, written_spans
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Schedule, Task

# By kind of route, npunlock's flag and name for an invocation whose result does not take it.
_UNRESOLVED = {
    "direct_output": (0x10, "invocation_unclassified"),
    "act_consumer": (0x02, "producer_unclassified"),
    "dpu_consumer": (0x02, "invocation_unclassified"),
    "dma_dpu_consumer": (0x01, "fanin_unresolved"),
    "dma_act_consumer": (0x01, "source_unclassified"),
}
KINDS = tuple(_UNRESOLVED)
_NO_INVOCATION = -1


def _names(kind: str, flags: int) -> tuple[str, ...]:
    flag, name = _UNRESOLVED[kind]
    return (name,) if flags & flag else ()


@dataclass(frozen=True)
class ActGroupCompleteness:
    """Whether all of a group's results reach an output of the graph."""

    group_index: int
    state: str  # "not_observed", "incomplete" or "complete"
    output_symbol_raw: int  # that output's number, from 1; 0 for none
    invocation_count: int
    routed_invocation_count: int
    replica_invocation_count: int  # those that repeat a routed one on another tile
    unresolved_invocation_count: int
    unresolved_flags: int

    @property
    def observed(self) -> bool:
        return self.state != "not_observed"

    @property
    def complete(self) -> bool:
        return self.state == "complete"

    @property
    def unresolved_names(self) -> tuple[str, ...]:
        return _names("direct_output", self.unresolved_flags)


@dataclass(frozen=True, kw_only=True)
class ActGroupCoverage:
    """The same for each kind of route: to an output, or to a SHAVE or the DPU, in place or through a DMA."""

    group_index: int
    invocation_count: int
    direct_output_state: str
    direct_output_unresolved_flags: int
    direct_routed_invocation_count: int
    direct_replica_invocation_count: int
    act_consumer_state: str
    act_consumer_unresolved_flags: int
    act_matched_invocation_count: int
    act_consumer_group_count: int
    act_consumer_input_count: int
    dpu_consumer_state: str
    dpu_consumer_unresolved_flags: int
    dpu_matched_invocation_count: int
    dpu_input_count: int
    dma_dpu_consumer_state: str
    dma_dpu_consumer_unresolved_flags: int
    dma_dpu_tile_count_expected: int
    dma_dpu_translated_tile_count: int
    dma_dpu_matched_input_count: int
    dma_act_consumer_state: str
    dma_act_consumer_unresolved_flags: int
    dma_act_routed_invocation_count: int
    dma_act_replica_invocation_count: int
    dma_act_consumer_group_count: int
    dma_act_consumer_input_count: int
    dma_act_ddr_span_bytes: int

    @property
    def observed_kinds(self) -> tuple[str, ...]:
        return tuple(kind for kind in KINDS if getattr(self, f"{kind}_state") != "not_observed")

    @property
    def complete_kinds(self) -> tuple[str, ...]:
        return tuple(kind for kind in KINDS if getattr(self, f"{kind}_state") == "complete")

    @property
    def direct_output_unresolved_names(self) -> tuple[str, ...]:
        return _names("direct_output", self.direct_output_unresolved_flags)

    @property
    def act_consumer_unresolved_names(self) -> tuple[str, ...]:
        return _names("act_consumer", self.act_consumer_unresolved_flags)

    @property
    def dpu_consumer_unresolved_names(self) -> tuple[str, ...]:
        return _names("dpu_consumer", self.dpu_consumer_unresolved_flags)

    @property
    def dma_dpu_consumer_unresolved_names(self) -> tuple[str, ...]:
        return _names("dma_dpu_consumer", self.dma_dpu_consumer_unresolved_flags)

    @property
    def dma_act_consumer_unresolved_names(self) -> tuple[str, ...]:
        return _names("dma_act_consumer", self.dma_act_consumer_unresolved_flags)


class _Use(NamedTuple):
    """One way in which an invocation's result is used."""

    kind: str
    consumer: ActTask | DpuTask | None  # None for an output of the graph
    operand: int  # the consumer's, or the output's number


class _Route(NamedTuple):
    """One kind of use, by all of a group's invocations."""

    state: str
    flags: int
    routed: int
    replicas: int
    uses: frozenset[_Use]


class Routes:
    """The uses of every invocation's result. A group is given as the indices of its invocations."""

    def __init__(self, schedule: Schedule, groups: Sequence[Sequence[int]]) -> None:
        self._schedule = schedule
        self._groups = groups
        self._group_of = {invocation: index for index, group in enumerate(groups) for invocation in group}
        self._tracer = _Tracer(schedule)
        replay(execution_order(schedule), self._tracer)

    def completeness(self) -> tuple[ActGroupCompleteness, ...]:
        records = []
        for index, group in enumerate(self._groups):
            route = self._route(group, "direct_output")
            symbol = min((use.operand + 1 for use in route.uses), default=0)
            unresolved = len(group) - route.routed - route.replicas if route.routed else 0
            records.append(
                ActGroupCompleteness(
                    index,
                    route.state,
                    symbol,
                    len(group),
                    route.routed,
                    route.replicas,
                    unresolved,
                    route.flags,
                )
            )
        return tuple(records)

    def coverage(self) -> tuple[ActGroupCoverage, ...]:
        return tuple(self._coverage(index, group) for index, group in enumerate(self._groups))

    def _coverage(self, index: int, group: Sequence[int]) -> ActGroupCoverage:
        direct, act, dpu, dma_dpu, dma_act = (self._route(group, kind) for kind in KINDS)
        tiles = {self._schedule.invocations[at].tile for at in group}
        spilled = sum(self._tracer.bytes_to_ddr.get(at, 0) for at in group)
        return ActGroupCoverage(
            group_index=index,
            invocation_count=len(group),
            direct_output_state=direct.state,
            direct_output_unresolved_flags=direct.flags,
            direct_routed_invocation_count=direct.routed,
            direct_replica_invocation_count=direct.replicas,
            act_consumer_state=act.state,
            act_consumer_unresolved_flags=act.flags,
            act_matched_invocation_count=act.routed,
            act_consumer_group_count=self._consumer_groups(act),
            act_consumer_input_count=len(act.uses),
            dpu_consumer_state=dpu.state,
            dpu_consumer_unresolved_flags=dpu.flags,
            dpu_matched_invocation_count=dpu.routed,
            dpu_input_count=len(dpu.uses),
            dma_dpu_consumer_state=dma_dpu.state,
            dma_dpu_consumer_unresolved_flags=dma_dpu.flags,
            dma_dpu_tile_count_expected=len(tiles) if dma_dpu.uses else 0,
            dma_dpu_translated_tile_count=len({use.consumer.tile for use in dma_dpu.uses if use.consumer}),
            dma_dpu_matched_input_count=len(dma_dpu.uses),
            dma_act_consumer_state=dma_act.state,
            dma_act_consumer_unresolved_flags=dma_act.flags,
            dma_act_routed_invocation_count=dma_act.routed,
            dma_act_replica_invocation_count=dma_act.replicas,
            dma_act_consumer_group_count=self._consumer_groups(dma_act),
            dma_act_consumer_input_count=len(dma_act.uses),
            dma_act_ddr_span_bytes=spilled if dma_act.uses else 0,
        )

    def _consumer_groups(self, route: _Route) -> int:
        return len({self._group_of.get(use.consumer.index) for use in route.uses if use.consumer})

    def _route(self, group: Sequence[int], kind: str) -> _Route:
        uses = {at: {use for use in self._tracer.uses.get(at, ()) if use.kind == kind} for at in group}
        routed = [at for at in group if uses[at]]
        if not routed:
            return _Route("not_observed", 0, 0, 0, frozenset())
        places = set(map(self._place, routed))
        replicas = [at for at in group if not uses[at] and self._place(at) in places]
        is_complete = len(routed) + len(replicas) == len(group)
        return _Route(
            "complete" if is_complete else "incomplete",
            0 if is_complete else _UNRESOLVED[kind][0],
            len(routed),
            len(replicas),
            frozenset().union(*uses.values()),
        )

    def _place(self, invocation: int) -> object:
        """Equal for invocations that write the same place of their tiles at the same time."""
        task = self._schedule.invocations[invocation]
        output = task.outputs[0]
        segment = self._schedule.segment_at(output.span)
        return task.waits, output.shape, output.address - (segment.address if segment else 0)


class _Tracer(MemoryObserver):
    """Keeps, for each byte of memory, twice the invocation that wrote it, plus 1 once a DMA has moved it."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.shadow = Shadow(schedule, lambda segment: np.full(segment.size, _NO_INVOCATION, np.int32))
        self.uses: dict[int, set[_Use]] = {}
        self.bytes_to_ddr: dict[int, int] = {}

    def copy(self, task: DmaTask) -> None:
        self._move(task, self._source(task))

    def convert(self, task: DmaTask, read: str, written: str) -> None:
        labels = self._source(task)
        if labels is not None and dtype_bits(read) >= 8 and dtype_bits(written) >= 8:
            self._move(task, labels[:: dtype_bits(read) // 8].repeat(dtype_bits(written) // 8))
        else:
            self.transform(task)

    def transform(self, task: DmaTask) -> None:
        self._move(task, None)

    def compute(self, task: DpuTask) -> None:
        self._read(task, "dpu_consumer")
        self._fill(task, _NO_INVOCATION)

    def invoke(self, task: ActTask) -> None:
        if not task.code:
            return
        self._read(task, "act_consumer")
        self._fill(task, 2 * task.index)
        for span in written_spans(task):
            self._arrive(span, task.index)

    def _source(self, task: DmaTask) -> NDArray[np.int32] | None:
        segment = self.schedule.segment_at(task.source.span)
        return None if segment and segment.data else self.shadow.read(task).ravel()

    def _move(self, task: DmaTask, labels: NDArray[np.int32] | None) -> None:
        if labels is None:
            self.shadow.write(task, _NO_INVOCATION)
            return
        found, counts = np.unique(labels[labels != _NO_INVOCATION] // 2, return_counts=True)
        self.shadow.write(task, labels | 1)  # which leaves _NO_INVOCATION as it is
        for span in written_spans(task):
            segment = self.schedule.segment_at(span)
            is_scratch = segment is not None and segment.tile is None and segment not in self.schedule.outputs
            for invocation, count in zip(found.tolist(), counts.tolist(), strict=True):
                self._arrive(span, invocation)
                if is_scratch:
                    self.bytes_to_ddr[invocation] = self.bytes_to_ddr.get(invocation, 0) + count

    def _arrive(self, span: range, invocation: int) -> None:
        segment = self.schedule.segment_at(span)
        if segment is not None and segment in self.schedule.outputs:
            use = _Use("direct_output", None, self.schedule.outputs.index(segment))
            self.uses.setdefault(invocation, set()).add(use)

    def _read(self, task: ActTask | DpuTask, kind: str) -> None:
        for operand, spans in enumerate(read_spans(task)):
            labels = {label for span in spans for label in np.unique(self.shadow.cells(task, span)).tolist()}
            for label in labels - {_NO_INVOCATION}:
                invocation, was_moved = divmod(label, 2)
                use = _Use(f"dma_{kind}" if was_moved else kind, task, operand)
                self.uses.setdefault(invocation, set()).add(use)

    def _fill(self, task: Task, label: int) -> None:
        for span in written_spans(task):
            self.shadow.cells(task, span)[...] = label
