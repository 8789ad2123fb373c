"""GELU in both precisions, written the way npunlock's programs are."""

import numpy as np
from checking import report

import blobkit as npu

GELU = b"""
#define MLIBM_DEFINE_LINK_COMPAT 1
#include <npunlock/npu3720_kernel.h>

#if HALF
typedef __fp16 element;
#else
typedef float element;
#endif

void controlled_act(unsigned layerParams) {
    act_abi_invocation chunk;
    ACT_ABI_LOAD_INVOCATION32_OR_RETURN(layerParams, chunk);
    const element *x = ACT_ABI_INPUT_PTR32(const element, chunk, 0);
    element *y = ACT_ABI_OUTPUT_PTR32(element, chunk, 1);
    for (unsigned i = 0; i < chunk.element_count; i++) {
        float v = x[i];
        y[i] = 0.5f * v * (1 + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));
    }
}
"""

for dtype, numpy_type, tolerance in (("f16", np.float16, 1e-3), ("f32", np.float32, 1e-6)):
    x = npu.input("x", shape=(1, 2048), dtype=dtype)
    y = npu.custom(x, source=GELU, carrier="Abs", _shape=x.shape, _dtype=dtype, _name="y")
    graph = npu.Graph(inputs=[x], outputs=[y], name="gelu")
    with npu.compile(graph, definitions=[f"HALF={int(dtype == 'f16')}"]) as program:
        values = np.linspace(-4, 4, 2048).astype(numpy_type).reshape(1, -1)
        v = values.astype(np.float64)
        expected = 0.5 * v * (1 + np.tanh(np.sqrt(2 / np.pi) * (v + 0.044715 * v**3)))
        report(f"GELU {dtype}", program, program.run({"x": values})["y"], expected, tolerance)
