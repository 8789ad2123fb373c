"""The ways to compute one operation, from the cheapest to the most precise, and what they cost."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto

from blobkit.patches.cc.approximate.enclosures import COARSE
from blobkit.patches.cc.approximate.formulas import (
    ARITHMETIC,
    HALF,
    SINGLE,
    TRUTH,
    Formula,
    cast,
    fits_half,
    make,
)
from blobkit.patches.cc.target.operations import APPROXIMATIONS


class Form(Enum):
    HALF = auto()  # in FP16
    SQUARED = auto()  # the hardware's exp(x / 2), squared in FP32 for twice the range
    MIXED = auto()  # the hardware's exp of a reduced argument, scaled in FP32
    SHORT = auto()  # a short polynomial in FP32
    PRECISE = auto()


Choices = Mapping[Formula, Form]

# Roughly, the cycles for one register of FP16 lanes. FP32 arithmetic takes 2.
_COSTS = {
    "input": 0,
    "number": 0,
    "cast": 1.5,
    "fdiv": 24,
    "coarse.reciprocal": 14,
    "coarse.mixed_exp": 16,
    "coarse.sqrt": 22,
    "coarse.exp": 28,
    "coarse.log": 36,
    "coarse.sin": 38,
    "coarse.cos": 40,
    "coarse.erf": 46,
}
_LIBRARY_COST = 70


def cost(formula: Formula) -> float:
    def own(node: Formula) -> float:
        if node.op in _COSTS:
            return _COSTS[node.op]
        if node.op in (*ARITHMETIC, "and", "or", *APPROXIMATIONS):
            return node.args[-1].bits / HALF
        return _LIBRARY_COST

    return sum(map(own, formula.nodes))


def cheaper_forms(node: Formula) -> list[Form]:
    forms = []
    if node.op in ARITHMETIC or f"half.{node.op}" in APPROXIMATIONS:
        forms.append(Form.HALF)
    if node.op == "exp":
        forms.append(Form.SQUARED)
    if node.op in ("exp", "sigmoid", "tanh"):
        forms.append(Form.MIXED)
    if node.op in (*COARSE, "sigmoid", "tanh", "fdiv"):
        forms.append(Form.SHORT)
    return forms


def _quotient(above: Formula | float, below: Formula, form: Form) -> Formula:
    if form == Form.PRECISE:
        return make("fdiv", above, below)
    inverse = make("coarse.reciprocal", below)
    return inverse if above in (1, make("number", detail=1.0)) else make("fmul", inverse, above)


def _exponential(x: Formula, form: Form) -> Formula:
    return make({Form.MIXED: "coarse.mixed_exp", Form.SHORT: "coarse.exp", Form.PRECISE: "exp"}[form], x)


def _in_form(node: Formula, args: list[Formula], form: Form) -> Formula:
    if not args:
        return node
    if form == Form.SQUARED:
        root = make("half.exp", make("fmul", cast(args[0], HALF), 0.5, bits=HALF), bits=HALF)
        return make("fmul", cast(root, SINGLE), cast(root, SINGLE))
    compares_halves = node.op == "fcmp" and all(map(fits_half, args))
    bits = HALF if form == Form.HALF or compares_halves else SINGLE
    args = [cast(arg, bits) for arg in args]
    if node.bits == TRUTH:
        return node.with_args(*args)
    if form == Form.HALF:
        return make(node.op if node.op in ARITHMETIC else f"half.{node.op}", *args, bits=HALF)
    if node.op == "exp":
        return _exponential(args[0], form)
    if node.op == "fdiv":
        return _quotient(args[0], args[1], form)
    if node.op == "sigmoid":
        return _quotient(1, make("fadd", _exponential(make("fneg", *args), form), 1), form)
    if node.op == "tanh" and form != Form.PRECISE:
        power = _exponential(make("fmul", *args, 2), form)
        return make("fsub", 1, _quotient(2, make("fadd", power, 1), form))
    return make(node.op if form == Form.PRECISE else f"coarse.{node.op}", *args)


def realized(formula: Formula, choices: Choices) -> Formula:
    """With each operation in its chosen form, or else precise, and casts between them."""
    return formula.rebuilt(lambda node, args: _in_form(node, args, choices.get(node, Form.PRECISE)))
