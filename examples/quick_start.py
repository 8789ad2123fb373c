"""An FP32 GELU written in C, as a node of a graph."""

import numpy as np

import blobkit as npu

GELU = b"""
#include <blobkit/kernel.h>
#include <math.h>

BLOBKIT_KERNEL(args) {
    const float *x = bk_data(args, 0);
    float *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) {
        float v = x[i];
        y[i] = 0.5f * v * (1 + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));
    }
}
"""

x = npu.input("x", shape=(1, 2048), dtype="f32")
program = npu.compile(npu.Graph([x], [npu.custom(x, source=GELU, name="y")]))

values = np.linspace(-4, 4, 2048, dtype=np.float32).reshape(1, -1)
result = program.run({"x": values})["y"]

exact = values.astype(np.float64)
error = np.abs(result - 0.5 * exact * (1 + np.tanh(np.sqrt(2 / np.pi) * (exact + 0.044715 * exact**3)))).max()
print(f"GELU, {program.compiler} compiler, ran on: {program.backend}. Max error against NumPy: {error:.2e}")
raise SystemExit(int(not error <= 1e-6))
