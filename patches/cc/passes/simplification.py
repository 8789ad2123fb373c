"""Clean-ups of the SSA form, and turning short branches into selects: a branch costs eight cycles."""

from __future__ import annotations

from collections.abc import Callable, Container

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.flow import Flow
from blobkit.patches.cc.ir.ssa import Block, Function, Inst, Value, Writer, has_effect

DIVISIONS = ("udiv", "sdiv", "urem", "srem")
SHORT_BRANCH = 10  # instructions that are cheaper to run than to jump over
_LARGEST_GUARDED_LOAD = 4  # bytes

# The size of a called function that may run whether or not it is needed, or None.
CallCost = Callable[[Inst], "int | None"]


def remove_unused(function: Function, pure_calls: Container[Inst] = ()) -> None:
    pending = [inst for inst in function.instructions() if has_effect(inst) and inst not in pure_calls]
    used = set(pending)
    while pending:
        for arg in pending.pop().args:
            if isinstance(arg, Inst) and arg not in used:
                used.add(arg)
                pending.append(arg)
    for block in function.blocks:
        block.insts = [inst for inst in block.insts if inst in used]


def is_speculable(inst: Inst) -> bool:
    """Whether it may run where the source would have skipped it."""
    if inst.op in DIVISIONS:
        return ssa.number_of(inst.args[1]) not in (None, 0, -1)
    if inst.op == "load" and "safe" in inst.flags:
        return True
    return not has_effect(inst) and inst.op not in ("load", "load_bytes", "lookup", "phi")


def is_decoy(value: Value) -> bool:
    return isinstance(value, Inst) and "decoy" in value.flags


def is_into_operands(address: Value) -> bool:
    return all(ssa.is_operand_address(origin) or is_decoy(origin) for origin in ssa.origins_of(address))


def _can_guard(inst: Inst) -> bool:
    if inst.op == "lookup":
        return True
    if inst.op != "load" or has_effect(inst) or ssa.size_of(inst.type) > _LARGEST_GUARDED_LOAD:
        return False
    return is_into_operands(inst.args[0])


def convert_branches(
    function: Function, call_cost: CallCost, loop_budget: int, budget: int = SHORT_BRANCH
) -> None:
    """`loop_budget` applies in an innermost loop that would become one block, and so could be vectorised."""
    flow = Flow(function.blocks[0])
    converter = _Converter(flow, call_cost)
    budgets: dict[Block, int] = {}
    for loop in flow.loops:
        if not loop.children and converter.could_flatten(flow.body(loop)):
            budgets |= dict.fromkeys(loop.blocks, loop_budget)
            if loop_budget > SHORT_BRANCH:
                converter.may_guard_loads |= loop.blocks
    for block in reversed(flow.order):
        while converter.merge(block) or converter.absorb_arms(block, budgets.get(block, budget)):
            pass
    function.blocks = [block for block in flow.order if block in flow.predecessors]
    function.blocks[0].insts[:0] = converter.decoys
    function.substitute(converter.replacements)


