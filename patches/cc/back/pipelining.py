"""Software pipelining of the loops that the vectoriser made: counted, and with independent iterations.

The overlapped iterations become one instruction that holds its packets ready. Where the count is known, it
holds just those. A short loop has a version for each count, and branches choose among them. A long one keeps
its plain loop for the iterations that are left over.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from itertools import islice

from blobkit.formats.shave.forms import Unit
from blobkit.patches.cc.back.body import Body
from blobkit.patches.cc.back.liveness import live_after, remove_dead_code
from blobkit.patches.cc.back.modulo import ModuloScheduler, demand_on_units, span
from blobkit.patches.cc.back.overlap import Kernel
from blobkit.patches.cc.back.scheduling import schedule
from blobkit.patches.cc.ir.flow import Flow
from blobkit.patches.cc.ir.ssa import align_up
from blobkit.patches.cc.report import LoopReport
from blobkit.patches.cc.target import machine
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import (
    WHOLE,
    Instr,
    MachineBlock,
    MachineFunction,
    Op,
    Register,
    Scheduled,
)
from blobkit.patches.cc.target.operations import LT, NE

_TYPICAL_ITERATIONS = 128
_TYPICAL_ROW_ITERATIONS = 24  # of a loop inside another
_CANDIDATES = 4
_CYCLES_BETWEEN_POLLS = 4096
_SPANS_BETWEEN_POLLS = 128  # a poll drains the pipeline, which costs about one iteration from end to end
_SHORT = frozenset({"short"})

Definitions = dict[Register, list[tuple[MachineBlock, Instr]]]


def pipeline_loops(function: MachineFunction, target: Target) -> list[LoopReport]:
    """Returns what became of each twin, apart from the spare ones."""
    twins = [block for block in function.blocks if block.twin and block.successors[0] is block]
    if not twins:
        return []
    flow = Flow(function.blocks[0])
    needed_later = live_after(function)
    definitions = _definitions(function)
    recipes = _recipes(definitions)
    reports = []
    for block in twins:
        assert block.twin
        is_outermost = flow.depth(block) == 1
        body = _prepared(target, block, needed_later[block])
        iterations = _TYPICAL_ITERATIONS if is_outermost else _TYPICAL_ROW_ITERATIONS
        kernel = _best_kernel(body, recipes, iterations) if body else None
        if not block.twin.is_spare:
            reports.append(_report(target, block, kernel))
        if kernel:
            (entrance,) = (source for source in flow.predecessors[block] if source is not block)
            polls = is_outermost and target.core.polls_for_preemption
            _Installer(function, kernel, block, entrance).install(definitions, polls)
    function.blocks = Flow(function.blocks[0]).order
    remove_dead_code(function)
    return reports


def _prepared(target: Target, block: MachineBlock, needed_later: set[Register]) -> Body | None:
    body = Body.of(target, block, needed_later) if block.condition == NE else None
    if body:
        if block.twin and block.twin.reorders_sums:
            body.use_accumulators()
        body.convert_in_transfers()
        body.give_own_pointers()
    return body


def _report(target: Target, block: MachineBlock, kernel: Kernel | None) -> LoopReport:
    assert block.twin
    instrs = kernel.body.instrs if kernel else block.instrs
    if kernel:
        cycles = kernel.timing.interval
    else:
        cycles = len(schedule(instrs, Instr([target.op("BRU.BRA", block.label)]), target, serial=False))
    demand = demand_on_units(instrs)
    units = max(demand, key=lambda units: (demand[units], -len(units)))
    names = sorted({"LSU" if unit in (Unit.LSU0, Unit.LSU1) else unit.name for unit in units})
    is_busy = 3 * demand[units] > 2 * cycles
    file, line = block.twin.start or block.exit.where or ("", 0)
    return LoopReport(file, line, block.twin.lanes, cycles, "+".join(names) if is_busy else "latency")


def _definitions(function: MachineFunction) -> Definitions:
    found: Definitions = defaultdict(list)
    for block in function.blocks:
        for instr in block.instrs:
            for result in dict.fromkeys(each.result for each in instr.ops):
                if result and not result.fixed:
                    found[result].append((block, instr))
    return dict(found)


def _makes_constant_or_splat(each: Op) -> bool:
    return not each.sources or each.operation.name.startswith("SPLAT")


def _recipes(definitions: Definitions) -> dict[Register, Instr]:
    """The registers that hold one constant or splat throughout, and how each is made."""
    makers = {register: found[0][1] for register, found in definitions.items() if len(found) == 1}
    return {
        register: maker
        for register, maker in makers.items()
        if _makes_constant_or_splat(maker.ops[0]) and all(x in makers for x in maker.ops[0].sources)
    }


def _best_kernel(body: Body, recipes: dict[Register, Instr], iterations: int) -> Kernel | None:
    while True:
        timings = ModuloScheduler(body.instrs, body.temporaries, body.target).timings()
        kernels = (kernel for timing in timings if (kernel := Kernel.of(body, timing)))
        first = sorted(islice(kernels, _CANDIDATES), key=lambda kernel: kernel.cost(iterations))
        if not first:
            return None
        fitting = next((kernel for kernel in first if not kernel.excess), None)
        if fitting and fitting.cost(iterations) < 1.1 * first[0].cost(iterations):
            return fitting
        if not any(body.sink(recipes, file, excess + 1) for file, excess in first[0].excess.items()):
            return fitting or next((kernel for kernel in kernels if not kernel.excess), None)


class _Installer:
    """Puts a kernel in the place of its plain loop."""

    def __init__(
        self, function: MachineFunction, kernel: Kernel, plain: MachineBlock, entrance: MachineBlock
    ) -> None:
        self.function = function
        self.kernel = kernel
        self.body = kernel.body
        self.target = kernel.target
        self.counter = kernel.body.counter
        self.plain = plain
        self.entrance = entrance
        self._is_cold = "cold" in plain.hints

    def install(self, definitions: Definitions, polls: bool) -> None:
        kernel = self.kernel
        body = self.body
        following = self.plain.successors[1]
        last = self._block(body.finish, following)
        cycles = max(_CYCLES_BETWEEN_POLLS, _SPANS_BETWEEN_POLLS * span(body.instrs, kernel.timing))
        stretch = kernel.ramp + align_up(cycles // kernel.timing.interval, kernel.copies)
        count, home = self._count(definitions)
        if isinstance(count, int) and 0 < count <= stretch:
            polls = False
            first = self._block([*body.start, *self._exactly(count)], last)
        elif not kernel.has_all_versions or self._is_cold:
            first = self._with_plain_loop(last)
        elif isinstance(count, Register) and home and not polls:
            first = self._block([*body.start, self._any_count(count, home.instrs)], last)
        else:
            first = self._block(list(body.start), last)
            first.instrs.append(self._any_count(self.counter, first.instrs))
            last.instrs += self._catching_up() if polls else []
        if polls:
            self._repeat_in_stretches(first, last, stretch)
        self.entrance.instrs += body.before
        self.entrance.successors = [first if x is self.plain else x for x in self.entrance.successors]

    def _count(self, definitions: Definitions) -> tuple[Register | int | None, MachineBlock | None]:
        """What the counter starts from: a number, or a register and the one block that sets it."""
        setters = [instr for block, instr in definitions[self.counter] if block is not self.plain]
        if len(setters) != 1:
            return None, None
        first = setters[0].ops[0]
        if len(setters[0].ops) == 1 and first.operation.name == "LDIL" and isinstance(first.operands[1], int):
            return first.operands[1], None
        found = definitions.get(first.sources[0], []) if setters[0].is_copy else []
        if len(found) == 1 and not found[0][0].twin:
            return first.sources[0], found[0][0]
        return None, None

    def _instr(self, key: str, result: Register, *operands: Register | int) -> Instr:
        return Instr([self.target.op(key, result, *operands, writes=WHOLE)], self.kernel.where)

    def _constant(self, into: list[Instr], value: int) -> Register:
        register = Register("i", constant=value)
        into.append(Instr(self.target.load_immediate(register, value), self.kernel.where))
        return register

    def _block(self, instrs: list[Instr], *successors: MachineBlock) -> MachineBlock:
        return MachineBlock(
            list(instrs), list(successors), Instr([], self.kernel.where), hints=self.plain.hints & {"cold"}
        )

    def _test(self, block: MachineBlock, register: Register, against: int, condition: int) -> None:
        block.exit.ops = [self.target.op("CMU.CMPI", register, against)]
        block.condition = condition

    def _overlapped(self, scheduled: Scheduled, *entry: Register) -> Instr:
        """The instruction that stands for the packets, with markers for what they read and write."""
        body = self.body
        outside = [*body.outside_registers(), self.counter]
        written = {each.result for instr in body.instrs for each in instr.ops}
        changed = [x for x in outside if x in written or x in body.pointers or x is self.counter]
        inner = list(dict.fromkeys(register for names in self.kernel.names for register in names.values()))
        markers = [
            machine.reading(*entry, *outside),
            *map(machine.writing, inner),
            *(machine.writing(x, merges=True) for x in changed),
            machine.reading(*inner, *outside),
        ]
        return Instr(markers, self.kernel.where, scheduled=scheduled)

    def _exactly(self, count: int) -> list[Instr]:
        kernel = self.kernel
        if count < kernel.least:
            return [self._overlapped(kernel.straight(count))]
        leading = kernel.ramp + (count - kernel.ramp) % kernel.copies
        setting = Instr(self.target.load_immediate(self.counter, count - leading - kernel.copies))
        return [setting, self._overlapped(kernel.repeating(leading))]

    def _any_count(self, count: Register, code: list[Instr]) -> Instr:
        """Appends to `code` the choice of a version, which so leaves any loop that `count` is outside of."""
        kernel = self.kernel
        beyond, extra, leading, version = (Register("i") for _ in range(4))
        code += [
            self._instr("IAU.SUB", beyond, count, kernel.ramp),
            self._instr("IAU.AND", extra, beyond, self._constant(code, kernel.copies - 1)),
            self._instr("IAU.ADD", leading, extra, kernel.ramp),
            self._instr("IAU.MINU", version, leading, count),
        ]
        assert self.plain.twin
        scheduled, choice = kernel.versions(self.plain.twin.likely_surplus)
        return replace(self._overlapped(scheduled, version), choice=choice)

    def _catching_up(self) -> list[Instr]:
        """The kernel's passes step the pointers, and the ramp does not."""
        body = self.body
        return [body.increment(pointer, self.kernel.ramp * step) for pointer, step in body.pointers.items()]

    def _with_plain_loop(self, last: MachineBlock) -> MachineBlock:
        kernel = self.kernel
        body = self.body
        plain = self.plain
        instrs = [
            body.increment(self.counter, -kernel.least),
            self._overlapped(kernel.repeating(kernel.ramp)),
            *self._catching_up(),
            body.increment(self.counter, kernel.copies),
        ]
        fast = self._block(instrs, plain, last)
        self._test(fast, self.counter, 0, NE)
        guard = self._block(body.start, plain, fast)
        self._test(guard, self.counter, kernel.least, LT)
        steps = {self.counter: -1, **body.pointers}
        plain.instrs = [*body.instrs, *(body.increment(register, step) for register, step in steps.items())]
        plain.successors = [plain, last]
        plain.hints |= _SHORT
        return guard

    def _repeat_in_stretches(self, first: MachineBlock, last: MachineBlock, stretch: int) -> None:
        """Make a loop around the pipeline, for the pre-emption poll to go in."""
        remaining = Register("i")
        self.entrance.instrs.append(self.target.copy(remaining, self.counter, self.kernel.where))
        taking: list[Instr] = []
        taking.append(self._instr("IAU.MINU", self.counter, remaining, self._constant(taking, stretch)))
        taking.append(self._instr("IAU.SUB", remaining, remaining, self.counter))
        first.instrs[:0] = taking
        last.successors.insert(0, first)
        self._test(last, remaining, 0, NE)
