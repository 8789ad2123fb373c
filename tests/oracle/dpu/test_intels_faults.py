"""Wrong results that lie in Intel's blob (2026.5.1). Each stays a failure, beside the bytes that cause it."""

import numpy as np
import pytest

from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.descriptor import KERNEL_DTYPE_CODES, WIDE_DESCRIPTOR
from blobkit.formats.kernels.names import known_kernel
from blobkit.formats.replay.walk import replay
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, DmaTask
from blobkit.oracle.emulator import Machine, Settings, emulate
from blobkit.oracle.errors import NotModelled
from tests.oracle.dpu import models
from tests.oracle.dpu.models import CHIPS, Net, workloads

pytestmark = pytest.mark.usefixtures("offline")


def resize_to_fp32():
    net = Net()
    return net.case(net.resize(net.input(1, 3, 32, 32), 1.5))


def resize_after_convolution():
    net = Net()
    return net.case(net.resize(net.conv(net.input(1, 32, 8, 8), 32, 1), 4))


def leaky_pool():
    net = Net()
    return net.case(net.leaky(net.average_pool(net.input(1, 32, 8, 8), 2), 0.125))


def pool_with_padding():
    net = Net()
    return net.case(net.op.avg_pool(net.input(1, 16, 14, 14), [2, 2], [1, 1], [1, 1], [3, 3], True))


def pool_with_wide_padding():
    net = Net()
    return net.case(net.op.avg_pool(net.input(1, 1, 5, 5), [1, 1], [2, 2], [2, 2], [5, 5], True))


def transposed_to_a_shape():
    """The kernel reaches 9x7 pixels. The last row and column are to be zero."""
    net = Net()
    x = net.input(1, 1, 3, 3)
    return net.case(net.op.convolution_backprop_data(x, net.weights(1, 2, 3, 3), [3, 2], np.int64([10, 8])))


def last_quantiser():
    net = Net()
    x = net.conv(net.quantise(net.input(1, 32, 8, 8)), 32, quantised=True)
    return net.case(net.quantise(x, 1 / 128), tolerance=0.02)


def peaked_attention():
    return models.long_attention(scale=3)


def fp8_sum():
    return models.eight_bit_floats("f8e4m3", last_scale=4)


def one_weight_a_scale():
    net = Net()
    codes = net.op.convert(net.op.constant(np.full((16, 1, 1, 1), 127, "i1")), np.float32)
    weights = net.op.multiply(codes, np.arange(1, 17, dtype="f4").reshape(16, 1, 1, 1) / 1024)
    return net.case(net.op.convolution(net.input(1, 1, 8, 8), weights, [1, 1], [0, 0], [0, 0], [1, 1]))


FAULTS = {
    one_weight_a_scale: CHIPS,
    resize_to_fp32: ("5010",),
    resize_after_convolution: ("3720",),
    leaky_pool: ("3720", "4000"),
    pool_with_padding: CHIPS,
    pool_with_wide_padding: CHIPS,
    transposed_to_a_shape: ("4000", "5010"),
    last_quantiser: ("3720", "4000"),
    peaked_attention: ("5010",),
    fp8_sum: ("5010",),
}
is_intels = pytest.mark.xfail(strict=True, raises=AssertionError, reason="a fault of Intel's compiler")


@pytest.mark.parametrize(
    ("build", "chip"),
    [
        pytest.param(build, chip, marks=is_intels if chip in faulty else ())
        for build, faulty in FAULTS.items()
        for chip in (faulty if build in (fp8_sum, transposed_to_a_shape) else CHIPS)
    ],
)
def test_it_matches_the_cpu(build, chip):
    case = build()
    assert case.error(case.compile(chip)) <= case.tolerance


def resizes(blob):
    return [task for task in blob.schedule.invocations if len(task.inputs) == 3]


