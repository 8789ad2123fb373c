"""The values that a loop carries from one iteration to the next, and how many lanes suit it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import dropwhile

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.linear import linear
from blobkit.patches.cc.ir.ssa import I1, Const, Inst, Value, assumes_no_nans, divide_up, made_by
from blobkit.patches.cc.passes.simplification import DIVISIONS
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.vectorize.extremes import Extreme, find_extreme
from blobkit.patches.cc.vectorize.loops import MIRRORED, LoopBody, Unsuitable
from blobkit.patches.cc.vectorize.streams import Stream, Table, bytes_of, element_of

MOST_NUMBERED = 0x7F00  # iterations whose numbers fit signed 16-bit lanes
_IDENTITIES = {
    "add": 0,
    "xor": 0,
    "or": 0,
    "and": -1,
    "mul": 1,
    "fadd": -0.0,
    "fmul": 1,
    "umax": 0,
    "umin": -1,
}
_FLOAT_EXTREMES = {"fmin": math.inf, "minnum": math.inf, "fmax": -math.inf, "maxnum": -math.inf}
_REDUCTIONS = (*_IDENTITIES, *_FLOAT_EXTREMES, "smin", "smax")
_FREE = ("bitcast", "phi")
_MOVES = ("trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp", "fmin", "fmax")
_ONE_LANE_AT_A_TIME = (*DIVISIONS, "fdiv", "top_bit")


def identity(op: str, update: Value) -> Const:
    """What the lanes of a reduction start from."""
    assert isinstance(update, Inst)
    if op in ("minnum", "maxnum") and not assumes_no_nans(update):
        return ssa.constant(update.type, math.nan)
    lowest = ssa.sign_bit(update.type.bits)
    return ssa.constant(
        update.type, {**_IDENTITIES, **_FLOAT_EXTREMES, "smax": lowest, "smin": lowest - 1}[op]
    )


class Plan:
    """`needed` must be computed for its own sake. Of that, `serial` follows a recurrence lane by lane.

    Without `in_lanes`, it is the plan for a twin of one lane, in which every recurrence is serial.
    """

    def __init__(
        self, body: LoopBody, streams: list[Stream], live_out: Iterable[Value], target: Target, in_lanes: bool
    ) -> None:
        self.target = target
        self.body = body
        self.stream_of = {
            access: stream for stream in streams if not isinstance(stream, Table) for access in stream.offsets
        }
        self.reductions: dict[Inst, str] = {}
        self.extremes: list[Extreme] = []
        # Compares of a counter with a bound that are done in 16 bits, as the counter, predicate and bound.
        self.thresholds: dict[Inst, tuple[Value, str, Value]] = {}
        self._results = [value for value in live_out if not body.is_affine(value)]
        self.needed = self._needed()
        self._users: defaultdict[Value, list[Inst | None]] = defaultdict(list)
        for inst in (x for x in (*body.phis, *body.insts) if x in self.needed):
            for arg in inst.args:
                self._users[arg].append(inst)
        for value in (*self._results, *body.rare):
            self._users[value].append(None)
        if in_lanes:
            self._find_parallel_recurrences()
        self.serial = self._following(self._serial_phis())

    def _find_parallel_recurrences(self) -> None:
        for phi in self._serial_phis():
            if extreme := find_extreme(self.body, phi, self._users):
                self.extremes.append(extreme)
            elif op := self._reduction(phi):
                self.reductions[phi] = op
        # What they take from a recurrence comes lane by lane, so they cannot keep a value for each.
        serial = self._following(self._serial_phis())
        self.reductions = {phi: op for phi, op in self.reductions.items() if phi.args[1] not in serial}
        self.extremes = [extreme for extreme in self.extremes if extreme.term not in serial]
        self.needed = self._needed()

    def _extreme_phis(self) -> list[Inst]:
        return [phi for extreme in self.extremes for phi in (extreme.phi, *extreme.followers)]

    def _serial_phis(self) -> list[Inst]:
        others = {*self.body.steps, *self.reductions, *self._extreme_phis()}
        return [phi for phi in self.body.phis if phi not in others]

    def find_thresholds(self) -> None:
        """Narrowing a mask from 32-bit counters would cost more than choosing the 16-bit values does."""
        body = self.body
        for test in (x for x in body.insts if x.op == "icmp" and x in self.needed and x not in self.serial):
            counter, bound = test.args
            predicate = test.detail
            if bound in body.varying:
                counter, bound = bound, counter
                predicate = predicate[:-2] + MIRRORED[predicate[-2:]]
            is_threshold = counter in body.affine and bound not in body.varying
            if is_threshold and self._guards_halves(test) and ssa.number_of(body.stride(counter)) == 1:
                self.thresholds[test] = (counter, predicate, bound)
        self.needed = self._needed()

    def _guards_halves(self, test: Inst) -> bool:
        return any(
            user
            and (user.type.bits == 16 or (user.type == I1 and user.op != "phi" and self._guards_halves(user)))
            for user in self._users[test]
        )

    def is_contiguous(self, access: Inst) -> bool:
        stream = self.stream_of.get(access)
        return (
            stream is not None
            and stream.step == bytes_of(access)
            and element_of(access).bits == 8 * stream.step
        )

    def is_packed(self, access: Inst) -> bool:
        """Whether it is a field of words that move whole, as `x[2 * i]` and `x[2 * i + 1]` in FP16 are."""
        stream = self.stream_of.get(access)
        if not stream or stream.step not in (2, 4) or stream.step != len(stream.window):
            return False
        fields = [x for x in stream.offsets if x.op == access.op]
        covered = sorted(stream.offsets[x] + k for x in fields for k in range(bytes_of(x)))
        is_plain = all(element_of(x).bits == 8 * bytes_of(x) < 8 * stream.step for x in fields)
        if access.op == "load":
            return is_plain
        # The stores become one, at the place of the last.
        accesses = [x for x in self.body.insts if x.op in ("load", "store")]
        between = accesses[accesses.index(fields[0]) : accesses.index(fields[-1]) + 1]
        groups = [
            self.stream_of[x].group if x in self.stream_of else None for x in between if x not in fields
        ]
        return is_plain and covered == list(stream.window) and stream.group not in groups

    def may_stand_still(self, load: Inst) -> bool:
        """Whether it is either contiguous or always of one element, as an operand that may broadcast is."""
        stream = self.stream_of.get(load)
        form = linear(stream.stride) if stream and load.op == "load" and load.type.bits >= 8 else {}
        if len(form) != 1 or None in form:
            return False
        ((term, factor),) = form.items()
        choice = term and made_by(term, "select")
        steps = {ssa.number_of(arg) for arg in choice.args[1:]} if choice else set()
        return steps == {0, bytes_of(load) / factor}

    def loads_bytes_as_halves(self, width: int) -> bool:
        return 2 * width % self.target.vector_bytes == 0 and self.target.has_form("LSU.LDC.U8.F16", "vi")

    @property
    def only_searches(self) -> bool:
        """Whether all that it does is to find extremes among loaded values, which it can cheaply do twice."""
        return not self.reductions and all(made_by(x, "load", "fpext", "fabs") for x in self.needed)

    @property
    def can_mask(self) -> bool:
        """Whether a round can run with lanes switched off. They still compute, perhaps on old values."""
        ops = [inst for inst in self.body.insts if inst in self.needed]
        after_store = dropwhile(lambda inst: inst.op != "store", ops)
        reloads = any(inst.op == "load" for inst in after_store)
        may_fault = any(x.op in DIVISIONS or (x.op == "load" and x not in self.stream_of) for x in ops)
        return not self.serial and not (reloads and may_fault)

    def _following(self, phis: Iterable[Inst]) -> set[Value]:
        """The phis, and all that one iteration computes from them."""
        found: set[Value] = set(phis)
        for inst in self.body.insts:
            if inst in self.needed and not found.isdisjoint(inst.args):
                found.add(inst)
        return found

    def _needed(self) -> set[Value]:
        body = self.body
        replaced = self._extreme_phis()
        updates = {phi.args[1] for phi in replaced}
        pending = [
            *(x for x in (*self._results, *body.rare) if x not in updates),
            *(x for x in body.insts if x.op == "store"),
            *(x for x in body.phis if x not in body.steps and x not in replaced),
            *(extreme.term for extreme in self.extremes),
        ]
        needed: set[Value] = set()
        while pending:
            value = pending.pop()
            if isinstance(value, Inst) and value in body.varying and value not in needed:
                needed.add(value)
                if value in self.stream_of:  # its stream gives the address
                    pending += value.args[:-1]
                elif value not in body.steps and value not in self.thresholds:
                    pending += value.args
        return needed

    def _reduction(self, phi: Inst) -> str | None:
        """The operation, if the phi only accumulates with one whose order does not matter."""
        link = phi
        ops = set()
        while link is not phi.args[1]:
            users = self._users[link]
            user = users[0] if len(users) == 1 else None
            if user is None or user.op == "phi":
                return None
            if user.op in ("fadd", "fsub", "fmul") and user.flags.isdisjoint(("fast", "reassoc")):
                return None
            ops.add(user.op.replace("sub", "add") if user.args[0] is link else user.op)
            link = user
        only_carried = all(user in (phi, None) for user in self._users[link])
        op = ops.pop() if len(ops) == 1 and only_carried and phi.type != I1 else None
        return op if op in _REDUCTIONS else None

    def check_vectorisable(self) -> None:
        if any(x.type.members for inst in self.needed if isinstance(inst, Inst) for x in (inst, *inst.args)):
            raise Unsuitable("")  # it has vectors already
        serial_access = any(isinstance(x, Inst) and x.op in ("load", "store") for x in self.serial)
        if serial_access or not self.serial.isdisjoint(self.body.rare):
            raise Unsuitable("what it stores or loads depends on the previous iteration")

    def widths(self) -> list[int]:
        """From 128 bits of 32-bit lanes to a register of its narrowest values, or two of 32-bit ones."""
        has_bytes = any(isinstance(x, Inst) and x.type.bits == 8 for x in self.needed)
        most = self.target.vector_bytes // (1 if has_bytes else 2)
        return [width for width in (4, 8, 16, 32, 64) if width <= most]

    def fits_a_register(self, width: int) -> bool:
        return all(width * value.type.bits <= self.target.vector_bits for value in self.needed)

    def cycles(self, width: int) -> float:
        """A rough count for one round, from the busiest kind of unit or the slowest recurrence."""
        load = Counter[str]()
        for inst in self.needed:
            if isinstance(inst, Inst) and inst.op not in _FREE:
                load.update(self._work(inst, width))
        waits = [
            3 if op.startswith("f") and phi.type != ssa.F32 else 2 for phi, op in self.reductions.items()
        ]
        for extreme in self.extremes:
            load["compare"] += 2 * self.target.registers_for(width * extreme.term.type.bits)
            waits.append(3 if extreme.is_placed else 2)
        moves = math.ceil((load["move"] + load["compare"]) / 2.5)
        return max(load["arithmetic"], load["integer"], load["compare"], moves, 1, *waits)

    def _is_accumulated(self, product: Inst) -> bool:
        sums = [phi.args[1] for phi, op in self.reductions.items() if op == "fadd"]
        return all(user in sums for user in self._users[product])

    def _access_work(self, access: Inst, width: int) -> dict[str, int]:
        stream = self.stream_of.get(access)
        bits = element_of(access).bits
        if stream and stream.step == 0:
            return {}
        if width > 1 and (self.is_contiguous(access) or self.may_stand_still(access)) and bits <= 32:
            return {"move": divide_up(width * bits, 8 * self.target.largest_part)}
        if width > 1 and stream and self.is_packed(access):
            registers = self.target.registers_for(width * 8 * len(stream.window))
            return dict.fromkeys(("move", "compare", "arithmetic"), registers)
        moves_a_lane = 1
        if width > 1:  # into or out of the vector
            moves_a_lane += 1
        if not stream:  # its address
            moves_a_lane += 1
        return {"move": width * moves_a_lane}

    def _work(self, inst: Inst, width: int) -> dict[str, int]:
        if inst.op in ("load", "store"):
            return self._access_work(inst, width)
        values = [inst, *inst.args]
        bits = max(value.type.bits for value in values)
        registers = self.target.registers_for(width * max(bits, 8))
        if inst.op == "fmul" and inst.type == ssa.F32 and self._is_accumulated(inst):
            return {}
        if inst in self.thresholds:
            return dict.fromkeys(("compare", "arithmetic"), self.target.registers_for(16 * width))
        if inst.op == "uitofp" and inst.args[0].type.bits == 8 and not self.loads_bytes_as_halves(width):
            return {"compare": 3 * registers}
        if width == 1 or inst in self.serial or inst.op in _ONE_LANE_AT_A_TIME or bits not in (1, 8, 16, 32):
            unit = "arithmetic" if inst.type.kind == "float" else "integer"
            if "cmp" in inst.op:
                unit = "compare"
            operands = sum(not isinstance(value, Const) and value not in self.serial for value in values)
            lane_moves = width * operands if width > 1 else 0
            return {unit: width * divide_up(bits, 32), "move": lane_moves}
        if "cmp" in inst.op or inst.op in _MOVES:
            return {"compare": registers}
        return {"arithmetic": registers}
