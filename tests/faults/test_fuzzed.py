"""What the blobs themselves show of the faults that fuzzing found."""

import warnings

import numpy as np
import pytest

import blobkit as npu
from blobkit.faults.catalogue import FAULTS
from blobkit.formats.kernels.names import known_kernel
from blobkit.oracle.emulator import Settings, emulate
from blobkit.probes.experiments.faults import _model_and_inputs


@pytest.fixture
def case(offline, tmp_path):
    """The blob and the inputs of an entry's case, as the catalogue's own test compiles it."""

    def compiled(name):
        fault = next(one for one in FAULTS if one.name == name)
        model, inputs = _model_and_inputs(fault.case)
        (tmp_path / "case.onnx").write_bytes(model.SerializeToString())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", npu.BlobkitWarning)
            program = npu.compile_model(tmp_path / "case.onnx", chip=fault.chips[-1], compiler="offline")
        return program.blob._parsed, inputs

    return compiled


def calls(blob, name):
    tasks = (task for task in blob.schedule.invocations if task.code)
    return [task for task in tasks if name in known_kernel(blob.kernel(task.code).text).names]


def transfers(blob):
    return [task for task in blob.schedule.tasks if task.engine == "DMA" and task.kind == "data"]


def cycles(blob, inputs, tasks):
    outcomes = emulate(blob, inputs, Settings(allow_unwritten=True)).outcomes
    return {outcomes[task].cycles for task in tasks}


@pytest.mark.parametrize("name", ["lone-quantiser", "norm-of-one", "backward-steps", "shifting-pad"])
def test_the_blob_is_one_copy_that_goes_forwards(case, name):
    blob, _ = case(name)
    (copy,) = transfers(blob)
    assert {task.engine for task in blob.schedule.tasks} == {"DMA"}
    assert not copy.feature
    assert all(stride > 0 for _, stride in (*copy.source.loops, *copy.destinations[0].loops))


@pytest.mark.parametrize(
    ("name", "kernel", "most"),
    [
        ("integer-reductions", "reduce_max", 100),
        ("integer-scatter", "scatter_elements_update", 100),
        ("unsigned-scatter", "scatter_nd_update", 290),
        ("unsigned-gather", "gather", 100),
    ],
)
def test_the_kernel_returns_at_once(case, name, kernel, most):
    blob, inputs = case(name)
    assert max(cycles(blob, inputs, calls(blob, kernel))) < most


def test_the_list_of_reversed_rows_is_doubled(case):
    blob, _ = case("reversed-rows")
    (gather,) = (task for task in transfers(blob) if task.indices)
    constants = b"".join(bytes(one.data) for one in blob.schedule.segments if one.data is not None)
    assert gather.source.width == 32  # one row
    assert np.arange(14, -1, -2, dtype="<i8").tobytes() in constants


def test_top_k_takes_no_longer_for_a_second_batch(case):
    blob, inputs = case("top-k-batches")
    assert {task.inputs[0].shape[0] for task in calls(blob, "topk")} == {1, 2}
    assert len(cycles(blob, inputs, calls(blob, "topk"))) == 1


def test_both_halves_of_a_one_hot_get_the_same_call(case):
    blob, _ = case("one-hot-halves")
    first, second = (task for task in calls(blob, "onehot") if task.tile == 0)
    assert first.inputs[0].address == second.inputs[0].address
    assert first.parameters.attributes == second.parameters.attributes
    assert first.outputs[0].count == second.outputs[0].count == 3


def test_integers_reach_the_dpu_as_halves(case):
    blob, _ = case("integer-matmul")
    works = [work for task in blob.schedule.tasks if task.engine == "DPU" for work in task.workloads()]
    assert {source.coding.dtype for work in works for source in work.sources} == {"f16"}


def test_the_clamp_on_codes_has_another_limit(case):
    blob, _ = case("quantised-clip")
    call = calls(blob, "activation_clamp")[0]
    assert call.inputs[0].dtype == "u8"
    assert np.frombuffer(call.parameters.attributes[:8], "<f4").round().tolist() == [0, 12]


def works(blob, operation):
    every = (work for task in blob.schedule.tasks if task.engine == "DPU" for work in task.workloads())
    return [work for work in every if work.operation == operation]


def test_a_folded_line_is_pooled_down_its_columns(case):
    blob, _ = case("pool-folded")
    assert {(work.kernel, len(work.window.x)) for work in works(blob, "max pool")} == {((2, 1), 4)}


def test_one_short_window_becomes_the_whole_input(case):
    blob, _ = case("pool-one-window")
    assert {work.kernel for work in works(blob, "max pool")} == {(4, 2)}


def test_the_last_windows_are_longer_than_the_kernel(case):
    blob, _ = case("pool-last-window")
    assert (3, 4) in {work.kernel for work in works(blob, "average pool")}


def test_a_row_gets_the_tables_of_a_column(case):
    blob, _ = case("resize-height")
    widths = {(task.outputs[0].shape[-1], task.inputs[1].count) for task in calls(blob, "interpolate")}
    assert widths == {(8, 16)}


def test_a_clip_and_a_function_share_a_task(case):
    blob, _ = case("clip-and-function")
    finishes = [work.finish for work in works(blob, "convolution")]
    assert {(one.function_table is not None, one.clamp) for one in finishes} == {(True, (-0.5, 0.5))}


def test_the_output_of_a_batch_is_copied_from_one_tile(case):
    blob, _ = case("blocks-in-a-batch")
    (output,) = blob.schedule.outputs
    (last,) = (task for task in transfers(blob) if task.destinations[0].address == output.address)
    rearranging = [task.destinations[0].address for task in transfers(blob) if task.source.loops]
    is_copied = [0 <= address - last.source.address < last.source.width for address in rearranging]
    assert sorted(is_copied) == [False, False, True, True]
