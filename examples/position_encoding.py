"""Adds a transformer's sinusoidal position encoding, which depends on each element's place in the tensor."""

import numpy as np
from checking import report

import blobkit as npu

ENCODE = b"""
#include <blobkit/kernel.h>
#include <math.h>

BLOBKIT_KERNEL(args) {
    const __fp16 *x = bk_data(args, 0);
    __fp16 *y = bk_data(args, 1);
    unsigned width = bk_scalar(args, width);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) {
        unsigned index = bk_index(args, i), token = index / width, feature = index % width;
        float angle = token * powf(10000, -(float)(feature & ~1u) / width);
        y[i] = x[i] + (feature & 1 ? cosf(angle) : sinf(angle));
    }
}
"""
TOKENS = 50
WIDTH = 64

x = npu.input("x", shape=(1, TOKENS, WIDTH), dtype="f16")
program = npu.compile(npu.Graph([x], [npu.custom(x, source=ENCODE, scalars={"width": WIDTH})]))

values = np.random.default_rng(0).normal(size=x.shape).astype(np.float16)
token, feature = np.indices((TOKENS, WIDTH))
angle = token / 10000 ** (feature // 2 * 2 / WIDTH)
expected = values + np.where(feature % 2, np.cos(angle), np.sin(angle))
report("position encoding", program, program.run_one(values), expected, 1e-3)
