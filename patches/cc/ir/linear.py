"""Integer values as sums of multiples of other values, whichever way the source spelled them."""

from __future__ import annotations

from dataclasses import replace

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import I32, Const, Symbol, Value, Writer, made_by

# A sum of multiples of values, modulo 2**32. The key None holds the constant.
Linear = dict[Value | None, int]

_LINEAR_DEPTH = 12


def linear(value: Value, depth: int = _LINEAR_DEPTH) -> Linear:
    if isinstance(value, Const):
        return {None: ssa.signed(value.bits)}
    if isinstance(value, Symbol):
        return {replace(value, offset=0): 1, None: value.offset}
    if depth and (inverse := made_by(value, "xor")) and ssa.number_of(inverse.args[1]) == -1:
        return combined({None: -1}, linear(inverse.args[0], depth - 1), -1)
    inst = made_by(value, "add", "sub", "mul", "shl", "or") if depth else None
    if inst and (inst.op in ("add", "sub") or (inst.op == "or" and "disjoint" in inst.flags)):
        first, second = (linear(arg, depth - 1) for arg in inst.args)
        return combined(first, second, -1 if inst.op == "sub" else 1)
    if inst and inst.op != "or" and isinstance(factor := inst.args[1], Const):
        scale = factor.bits if inst.op == "mul" else 1 << (factor.bits % 32)
        return combined({}, linear(inst.args[0], depth - 1), scale)
    return {value: 1}


def combined(first: Linear, second: Linear, factor: int) -> Linear:
    terms = (
        (key, ssa.signed(first.get(key, 0) + factor * second.get(key, 0))) for key in {**first, **second}
    )
    return {key: coefficient for key, coefficient in terms if coefficient}


def evaluate(w: Writer, form: Linear) -> Value:
    total: Value | None = None
    for term, factor in sorted(form.items(), key=lambda item: item[1] < 0):
        if term is not None and total is None:
            total = term if factor == 1 else w.op("mul", term, factor)
        elif term is not None and total is not None:
            total = w.op("add" if factor > 0 else "sub", total, w.op("mul", term, abs(factor)))
    offset = ssa.constant(I32, form.get(None, 0))
    if total is None:
        return offset
    return w.op("add", total, offset) if offset.bits else total
