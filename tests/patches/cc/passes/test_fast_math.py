"""The FP16 approximations: by name, and chosen by -ffast-math only where FP16's range allows."""

import math

import numpy as np
import pytest

from blobkit.formats.shave.listing import disassemble
from tests.patches.cc.support import compiled, elementwise, emulate, on_host

HALVES = np.arange(0x400, 0x7C00, 7, dtype=np.uint16).view(np.float16)  # normal numbers of every size
BOTH_SIGNS = np.concatenate([HALVES, -HALVES])
erf = np.vectorize(math.erf)


def assert_close(y, reference, x, tolerance):
    with np.errstate(over="ignore"):
        exact = reference(x.astype(np.float64)).astype(np.float16)
    np.testing.assert_allclose(y.astype(float), exact.astype(float), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sigmoid", "sqrt"])
def test_intrinsics_match_their_plain_c_forms(name):
    body = f"""if (i + 8 <= n) {{ *(bk_half8 *)(y + i) = bk_{name}8(*(bk_half8 *)(a + i)); i += 7; }}
        else y[i] = bk_{name}(a[i]);"""
    text = elementwise("_Float16", body, declarations="#include <blobkit/shave.h>")
    x, kernel = np.linspace(0.01, 9, 43, dtype=np.float16), compiled(text).kernel
    np.testing.assert_allclose(emulate(kernel, [x, x], x)[0], on_host(text, [x, x], x), rtol=1e-3)
    assert disassemble(kernel).count("VAU.") == 2  # one for eight lanes, and one for the tail


@pytest.mark.parametrize(
    ("formula", "reference", "instruction", "cycles"),
    [
        ("expf(x)", np.exp, "EXP", 0.5),
        ("logf(fabsf(x)) + sqrtf(fabsf(x))", lambda x: np.log(abs(x)) + np.sqrt(abs(x)), "SQT", 1.5),
        ("x / (1 + expf(-x))", lambda x: x / (1 + np.exp(-x)), "SIGM", 1.5),
        ("tanhf(3 * x * x)", lambda x: np.tanh(3 * x * x), "TANH", 1.5),
        ("fmaxf(x, 0) + logf(1 + expf(-fabsf(x)))", lambda x: np.logaddexp(0, x), "LOG", 3),
        ("x * (1 + erff(x)) / 2", lambda x: x * (1 + erf(x)) / 2, None, 8),
        ("sinf(x) + cosf(x)", lambda x: np.sin(x) + np.cos(x), None, 14),
        ("expf(fminf(x, 20)) * 1e-6f", lambda x: np.exp(np.minimum(x, 20)) * 1e-6, None, 12),
        ("logf(x * x)", lambda x: np.log(x * x), None, 14),
    ],
)
def test_fast_math_holds_over_all_of_fp16(formula, reference, instruction, cycles):
    kernel = compiled(elementwise("__fp16", f"float x = a[i]; y[i] = {formula};"), fast_math=True).kernel
    y, spent = emulate(kernel, [BOTH_SIGNS] * 2, BOTH_SIGNS)
    assert_close(y, reference, BOTH_SIGNS, 2e-3)
    assert not instruction or f"VAU.{instruction}" in disassemble(kernel)
    assert spent < cycles * y.size


def test_fast_math_keeps_fp32_results_precise():
    x = np.linspace(-4, 4, 99, dtype=np.float16)
    kernel = compiled(elementwise("__fp16", "y[i] = tanhf(a[i]);", "float"), fast_math=True).kernel
    y, _ = emulate(kernel, [x, x], np.empty(99, np.float32))
    np.testing.assert_allclose(y, np.tanh(x.astype(np.float64)), atol=2e-7)


def test_fast_math_sums_in_parallel():
    text = """BLOBKIT_KERNEL(args) {
        const float *x = bk_data(args, 0);
        float sum = 1, top = x[0], *y = bk_data(args, 1);
        unsigned n = bk_count(args, 0);
        for (unsigned i = 0; i < n; i++) { sum -= x[i]; top = x[i] > top ? x[i] : top; }
        y[0] = sum, y[1] = top;
    }"""
    x = np.random.default_rng(0).integers(-99, 999, 2003).astype(np.float32)  # exact in any order
    y, cycles = emulate(compiled(text, fast_math=True).kernel, [x], x[:2])
    assert list(y) == [1 - x.sum(), x.max()] and cycles < 1.5 * x.size
