import numpy as np

import blobkit as npu

_ADD_ONE = """
#include <npunlock/npu3720_kernel.h>

void controlled_act(unsigned params) {
    act_abi_invocation call;
    ACT_ABI_LOAD_INVOCATION32_OR_RETURN(params, call);
    const %(type)s *x = ACT_ABI_INPUT_PTR32(const %(type)s, call, 0);
    %(type)s *y = ACT_ABI_OUTPUT_PTR32(%(type)s, call, %(inputs)d);
    for (unsigned i = 0; i < %(count)s; i++) y[i] = x[i] + 1;
}
"""


def add_one_source(dtype="f32", inputs=2, count="call.element_count"):
    """A kernel in npunlock's style, which adds 1 to the first `count` elements of each chunk."""
    c_type = {"f32": "float", "f16": "__fp16"}[dtype]
    return (_ADD_ONE % {"type": c_type, "inputs": inputs, "count": count}).encode()


def graph_of(source, size=4096, dtype="f32", inputs=2):
    ports = [npu.input(name, shape=(1, size), dtype=dtype) for name in "ab"[:inputs]]
    y = npu.custom(*ports, source=source, carrier="Subtract" if inputs == 2 else "Abs", _name="y")
    return npu.Graph(ports, [y])


def run_on_ones(program):
    ones = {port.name: np.ones(port.shape, f"float{port.dtype[1:]}") for port in program.input_contracts}
    return program.run(ones)[program.output_contracts[0].name]
