"""The FP16 approximations by name, and what -ffast-math does beside choosing them."""

import numpy as np
import pytest

from blobkit.formats.shave.listing import disassemble
from tests.patches.cc.support import compiled, elementwise, emulate, on_host


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sigmoid", "sqrt"])
def test_intrinsics_match_their_plain_c_forms(name):
    body = f"""if (i + 8 <= n) {{ *(bk_half8 *)(y + i) = bk_{name}8(*(bk_half8 *)(a + i)); i += 7; }}
        else y[i] = bk_{name}(a[i]);"""
    text = elementwise("_Float16", body, declarations="#include <blobkit/shave.h>")
    x, kernel = np.linspace(0.01, 9, 43, dtype=np.float16), compiled(text).kernel
    np.testing.assert_allclose(emulate(kernel, [x, x], x)[0], on_host(text, [x, x], x), rtol=1e-3)
    assert disassemble(kernel).count("VAU.") == 2  # one for eight lanes, and one for the tail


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


def test_fast_math_gives_no_warning_and_keeps_infinities():
    statement = "y[i] = expf(b[i] > 0 ? a[i] : -INFINITY) + __FAST_MATH__ - 1;"
    built = compiled(elementwise("_Float16", statement, declarations="#include <math.h>"), fast_math=True)
    y, _ = emulate(built.kernel, [np.zeros(2, "f2"), np.float16([1, -1])], np.zeros(2, "f2"))
    assert built.warnings == () and list(y) == [1, 0]
