"""Compiling a graph from C, with Intel's compiler."""

import numpy as np
import pytest

import blobkit as npu
from tests.capi.binding import Failure
from tests.intel.fixtures import offline  # noqa: F401
from tests.running.stateful import STEPS, running_sum, save, wanted

CUBE = b"""#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    const __fp16 *x = bk_data(args, 0);
    __fp16 *y = bk_data(args, 1);
    for (unsigned i = 0; i < bk_count(args, 1); i++) y[i] = (float)x[i] * x[i] * x[i];
}
"""


@pytest.mark.usefixtures("offline")
def test_a_model_with_weights_and_a_custom_node(session):
    floor = np.arange(32, dtype=np.float16).reshape(1, 32)
    x = npu.input("x", shape=(1, 32), dtype="f16")
    ir = npu.serialize_ir(npu.Graph([x], [npu.Maximum(npu.Abs(x, _name="cube"), npu.constant(floor))]))
    values = np.arange(32, dtype=np.float16) % 9 - 4

    blob = session.call("compile_graph", ir.xml, ir.weights, compiler="offline", custom=[("cube", CUBE)])
    np.testing.assert_array_equal(session.run_once(blob, values), np.maximum(values**3, floor[0]))

    blob = session.call("compile_graph", ir.xml, ir.weights, compiler="offline", chip="4000", shape="x=1,32")
    assert npu.open(blob).chip == "4000"

    with pytest.raises(Failure, match=r"^BLOBKIT_INVALID_ARGUMENT: .*absent"):
        session.call("compile_graph", ir.xml, ir.weights, custom=[("absent", CUBE)])


@pytest.mark.usefixtures("offline")
def test_state_is_carried_on_request(session, tmp_path):
    path = save(running_sum("constant"), tmp_path)
    blob = session.call(
        "compile_graph", path.read_bytes(), path.with_suffix(".bin").read_bytes(), compiler="offline"
    )
    plain, program = session.load(blob), session.load(blob, carry_state=1)
    assert (session.c.program_input_count(plain), session.c.program_input_count(program)) == (4, 1)
    for _ in range(2):
        results = [session.run(program, [x], [np.zeros_like(x)])[0] for x in STEPS]
        np.testing.assert_allclose(results, wanted("constant"), atol=8e-3)
        session.check(session.c.program_reset_state(program))
    for one in (plain, program):
        session.c.program_release(one)
