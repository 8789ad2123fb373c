"""Float expressions as immutable graphs. Equal ones are one object, so they compare and hash at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from blobkit.patches.cc.ir.flow import postorder
from blobkit.patches.cc.ir.ssa import HALF_LEAST, Value, float_bits, float_value

TRUTH, HALF, SINGLE, DOUBLE = 1, 16, 32, 64
SINGLE_LEAST, SINGLE_MAX = 2.0**-126, 3.4028234663852886e38

ARITHMETIC = ("fadd", "fsub", "fmul", "fneg", "fabs", "fmin", "fmax", "copysign", "select", "fcmp")
# Those whose FP32 result, from FP16 operands and rounded to FP16, is their FP16 result.
_ROUNDED_ONCE = ("fadd", "fsub", "fmul")
_EXACT = ("fneg", "fabs", "fmin", "fmax", "select")


class Source(NamedTuple):
    """What is known of a value that a formula takes as it is."""

    value: Value | None
    low: float = -math.inf
    high: float = math.inf
    is_data: bool = False  # it was loaded or passed in, not computed


@dataclass(frozen=True, eq=False)
class Formula:
    """An operation of the IR, a math function, `half.NAME`, `coarse.NAME`, `cast`, `number` or `input`."""

    op: str
    bits: int
    args: tuple[Formula, ...]
    detail: Any  # a number's value, an input's Source or a compare's predicate

    @cached_property
    def nodes(self) -> list[Formula]:
        """Each after its operands."""
        return postorder(self, lambda node: node.args)

    @cached_property
    def inputs(self) -> frozenset[Formula]:
        if self.op == "input":
            return frozenset([self])
        return frozenset[Formula]().union(*(arg.inputs for arg in self.args))

    @cached_property
    def written_length(self) -> int:
        """Its nodes, with each shared one counted as often as it is used."""
        return 1 + sum(arg.written_length for arg in self.args)

    def with_args(self, *args: Formula) -> Formula:
        return make(self.op, *args, bits=self.bits, detail=self.detail)

    def rebuilt(self, change: Callable[[Formula, list[Formula]], Formula]) -> Formula:
        """From the leaves up. `change` gets each node, and what its operands have become."""
        done: dict[Formula, Formula] = {}
        for node in self.nodes:
            done[node] = change(node, [done[arg] for arg in node.args])
        return done[self]

    def replacing(self, old: Formula, new: Formula) -> Formula:
        return self.rebuilt(lambda node, args: new if node is old else node.with_args(*args))


_existing: WeakValueDictionary[Hashable, Formula] = WeakValueDictionary()


def make(op: str, *operands: Formula | float, bits: int = SINGLE, detail: Any = None) -> Formula:
    args = tuple(x if isinstance(x, Formula) else number(x, bits) for x in operands)
    key = (op, bits, args, float(detail).hex() if op == "number" else detail)  # -0 is not 0
    return _existing.setdefault(key, Formula(op, bits, args, detail))


def number(value: float, bits: int = SINGLE) -> Formula:
    return make("number", bits=bits, detail=float(value))


def rounded(value: float, bits: int) -> float:
    return float_value(float_bits(value, bits), bits)


def is_half_number(value: float) -> bool:
    """Whether FP16 holds it exactly, even where subnormals are flushed."""
    return rounded(value, HALF) == value and not 0 < abs(value) < HALF_LEAST


def fits_half(formula: Formula) -> bool:
    if formula.op == "number":
        return is_half_number(formula.detail)
    if formula.op in ("fneg", "fabs"):
        return fits_half(formula.args[0])
    return formula.bits != SINGLE or (formula.op == "cast" and formula.args[0].bits == HALF)


def cast(formula: Formula, bits: int) -> Formula:
    """The same value in another type. FP32 operations become FP16 ones where that changes nothing."""
    if formula.bits in (bits, TRUTH):
        return formula
    if formula.op == "number":
        return number(rounded(formula.detail, bits), bits)
    if bits == HALF:
        if formula.op == "cast":
            return formula.args[0]
        fits = [fits_half(arg) for arg in formula.args if arg.bits != TRUTH]
        if (formula.op in _ROUNDED_ONCE and all(fits)) or (formula.op in _EXACT and any(fits)):
            return make(formula.op, *(cast(arg, HALF) for arg in formula.args), bits=HALF)
    return make("cast", formula, bits=bits)
