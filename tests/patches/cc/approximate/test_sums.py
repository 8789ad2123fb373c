"""Sums of exponentials: the hardware's only where the compiler sees that the largest term is 1."""

import numpy as np
import pytest

from blobkit._base.clang import CSource
from blobkit.patches.cc.compiler import stage_text
from tests.patches.cc.support import PRELUDE, compiled, emulate

SEARCHES = {
    "from the first": "float m = x[0]; for (unsigned i = 1; i < n; i++) m = fmaxf(m, x[i]);",
    "from infinity": "float m = -INFINITY; for (unsigned i = 0; i < n; i++) if (x[i] > m) m = x[i];",
    "from far below": "float m = -1e30f; for (unsigned i = 0; i < n; i++) m = x[i] > m ? x[i] : m;",
    "by a pointer": "float m = x[0]; for (const _Float16 *p = x + 1; p < x + n; p++) m = fmaxf(m, *p);",
    "in double": "float m = x[0]; for (unsigned i = 1; i < n; i++) m = fmax(m, x[i]);",
}
NOT_SEARCHES = {
    "none": "float m = 0;",
    "from zero": "float m = 0; for (unsigned i = 0; i < n; i++) m = fmaxf(m, x[i]);",
    "of a part": "float m = x[0]; for (unsigned i = 1; i < n / 2; i++) m = fmaxf(m, x[i]);",
    "with a gap": "float m = x[0]; for (unsigned i = 2; i < n; i++) m = fmaxf(m, x[i]);",
    "by a late pointer": "float m = x[0]; for (const _Float16 *p = x + 2; p < x + n; p++) m = fmaxf(m, *p);",
    "short of the end": "float m = x[0]; for (const _Float16 *p = x; p < x + n - 1; p++) m = fmaxf(m, *p);",
    "of every other": "float m = x[0]; for (const _Float16 *p = x; p < x + n; p += 2) m = fmaxf(m, *p);",
    "for the least": "float m = x[0]; for (unsigned i = 1; i < n; i++) m = fminf(m, x[i]);",
    "sometimes": "float m = x[0]; if (n & 1) for (unsigned i = 1; i < n; i++) m = fmaxf(m, x[i]);",
    "out of date": SEARCHES["from the first"] + "((_Float16 *)x)[1] = x[2];",
}
SOFTMAX = "for (unsigned i = 0; i < n; i++) y[i] = expf(x[i] - m) / s;"


def source(search, ending=SOFTMAX):
    return f"""#include <math.h>
        BLOBKIT_KERNEL(args) {{
            const _Float16 *x = bk_data(args, 0);
            _Float16 *y = bk_data(args, 1);
            unsigned n = bk_count(args, 0);
            {search}
            float s = 0;
            for (unsigned i = 0; i < n; i++) s += expf(x[i] - m);
            {ending}
        }}"""


def approximated(text):
    return stage_text(CSource(PRELUDE + text), "approximate", fast_math=True).split("\nfunction")[0]


def assert_is_softmax(text, x):
    x = x.astype(np.float16)
    y, _ = emulate(compiled(text, fast_math=True).kernel, [x], x)
    powers = np.exp(x.astype(float) - x.max())
    np.testing.assert_allclose(y, powers / powers.sum(), rtol=1e-2, atol=2.0**-14)


@pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
def test_softmax_uses_the_hardware_and_keeps_a_long_tail(search):
    text = approximated(source(search))
    assert text.count("half.exp") == 2 and "call" not in text
    # Each of the small terms is below FP16's range, and together they outweigh the first.
    assert_is_softmax(source(search), np.append([3, -np.inf], np.full(32_000, -7.1)))
    assert_is_softmax(source(search), np.random.default_rng(0).normal(-300, 3, 301))


@pytest.mark.parametrize("search", NOT_SEARCHES.values(), ids=NOT_SEARCHES)
def test_other_offsets_keep_the_range_of_fp32(search):
    assert "half.exp" not in approximated(source(search))


@pytest.mark.parametrize(("searched", "is_known"), [("r * n + i", True), ("r * r + i", False), ("i", False)])
def test_a_row_may_be_reached_by_a_product(searched, is_known):
    text = f"""#include <math.h>
        BLOBKIT_KERNEL(args) {{
            const _Float16 *x = bk_data(args, 0);
            _Float16 *y = bk_data(args, 1);
            for (int r = 0, n = bk_dim(args, 0, 0); r < bk_dim(args, 0, 1); r++) {{
                float m = -INFINITY, s = 0;
                for (int i = 0; i < n; i++) m = fmaxf(m, x[{searched}]);
                for (int i = 0; i < n; i++) s += y[r * n + i] = expf(x[n * r + i] - m);
                for (int i = 0; i < n; i++) y[r * n + i] /= s;
            }}
        }}"""
    assert ("half.exp" in approximated(text)) == is_known


def test_softmax_with_the_functions_for_double():
    text = source(SEARCHES["in double"]).replace("expf", "exp")
    assert "f64" not in approximated(text)
    assert_is_softmax(text, np.random.default_rng(0).normal(-300, 3, 301))


@pytest.mark.parametrize("centre", [-60, 60])
def test_softmax_without_a_maximum(centre):
    assert_is_softmax(source(NOT_SEARCHES["none"]), np.random.default_rng(0).normal(centre, 3, 301))


@pytest.mark.parametrize("ending", ["y[0] = (s - 1) * 1000;", "*(float *)y = s;", "y[0] = s > 2;"])
def test_a_sum_that_does_more_than_scale_stays_precise(ending):
    text = approximated(source(SEARCHES["from the first"], ending))
    assert "= exp " in text and "half.exp" not in text
