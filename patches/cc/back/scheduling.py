"""Packs straight-line code into packets.

The core has no interlocks, so the schedule alone keeps results in order. Here, all of them have landed when
the packets end. `stretches.py` lets them cross a branch.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from blobkit.formats.shave.forms import Unit
from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES, STORE_TO_LOAD_CYCLES
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import BARRIER, Access, Instr, Op, Packet, Register, byte_mask
from blobkit.patches.cc.target.operations import placements

# For each instruction, the earlier ones that it follows, and by how many cycles at least.
Dependences = list[dict[int, int]]

_REMEMBERED_ACCESSES = 96


class Reservations:
    """Which resources are taken in each cycle. With a period, cycles wrap round as in a pipelined loop."""

    def __init__(self, period: int = 1 << 62) -> None:
        self._period = period
        self._taken: defaultdict[int, int] = defaultdict(int)

    def claim(self, instr: Instr, start: int) -> list[Unit] | None:
        """Take what the instruction needs and return the unit of each operation, or take nothing."""
        taken = self._taken
        period = self._period
        units = []
        claimed = []
        for op in instr.ops:
            result = op.result
            issue = start + op.time
            for unit, claims in placements(op.operation, result.file if result else None, op.guarded):
                if not any(taken[(issue + delay) % period] & resources for delay, resources in claims):
                    units.append(unit)
                    for delay, resources in claims:
                        taken[(issue + delay) % period] |= resources
                        claimed.append(((issue + delay) % period, resources))
                    break
            else:
                for cycle, resources in claimed:
                    taken[cycle] &= ~resources
                return None
        return units

    def take(self, instr: Instr, start: int, units: Sequence[Unit]) -> None:
        """Repeat a claim that gave these units."""
        for op, unit in zip(instr.ops, units, strict=True):
            choices = placements(op.operation, op.result.file if op.result else None, op.guarded)
            for delay, resources in next(choice.claims for choice in choices if choice.unit == unit):
                self._taken[(start + op.time + delay) % self._period] |= resources


class _Tracker:
    """The reads and writes that later instructions must still respect, as (instruction, cycle, bytes)."""

    def __init__(self, target: Target) -> None:
        self._all_bytes = byte_mask(0, target.vector_bytes)
        self._writes: defaultdict[Register, list[tuple[int, int, int]]] = defaultdict(list)
        self._reads: defaultdict[Register, list[tuple[int, int, int]]] = defaultdict(list)
        self._accesses: list[tuple[int, Access]] = []
        self._settled: dict[int, int] = {}  # cycles from the start of each access until a load may follow

    def add(self, index: int, instr: Instr) -> dict[int, int]:
        needs = []
        for op in instr.ops:
            for source in op.sources:
                needs += [(writer, lands - op.time) for writer, lands, _ in self._writes[source]]
                self._reads[source].append((index, op.time, self._all_bytes))
            if result := op.result:
                writes = self._writes[result]
                reads = self._reads[result]
                mask = op.writes & self._all_bytes
                needs += [(writer, lands + 1 - op.lands) for writer, lands, part in writes if part & mask]
                needs += [(reader, cycle - op.time) for reader, cycle, part in reads if part & mask]
                for history in (writes, reads):
                    history[:] = [(who, cycle, part & ~mask) for who, cycle, part in history if part & ~mask]
                writes.append((index, op.lands, mask))
        if instr.access:
            access = BARRIER if len(self._accesses) >= _REMEMBERED_ACCESSES else instr.access
            # A volatile load is ordered like a store, so only the operations tell which this is.
            stores = any(map(_is_store, instr.ops))
            for earlier, other in self._accesses:
                if access.conflicts(other):
                    needs.append((earlier, 1 if stores else self._settled[earlier]))
            self._settled[index] = duration(instr) if stores else 1
            if access.store and access.base is None:
                self._accesses.clear()
            self._accesses.append((index, access))
        gaps: dict[int, int] = {}
        for earlier, gap in needs:
            if earlier != index:
                gaps[earlier] = max(gap, gaps.get(earlier, gap))
        return gaps


def dependences(instrs: Sequence[Instr], target: Target) -> Dependences:
    tracker = _Tracker(target)
    return [tracker.add(index, instr) for index, instr in enumerate(instrs)]


def duration(instr: Instr) -> int:
    """Cycles from its start until its last result can be read, from a register or from memory."""
    return max(op.time + STORE_TO_LOAD_CYCLES if _is_store(op) else op.lands for op in instr.ops)


def _is_store(op: Op) -> bool:
    return op.operation.name.startswith("ST")


def heights(instrs: Sequence[Instr], needs: Dependences, tail: int = 0) -> list[int]:
    """The longest chain of waits from each instruction to the end. The last one takes `tail` cycles more."""
    height = [duration(instr) for instr in instrs]
    if height:
        height[-1] += tail
    for index in reversed(range(len(instrs))):
        for earlier, gap in needs[index].items():
            height[earlier] = max(height[earlier], height[index] + max(gap, 0))
    return height


def put(packets: list[Packet], instr: Instr, start: int, units: Sequence[Unit]) -> None:
    packets.extend([] for _ in range(start + duration(instr) - len(packets)))
    for op, unit in zip(instr.ops, units, strict=True):
        packets[start + op.time].append((unit, op, instr.where))


def schedule(instrs: Sequence[Instr], branch: Instr | None, target: Target, serial: bool) -> list[Packet]:
    """One packet for each cycle. The last six are the delay slots of `branch`, whose last operation jumps.

    A serial schedule runs one instruction at a time, waits for its result, and leaves delay slots empty.
    """
    everything = [*instrs, branch] if branch else list(instrs)
    packets: list[Packet] = []
    delay = BRANCH_DELAY_CYCLES if branch else 0
    if serial:
        for instr in everything:
            put(packets, instr, len(packets), Reservations().claim(instr, 0) or ())
        return packets + [[] for _ in range(delay)]
    needs = dependences(everything, target)
    height = heights(everything, needs, delay)
    reservations = Reservations()
    starts: dict[int, int] = {}
    first_free: defaultdict[object, int] = defaultdict(int)  # saves searching a full stretch again

    def place(index: int, earliest: int) -> None:
        instr = everything[index]
        kind = tuple(op.operation for op in instr.ops)
        ready = max([earliest, first_free[kind], *(starts[k] + gap for k, gap in needs[index].items())])
        start = ready
        while (units := reservations.claim(instr, start)) is None:
            start += 1
        if ready == first_free[kind]:
            first_free[kind] = start
        starts[index] = start
        put(packets, instr, start, units)

    for index in sorted(range(len(instrs)), key=lambda index: -height[index]):
        place(index, 0)
    if branch:
        span = duration(branch) + BRANCH_DELAY_CYCLES
        place(len(instrs), len(packets) - span)
        packets.extend([] for _ in range(starts[len(instrs)] + span - len(packets)))
    return packets
