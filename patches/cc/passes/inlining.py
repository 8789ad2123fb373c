"""The runtime's branch-free functions, as lists of instructions that a loop can take in."""

from __future__ import annotations

from dataclasses import dataclass, replace

from blobkit.patches.cc.front.program import Program, in_runtime
from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.flow import Flow
from blobkit.patches.cc.ir.ssa import Function, Inst, Symbol, Value, Writer
from blobkit.patches.cc.passes.expansion import expand
from blobkit.patches.cc.passes.fast_math import as_min_max
from blobkit.patches.cc.passes.simplification import convert_branches, is_speculable, remove_unused
from blobkit.patches.cc.target.description import Target

_LARGEST = 400
_LARGEST_BETWEEN_LOOPS = 80


@dataclass(frozen=True)
class Template:
    """If `rare` holds, as for the sine of a huge angle, `result` is wrong and the real function must run."""

    parameters: list[Inst]
    insts: list[Inst]
    result: Value
    rare: Value | None = None


class Templates:
    def __init__(self, program: Program, target: Target, fast_math: bool) -> None:
        self._target = target
        self._program = program
        self._fast_math = fast_math
        self._known: dict[str, Template | None] = {}

    def of(self, call: Inst) -> Template | None:
        callee, *args = call.args
        if not isinstance(callee, Symbol) or not in_runtime(callee.name):
            return None
        if callee.name not in self._known:
            self._known[callee.name] = None
            function = self._program.read(callee.name, call.where)
            if (
                isinstance(function, Function)
                and function.inlinable
                and function.result.kind in ("int", "float")
            ):
                self._known[callee.name] = self._flatten(function)
        template = self._known[callee.name]
        if not template:
            return None
        declared = [x.type for x in (*template.parameters, template.result)]
        given = [x.type for x in (*args, call)]
        return template if declared == given else None

    def cost(self, call: Inst) -> int | None:
        template = self.of(call)
        return len(template.insts) if template else None

    def _flatten(self, function: Function) -> Template | None:
        if any(type_.bits > 32 for type_ in (function.result, *(x.type for x in function.parameters))):
            return None
        expand(function, self._target, self._program)
        convert_branches(function, lambda call: None, 0, _LARGEST)
        rare = _drop_rare_path(function)
        *insts, end = function.blocks[0].insts
        if end.op != "ret" or len(insts) > _LARGEST or not all(map(is_speculable, insts)):
            return None
        if self._fast_math:
            insts = [as_min_max(inst) for inst in insts]
        return Template(function.parameters, insts, end.args[0], rare)


def inline_between_loops(function: Function, templates: Templates) -> None:
    """A call once a row would push all that the row's loops need out of the registers."""
    flow = Flow(function.blocks[0])
    replacements: dict[Inst, Value] = {}
    for block in (block for block, loop in flow.loop_of.items() if loop.children):
        old = block.insts
        block.insts = []
        for inst in old:
            template = templates.of(inst) if inst.op == "call" else None
            if not template or template.rare or len(template.insts) > _LARGEST_BETWEEN_LOOPS:
                block.insts.append(inst)
                continue
            copies: dict[Value, Value] = dict(zip(template.parameters, inst.args[1:], strict=True))
            for model in template.insts:
                copy = replace(model, args=[copies.get(arg, arg) for arg in model.args], where=inst.where)
                copies[model] = copy
                block.insts.append(copy)
            replacements[inst] = copies.get(template.result, template.result)
    function.substitute(replacements)


def _drop_rare_path(function: Function) -> Value | None:
    """Remove the one arm of `if (condition) result = pure_function(...)`, and return the condition."""
    if len(function.blocks) != 3:
        return None
    head, arm, tail = function.blocks
    calls = [inst for inst in arm.insts[:-1] if not is_speculable(inst)]
    if (
        set(head.successors) != {arm, tail}
        or arm.successors != [tail]
        or [call.op for call in calls] != ["call"]
    ):
        return None
    remove_unused(function)
    branch = head.insts.pop()
    rare = branch.args[0] if branch.blocks[0] is arm else Writer(head.insts).op("xor", branch.args[0], 1)
    head.insts += [inst for inst in tail.insts if inst.op != "phi"]
    function.blocks = [head]
    function.substitute({phi: ssa.incoming(phi, head) for phi in tail.phis})
    return rare
