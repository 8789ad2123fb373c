"""Holds -ffast-math to its contract, on generated formulas and every FP16 input. NumPy is the oracle.

python -m tests.patches.cc.approximate.contract 0 300      seeds 0 to 299, each on one of the chips in turn
"""

import argparse
import math
import random
import re
import sys

import numpy as np

from blobkit._base.clang import CSource
from blobkit.formats.chips import CORES
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from blobkit.patches.cc import compile_c
from tests.patches.cc.support import PRELUDE, elementwise

TOLERANCE = 2.0**-8
EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
_ROUNDS_TO_INFINITY = 65520


def _each(function):
    return lambda x: np.vectorize(function, otypes=[float])(x)


FUNCTIONS = {
    **{
        f"{name}f": getattr(np, name)
        for name in ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt"]
    },
    **{
        f"{name}f": getattr(np, name)
        for name in ["tanh", "sinh", "cosh", "sin", "cos", "fabs", "fmin", "fmax", "copysign"]
    },
    "atanf": np.arctan,
    "erff": _each(math.erf),
    "erfcf": _each(math.erfc),
    "powf": np.power,
}
_EXACT = ("fabsf", "fminf", "fmaxf", "copysignf")
# Pieces of the formulas that people write, so that the compiler's identities come into play.
_SHAPES = (
    *(
        "({a} + {b})",
        "({a} - {b})",
        "({a} * {b})",
        "({a} * {b})",
        "({a} / {b})",
        "({a} * {c})",
        "({a} + {c})",
    ),
    *("(-{a})", "fminf({a}, {c})", "fmaxf({a}, {c})", "fmaxf({a}, {b})", "IF({a} > {c}, {b}, {a})"),
    *("IF(x < {c}, {a}, {b})", "({b} / (1.0f + expf({a})))", "(1.0f + tanhf({a}))", "(1.0f + erff({a}))"),
    *("logf(1.0f + expf({a}))", "log1pf(expf({a}))", "(expf({a}) - 1.0f)", "expf(-fabsf({a}))"),
    *("(expf({a}) / ({c} + expf({a})))", "sqrtf({a} * {a} + 1.0f)", "logf(fabsf({a}) + {c})"),
    *(f"{name}({{a}})" for name in FUNCTIONS if name not in ("fminf", "fmaxf", "copysignf", "powf")),
)
_CONSTANTS = (1, 1, 2, 3, 6, 0.5, 0.1, 0.044715, 1.702, 20, 100, 3000, 1e5, 1e-2, 1e-4, 1e-6, -1, -0.25, -8)


def random_formula(seed):
    """In x, and for every fourth seed in a second input w too."""
    rng = random.Random(seed)
    variables = "xxw" if seed % 4 == 3 else "x"

    def term(depth):
        if depth == 0 or rng.random() < 0.15:
            return rng.choice(variables)
        constant = f"({float(rng.choice(_CONSTANTS))!r}f)"
        return rng.choice(_SHAPES).format(a=term(depth - 1), b=term(rng.randrange(depth)), c=constant)

    return rng.choice(_SHAPES).format(a=term(rng.randint(1, 3)), b=term(1), c="1.0f")


def evaluated(formula, x, w, dtype, nudge=lambda value: value, flush=lambda value: value):
    """`nudge` stands for the error of each library function, and `flush` for what befalls its subnormals."""

    def library(name):
        def call(*args):
            value = FUNCTIONS[name](*(flush(np.asarray(arg, np.float64)) for arg in args))
            if name in ("fminf", "fmaxf"):  # -ffast-math rules out NaN, so it is not dropped here
                value = np.where(np.isnan(args[0] + args[1]), np.nan, value)
            if name in ("sinf", "cosf") and dtype == np.float32:  # FP32 cannot place so large an angle
                value = np.where(abs(args[0]) > 2.0**21, np.nan, value)
            return np.asarray(value if name in _EXACT else flush(nudge(value)), dtype)

        return call

    names = {name: library(name) for name in FUNCTIONS}
    names |= {"x": x.astype(dtype), "w": w.astype(dtype), "IF": np.where, "number": dtype}
    python = re.sub(r"\b(\d[\d.]*(?:e[-+]?\d+)?)f\b", r"number(np.float32(\1))", formula)
    with np.errstate(all="ignore"):
        return np.broadcast_to(eval(python, {"np": np, **names}), x.shape).astype(np.float64)


