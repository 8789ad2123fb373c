"""FP32 sums over a loop whose relative error stays just that in the FP16 results that they reach."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import F16, F32, Block, Function, Inst, Value, made_by, number_of

Users = Mapping[Value, list[Inst]]


class Sum(NamedTuple):
    """`step` adds a term to `carried` in each iteration of `loop`, which starts from zero."""

    loop: Block
    carried: Inst
    step: Inst

    @property
    def position(self) -> int:
        """Of the term among the step's operands."""
        return 1 - self.step.args.index(self.carried)


def sums_of(function: Function, users: Users) -> Iterator[Sum]:
    for block in function.blocks:
        for phi in block.phis if block in block.successors else ():
            step = made_by(ssa.incoming(phi, block), "fadd")
            starts_at_zero = all(arg is step or number_of(arg) == 0 for arg in phi.args)
            if step and phi.type == F32 and starts_at_zero and users[phi] == [step]:
                yield Sum(block, phi, step)


def only_scales_halves(total: Sum, users: Users) -> bool:
    """Whether it is only a factor or a divisor of FP16 results, or its logarithm a term of them."""
    scaled: set[Value] = {total.step}
    shifted: set[Value] = set()
    pending: list[Value] = [total.step]
    while pending:
        value = pending.pop()
        for user in users[value]:
            if user is total.carried or (user.op == "fptrunc" and user.type == F16):
                continue
            if user in total.loop.insts:
                return False
            if value in shifted:
                group = shifted if user.op in ("fadd", "fsub", "fneg", "phi") else None
            elif user.op == "log":
                group = shifted
            else:
                adds_epsilon = (
                    user.op == "fadd" and value is total.step and (number_of(user.args[1]) or 0) > 0
                )
                group = scaled if adds_epsilon or user.op in ("fmul", "fdiv", "fneg", "sqrt", "phi") else None
            if group is None:
                return False
            if user in scaled or user in shifted:  # it would count twice
                return False
            group.add(user)
            pending.append(user)
    return True
