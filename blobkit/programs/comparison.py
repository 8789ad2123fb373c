"""Whether two blobs do the same work, but for the code of some groups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from blobkit.formats.blob import BlobFile
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Pattern, Schedule
from blobkit.programs.coverage import Routes

# npunlock's flags, from the lowest bit up.
_MISMATCHES = (
    "structure",
    "invocation_contract",
    "output_routing",
    "act_relations",
    "dpu",
    "act_dpu_relations",
    "partial_group_code_change",
    "dma",
    "act_dma_relations",
    "act_dma_dpu_relations",
    "act_dma_act_relations",
)
# The flag for each kind of route, and how the names of its fields in ActGroupCoverage start.
_ROUTES = {
    "output_routing": "direct_",
    "act_relations": "act_",
    "act_dpu_relations": "dpu_",
    "act_dma_dpu_relations": "dma_dpu_",
    "act_dma_act_relations": "dma_act_",
}


@dataclass(frozen=True)
class GraphComparison:
    mismatch_flags: int
    changed_group_indices: tuple[int, ...]  # those that run other code
    contract_stable: bool
    unique_changed_group: bool

    @property
    def accepted(self) -> bool:
        """Whether nothing differs but one group's code."""
        return self.contract_stable and self.unique_changed_group

    @property
    def mismatch_names(self) -> tuple[str, ...]:
        return tuple(name for name in _MISMATCHES if self.mismatch_flags & _flag(name))


def _flag(name: str) -> int:
    return 1 << _MISMATCHES.index(name)


def compare_blobs(
    baseline: BlobFile, candidate: BlobFile, groups: Sequence[Sequence[int]]
) -> GraphComparison:
    """`groups` lists the invocations of each of the baseline's."""
    if _structure(baseline) != _structure(candidate):
        return GraphComparison(_flag("structure"), (), False, False)
    before = baseline.schedule
    after = candidate.schedule
    aspects = {"invocation_contract": _operands, "dpu": _dpu_work, "dma": _transfers}
    mismatches = {name for name, aspect in aspects.items() if aspect(before) != aspect(after)}
    pairs = list(zip(Routes(before, groups).coverage(), Routes(after, groups).coverage(), strict=True))
    for name, prefix in _ROUTES.items():
        for old, new in pairs:
            if any(value != getattr(new, key) for key, value in vars(old).items() if key.startswith(prefix)):
                mismatches.add(name)
    differs = [old != new for old, new in zip(_code(baseline), _code(candidate), strict=True)]
    changed = tuple(index for index, group in enumerate(groups) if any(differs[at] for at in group))
    if not all(differs[at] for index in changed for at in groups[index]):
        mismatches.add("partial_group_code_change")
    return GraphComparison(sum(map(_flag, mismatches)), changed, not mismatches, len(changed) == 1)


def _structure(blob: BlobFile) -> object:
    schedule = blob.schedule
    ports = [
        [(port.shape, port.dtype) for port in side] for side in (blob.metadata.inputs, blob.metadata.outputs)
    ]
    kinds = [(task.kind, task.waits, task.posts) for task in schedule.invocations]
    return blob.chip, ports, kinds, Counter(task.engine for task in schedule.tasks)


def _place(schedule: Schedule, address: int) -> object:
    """An address that does not move when a section before it grows."""
    segment = schedule.segment_at(range(address, address + 1))
    return segment and (segment.tile, address - segment.address)


def _operands(schedule: Schedule) -> list[object]:
    def of(task: ActTask) -> object:
        return [(o.dtype, o.shape, _place(schedule, o.address)) for o in (*task.inputs, *task.outputs)]

    return [(task.tile, of(task)) for task in schedule.invocations if task.code]


def _dpu_work(schedule: Schedule) -> list[object]:
    tasks = (task for task in schedule.tasks if isinstance(task, DpuTask))
    return [(task.tile, task.operation, [work.box for work in task.workloads()]) for task in tasks]


def _transfers(schedule: Schedule) -> list[object]:
    def of(pattern: Pattern) -> object:
        return _place(schedule, pattern.address), pattern.width, pattern.loops

    tasks = (task for task in schedule.tasks if isinstance(task, DmaTask) and task.kind == "data")
    return [list(map(of, (task.source, *task.destinations))) for task in tasks]


def _code(blob: BlobFile) -> list[bytes | None]:
    codes = [task.code for task in blob.schedule.invocations]
    texts = {code: blob.kernel(code).text for code in set(codes) if code}
    return [texts[code] if code else None for code in codes]
