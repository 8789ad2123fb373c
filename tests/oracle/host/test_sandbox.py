"""What the sandbox reports about kernels that misbehave."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from blobkit import HostKernel, ToolError
from blobkit._base.errors import InputError, KernelFault, UnsupportedError
from blobkit.oracle.host import build_host_kernel
from blobkit.oracle.staging import stage
from tests.oracle.host.kernels import elementwise

X = np.arange(8, dtype=np.int32)
DEEP = "int deep(volatile int *p) { volatile int a[%d]; a[0] = *p; return a[0] < 0 ? 0 : deep(a) + a[0]; }"


def run(body, prelude="", staged=None, **options):
    staged = staged or stage([X], [X], junk=0)
    outcome = build_host_kernel(elementwise(body, prelude, "int")).run(staged.memory, staged.call, **options)
    return staged.outputs[0], outcome


@pytest.mark.parametrize(
    ("prelude", "body", "message"),
    [
        ("", "y[i + 1] = 0;", "wrote 4 bytes at 0x2e01.*, 0 bytes past the end of output 0"),
        ("", "y[i - 2] = x[i] * 3;", "8 bytes before output 0"),
        ("", "x[3] = i;", "at byte 12 of input 0"),
        ("", "*(long long *)(y + 7) = i;", "0 bytes past the end of output 0"),
        ("", "memset(y, 0, 4 * n + 1);", "wrote 1 byte at .* past the end of output 0"),
        ("void *memcpy(void *, const void *, unsigned);", "memcpy(y + 1, x, 4 * n);", "past the end"),
        ("", "frexpf(x[i], y + n);", "past the end of output 0"),
        ("", "*(int *)(x[0] + 16) = 1;", "wrote 4 bytes at 0x10, through a null pointer"),
        ("int counter;", "y[i] = counter++;", "Globals are read-only"),
        ("", "y[i] = *(int *)x[0];", "read 4 bytes at 0x0.*unmapped"),
        ("", "y[i] = x[i + 0x100000];", "far from every tensor; that is unmapped"),
        ("", "y[i] = 100 / x[i];", "divided an integer by zero"),
        ("", "if (x[i] == 5) __builtin_trap();", "reached a trap"),
        ("#include <assert.h>", "assert(x[i] < 5);", "assertion on line 5"),
        ("", "y[i] = ((int (*)(void))x[0])();", "null function pointer"),
        ("", "while (!*(volatile int *)x) {}", "did not return within 1,000,000 instructions"),
        ("", "for (;;) memmove(y, y + 1, n);", "did not return"),
        (DEEP % 1000, "y[i] = deep(x);", "overflowed its stack"),
    ],
)
def test_faults_are_described_and_leave_memory_alone(prelude, body, message):
    staged = stage([X], [X])
    before = [region.data.copy() for region in staged.memory.regions]
    with pytest.raises(KernelFault, match=message):
        run(body, prelude, staged, budget=1_000_000)
    assert all(
        (region.data == data).all() for region, data in zip(staged.memory.regions, before, strict=True)
    )


def test_a_store_counts_even_if_it_changes_nothing():
    _, outcome = run("if (i % 2) y[i] = 0; else if (i == 4) ((char *)y)[17] = 0;")
    expected = np.repeat(X % 2 == 1, 4)
    expected[17] = True
    assert (outcome.written[0] == expected).all()


def test_stores_by_library_functions_count():
    _, outcome = run("memset(y, 0, n); frexpf(x[0], y + 3); memcpy(y + 6, x, n / 2);")
    assert outcome.written[0].reshape(-1, 4).sum(axis=1).tolist() == [4, 4, 0, 4, 0, 0, 4, 0]


def test_unwritten_bytes_keep_their_junk():
    y, _ = run("if (i) y[i] += 2;", staged=stage([X], [X], junk=0xFF))
    assert y.tolist() == [-1] + [1] * 7


def test_a_read_past_an_input_sees_real_memory_and_warns():
    y, outcome = run("y[i] += x[i + 1];", staged=stage([X], [X], junk=1))
    assert (y - 0x01010101).tolist() == [*range(1, 8), 0x01010101]
    assert len(outcome.warnings) == 1 and "past the end of input 0" in outcome.warnings[0]


def test_an_output_may_be_an_input_or_follow_another():
    staged = stage([X], [X])
    whole = staged.call.outputs[0]
    staged.call = replace(staged.call, inputs=(whole,), outputs=(whole[:12], whole[12:], range(0)))
    y, outcome = run("memset(y, 1, 4 * n - 1);", staged=staged)
    assert y[0] == 0x01010101 and [flags.sum() for flags in outcome.written] == [12, 19, 0]


def test_a_fault_does_not_reach_the_next_run():
    kernel = build_host_kernel(elementwise("y[i] = 24 / x[i];", kind="int"))
    bad, good = stage([X], [X]), stage([X + 1], [X])
    with pytest.raises(KernelFault):
        kernel.run(bad.memory, bad.call)
    kernel.run(good.memory, good.call)
    assert (good.outputs[0] == 24 // (X + 1)).all()


def test_calls_that_cannot_run_are_refused():
    staged = stage([X], [X])
    with pytest.raises(InputError, match="budget"):
        run("y[i] = x[i];", staged=staged, budget=0)
    staged.call = replace(staged.call, inputs=(range(0x100, 0x120),))
    with pytest.raises(UnsupportedError, match="0x100"):
        run("y[i] = x[i];", staged=staged)


def test_a_module_that_does_not_load_is_a_tools_fault():
    with pytest.raises(ToolError, match="invalid host build"):
        HostKernel(b"\0asm\1\0\0\0\xff", 0x28)


TRAP_AFTER_TWO_CORES = """
import sys
sys.modules["openvino_telemetry"] = None
import numpy as np, openvino, blobkit
from blobkit._base.clang import CSource
from blobkit.oracle.host import build_host_kernel

source = CSource("#include <blobkit/kernel.h>\\nBLOBKIT_KERNEL(args) { __builtin_trap(); }")
kernel = build_host_kernel(source)

def trap():
    try:
        kernel.run_arrays([np.zeros(4, "f4")])
    except blobkit.KernelFault:
        print("caught")

trap()
first, second = openvino.Core(), openvino.Core()
first.get_versions("CPU"), second.get_versions("CPU")
del first
del second
trap()
"""


def test_a_trap_is_caught_after_two_cores_of_openvino_have_ended_out_of_order():
    pytest.importorskip("openvino")
    done = subprocess.run([sys.executable, "-c", TRAP_AFTER_TWO_CORES], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["caught", "caught"])
