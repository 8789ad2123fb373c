"""A twin's machine code, taken apart for pipelining, and the rewrites that take work off its busiest unit."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from blobkit.formats.shave.forms import Unit
from blobkit.patches.cc.back.modulo import demand_on_units
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import (
    ACCUMULATORS,
    WHOLE,
    Access,
    Instr,
    MachineBlock,
    Op,
    Register,
)

_ACCUMULATOR_COUNT = 2
_ACCUMULATOR_LATENCY = 5  # that of the form which also writes a register
_LARGEST_STEP = 512  # bytes an iteration, beyond which a few iterations outrun an access's offset

# The instructions that a rewrite replaces, each with what stands in for it, if anything does.
Rewrite = dict[Instr, "Instr | None"]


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


def address_of(transfer: Op) -> tuple[Register, int]:
    _, base, offset = transfer.operands
    assert isinstance(base, Register) and isinstance(offset, int)
    return base, offset


@dataclass
class Body:
    """A loop without its counter and its pointer increments, which a pipeline does once in each pass."""

    target: Target
    instrs: list[Instr]
    counter: Register
    pointers: dict[Register, int]
    temporaries: list[Register]
    before: list[Instr] = field(default_factory=list)  # runs once
    start: list[Instr] = field(default_factory=list)  # runs before each stretch of iterations
    finish: list[Instr] = field(default_factory=list)  # and this after it

    @classmethod
    def of(cls, target: Target, block: MachineBlock, needed_later: set[Register]) -> Body | None:
        """`needed_later` is what the next iteration or the code after the loop reads."""
        steps = {}
        instrs = []
        for index, instr in enumerate(block.instrs):
            step = _step_of(instr)
            register = instr.ops[0].result
            if step and register and abs(step) <= _LARGEST_STEP and _only_addresses(block, register, index):
                steps[register] = step
            else:
                instrs.append(replace(instr, ops=[each.renamed({}) for each in instr.ops]))
        counter = block.exit.ops[0].sources[0]
        is_counted = steps.pop(counter, None) == -1
        if not is_counted or not instrs or any(counter in instr.registers() for instr in instrs):
            return None
        return cls(target, instrs, counter, steps, _name_temporaries(instrs, needed_later))

    def outside_registers(self) -> list[Register]:
        inner = set(self.temporaries)
        used = (register for instr in self.instrs for register in instr.registers() if register not in inner)
        return list(dict.fromkeys((*used, *self.pointers)))

    def _apply(self, rewrite: Rewrite) -> None:
        self.instrs = self._rewritten(rewrite)
        used = {register for instr in self.instrs for register in instr.registers()}
        self.temporaries = [register for register in self.temporaries if register in used]

    def _rewritten(self, rewrite: Rewrite) -> list[Instr]:
        return [new for instr in self.instrs if (new := rewrite.get(instr, instr))]

    def _users(self) -> dict[Register, list[Instr]]:
        users = defaultdict(list)
        for instr in self.instrs:
            for register in dict.fromkeys(instr.registers()):
                users[register].append(instr)
        return users

    def _is_unchanged(self, register: Register, first: Instr, last: Instr) -> bool:
        between = self.instrs[self.instrs.index(first) : self.instrs.index(last)]
        return all(each.result is not register for instr in between for each in instr.ops)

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

    def use_accumulators(self) -> None:
        """Keep FP32 sums in the VAU's accumulators, which take a product as they add, every second cycle."""
        users = self._users()
        sums = [
            (total, uses[0])
            for total, uses in users.items()
            if len(uses) == 1 and _adds_to(uses[0], total) and total not in self.temporaries
        ]
        for number, (total, instr) in enumerate(sums[:_ACCUMULATOR_COUNT]):
            (term,) = (x for x in instr.ops[0].sources if x is not total)
            maker = users[term][0]
            is_product = (
                term in self.temporaries
                and len(users[term]) == 2
                and _is_vector_operation(maker, "MUL.F32")
                and all(self._is_unchanged(factor, maker, instr) for factor in maker.ops[0].sources)
            )
            if is_product:
                self._apply({maker: None, instr: self._accumulate("MACP", number, *maker.ops[0].sources)})
            else:
                self._apply({instr: self._accumulate("ACCP", number, term)})
            zeros = Register("v")
            clear = self.target.dialect.clear_vector
            self.start.append(self._accumulate("ACCPZ", number, total))
            self.finish.append(Instr([self.target.op(clear.key, zeros, *clear.rest, writes=WHOLE)]))
            self.finish.append(self._accumulate("ACCPW", number, total, zeros))

    def _accumulate(self, verb: str, number: int, *registers: Register) -> Instr:
        writes = verb.endswith("W")
        op = self.target.op(f"VAU.{verb}.F32", *registers, number, writes=WHOLE if writes else 0)
        if not writes:
            op.operation = replace(op.operation, latency=_ACCUMULATOR_LATENCY)
        return Instr([op], access=Access(True, ACCUMULATORS, number, 1, ACCUMULATORS))

    def convert_in_transfers(self) -> None:
        """Let loads and stores convert between FP16 and FP32, for as long as that shortens the loop."""
        for rewrite in list(self._conversions()):
            demand = demand_on_units(self.instrs)
            converting = demand.pop(frozenset([Unit.CMU]), 0)
            # Each such access steps a pointer of its own, and the counter needs a slot as well.
            accesses = [x for x in self._rewritten(rewrite) if self._needs_own_pointer(x)]
            stepping = demand.get(frozenset([Unit.IAU]), 0) + len(accesses) + 1
            others = [cycles for units, cycles in demand.items() if Unit.CMU not in units]
            if converting > max([stepping, *others]):
                self._apply(rewrite)

    def _conversions(self) -> Iterator[Rewrite]:
        """For each register of FP16 that only passes between memory and conversions, how to do without it."""
        users = self._users()
        for halves in self.temporaries:
            transfers = [x for x in users[halves] if self._moves_part_of(x, halves)]
            converts = [x for x in users[halves] if x not in transfers]
            if not transfers or len(converts) != len(transfers):
                continue
            pairs = [self._fused(*pair) for pair in zip(transfers, converts, strict=True)]
            if all(pairs):
                yield {**dict.fromkeys(converts), **dict(zip(transfers, pairs, strict=True))}

    def _moves_part_of(self, instr: Instr, register: Register) -> bool:
        op = instr.ops[0]
        if not op.is_transfer or op.operands[0] is not register or address_of(op)[0] not in self.pointers:
            return False
        parts = self.target.dialect.vector_parts[self.target.largest_part]
        return op.operation.name[len("LDO.") :] in (part.suffix for part in parts)

    def _fused(self, instr: Instr, conversion: Instr) -> Instr | None:
        transfer = instr.ops[0]
        convert = conversion.ops[0]
        is_load = bool(transfer.writes)
        types = "F16.F32" if is_load else "F32.F16"
        if convert.operation.name != f"CV{self.target.vector_bytes // 4}.{types}":
            return None
        floats = convert.operands[0 if is_load else 1]
        element = convert.lanes[1 if is_load else 0]
        assert isinstance(floats, Register) and element is not None
        part = self.target.dialect.vector_parts[self.target.largest_part][element]
        same_bytes = transfer.operation.name.endswith(part.suffix) and transfer.lanes[0] == part.element
        can_move = floats in self.temporaries if is_load else self._is_unchanged(floats, conversion, instr)
        if not same_bytes or not can_move:
            return None
        key = "LSU.LDC.F16.F32" if is_load else "LSU.STC.F16.F32"
        fused = self.target.op(key, floats, *address_of(transfer), writes=WHOLE if is_load else 0)
        return replace(instr, ops=[fused])

    def _needs_own_pointer(self, instr: Instr) -> bool:
        transfer = instr.ops[0]
        if not transfer.is_transfer:
            return False
        base, offset = address_of(transfer)
        step = self.pointers.get(base, 0)
        return not all(self.target.reaches(transfer.operation, at) for at in (offset, offset + step))

    def give_own_pointers(self) -> None:
        """To the accesses whose offsets do not fit their forms."""
        target = self.target
        written = {each.result for instr in self.instrs for each in instr.ops}
        for instr in list(filter(self._needs_own_pointer, self.instrs)):
            transfer = instr.ops[0]
            base, offset = address_of(transfer)
            pointer = Register("i")
            transfer.operands[1:] = [pointer, 0]
            summed = target.copy(pointer, base, instr.where)
            if offset:
                distance = Register("i")
                self.before.append(Instr(target.load_immediate(distance, offset % (1 << 32)), instr.where))
                summed = Instr([target.op("IAU.ADD", pointer, base, distance, writes=WHOLE)], instr.where)
            if base in written:
                self.instrs.insert(self.instrs.index(instr), summed)
                self.temporaries.append(pointer)
            else:
                self.before.append(summed)
            if base in self.pointers:
                instr.ops.append(self.increment(pointer, self.pointers[base]).ops[0])
        used = {register for instr in self.instrs for register in instr.registers()}
        self.pointers = {pointer: step for pointer, step in self.pointers.items() if pointer in used}

    def increment(self, register: Register, amount: int) -> Instr:
        step = self.target.op("IAU.INCS", register, amount, writes=WHOLE, merges=True)
        return Instr([step], self.instrs[-1].where)


