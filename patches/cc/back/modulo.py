"""Modulo scheduling: when each instruction of a loop starts, if iterations start a fixed interval apart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from blobkit.formats.shave.forms import Unit
from blobkit.patches.cc.back.scheduling import Reservations, dependences, duration, heights
from blobkit.patches.cc.ir.ssa import divide_up
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import ACCUMULATORS, Instr, Register
from blobkit.patches.cc.target.operations import placements

_RETRIES = 5
_ACCUMULATOR_INTERVAL = 2  # cycles between two float operations on one accumulator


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


def _on_busiest_unit(instrs: Sequence[Instr]) -> dict[int, tuple[int, int]]:
    """When each instruction issues on the arithmetic unit with the most work, and its latency there."""
    work = [
        {
            k: (op.time, op.operation.latency)
            for k, instr in enumerate(instrs)
            for op in instr.ops
            if op.operation.units == (unit,)
        }
        for unit in (Unit.VAU, Unit.SAU, Unit.IAU)
    ]
    return max(work, key=len)


def _latency_pattern(latencies: Counter[int], interval: int) -> list[int] | None:
    """A latency for each issue slot of one unit, such that no two results land together. 0 leaves it idle.

    Slots start out with the commonest latency. An operation that is d cycles quicker takes the write port of
    the slot d cycles before it. That slot can hold only another such operation, so they form chains, and each
    chain wastes one slot. Chains are as many as there are spare slots, and evenly spread.
    """
    (common, _), *others = latencies.most_common()
    spare = interval - latencies.total()
    if not 0 < len(others) <= spare:
        return None
    chains = Counter(latency for latency, _ in others)
    for _ in range(min(spare, latencies.total() - latencies[common]) - len(chains)):
        chains[max(chains, key=lambda latency: (latencies[latency] - 1) / chains[latency])] += 1
    spread = sorted(
        ((k + 0.5) / count, latency, k) for latency, count in chains.items() for k in range(count)
    )
    pattern = [common] * interval
    for position, (_, latency, k) in enumerate(spread):
        length = len(range(k, latencies[latency], chains[latency]))
        firsts = (position * interval // len(spread) + shift for shift in range(interval))
        choices = (
            [(first + j * (common - latency)) % interval for j in range(length + 1)] for first in firsts
        )
        chain = next((x for x in choices if len({at for at in x if pattern[at] == common}) > length), None)
        if chain is None:
            return None
        wasted, *used = chain
        pattern[wasted] = 0
        for slot in used:
            pattern[slot] = latency
    return pattern


def demand_on_units(instrs: Sequence[Instr]) -> dict[frozenset[Unit], int]:
    """The cycles for which one iteration needs each set of units that can stand in for each other."""
    demand = Counter[frozenset[Unit]]()
    for op in (op for instr in instrs for op in instr.ops):
        choices = placements(op.operation, None, op.guarded)
        shares_vector_unit = all(choice.claims[0][1] & (1 << Unit.VAU) for choice in choices)
        demand[frozenset([Unit.VAU] if shares_vector_unit else op.operation.units)] += 1
    return {
        units: divide_up(sum(count for other, count in demand.items() if other <= units), len(units))
        for units in demand
    }


def least_interval(instrs: Sequence[Instr]) -> int:
    uses_accumulator = any(instr.access and instr.access.root is ACCUMULATORS for instr in instrs)
    return max(*demand_on_units(instrs).values(), _ACCUMULATOR_INTERVAL if uses_accumulator else 1)


class ModuloScheduler:
    """`temporaries` are written afresh in each iteration. Memory carries nothing between iterations."""

    def __init__(self, instrs: Sequence[Instr], temporaries: Sequence[Register], target: Target) -> None:
        self.instrs = instrs
        self.needs = dependences(instrs, target)
        fresh = {register: Register(register.file) for register in temporaries}
        rounds = [Instr([op.renamed(names) for op in instr.ops]) for names in ({}, fresh) for instr in instrs]
        self.carried = [
            (earlier, later, gap)
            for later, needs in enumerate(dependences(rounds, target)[len(instrs) :])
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
        self._busiest = _on_busiest_unit(instrs)
        # Loads and constants wait for nothing. They start as late as they can, to hold no register for long.
        self.lazy: set[int] = set()
        recurrent = {index for a, b, _ in self.carried if a != b for index in (a, b)}
        for index, instr in enumerate(instrs):
            is_source = not self.needs[index] or (instr.is_copy or "SPLAT" in instr.ops[0].operation.name)
            if (
                is_source
                and self.followers[index]
                and index not in recurrent
                and self.lazy.issuperset(self.needs[index])
            ):
                self.lazy.add(index)

    def timings(self) -> Iterator[Timing]:
        """Valid schedules, fastest first, for as long as overlapping iterations gains anything."""
        interval = least_interval(self.instrs)
        latencies = Counter(latency for _, latency in self._busiest.values())
        while interval < max(self.length, least_interval(self.instrs)) + 4:
            timing = self._attempt(interval, None)
            if not timing and (pattern := latencies and _latency_pattern(latencies, interval)):
                timing = self._attempt(interval, pattern)
            if timing:
                yield timing
            interval += 1 + interval // 24

    def _attempt(self, interval: int, pattern: list[int] | None) -> Timing | None:
        earliest = [0] * len(self.instrs)
        for _ in range(_RETRIES):
            timing = self._place(interval, pattern, earliest)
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

    def _place(self, interval: int, pattern: list[int] | None, earliest: list[int]) -> Timing | None:
        table = Reservations(interval)
        timing = Timing(interval, {}, {})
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
            issue, latency = self._busiest.get(index, (0, 0))
            for start in candidates:
                if pattern and latency and pattern[(start + issue) % interval] != latency:
                    continue
                if units := table.claim(self.instrs[index], start):
                    starts[index] = start
                    timing.units[index] = units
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
