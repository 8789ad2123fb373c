"""Which formulas of floats -ffast-math takes out of double."""

import math

import numpy as np
import pytest

from blobkit._base.clang import CSource
from blobkit.patches.cc.compiler import stage_text
from tests.patches.cc.support import PRELUDE, compiled, elementwise, emulate

SHORTENED = {
    "1.0 / sqrt(a[i] + 1e-5)": lambda a, b: 1 / np.sqrt(a + 1e-5),
    "b[i] / sqrt(fabsf(a[i])) * 0.1 + b[i]": lambda a, b: b / np.sqrt(abs(a)) * 0.1 + b,
    "b[i] + pow(a[i], 2)": lambda a, b: b + a * a,
    "erf(a[i])": lambda a, b: np.vectorize(math.erf)(a),
}
KEPT = (
    "(double)a[i] * b[i] - a[i] * b[i]",
    "exp(a[i]) / exp(b[i])",
    "exp(a[i]) - 1",
    "sin(a[i] * 1000.1)",
    "sqrt(a[i]) - sqrt(b[i])",
    "a[i] * 1e-60 / b[i]",
)


def kernel(formula):
    return elementwise("float", f"y[i] = {formula};", declarations="#include <math.h>")


def uses_double(formula, fast_math=True):
    return "f64" in stage_text(CSource(PRELUDE + kernel(formula)), "approximate", fast_math=fast_math)


@pytest.mark.parametrize("formula", SHORTENED)
def test_an_incidental_double_becomes_a_float(formula):
    assert not uses_double(formula)
    a = np.float32([*np.geomspace(1e-9, 1e9, 99), -0.9999e-5])  # the last one cancels most of the epsilon
    b = np.linspace(1, 7, a.size, dtype=np.float32)
    y, _ = emulate(compiled(kernel(formula), fast_math=True).kernel, [a, b], a)
    np.testing.assert_allclose(y, SHORTENED[formula](a.astype(float), b.astype(float)), rtol=5e-7)


@pytest.mark.parametrize("formula", KEPT)
def test_double_stays_where_its_digits_or_its_range_may_count(formula):
    assert uses_double(formula)


def test_double_stays_without_fast_math():
    assert uses_double("1.0 / sqrt(a[i] + 1e-5)", fast_math=False)
