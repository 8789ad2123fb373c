"""Squared ReLU between two MatMuls on the DPU. Needs Intel's compiler: `blobkit setup`."""

import numpy as np
from checking import report

import blobkit as npu

SQUARED_RELU = b"""
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    const __fp16 *x = bk_data(args, 0);
    __fp16 *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = x[i] > 0 ? x[i] * x[i] : 0;
}
"""

generator = np.random.default_rng(0)
up, down = ((generator.normal(size=shape) / 16).astype(np.float16) for shape in ((128, 256), (256, 64)))
x = npu.input("x", shape=(16, 128), dtype="f16")
y = npu.custom(x @ npu.constant(up), source=SQUARED_RELU) @ npu.constant(down)
program = npu.compile(npu.Graph([x], [y]))

values = generator.normal(size=x.shape).astype(np.float16)
report(
    "MLP", program, program.run_one(values), np.maximum(values.astype(np.float64) @ up, 0) ** 2 @ down, 3e-3
)
