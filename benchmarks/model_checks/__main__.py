"""`check` on healthy models, which should pass, and on the same with a fault, which should fail.

    python -m benchmarks.model_checks [--minilm MODEL.onnx] [--chip CHIP] [--seeds 5]

One fault is in a layer of the model that is compiled. The others are put into the healthy blob's output.
"""

import argparse
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

import blobkit as npu
from benchmarks.model_checks import networks
from blobkit.oracle.compare import Tolerance, rms
from blobkit.oracle.emulator import Settings
from blobkit.running.arrays import in_port_order
from blobkit.running.checking import Reference, judge

CHIPS = ("3720", "4000", "5010")
MINILM_SHAPES = {"*": (1, 16)}


def spoiled(healthy, random):
    """The output with each kind of fault."""

    def with_one(change):
        wrong = healthy.copy()
        at = random.integers(wrong.size)
        wrong.flat[at] = change(wrong.flat[at])
        return wrong

    yield "One element off", with_one(lambda value: value + rms(healthy))
    yield "One NaN", with_one(lambda value: np.nan)
    axis = next(axis for axis in (1, -1) if healthy.shape[axis] > 1)
    wrong = healthy.copy()
    channels = np.moveaxis(wrong, axis, 0)
    sizes = [rms(channel) for channel in channels]
    # One that a ReLU all but cuts off is within the rounding of the sum before it.
    least = 0.05 * np.median([size for size in sizes if size])
    channels[min((size, at) for at, size in enumerate(sizes) if size > least)[1]] = 0
    yield "Smallest channel zero", wrong


def verdicts(model, faulty, chip, seeds, shapes=None):
    """For each seed, whether each case passed."""
    blob, wrong = (npu.compile_model(one, chip=chip, shapes=shapes).blob for one in (model, faulty))
    reference = Reference(model)
    for seed in range(seeds):
        inputs = in_port_order(blob.inputs, reference.draw_inputs(blob._parsed, seed, (-4, 4)))
        result = blob.run(inputs, backend="emulator")
        expected, _ = reference.evaluate(blob._parsed, inputs, "emulator", Settings())
        trials = reference.trials(blob._parsed, inputs)
        name, healthy = next(iter(result.items()))
        passed = {"Healthy": blob.check(model, seed=seed, backend="emulator").passed}
        passed["Fault in a layer"] = wrong.check(model, seed=seed, backend="emulator").passed
        for kind, output in spoiled(healthy, np.random.default_rng(seed)):
            changed = replace(result, outputs={**result, name: output})
            passed[kind] = judge(blob._parsed, changed, expected, "", Tolerance(), True, trials).passed
        yield passed


def with_a_negated_channel(path, output):
    """In the weights of the product that lies halfway through the model."""
    model = onnx.load(path)
    constants = {one.name: one for one in model.graph.initializer}
    products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in constants]
    constant = constants[products[len(products) // 2 + 3].input[1]]
    weights = onnx.numpy_helper.to_array(constant).copy()
    weights[:, 3] *= -1
    constant.CopyFrom(onnx.numpy_helper.from_array(weights, constant.name))
    onnx.save(model, output)
    return output


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minilm", help="its ONNX file; it runs once, at 16 tokens")
    parser.add_argument("--chip", choices=CHIPS)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", npu.BlobkitWarning)
    chips = [arguments.chip] if arguments.chip else CHIPS
    mistakes = []

    def report(name, runs):
        if not mistakes:
            print(f"| Passes of | {' | '.join(runs[0])} |\n{'|---' * (1 + len(runs[0]))}|")
        counts = (f"{sum(run[kind] for run in runs)} of {len(runs)}" for kind in runs[0])
        print(f"| {name} | {' | '.join(counts)} |", flush=True)
        mistakes.extend(passed != (kind == "Healthy") for run in runs for kind, passed in run.items())

    with tempfile.TemporaryDirectory() as folder:
        faulty = Path(folder, "faulty.onnx")
        for network in (*networks.NETWORKS, *networks.QUANTISED):
            model = networks.write(network, Path(folder, "model.onnx"))
            networks.write(network, faulty, has_fault=True)
            report(
                network.__name__,
                [run for chip in chips for run in verdicts(model, faulty, chip, arguments.seeds)],
            )
        if arguments.minilm:
            with_a_negated_channel(arguments.minilm, faulty)
            report(
                "MiniLM",
                [run for chip in chips for run in verdicts(arguments.minilm, faulty, chip, 1, MINILM_SHAPES)],
            )
    print(f"\n{sum(mistakes)} of {len(mistakes)} verdicts are wrong.")


if __name__ == "__main__":
    main()
