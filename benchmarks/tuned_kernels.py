"""Measure activations whose C was tuned for the open compiler against Intel's, in one NPU3720 blob.

    python -m benchmarks.tuned_kernels [NAME ...]

It guards the compiler's best case; kernel_cycles measures the usual one.

The result is Markdown. Cycles are the emulator's, without memory stalls, summed over the invocations. Errors
are the largest against float64, relative and absolute below 1. It needs `blobkit setup`.
Without the corpus, the FP16 carrier is the packaged sample, which has
another shape. The exit code is 1 if a target is missed.
"""

import math
import sys
import warnings
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import blobkit.blob
from benchmarks.intel_kernels import activation_kernels
from blobkit._base.errors import BlobkitWarning
from tests.evidence import SHARED

KERNELS = Path(__file__).parent / "kernels" / "tuned"
SAMPLES = Path(blobkit.blob.__file__).parent / "samples"
# Abs on [1, 2048]. Each of the two tiles computes all of it, in two invocations.
CARRIERS = {"f16": SHARED / "corpus/2026.5.1/3720/abs_f16_1x2048.blob", "f32": SAMPLES / "abs_f32.blob"}
TILES = 2
INPUT_RANGE = (0.1, 4.1)
MOST_MEAN_RATIO, MOST_RATIO, MOST_GELU_CYCLES = 0.5, 1.5, 25


class Case(NamedTuple):
    name: str
    reference: object
    fast_math: bool = False
    stock: tuple = ()  # Intel's kernels, in order, if not the one of this name

    @property
    def dtype(self):
        return "f32" if self.name.endswith("_f32") else "f16"


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


erf = np.vectorize(math.erf)
VECTOR_CODE = (  # where Intel's kernel takes under 2 cycles an element
    Case("abs", np.abs),
    Case("exp", np.exp, fast_math=True),
    Case("sigmoid", sigmoid, fast_math=True),
    Case("hswish", lambda x: x * np.clip(x + 3, 0, 6) / 6, fast_math=True),
    Case("mish", lambda x: x * np.tanh(np.log1p(np.exp(x))), fast_math=True),
    Case("gelu", lambda x: x * (1 + erf(x / math.sqrt(2))) / 2, fast_math=True),
    Case("abs_f32", np.abs),
)
SLOW_CODE = (
    Case("floor", np.floor),
    Case("erf", erf, fast_math=True),
    Case("softplus", lambda x: np.log1p(np.exp(x)), fast_math=True),
    Case("sin", np.sin, fast_math=True),
    Case("exp_f32", np.exp),
    Case("sqrt_f32", np.sqrt),
)
FUSED = (
    Case("abs_sqrt_tanh", lambda x: np.tanh(np.sqrt(np.abs(x))), True, ("abs", "sqrt", "tanh")),
    Case("negative_exp_sigmoid", lambda x: sigmoid(np.exp(-x)), True, ("negative", "exp", "sigmoid")),
    Case("exp_abs_sin_abs", lambda x: np.abs(np.sin(np.exp(x))), True, ("exp", "abs", "sin", "abs")),
)


def carrier(dtype):
    path = CARRIERS[dtype]
    blob = blobkit.blob.open(path if path.exists() else SAMPLES / f"abs_{dtype}.blob")
    (port,) = blob.inputs
    x = np.random.default_rng(0).uniform(*INPUT_RANGE, port.shape)
    return blob, x.astype({"f16": np.float16, "f32": np.float32}[dtype])


def run(blob, kernels, x, **options):
    """The output and the cycles of these kernels, one after another."""
    cycles = 0
    for kernel in kernels:
        result = blob.patch(kernel, toolchain="open", **options).run(x, backend="emulator")
        (x,) = result.values()
        cycles += result.shave_cycles
    return x, cycles


def compare(case, intel):
    """Prints a row. Returns our cycles over Intel's, and whether our error is no larger."""
    blob, x = carrier(case.dtype)
    stock = [intel[name] for name in case.stock or [case.name.split("_")[0]]]
    ours, our_cycles = run(blob, [KERNELS / f"{case.name}.c"], x, fast_math=case.fast_math)
    theirs, their_cycles = run(blob, stock, x)
    exact = case.reference(x.astype(np.float64))
    our_error, their_error = (np.max(abs(y - exact) / np.maximum(abs(exact), 1)) for y in (ours, theirs))
    print(
        f"| {case.name} | {'yes' if case.fast_math else 'no'} | {our_cycles:,} | {their_cycles:,}"
        f" | {our_cycles / their_cycles:.2f} | {our_error:.2e} | {their_error:.2e} |",
        flush=True,
    )
    return our_cycles / their_cycles, our_error <= their_error


def table(cases, intel):
    print("\n| Kernel | -ffast-math | Cycles | Intel's | Ratio | Error | Intel's |\n" + "|---" * 7 + "|")
    return {case.name: compare(case, intel) for case in cases}


def main(names):
    warnings.simplefilter("ignore", BlobkitWarning)
    intel = activation_kernels()
    if not intel:
        sys.exit("Run `blobkit setup`, which brings Intel's kernels.")
    if names:
        table([case for case in (*VECTOR_CODE, *SLOW_CODE, *FUSED) if case.name in names], intel)
        return 0

    single, fused = table((*VECTOR_CODE, *SLOW_CODE), intel), table(FUSED, intel)
    mean, vector_mean, slow_mean = (
        geometric_mean(single[case.name][0] for case in cases)
        for cases in (VECTOR_CODE + SLOW_CODE, VECTOR_CODE, SLOW_CODE)
    )
    worst = max(ratio for ratio, _ in single.values())
    less_accurate = [name for name, (_, accurate) in single.items() if not accurate]
    blob, x = carrier("f32")
    gelu = run(blob, [SAMPLES / "gelu.c"], x)[1] / (TILES * x.size)
    targets = {
        f"Geometric mean of the ratios: {mean:.2f} (at most {MOST_MEAN_RATIO}); {vector_mean:.2f} for the"
        f" first seven and {slow_mean:.2f} for the other six": mean <= MOST_MEAN_RATIO,
        f"Largest ratio: {worst:.2f} (at most {MOST_RATIO})": worst <= MOST_RATIO,
        f"Less accurate than Intel's: {', '.join(less_accurate) or 'none'}": not less_accurate,
        "Each fused kernel beats its chain": all(ratio < 1 for ratio, _ in fused.values()),
        f"FP32 GELU: {gelu:.1f} cycles for each element computed (at most {MOST_GELU_CYCLES})": gelu
        <= MOST_GELU_CYCLES,
    }
    print("", *(f"- {text}: {'met' if met else 'MISSED'}" for text, met in targets.items()), sep="\n")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
