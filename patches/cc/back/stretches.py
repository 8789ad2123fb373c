"""Straight code that a branch cuts as early as it can, so that the rest fills its delay slots.

What has not started by the end of those slots, and what has not landed, goes on along both ways.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from blobkit.formats.shave.forms import Unit
from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES
from blobkit.patches.cc.back.scheduling import Reservations, dependences, duration, heights, put, schedule
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import Instr, Packet

_MOST_COPIED = 48  # instructions that may have to stand on both ways from a branch


class _Started(NamedTuple):
    instr: Instr
    start: int
    units: list[Unit]

    @property
    def end(self) -> int:
        return self.start + duration(self.instr)


@dataclass(frozen=True)
class Stretch:
    """Cycles count from its first packet, so those of `in_flight` started at negative ones."""

    target: Target
    serial: bool = False
    in_flight: tuple[_Started, ...] = ()
    waiting: tuple[Instr, ...] = ()

    def then(self, instrs: Iterable[Instr]) -> Stretch:
        return replace(self, waiting=(*self.waiting, *instrs))

    def finish(self, branch: Instr | None = None) -> list[Packet]:
        """All of it has landed when the packets end, as have the delay slots of `branch`."""
        if not self.in_flight:
            return schedule(self.waiting, branch, self.target, self.serial)
        layout = _Layout(self, branch)
        for index in layout.order:
            layout.place(index)
        if not branch:
            return layout.packets(layout.end)
        return layout.packets(layout.place_branch(earliest=layout.end - _span(branch)))

    def fork(self, branch: Instr) -> tuple[list[Packet], Stretch]:
        """The packets up to the end of the branch's delay slots, and what is left after them."""
        if self.serial or len(self.waiting) > _MOST_COPIED:
            return self.finish(branch), Stretch(self.target, self.serial)
        layout = _Layout(self, branch)
        for index in layout.needed_by_branch():
            layout.place(index)
        cut = layout.place_branch(earliest=0)
        for index in layout.order:
            if index not in layout.started:
                layout.place(index, before=cut)
        started = (layout.started[index] for index in sorted(layout.started))
        in_flight = tuple(x._replace(start=x.start - cut) for x in started if x.end > cut)
        waiting = tuple(layout.instrs[index] for index in sorted(layout.order) if index not in layout.started)
        return layout.packets(cut), replace(self, in_flight=in_flight, waiting=waiting)


def _span(branch: Instr) -> int:
    return duration(branch) + BRANCH_DELAY_CYCLES


class _Layout:
    """No instruction starts before one that it depends on, so those left waiting can follow the others."""

    def __init__(self, stretch: Stretch, branch: Instr | None) -> None:
        self.started = dict(enumerate(stretch.in_flight))
        self.instrs = [*(x.instr for x in stretch.in_flight), *stretch.waiting]
        waiting = range(len(self.started), len(self.instrs))
        if branch:
            self.instrs.append(branch)
        self._needs = dependences(self.instrs, stretch.target)
        height = heights(self.instrs, self._needs, BRANCH_DELAY_CYCLES if branch else 0)
        self.order = sorted(waiting, key=lambda index: -height[index])
        self._reservations = Reservations()
        for started in stretch.in_flight:
            self._reservations.take(*started)

    @property
    def end(self) -> int:
        return max((started.end for started in self.started.values()), default=0)

    def needed_by_branch(self) -> list[int]:
        needed = set(self._needs[-1])
        for index in reversed(self.order):
            if index in needed:
                needed.update(self._needs[index])
        return [index for index in self.order if index in needed]

    def place(self, index: int, earliest: int = 0, before: int = 1 << 62) -> None:
        """Unless it cannot issue whole `before` that cycle: flags must not live across a branch's end."""
        instr = self.instrs[index]
        needs = self._needs[index]
        if not needs.keys() <= self.started.keys():
            return
        ready = max([0, earliest, *(self.started[k].start + max(gap, 0) for k, gap in needs.items())])
        for start in range(ready, before - max(op.time for op in instr.ops)):
            if units := self._reservations.claim(instr, start):
                self.started[index] = _Started(instr, start, units)
                return

    def place_branch(self, earliest: int) -> int:
        """Returns the cycle after its delay slots."""
        index = len(self.instrs) - 1
        self.place(index, earliest)
        return self.started[index].start + _span(self.instrs[index])

    def packets(self, count: int) -> list[Packet]:
        packets: list[Packet] = [[] for _ in range(count)]
        for started in self.started.values():
            if started.start >= 0:
                put(packets, *started)
        return packets[:count]
