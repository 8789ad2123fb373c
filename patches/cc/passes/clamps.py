"""A MAX with zero and a MIN become one clamp, which is one slot of the CMU and leaves the flags alone."""

from __future__ import annotations

from blobkit.patches.cc.ir.ssa import Function, made_by, number_of


def use_clamps(function: Function) -> None:
    for outer in function.instructions():
        if outer.op not in ("fmin", "fmax") or outer.type.kind != "vector":
            continue
        inner = made_by(outer.args[0], "fmax" if outer.op == "fmin" else "fmin")
        if inner:
            floor, ceiling = (inner, outer) if outer.op == "fmin" else (outer, inner)
            if number_of(floor.args[1]) == 0 and (number_of(ceiling.args[1]) or 0) > 0:
                outer.op = "clamp0"
                outer.args = [inner.args[0], ceiling.args[1]]
