"""The rules of the SSA form. Checked after each pass, they show a fault where it is made."""

from __future__ import annotations

from collections.abc import Callable

from blobkit._base.errors import ToolError
from blobkit.patches.cc.ir.flow import Flow
from blobkit.patches.cc.ir.printer import Printer
from blobkit.patches.cc.ir.ssa import I1, I32, VOID, Aggregate, Block, Function, Inst, Type, Value

_TERMINATORS = ("br", "switch", "ret", "unreachable")


class BrokenIR(ToolError):
    """A fault in the compiler itself."""


def verify(function: Function, after: str) -> None:
    """`after` names the pass that ran last. Blocks that nothing reaches need only end properly."""
    if problem := _Verifier(function).first_problem():
        raise BrokenIR(
            f"after {after}, the IR of '{function.name}' is broken: {problem}",
            "This is a fault in blobkit, not in the kernel. Report it.",
        )


class _Verifier:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._blocks = set(function.blocks)
        self._places: dict[Inst, tuple[Block, int]] = {}
        self._dominators: dict[Block, set[Block]] = {}

    def first_problem(self) -> str | None:
        function = self._function
        if not function.blocks or len(self._blocks) != len(function.blocks):
            return "it has no blocks, or one of them twice"
        self._places = dict.fromkeys(function.parameters, (function.blocks[0], -1))
        for block in function.blocks:
            if not block.insts:
                return f"{Printer(function).block(block)} is empty"
            for index, inst in enumerate(block.insts):
                if problem := self._misplaced(block, index):
                    return self._blame(block, inst, problem)
                self._places[inst] = (block, index)
        flow = Flow(function.blocks[0])
        self._dominators = flow.dominators()
        for block in flow.order:
            for inst in block.insts:
                problem = self._bad_source(inst, flow.predecessors[block]) or self._bad_use(inst)
                if problem := problem or _bad_types(inst, function.result):
                    return self._blame(block, inst, problem)
        return None

    def _blame(self, block: Block, inst: Inst, problem: str) -> str:
        printer = Printer(self._function)
        return f"in {printer.block(block)}, `{printer.instruction(inst)}` {problem}"

    def _misplaced(self, block: Block, index: int) -> str | None:
        inst = block.insts[index]
        is_last = index == len(block.insts) - 1
        if inst in self._places:
            return "stands in two places"
        if is_last != (inst.op in _TERMINATORS):
            return "ends the block, but does not leave it" if is_last else "is not the last of its block"
        if inst.op == "phi" and index and block.insts[index - 1].op != "phi":
            return "follows an instruction that is no phi"
        if is_last and not self._blocks.issuperset(inst.blocks):
            return "goes to a block that is not in the function"
        return None

    def _bad_source(self, inst: Inst, predecessors: list[Block]) -> str | None:
        if inst.op != "phi":
            return None
        reached = [block for block in inst.blocks if block in self._dominators]
        one_each = len(reached) == len(predecessors) and set(reached) == set(predecessors)
        if not one_each or len(inst.args) != len(inst.blocks):
            return "does not have one value for each predecessor"
        return None

    def _bad_use(self, inst: Inst) -> str | None:
        for position, arg in enumerate(inst.args):
            block, index = self._places[inst]
            if inst.op == "phi":  # it reads at the end of the predecessor
                block = inst.blocks[position]
                index = len(block.insts)
            if block not in self._dominators:
                continue
            for used in _instructions_in(arg):
                if used not in self._places:
                    return "uses a value that is not in the function"
                home, defined_at = self._places[used]
                comes_first = defined_at < index if home is block else home in self._dominators[block]
                if not comes_first:
                    return "uses a value that is not computed on every path to it"
        return None


def _instructions_in(value: Value) -> list[Inst]:
    if isinstance(value, Aggregate):
        return [inst for element in value.elements for inst in _instructions_in(element)]
    return [value] if isinstance(value, Inst) else []


def _bad_types(inst: Inst, returned: Type) -> str | None:
    args = [arg.type for arg in inst.args]
    if inst.op == "ret":
        fits = args == ([] if returned == VOID else [returned])
    elif inst.op == "br":
        fits = (args, len(inst.blocks)) in (([], 1), ([I1], 2))
    elif inst.op == "switch":
        fits = len(args) == 1 and len(inst.blocks) == len(inst.detail) + 1
    elif inst.op in _TYPE_RULES:
        fits = bool(args) and _TYPE_RULES[inst.op](inst.type, args)
    else:
        fits = True  # an intrinsic that is yet to be expanded
    return None if fits else "has operands of the wrong number or type"


_Rule = Callable[[Type, list[Type]], bool]


def _arithmetic(kind: str, count: int) -> _Rule:
    return lambda result, args: result.scalar.kind == kind and args == [result] * count


def _comparison(kind: str) -> _Rule:
    return lambda result, args: (
        args == [args[0]] * 2 and args[0].scalar.kind == kind and result == args[0].like(I1)
    )


def _conversion(old: str, new: str, grows: bool | None = None) -> _Rule:
    def rule(result: Type, args: list[Type]) -> bool:
        source = args[0]
        if len(args) != 1 or source.length != result.length:
            return False
        if (source.scalar.kind, result.scalar.kind) != (old, new):
            return False
        if grows is None:
            return True
        return result.bits > source.bits if grows else result.bits < source.bits

    return rule


_INTEGER_PAIRS = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor smin smax umin umax"
_FLOAT_PAIRS = "fadd fsub fmul fdiv frem fmin fmax minnum maxnum copysign clamp0"
_FLOAT_SINGLES = "fneg fabs half.exp half.log half.tanh half.sigmoid half.sqrt"
_TYPE_RULES: dict[str, _Rule] = {
    **dict.fromkeys(_INTEGER_PAIRS.split(), _arithmetic("int", 2)),
    **dict.fromkeys(_FLOAT_PAIRS.split(), _arithmetic("float", 2)),
    **dict.fromkeys(_FLOAT_SINGLES.split(), _arithmetic("float", 1)),
    **dict.fromkeys(("zext", "sext"), _conversion("int", "int", grows=True)),
    **dict.fromkeys(("sitofp", "uitofp"), _conversion("int", "float")),
    **dict.fromkeys(("fptosi", "fptoui"), _conversion("float", "int")),
    "trunc": _conversion("int", "int", grows=False),
    "fpext": _conversion("float", "float", grows=True),
    "fptrunc": _conversion("float", "float", grows=False),
    "icmp": _comparison("int"),
    "fcmp": _comparison("float"),
    "bitcast": lambda result, args: len(args) == 1 and args[0].bits == result.bits,
    "select": lambda result, args: args[0] in (I1, result.like(I1)) and args[1:] == [result, result],
    "phi": lambda result, args: set(args) == {result},
    "load": lambda result, args: args == [I32] and result != VOID,
    "store": lambda result, args: args[1:] == [I32] and result == VOID,
    "call": lambda result, args: args[0] == I32,
    "build": lambda result, args: args == [result.scalar] * result.length,
    "extractelement": lambda result, args: len(args) == 2 and args[0].members == (result,),
    "insertelement": lambda result, args: len(args) == 3 and args[:2] == [result, result.scalar],
}
