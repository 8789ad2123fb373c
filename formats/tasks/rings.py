"""Whether a schedule gets through the rings in CMX that the firmware feeds its task records into.

A ring is loaded a half at a time. Half k + 2 takes the place of half k only when each task of that half has
ended and its `clean_after` barrier has been consumed. The rule is that which qwen.rs found on a device.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence

from blobkit.formats.chips import RingHalves
from blobkit.formats.tasks.ordering import BarrierCounts
from blobkit.formats.tasks.schedule import DmaTask, DpuTask, Schedule, Task

_HALVES_IN_A_RING = 2


class _Ring:
    def __init__(self, name: str, tasks: Sequence[Task], half: int, size: Callable[[Task], int]) -> None:
        self.name = name
        self.half = half
        self.last_half: dict[Task, int] = {}  # that holds a record of each task
        self.halves: list[deque[Task]] = []  # the tasks that still hold each
        self.released = 0
        records = 0
        for task in tasks:
            first = records // half
            records += size(task)
            last = self.last_half[task] = (records - 1) // half
            self.halves += (deque() for _ in range(len(self.halves), last + 1))
            for holders in self.halves[first : last + 1]:
                holders.append(task)

    def has_loaded(self, task: Task, is_cleaned: Callable[[Task], bool]) -> bool:
        while self.last_half[task] >= self.released + _HALVES_IN_A_RING:
            holders = self.halves[self.released]
            while holders and is_cleaned(holders[0]):
                holders.popleft()
            if holders:
                return False
            self.released += 1
        return True


def _rings(schedule: Schedule, halves: RingHalves) -> list[_Ring]:
    """Those that are reloaded at all. The tiles share each, but for DMA."""
    dpu = [task for task in schedule.tasks if isinstance(task, DpuTask)]
    ports: dict[str, list[Task]] = {}
    for task in schedule.tasks:
        if isinstance(task, DmaTask):
            ports.setdefault(task.queue, []).append(task)
    rings = [
        _Ring("DPU tasks", dpu, halves.dpu_tasks, lambda _: 1),
        _Ring("DPU workloads", dpu, halves.dpu_workloads, lambda task: task.weight),
        _Ring("invocations", schedule.invocations, halves.invocations, lambda _: 1),
        *(_Ring("DMA tasks", tasks, halves.dma_tasks, lambda _: 1) for tasks in ports.values()),
    ]
    return [ring for ring in rings if len(ring.halves) > _HALVES_IN_A_RING]


class _Run:
    """Starts every task that its barriers and its rings allow, until none can."""

    def __init__(self, schedule: Schedule, rings: list[_Ring], clean_after: Callable[[Task], int]) -> None:
        self.clean_after = clean_after
        self.barriers = BarrierCounts(schedule)
        self.ended: set[Task] = set()
        self.queues: dict[str, deque[Task]] = {}
        for task in schedule.tasks:
            self.queues.setdefault(task.queue, deque()).append(task)
        self.rings = {
            name: [ring for ring in rings if queue[0] in ring.last_half]
            for name, queue in self.queues.items()
        }

    def is_cleaned(self, task: Task) -> bool:
        if task not in self.ended:
            return False
        if not task.posts:  # Intel's compiler leaves the last barrier of all in such a record
            return True
        index = self.clean_after(task)
        counts = self.barriers
        return index >= len(counts.barriers) or not (counts.producers[index] or counts.consumers[index])

    def full_ring(self, task: Task) -> _Ring | None:
        for ring in self.rings[task.queue]:
            if not ring.has_loaded(task, self.is_cleaned):
                return ring
        return None

    def go_on(self) -> None:
        ended_before = -1
        while len(self.ended) > ended_before:
            ended_before = len(self.ended)
            for queue in self.queues.values():
                while queue and self.barriers.obstacle(queue[0]) is None and not self.full_ring(queue[0]):
                    self.barriers.finish(queue[0])
                    self.ended.add(queue.popleft())


def ring_deadlock(schedule: Schedule, halves: RingHalves, clean_after: Callable[[Task], int]) -> str | None:
    """Why a schedule whose barriers are sound would still hang, if it would."""
    rings = _rings(schedule, halves)
    if not rings:
        return None
    run = _Run(schedule, rings, clean_after)
    run.go_on()
    for task in (queue[0] for queue in run.queues.values() if queue):
        if run.barriers.obstacle(task) is None and (ring := run.full_ring(task)):
            holder = ring.halves[ring.released][0]
            return (
                f"barrier {clean_after(holder)} spans three halves of the ring of {ring.name}, "
                f"each of {ring.half}: {task} is loaded only when {holder} has left the ring, "
                "and that waits for this barrier, so a device would hang"
            )
    return None
