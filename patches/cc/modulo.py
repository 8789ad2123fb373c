"""Modulo scheduling: when each instruction of a loop starts, if a new iteration starts every so many cycles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from blobkit.formats.shave.forms import Unit
from blobkit.patches.cc.machine import Instr, Register
from blobkit.patches.cc.scheduling import Reservations, dependences, duration, heights
from blobkit.patches.cc.target import placements

_RETRIES = 5


@dataclass(frozen=True)
class Timing:
    """Starts and units by instruction, in the order in which they were placed."""

    interval: int
    starts: dict[int, int]
    units: dict[int, list[Unit]]

    def shifted(self, cycles: int) -> Timing:
        return Timing(
            self.interval, {index: start + cycles for index, start in self.starts.items()}, self.units
        )


class ModuloScheduler:
    """`temporaries` are written afresh in each iteration. Memory carries nothing between iterations."""

    def __init__(self, instrs: Sequence[Instr], temporaries: Sequence[Register]) -> None:
        self.instrs = instrs
        self.needs = dependences(instrs)
        fresh = {register: Register(register.file) for register in temporaries}
        rounds = [Instr([op.renamed(names) for op in instr.ops]) for names in ({}, fresh) for instr in instrs]
        self.carried = [
            (earlier, later, gap)
            for later, needs in enumerate(dependences(rounds)[len(instrs) :])
            for earlier, gap in needs.items()
            if earlier < len(instrs)
        ]
        height = heights(instrs, self.needs)
        self.order = sorted(range(len(instrs)), key=lambda index: -height[index])
        self.length = max(height)
        self.followers: list[dict[int, int]] = [{} for _ in instrs]
        for later, needs in enumerate(self.needs):
            for earlier, gap in needs.items():
                self.followers[earlier][later] = gap
        # Loads and constants wait for nothing. They start as late as they can, to hold no register for long.
        self.lazy: set[int] = set()
        recurrent = {index for edge in self.carried for index in edge[:2]}
        for index, instr in enumerate(instrs):
            is_source = not self.needs[index] or (instr.is_copy or "SPLAT" in instr.ops[0].operation.name)
            if (
                is_source
                and self.followers[index]
                and index not in recurrent
                and self.lazy.issuperset(self.needs[index])
            ):
                self.lazy.add(index)

    def least_interval(self) -> int:
        demand = Counter[frozenset[Unit]]()
        for op in (op for instr in self.instrs for op in instr.ops):
            choices = placements(op.operation, None, op.guarded)
            shares_vector_unit = all(choice.claims[0][1] & 1 << Unit.VAU for choice in choices)
            demand[frozenset([Unit.VAU] if shares_vector_unit else op.operation.units)] += 1
        return max(
            -(-sum(n for other, n in demand.items() if other <= units) // len(units)) for units in demand
        )

    def timings(self) -> Iterator[Timing]:
        """Valid schedules, fastest first, for as long as overlapping iterations gains anything."""
        interval = self.least_interval()
        while interval < self.length + 4:
            if timing := self._attempt(interval):
                yield timing
            interval += 1 + interval // 24

    def _attempt(self, interval: int) -> Timing | None:
        earliest = [0] * len(self.instrs)
        for _ in range(_RETRIES):
            timing = self._place(interval, earliest)
            if timing is None:
                return None
            starts = timing.starts
            late = [
                (b, starts[a] + gap - interval)
                for a, b, gap in self.carried
                if starts[a] + gap - interval > starts[b]
            ]
            if not late:
                return timing.shifted(-min(starts.values()))
            for index, start in late:
                earliest[index] = max(earliest[index], start)
        return None

    def _place(self, interval: int, earliest: list[int]) -> Timing | None:
        table, timing = Reservations(interval), Timing(interval, {}, {})
        starts = timing.starts
        eager = [index for index in self.order if index not in self.lazy]
        for index in (*eager, *sorted(self.lazy, reverse=True)):
            if index in self.lazy:
                latest = min(starts[later] - gap for later, gap in self.followers[index].items())
                candidates = range(latest, latest - interval, -1)
            else:
                ready = max(
                    [
                        earliest[index],
                        *(starts[k] + gap for k, gap in self.needs[index].items() if k in starts),
                    ]
                )
                candidates = range(ready, ready + interval)
            for start in candidates:
                if (units := table.claim(self.instrs[index], start)) is not None:
                    starts[index], timing.units[index] = start, units
                    break
            else:
                return None
        return timing


def lifetimes(
    instrs: Sequence[Instr], timing: Timing, temporaries: Sequence[Register]
) -> dict[Register, range]:
    """The cycles in which each temporary occupies a register. One that is still on its way occupies none."""
    cycles: dict[Register, list[int]] = {register: [] for register in temporaries}
    for index, start in timing.starts.items():
        for op in instrs[index].ops:
            if op.result in cycles and op.result:
                cycles[op.result].append(start + op.lands)
            for source in (source for source in op.sources if source in cycles):
                cycles[source].append(start + op.time)
    return {register: range(min(used), max(used) + 1) for register, used in cycles.items()}


def span(instrs: Sequence[Instr], timing: Timing) -> int:
    """Cycles from an iteration's start until its last result lands."""
    return max(start + duration(instrs[index]) for index, start in timing.starts.items())
