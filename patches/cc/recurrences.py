"""The values that a loop carries from one iteration to the next, and how many lanes suit it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from blobkit.patches.cc.ir import I1, Const, Inst, Value
from blobkit.patches.cc.loops import LoopBody, Unsuitable
from blobkit.patches.cc.shapes import register_count
from blobkit.patches.cc.simplification import DIVISIONS
from blobkit.patches.cc.streams import Stream, Table, address_of, bytes_of

# What the other lanes of a reduction start from. None: the first value again, which changes nothing.
IDENTITIES: dict[str, float | None] = {"add": 0, "xor": 0, "mul": 1, "fadd": -0.0, "fmul": 1} | dict.fromkeys(
    ("and", "or", "smin", "smax", "umin", "umax", "minnum", "maxnum", "fmin", "fmax")
)
_FREE = ("bitcast", "phi")
_MOVES = ("trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp", "fmin", "fmax")
_ONE_LANE_AT_A_TIME = (*DIVISIONS, "fdiv", "top_bit")


class Plan:
    """`needed` must be computed for its own sake. Of that, `serial` follows a recurrence lane by lane."""

    def __init__(self, body: LoopBody, streams: list[Stream], live_out: Iterable[Value]) -> None:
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
                pending += (
                    [] if value in body.steps else value.args[: -1 if value in self.stream_of else None]
                )
        return needed

    def _reduction(self, phi: Inst) -> str | None:
        """The operation, if the phi only accumulates with one whose order does not matter."""
        link, ops = phi, set()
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
        if any(isinstance(x, Inst) and x.op in ("load", "store") for x in self.serial) or self.serial & {
            *self.body.rare
        }:
            raise Unsuitable("what it stores or loads depends on the previous iteration")

    def best_width(self) -> int:
        best, best_cost = 1, self._cycles(1)
        for width in (4, 8, 16):
            if (cost := self._cycles(width) / width) < 0.85 * best_cost:
                best, best_cost = width, cost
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
        registers = register_count(width * max(bits, 8))
        if inst.op in ("load", "store"):
            stream = self.stream_of.get(inst)
            if width > 1 and stream and stream.step == bytes_of(inst) and bits <= 32:
                return {"move": -(-width * bits // 64)}
            return {"move": width * (1 + (width > 1) + (not stream))}
        if width == 1 or inst in self.serial or inst.op in _ONE_LANE_AT_A_TIME or bits not in (1, 8, 16, 32):
            unit = "compare" if "cmp" in inst.op else "arithmetic" if inst.type.kind == "float" else "integer"
            operands = sum(not isinstance(value, Const) and value not in self.serial for value in values)
            return {unit: width * -(-bits // 32), "move": width * operands * (width > 1)}
        if "cmp" in inst.op or inst.op in _MOVES:
            return {"compare": registers}
        return {"arithmetic": registers}
