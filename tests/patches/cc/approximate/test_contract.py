"""The contract of -ffast-math on every FP16 input. The command in contract.py runs more seeds."""

import numpy as np
import pytest

from blobkit.formats.chips import CORES
from blobkit.patches.cc import compiler
from blobkit.patches.cc.approximate import rewriting
from blobkit.patches.cc.approximate.search import Tolerance
from tests.patches.cc.approximate.contract import breach, in_double, kernel_for, random_formula, run
from tests.patches.cc.support import compiled, elementwise, emulate

# With the most cycles for eight elements on NPU3720. In FP32, each would take over 20.
IN_FP16 = {
    "expf(x)": 3,
    "logf(fabsf(x)) * 0.5f": 5,
    "expf(x) / (1.0f + expf(x))": 3,
    "x * expf(x) / (1.0f + expf(x))": 4,
    "(expf(2.0f * x) - 1.0f) / (expf(2.0f * x) + 1.0f)": 3,
    "(expf(x) - expf(-x)) / (expf(x) + expf(-x))": 3,
    "logf(1.0f / (1.0f + expf(-x)))": 9,
    "-logf(1.0f - 1.0f / (1.0f + expf(-x)))": 9,
    "0.5f * x * (1.0f + erff(x / 1.41421356f))": 8,
    "0.5f * x + 0.5f * x * tanhf(0.79788456f * (x + 0.044715f * powf(x, 3.0f)))": 8,
    "x * tanhf(log1pf(expf(x)))": 8,
    "x * tanhf(IF(x > 20.0f, x, logf(1.0f + expf(x))))": 10,
    "log1pf(expf(x))": 8,
    "fmaxf(x, 0.0f) + logf(1.0f + expf(-fabsf(x)))": 8,
    "IF(x > 0.0f, x, expm1f(x))": 5,
    "1.0507f * IF(x > 0.0f, x, 1.67326f * (expf(x) - 1.0f))": 7,
    "x / (1.0f + expf(-x)) * w": 5,
    "x / (1.0f + expf(-w * x))": 7,
}
# FP16 would overflow, underflow or cancel in these.
BEYOND_FP16 = (
    "100.0f * logf(1.0f + fabsf(x) / 100.0f)",
    "60000.0f / (1.0f + expf(x))",
    "expf(fminf(x, 20.0f)) * 1e-6f",
    "logf(x * x)",
    "1000.0f * (tanhf(x) - x / (1.0f + fabsf(x)))",
    "expm1f(x) / x",
    "x / sqrtf(1.0f + x * x)",
    "x * x * 1e-3f - x",
    "sinf(x) + cosf(x)",
    "expf(x) * 1e-4f - w",
    "IF(tanhf(x) > 0.5f, 1.0f, 100.0f)",
)


@pytest.mark.parametrize(("formula", "cycles"), IN_FP16.items())
def test_textbook_formulas_are_right_and_fast(formula, cycles):
    kernel = kernel_for(formula)
    assert breach(formula, kernel=kernel) is None
    x = np.ones(8192, np.float16)
    assert run(kernel, "3720", x, x)[1] < cycles * x.size / 8


@pytest.mark.parametrize("formula", [text for text in IN_FP16 if "w" not in text][::3])
def test_a_formula_in_double_is_as_fast(formula):
    kernel = kernel_for(in_double(formula))
    assert breach(formula, kernel=kernel) is None
    x = np.ones(8192, np.float16)
    assert run(kernel, "3720", x, x)[1] < IN_FP16[formula] * x.size / 8


def test_double_stays_where_fp32_would_not_do():
    x = np.float16([1, 2.5, -700])
    assert run(kernel_for("(exp(x * 1e-9) - 1) * 1e9"), "3720", x, x)[0].tolist() == x.tolist()


@pytest.mark.parametrize("formula", BEYOND_FP16)
def test_formulas_that_need_more_than_fp16(formula):
    assert breach(formula) is None


@pytest.mark.parametrize("seed", range(12))
def test_generated_formulas(seed):
    assert breach(random_formula(seed), list(CORES)[seed % len(CORES)]) is None


def test_a_formula_that_shares_much_compiles():
    statement = "float t = a[i];" + "t *= t;" * 40 + "y[i] = t;"
    x = np.float16([1, -1, 0.5])
    kernel = compiled(elementwise("_Float16", statement), fast_math=True).kernel
    assert emulate(kernel, [x, x], x)[0].tolist() == [1, 1, 0]


def test_a_looser_compiler_is_caught(monkeypatch):
    monkeypatch.setattr(rewriting, "STORED", Tolerance(0.1, 0.1))
    monkeypatch.setattr(compiler, "cached", lambda kind, key, make: make())
    assert "wrong" in breach(BEYOND_FP16[0])


def test_a_value_that_is_computed_with_keeps_its_small_results():
    statement = "_Float16 t = log1pf(fabsf(a[i])); y[i] = t * b[i];"
    x = np.geomspace(1e-4, 1, 99).astype(np.float16)
    kernel = compiled(elementwise("_Float16", statement), fast_math=True).kernel
    y, _ = emulate(kernel, [x, np.full_like(x, 1000)], x)
    np.testing.assert_allclose(y, 1000 * np.log1p(x.astype(float)), rtol=3e-3)
