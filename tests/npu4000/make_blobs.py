"""Compile this folder's blobs from our own models: `blobkit setup`, then `python -m tests.npu4000.make_blobs`."""

from pathlib import Path

import numpy as np

from blobkit.graph import Graph, constant, input, op, serialize_ir
from blobkit.intel.offline import compile_ir

HERE = Path(__file__).parent


def after_convolutions(operation, count=10, channels=16, side=32):
    """Long DPU work ahead of a kernel makes the compiler add warm-up calls or prefetches."""
    generator = np.random.default_rng(4000)
    y = x = input("x", shape=(1, channels, side, side), dtype="f16")
    for _ in range(count):
        weights = (generator.standard_normal((channels, channels, 3, 3)) / 12).astype(np.float16)
        y = op("Convolution", y, constant(weights), pads_begin=1, pads_end=1)
    return Graph([x], [op(operation, y)], "deep", output_names=["y"])


def compile_graph(graph, chip, **options):
    ir = serialize_ir(graph)
    return compile_ir(ir.xml, ir.weights, chip=chip, **options)


if __name__ == "__main__":
    for chip in ("4000", "5010"):
        (HERE / f"deep_abs_{chip}.blob").write_bytes(compile_graph(after_convolutions("Abs"), chip))
