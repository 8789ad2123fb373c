"""Computes in `float` what passes through `double` only because the source says `sqrt` or `exp` or `1.0`.

The errors of products, quotients and roots only add up. A sum or another function could magnify them, so a
function must take a float, and a sum must be the last step.
"""

from __future__ import annotations

from collections.abc import Container
from functools import reduce

from blobkit.patches.cc.approximate.enclosures import LIBRARY_FUNCTIONS
from blobkit.patches.cc.approximate.maxima import differences_from_maxima
from blobkit.patches.cc.approximate.translation import operation_of
from blobkit.patches.cc.front.program import runtime_symbol
from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import F32, F64, Function, Inst, Symbol, Value, Writer, made_by, number_of
from blobkit.patches.cc.passes.simplification import remove_unused

_DEEPEST = 4  # steps of a product
_LARGEST_CONSTANT = 2.0**40  # and its reciprocal is the smallest


def shorten_doubles(function: Function) -> None:
    if any(inst.type == F64 for inst in function.instructions()):
        _shorten(function, ())
        _shorten(function, differences_from_maxima(function))  # a search with fmax shows only now


def _shorten(function: Function, not_positive: Container[Value]) -> None:
    replacements: dict[Inst, Value] = {}
    for block in function.blocks:
        insts = []
        for inst in block.insts:
            source = inst.args[0] if inst.op == "fptrunc" else None
            shortener = _Shortener(Writer([], inst.where), not_positive)
            if isinstance(source, Inst) and source.type == F64 and (single := shortener.last_step(source)):
                insts += shortener.w.insts
                inst.args = [single]
                if inst.type == F32:
                    replacements[inst] = single
            insts.append(inst)
        block.insts = insts
    function.substitute(replacements)
    remove_unused(function, pure_calls=set(filter(operation_of, function.instructions())))


def _is_moderate(number: float | None) -> bool:
    return number is not None and 1 / _LARGEST_CONSTANT <= abs(number) <= _LARGEST_CONSTANT


class _Shortener:
    """Each method gives the value as a float, or None."""

    def __init__(self, w: Writer, not_positive: Container[Value]) -> None:
        self.w = w
        self._not_positive = not_positive
        self._has_function = False

    def last_step(self, inst: Inst) -> Value | None:
        name = operation_of(inst)
        if name in ("fadd", "fsub"):
            total = self._like(inst, [self._term(arg) for arg in inst.args])
            adds_to_a_float = any(made_by(arg, "fpext") for arg in inst.args)
            # Without a function, as in (double)a * b - c, the extra digits may be the very purpose.
            return total if adds_to_a_float and self._has_function else None
        if name in ("fmin", "fmax"):
            return self._like(inst, [self._float(arg) for arg in inst.args])
        return self._term(inst)

    def _like(self, inst: Inst, args: list[Value | None]) -> Value | None:
        operands = [arg for arg in args if arg]
        if len(operands) < len(args):
            return None
        is_square = inst.op == "fmul" and inst.args[0] is inst.args[1]  # clang's form of pow(x, 2)
        self._has_function |= is_square or operation_of(inst) in LIBRARY_FUNCTIONS
        if inst.op == "call":
            return self.w.emit("call", F32, Symbol(runtime_symbol(f"{operation_of(inst)}f")), *operands)
        return self.w.emit(inst.op, F32, *operands, flags=inst.flags)

    def _float(self, value: Value) -> Value | None:
        wide = made_by(value, "fpext")
        return wide and self.w.cast("fpext", wide.args[0], F32)

    def _term(self, value: Value) -> Value | None:
        if isinstance(value, Inst) and operation_of(value) in LIBRARY_FUNCTIONS:
            return self._like(value, [self._float(value.args[-1])]) or self._factor(value, _DEEPEST)
        return self._factor(value, _DEEPEST)

    def _factor(self, value: Value, depth: int) -> Value | None:
        number = number_of(value)
        if number is not None:
            return ssa.constant(F32, number) if _is_moderate(number) else None
        if not isinstance(value, Inst) or value.op == "fpext":
            return self._float(value)
        name = operation_of(value) if depth else None
        if name in ("fmul", "fdiv", "fneg"):
            return self._like(value, [self._factor(arg, depth - 1) for arg in value.args])
        if name == "sqrt":
            radicand = value.args[-1]
            return self._like(value, [self._with_epsilon(radicand) or self._factor(radicand, depth - 1)])
        power = self._float(value.args[-1]) if name == "exp" else None
        return self._like(value, [power]) if power in self._not_positive else None

    def _with_epsilon(self, value: Value) -> Value | None:
        """The constant is added in two parts, so that the sum is right even if it cancels."""
        total = made_by(value, "fadd")
        epsilon = number_of(total.args[1]) if total else None
        if not total or epsilon is None or not _is_moderate(epsilon):
            return None
        first = self._float(total.args[0])
        high = ssa.float_value(ssa.float_bits(epsilon, 32), 32)
        return first and reduce(lambda x, part: self.w.op("fadd", x, part), (high, epsilon - high), first)
