"""MIN and MAX for compares and selects, which -ffast-math allows because it rules out NaN."""

from __future__ import annotations

from blobkit.patches.cc.ir.ssa import F16, F32, Function, Inst, made_by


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
