"""What -ffast-math allows: MIN and MAX, and FP16 approximations where the result is FP16 anyway.

An approximation is chosen only where FP16 cannot overflow: tanh and sigmoid always qualify, and exp, log and
sqrt do when bounds on their arguments, or the use of their results, show it.
"""

from __future__ import annotations

import math
from collections import defaultdict

from blobkit.patches.cc.front.program import runtime_symbol
from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import F16, F32, Function, Inst, Symbol, Value, Writer, made_by, number_of

Bounds = tuple[float, float]

_UNBOUNDED = (-math.inf, math.inf)
_HALF_NORMAL, _HALF_MAX = 2.0**-14, 65504.0
_FUNCTIONS = ("exp", "log", "tanh", "sqrt")
_ARITHMETIC = frozenset(
    (
        *_FUNCTIONS,
        "fadd",
        "fsub",
        "fmul",
        "fdiv",
        "fneg",
        "fabs",
        "copysign",
        "minnum",
        "maxnum",
        "select",
        "phi",
    )
)
_BOUNDS_DEPTH = 6


def as_min_max(inst: Inst) -> Inst:
    """A select of the smaller or larger of two floats as one operation. Right only if neither is a NaN."""
    test = made_by(inst.args[0], "fcmp") if inst.op == "select" and inst.type.scalar in (F16, F32) else None
    if test and test.detail[1:] in ("lt", "le", "gt", "ge") and inst.args[1:] in (test.args, test.args[::-1]):
        smaller = (test.detail[1] == "l") == (inst.args[1:] == test.args)
        inst.op = "fmin" if smaller else "fmax"
        inst.args = inst.args[1:]
    return inst


def use_min_max(function: Function) -> None:
    for inst in function.instructions():
        as_min_max(inst)


def use_approximations(function: Function) -> None:
    users: defaultdict[Value, list[Inst]] = defaultdict(list)
    for inst in function.instructions():
        for arg in inst.args:
            users[arg].append(inst)
    rewriter = _Rewriter(users)
    coarse = rewriter.only_half_precision_matters(function)
    for block in function.blocks:
        old = block.insts
        block.insts = []
        for inst in old:
            block.insts.append(inst)
            if inst in coarse and (result := rewriter.rewrite(Writer(block.insts, inst.where), inst)):
                block.insts.remove(inst)
                rewriter.replacements[inst] = result
    function.substitute(rewriter.replacements)
    round_trips = {
        inst: wide.args[0]
        for inst in function.instructions()
        if inst.op == "fptrunc"
        and (wide := made_by(inst.args[0], "fpext"))
        and wide.args[0].type == inst.type
    }
    function.substitute(round_trips)


def _bounds(value: Value, depth: int = _BOUNDS_DEPTH) -> Bounds:
    if (number := number_of(value)) is not None:
        return number, number
    if (
        not isinstance(value, Inst)
        or not depth
        or value.op not in (*_ARITHMETIC, "fpext")
        or value.op == "phi"
    ):
        return (-_HALF_MAX, _HALF_MAX) if value.type.scalar == F16 else _UNBOUNDED
    first = value.args[1] if value.op == "select" else value.args[0]
    low, high = _bounds(first, depth - 1)
    other_low, other_high = _bounds(value.args[-1], depth - 1)
    products = [x * y for x in (low, high) for y in (other_low, other_high)]
    known: dict[str, Bounds] = {
        "fpext": (low, high),
        "fneg": (-high, -low),
        "fabs": (max(low, -high, 0), max(high, -low)),
        "fadd": (low + other_low, high + other_high),
        "fsub": (low - other_high, high - other_low),
        "fmul": _UNBOUNDED if any(map(math.isnan, products)) else (min(products), max(products)),
        "minnum": (min(low, other_low), min(high, other_high)),
        "maxnum": (max(low, other_low), max(high, other_high)),
        "select": (min(low, other_low), max(high, other_high)),
        "exp": (0, math.exp(high) if high < 700 else math.inf),
        "tanh": (-1, 1),
    }
    return known.get(value.op, _UNBOUNDED)


