"""Derive the runtime's constants and polynomials: `python -m tests.patches.cc.runtime.fit_coefficients`.

Each polynomial is a weighted least-squares fit on Chebyshev nodes, which is close to minimax. Its degree
is the lowest that meets its tolerance. Coefficients are rounded one at a time, lowest first, and the rest
are fitted again, so that they make up for the rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp

FOLDER = Path(__file__).parents[4] / "patches" / "cc" / "runtime" / "math"
BANNER = "/* Written by the tests' fit_coefficients.py: least squares on Chebyshev nodes. Do not edit. */\n"
PRECISION = {"float": 24, "double": 53}
NODES = 96  # even, so that none falls on 0, where many of the quotients below are 0/0
WORKING_BITS = 400


@dataclass(frozen=True)
class Fit:
    """`function` on [low, high], with |error * weight| at most `tolerance` times 2**-precision."""

    name: str
    formula: str
    function: Callable
    low: float
    high: float
    weight: Callable = lambda x: 1
    tolerance: float = 0.2


def odd_tail(name, function, limit):
    """P in f(x) = x + x**3 P(x**2)."""

    def tail(z):
        return (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    return Fit(f"{name}_tail", f"({name}(t) - t) / t^3, x = t^2", tail, 0, limit**2, lambda z: z, 0.3)


def stirling_tail(z):
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def erfc_factor(t):
    x = 2 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (2 * x + 1) - 1


def fits(precision):
    erf_limit, erfc_limit = (4, 10.5) if precision == 24 else (6, 27.5)
    atanh_tail = odd_tail("atanh", mp.atanh, 0.1716).function
    return [
        Fit(
            "exp_tail", "(exp(x) - 1 - x) / x^2", lambda x: (mp.expm1(x) - x) / x**2, -0.347, 0.347, abs, 0.3
        ),
        Fit("exp2_tail", "(2^x - 1) / x", lambda x: (2**x - 1) / x, -0.5, 0.5, abs),
        Fit("log_tail", "(log(1 + x) - x) / x^2", lambda x: (mp.log1p(x) - x) / x**2, -0.293, 0.4143, abs),
        Fit(
            "wide_log_tail",
            "2 (atanh(t) - t - t^3 / 3) / t^5, x = t^2",
            lambda z: 2 * (atanh_tail(z) - mp.mpf(1) / 3) / z,
            0,
            0.1716**2,
            lambda z: z * z,
            2**-11,
        ),
        odd_tail("sin", mp.sin, 0.787),
        Fit(
            "cos_tail",
            "(cos(t) - 1 + t^2 / 2) / t^4, x = t^2",
            lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
            0,
            0.787**2,
            lambda z: z * z,
        ),
        odd_tail("tan", mp.tan, 0.787),
        odd_tail("asin", mp.asin, 0.5),
        odd_tail("atan", mp.atan, 1),
        odd_tail("sinh", mp.sinh, 1),
        Fit("cbrt_start", "cbrt(x)", mp.cbrt, 1, 8, lambda x: 1 / mp.cbrt(x), 2.0 ** (precision - 9)),
        Fit(
            "erf_tail",
            "erf(t) / t - 1, x = t^2",
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            0,
            1,
            tolerance=0.4,
        ),
        Fit(
            "log2_erfc",
            "log2(erfc(1 + x))",
            lambda x: mp.log(mp.erfc(1 + x), 2),
            0,
            erf_limit - 1,
            lambda x: max(mp.erfc(1 + x), 2.0 ** (6 - precision)) * mp.log(2),
        ),
        Fit(
            "erfc_factor",
            "erfc(t) exp(t^2) (2 t + 1) - 1, x = (t - 2) / (t + 2)",
            erfc_factor,
            -0.6,
            (erfc_limit - 2) / (erfc_limit + 2),
            tolerance=0.4,
        ),
        Fit("stirling_tail", "t times what Stirling's formula lacks, x = 1 / t^2", stirling_tail, 0, 1 / 64),
        Fit("lgamma_near_1", "lgamma(1 + x) / x", lambda x: mp.loggamma(1 + x) / x, -0.25, 0.25),
        Fit("lgamma_near_2", "lgamma(2 + x) / x", lambda x: mp.loggamma(2 + x) / x, -0.5, 0.5),
    ]


def rounded(value, bits):
    with mp.workprec(bits):
        return +value


def solve(fit, precision):
    """The coefficients, lowest first."""
    middle, radius = mp.mpf(fit.high + fit.low) / 2, mp.mpf(fit.high - fit.low) / 2
    nodes = [middle + radius * mp.cospi(mp.mpf(2 * k + 1) / (2 * NODES)) for k in range(NODES)]
    points = [(x, fit.function(x), mp.mpf(fit.weight(x))) for x in nodes]
    moments = [mp.fsum(w * w * x**k for x, _, w in points) for k in range(64)]
    targets = [mp.fsum(w * w * y * x**k for x, y, w in points) for k in range(32)]

    def complete(fixed, count):
        free = range(len(fixed), count)
        right = [targets[i] - mp.fsum(c * moments[i + j] for j, c in enumerate(fixed)) for i in free]
        return list(mp.lu_solve(mp.matrix([[moments[i + j] for j in free] for i in free]), right))

    def error(coefficients):
        return max(abs(mp.fsum(c * x**k for k, c in enumerate(coefficients)) - y) * w for x, y, w in points)

    count = next(n for n in range(2, 32) if error(complete([], n)) * 2**precision <= fit.tolerance)
    fixed = []
    while len(fixed) < count:
        fixed.append(rounded(complete(fixed, count)[0], precision))
    return fixed


def literal(value, precision):
    digits, exponent = float(rounded(value, precision)).hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}{'f' if precision == 24 else ''}"


def constants(precision):
    """NAME, and for some NAME_1, NAME_2 ...: short pieces that add up to it and multiply exactly."""
    half, quadrant_piece = precision // 2, 12 if precision == 24 else 33
    table = {
        "LN2": (mp.log(2), [half]),
        "LOG2_E": (1 / mp.log(2), [half]),
        "LOG10_2": (mp.log10(2), [half]),
        "LOG10_E": (1 / mp.log(10), [half]),
        "TWO_THIRDS": (mp.mpf(2) / 3, [half]),
        "HALF_LOG_2PI": (mp.log(2 * mp.pi) / 2, [half]),
        "LOG_PI": (mp.log(mp.pi), [half]),
        "HALF_PI": (mp.pi / 2, [precision]),
        "QUADRANT": (mp.pi / 2, [quadrant_piece] * 3),
        "TWO_OVER_PI": (2 / mp.pi, []),
        "SQRT_HALF": (mp.sqrt(0.5), []),
    }
    for name, (value, widths) in table.items():
        yield name, value
        for index, width in enumerate([*widths, precision] if widths else [], 1):
            piece = rounded(value, width)
            yield f"{name}_{index}", piece
            value -= piece


def coefficient_header(kind):
    precision = PRECISION[kind]
    lines = [BANNER]
    with mp.workprec(WORKING_BITS):
        lines += [f"#define {name} ({literal(value, precision)})" for name, value in constants(precision)]
        for fit in fits(precision):
            top, *rest = [literal(c, precision) for c in reversed(solve(fit, precision))]
            lines += ["", f"/* {fit.formula}, for x in [{fit.low:.4g}, {fit.high:.4g}] */"]
            lines.append(f"INLINE {kind} {fit.name}({kind} x) {{")
            if kind == "float":  # straight-line code, which vectorises
                lines += [f"    float p = {top};", *(f"    p = p * x + {c};" for c in rest[:-1])]
                lines.append(f"    return p * x + {rest[-1]};")
            else:  # each operation is a call, so a loop is much smaller
                lines += ["    static const double terms[] = {", *rows([top, *rest], 4, 8), "    };"]
                lines.append(f"    return horner(x, terms, {len(rest) + 1});")
            lines.append("}")
    return "\n".join(lines) + "\n"


def rows(items, width, indent):
    return [" " * indent + ", ".join(items[at : at + width]) + "," for at in range(0, len(items), width)]


def pi_header():
    words = 40
    with mp.workprec(32 * words + 64):
        bits, quarter_pi = int(mp.ldexp(2 / mp.pi, 32 * (words - 2))), int(mp.ldexp(mp.pi / 4, 64))
    table = [f"{bits >> 32 * index & 0xFFFFFFFF:#010x}" for index in reversed(range(words))]
    lines = [
        "/* Written by tests/patches/cc/runtime/fit_coefficients.py. Do not edit. */\n",
        f"#define QUARTER_PI_BITS {quarter_pi:#x}ull\n",
        "/* 2 / pi in binary. The point follows the second word. */",
        "static const uint32_t TWO_OVER_PI_BITS[] = {",
        *rows(table, 8, 4),
        "};",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (FOLDER / "pi_bits.h").write_text(pi_header(), newline="\n")
    for kind in PRECISION:
        (FOLDER / f"coefficients_{kind}.h").write_text(coefficient_header(kind), newline="\n")
