"""The values that a loop carries from one iteration to the next, and how many lanes suit it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from blobkit.patches.cc.ir.ssa import I1, Const, Inst, Value, divide_up
from blobkit.patches.cc.passes.simplification import DIVISIONS
from blobkit.patches.cc.target.description import PART_BYTES, Target
from blobkit.patches.cc.vectorize.loops import LoopBody, Unsuitable
from blobkit.patches.cc.vectorize.streams import Stream, Table, address_of, bytes_of

# What the other lanes of a reduction start from. None: the first value again, which changes nothing.
IDENTITIES: dict[str, float | None] = {"add": 0, "xor": 0, "mul": 1, "fadd": -0.0, "fmul": 1} | dict.fromkeys(
    ("and", "or", "smin", "smax", "umin", "umax", "minnum", "maxnum", "fmin", "fmax")
)
_FREE = ("bitcast", "phi")
_MOVES = ("trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp", "fmin", "fmax")
_ONE_LANE_AT_A_TIME = (*DIVISIONS, "fdiv", "top_bit")


class Plan:
    """`needed` must be computed for its own sake. Of that, `serial` follows a recurrence lane by lane."""

    def __init__(
        self, body: LoopBody, streams: list[Stream], live_out: Iterable[Value], target: Target
    ) -> None:
        self.target = target
        self.body = body
        self.stream_of = {
            access: stream for stream in streams if not isinstance(stream, Table) for access in stream.offsets
        }
        results = [value for value in live_out if not body.is_affine(value)]
        self.needed = self._needed([*results, *body.rare])
        self._users: defaultdict[Value, list[Inst | None]] = defaultdict(list)
        for inst in (x for x in (*body.phis, *body.insts) if x in self.needed):
            for arg in inst.args:
                self._users[arg].append(inst)
        for value in (*results, *body.rare):
            self._users[value].append(None)
        carried = [phi for phi in body.phis if phi not in body.steps]
        self.reductions = {phi: op for phi in carried if (op := self._reduction(phi))}
        self.serial = self._following(phi for phi in carried if phi not in self.reductions)
        # What a reduction takes from a recurrence comes lane by lane, so it cannot keep a sum for each.
        self.reductions = {phi: op for phi, op in self.reductions.items() if phi.args[1] not in self.serial}
        self.serial = self._following(phi for phi in carried if phi not in self.reductions)

    def _following(self, phis: Iterable[Inst]) -> set[Value]:
        """The phis, and all that one iteration computes from them."""
        found: set[Value] = set(phis)
        for inst in self.body.insts:
            if inst in self.needed and not found.isdisjoint(inst.args):
                found.add(inst)
        return found

    def _needed(self, results: list[Value]) -> set[Value]:
        body = self.body
        pending = [
            *results,
            *(x for x in body.insts if x.op == "store"),
            *(x for x in body.phis if x not in body.steps),
        ]
        needed: set[Value] = set()
        while pending:
            value = pending.pop()
            if isinstance(value, Inst) and value in body.varying and value not in needed:
                needed.add(value)
                if value in self.stream_of:  # its stream gives the address
                    pending += value.args[:-1]
                elif value not in body.steps:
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
        return op if op in IDENTITIES else None

    def check_vectorisable(self) -> None:
        if any(x.type.members for inst in self.needed if isinstance(inst, Inst) for x in (inst, *inst.args)):
            raise Unsuitable("")  # it has vectors already
        serial_access = any(isinstance(x, Inst) and x.op in ("load", "store") for x in self.serial)
        if serial_access or not self.serial.isdisjoint(self.body.rare):
            raise Unsuitable("what it stores or loads depends on the previous iteration")

    def best_width(self) -> int:
        best = 1
        best_cost = self._cycles(1)
        for lane_bytes in (4, 2, 1):
            width = self.target.vector_bytes // lane_bytes
            if (cost := self._cycles(width) / width) < 0.85 * best_cost:
                best = width
                best_cost = cost
        return best

    def _cycles(self, width: int) -> float:
        """A rough count for one iteration, from the busiest kind of unit."""
        load = Counter[str]()
        for inst in self.needed:
            if isinstance(inst, Inst) and inst.op not in _FREE:
                load.update(self._work(inst, width))
        moves = (load["move"] + load["compare"]) / 2.5
        return max(load["arithmetic"], load["integer"], load["compare"], moves, 1)

    def _work(self, inst: Inst, width: int) -> dict[str, int]:
        values = [
            x for x in (inst, *inst.args) if inst.op not in ("load", "store") or x is not address_of(inst)
        ]
        bits = max(value.type.bits for value in values)
        registers = self.target.registers_for(width * max(bits, 8))
        if inst.op in ("load", "store"):
            stream = self.stream_of.get(inst)
            if width > 1 and stream and stream.step == bytes_of(inst) and bits <= 32:
                return {"move": divide_up(width * bits, 8 * PART_BYTES)}
            moves_a_lane = 1
            if width > 1:  # into or out of the vector
                moves_a_lane += 1
            if not stream:  # its address
                moves_a_lane += 1
            return {"move": width * moves_a_lane}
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