def with_output_described(blob, **fields):
    """The blob with other values in the descriptor of each Resize's output."""
    raw = bytearray(blob.raw)
    for task in resizes(blob):
        segment = blob.schedule.segment_at(task.parameters.span)
        start = blob.elf_offset + blob.elf.sections[segment.section].offset - segment.address
        WIDE_DESCRIPTOR.update(raw, start + task.parameters.span.start + 3 * WIDE_DESCRIPTOR.size, **fields)
    assert raw != blob.raw
    return BlobFile(bytes(raw))


def test_resize_writes_fp16_into_a_tensor_of_fp32():
    case = resize_to_fp32()
    blob = case.compile("5010")
    assert {task.outputs[0].dtype for task in resizes(blob)} == {"f32"}
    run = emulate(blob, case.inputs)
    assert "Resize kernel for FP32 output" in run.warnings[0]
    np.testing.assert_allclose(run.outputs[0][0, 0].view("f2")[:, :48], case.expected()[0][0, 0], atol=1e-2)

    retyped = with_output_described(blob, dtype=KERNEL_DTYPE_CODES["f16"])
    other = emulate(retyped, case.inputs, Settings(allow_unwritten=True))
    assert (other.outputs[0].tobytes(), other.shave_cycles) == (run.outputs[0].tobytes(), run.shave_cycles)


def test_resize_writes_nhwc_into_a_tensor_of_nchw():
    case = resize_after_convolution()
    blob = case.compile("3720")
    assert {(task.inputs[0].order, task.outputs[0].order) for task in resizes(blob)} == {(0x2431, 0x4321)}
    run = emulate(blob, case.inputs)
    assert "another layout" in run.warnings[0]
    as_nhwc = run.outputs[0][0, :, :8].reshape(32, 8, 32)[:8].transpose(2, 0, 1)
    np.testing.assert_allclose(as_nhwc, case.expected()[0][0, :, :8, :8], atol=1e-2)

    other = emulate(with_output_described(blob, order=0x2431), case.inputs)
    assert (other.outputs[0].tobytes(), other.shave_cycles) == (run.outputs[0].tobytes(), run.shave_cycles)


def slopes(case, chip):
    finishes = (work.finish for work in workloads(case.compile(chip)))
    return {(finish.negative_scale, finish.scale) for finish in finishes if finish.negative_scale}


@pytest.mark.parametrize("chip", FAULTS[leaky_pool])
def test_the_slope_holds_a_quantisers_scale_but_not_a_pools(chip):
    """One multiplier cannot be right for both."""
    assert {slope for slope, _ in slopes(models.floats_into_integers(), chip)} == {0.25 * 40}
    assert slopes(leaky_pool(), chip) == {(0.125, 0.25)}


@pytest.mark.parametrize("chip", CHIPS)
def test_one_corner_of_the_pool_has_a_kernel_a_row_short(chip):
    """Of the windows on a 14x14 input, only the top left one has 2x2 pixels."""
    tasks = (task for task in pool_with_padding().compile(chip).schedule.tasks if task.queue == "DPU 0")
    works = (work for task in tasks for work in task.workloads())
    assert sum(work.kernel == (2, 2) for work in works) == 2


@pytest.mark.parametrize("chip", CHIPS)
def test_a_pool_with_padding_of_two_computes_nine_of_its_25_pixels(chip):
    """Four corners, four sides and the centre. No task has the windows of four rows or columns."""
    blob = pool_with_wide_padding().compile(chip)
    tasks = (task for task in blob.schedule.tasks if task.queue == "DPU 0")
    works = [work for task in tasks for work in task.workloads()]
    assert sorted(work.kernel for work in works) == [(3, 3)] * 4 + [(3, 5)] * 2 + [(5, 3)] * 2 + [(5, 5)]
    assert {work.kernel for work in workloads(blob)} == {work.kernel for work in works}
    assert {(len(work.box.y), len(work.box.x), *work.padding) for work in works} == {(1, 1, 0, 0, 0, 0)}