def _one_plus_exp(value: Value) -> Value | None:
    """t, if the value is 1 + exp(t)."""
    total = made_by(_unwidened(value), "fadd")
    if not total or number_of(total.args[1]) != 1:
        return None
    term = _unwidened(total.args[0])
    if narrowed := made_by(term, "fptrunc"):
        term = narrowed.args[0]
    power = made_by(term, "exp")
    return power.args[0] if power else None


def _coarse_function(inst: Inst) -> str | None:
    if (
        inst.op in ("sin", "cos")
        and not inst.type.members
        and max(map(abs, _bounds(inst.args[0]))) <= _HALF_MAX
    ):
        return "__coarse_" + inst.op
    is_erf = inst.op == "call" and inst.args[0] == Symbol(runtime_symbol("erff"))
    return "__coarse_erf" if is_erf and [x.type for x in inst.args[1:]] == [F32] else None


def _unwidened(value: Value) -> Value:
    return wide.args[0] if (wide := made_by(value, "fpext")) else value


def _exactly_half(w: Writer, value: Value) -> Value | None:
    if (sign := made_by(value, "fneg", "fabs")) and (inner := _exactly_half(w, sign.args[0])):
        return w.op(sign.op, inner)
    return _unwidened(value) if _unwidened(value).type.scalar == F16 else None


class _Rewriter:
    def __init__(self, users: defaultdict[Value, list[Inst]]) -> None:
        self.replacements: dict[Inst, Value] = {}
        self._users = users

    def only_half_precision_matters(self, function: Function) -> set[Inst]:
        """The float results that reach nothing but FP16 values."""
        coarse = {inst for inst in function.instructions() if inst.type.scalar in (F16, F32)}

        def tolerates(user: Inst) -> bool:
            return user.type.scalar == F16 or (user in coarse and user.op in _ARITHMETIC)

        pending = list(coarse)
        while pending:
            inst = pending.pop()
            if inst in coarse and inst.type.scalar == F32 and not all(map(tolerates, self._users[inst])):
                coarse.remove(inst)
                pending += [arg for arg in inst.args if isinstance(arg, Inst)]
        return coarse

    def _half(self, w: Writer, value: Value) -> Value:
        value = ssa.resolve(value, self.replacements)
        return _exactly_half(w, value) or w.emit("fptrunc", value.type.like(F16), value)

    def rewrite(self, w: Writer, inst: Inst) -> Value | None:
        if inst.op == "fdiv" and (power := _one_plus_exp(inst.args[1])):
            half = self._half(w, power)
            negated = made_by(half, "fneg")
            sigmoid = w.op("half.sigmoid", negated.args[0] if negated else w.op("fneg", half))
            wide = w.cast("fpext", sigmoid, inst.type)
            return wide if number_of(inst.args[0]) == 1 else w.op("fmul", wide, inst.args[0])
        if name := _coarse_function(inst):
            argument = w.cast("fpext", ssa.resolve(inst.args[-1], self.replacements), F32)
            return w.cast("fptrunc", w.emit("call", F32, Symbol(runtime_symbol(name)), argument), inst.type)
        if inst.op not in _FUNCTIONS or not self._is_in_range(w, inst):
            return None
        return w.cast("fpext", w.op("half." + inst.op, self._half(w, inst.args[0])), inst.type)

    def _is_in_range(self, w: Writer, inst: Inst) -> bool:
        low, high = _bounds(inst.args[0])
        if inst.op == "tanh" or inst.type.scalar == F16:
            return True
        if inst.op != "exp":
            return _exactly_half(w, inst.args[0]) is not None or (low >= _HALF_NORMAL and high <= _HALF_MAX)
        users = self._users[inst]
        # Beside a constant of some size, a result that underflows is not missed.
        offsets = [
            user.op in ("fadd", "fsub") and any(abs(number_of(x) or 0) >= 0.125 for x in user.args)
            for user in users
        ]
        return all(user.op == "fptrunc" for user in users) or (high < math.log(_HALF_MAX) and all(offsets))
