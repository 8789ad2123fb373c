"""On the emulated SHAVE, the runtime gives the bits whose accuracy tests/patches/cc/runtime measures."""

from itertools import product

import numpy as np
import pytest

from blobkit._base.clang import CSource
from blobkit.oracle.flushes import without_subnormals
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from blobkit.patches.cc import compile_c
from tests.patches.cc.runtime.accuracy import (
    FUNCTIONS,
    assert_same,
    c_name,
    hard_values,
    same_values,
    samples,
    with_edges,
)
from tests.patches.cc.runtime.hosted import hosted_runtime

EXACT = {
    **dict.fromkeys(["sqrt", "floor", "ceil", "trunc", "round", "rint", "logb"], 1),
    **dict.fromkeys(["fmod", "remainder", "fdim", "nextafter"], 2),
}
GROUPS = {
    "exponential": "exp exp2 expm1 log log2 log10 log1p pow cbrt hypot",
    "trigonometric": "sin cos tan asin acos atan atan2",
    "hyperbolic": "sinh cosh tanh asinh acosh atanh",
    "special": "erf erfc lgamma tgamma",
    "exact": " ".join(EXACT),
}


def run_on_shave(expressions, kind, inputs, chip="3720"):
    """A loop for each expression of x and y, over its own row of the inputs. Gives the rows of results."""
    loops = (
        f"for (int i = {row} * n; i < {row + 1} * n; i++) {{ {kind} x = a[i], y = b[i]; out[i] = {text}; }}"
        for row, text in enumerate(expressions)
    )
    source = f"""#include <blobkit/kernel.h>
        #include <math.h>
        BLOBKIT_KERNEL(args) {{
            {kind} *a = bk_data(args, 0), *b = bk_data(args, 1), *out = bk_data(args, 2);
            int n = bk_dim(args, 0, 0);
            {" ".join(loops)}
        }}"""
    staged = stage(inputs, inputs[:1])
    ShaveCore(staged.memory, chip).run(
        compile_c(CSource(source), descriptor_size=0x28, chip=chip, verify=True).kernel, staged.call
    )
    return staged.outputs[0]


def test_the_groups_cover_the_library():
    assert set(" ".join(GROUPS.values()).split()) == {*FUNCTIONS, *EXACT}


# The double functions share their source with the float ones. These two groups have 64-bit integer code too.
@pytest.mark.parametrize(
    ("group", "kind"),
    [*((group, "float") for group in GROUPS), ("trigonometric", "double"), ("exact", "double")],
)
def test_math_functions(group, kind):
    for name, row, results in results_of(group, kind, "3720"):
        assert_same(results, hosted_runtime()(name, *row), np.full(len(results), name), *row)


@pytest.mark.parametrize("group", GROUPS)
def test_math_functions_where_floats_are_flushed(group):
    """A subnormal argument counts as itself or as zero, and a result is off by less than the least normal."""
    for name, row, results in results_of(group, "float", "4000"):
        right = np.zeros(len(results), bool)
        for arguments in product(*((one, without_subnormals(one)) for one in row)):
            expected = hosted_runtime()(name, *arguments)
            with np.errstate(all="ignore"):
                gap = np.abs(without_subnormals(results) - without_subnormals(expected))
            right |= same_values(results, expected) | (gap <= np.finfo(np.float32).smallest_normal)
        assert right.all(), (name, results[~right][:3], [one[~right][:3] for one in row])


def results_of(group, kind, chip):
    """Each function's name in C, its arguments and what the chip gives for them."""
    dtype = np.float32 if kind == "float" else np.float64
    rng, names, rows = np.random.default_rng(1), GROUPS[group].split(), []
    with np.errstate(all="ignore"):
        for name in names:
            if name in EXACT:
                rows.append(with_edges([hard_values(rng, dtype, 400) for _ in range(EXACT[name])]))
            else:
                rows.append(with_edges(samples(FUNCTIONS[name], dtype, 400, rng)))
    width = max(len(row[0]) for row in rows)
    inputs = [np.array([np.resize(row[side], width) for row in rows]) for side in (0, -1)]
    calls = [
        f"{c_name(name, dtype)}({', '.join('xy'[: len(row)])})" for name, row in zip(names, rows, strict=True)
    ]
    for name, row, results in zip(names, rows, run_on_shave(calls, kind, inputs, chip), strict=True):
        yield c_name(name, dtype), row, results[: len(row[0])]


def test_double_arithmetic():
    rng, expressions = (
        np.random.default_rng(2),
        ["x + y", "x - y", "x * y", "x / y", "(float)x", "(_Float16)x", "x < y"],
    )
    with np.errstate(all="ignore"):
        x, y = with_edges([hard_values(rng, np.float64, 4000) for _ in range(2)])
        half = without_subnormals(x.astype(np.float16))  # the hardware widens it again
        expected = [x + y, x - y, x * y, x / y, x.astype(np.float32), half, x < y]
        results = run_on_shave(
            expressions, "double", [np.tile(side, (len(expressions), 1)) for side in (x, y)]
        )
        for actual, wanted in zip(results, expected, strict=True):
            assert_same(actual, wanted.astype(np.float64), x, y)
