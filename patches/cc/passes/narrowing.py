"""Keeps in FP16 the `float` values that only choose among FP16 ones, such as a running maximum.

That changes no result, and a vector then holds twice the lanes.
"""

from __future__ import annotations

from dataclasses import replace

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import F16, F32, Function, Inst, Value, made_by, number_of

_MAXIMA = ("maxnum", "fmax")
_MINIMA = ("minnum", "fmin")
_CHOICES = ("phi", "select", "fneg", "fabs", *_MAXIMA, *_MINIMA)


def _floats(inst: Inst) -> list[Value]:
    return inst.args[1:] if inst.op == "select" else inst.args


def _as_half(value: Value) -> Value | None:
    if wide := made_by(value, "fpext"):
        return wide.args[0]
    number = number_of(value)
    if number is None or 0 < abs(number) < ssa.HALF_LEAST:  # a subnormal would be flushed
        return None
    half = ssa.constant(value.type.like(F16), number)
    return half if number_of(half) == number else None


def start_searches_in_range(function: Function) -> None:
    """A search among FP16 values that starts from -FLT_MAX or -1e30 may start from -65504.

    That differs only if every value is infinite, so it takes -ffast-math.
    """
    users: dict[Value, list[Inst]] = {}
    for inst in function.instructions():
        for arg in inst.args:
            users.setdefault(arg, []).append(inst)
    for phi in function.instructions():
        steps = users.get(phi, []) if phi.op == "phi" and phi.type == F32 else []
        if len(steps) != 1 or steps[0].op not in (*_MAXIMA, *_MINIMA):
            continue
        if not any(made_by(arg, "fpext") for arg in steps[0].args):
            continue
        edge = -ssa.HALF_MAX if steps[0].op in _MAXIMA else ssa.HALF_MAX
        for index, arg in enumerate(phi.args):
            if 1 < (number_of(arg) or 0) / edge < float("inf"):
                phi.args[index] = ssa.constant(F32, edge)


def _choices_among_halves(function: Function) -> list[Inst]:
    candidates = [x for x in function.instructions() if x.op in _CHOICES and x.type.scalar == F32]
    while True:
        members: set[Value] = set(candidates)
        kept = [x for x in candidates if all(arg in members or _as_half(arg) for arg in _floats(x))]
        if len(kept) == len(candidates):
            break
        candidates = kept
    # A choice among constants alone is better made in the type in which it is used.
    widened: set[Value] = {arg for x in candidates for arg in x.args if made_by(arg, "fpext")}
    while fresh := [x for x in candidates if x not in widened and not widened.isdisjoint(x.args)]:
        widened.update(fresh)
    needed = [x for x in candidates if x in widened]
    for inst in needed:
        needed += [x for x in inst.args if isinstance(x, Inst) and x in members and x not in needed]
    return needed


def narrow_choices(function: Function) -> None:
    twins = {
        inst: replace(inst, type=inst.type.like(F16), blocks=list(inst.blocks))
        for inst in _choices_among_halves(function)
    }
    for inst, twin in twins.items():  # the original becomes the twin's widening
        inst.op = "fpext"
        inst.args = [twin]
        inst.blocks = []
    for twin in twins.values():
        twin.args = [(_as_half(x) or x) if x.type.scalar == F32 else x for x in twin.args]
    round_trips: dict[Inst, Value] = {}
    for block in function.blocks:
        insts = [x for inst in block.insts for x in ((twins[inst], inst) if inst in twins else (inst,))]
        block.insts = sorted(insts, key=lambda inst: inst.op != "phi")
        for inst in block.insts:
            if inst.op not in ("fcmp", "fptrunc") or inst.args[0].type.scalar != F32:
                continue
            halves = [half for arg in inst.args if (half := _as_half(arg))]
            if len(halves) == len(inst.args) and inst.op == "fcmp":
                inst.args = halves
            elif len(halves) == len(inst.args) and inst.args[0] in twins:
                round_trips[inst] = halves[0]
    function.substitute(round_trips)
