"""An FP32 kernel whose result would not survive FP16, then a conversion, then an FP16 kernel."""

import numpy as np
from checking import report

import blobkit as npu

MAP = b"""
#include <blobkit/kernel.h>
#include <math.h>

BLOBKIT_KERNEL(args) {
    const FROM *x = bk_data(args, 0);
    TO *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = FORMULA(x[i]);
}
"""


def mapping(source_type, result_type, formula):
    return npu.KernelSpec(MAP, definitions={"FROM": source_type, "TO": result_type, "FORMULA(v)": formula})


x = npu.input("x", shape=(1, 512), dtype="f32")
large = npu.custom(x, kernel=mapping("float", "float", "expf(v)"))
small = npu.custom(large, kernel=mapping("float", "__fp16", "log2f(v)"), _dtype="f16")
y = npu.custom(small, kernel=mapping("__fp16", "__fp16", "v / 2"), name="y")
program = npu.compile(npu.Graph([x], [y]))

values = np.linspace(-60, 60, 512, dtype=np.float32).reshape(1, -1)
report("mixed precision", program, program.run_one(values), values / np.log(2) / 2, 1e-3)
