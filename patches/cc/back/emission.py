"""Turns an allocated function into bytes: branches, packets, delay bytes, and the lines they came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from blobkit.formats.shave.forms import Reg, Unit
from blobkit.formats.shave.isa import encode_nop
from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES
from blobkit.patches.cc.back.arrangement import arrange, sources_of
from blobkit.patches.cc.back.scheduling import duration
from blobkit.patches.cc.back.stretches import Stretch
from blobkit.patches.cc.ir.ssa import Location, Symbol
from blobkit.patches.cc.target import machine
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import (
    Again,
    Choice,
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


class _Emitter:
    """One attempt at a function whose blocks are in their final order."""

    def __init__(self, function: MachineFunction, target: Target, serial: bool) -> None:
        self.code = Code(target)
        self._target = target
        self._empty = Stretch(target, serial)
        self._sources = sources_of(function)
        self._position = {block: index for index, block in enumerate(function.blocks)}
        self._inherited: dict[MachineBlock, Stretch] = {}

    def block(self, block: MachineBlock, following: MachineBlock | None) -> None:
        block.label.offset = len(self.code.content)
        stretch = self._inherited.get(block, self._empty)
        plain: list[Instr] = []
        for instr in block.instrs:
            if instr.callee is None and not instr.scheduled and not instr.choice:
                plain += _within_reach(self._target, instr)
                continue
            self._end_with(stretch.then(plain), instr)
            if instr.choice and not instr.scheduled:  # it has gone into another block
                return
            stretch = self._empty
            plain = []
        stretch = stretch.then(plain)
        branches = _exits(self._target, block, following)
        for branch in branches:
            branch.where = block.exit.where
        if len(branches) == 1 and self._may_fork(block):
            packets, rest = stretch.fork(branches[0])
            self.code.append(packets, {})
            self._inherited |= dict.fromkeys(block.successors, rest)
            return
        for branch in branches:
            self.code.append(stretch.finish(branch), {})
            stretch = self._empty
        self.code.append(stretch.finish(), {})

    def _may_fork(self, block: MachineBlock) -> bool:
        """Both ways get a copy of what is left, which is worth it beside a cold one."""
        successors = block.successors
        follow_only_it = all(
            self._sources[x] == [block] and self._position[x] > self._position[block] for x in successors
        )
        return len(successors) == 2 and follow_only_it and any("cold" in x.hints for x in successors)

    def _end_with(self, stretch: Stretch, instr: Instr) -> None:
        if instr.callee is not None:
            call = self._target.op("BRU.SWP", instr.ops[0].operands[-1])
            self.code.append(stretch.finish(Instr([call], instr.where)), {})
        elif instr.choice:
            self._choose(stretch, instr, instr.choice)
        elif instr.scheduled:
            self.code.append(stretch.finish(), {})
            self.code.append(instr.scheduled.packets, instr.scheduled.labels)

    def _choose(self, stretch: Stretch, pipeline: Instr, choice: Choice | Label) -> None:
        """The tests overlap with the stretch. Each version follows its last test, if `pipeline` has them."""
        if isinstance(choice, Label):
            self._enter(stretch, pipeline, choice)
            return
        number = pipeline.ops[0].operands[0]
        test = Instr([self._target.op("CMU.CMPI", number, choice.value)])
        taken = Label()
        branch = jump(self._target, taken, test, choice.condition)
        branch.where = pipeline.where
        packets, rest = stretch.fork(branch)
        self.code.append(packets, {})
        self._choose(rest, pipeline, choice.otherwise)
        taken.offset = len(self.code.content)
        self._choose(rest, pipeline, choice.taken)

    def _enter(self, stretch: Stretch, pipeline: Instr, entry: Label) -> None:
        if not pipeline.scheduled:
            branch = jump(self._target, entry)
            branch.where = pipeline.where
            self.code.append(stretch.finish(branch), {})
            return
        self.code.append(stretch.finish(), {})
        assert pipeline.choice
        section = pipeline.scheduled.section(entry, pipeline.choice.entries())
        self.code.append(section.packets, section.labels)


def emit(function: MachineFunction, target: Target, serial: bool) -> Code:
    arrange(function, serial)
    while True:
        emitter = _Emitter(function, target, serial)
        code = emitter.code
        for block, following in zip(function.blocks, [*function.blocks[1:], None], strict=True):
            emitter.block(block, following)
        out_of_reach = [
            x for at, x in code.operands() if isinstance(x, Label) and x.offset - at not in _BRANCH_REACH
        ]
        if not out_of_reach:
            return code
        for label in out_of_reach:
            label.far = True