class _Converter:
    def __init__(self, flow: Flow[Block], call_cost: CallCost) -> None:
        self.replacements: dict[Inst, Value] = {}
        # In these blocks, a load from an operand may run needlessly. It then reads a decoy on the stack.
        self.may_guard_loads: set[Block] = set()
        self.decoys: list[Inst] = []
        self._predecessors = flow.predecessors
        self._loop_of = flow.loop_of
        self._call_cost = call_cost

    def _cost(self, insts: list[Inst]) -> int | None:
        """None if one of them may not run needlessly."""
        total = 0
        for inst in insts:
            cost = self._cost_of(inst)
            if cost is None:
                return None
            total += cost
        return total

    def _cost_of(self, inst: Inst) -> int | None:
        if inst.op == "call":
            return self._call_cost(inst)
        return 1 if is_speculable(inst) else None

    def could_flatten(self, body: list[Block]) -> bool:
        calls = [inst for block in body for inst in block.insts if inst.op == "call"]
        leaves_early = any(successor not in body for block in body[:-1] for successor in block.successors)
        return self._cost(calls) is not None and not leaves_early

    def _take_over(self, block: Block, other: Block) -> None:
        """`other` is gone, and `block` now leads wherever it led."""
        del self._predecessors[other]
        for successor in dict.fromkeys(other.successors):
            remaining = [source for source in self._predecessors[successor] if source not in (block, other)]
            self._predecessors[successor] = [*remaining, block]
        block.hints |= other.hints
        block.loop_start = other.loop_start or block.loop_start

    def merge(self, block: Block) -> bool:
        if len(set(block.successors)) != 1:
            return False
        following = block.successors[0]
        if following is block or self._predecessors[following] != [block]:
            return False
        self.replacements |= {phi: ssa.incoming(phi, block) for phi in following.phis}
        block.insts[-1:] = [inst for inst in following.insts if inst.op != "phi"]
        for successor in following.successors:
            successor.rename_predecessor(following, block)
        self._take_over(block, following)
        return True

    def _is_arm(self, block: Block, arm: Block, budget: int) -> bool:
        if self._predecessors[arm] != [block] or self._loop_of.get(arm) is not self._loop_of.get(block):
            return False
        insts = [x for x in arm.insts[:-1] if arm not in self.may_guard_loads or not _can_guard(x)]
        cost = self._cost(insts) if arm is not block and arm.insts[-1].op == "br" else None
        return cost is not None and cost <= budget

    def absorb_arms(self, block: Block, budget: int) -> bool:
        if len(set(block.successors)) != 2 or block.insts[-1].op != "br":
            return False
        for taken_if, (arm, other) in ((True, block.successors), (False, block.successors[::-1])):
            if not self._is_arm(block, arm, budget):
                continue
            if other in arm.successors:
                self._absorb(block, arm, other, taken_if)
                return True
            if (
                len(arm.successors) == 1
                and other.successors == arm.successors
                and self._is_arm(block, other, budget)
            ):
                self._bypass(block, other)
                return True
        return False

    def _guarded(self, arm: Block, branch: Inst) -> list[Inst]:
        """The arm's instructions, made safe to run whichever way the branch goes."""
        writer = Writer([], branch.where)
        for inst in arm.insts[:-1]:
            if inst.op == "load" and not is_speculable(inst):
                if not self.decoys:
                    size = ssa.Const(ssa.I32, _LARGEST_GUARDED_LOAD)
                    Writer(self.decoys).emit("alloca", ssa.I32, size, detail=4, flags=("fixed", "decoy"))
                choices = {
                    target: inst.args[0] if target is arm else self.decoys[0] for target in branch.blocks
                }
                inst.args = [writer.select(branch.args[0], *choices.values())]
            writer.insts.append(inst)
        return writer.insts

    def _bypass(self, block: Block, arm: Block) -> None:
        block.insts[-1:-1] = self._guarded(arm, block.insts[-1])
        block.retarget(arm, arm.successors[0])
        arm.successors[0].rename_predecessor(arm, block)
        self._take_over(block, arm)

    def _absorb(self, block: Block, arm: Block, shared: Block, taken_if: bool) -> None:
        """Both `block` and `arm` may go to `shared`."""
        branch = block.insts.pop()
        block.insts += self._guarded(arm, branch)
        writer = Writer(block.insts, branch.where)
        condition = branch.args[0]
        for phi in shared.phis:
            from_arm = ssa.incoming(phi, arm)
            direct = ssa.incoming(phi, block)
            if from_arm == direct:
                chosen = direct
            elif taken_if:
                chosen = writer.select(condition, from_arm, direct)
            else:
                chosen = writer.select(condition, direct, from_arm)
            kept = [
                (source, value)
                for source, value in zip(phi.blocks, phi.args, strict=True)
                if source not in (arm, block)
            ]
            phi.blocks = [*(source for source, _ in kept), block]
            phi.args = [*(value for _, value in kept), chosen]
        onward = next((successor for successor in arm.successors if successor is not shared), None)
        if onward:
            tests = (condition, taken_if), (arm.insts[-1].args[0], arm.successors[0] is onward)
            both = [test if wanted else writer.op("xor", test, 1) for test, wanted in tests]
            writer.jump(onward, shared, condition=writer.op("and", *both))
            onward.rename_predecessor(arm, block)
        else:
            writer.jump(shared)
        self._take_over(block, arm)
