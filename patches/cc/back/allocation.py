"""Register allocation, by priority, and the stack frame that results from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from blobkit._base.errors import CompileError
from blobkit.formats.kernels.kernel import STACK_BYTES
from blobkit.patches.cc.back.liveness import Ranges, remove_idle_copies
from blobkit.patches.cc.ir.ssa import align_up
from blobkit.patches.cc.target import machine
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import (
    CALLEE_SAVED,
    CALLER_SAVED,
    Access,
    Instr,
    MachineFunction,
    Register,
)

Clobbers = Callable[[str], Iterable[Register]]

# A register that was free for this many points on either side will not hold the scheduler back.
_CLEARANCES = (64, 16, 4)
_KEPT_FOR_SHORT_LIVES = 6


def allocate(function: MachineFunction, target: Target, clobbers: Clobbers) -> None:
    """Replace virtual registers with real ones. `clobbers` tells what a call to a function overwrites."""
    while True:
        check_frame(function)
        ranges = Ranges(function)
        chosen, spilled = _assign(function, ranges, clobbers, lasting_first=False)
        if spilled:
            attempts = (chosen, spilled), _assign(function, ranges, clobbers, lasting_first=True)
            chosen, spilled = min(attempts, key=lambda attempt: sum(_cost(ranges, x) for x in attempt[1]))
        if not spilled:
            break
        _spill(function, target, spilled, ranges)
    for instr in function.instructions():
        instr.rename(chosen)
    remove_idle_copies(function)
    written = {each.result for instr in function.instructions() for each in instr.ops}
    written.update(register for callee in set(function.callees()) for register in clobbers(callee))
    function.clobbers = frozenset(register for register in function.clobbers if register in written)
    if function.grows_stack:
        written.add(machine.FRAME)
    saved = [machine.LINK, *CALLEE_SAVED["i"], *CALLEE_SAVED["v"]]
    _add_frame(function, target, [register for register in saved if register in written])


def check_frame(function: MachineFunction) -> None:
    if function.frame_bytes > STACK_BYTES:
        raise CompileError(
            f"'{function.name}' needs at least {function.frame_bytes:,} bytes of stack, and a SHAVE has"
            f" {STACK_BYTES:,}",
            "Use smaller local arrays, or make constant ones static const.",
            file=function.where,
        )


def _cost(ranges: Ranges, register: Register) -> float:
    """Of spilling it."""
    return ranges.weight[register] * (1 if register.constant is None else 0.4)


def _assign(
    function: MachineFunction, ranges: Ranges, clobbers: Clobbers, lasting_first: bool
) -> tuple[dict[Register, Register], list[Register]]:
    """Short lives that go first spread over all the registers, which suits the scheduler but can leave none
    free throughout a loop nest. With `lasting_first`, values that outlive their block choose before them.
    """
    taken = defaultdict(int, {register: points for register, points in ranges.of.items() if register.fixed})
    for point, callee in ranges.calls:
        for register in clobbers(callee):
            taken[register] |= 1 << point
    partners = defaultdict(list)
    for _, to, source in sorted(ranges.copies, key=lambda copy: -copy[0]):
        partners[to].append(source)
        partners[source].append(to)

    def priority(register: Register) -> tuple[bool, bool, float]:
        waits = lasting_first and register not in ranges.lasting
        return register.spillable, waits, -_cost(ranges, register) / (ranges.of[register].bit_count() + 20)

    cheap = {file: list(registers) for file, registers in CALLER_SAVED.items()}
    unsaved = {file: [x for x in CALLEE_SAVED[file] if x is not function.frame_base] for file in CALLEE_SAVED}
    chosen: dict[Register, Register] = {}
    spilled = []
    for register in sorted((register for register in ranges.of if not register.fixed), key=priority):
        points = ranges.of[register]
        file = register.file
        free = [real for real in cheap[file] if not taken[real] & points]
        kept = CALLER_SAVED[file][:_KEPT_FOR_SHORT_LIVES]
        packs = lasting_first and register.spillable and register in ranges.lasting
        if packs:
            free = [real for real in free if real not in kept]
        elif lasting_first and not register.spillable:
            free = [real for real in free if real in kept] or free[:1]
        if not free:
            real = next((real for real in unsaved[file] if not taken[real] & points), None)
            if real is None:
                assert register.spillable, "one instruction needs more registers than there are"
                spilled.append(register)
                continue
            unsaved[file].remove(real)
            cheap[file].append(real)
            free = [real]
        hints = (chosen.get(partner, partner) for partner in partners[register])
        real = next((x for x in hints if x in free), None)
        real = real or (free[0] if packs else _roomiest(free, points, taken))
        chosen[register] = real
        taken[real] |= points
    return chosen, spilled


def _roomiest(free: list[Register], points: int, taken: dict[Register, int]) -> Register:
    near = points
    reach = 1
    zones = []
    while reach < _CLEARANCES[0]:
        near |= (near << reach) | (near >> reach)
        reach *= 2
        if reach in _CLEARANCES:
            zones.append(near)
    return next((real for zone in reversed(zones) for real in free if not taken[real] & zone), free[0])


def _frame_transfer(
    function: MachineFunction, target: Target, register: Register, offset: int, store: bool
) -> list[Instr]:
    access = Access(store, machine.SPILL_AREA, offset, 0, machine.SPILL_AREA)
    return target.transfer(register, function.frame_base, offset, access, store)


def _reserve(function: MachineFunction, target: Target, register: Register) -> int:
    if register.file == "i":
        return function.reserve(4, 4)
    return function.reserve(target.vector_bytes, target.largest_part)


def _spill_slots(
    function: MachineFunction, target: Target, spilled: list[Register], ranges: Ranges
) -> dict[Register, int]:
    slots: dict[Register, int] = {}
    in_use: dict[str, dict[int, int]] = {"i": {}, "v": {}}
    for register in (register for register in spilled if register.constant is None):
        points = ranges.of[register]
        shared = in_use[register.file]
        offset = next((offset for offset, busy in shared.items() if not busy & points), None)
        if offset is None:
            offset = _reserve(function, target, register)
        slots[register] = offset
        shared[offset] = shared.get(offset, 0) | points
    return slots


def _spill(function: MachineFunction, target: Target, spilled: list[Register], ranges: Ranges) -> None:
    """Load these registers before each use and store them after each change."""
    slots = _spill_slots(function, target, spilled, ranges)
    victims = set(spilled)

    def rewrite(instr: Instr) -> tuple[list[Instr], list[Instr]]:
        before = []
        after = []
        names = {}
        for register in dict.fromkeys(x for x in instr.registers() if x in victims):
            stand_in = Register(register.file, spillable=False)
            names[register] = stand_in
            first = next(each for each in instr.ops if register in each.operands)
            if register in first.sources or first.merges:
                if register.constant is None:
                    before += _frame_transfer(function, target, stand_in, slots[register], store=False)
                else:
                    before.append(Instr(target.load_immediate(stand_in, register.constant)))
            if register.constant is None and any(each.result is register for each in instr.ops):
                after += _frame_transfer(function, target, stand_in, slots[register], store=True)
        instr.rename(names)
        for added in (*before, *after):
            added.where = instr.where
        return before, after

    for block in function.blocks:
        instrs = []
        for instr in block.instrs:
            result = instr.ops[0].result
            if victims.isdisjoint(instr.registers()):
                instrs.append(instr)
            elif result not in victims or result in slots:
                before, after = rewrite(instr)
                instrs += [*before, instr, *after]
        block.instrs = instrs + rewrite(block.exit)[0]


def _add_frame(function: MachineFunction, target: Target, saved: list[Register]) -> None:
    offsets = {register: _reserve(function, target, register) for register in saved}
    size = align_up(function.frame_bytes, machine.STACK_ALIGNMENT)
    function.frame_bytes = size
    check_frame(function)

    def adjust(key: str) -> list[Instr]:
        if not size:
            return []
        ops = [] if size < 256 else [Instr(target.load_immediate(machine.SCRATCH, size))]
        change = target.op(
            key, machine.STACK, machine.STACK, machine.SCRATCH if ops else size, writes=machine.WHOLE
        )
        return [*ops, Instr([change], access=machine.BARRIER if key == "IAU.ADD" else None)]

    def transfers(store: bool) -> list[Instr]:
        area = machine.SPILL_AREA
        return [
            instr
            for register, offset in offsets.items()
            for instr in target.transfer(
                register, machine.STACK, offset, Access(store, area, offset, 0, area), store
            )
        ]

    prologue = adjust("IAU.SUB") + transfers(store=True)
    if function.grows_stack:
        prologue.append(target.copy(machine.FRAME, machine.STACK))
    for instr in prologue:
        instr.where = function.where
    function.blocks[0].instrs[:0] = prologue
    for block in function.blocks:
        if not block.successors:
            unwind = []
            if function.grows_stack:
                unwind.append(Instr(target.copy(machine.STACK, machine.FRAME).ops, access=machine.BARRIER))
            for instr in unwind + transfers(store=False) + adjust("IAU.ADD"):
                instr.where = block.exit.where
                block.instrs.append(instr)
