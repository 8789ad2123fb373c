"""Other spellings of a formula of one variable, in terms of the hardware's functions.

Nothing here is trusted: each spelling is only a proposal, which `search` checks against the original.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial, reduce

from blobkit.patches.cc.approximate.formulas import Formula, make, number

Terms = dict[Formula | None, float]  # a sum of multiples. The key None holds the constant
Powers = dict[Formula, int]

# (1 + erf(u)) / 2 is nearly sigmoid(u * (a + b u^2)). The fit is for its product with u, as in GELU.
_ERF_LINEAR, _ERF_CUBIC = 2.2632, 0.19630
_SOFTPLUS_IS_STRAIGHT = 10.0  # and its exponential still fits FP16
_HIGHEST_DEGREE = 12
_MOST_FACTORS = 32


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-6)


def factors_of(formula: Formula) -> tuple[float, Powers]:
    if formula.op == "number":
        return formula.detail, {}
    if formula.op == "fneg":
        scale, powers = factors_of(formula.args[0])
        return -scale, powers
    if formula.op not in ("fmul", "fdiv"):
        return 1, {formula: 1}
    scale, powers = factors_of(formula.args[0])
    other_scale, others = factors_of(formula.args[1])
    sign = 1 if formula.op == "fmul" else -1
    for factor, power in others.items():
        powers[factor] = powers.get(factor, 0) + sign * power
    if not other_scale or sum(map(abs, powers.values())) > _MOST_FACTORS:
        return 1, {formula: 1}
    total = scale * other_scale if sign == 1 else scale / other_scale
    return total, {factor: power for factor, power in powers.items() if power}


def product_of(scale: float, powers: Powers) -> Formula:
    above = [factor for factor, power in powers.items() for _ in range(power)]
    below = [factor for factor, power in powers.items() for _ in range(-power)]
    if not above:
        above = [number(scale)]
    elif _close(scale, -1):
        above[0] = make("fneg", above[0])
    elif not _close(scale, 1):
        above[0] = make("fmul", above[0], scale)
    top = reduce(lambda x, y: make("fmul", x, y), above)
    return reduce(lambda x, y: make("fdiv", x, y), below, top)


def _added(first: Terms, second: Terms, factor: float) -> Terms:
    total = {key: first.get(key, 0) + factor * second.get(key, 0) for key in {**first, **second}}
    return {key: weight for key, weight in total.items() if weight}


def terms_of(formula: Formula) -> Terms:
    if formula.op in ("fadd", "fsub"):
        first, second = map(terms_of, formula.args)
        return _added(first, second, 1 if formula.op == "fadd" else -1)
    scale, powers = factors_of(formula)
    core = product_of(1, powers) if powers else None
    return _added({}, terms_of(core) if core and core.op in ("fadd", "fsub") else {core: 1}, scale)


def sum_of(terms: Terms) -> Formula:
    total: Formula | None = None
    for term, weight in sorted(terms.items(), key=lambda item: item[1] < 0):
        powers = factors_of(term)[1] if term else {}
        if total is None:
            total = product_of(weight, powers)
        else:
            total = make("fadd" if weight > 0 else "fsub", total, product_of(abs(weight), powers))
    return total or number(0)


def _coefficients(formula: Formula) -> dict[int, float] | None:
    """By degree, if it is a polynomial in the variable."""
    if formula.op in ("input", "number"):
        return {1: 1} if formula.op == "input" else {0: formula.detail}
    if formula.op not in ("fadd", "fsub", "fmul", "fneg"):
        return None
    first = _coefficients(formula.args[0])
    second = {0: -1.0} if formula.op == "fneg" else _coefficients(formula.args[1])
    if first is None or second is None:
        return None
    if formula.op in ("fadd", "fsub"):
        sign = 1 if formula.op == "fadd" else -1
        parts = [*first.items(), *((degree, sign * weight) for degree, weight in second.items())]
    else:
        parts = [(i + j, a * b) for i, a in first.items() for j, b in second.items()]
    total: dict[int, float] = {}
    for degree, weight in parts:
        total[degree] = total.get(degree, 0) + weight
    return total if max(total) <= _HIGHEST_DEGREE else None


def _shortest(formula: Formula) -> Formula:
    """Horner's form, if it is a polynomial and that is no longer."""
    weights = _coefficients(formula)
    if not weights or not formula.inputs:
        return formula
    (x,) = formula.inputs
    degrees = sorted((degree for degree, weight in weights.items() if weight), reverse=True)
    total = number(weights[degrees[0]] if degrees else 0)
    for degree, lower in zip(degrees, [*degrees[1:], 0], strict=False):
        squares, singles = divmod(degree - lower, 2)
        for factor in [make("fmul", x, x)] * squares + [x] * singles:
            total = factor if total is number(1) else make("fmul", factor, total)
        if degree and weights.get(lower):
            total = make("fadd", total, weights[lower])
    return min(total, formula, key=lambda choice: sum(bool(node.args) for node in choice.nodes))


