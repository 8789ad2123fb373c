"""From physical barrier ids to barriers.

A task's masks hold physical ids, which long graphs reuse, and nothing says which use is meant. The chip
tells by time: an id means the barrier that holds it when the task runs. So the schedule is played through.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from blobkit._base.errors import DamagedError
from blobkit.formats.tasks.schedule import Barrier, Task


@dataclass(eq=False, slots=True)
class Pending:
    """A task whose barriers are still physical."""

    task: Task
    wait_mask: int
    post_mask: int
    # What hands it to its engine: the retirement of a barrier, or a DMA task. None if it needs nothing.
    released_by: int | Task | None = None


class _Player:
    def __init__(self, barriers: Sequence[Barrier]) -> None:
        self.barriers = barriers
        self.producers = [barrier.producers for barrier in barriers]
        self.consumers = [barrier.consumers for barrier in barriers]
        # What each mask of at most one id means now. Most masks are such.
        self.holders: dict[int, tuple[int, ...]] = {0: ()}
        for index, barrier in reversed(list(enumerate(barriers))):
            self.holders[1 << barrier.physical_id] = (index,)
        self.done: set[Hashable] = set()  # retired barriers and finished tasks
        self.blocked: dict[Hashable, list[deque[Pending]]] = {}
        self.ready: deque[deque[Pending]] = deque()
        for (index,) in list(filter(None, self.holders.values())):
            self._retire(index)

    def resolve(self, mask: int) -> tuple[int, ...]:
        if mask in self.holders:
            return self.holders[mask]
        indices: list[int] = []
        while mask:
            lowest_bit = mask & -mask
            if lowest_bit not in self.holders:
                physical_id = lowest_bit.bit_length() - 1
                raise DamagedError(f"a task uses physical barrier {physical_id}, which is never set up")
            indices += self.holders[lowest_bit]
            mask -= lowest_bit
        return tuple(sorted(indices))

    def play(self, queues: Iterable[deque[Pending]]) -> None:
        self.ready.extend(queues)
        while self.ready:
            queue = self.ready.popleft()
            while queue and (obstacle := self._run(queue[0])) is None:
                queue.popleft()
            if queue:
                self.blocked.setdefault(obstacle, []).append(queue)

    def _run(self, pending: Pending) -> Hashable:
        """None if the task ran, or else the event that it waits for."""
        if pending.released_by is not None and pending.released_by not in self.done:
            return pending.released_by
        task = pending.task
        if pending.wait_mask:
            task.waits = self.resolve(pending.wait_mask)
            for index in task.waits:
                if self.producers[index] > 0:
                    return "produced", index
        if pending.post_mask:
            task.posts = self.resolve(pending.post_mask)
        for index in task.waits:
            self.consumers[index] -= task.weight
            if self.consumers[index] <= 0:
                self._retire(index)
        for index in task.posts:
            self.producers[index] -= task.weight
            if self.producers[index] <= 0:
                self.ready.extend(self.blocked.pop(("produced", index), ()))
                self._retire(index)
        self._happen(task)
        return None

    def _retire(self, index: int) -> None:
        while self.producers[index] <= 0 and self.consumers[index] <= 0 and index not in self.done:
            self._happen(index)
            barrier = self.barriers[index]
            if barrier.successor is None:
                return
            index = barrier.successor
            self.holders[1 << barrier.physical_id] = (index,)

    def _happen(self, event: Hashable) -> None:
        self.done.add(event)
        if event in self.blocked:
            self.ready.extend(self.blocked.pop(event))


def resolve_barriers(barriers: Sequence[Barrier], tasks: Iterable[Pending]) -> list[str]:
    """Fill in each task's waits and posts. The result says where the schedule stalls, if it does."""
    queues: dict[str, deque[Pending]] = defaultdict(deque)
    for pending in tasks:
        queues[pending.task.queue].append(pending)
    player = _Player(barriers)
    player.play(queues.values())
    stalls = []
    for name, queue in queues.items():
        if queue:
            stalls.append(f"queue {name} stalls with {len(queue):,} tasks left")
        for pending in queue:
            pending.task.waits = player.resolve(pending.wait_mask)
            pending.task.posts = player.resolve(pending.post_mask)
    return [f"deadlock: {'; '.join(stalls[:4])}"] if stalls else []
