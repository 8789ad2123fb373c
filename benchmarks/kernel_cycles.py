"""Measure kernels in plain C, as users write them, against Intel's for the same operation and shape.

    python -m benchmarks.kernel_cycles [--chip CHIP] [NAME ...]

Both graphs of a case go through Intel's compiler (`blobkit setup`) and run on the emulator, and both results
are checked against NumPy. Cycles are SHAVE cycles without memory stalls, summed over the invocations. The
result is Markdown. The exit code is 1 if a side of any case is wrong or cannot be measured.
"""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import blobkit as npu
from benchmarks.kernel_cases import CASES
from blobkit.formats.chips import CORES

KERNELS = Path(__file__).parent / "kernels"
MODES = {"-O2": False, "-O2 -ffast-math": True}
WITHOUT_DPU = '--config NPU_COMPILATION_MODE="ReferenceSW"'


class Unmeasured(Exception):
    """Why one side of a case has no count of cycles."""


class Run(NamedTuple):
    cycles: int
    kernels: list


def check(case, result):
    expected = case.reference(*(array.astype(np.float64) for array in case.inputs))
    if result.shape != expected.shape:
        raise Unmeasured(f"wrong shape, {result.shape} for {expected.shape}")
    error = np.max(abs(result - expected) / np.maximum(abs(expected), case.floor))
    if np.isnan(error) or error > case.tolerance:
        raise Unmeasured(f"wrong result, off by {error:.1e}")


def measure(case, build, **options):
    """Compile the graph that `build` makes, run it and check it."""
    arrays = {f"x{index}": array for index, array in enumerate(case.inputs)}
    tensors = [npu.input(name, shape=array.shape, dtype=array.dtype) for name, array in arrays.items()]
    graph = npu.Graph(tensors, [build(*tensors)])
    with npu.compile(graph, compiler="offline", toolchain="open", backend="emulator", **options) as program:
        summary = program.blob.inspect()
        if summary["dpu"]:
            raise Unmeasured("some of its work is on the DPU, whose time is not counted")
        (result,) = program.run(arrays).values()
        check(case, result)
        return Run(program.last_run.shave_cycles, [group["kernel"]["name"] for group in summary["groups"]])


def attempt(label, case, build, **options):
    """The run, or None once stderr has the reason."""
    try:
        return measure(case, build, **options)
    except npu.MissingToolError as error:
        sys.exit(str(error))
    except (npu.BlobkitError, Unmeasured) as error:
        print(f"{label}: {error}", file=sys.stderr)
        return None


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def compare(name, chip):
    """Prints a row. Returns our cycles over Intel's, for each mode in which both were measured."""
    case = CASES[name]
    flags = WITHOUT_DPU if case.without_dpu else ""
    intel = attempt(f"Intel's {name} on NPU{chip}", case, case.stock, chip=chip, build_flags=flags)
    custom = partial(case.custom, KERNELS / f"{name}.c")
    cells = [name, f"{intel.cycles:,}" if intel else "FAILED"]
    ratios = {}
    for mode, fast_math in MODES.items():
        ours = attempt(f"{name}.c at {mode} on NPU{chip}", case, custom, chip=chip, fast_math=fast_math)
        if ours and intel:
            ratios[mode] = ours.cycles / intel.cycles
        cells.append(f"{ours.cycles:,}" if ours else "FAILED")
        cells.append(f"{ratios[mode]:.2f}" if mode in ratios else "")
    row(*cells, " + ".join(map(str, intel.kernels)) if intel else "")
    return ratios


def summary(by_name, mode):
    ratios = {name: by_mode[mode] for name, by_mode in by_name.items() if mode in by_mode}
    if not ratios:
        return "FAILED"
    worst = max(ratios, key=ratios.get)
    text = f"{geometric_mean(ratios.values()):.2f}; worst {ratios[worst]:.2f} ({worst})"
    return text if len(ratios) == len(by_name) else f"{text}; only {len(ratios)} of {len(by_name)} kernels"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--chip", choices=list(CORES), action="append", help="by default, each of them")
    parser.add_argument("names", nargs="*", metavar="NAME", help="the kernels to run; by default all")
    options = parser.parse_args(argv)
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"there is no kernel {unknown[0]}. Choose from {', '.join(CASES)}.")
    warnings.simplefilter("ignore", npu.BlobkitWarning)

    results = {}
    for chip in options.chip or CORES:
        columns = [title for mode in MODES for title in (mode, "Ratio")]
        heading(f"NPU{chip}", "Intel's cycles", *columns, "Intel's kernels")
        results[chip] = {name: compare(name, chip) for name in options.names or CASES}
    heading("Geometric mean of the ratios", *MODES)
    for chip, by_name in results.items():
        row(f"NPU{chip}", *(summary(by_name, mode) for mode in MODES))
    complete = all(len(ratios) == len(MODES) for by_name in results.values() for ratios in by_name.values())
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())
