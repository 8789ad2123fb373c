"""SwiGLU's gate, silu(a) * b, where b is one row that every row of a shares."""

import numpy as np
from checking import report

import blobkit as npu

GATE = b"""
#include <blobkit/kernel.h>
#include <math.h>

BLOBKIT_KERNEL(args) {
    const __fp16 *a = bk_data(args, 0), *b = bk_data(args, 1);
    __fp16 *y = bk_data(args, 2);
    for (unsigned i = 0, n = bk_count(args, 2); i < n; i++)
        y[i] = a[i] / (1 + expf(-a[i])) * b[bk_offset(args, 1, 2, i)];
}
"""

a = npu.input("a", shape=(32, 64), dtype="f16")
b = npu.input("b", shape=(1, 64), dtype="f16")
program = npu.compile(npu.Graph([a, b], [npu.custom(a, b, source=GATE, name="y")]))

generator = np.random.default_rng(0)
inputs = {tensor.name: generator.normal(size=tensor.shape).astype(np.float16) for tensor in (a, b)}
wide = inputs["a"].astype(np.float64)
report("gate", program, program.run(inputs)["y"], wide / (1 + np.exp(-wide)) * inputs["b"], 1e-3)
