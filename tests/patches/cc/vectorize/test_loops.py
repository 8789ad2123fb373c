"""Vectorised and pipelined loops: right at every length, alignment and overlap, and faster."""

import numpy as np
import pytest

from tests.patches.cc.support import compiled, elementwise, emulate, on_host

C_TYPES = {"f4": "float", "f2": "_Float16", "i4": "int", "u4": "unsigned", "i2": "short", "u1": "uint8_t"}
TABLE = "static const float table[8] = {3, 1, 4, 1, 5, 9, 2, 6};"
# Input type, output type, and the body of the loop.
VECTORISED = [
    ("f4", "f4", "y[i] = a[i] * 3.25f - b[i];"),
    ("f4", "f4", "if (a[i] > b[i] && a[i] != 2) y[i] = a[i] * a[i]; else y[i] = -b[i] * i + 1;"),
    ("f4", "f4", "y[i] = (a[i] * a[i] + 2) * 0.3f / (fabsf(b[i]) + 1) + fmaxf(a[i], b[i]) * a[0];"),
    ("f4", "f4", "y[i] = (table[(int)fabsf(a[i]) & 7] * 0.3f + b[n - 1 - i]) * sqrtf(fabsf(a[i]));"),
    ("f4", "i2", "y[i] = rintf(fminf(fmaxf(a[i] * 900, -32768), 32767));"),
    ("f2", "f2", "_Float16 slope = b[i]; y[i] = a[i] < 0 ? a[i] * slope : a[i] + 3;"),
    ("f2", "f4", "y[i] = a[i] > b[i] ? (float)a[i] * 1.1f : 7;"),
    ("f2", "f2", "y[i] = (_Float16)floorf(a[i]) + (_Float16)ceilf(b[i]) * (_Float16)truncf(b[i]);"),
    ("i4", "i4", "y[i] = (a[i] >> (b[i] & 31)) + abs(a[i] | 1) / 2 * (a[i] < b[i]);"),
    ("u4", "u1", "y[i] = (a[i] > b[i] ? a[i] : b[i] * 7) >> 9;"),
    ("u1", "u1", "int sum = a[i] + b[i]; y[i] = sum > 255 ? 255 : sum;"),
    ("u1", "f2", "y[i] = (a[i] - 128) * 0.25f;"),
    ("i2", "i4", "y[i] = a[i] * b[i] + (uint16_t)a[i];"),
]
LENGTHS = (1, 3, 8, 21, 64, 97, 250)


def values(dtype, count, seed):
    rng = np.random.default_rng(seed)
    if dtype[0] == "f":
        return (rng.normal(size=count) * 20).astype(dtype)
    return np.frombuffer(rng.bytes(count * int(dtype[1])), dtype)


def assert_matches_host(text, kernel, source, result, lengths=LENGTHS):
    for length in lengths:
        inputs, output = [values(source, length, seed) for seed in (1, 2)], np.empty(length, result)
        actual, _ = emulate(kernel, inputs, output, skew=length % 4)
        assert actual.tobytes() == on_host(text, inputs, output).tobytes(), f"with {length} elements"


@pytest.mark.parametrize(("source", "result", "body"), VECTORISED)
def test_plain_loops_are_vectorised(source, result, body):
    text = elementwise(C_TYPES[source], body, C_TYPES[result], TABLE)
    fast = compiled(text)
    assert fast.remarks == ()
    assert_matches_host(text, fast.kernel, source, result)
    inputs, output = [values(source, 1000, 3)] * 2, np.empty(1000, result)
    assert (
        emulate(fast.kernel, inputs, output)[1] * 4 < emulate(compiled(text, "1").kernel, inputs, output)[1]
    )


