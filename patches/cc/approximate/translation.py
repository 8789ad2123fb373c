"""From instructions to formulas, and back."""

from __future__ import annotations

from collections.abc import Container
from functools import reduce

from blobkit.patches.cc.approximate.enclosures import LIBRARY_FUNCTIONS, bounds
from blobkit.patches.cc.approximate.formulas import (
    ARITHMETIC,
    HALF,
    SINGLE,
    TRUTH,
    Formula,
    Source,
    make,
    number,
)
from blobkit.patches.cc.front.program import in_runtime, plain_name, runtime_symbol
from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import F16, F32, F64, I1, Inst, Symbol, Type, Value, Writer, made_by, number_of

_RENAMED = {"minnum": "fmin", "maxnum": "fmax"}
_EXACT_IN_HALF = ("fneg", "fabs", "fmin", "fmax", "select", "copysign")
_ONLY_CALLED = ("erf", "erfc", "log1p", "expm1")  # LLVM has no operation for these
_SUFFIXES = {F32: "f"}
_FLAGS = ("nnan", "reassoc")
_LARGEST_POWER = 8
_DEEPEST = 24


def operation_of(inst: Inst) -> str | None:
    """Its name in a formula, if it can be part of one."""
    name = _RENAMED.get(inst.op, inst.op)
    if name == "call":
        callee = inst.args[0]
        if not isinstance(callee, Symbol) or not in_runtime(callee.name):
            return None
        types = [x.type for x in (inst, *inst.args[1:])]
        names = {function + _SUFFIXES.get(inst.type, ""): function for function in LIBRARY_FUNCTIONS}
        return names.get(plain_name(callee.name)) if types in ([F32, F32], [F64, F64]) else None
    if name == "fcmp":
        is_relation = inst.detail[1:] in ("eq", "ne", "lt", "le", "gt", "ge")
        return name if is_relation and inst.args[0].type.scalar in (F16, F32, F64) else None
    if inst.type.scalar == I1:
        return name if name in ("and", "or") else None
    if name == "powi":
        exponent = number_of(inst.args[1])
        return name if inst.type.scalar != F16 and exponent and 0 < exponent <= _LARGEST_POWER else None
    if name == "select" and inst.args[0].type != inst.type.like(I1):
        return None
    if inst.type.scalar == F16:
        return name if name in _EXACT_IN_HALF else None
    is_known = name in (*ARITHMETIC, *LIBRARY_FUNCTIONS, "fdiv", "fptrunc")
    return name if is_known and inst.type.scalar in (F32, F64) else None


class Reader:
    """Formulas take in the instructions that are `open`. Of other values, only their bounds count."""

    def __init__(self, open_: Container[Inst], known: dict[Value, tuple[float, float]]) -> None:
        self._open = open_
        self._known = known
        self._formulas: dict[tuple[Value, bool], Formula] = {}

    def result(self, inst: Inst) -> Formula:
        """What an FP16 instruction rounds."""
        if inst.op == "fptrunc":
            return self.read(inst.args[0])
        if inst.op == "select":
            test, *arms = inst.args
            rounded = (
                self.result(x) if isinstance(x, Inst) and self._is_arm(x) else self.read(x) for x in arms
            )
            return make("select", self.read(test), *rounded)
        return make(inst.op, *map(self.read, inst.args))

    def _is_arm(self, inst: Inst) -> bool:
        return inst.op in ("fptrunc", "select") and inst in self._open

    def read(self, value: Value, depth: int = _DEEPEST, for_bounds: bool = False) -> Formula:
        key = (value, for_bounds)
        if key not in self._formulas:
            self._formulas[key] = self._read(value, depth, for_bounds)
        return self._formulas[key]

    def _read(self, value: Value, depth: int, for_bounds: bool) -> Formula:
        bits = value.type.scalar.bits
        constant = number_of(value)
        if constant is not None and bits != TRUTH:
            return number(constant, max(bits, SINGLE))
        if wide := made_by(value, "fpext"):
            return self.read(wide.args[0], depth, for_bounds)
        if value in self._known:
            return make("input", bits=bits, detail=Source(value, *self._known[value]))
        name = operation_of(value) if isinstance(value, Inst) and depth else None
        if not isinstance(value, Inst) or not name:
            return make("input", bits=bits, detail=_source(value))
        if not for_bounds and value not in self._open:
            limits = bounds(self.read(value, depth, for_bounds=True))
            return make("input", bits=bits, detail=Source(value, *limits))
        if name == "powi":
            base = self.read(value.args[0], depth - 1, for_bounds)
            return reduce(
                lambda x, y: make("fmul", x, y, bits=bits), [base] * int(number_of(value.args[1]) or 1)
            )
        operands = value.args[1:] if value.op == "call" else value.args
        args = [self.read(arg, depth - 1, for_bounds) for arg in operands]
        if bits == TRUTH:
            return make(name, *args, bits=TRUTH, detail=value.detail if name == "fcmp" else None)
        if name == "fptrunc":  # of a double. Leaving it out only comes closer to the exact value
            return args[0]
        return make(name, *args, bits=max(bits, SINGLE))


def _source(value: Value) -> Source:
    if whole := made_by(value, "uitofp", "sitofp"):
        limit = 2.0 ** whole.args[0].type.scalar.bits
        return Source(value, 0 if whole.op == "uitofp" else -limit, limit, is_data=True)
    return Source(value, is_data=made_by(value, "load", "argument") is not None)


def _halves_of(inst: Inst) -> list[Value] | None:
    """The FP16 operands of an FP32 difference."""
    sources = [made_by(arg, "fpext") for arg in inst.args]
    return [x.args[0] for x in sources if x] if all(sources) else None


def write(w: Writer, formula: Formula, shape: Type) -> Value:
    """Instructions for a formula that has its types and casts, with as many lanes as `shape`."""
    values: dict[Formula, Value] = {}
    for node in formula.nodes:
        type_ = shape.like({TRUTH: I1, HALF: F16, SINGLE: F32}[node.bits])
        args = [values[arg] for arg in node.args]
        if node.op == "input":
            values[node] = node.detail.value
        elif node.op == "number":
            values[node] = ssa.constant(type_, node.detail)
        elif node.op == "cast":
            values[node] = _cast(w, args[0], type_)
        elif needs_call(node):
            name = "__" + node.op.replace(".", "_") if "." in node.op else node.op + "f"
            values[node] = w.emit("call", type_, Symbol(runtime_symbol(name)), *args)
        else:
            flags = _FLAGS if node.op in ARITHMETIC else ()
            values[node] = w.emit(node.op, type_, *args, detail=node.detail, flags=flags)
    return values[formula]


def needs_call(node: Formula) -> bool:
    return node.op.startswith("coarse.") or node.op in _ONLY_CALLED


def _cast(w: Writer, value: Value, type_: Type) -> Value:
    if type_.scalar == F32:
        return w.emit("fpext", type_, value)
    if (difference := made_by(value, "fsub")) and (halves := _halves_of(difference)):
        return w.emit("fsub", type_, *halves, flags=_FLAGS)
    return w.emit("fptrunc", type_, value)
