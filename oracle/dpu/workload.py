"""One workload, from the bytes that it reads to the bytes that it writes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from blobkit._base.errors import KernelFault
from blobkit.formats.tasks.dpu import DpuWork, Weights
from blobkit.oracle.dpu.cmx import Cmx
from blobkit.oracle.dpu.elements import decode, encode
from blobkit.oracle.dpu.finishing import finished
from blobkit.oracle.dpu.halves import Floats, Halves
from blobkit.oracle.dpu.storage import read_weights, read_window, write_output
from blobkit.oracle.dpu.sums import sums_of
from blobkit.oracle.memory import Memory

_MAX_ELEMENTS = 1 << 27  # far above what fits in CMX


class Remarks(NamedTuple):
    flushes: int  # FP16 subnormals that became zero, among the operands and the results
    warnings: list[str]


def run_workload(memory: Memory, work: DpuWork, keep_subnormals: bool = False) -> Remarks:
    warnings: list[str] = []
    cmx = Cmx(memory, work.swizzle_block)
    halves = Halves(keep_subnormals)
    shape = tuple(map(len, work.box))
    _require_possible(work, shape)
    with np.errstate(all="ignore"):  # padding channels hold junk
        inputs = [
            decode(read_window(cmx, source, work.window), source.coding, halves) for source in work.sources
        ]
        if any(values.shape[-1] != len(work.window.z) for values in inputs):
            raise KernelFault("its input window ends within a byte")
        weights = _weights(cmx, work, work.weights, halves) if work.weights else None
        sums = sums_of(work, inputs, weights)
        if sums.shape != shape:
            raise KernelFault(f"its input window gives {sums.shape} elements, not {shape}")
        values = finished(cmx, work.finish, sums, halves, warnings)
        write_output(cmx, work.destination, work.box, encode(values, work.destination.dtype, halves))
    return Remarks(halves.flushes, warnings)


def _require_possible(work: DpuWork, shape: tuple[int, ...]) -> None:
    taps = math.prod(work.kernel)
    height, width, channels = shape
    depth = len(work.window.z)
    sizes = [height * width * taps * max(depth, channels), math.prod(map(len, work.window))]
    if work.operation == "convolution":
        sizes.append(channels * taps * depth)
    if not all((*shape, *work.window, taps)) or max(sizes) > _MAX_ELEMENTS:
        raise KernelFault(f"its workload of {shape} elements is impossible")


def _weights(cmx: Cmx, work: DpuWork, weights: Weights, halves: Halves) -> Floats:
    """By output channel, and then by kernel row, kernel column and input channel."""
    count = math.prod(work.kernel) * (weights.channels if work.operation == "convolution" else 1)
    return decode(read_weights(cmx, weights, len(work.box.z), count), weights.coding, halves)[:, :count]