WHOLE_KERNELS = {
    "reductions": """
        unsigned sum = 5, mixed = 0; int low = a[0], at = 0, best = a[0], last = 0;
        for (unsigned i = 0; i < n; i++) { sum -= a[i] * 3u; mixed ^= b[i]; low = a[i] < low ? a[i] : low; }
        for (unsigned i = 0; i < n; i++) {
            last = (a[i] >> 3) * 5 ^ b[i];
            if (last > best) best = last, at = i;
        }
        for (unsigned i = 0; i < n; i++) y[i] = sum + mixed + low + at + last;""",
    "a float sum in order": """
        float sum = 0, top = -1e30f;
        for (unsigned i = 0; i < n; i++) { float v = a[i]; sum += sqrtf(fabsf(v)); top = fmaxf(top, v); }
        for (unsigned i = 0; i < n; i++) y[i] = sum + top / 1000;""",
    "overlap by any distance": """
        memcpy(y, a, 4 * n);
        for (unsigned shift = 0; shift < 40 && shift < n; shift += 1 + shift / 2) {
            unsigned *p = (unsigned *)y, *q = p + (shift + (b[0] & 1)) % n, count = n - (q - p);
            for (unsigned i = 0; i < count; i++) q[i] = p[i] * 3 + 1;
            for (unsigned i = 0; i < count; i++) p[i] = q[i] ^ q[i] >> 5;
        }""",
    "strides known at run time": """
        memset(y, 0, 4 * n);
        for (unsigned step = 0; step < 4; step++)
            for (unsigned i = 0; i < n / 3; i++) y[i * step] += a[i * (3 - step)] >> 4;""",
    "tables and broadcasts": """
        unsigned m = n / 2 + 1;
        for (unsigned i = 0; i < n; i++) y[i] = a[i % m] * 3 + (b[n & 1 ? 0 : i] >> 2);
        for (unsigned i = 0; i < n; i++) y[i] = y[(unsigned)a[i] % m] / 2 + 1;
        for (int i = 0; i < (int)n; i++) y[i] ^= b[(int)n / 2 + a[i] % (int)(m / 2 + (m == 1))];""",
    "counting down and by pairs": """
        for (int i = n - 1; i >= 0; i--) y[i] = a[i] ^ i;
        for (unsigned i = 0; i + 2 <= n; i += 2) { int t = y[i]; y[i] = y[i + 1] | b[i]; y[i + 1] = t; }
        unsigned previous = 0;
        for (int *p = y; p != y + n; p++) { unsigned next = *p; *p = next - previous; previous = next; }""",
    "clang's vectors": """
        memset(y, 0, 4 * n);
        for (unsigned i = 0; i + 4 <= n; i += 4) {
            bk_float4 v = __builtin_convertvector(*(bk_int4 *)(a + i) >> 9, bk_float4);
            *(bk_float4 *)(y + i) = __builtin_elementwise_sqrt(v * v + 1).yxwz;
        }""",
}


@pytest.mark.parametrize("name", WHOLE_KERNELS)
def test_loops_of_other_shapes(name):
    text = f"""#include <blobkit/shave.h>
        BLOBKIT_KERNEL(args) {{
            const int *a = bk_data(args, 0), *b = bk_data(args, 1);
            int *y = bk_data(args, 2);
            unsigned n = bk_count(args, 2);
            {WHOLE_KERNELS[name]}
        }}"""
    assert_matches_host(text, compiled(text).kernel, "i4", "i4")


@pytest.mark.parametrize("largest", [3, 1e20, np.inf])
def test_one_huge_angle_sends_the_loop_to_the_exact_path(largest):
    x = np.linspace(-3, 3, 200, dtype=np.float32)
    x[77] = largest
    y, cycles = emulate(compiled(elementwise("float", "y[i] = sinf(a[i]);")).kernel, [x, x], x)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(y, np.sin(x.astype(np.float64)), atol=2e-7)
    assert (cycles < 20 * x.size) == (largest == 3)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y[i] = exp(a[i]) * 0.1;", "it computes in double"),
        ("y[i] = lgammaf(a[i]);", "it calls lgammaf"),
        ("if (a[i] < 0) break; y[i] = b[i];", "leave in the middle"),
        ("if (a[i] > 0) y[i] = 1;", "it stores only under a condition"),
        ("y[(int)a[i]] = 1;", "does not move in even steps"),
        ("y[i + 2] = y[i] * a[i];", "memory that another one writes"),
        ("*(volatile float *)y = a[i];", "volatile"),
    ],
)
def test_remarks_name_the_line_and_the_reason(body, reason):
    (remark,) = compiled(elementwise("float", body)).remarks
    assert remark.startswith("kernel.c:5: loop not vectorised: ") and reason in remark


def test_a_pragma_keeps_a_loop_scalar():
    text = elementwise("float", "y[i] = a[i] * b[i];")
    (remark,) = compiled(text.replace("for (", '_Pragma("clang loop vectorize(disable)") for (')).remarks
    assert remark.endswith("a pragma forbids it")
