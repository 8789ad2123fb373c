"""Compile this folder's blobs from our own models.

Run `blobkit setup`, then `python -m tests.data.later_chips.make_blobs`.
"""

import numpy as np

from blobkit.graph import Graph, constant, input, op, serialize_ir
from blobkit.intel.offline import compile_ir
from tests.data.later_chips import BLOBS, FP32_BLOBS

SIDES = {"4000": 128, "5010": 256}  # large enough for a warm-up call on one, and a prefetch on the other


def after_convolutions(operation, side, count=10, channels=16):
    """Long DPU work ahead of a kernel makes the compiler add warm-up calls or prefetches."""
    generator = np.random.default_rng(4000)
    y = x = input("x", shape=(1, channels, side, side), dtype="f16")
    for _ in range(count):
        weights = (generator.standard_normal((channels, channels, 3, 3)) / 12).astype(np.float16)
        y = op("Convolution", y, constant(weights), pads_begin=1, pads_end=1)
    return Graph([x], [op(operation, y)], "deep", output_names=["y"])


def converted_abs():
    """The compiler computes it in FP16, and has a DMA task narrow the input."""
    x = input("x", shape=(1, 2048), dtype="f32")
    return Graph([x], [op("Abs", x)], "converted", output_names=["y"])


def compile_graph(graph, chip, **options):
    ir = serialize_ir(graph)
    return compile_ir(ir.xml, ir.weights, chip=chip, **options)


if __name__ == "__main__":
    for chip, side in SIDES.items():
        BLOBS[chip].write_bytes(compile_graph(after_convolutions("Abs", side), chip))
        FP32_BLOBS[chip].write_bytes(compile_graph(converted_abs(), chip))
