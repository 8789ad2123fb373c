"""An order in which the chip may run a schedule's tasks."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from blobkit._base.errors import KernelFault
from blobkit.formats.tasks.schedule import Schedule, Task

_ADVICE = "The blob's barriers are inconsistent; `blobkit verify` lists what is wrong."


class BarrierCounts:
    """A barrier is armed while it holds its physical id, and passes the id on when both counts are 0."""

    def __init__(self, schedule: Schedule) -> None:
        self.barriers = schedule.barriers
        self.producers = [barrier.producers for barrier in self.barriers]
        self.consumers = [barrier.consumers for barrier in self.barriers]
        self.armed = [False] * len(self.barriers)
        self.armed_below = 0
        first_users = {
            barrier.physical_id: index for index, barrier in reversed(list(enumerate(self.barriers)))
        }
        for index in first_users.values():
            self._arm(index)

    def _arm(self, index: int | None) -> None:
        while index is not None and not self.armed[index]:
            self.armed[index] = True
            index = None if self.producers[index] or self.consumers[index] else self.barriers[index].successor
        while self.armed_below < len(self.armed) and self.armed[self.armed_below]:
            self.armed_below += 1

    def obstacle(self, task: Task) -> int | None:
        """A barrier that keeps the task from starting."""
        if task.armed_below > self.armed_below:
            return self.armed_below
        for index in task.waits:
            if self.producers[index] or not self.armed[index]:
                return index
        for index in task.posts:
            if not self.armed[index]:
                return index
        return None

    def finish(self, task: Task) -> None:
        if not (task.waits or task.posts):
            return
        for counts, indices in ((self.consumers, task.waits), (self.producers, task.posts)):
            for index in indices:
                counts[index] -= task.weight
                if counts[index] < 0:
                    raise KernelFault(f"{task} takes barrier {index} below zero", _ADVICE)
                if not self.producers[index] and not self.consumers[index]:
                    self._arm(self.barriers[index].successor)


def execution_order(schedule: Schedule, seed: int | None = None) -> list[Task]:
    """A legal order of all tasks. A seed picks at random among those that could run at the same time."""
    if schedule.faults:
        raise KernelFault(
            schedule.faults[0], "The blob is inconsistent; `blobkit verify` lists what is wrong."
        )
    queues: dict[str, deque[Task]] = {}
    for task in schedule.tasks:
        queues.setdefault(task.queue, deque()).append(task)
    barriers = BarrierCounts(schedule)
    waiting = list(queues.values())
    order = []
    shuffle = None if seed is None else _shuffler(seed)
    while waiting:
        if shuffle:
            shuffle(waiting)
        for queue in waiting:
            if barriers.obstacle(queue[0]) is None:
                break
        else:
            stuck = (f"{queue[0]} waits for barrier {barriers.obstacle(queue[0])}" for queue in waiting[:4])
            raise KernelFault(f"deadlock: {'; '.join(stuck)}", _ADVICE)
        order.append(queue.popleft())
        barriers.finish(order[-1])
        if not queue:
            waiting = [queue for queue in waiting if queue]
    return order


def _shuffler(seed: int) -> Callable[[list[deque[Task]]], None]:
    from random import Random

    return Random(seed).shuffle
