"""Where each register holds a value that is still needed, and the clean-ups that follow from that.

Each operation has two points, one where it reads and one where it writes. A live range is a set of points,
kept as the bits of an integer.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from blobkit.patches.cc.ir.flow import Flow
from blobkit.patches.cc.target import machine
from blobkit.patches.cc.target.machine import Instr, MachineBlock, MachineFunction, Register


def live_after(function: MachineFunction) -> dict[MachineBlock, set[Register]]:
    needed: dict[MachineBlock, set[Register]] = {}
    killed: dict[MachineBlock, set[Register]] = {}
    for block in function.blocks:
        reads = needed.setdefault(block, set())
        kills = killed.setdefault(block, set())
        for instr in block.everything():
            for op in instr.ops:
                reads.update(source for source in op.sources if source not in kills)
                if (result := op.result) and result not in kills:
                    (reads if op.merges else kills).add(result)
    after: dict[MachineBlock, set[Register]] = {block: set() for block in function.blocks}
    changed = True
    while changed:
        changed = False
        for block in reversed(function.blocks):
            live = set[Register]().union(*(needed[successor] for successor in block.successors))
            if len(live) != len(after[block]):
                after[block] = live
                changed = True
                needed[block] |= live - killed[block]
    return after


def _points(start: int, stop: int) -> int:
    return (1 << stop) - (1 << start)


class Ranges:
    def __init__(self, function: MachineFunction) -> None:
        self.of: defaultdict[Register, int] = defaultdict(int)
        self.weight: defaultdict[Register, float] = defaultdict(float)  # uses, counting loops many times
        self.calls: list[tuple[int, str]] = []  # the point where each call overwrites registers
        self.copies: list[tuple[float, Register, Register]] = []
        flow = Flow(function.blocks[0])
        after = live_after(function)
        self.lasting = set[Register]().union(*after.values())  # those that outlive a block
        start = 0
        for block in function.blocks:
            depth = min(flow.depth(block), 6) - (1.5 if "cold" in block.hints else 0)
            start = self._add_block(block, after[block], start, 8.0**depth)

    def _add_block(self, block: MachineBlock, live: Iterable[Register], start: int, weight: float) -> int:
        instrs = block.everything()
        size = 2 * sum(len(instr.ops) for instr in instrs) + 2
        point = size
        ends = dict.fromkeys(live, size)
        local: defaultdict[Register, int] = defaultdict(int)
        for instr in reversed(instrs):
            for op in reversed(instr.ops):
                point -= 2
                if result := op.result:
                    self.weight[result] += weight
                    if op.merges:
                        ends.setdefault(result, point + 2)
                    else:
                        local[result] |= _points(point + 1, ends.pop(result, point + 2))
                for source in op.sources:
                    self.weight[source] += weight
                    ends.setdefault(source, point + 1)
            self._note(instr, start + point, weight)
        for register, end in ends.items():
            local[register] |= _points(0, end)
        for register, points in local.items():
            self.of[register] |= points << start
        return start + size

    def _note(self, instr: Instr, point: int, weight: float) -> None:
        if instr.callee is not None and instr.callee != machine.PREEMPTION_HANDLER:
            self.calls.append((point + 1, instr.callee))
        elif instr.is_copy:
            to, source = instr.registers()
            self.copies.append((weight, to, source))


def remove_dead_code(function: MachineFunction) -> None:
    def is_dead(instr: Instr) -> bool:
        if instr.callee is not None or instr.scheduled or (instr.access and instr.access.store):
            return False
        return not any(result.fixed or reads[result] for op in instr.ops if (result := op.result))

    reads = Counter(source for instr in function.instructions() for op in instr.ops for source in op.sources)
    changed = True
    while changed:
        changed = False
        for block in reversed(function.blocks):
            kept = []
            for instr in reversed(block.instrs):
                if is_dead(instr):
                    reads.subtract(source for op in instr.ops for source in op.sources)
                    changed = True
                else:
                    kept.append(instr)
            block.instrs = kept[::-1]


def coalesce(function: MachineFunction) -> None:
    """Give both ends of a copy one name where their lives do not overlap."""
    ranges = Ranges(function)
    merged: dict[Register, Register] = {}

    def leader(register: Register) -> Register:
        while register in merged:
            register = merged[register]
        return register

    for _, to, source in sorted(ranges.copies, key=lambda copy: -copy[0]):
        to = leader(to)
        source = leader(source)
        if not (to.fixed or source.fixed or ranges.of[to] & ranges.of[source]):
            merged[to] = source
            ranges.of[source] |= ranges.of.pop(to)
            source.constant = None
    names = {register: leader(register) for register in merged}
    for instr in function.instructions():
        instr.rename(names)
    remove_idle_copies(function)


def remove_idle_copies(function: MachineFunction) -> None:
    for block in function.blocks:
        block.instrs = [
            instr for instr in block.instrs if not instr.is_copy or len(set(instr.registers())) > 1
        ]
