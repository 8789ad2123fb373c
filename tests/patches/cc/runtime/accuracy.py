"""The inexact math functions: their references, their stated bounds, and how their error is measured.

Float results are judged by NumPy and the host's libm in float64, and double results by mpmath.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import numpy as np


@dataclass(frozen=True)
class Function:
    bound: float  # in ULPs, for both types
    wide: Callable  # on float64 arrays
    exact: Callable  # on mpmath numbers
    spans: tuple  # for each argument, where most of its samples go
    # Below 0, lgamma has zeros between its poles. Near them its error is in ULPs of 1.
    absolute_below_zero: bool = False


def _scalar(function, at_pole):
    def guarded(x):
        try:
            return function(x)
        except OverflowError:
            return math.copysign(math.inf, x) if function is math.gamma else math.inf
        except ValueError:
            return at_pole(x)

    return np.vectorize(guarded, otypes=[np.float64])


def _unary(bound, wide, exact, low, high, **options):
    return Function(bound, wide, exact, ((low, high),), **options)


FUNCTIONS = {
    "exp": _unary(1.2, np.exp, mp.exp, -750, 750),
    "exp2": _unary(1.3, np.exp2, lambda x: 2**x, -1100, 1100),
    "expm1": _unary(2.2, np.expm1, mp.expm1, -50, 750),  # doubles reach 1.88
    "log": _unary(1.3, np.log, mp.log, 0, 16),
    "log2": _unary(1.3, np.log2, lambda x: mp.log(x, 2), 0, 16),
    "log10": _unary(1.3, np.log10, mp.log10, 0, 16),
    "log1p": _unary(1.6, np.log1p, mp.log1p, -1, 16),
    "pow": Function(1.5, np.power, mp.power, ((0, 16), (-2000, 2000))),
    "cbrt": _unary(1, np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x)), -64, 64),
    "hypot": Function(1.3, np.hypot, mp.hypot, ((-8, 8), (-8, 8))),
    "sin": _unary(2.5, np.sin, mp.sin, -8000, 8000),
    "cos": _unary(2.5, np.cos, mp.cos, -8000, 8000),
    "tan": _unary(4, np.tan, mp.tan, -8000, 8000),
    "asin": _unary(2.5, np.arcsin, mp.asin, -1, 1),
    "acos": _unary(1.5, np.arccos, mp.acos, -1, 1),
    "atan": _unary(2.5, np.arctan, mp.atan, -16, 16),
    "atan2": Function(2.5, np.arctan2, mp.atan2, ((-8, 8), (-8, 8))),
    "sinh": _unary(2, np.sinh, mp.sinh, -750, 750),
    "cosh": _unary(2, np.cosh, mp.cosh, -750, 750),
    # One expm1 and one division, chosen for speed over a form that stays within 1.5. Floats reach 2.50.
    "tanh": _unary(2.6, np.tanh, mp.tanh, -24, 24),
    "asinh": _unary(2, np.arcsinh, mp.asinh, -16, 16),
    "acosh": _unary(2.5, np.arccosh, mp.acosh, 1, 16),
    "atanh": _unary(2, np.arctanh, mp.atanh, -1, 1),
    "erf": _unary(1.5, _scalar(math.erf, None), mp.erf, -7, 7),
    "erfc": _unary(4, _scalar(math.erfc, None), mp.erfc, -7, 28),
    "lgamma": _unary(
        3,  # the worst of all floats from 1 to 2 is 2.98, at 1.5354995
        _scalar(math.lgamma, lambda x: math.inf),
        lambda x: mp.loggamma(x).real,
        -40,
        200,
        absolute_below_zero=True,
    ),
    "tgamma": _unary(
        3, _scalar(math.gamma, lambda x: math.nan if x else math.copysign(math.inf, x)), mp.gamma, -190, 190
    ),
}


def c_name(name, dtype):
    return name + "f" * (dtype == np.float32)


def random_bits(rng, dtype, count):
    """Every bit pattern is as likely as any other."""
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def edge_values(dtype):
    info = np.finfo(dtype)
    small = [0, info.smallest_subnormal, info.tiny - info.smallest_subnormal, info.tiny, info.eps]
    plain = [0.5, 1 - info.epsneg, 1, 1 + info.eps, 1.5, 2, 2.5, 3, 4, 1 / info.eps - 0.5, 1 / info.eps + 1]
    positive = np.array([*small, *plain, 2 / info.eps, info.max, np.inf], dtype)
    return np.concatenate([positive, -positive, np.array([np.nan], dtype)])


def all_pairs(values, arity=2):
    return [grid.ravel() for grid in np.meshgrid(*[values] * arity)]


def samples(function, dtype, count, rng):
    """A quarter are random bits, a quarter uniform over the span, and the rest crowd round 0 and 1."""

    def column(low, high):
        part = count // 4
        shrunk = rng.uniform(low, high, part) * 2.0 ** rng.uniform(-12, 0, part)
        near_one = rng.choice([-1, 1] if low < 0 else [1], part) + rng.normal(size=part) * 2.0 ** rng.uniform(
            -12, 1, part
        )
        ranges = np.concatenate([rng.uniform(low, high, part), shrunk, near_one]).astype(dtype)
        return rng.permutation(np.concatenate([random_bits(rng, dtype, part), ranges]))

    return [column(*span) for span in function.spans]


def same_values(a, b):
    """Equal, with the sign of 0 counted and all NaNs alike."""
    return (a == b) & (np.signbit(a) == np.signbit(b)) | (a != a) & (b != b)


def ulp_errors(function, arguments, results):
    """The error of each result. It is infinite for a wrong NaN, a wrong infinity or a wrong sign."""
    info = np.finfo(results.dtype)
    with np.errstate(all="ignore"):
        wide = function.wide(*(argument.astype(np.float64) for argument in arguments))
        size = np.abs(wide)
        if function.absolute_below_zero:
            size = np.where(arguments[0] < 0, np.maximum(size, 1), size)
        ulp = 2.0 ** (np.frexp(np.clip(size, info.tiny, info.max))[1] - 1 - info.nmant)
        errors = np.abs(results - wide) / ulp
        ordinary = np.isfinite(wide.astype(results.dtype)) & np.isfinite(results)
        if results.dtype == np.float64:
            with mp.workprec(120):
                regular = np.all([np.isfinite(argument) & (argument != 0) for argument in arguments], axis=0)
                for at in np.flatnonzero(ordinary & regular & (wide != 0)):
                    exact = function.exact(*(mp.mpf(float(argument[at])) for argument in arguments))
                    errors[at] = abs(mp.mpf(float(results[at])) - exact) / mp.mpf(float(ulp[at]))
        special = np.where(same_values(results, wide.astype(results.dtype)), 0, np.inf)
    return np.where(ordinary & (np.signbit(results) == np.signbit(wide)), errors, special)


def assert_same(actual, expected, *arguments):
    wrong = np.flatnonzero(~same_values(actual, expected))[:3]
    assert not len(wrong), f"{actual[wrong]} for {expected[wrong]}, from {[a[wrong] for a in arguments]}"


def with_edges(arguments):
    """The arguments, followed by every combination of edge values."""
    edges = all_pairs(edge_values(arguments[0].dtype), len(arguments))
    return [np.concatenate(pair) for pair in zip(arguments, edges, strict=True)]


def hard_values(rng, dtype, count):
    """Random bits, subnormals, and moderate numbers with short significands, whose results tie or cancel."""
    part, info = count // 4, np.finfo(dtype)
    short = rng.integers(-64, 64, part) * 2.0 ** rng.integers(-3, 3, part)
    sparse = (1 + 2.0 ** -rng.integers(0, 54, part)) * 2.0 ** rng.integers(-60, 60, part)
    tiny = rng.normal(size=part // 2) * float(info.tiny) * 2.0 ** rng.integers(-info.nmant, 4, part // 2)
    moderate = rng.normal(size=part // 2) * 2.0 ** rng.integers(0, 66, part // 2)
    made = np.concatenate([short, sparse * rng.choice([-1, 1], part), tiny, moderate]).astype(dtype)
    return rng.permutation(np.concatenate([made, random_bits(rng, dtype, count - len(made))]))
