"""A formula of several inputs, cut into formulas of one variable that each get a share of the tolerance."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import reduce

from blobkit.patches.cc.approximate.enclosures import bounds
from blobkit.patches.cc.approximate.forms import cost, realized
from blobkit.patches.cc.approximate.formulas import (
    ARITHMETIC,
    DOUBLE,
    HALF,
    SINGLE,
    TRUTH,
    Formula,
    Source,
    cast,
    make,
)
from blobkit.patches.cc.approximate.identities import Powers, factors_of, product_of
from blobkit.patches.cc.approximate.search import Tolerance, cheapest
from blobkit.patches.cc.ir.flow import postorder

_AFTER_ROUNDING = 0.72  # leaves room for two roundings to FP16, and for products of errors
_DATA_SIZE = 4.0  # a factor that is an input counts as this large. The contract's floor grows with it
_LEAST_RELATIVE = 2.0**-9  # below this, rounding a factor to FP16 would take too much of the tolerance


def improved(formula: Formula, tolerance: Tolerance, to_half: bool) -> Formula | None:
    """With types and casts. None if nothing cheaper is good enough."""
    if all(node.bits != DOUBLE for node in formula.nodes):
        found = _approximated(formula, tolerance, to_half)
        return None if found is _precise(formula, to_half) else found
    # FP32 is itself an approximation here, so the whole formula has to be judged at once.
    if [x.bits for x in formula.inputs] != [HALF]:
        return None
    in_single = formula.rebuilt(lambda x, args: make(x.op, *args, bits=min(x.bits, SINGLE), detail=x.detail))
    return cheapest(in_single, tolerance, to_half, was_double=True)


def _precise(formula: Formula, to_half: bool) -> Formula:
    written = realized(formula, {})
    return cast(written, HALF) if to_half else written


def _approximated(formula: Formula, tolerance: Tolerance, to_half: bool) -> Formula:
    written = _precise(formula, to_half)
    if not formula.inputs or not formula.args:
        return written
    if variable := _variable(formula):
        found = _of_one_variable(formula, variable, tolerance, to_half)
    else:
        found = _of_several(formula, tolerance.times(_AFTER_ROUNDING) if to_half else tolerance, to_half)
    if found and to_half:
        found = cast(found, HALF)
    return found if found and cost(found) < cost(written) else written


def _variable(formula: Formula) -> Formula | None:
    """The deepest node through which the formula reaches all its inputs."""
    candidates = (x for x in formula.nodes[:-1] if x.inputs == formula.inputs and x.bits != TRUTH)
    return next((node for node in candidates if _hides_inputs(node, formula)), None)


def _hides_inputs(cut: Formula, formula: Formula) -> bool:
    above = postorder(formula, lambda node: () if node is cut else node.args)
    return not any(node.op == "input" and node is not cut for node in above)


def _has_functions(formula: Formula) -> bool:
    return any(node.args and node.bits != TRUTH and node.op not in ARITHMETIC for node in formula.nodes)


def _of_one_variable(
    formula: Formula, variable: Formula, tolerance: Tolerance, to_half: bool
) -> Formula | None:
    # Formulas that differ only in their variable are searched once.
    unknown = make("input", bits=variable.bits, detail=Source(None, *bounds(variable)))
    outer = formula.replacing(variable, unknown)
    if variable.bits != HALF and not _has_functions(outer):
        return _of_several(formula, tolerance.times(_AFTER_ROUNDING), to_half)
    found = cheapest(outer, tolerance, to_half)
    if not found:
        return _of_several(formula, tolerance.times(_AFTER_ROUNDING), to_half) if variable.args else None
    inner = realized(variable, {})

    def with_variable(node: Formula, args: list[Formula]) -> Formula:
        if node is unknown:
            return inner
        return cast(args[0], node.bits) if node.op == "cast" else node.with_args(*args)

    return found.rebuilt(with_variable)


def _of_several(formula: Formula, tolerance: Tolerance, to_half: bool) -> Formula | None:
    if formula.op in ("fmul", "fdiv"):
        return _product(formula, tolerance, to_half)
    if formula.op == "select":
        test, *arms = formula.args
        chosen, otherwise = (_given(test, holds, arm) for holds, arm in zip((True, False), arms, strict=True))
        return formula.with_args(realized(test, {}), _part(chosen, tolerance), _part(otherwise, tolerance))
    if formula.op in ("fadd", "fsub"):
        tolerance = _of_each_term(formula, tolerance)
    elif formula.op not in ("fneg", "fabs", "fmin", "fmax"):
        return None
    return formula.with_args(*(_part(arg, tolerance) for arg in formula.args))


def _given(test: Formula, holds: bool, arm: Formula) -> Formula:
    """The arm, with the bounds that a compare of an input with a number puts on that input."""
    if test.op != "fcmp" or [arg.op for arg in test.args] != ["input", "number"]:
        return arm
    subject, limit = test.args
    relation = test.detail[1:]
    if relation in ("eq", "ne"):
        return arm
    known = subject.detail
    if (relation in ("lt", "le")) == holds:
        known = known._replace(high=min(known.high, limit.detail))
    else:
        known = known._replace(low=max(known.low, limit.detail))
    if known.low > known.high:
        return arm
    return arm.replacing(subject, make("input", bits=subject.bits, detail=known))


def _part(formula: Formula, tolerance: Tolerance) -> Formula:
    """Plain arithmetic gains too little to be worth a share."""
    if _has_functions(formula):
        return cast(_approximated(formula, tolerance, to_half=False), SINGLE)
    return cast(realized(formula, {}), SINGLE)


def _of_each_term(total: Formula, tolerance: Tolerance) -> Tolerance:
    (low, high), (other_low, other_high) = map(bounds, total.args)
    if total.op == "fsub":
        other_low, other_high = -other_high, -other_low
    may_cancel = min(low, other_low) < 0 < max(high, other_high)
    share = tolerance.times(1 / max(sum(map(_has_functions, total.args)), 1))
    return share._replace(relative=0) if may_cancel else share


def _size(formula: Formula) -> float:
    largest = max(map(abs, bounds(formula)))
    is_data = formula.op == "input" and formula.detail.is_data
    return min(largest, _DATA_SIZE) if is_data else largest


def _product(formula: Formula, tolerance: Tolerance, to_half: bool) -> Formula | None:
    scale, powers = factors_of(formula)
    by_inputs: defaultdict[frozenset[Formula], Powers] = defaultdict(dict)
    for factor, power in powers.items():
        by_inputs[factor.inputs][factor] = power
    groups = sorted(by_inputs.values(), key=lambda group: not any(map(_has_functions, group)))
    if not groups or (len(groups) == 1 and scale == 1):
        return None
    if len(groups) == 1:
        factors = [product_of(1, groups[0]), make("number", detail=scale)]
    else:
        factors = [product_of(scale, groups[0]), *(product_of(1, group) for group in groups[1:])]
    sizes = [_size(factor) for factor in factors]
    share = tolerance.times(1 / max(sum(map(_has_functions, factors)), 1))
    parts = []
    for index, factor in enumerate(factors):
        others = math.prod(size for at, size in enumerate(sizes) if at != index)
        absolute = share.absolute / others if others > 0 else 0
        parts.append(_part(factor, share._replace(absolute=absolute)))
    if to_half and len(parts) == 2 and tolerance.relative >= _LEAST_RELATIVE:
        for index, other in ((0, 1), (1, 0)):
            # Such a scale cannot overflow, and where it is flushed the product is within the floor.
            is_small_scale = factors[index].op == "input" and max(map(abs, bounds(factors[index]))) <= 1
            if is_small_scale and parts[other].op == "cast" and sizes[other] <= _DATA_SIZE:
                parts[index] = cast(cast(parts[index], HALF), SINGLE)
    return reduce(lambda x, y: make("fmul", x, y), parts)