def _affine(formula: Formula, scale: float, offset: float = 0) -> Formula:
    return _shortest(sum_of(_added({None: offset} if offset else {}, terms_of(formula), scale)))


def _is_multiple(formula: Formula, factor: float, other: Formula) -> bool:
    own = terms_of(formula)
    wanted = _added({}, terms_of(other), factor)
    return own.keys() == wanted.keys() and all(_close(own[key], wanted[key]) for key in own)


def _offset_call(formula: Formula, *names: str) -> tuple[float, float, Formula] | None:
    """c, d and the call, if the formula is c + d * call."""
    terms = terms_of(formula)
    calls = [term for term in terms if term]
    if len(calls) != 1 or calls[0].op not in names or None not in terms:
        return None
    return terms[None], terms[calls[0]], calls[0]


def _two_exponentials(formula: Formula) -> tuple[float, float, Formula] | None:
    """c, d and t, if the formula is c * exp(t) + d * exp(-t)."""
    terms = terms_of(formula)
    calls = [term for term in terms if term and term.op == "exp"]
    if len(terms) != 2 or len(calls) != 2 or not _is_multiple(calls[0].args[0], -1, calls[1].args[0]):
        return None
    return terms[calls[0]], terms[calls[1]], calls[0].args[0]


def _scaled(scale: float, formula: Formula) -> Formula:
    own, powers = factors_of(formula)
    return product_of(scale * own, powers)


def _simple_sum(formula: Formula) -> Formula:
    terms = terms_of(formula)
    if found := _offset_call(formula, "tanh", "erf", "sigmoid"):
        c, d, call = found
        t = call.args[0]
        if call.op == "sigmoid" and _close(c, -d):
            return _scaled(c, make("sigmoid", _affine(t, -1)))
        if call.op == "sigmoid" and _close(2 * c, -d):
            return _scaled(-c, make("tanh", _affine(t, 0.5)))
        if call.op != "sigmoid" and _close(abs(c), abs(d)):
            slope = make("fadd", make("fmul", make("fmul", t, t), _ERF_CUBIC), _ERF_LINEAR)
            logit = make("fmul", t, 2 if call.op == "tanh" else slope)
            return _scaled(2 * c, make("sigmoid", _affine(logit, d / c)))
    if len(terms) > 1 and None not in terms and _coefficients(formula) is None:
        parts = [(weight, Counter(factors_of(term)[1])) for term, weight in terms.items() if term]
        if common := reduce(lambda x, y: x & y, (powers for _, powers in parts)):
            rest: Terms = {}
            for weight, powers in parts:
                powers.subtract(common)
                rest = _added(rest, terms_of(product_of(weight, dict(powers))), 1)
            return _simple_product(make("fmul", product_of(1, dict(common)), _simple_sum(sum_of(rest))))
    return _shortest(sum_of(terms))


def _joined(above: Formula, below: Formula) -> Formula | None:
    """A quotient as one call."""
    if logistic := _offset_call(below, "exp"):
        c, d, power = logistic
        t = power.args[0]
        if c * d > 0 and above is power:
            return _scaled(1 / d, make("sigmoid", _affine(t, 1, math.log(d / c))))
        top = _offset_call(above, "exp")
        if top and top[2] is power and _close(c, d) and _close(top[0], -top[1]):
            return _scaled(top[1] / d, make("tanh", _affine(t, 0.5)))
    odd = _two_exponentials(above)
    even = _two_exponentials(below)
    if odd and even and _close(odd[0], -odd[1]) and _close(even[0], even[1]):
        return _scaled(odd[0] / even[0], make("tanh", odd[2]))
    return None


