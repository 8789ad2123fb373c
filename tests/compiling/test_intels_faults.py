"""What the random graphs found in Intel's compiler. The emulator must show the fault, and not hide it."""

import numpy as np
import pytest

import blobkit as npu
from blobkit.formats.tasks.schedule import DpuTask
from tests.compiling import random_graphs
from tests.compiling.helpers import assert_computes, tensor

pytestmark = pytest.mark.usefixtures("offline")

CUBE = (1, 16, 16, 16)
FAILING_SEEDS = (3, 90, 132, 145, 153, 191)  # of 0 to 199, with every graph on CUBE
loses_a_permutation = pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="Intel's compiler (2026.5.1) loses a permutation around a Negative on the DPU where C = W",
)


def negate_and_double(shape):
    """The inputs and outputs of a graph of stock nodes alone."""
    x = tensor("x", shape)
    doubling = 2 * np.eye(shape[1], dtype=np.float16)[:, :, None, None]
    return [x], [npu.Convolution(npu.Negative(x), npu.constant(doubling))]


@loses_a_permutation
@pytest.mark.parametrize("seed", FAILING_SEEDS)
def test_random_graphs_with_a_negative_on_a_cube(seed):
    random_graphs.check(seed, shape=CUBE)


def test_the_earlier_release_gets_such_a_graph_right(earlier_release):
    random_graphs.check(FAILING_SEEDS[0], shape=CUBE, openvino=earlier_release)


@pytest.mark.parametrize(
    ("shape", "chip"),
    [
        ((1, 16, 16, 8), "3720"),
        pytest.param((1, 16, 8, 16), "3720", marks=loses_a_permutation),
        *(pytest.param(CUBE, chip, marks=loses_a_permutation) for chip in ("3720", "4000", "5010")),
    ],
    ids=str,
)
def test_a_negative_before_a_convolution(shape, chip):
    assert_computes(*negate_and_double(shape), lambda x: -2 * x, chip=chip)


def output_strides(**options):
    """For each kind of DPU task, the bytes along y, x and z of what it writes. Nothing is run."""
    graph = npu.Graph(*negate_and_double(CUBE))
    blob = npu.compile(graph, compiler="offline", backend="emulator", **options).blob
    tasks = (task for task in blob._parsed.schedule.tasks if isinstance(task, DpuTask))
    return {work.operation: work.destination.strides for task in tasks for work in task.workloads()}


def test_the_blob_itself_lacks_the_permutation(earlier_release):
    """The DPU reads channels innermost, so an NCHW input must be turned once before the convolution."""
    to_nchw, to_nhwc, unchanged = (32, 2, 256), (2, 512, 32), (512, 32, 2)
    assert output_strides(openvino=earlier_release) == {
        "depthwise": unchanged,
        "add": to_nhwc,
        "convolution": to_nchw,
    }
    # The Negative, a depthwise task, turns it the opposite way, and no task turns it back.
    assert output_strides() == {"depthwise": to_nchw, "convolution": to_nchw}
