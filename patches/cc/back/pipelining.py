"""Software pipelining of the loops that the vectoriser made: counted, and with independent iterations.

The overlapped iterations become one instruction that holds its packets ready: a ramp up, a repeating kernel,
and a ramp down. The kernel is unrolled so that no value is overwritten while it is needed. The plain loop
stays behind it for the iterations that are left over.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

from blobkit.formats.shave.forms import Unit
from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES
from blobkit.patches.cc.back import polling
from blobkit.patches.cc.back.liveness import live_after, remove_dead_code
from blobkit.patches.cc.back.modulo import ModuloScheduler, Timing, lifetimes, span
from blobkit.patches.cc.back.scheduling import Reservations, duration, put
from blobkit.patches.cc.ir.flow import Flow
from blobkit.patches.cc.ir.ssa import divide_up, low_bits
from blobkit.patches.cc.target import machine
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import (
    WHOLE,
    Instr,
    Label,
    MachineBlock,
    MachineFunction,
    Op,
    Packet,
    Register,
    Scheduled,
)
from blobkit.patches.cc.target.operations import GE, LOAD_STORE_REACH, LT, NE

_REGISTERS = {"i": 26, "v": 32}  # the loop's counter, the poll and the frame take the other i registers
_SHORTEST_KERNEL = BRANCH_DELAY_CYCLES + 4  # room to count, compare, poll and branch
_LONGEST_KERNEL = 600  # cycles; keeps its branch within reach
_LARGEST_INCREMENT = 1 << 13
_LARGEST_IMMEDIATE = 255
_TYPICAL_ITERATIONS = 128
_CANDIDATES = 4


def pipeline_loops(function: MachineFunction, target: Target) -> None:
    loops = [block for block in function.blocks if "independent" in block.hints]
    for block in loops:
        flow = Flow(function.blocks[0])
        live_out = live_after(function)[block]
        body = _Body.of(block, live_out) if block.successors[0] is block and block.condition == NE else None
        kernel = body and _best_kernel(target, body, _recipes(function), polls=flow.depth(block) == 1)
        if kernel:
            kernel.install(block, [source for source in flow.predecessors[block] if source is not block])
            function.blocks = Flow(function.blocks[0]).order
    if loops:
        remove_dead_code(function)


def _step_of(instr: Instr) -> int | None:
    """How much the instruction adds to a register, if that is all it does."""
    first = instr.ops[0]
    if (
        len(instr.ops) > 1
        or first.operation.name not in ("ADD", "SUB")
        or first.operands[0] is not first.operands[1]
    ):
        return None
    operand = first.operands[2]
    amount = operand.constant if isinstance(operand, Register) else operand
    if not isinstance(amount, int):
        return None
    return amount if first.operation.name == "ADD" else -amount


def _is_transfer(each: Op) -> bool:
    return each.operation.name.startswith(("LDO", "STO"))


@dataclass
class _Body:
    """A loop without its counter and its pointer increments, which the kernel does once in each pass."""

    instrs: list[Instr]
    increments: list[Instr]
    counter: Register
    pointers: dict[Register, int]
    temporaries: list[Register]

    @classmethod
    def of(cls, block: MachineBlock, live_out: set[Register]) -> _Body | None:
        steps = {}
        increments = []
        instrs = []
        for index, instr in enumerate(block.instrs):
            step = _step_of(instr)
            register = instr.ops[0].result
            if step and register:
                uses = [
                    (k, x)
                    for k, other in enumerate(block.instrs)
                    for x in other.ops
                    if register in x.operands
                ]
                if all(
                    k == index or (k < index and _is_transfer(x) and x.operands[0] is not register)
                    for k, x in uses
                ):
                    steps[register] = step
                    increments.append(instr)
                    continue
            instrs.append(
                Instr([each.renamed({}) for each in instr.ops], instr.where, instr.access, instr.is_copy)
            )
        counter = block.exit.ops[0].sources[0]
        if (
            steps.pop(counter, None) != -1
            or not instrs
            or any(counter in instr.registers() for instr in instrs)
        ):
            return None
        return cls(instrs, increments, counter, steps, _name_temporaries(instrs, live_out))

    def outside_registers(self) -> list[Register]:
        inner = set(self.temporaries)
        used = (register for instr in self.instrs for register in instr.registers() if register not in inner)
        return list(dict.fromkeys((*used, *self.pointers)))

    def sink(self, recipes: dict[Register, Instr], file: str, count: int) -> bool:
        """Free `count` registers by making constants again wherever they are used."""
        uses = Counter(x for instr in self.instrs for x in dict.fromkeys(instr.registers()))
        candidates = (x for x in self.outside_registers() if x in recipes and x.file == file)
        victims = sorted(candidates, key=uses.__getitem__)[:count]
        instrs = []
        for instr in self.instrs:
            names = {x: Register(file) for x in instr.registers() if x in victims}
            instrs += [Instr([x.renamed(names) for x in recipes[old].ops], instr.where) for old in names]
            instr.rename(names)
            instrs.append(instr)
            self.temporaries += names.values()
        self.instrs = instrs
        return bool(victims)


def _name_temporaries(instrs: list[Instr], live_out: set[Register]) -> list[Register]:
    """Give a register of its own to each value that does not outlive its iteration."""
    ops = [each for instr in instrs for each in instr.ops]
    last_start = {each.result: each for each in ops if not each.merges}
    names: dict[Register, Register] = {}
    temporaries = []
    for each in ops:
        result = each.result
        each.operands = each.renamed(names).operands
        if result and not each.merges:
            names[result] = (
                result if result in live_out and last_start[result] is each else Register(result.file)
            )
            each.operands[0] = names[result]
            if names[result] is not result:
                temporaries.append(names[result])
    return temporaries


def _makes_constant_or_splat(each: Op) -> bool:
    return not each.sources or each.operation.name.startswith("SPLAT")


def _recipes(function: MachineFunction) -> dict[Register, Instr]:
    """The registers that hold one constant or splat throughout, and how each is made."""
    makers: dict[Register, list[Instr]] = {}
    for instr in function.instructions():
        for result in dict.fromkeys(each.result for each in instr.ops):
            if result and not result.fixed:
                makers.setdefault(result, []).append(instr)
    return {
        register: found[0]
        for register, found in makers.items()
        if len(found) == 1 and _makes_constant_or_splat(found[0].ops[0])
        if all(len(makers.get(source, ())) == 1 for source in found[0].ops[0].sources)
    }


def _best_kernel(target: Target, body: _Body, recipes: dict[Register, Instr], polls: bool) -> _Kernel | None:
    while True:
        timings = ModuloScheduler(body.instrs, body.temporaries, target).timings()
        kernels = (kernel for timing in timings if (kernel := _Kernel.of(target, body, timing, polls)))
        first = sorted(islice(kernels, _CANDIDATES), key=lambda kernel: kernel.cost)
        if not first:
            return None
        fitting = next((kernel for kernel in first if not kernel.excess), None)
        if fitting and fitting.cost < 1.1 * first[0].cost:
            return fitting
        if not any(body.sink(recipes, file, excess + 1) for file, excess in first[0].excess.items()):
            return fitting or next((kernel for kernel in kernels if not kernel.excess), None)


def _arc(start: int, length: int, period: int) -> int:
    """A bit for each of `length` cycles from `start`, wrapping round at `period`."""
    cycles = low_bits(length) << (start % period)
    wrapped = cycles >> period
    return (cycles & low_bits(period)) | wrapped


class _Kernel:
    @classmethod
    def of(cls, target: Target, body: _Body, timing: Timing, polls: bool) -> _Kernel | None:
        lives = lifetimes(body.instrs, timing, body.temporaries)
        copies = divide_up(max([_SHORTEST_KERNEL, *map(len, lives.values())]), timing.interval)
        kernel = cls(target, body, timing, copies, polls)
        if kernel.period > _LONGEST_KERNEL or not kernel._offsets_fit() or not kernel._place_control():
            return None
        kernel._assign_registers(lives)
        return kernel

    def __init__(self, target: Target, body: _Body, timing: Timing, copies: int, polls: bool) -> None:
        self.target = target
        self.body = body
        self.timing = timing
        self.copies = copies
        self.period = copies * timing.interval
        self.where = body.increments[-1].where
        self.bit, self.load_bit = polling.request_bit(target, self.where)
        self.polls = polls and target.core.polls_for_preemption
        self.label = Label()
        self.control: list[tuple[Instr, int, list[Unit]]] = []  # with cycles counted from the kernel's start
        self.names: list[dict[Register, Register]] = [{} for _ in range(copies)]
        self.excess: dict[str, int] = {}

    @property
    def ramp(self) -> int:
        """Iterations that start before the kernel does."""
        last_issue = max(start + self.body.instrs[k].ops[-1].time for k, start in self.timing.starts.items())
        return last_issue // self.timing.interval

    @property
    def cost(self) -> float:
        left_over = (self.copies - 1) / 2
        return _TYPICAL_ITERATIONS * self.timing.interval + (1 + left_over) * span(
            self.body.instrs, self.timing
        )

    def _offsets_fit(self) -> bool:
        iterations = self.ramp + self.copies + 1
        if any(abs(step) * iterations >= _LARGEST_INCREMENT for step in self.body.pointers.values()):
            return False
        return all(
            isinstance(at := each.operands[2], int)
            and abs(at) + _LARGEST_INCREMENT in LOAD_STORE_REACH
            and self.target.reaches(each.operation, at + ahead * self._step_of_base(each))
            for instr in self.body.instrs
            for each in instr.ops
            if _is_transfer(each)
            for ahead in (-iterations, 0, 1, iterations)
        )

    def _step_of_base(self, transfer: Op) -> int:
        base = transfer.operands[1]
        return self.body.pointers.get(base, 0) if isinstance(base, Register) else 0

    def _place_control(self) -> bool:
        """Fit the counter, the branch and the increments into free slots. Passes begin after the branch."""
        body = self.body
        interval = self.timing.interval
        table = Reservations(self.period)
        for index, start in self.timing.starts.items():
            for copy in range(self.copies):
                table.claim(body.instrs[index], start + copy * interval)
        test = [
            self.target.op("CMU.CMZ.I32", body.counter),
            *(polling.unless_requested(self.target, self.bit, 1) if self.polls else ()),
        ]
        time = duration(Instr(test))
        jump = replace(self.target.op("BRU.BRA", self.label, time=time), guarded=True)
        branch = Instr([*test, self.target.op("PEU.PCCX", GE, time=time), jump], self.where)
        test_cycle = self.period - BRANCH_DELAY_CYCLES - 1 - time
        for shift in range(interval):
            if units := table.claim(branch, test_cycle - shift):
                self.timing = self.timing.shifted(shift)
                self.control.append((branch, test_cycle, units))
                break
        else:
            return False
        for register, step in {body.counter: -1, **body.pointers}.items():
            instr = Instr(
                [self.target.op("IAU.INCS", register, step * self.copies, writes=WHOLE, merges=True)],
                self.where,
            )
            cycles = range(test_cycle if register is body.counter else self.period)
            free = next(((at, units) for at in cycles if (units := table.claim(instr, at - shift))), None)
            if not free:
                return False
            self.control.append((instr, *free))
        return True

    def _assign_registers(self, lives: dict[Register, range]) -> None:
        """Lives are arcs on a circle of one pass; those that do not overlap share a register."""
        period = self.period
        pools = {file: dict[Register, int]() for file in _REGISTERS}
        for temporary, life in sorted(lives.items(), key=lambda item: -len(item[1])):
            pool = pools[temporary.file]
            for copy, names in enumerate(self.names):
                arc = _arc(life.start + copy * self.timing.interval, len(life), period)
                register = next((x for x, busy in pool.items() if not busy & arc), None)
                register = register or Register(temporary.file, spillable=False)
                names[temporary] = register
                pool[register] = pool.get(register, 0) | arc
        outside = Counter(register.file for register in self.body.outside_registers())
        needed = {file: len(pools[file]) + outside[file] - _REGISTERS[file] for file in ("v", "i")}
        self.excess = {file: count for file, count in needed.items() if count > 0}

    def _packets(self) -> Scheduled:
        body = self.body
        timing = self.timing
        ramp = self.ramp
        kernel_start = ramp * timing.interval
        packets: list[Packet] = []
        stepped_at = {instr.ops[0].result: kernel_start + cycle for instr, cycle, _ in self.control}
        for iteration in range(ramp + self.copies):
            names = self.names[iteration % self.copies]
            for index, start in timing.starts.items():
                instr = body.instrs[index]
                cycle = start + iteration * timing.interval
                ops = [each.renamed(names) for each in instr.ops]
                if _is_transfer(ops[0]):
                    _, base, offset = ops[0].operands
                    if isinstance(base, Register) and isinstance(offset, int) and base in body.pointers:
                        is_stepped = cycle > stepped_at[base]
                        ahead = iteration - self.copies if is_stepped else iteration
                        ops[0].operands[2] = offset + ahead * body.pointers[base]
                put(packets, Instr(ops, instr.where), cycle, timing.units[index])
        for instr, cycle, units in self.control:
            put(packets, instr, kernel_start + cycle, units)
        packets += [[] for _ in range(kernel_start + self.period - len(packets))]
        idle = min(kernel_start, next(cycle for cycle, packet in enumerate(packets) if packet))
        return Scheduled(packets[idle:], {kernel_start - idle: self.label})

    def _adding(self, register: Register, amount: int) -> list[Instr]:
        key = "IAU.ADD" if amount > 0 else "IAU.SUB"
        steps = (
            min(abs(amount) - done, _LARGEST_IMMEDIATE) for done in range(0, abs(amount), _LARGEST_IMMEDIATE)
        )
        return [
            Instr([self.target.op(key, register, register, step, writes=WHOLE)], self.where) for step in steps
        ]

    def install(self, plain: MachineBlock, entrances: list[MachineBlock]) -> None:
        body = self.body
        counter = self.body.counter
        where = self.where
        least = self.ramp + self.copies
        outside = [*body.outside_registers(), counter]
        if self.polls:
            outside.append(self.bit)
        written = dict.fromkeys(each.result for instr in body.instrs for each in instr.ops)
        changed = [x for x in outside if x in written or x in body.pointers or x is counter]
        inner = list(dict.fromkeys(register for names in self.names for register in names.values()))
        markers = [
            machine.reading(*outside),
            *map(machine.writing, inner),
            *(machine.writing(x, merges=True) for x in changed),
        ]
        overlapped = Instr([*markers, machine.reading(*inner, *outside)], where, scheduled=self._packets())

        def block(instrs: list[Instr], against: int, condition: int) -> MachineBlock:
            return MachineBlock(
                instrs,
                [],
                Instr([self.target.op("CMU.CMPI", counter, against)], where),
                condition,
                hints=short,
            )

        short = frozenset({"short"})
        catch_up = [
            x for pointer, step in body.pointers.items() for x in self._adding(pointer, self.ramp * step)
        ]
        guard = block([], least, LT)
        fast = block(
            [
                self.load_bit,
                *self._adding(counter, -least),
                overlapped,
                *catch_up,
                *self._adding(counter, self.copies),
            ],
            0,
            NE,
        )
        rest = block([], self.copies, GE)
        guard.successors = [plain, fast]
        fast.successors = [rest if self.polls else plain, plain.successors[1]]
        rest.successors = [polling.yielding(self.target, guard, where), plain]
        for entrance in entrances:
            entrance.successors = [
                guard if successor is plain else successor for successor in entrance.successors
            ]
        plain.instrs = [*body.instrs, *body.increments]
        plain.hints = short