def allowance(formula, x, w):
    """The exact values, and the errors that the contract allows. NaN where it promises nothing."""
    flushed = [np.where(abs(v) < 2.0**-14, np.copysign(0, v), v) for v in (x, w)]
    exact = evaluated(formula, *flushed, np.float64)
    rng = np.random.default_rng(0)
    nudges = [lambda v: v * (1 + 2.0**-22), lambda v: v * (1 - 2.0**-22)]
    nudges += [lambda v: v * (1 + rng.choice([-1, 1], np.shape(v)) * 2.0**-22)] * 2
    variants = [{"nudge": nudge} for nudge in nudges]
    variants.append({"flush": lambda v: np.where(abs(v) < 2.0**-126, 0, v)})
    with np.errstate(all="ignore"):
        # What FP32 may lose, with a library good to a few units in the last place, or by flushing.
        own = np.max([abs(evaluated(formula, *flushed, np.float32, **v) - exact) for v in variants], axis=0)
        floor = np.maximum(abs(flushed[1].astype(float)), 1) if "w" in formula else 1
        if "w" in formula:
            floor = floor * np.maximum(abs(flushed[0].astype(float)), 1)
        allowed = TOLERANCE * np.maximum(abs(exact), floor) + own
    return exact, np.where(np.isfinite(allowed) & ~np.isnan(x) & ~np.isnan(w), allowed, np.nan)


def in_double(formula):
    """The same formula, as people write it who forget the suffixes."""
    return re.sub(r"(?<=[\w.])f\b", "", formula)


def kernel_for(formula, chip="3720", fast_math=True):
    statement = f"float x = a[i], w = b[i]; (void)w; y[i] = {formula};"
    declarations = "#include <math.h>\n#define IF(test, a, b) ((test) ? (a) : (b))"
    source = CSource(PRELUDE + elementwise("_Float16", statement, declarations=declarations))
    return compile_c(source, fast_math=fast_math, chip=chip, verify=True).kernel


def run(kernel, chip, x, w):
    staged = stage([x, w], [x])
    cycles = ShaveCore(staged.memory, chip).run(kernel, staged.call, 500_000_000).cycles
    return staged.outputs[0].astype(np.float64), cycles


def second_input():
    """Half of its values are of ordinary size."""
    rng = np.random.default_rng(1)
    ordinary = rng.normal(0, 2, EVERY_HALF.size).astype(np.float16)
    return np.where(rng.random(ordinary.size) < 0.5, ordinary, rng.permutation(EVERY_HALF))


def breach(formula, chip="3720", kernel=None):
    """How the kernel breaks the contract, if it does."""
    x = EVERY_HALF
    w = second_input() if "w" in formula else np.zeros_like(x)
    y, _ = run(kernel or kernel_for(formula, chip), chip, x, w)
    exact, allowed = allowance(formula, x, w)
    with np.errstate(invalid="ignore"):
        ours, wanted = (np.clip(v, -_ROUNDS_TO_INFINITY, _ROUNDS_TO_INFINITY) for v in (y, exact))
        wrong = np.flatnonzero(~np.isnan(allowed) & ~(abs(ours - wanted) <= allowed))
    if not len(wrong):
        return None
    at = wrong[len(wrong) // 2]
    return (
        f"{formula} on NPU{chip}: {len(wrong)} wrong, as {y[at]} for {exact[at]} at x = {x[at]}, w = {w[at]}"
    )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int, help="one past the last seed")
    options = parser.parse_args(argv)
    seeds = range(options.first, options.stop)
    failed = 0
    for seed in seeds:
        if message := breach(random_formula(seed), list(CORES)[seed % len(CORES)]):
            print(f"seed {seed}: {message}", flush=True)
            failed += 1
    print(f"{len(seeds) - failed:,} of {len(seeds):,} formulas keep the contract on all 65,536 inputs")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