def _simple_product(formula: Formula) -> Formula:
    scale, powers = factors_of(formula)
    for below in [factor for factor, power in powers.items() if power < 0]:
        quotients = ((x, _joined(x, below)) for x, power in powers.items() if power > 0)
        above, call = next((pair for pair in quotients if pair[1]), (None, None))
        logistic = _offset_call(below, "exp")
        count = 1
        if above:
            powers[above] -= 1
        elif logistic and logistic[0] * logistic[1] > 0:
            c, d, power = logistic
            call = _scaled(1 / c, make("sigmoid", _affine(power.args[0], -1, math.log(c / d))))
            count = -powers[below]
        if call:
            powers[below] += count
            extra, factors = factors_of(call)
            for factor in factors:
                powers[factor] = powers.get(factor, 0) + count
            scale *= math.prod([extra] * count)
    return _shortest(product_of(scale, powers))


def _logarithm(x: Formula) -> Formula:
    if x.op == "sigmoid":
        return make("fneg", make("softplus", _affine(x.args[0], -1)))
    if (found := _offset_call(x, "exp")) and min(found[:2]) > 0:
        c, d, power = found
        return _affine(make("softplus", _affine(power.args[0], 1, math.log(d / c))), 1, math.log(c))
    return make("log", x)


def _simplified(node: Formula, args: list[Formula]) -> Formula:
    node = node.with_args(*args)
    if node.op in ("fadd", "fsub"):
        return _simple_sum(node)
    if node.op in ("fmul", "fdiv", "fneg"):
        return _simple_product(node)
    if node.op == "expm1":
        return make("fsub", make("exp", *args), 1)
    if node.op == "exp2":
        return make("exp", _affine(args[0], math.log(2)))
    if node.op == "erfc":
        return _simple_sum(make("fsub", 1, make("erf", *args)))
    if node.op in ("sinh", "cosh"):
        rising, falling = (make("exp", _affine(args[0], sign, -math.log(2))) for sign in (1, -1))
        return make("fsub" if node.op == "sinh" else "fadd", rising, falling)
    if node.op in ("log", "log1p"):
        return _logarithm(args[0] if node.op == "log" else _simple_sum(make("fadd", args[0], 1)))
    if node.op in ("log2", "log10"):
        return _scaled(1 / math.log(int(node.op[3:])), _logarithm(args[0]))
    return node


def _plain_softplus(t: Formula) -> Formula:
    return make("log", make("fadd", make("exp", t), 1))


def _clamped_softplus(t: Formula) -> Formula:
    return make("fmax", t, _plain_softplus(make("fmin", t, _SOFTPLUS_IS_STRAIGHT)))


def _split_softplus(t: Formula) -> Formula:
    return make("fadd", make("fmax", t, 0), make("log1p", make("exp", make("fneg", make("fabs", t)))))


def _with_softplus(form: Callable[[Formula], Formula], node: Formula, args: list[Formula]) -> Formula:
    return form(*args) if node.op == "softplus" else node.with_args(*args)


def _without_division(node: Formula, args: list[Formula]) -> Formula:
    """No vector unit divides."""
    if node.op != "fdiv":
        return node.with_args(*args)
    above, below = args
    if below.op == "sqrt":
        exponent = make("fmul", make("log", *below.args), -0.5)
    else:
        exponent = make("fneg", make("log", below))
    inverse = make("exp", exponent)
    return inverse if above is number(1) else make("fmul", above, inverse)


def spellings(formula: Formula) -> Iterator[Formula]:
    yield formula
    try:
        simple = formula.rebuilt(_simplified)
    except (ValueError, ZeroDivisionError):  # a constant is infinite, or a quotient of two underflows
        return
    for softplus in (_plain_softplus, _clamped_softplus, _split_softplus):
        spelled = simple.rebuilt(partial(_with_softplus, softplus))
        yield spelled
        yield spelled.rebuilt(_without_division)
