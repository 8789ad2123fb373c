"""Measure the error of the SHAVE math library, beside the WASI libc that host builds use.

    python -m benchmarks.math_accuracy [--floats N] [--doubles N] [FUNCTION ...]

Both libraries run as WebAssembly, on the same arguments. The result is a Markdown table of the largest
errors in ULPs. The exit code is 1 if one of ours exceeds the bound that the tests state.
"""

import argparse
import sys

import numpy as np

from blobkit._base.clang import CSource
from blobkit.oracle.host import build_host_kernel
from blobkit.oracle.staging import stage
from tests.patches.cc.runtime.accuracy import FUNCTIONS, c_name, samples, ulp_errors, with_edges
from tests.patches.cc.runtime.hosted import hosted_runtime

BATCH = 1 << 20


def with_libc(name, arguments):
    kind = "float" if arguments[0].dtype == np.float32 else "double"
    operands = ", ".join(f"(({kind} *)bk_data(args, {index}))[i]" for index in range(len(arguments)))
    source = f"""#include <blobkit/kernel.h>
        BLOBKIT_KERNEL(args) {{
            {kind} *y = bk_data(args, {len(arguments)});
            for (int i = 0, n = bk_count(args, 0); i < n; i++) y[i] = {name}({operands});
        }}"""
    staged = stage(arguments, arguments[:1])
    build_host_kernel(CSource(source)).run(staged.memory, staged.call, budget=1 << 40)
    return staged.outputs[0]


def worst_errors(name, dtype, count):
    """Ours, and the libc's."""
    function = FUNCTIONS[name]
    symbol = c_name(name, dtype)
    rng = np.random.default_rng(0)
    worst = np.zeros(2)
    for done in range(0, count, BATCH):
        arguments = with_edges(samples(function, dtype, min(BATCH, count - done), rng))
        results = hosted_runtime()(symbol, *arguments), with_libc(symbol, arguments)
        worst = np.maximum(worst, [ulp_errors(function, arguments, result).max() for result in results])
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", help="default: all")
    parser.add_argument("--floats", type=int, default=8 * BATCH, help="samples for each float function")
    parser.add_argument("--doubles", type=int, default=20_000, help="samples for each double function")
    options = parser.parse_args()
    if unknown := set(options.functions) - set(FUNCTIONS):
        parser.error(f"no such function: {', '.join(sorted(unknown))}")

    print("| Function | Bound | float | double | libc float | libc double |\n|---|---|---|---|---|---|")
    exceeded = False
    for name in options.functions or FUNCTIONS:
        single = worst_errors(name, np.float32, options.floats)
        double = worst_errors(name, np.float64, options.doubles)
        cells = " | ".join(
            f"{error:.3g}" if error > 99 else f"{error:.2f}"
            for error in (single[0], double[0], single[1], double[1])
        )
        print(f"| `{name}` | {FUNCTIONS[name].bound:g} | {cells} |", flush=True)
        exceeded |= max(single[0], double[0]) > FUNCTIONS[name].bound
    return int(exceeded)


if __name__ == "__main__":
    sys.exit(main())
