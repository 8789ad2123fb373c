"""When each task would start and end on a device, with engines overlapping as the barriers allow."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from blobkit.formats.chips import Costs, chip_named, core_of
from blobkit.formats.replay.walk import replay
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, Code, DmaTask, DpuTask, Schedule, Task
from blobkit.oracle.call import Outcome
from blobkit.oracle.timing.durations import dma_time, dpu_time, shave_time

PARTS = ("launch", "shave", "shave_stalls", "cold_code", "dma", "dpu", "barriers")
HANG_TIMEOUT_US = 2_000_000  # after which the driver resets the NPU
_MARGIN = 1.5  # the factor by which an estimate may be short
_SHAVES_OF_A_SHARED_QUEUE = 2


class Slot(NamedTuple):
    """A task's place in time, in microseconds from the first task's start."""

    lane: str  # the engine that runs it
    start: float
    end: float
    parts: Mapping[str, float]  # they add up to its length
    cause: Task | None  # what it waited for last
    barrier_us: float  # of that wait, what the barrier itself took


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimate of one inference on a device, in microseconds. Nothing in it is measured."""

    _slots: Mapping[Task, Slot] = field(repr=False)
    _launch_us: float
    calls_not_run: int  # each counts only as one pass over its output

    def __repr__(self) -> str:
        return f"<Estimate of {self.total_us:,.0f} us>"

    @cached_property
    def total_us(self) -> float:
        return self._launch_us + max((slot.end for slot in self._slots.values()), default=0)

    @cached_property
    def _critical_path(self) -> dict[Task, Mapping[str, float]]:
        """The chain of tasks that sets the total, in order, with what each adds to it."""
        path = []
        task = max(self._slots, key=lambda one: self._slots[one].end, default=None)
        while task:
            slot = self._slots[task]
            path.append((task, {**slot.parts, "barriers": slot.barrier_us}))
            task = slot.cause
        return dict(reversed(path))

    @property
    def parts_us(self) -> dict[str, float]:
        """What the critical path spends on each. They add up to the total."""
        parts = dict.fromkeys(PARTS, 0.0) | {"launch": self._launch_us}
        for added in self._critical_path.values():
            for part, time in added.items():
                parts[part] += time
        return parts

    @property
    def busy_us(self) -> dict[str, float]:
        """How long each engine works. These overlap."""
        busy: dict[str, float] = {}
        for slot in self._slots.values():
            busy[slot.lane] = busy.get(slot.lane, 0) + slot.end - slot.start
        return dict(sorted(busy.items()))

    @property
    def hang_risk(self) -> str | None:
        """A sentence, if the driver might take the job for a hung one."""
        remark = hang_remark(self.total_us)
        if remark is None:
            return None
        task, slot = max(self._slots.items(), key=lambda item: item[1].end - item[1].start)
        return f"{remark}; the longest task is {task}, at {(slot.end - slot.start) / 1e3:,.1f} ms"

    def to_json(self) -> dict[str, Any]:
        return {
            "estimated_us": self.total_us,
            "estimated_parts_us": self.parts_us,
            "estimated_busy_us": self.busy_us,
            "calls_not_run": self.calls_not_run,
        }


def hang_remark(total_us: float) -> str | None:
    if total_us * _MARGIN < HANG_TIMEOUT_US:
        return None
    return (
        f"one inference takes an estimated {total_us / 1e6:,.2f} s, "
        f"and the driver may reset the NPU after {HANG_TIMEOUT_US / 1e6:g} s"
    )


def slots_of(estimate: Estimate) -> Mapping[Task, Slot]:
    """In an order in which the tasks may run."""
    return estimate._slots


def critical_path_of(estimate: Estimate) -> dict[Task, float]:
    """Its tasks in order, each with the time that it adds."""
    return {task: sum(parts.values()) for task, parts in estimate._critical_path.items()}


def estimate_time(
    schedule: Schedule, outcomes: Mapping[ActTask, Outcome] | None = None, costs: Costs | None = None
) -> Estimate:
    """`outcomes` are those of a run. Stalls and cold code count only if it was profiled."""
    costs = costs or chip_named(schedule.chip).costs
    assert costs  # every chip whose schedule can be read has them
    clock = _Clock(schedule, outcomes or {}, costs)
    replay(execution_order(schedule), clock)
    not_run = [task for task in schedule.invocations if task.code and task not in clock.outcomes]
    return Estimate(clock.slots, costs.launch_us, len(not_run))


class _Moment(NamedTuple):
    time: float = 0
    cause: Task | None = None
    barrier_us: float = 0


_START = _Moment()


class _Clock:
    """The observer of time."""

    def __init__(self, schedule: Schedule, outcomes: Mapping[ActTask, Outcome], costs: Costs) -> None:
        self.schedule = schedule
        self.outcomes = outcomes
        self.costs = costs
        self.core = core_of(schedule.chip)
        self.slots: dict[Task, Slot] = {}
        self.opens: dict[int, _Moment] = {}  # by barrier
        self.frees: dict[str, _Moment] = {}  # by lane
        self.starts: dict[str, _Moment] = {}  # of each queue's latest task
        self.cached: dict[str, Code | None] = {}  # the kernel that each SHAVE ran last

    def observe(self, task: Task) -> None:
        lane = min(_lanes(task), key=lambda one: self.frees.get(one, _START).time)
        moments = [self.opens.get(index, _START) for index in task.waits]
        moments += [self.frees.get(lane, _START), self.starts.get(task.queue, _START)]
        start = max(moments, key=lambda moment: moment.time)
        parts = self._parts(task, lane)
        end = start.time + sum(parts.values())
        self.slots[task] = Slot(lane, start.time, end, parts, start.cause, start.barrier_us)
        self.frees[lane] = _Moment(end, task)
        self.starts[task.queue] = start
        opens = _Moment(end + self.costs.barrier_us, task, self.costs.barrier_us)
        for index in task.posts:
            if opens.time > self.opens.get(index, _START).time:
                self.opens[index] = opens

    def _parts(self, task: Task, lane: str) -> dict[str, float]:
        if isinstance(task, DmaTask):
            return {"dma": dma_time(task, self.schedule, self.costs)}
        if isinstance(task, DpuTask):
            return {"dpu": dpu_time(task, self.costs)}
        assert isinstance(task, ActTask)
        is_cold = self.cached.get(lane) != task.code
        self.cached[lane] = task.code or task.preloads or self.cached.get(lane)
        time = shave_time(task, self.outcomes.get(task), is_cold, self.core, self.costs)
        return {"shave": time.running, "shave_stalls": time.stalls, "cold_code": time.cold_code}


def _lanes(task: Task) -> list[str]:
    """A queue such as `ACT 0` feeds both SHAVEs of a tile, and `ACT 0.1` one."""
    if not isinstance(task, ActTask):
        return [task.queue]
    name = task.queue.replace(task.engine, "SHAVE")
    return [name] if "." in name else [f"{name}.{shave}" for shave in range(_SHAVES_OF_A_SHARED_QUEUE)]
