"""Measure the SHAVE core: sustained speed, the cost of new code, and the cost of a call.

    python -m benchmarks.emulator_speed

The result is Markdown. Times are CPU time on one core. Intel's kernels are included after
`blobkit setup`, and the prototype interpreter where the tests find it; it must then
give the same bytes and cycles. The exit code is 1 if a kernel sustains less than the target.
"""

import sys
import time
from unittest import mock

import numpy as np

from benchmarks.intel_kernels import activation_kernels
from blobkit._base.clang import CSource
from blobkit.formats.kernels.kernel_elf import read_kernel_elf
from blobkit.formats.shave.assembler import assemble
from blobkit.oracle.shave import program
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from blobkit.patches.cc import compile_c
from tests.oracle.shave.prototype import PROTOTYPES, run_prototype

TARGET = 50e6  # cycles a second
SMALL = 512
LARGE = 1 << 17
WARM_UP_SECONDS = 1.0
SECONDS = 0.5

LOOP = """#include <blobkit/kernel.h>
#include <math.h>
BLOBKIT_KERNEL(args) {
    const TYPE *in = bk_data(args, 0);
    TYPE *out = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 0); i < n; i++) { TYPE x = in[i]; BODY; out[i] = x; }
}"""
GELU = "x = 0.5f * x * (1 + tanhf(0.7978845608f * (x + 0.044715f * x * x * x)))"
COLLATZ = "unsigned steps = 0; for (x += 27; x > 1; steps++) x = x & 1 ? 3 * x + 1 : x / 2; x = steps"
C_KERNELS = (
    ("GELU, -O0", "float", GELU, "0"),
    ("GELU, -O2", "float", GELU, "2"),
    ("Collatz, -O2", "unsigned", COLLATZ, "2"),
    ("double division, -O2", "float", "x = 1.0 / (x + 0.1)", "2"),
)
INTEL_KERNELS = ("abs", "exp", "sigmoid", "hswish", "mish", "gelu", "floor", "erf", "softplus", "sin")


def kernels():
    for name, kind, body, level in C_KERNELS:
        source = CSource(LOOP.replace("TYPE", kind).replace("BODY", body))
        yield f"C: {name}", compile_c(source, optimization=level).kernel, "f4" if kind == "float" else "u4"
    for name in INTEL_KERNELS if activation_kernels() else ():
        yield f"Intel: {name}", read_kernel_elf(activation_kernels()[name]), "f2"


def staged_for(dtype, count):
    x = np.random.default_rng(0).uniform(0.1, 4.1, count).astype(dtype)
    return stage([x], [x], attributes=np.float32([20, 0]).tobytes())


def speed(kernel, staged, seconds):
    core = ShaveCore(staged.memory)
    cycles = 0
    start = time.process_time()
    while (elapsed := time.process_time() - start) < seconds:
        cycles += core.run(kernel, staged.call).cycles
    return cycles / elapsed


def prototype_speed(kernel, dtype):
    if not PROTOTYPES.is_dir():
        return None
    ours = staged_for(dtype, SMALL)
    theirs = staged_for(dtype, SMALL)
    start = time.process_time()
    cycles = run_prototype(kernel, theirs)
    elapsed = time.process_time() - start
    assert ShaveCore(ours.memory).run(kernel, ours.call).cycles == cycles
    assert ours.outputs[0].tobytes() == theirs.outputs[0].tobytes()
    return cycles / elapsed


def microseconds(action, repeats=5000):
    action()
    start = time.process_time()
    for _ in range(repeats):
        action()
    return (time.process_time() - start) / repeats * 1e6


def main():
    staged = staged_for("f4", 64)
    empty = assemble("BRU.JMP i30\nNOP 6")
    start = time.process_time()
    core = ShaveCore(staged.memory)
    core.run(empty, staged.call)
    print(f"First call in a process: {time.process_time() - start:.2f} s")
    print(f"Each further call: {microseconds(lambda: core.run(empty, staged.call)):.0f} us")
    print(
        f"With a new core: {microseconds(lambda: ShaveCore(staged.memory).run(empty, staged.call)):.0f} us\n"
    )

    print("| Kernel | First run, ms | Unfused, M cycles/s | Sustained, M cycles/s | Prototype, M cycles/s |")
    print("|---|--:|--:|--:|--:|")
    slowest = float("inf")
    for name, kernel, dtype in kernels():
        small = staged_for(dtype, SMALL)
        large = staged_for(dtype, LARGE)
        start = time.process_time()
        ShaveCore(small.memory).run(kernel, small.call)
        first = time.process_time() - start
        with mock.patch.object(program, "HOT_RUNS", 1 << 62):
            unfused = speed(kernel, large, SECONDS)
        speed(kernel, large, WARM_UP_SECONDS)
        sustained = speed(kernel, large, SECONDS)
        slowest = min(slowest, sustained)
        peer = prototype_speed(kernel, dtype)
        theirs = f"{peer / 1e6:.2f}" if peer else "-"
        print(
            f"| {name} | {first * 1e3:.0f} | {unfused / 1e6:.0f} | {sustained / 1e6:.0f} | {theirs} |",
            flush=True,
        )
    return int(slowest < TARGET)


if __name__ == "__main__":
    sys.exit(main())
