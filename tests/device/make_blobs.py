"""Compile quantised.blob from our own model: `blobkit setup`, then `python -m tests.device.make_blobs`."""

from pathlib import Path

import numpy as np

from blobkit.graph import Graph, constant, input, op, serialize_ir
from blobkit.intel.offline import compile_ir

QUANTISED = Path(__file__).with_name("quantised.blob")


def quantise(tensor, low, high, levels=256):
    bounds = [constant(np.full((1, 1, 1, 1), bound, np.float16)) for bound in (low, high, low, high)]
    return op("FakeQuantize", tensor, *bounds, levels=levels, _shape=tensor.shape, _dtype="f16")


def convolve(tensor, seed):
    weights = np.random.default_rng(seed).uniform(-1, 1, (16, 16, 1, 1)).astype(np.float16)
    geometry = {"strides": (1, 1), "dilations": (1, 1), "pads_begin": (0, 0), "pads_end": (0, 0)}
    return op("Convolution", quantise(tensor, 0, 8), quantise(constant(weights), -1, 1, 255), **geometry)


if __name__ == "__main__":
    x = input("x", shape=(1, 16, 4, 4), dtype="f16")
    ir = serialize_ir(Graph([x], [op("Abs", convolve(x, 0))], "quantised", output_names=["y"]))
    QUANTISED.write_bytes(compile_ir(ir.xml, ir.weights))
