"""RMS norm: a reduction over each row, with a shared weight and a named scalar."""

import numpy as np
from checking import report

import blobkit as npu

RMS_NORM = b"""
#include <blobkit/kernel.h>
#include <math.h>

BLOBKIT_KERNEL(args) {
    unsigned n = bk_row_length(args, 0);
    for (unsigned row = 0; row < bk_rows(args); row++) {
        const float *x = bk_row(args, 0, row), *weight = bk_row(args, 1, row);
        float *y = bk_row(args, 2, row), sum = 0;
        for (unsigned i = 0; i < n; i++) sum += x[i] * x[i];
        float scale = 1 / sqrtf(sum / n + bk_scalar(args, eps));
        for (unsigned i = 0; i < n; i++) y[i] = x[i] * scale * weight[i];
    }
}
"""

generator = np.random.default_rng(0)
weight = generator.uniform(0.5, 2, 384).astype(np.float32)
x = npu.input("x", shape=(2, 16, 384), dtype="f32")
y = npu.custom(x, npu.constant(weight), source=RMS_NORM, scope="row", scalars={"eps": 1e-5})
program = npu.compile(npu.Graph([x], [y]))

values = generator.normal(size=x.shape).astype(np.float32)
expected = values / np.sqrt(np.mean(values.astype(np.float64) ** 2, -1, keepdims=True) + 1e-5) * weight
report("RMS norm", program, program.run_one(values), expected, 2e-6)
