"""Turns an allocated function into bytes: branches, packets, delay bytes, and the lines they came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate

from blobkit.formats.shave.forms import Reg, Unit
from blobkit.formats.shave.isa import encode_nop
from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES
from blobkit.patches.cc.back.scheduling import duration, schedule
from blobkit.patches.cc.ir.flow import Flow
from blobkit.patches.cc.ir.ssa import Location, Symbol
from blobkit.patches.cc.target import machine
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import (
    Again,
    Half,
    Instr,
    Label,
    MachineBlock,
    MachineFunction,
    Op,
    Packet,
    Register,
)
from blobkit.patches.cc.target.operations import GUARDABLE_UNITS, opposite

_LONGEST_COPY = 48  # instructions
_SLOTS_WITHIN_REACH = 3000
_BRANCH_REACH = range(-(1 << 15), 1 << 15)

Addresses = Callable[[Symbol | Label], int]


@dataclass
class _Pending:
    """A packet that names an address or holds a branch, and is encoded again once those are known."""

    offset: int
    packet: Packet
    delay_bytes: int = 0


@dataclass
class Code:
    target: Target
    content: bytearray = field(default_factory=bytearray)
    lines: list[tuple[int, Location | None]] = field(default_factory=list)
    pending: list[_Pending] = field(default_factory=list)

    def operands(self) -> Iterator[tuple[int, object]]:
        for entry in self.pending:
            yield from ((entry.offset, x) for _, each, _ in entry.packet for x in each.operands)

    def symbols(self) -> list[str]:
        addresses = (x.address for _, x in self.operands() if isinstance(x, Half))
        return [address.name for address in addresses if isinstance(address, Symbol)]

    def linked(self, address_of: Addresses) -> bytes:
        content = self.content.copy()
        for entry in self.pending:
            encoded = _encode(self.target, entry, address_of)
            content[entry.offset : entry.offset + len(encoded)] = encoded
        return bytes(content)

    def append(self, packets: list[Packet], labels: dict[int, Label]) -> None:
        idle = 0
        delay_ends: dict[int, tuple[_Pending, int]] = {}
        for cycle, packet in enumerate([*packets, []]):
            if packet or cycle in labels or cycle in delay_ends or cycle == len(packets):
                self.content += encode_nop(idle)
                idle = 0
            if cycle in labels:
                labels[cycle].offset = len(self.content)
            if cycle in delay_ends:
                branch, start = delay_ends[cycle]
                branch.delay_bytes = len(self.content) - start
            if not packet:
                idle += 1
                continue
            entry = self._append_packet(packet)
            if any(unit == Unit.BRU for unit, _, _ in packet):
                delay_ends[cycle + 1 + BRANCH_DELAY_CYCLES] = entry, len(self.content)

    def _append_packet(self, packet: Packet) -> _Pending:
        entry = _Pending(len(self.content), packet)
        # A fault is most likely in a store, then in a load, so the packet takes that operation's line.
        where = max(
            packet, key=lambda slot: (slot[1].is_transfer and not slot[1].writes, slot[1].is_transfer)
        )[2]
        if not self.lines or self.lines[-1][1] != where:
            self.lines.append((entry.offset, where))
        self.content += _encode(self.target, entry, None)
        if any(
            unit == Unit.BRU or isinstance(each.operands[-1], Half)
            for unit, each, _ in packet
            if each.operands
        ):
            self.pending.append(entry)
        return entry


def _encode(target: Target, entry: _Pending, address_of: Addresses | None) -> bytes:
    isa = target.isa
    slots = []
    for unit, each, _ in entry.packet:
        operands: list[Reg | int] = []
        for operand, lane in zip(each.operands, each.lanes, strict=True):
            if isinstance(operand, Register):
                operands.append(Reg(operand.file, operand.number, lane))
            elif isinstance(operand, int):
                operands.append(operand)
            elif isinstance(operand, Again):
                operands.append(operands[operand.position])
            elif address_of is None:
                operands.append(0)
            elif isinstance(operand, Half):
                high, low = divmod(address_of(operand.address), 1 << 16)
                operands.append(high if operand.high else low)
            else:
                operands.append(operand.offset - entry.offset)
        if unit == Unit.BRU:
            operands.append(entry.delay_bytes)
        elif each.operation.name.startswith(("LDC", "STC")):
            del operands[2:]  # their offset, which is 0
        elif each.operation.name in ("PCCX", "PCIX"):  # as in Intel's kernels, absent units count as guarded
            exempt = {other for other, neighbour, _ in entry.packet if not neighbour.guarded}
            operands.append(sum(1 << bit for bit, other in enumerate(GUARDABLE_UNITS) if other not in exempt))
        slots.append(isa.slot(unit, each.operation.name, *operands))
    return isa.encode_packet(slots)


def jump(target: Target, label: Label, test: Instr | None = None, condition: int = 0) -> Instr:
    """A branch, directly after its compare if it has one."""
    ops: list[Op] = target.load_immediate(machine.SCRATCH, label) if label.far else []
    if test:
        delay = 1 if label.far else 0  # for the address to load
        ops += [replace(each, time=each.time + delay) for each in test.ops]
    time = duration(Instr(ops)) if ops else 0
    if test:
        ops.append(target.op("PEU.PCCX", condition, time=time))
    branch = (
        target.op("BRU.JMP", machine.SCRATCH, time=time)
        if label.far
        else target.op("BRU.BRA", label, time=time)
    )
    branch.guarded = test is not None
    return Instr([*ops, branch])


def _exits(target: Target, block: MachineBlock, following: MachineBlock | None) -> list[Instr]:
    """The branches that end a block, when control would otherwise fall into `following`."""
    if not block.successors:
        return [Instr([target.op("BRU.JMP", machine.LINK)])]
    *taken, other = block.successors
    condition = block.condition
    if taken == [following] and block.invertible:
        taken, other = [other], taken[0]
        condition = opposite(condition)
    branches = [jump(target, successor.label, block.exit, condition) for successor in taken]
    return branches if other is following else [*branches, jump(target, other.label)]


def _skip_empty_blocks(function: MachineFunction) -> None:
    def destination(block: MachineBlock) -> MachineBlock:
        seen = set()
        while not block.instrs and len(block.successors) == 1 and block not in seen:
            seen.add(block)
            block = block.successors[0]
        return block

    for block in function.blocks:
        block.successors = [destination(successor) for successor in block.successors]
        if len(set(block.successors)) == 1:
            del block.successors[1:]


def _join_blocks(function: MachineFunction) -> None:
    """Let a block take in its one successor, so that their work overlaps. Cold paths keep the original."""
    flow = Flow(function.blocks[0])
    sources = {block: set(found) for block, found in flow.predecessors.items()}
    sources[function.blocks[0]].add(MachineBlock())  # the caller
    headers = {loop.header for loop in flow.loops}
    for block in flow.order:
        seen = set()
        while (
            len(block.successors) == 1 and sources[block] and (following := block.successors[0]) is not block
        ):
            others = sources[following] - {block}
            is_small = len(following.instrs) <= _LONGEST_COPY and not any(
                x.scheduled for x in following.instrs
            )
            is_main_source = any(x.scheduled for x in block.instrs) or all("cold" in x.hints for x in others)
            is_hot_path = is_main_source and "cold" not in block.hints
            if following in headers or following in seen or (others and not (is_small and is_hot_path)):
                break
            seen.add(following)
            block.instrs = [*block.instrs, *following.instrs]
            block.successors = list(following.successors)
            block.exit = following.exit
            block.condition = following.condition
            block.invertible = following.invertible
            sources[following] = others
            following.hints |= {"cold"}
            for successor in block.successors:
                sources[successor].add(block)
                if not others:
                    sources[successor].discard(following)


def _slots_in(block: MachineBlock) -> int:
    return sum(len(list(x.scheduled.ops())) if x.scheduled else len(x.ops) for x in block.everything())


def _guess_far_labels(function: MachineFunction) -> None:
    """A right guess saves emitting a long function twice."""
    ends = dict(zip(function.blocks, accumulate(map(_slots_in, function.blocks)), strict=True))
    for block in function.blocks:
        for successor in block.successors:
            if abs(ends[successor] - ends[block]) > 2 * _SLOTS_WITHIN_REACH:
                successor.label.far = True


def _laid_out(function: MachineFunction) -> list[MachineBlock]:
    """Cold blocks go after the others, but not so far that a branch cannot reach them."""
    order: list[MachineBlock] = []
    cold: list[MachineBlock] = []
    slots = 0
    for block in Flow(function.blocks[0]).order:
        (cold if "cold" in block.hints else order).append(block)
        slots += _slots_in(block)
        if slots > _SLOTS_WITHIN_REACH:
            order += cold
            cold = []
            slots = 0
    return order + cold


def _within_reach(target: Target, instr: Instr) -> list[Instr]:
    """The instruction, after the sum of its address if it is a transfer that cannot hold its offset."""
    transfer = instr.ops[0]
    if not transfer.is_transfer:
        return [instr]
    data, base, offset = transfer.operands
    if not isinstance(offset, int) or target.reaches(transfer.operation, offset):
        return [instr]
    scratch = machine.SCRATCH
    is_small = offset in range(256)
    loading = [] if is_small else [Instr(target.load_immediate(scratch, offset % (1 << 32)), instr.where)]
    sum_ = target.op("IAU.ADD", scratch, base, offset if is_small else scratch, writes=machine.WHOLE)
    return [
        *loading,
        Instr([sum_], instr.where),
        replace(instr, ops=[replace(transfer, operands=[data, scratch, 0])]),
    ]


def _emit_block(code: Code, block: MachineBlock, following: MachineBlock | None, serial: bool) -> None:
    target = code.target
    block.label.offset = len(code.content)
    stretch: list[Instr] = []
    for instr in block.instrs:
        if instr.callee is not None:
            link = instr.ops[0].operands[-1]
            call = target.op("BRU.SWP", link)
            code.append(schedule(stretch, Instr([call], instr.where), target, serial), {})
        elif instr.scheduled:
            code.append(schedule(stretch, None, target, serial), {})
            code.append(instr.scheduled.packets, instr.scheduled.labels)
        else:
            stretch += _within_reach(target, instr)
            continue
        stretch = []
    for branch in _exits(target, block, following):
        branch.where = block.exit.where
        code.append(schedule(stretch, branch, target, serial), {})
        stretch = []
    code.append(schedule(stretch, None, target, serial), {})


def emit(function: MachineFunction, target: Target, serial: bool) -> Code:
    _skip_empty_blocks(function)
    if not serial:
        _join_blocks(function)
    function.blocks = _laid_out(function)
    _guess_far_labels(function)
    while True:
        code = Code(target)
        for block, following in zip(function.blocks, [*function.blocks[1:], None], strict=True):
            _emit_block(code, block, following, serial)
        out_of_reach = [
            x for at, x in code.operands() if isinstance(x, Label) and x.offset - at not in _BRANCH_REACH
        ]
        if not out_of_reach:
            return code
        for label in out_of_reach:
            label.far = True