def _only_addresses(block: MachineBlock, register: Register, stepped_at: int) -> bool:
    """Whether nothing but loads and stores use the register, as their base and before its step."""
    return all(
        index < stepped_at and each.is_transfer and each.operands[0] is not register
        for index, instr in enumerate(block.instrs)
        for each in instr.ops
        if register in each.operands and index != stepped_at
    )


def _is_vector_operation(instr: Instr, name: str) -> bool:
    op = instr.ops[0]
    return op.operation.units == (Unit.VAU,) and op.operation.name == name and len(op.sources) == 2


def _adds_to(instr: Instr, total: Register) -> bool:
    op = instr.ops[0]
    return _is_vector_operation(instr, "ADD.F32") and op.result is total and op.sources.count(total) == 1


def _name_temporaries(instrs: list[Instr], needed_later: set[Register]) -> list[Register]:
    """Give a register of its own to each value that does not outlive its iteration."""
    ops = [each for instr in instrs for each in instr.ops]
    last_start = {each.result: each for each in ops if not each.merges}
    names: dict[Register, Register] = {}
    temporaries = []
    for each in ops:
        result = each.result
        each.operands = each.renamed(names).operands
        if result and not each.merges:
            is_kept = result in needed_later and last_start[result] is each
            names[result] = result if is_kept else Register(result.file)
            each.operands[0] = names[result]
            if not is_kept:
                temporaries.append(names[result])
    return temporaries
