"""Plants faults at random in a model, and times `debug` on each beside one compile and run.

    python -m benchmarks.planted_faults MODEL [--shape 1,32] [--input X.npz] [--faults N] [--seed N]

The kinds take turns, and so do the chips unless `--chip` names one. No blob comes from the cache.
Times are CPU seconds, with those of Intel's compiler.
"""

import argparse
import os
import statistics
import tempfile
import warnings
from pathlib import Path

import numpy as np
import psutil

import blobkit as npu
from blobkit.debugging.layers import LayeredModel
from blobkit.graph.ranges import integer_ranges
from blobkit.intel import offline
from blobkit.running.arrays import random_inputs

CHIPS = ("3720", "4000", "5010")
PLANTED = "planted"
# The largest value whose square is taken, which FP16 then cannot hold.
PEAKS = {"FP16 overflow": 2000, "flushed subnormals": 0.007}
_ABS = """#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    const float *x = bk_data(args, 0);
    float *y = bk_data(args, 1);
    for (unsigned i = 0; i < %s; i++) y[i] = %s;
}"""
KERNELS = {
    "wrong kernel": _ABS % ("bk_count(args, 1)", "x[i]"),
    "kernel that stops early": _ABS % ("bk_count(args, 1) - 1", "__builtin_fabsf(x[i])"),
}
FAULTS = (*PEAKS, *KERNELS)


def planted(graph, tensor, peak, fault):
    """The same function in FP32: |x| is computed in two ways, and their difference is added to x."""

    def plant(node, inputs):
        if node is not tensor.producer:
            return None
        (x,) = node.with_inputs(inputs).outputs
        if fault not in PEAKS:
            return [x + (npu.Abs(x, _name=PLANTED) - npu.Maximum(x, x * -1.0))]
        scale = PEAKS[fault] / peak
        scaled = npu.Abs(x * scale)
        root = npu.Sqrt(npu.Multiply(scaled, scaled, _name=PLANTED))
        return [x + (root - scaled) * (1 / scale)]

    return graph.rewritten(plant)


def cpu_seconds():
    """Of this process, and of its children, alive or ended."""
    own = psutil.Process()
    return sum(sum(one.cpu_times()[:4]) for one in (own, *own.children(recursive=True)))


def timed(function, *arguments, **keywords):
    start = cpu_seconds()
    result = function(*arguments, **keywords)
    return result, cpu_seconds() - start


def compile_and_run(path, custom, inputs, chip):
    blob = npu.compile_model(path, custom, chip=chip, backend="emulator").blob
    blob.run(inputs, backend="emulator", allow_unwritten=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--shape")
    parser.add_argument("--faults", type=int, default=4)
    parser.add_argument("--input", help="an .npz file; otherwise they are drawn")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--chip", choices=CHIPS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", npu.BlobkitWarning)
    offline.cached = lambda kind, key, make: make()
    shapes = arguments.shape and {"*": tuple(map(int, arguments.shape.split(",")))}
    graph = npu.read_model(arguments.model, shapes)
    ports = [npu.Port(one.name, one.shape, one.dtype) for one in graph.inputs]
    valid = {tensor.name: allowed for tensor, allowed in integer_ranges(graph).items()}
    inputs = random_inputs(ports, arguments.seed, (-4, 4), valid)
    if arguments.input:
        inputs = dict(np.load(arguments.input))
    model = LayeredModel(graph, [], [], {})
    values = model.completed(inputs, {})
    names = [layer.outputs[0] for layer in model.layers if layer.op in ("MatMul", "Conv", "Convolution")]
    generator = np.random.default_rng(arguments.seed)
    ratios = []
    found = 0
    print(
        "| Chip | After | Planted | Found | Confirmed | Mended | Compile and run, s | debug, s |\n"
        + "|---" * 8
        + "|"
    )
    for number in range(arguments.faults):
        turn = arguments.seed + number
        chip = arguments.chip or CHIPS[turn % len(CHIPS)]
        fault = FAULTS[turn % len(FAULTS)]
        cause = fault if fault in PEAKS else "custom kernel"
        name = names[generator.integers(len(names))]
        faulty = planted(model.graph, model.tensors[name], float(np.abs(values[name]).max()), fault)
        custom = {} if fault in PEAKS else {PLANTED: KERNELS[fault].encode()}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.xml")
            ir = npu.serialize_ir(faulty)
            path.write_bytes(ir.xml)
            path.with_suffix(".bin").write_bytes(ir.weights)
            _, once = timed(compile_and_run, os.fspath(path), custom, inputs, chip)
            report, seconds = timed(
                npu.debug_model, path, custom, inputs=inputs, chip=chip, backend="emulator"
            )
        wrong = report.first_wrong
        found += bool(wrong and (wrong.node, wrong.cause) == (PLANTED, cause))
        ratios.append(seconds / once)
        verdict = (
            f"{wrong.node}: {wrong.cause} | {wrong.confirmed} | {wrong.next_step.verified}"
            if wrong
            else "nothing | |"
        )
        print(f"| {chip} | {name} | {fault} | {verdict} | {once:.1f} | {seconds:.1f} |", flush=True)
    print(f"\n{found} of {len(ratios)} named with their cause, in {statistics.median(ratios):.1f} times one")
    print(f"compile and run (median; at most {max(ratios):.1f}).")
    return int(found < len(ratios))


if __name__ == "__main__":
    raise SystemExit(main())
