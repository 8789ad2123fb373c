"""Replaying a schedule. The walk says what happens next, and each observer keeps its own view of memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Protocol

from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Task


class Observer(Protocol):
    def observe(self, task: Task) -> None:
        """Take account of a task that runs now."""


def replay(order: Iterable[Task], *observers: Observer, through: Collection[Task] | None = None) -> None:
    """Show each task to each observer in turn, so that a later observer sees an earlier one's work.

    `order` comes from `execution_order`. With `through`, the replay ends once all those tasks have run.
    """
    awaited = None if through is None else set(through)
    for task in order:
        if awaited is not None:
            if not awaited:
                return
            awaited.discard(task)
        for observer in observers:
            observer.observe(task)


class MemoryObserver(ABC):
    """An observer of what memory holds. It must answer for each way in which a task can change that."""

    def observe(self, task: Task) -> None:
        if isinstance(task, DmaTask):
            if not task.destinations:
                return
            if not task.feature:
                self.copy(task)
            elif task.conversion and not task.unsupported:
                self.convert(task, *task.conversion)
            else:
                self.transform(task)
        elif isinstance(task, DpuTask):
            self.compute(task)
        else:
            assert isinstance(task, ActTask)
            self.invoke(task)

    @abstractmethod
    def copy(self, task: DmaTask) -> None:
        """A transfer, byte for byte."""

    @abstractmethod
    def convert(self, task: DmaTask, read: str, written: str) -> None:
        """A transfer, element for element, from one type to another."""

    @abstractmethod
    def transform(self, task: DmaTask) -> None:
        """A transfer in which only values tell which byte goes where: by a list, compressed, or a fill."""

    @abstractmethod
    def compute(self, task: DpuTask) -> None:
        """The DPU's work."""

    @abstractmethod
    def invoke(self, task: ActTask) -> None:
        """A call on a SHAVE, which may also be a warm-up or a cache operation."""