@pytest.mark.parametrize("chip", FAULTS[transposed_to_a_shape])
def test_a_transposed_convolution_of_9x7_is_copied_out_as_10x8(chip):
    case = transposed_to_a_shape()
    blob = case.compile(chip)
    assert {work.box.x for work in workloads(blob)} == {range(7)}
    (output,) = blob.schedule.outputs
    transfers = (task for task in blob.schedule.tasks if isinstance(task, DmaTask) and task.destinations)
    (last,) = (task for task in transfers if task.destinations[0].address == output.address)
    size = np.dtype("f4").itemsize
    assert (last.source.width, last.source.loops) == (8 * size, ((2, 9 * 7 * size), (10, 7 * size)))

    (got,) = emulate(blob, case.inputs).outputs
    np.testing.assert_allclose(got[..., :9, :7], case.expected()[0][..., :9, :7], atol=1e-3)
    np.testing.assert_array_equal(got[..., :8, 7], got[..., 1:9, 0])


def test_npu3720_is_to_copy_10x8_pixels_in_rows_of_5x7_and_is_refused():
    case = transposed_to_a_shape()
    blob = case.compile("3720")
    assert {work.box.x for work in workloads(blob)} == {range(7)}
    refused = [task for task in blob.schedule.tasks if task.unsupported]
    size = np.dtype("f2").itemsize
    sides = {(task.source.width, task.destinations[0].size) for task in refused}
    assert sides == {(5 * 7 * size, 10 * 8 * size)}
    with pytest.raises(NotModelled, match="a partial last row"):
        emulate(blob, case.inputs)


@pytest.mark.parametrize("chip", CHIPS)
def test_only_npu5010_is_told_the_last_quantisers_range(chip):
    blob = last_quantiser().compile(chip)
    clamps = {work.finish.clamp for work in workloads(blob) if work.operation == "convolution"}
    ((low, high),) = clamps
    assert (low, high) == (-1, 127 / 128) if chip == "5010" else -low == high >= 65504


@pytest.mark.parametrize("chip", CHIPS)
def test_the_weights_are_scaled_first_and_then_quantised_as_if_they_were_codes(chip):
    case = one_weight_a_scale()
    blob = case.compile(chip)
    order = execution_order(blob.schedule)
    calls = [task for task in order if isinstance(task, ActTask) and len(task.inputs) == 5]
    assert known_kernel(blob.kernel(calls[0].code).text).names == ("fake_quantize",)
    machine = Machine(blob, Settings())
    machine.bind(case.inputs)
    replay(order, machine, through=calls[:1])
    weights, *limits = (machine.memory.view(x.address, len(x.span)).view("f2") for x in calls[0].inputs)
    assert set(weights.tolist()) < set((np.arange(1, 17) * 127 / 1024).tolist())
    assert np.concatenate(limits).tolist() == [-128, 127, -128, 127]


def test_the_table_of_reciprocals_saturates_at_one():
    case = peaked_attention()
    (warning,) = emulate(case.compile("5010"), case.inputs).warnings
    assert "gives 65504 at exactly 1, and 1 beside it" in warning


def test_an_fp8_sum_is_divided_by_the_scale_that_a_pool_multiplies_by():
    works = [work for work in workloads(fp8_sum().compile("5010")) if work.destination.dtype == "f8e4m3"]
    scales = {work.operation: work.finish.scale for work in works}
    assert (scales["average pool"], scales["add"]) == (2, 1 / 4)


@pytest.mark.parametrize("chip", ["3720", "4000"])
def test_a_quantised_patch_embedding_contradicts_itself_and_is_refused(chip):
    net = Net()
    weights = net.weights(32, 3, 14, 14, quantised=True)
    x = net.quantise(net.input(1, 3, 224, 224))
    case = net.case(net.op.convolution(x, weights, [14, 14], [0, 0], [0, 0], [1, 1]))
    with pytest.raises(NotModelled, match="tensor of 16 channels with a workload of 592"):
        emulate(case.compile(chip), case.inputs)
