"""The SSA form as text, close to LLVM's. Values and blocks are numbered in the order in which they stand."""

from __future__ import annotations

from blobkit._base.text import printable
from blobkit.patches.cc.ir.ssa import (
    VOID,
    Aggregate,
    Block,
    Const,
    Function,
    Group,
    Inst,
    Location,
    Symbol,
    Type,
    Value,
    number_of,
)

# Those that some pass reads. clang adds many more.
_SHOWN_FLAGS = ("volatile", "constant", "noalias", "pointer", "disjoint", "fixed", "fast", "reassoc", "nnan")


def format_type(type_: Type) -> str:
    if type_.kind == "int":
        return f"i{type_.bits}"
    if type_.kind == "float":
        return f"f{type_.bits}"
    members = ", ".join(map(format_type, type_.members))
    if type_.kind == "vector":
        return f"<{type_.length} x {members}>"
    if type_.kind == "array":
        return f"[{type_.length} x {members}]"
    if type_.kind == "struct":
        return f"<{{{members}}}>" if type_.packed else f"{{{members}}}"
    return type_.kind


def format_symbol(symbol: Symbol) -> str:
    offset = f"{symbol.offset:+}" if symbol.offset else ""
    return f"@{printable(symbol.name)}{offset}"


def with_location(text: str, where: Location | None) -> str:
    return f"{text}  ; {printable(str(where))}" if where else text


def format_function(function: Function) -> str:
    return Printer(function).function()


class Printer:
    """It prints broken functions too: what is not in the function is named with a question mark."""

    def __init__(self, function: Function) -> None:
        self._function = function
        results = (inst for inst in function.instructions() if inst.type != VOID)
        self._values = {inst: number for number, inst in enumerate((*function.parameters, *results))}
        self._blocks = {block: number for number, block in enumerate(function.blocks)}

    def function(self) -> str:
        function = self._function
        parameters = [" ".join([format_type(x.type), *_flags(x), self.value(x)]) for x in function.parameters]
        if function.variadic:
            parameters.append("...")
        name = format_symbol(Symbol(function.name))
        lines = [f"function {format_type(function.result)} {name}({', '.join(parameters)})"]
        for block in function.blocks:
            marks = [*sorted(block.hints), *(["independent"] if block.twin else [])]
            lines.append(" ".join([f"{self.block(block)}:", *marks]))
            lines += [with_location(f"  {self.instruction(inst)}", inst.where) for inst in block.insts]
        return "\n".join(lines) + "\n"

    def block(self, block: Block) -> str:
        return f"b{self._blocks.get(block, '?')}"

    def value(self, value: Value) -> str:
        if isinstance(value, Inst):
            return f"%{self._values.get(value, '?')}"
        if isinstance(value, Symbol):
            return format_symbol(value)
        if isinstance(value, Aggregate):
            return f"({', '.join(map(self.value, value.elements))})"
        if value.undefined:
            return "undefined"
        if value.type.scalar.members:
            return "zeros"
        is_truth_value = value.type.scalar.bits <= 1
        return str(value.bits if is_truth_value else number_of(value))

    def instruction(self, inst: Inst) -> str:
        operands = [self.value(arg) for arg in inst.args]
        blocks = [self.block(block) for block in inst.blocks]
        if inst.op == "phi":
            operands = [f"[{value}, {block}]" for value, block in zip(operands, blocks, strict=False)]
        else:
            operands += blocks
        words = [inst.op, *_flags(inst)]
        if isinstance(inst.detail, str):
            words.append(inst.detail)
        elif isinstance(inst.detail, Group):
            operands.append(f"group {inst.detail.number}")
        elif inst.detail not in (None, ()):
            operands.append(self._detail(inst))
        if inst.type != VOID:
            words = [self.value(inst), "=", *words, format_type(inst.type)]
        return " ".join([*words, ", ".join(operands)]).rstrip()

    def _detail(self, inst: Inst) -> str:
        if isinstance(inst.detail, int):
            return f"align {inst.detail}" if inst.op == "alloca" else f"{inst.detail} fixed"
        entries = (self.value(x) if isinstance(x, Const) else str(x) for x in inst.detail)
        return f"[{', '.join(entries)}]"


def _flags(inst: Inst) -> list[str]:
    return [flag for flag in _SHOWN_FLAGS if flag in inst.flags]
