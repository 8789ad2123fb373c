"""On NPU3720, code whose operands lie in DDR loads through LSU1 alone."""

from pathlib import Path

import numpy as np
import pytest

import blobkit as npu
from blobkit._base.clang import CSource
from blobkit.formats.shave.flow import loads_through_lsu0
from blobkit.formats.shave.isa import instruction_set
from blobkit.patches.cc import compile_c
from tests.compiling.helpers import build, run, tensor
from tests.kernels import elementwise, kernel

KERNELS = Path(__file__).parents[1] / "patches" / "cc" / "differential" / "kernels"
DOUBLE = elementwise("2 * a", ["f32"])


@pytest.mark.parametrize(
    "name", ["register_pressure", "memory_functions", "double_arithmetic", "rms_norm", "constant_tables"]
)
def test_spills_the_runtime_and_pipelined_loops_keep_to_lsu1(name):
    source = CSource.from_file(KERNELS / f"{name}.c")
    isa = instruction_set("3720")
    assert loads_through_lsu0(compile_c(source).kernel, isa)
    assert not loads_through_lsu0(compile_c(source, loads_through_lsu1=True).kernel, isa)


def doubling(**given):
    x = tensor("x", (5000,), "f32")
    return [x], [npu.custom(x, scope="tensor", **given)]


def test_the_emulator_stops_code_that_was_built_for_both_lsus(offline):
    blob = build(*doubling(source=DOUBLE)).blob
    values = np.arange(5000, dtype=np.float32)
    np.testing.assert_array_equal(*blob.run([values], backend="emulator").values(), 2 * values)
    plain = kernel("""
    const float *restrict x = bk_data(args, 0);
    float *restrict y = bk_data(args, 1);
    for (unsigned i = 0; i < 5000; i++) y[i] = 2 * x[i];""")
    with pytest.warns(npu.BlobkitWarning, match="loads through LSU0"):
        patched = blob.patch(npu.compile_kernel(plain).elf)
    with pytest.raises(
        npu.KernelFault, match=r"load from DDR through LSU0, \d+ bytes? into input 0.*LSU0.LD"
    ):
        patched.run([values], backend="emulator")
    np.testing.assert_array_equal(*blob.patch(plain).run([values], backend="emulator").values(), 2 * values)


def test_a_kernel_that_is_already_built_stays_in_cmx_where_it_can(offline):
    program = build(*doubling(kernel=npu.compile_kernel(DOUBLE)))
    values = np.arange(5000, dtype=np.float32)
    np.testing.assert_array_equal(*run(program, values), 2 * values)
    assert not any(task.has_operands_in_ddr for task in program.blob._parsed.schedule.invocations)


def test_auto_links_built_code_that_has_no_carrier(offline):
    x = tensor("x", (5000,), "u8")
    built = npu.compile_kernel(elementwise("a << 20", ["u8", "u8"], "i32"))
    program = build([x], [npu.custom(x, x, kernel=built, _dtype="i32")], compiler="auto")
    values = np.arange(5000).astype(np.uint8)
    np.testing.assert_array_equal(*run(program, values), values.astype(np.int32) << 20)
    assert program.compiler == "builtin"
