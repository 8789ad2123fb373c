"""Kernels of Intel's that ask more of the emulator than instructions, or that once showed a misreading."""

import numpy as np
import pytest

import blobkit as npu
from blobkit.formats.chips import CORES
from blobkit.formats.kernels.names import known_kernel
from blobkit.oracle.emulator import emulate
from tests.onnx_models import write_model
from tests.oracle.later_chips.cases import Case, all_cases, constant
from tests.oracle.later_chips.sweep import compiled_case, judge

EACH_CHIP = pytest.mark.parametrize("chip", CORES)


@pytest.fixture(autouse=True)
def compiler(offline):
    pytest.importorskip("openvino")


def kernels_in(blob):
    return {
        known_kernel(blob.kernel(task.code).text).names[0] for task in blob.schedule.invocations if task.code
    }


def run(case, chip):
    blob, inputs, _, _ = compiled_case(case, chip)
    return blob, emulate(blob, inputs).outputs[0]


@pytest.mark.parametrize(
    ("chip", "name", "kernel"),
    [
        ("4000", "lstm_bidirectional_32", "lstm_sequence"),  # two SHAVEs wait for each other
        ("5010", "lstm_bidirectional_32", "lstm_dpu"),  # it queues work for the DPU
        ("3720", "lstm_reverse_20", "lstm_gates"),  # it writes past its outputs
        ("4000", "quantize_columns_f2_u1", "quantize"),
        ("4000", "rope_64", "rope"),
        ("5010", "topk_8_of_128", "topk"),
        ("4000", "topk_4_of_32", "topk"),
        ("5010", "softmax_of_4", "softmax"),
        ("4000", "bitwise_and_short", "eltwise_bitwise_and"),
        ("4000", "fuzzed_bicubic", "grid_sample"),  # these run forms that no other case does
        ("5010", "fuzzed_equal", "eltwise_equal"),
        ("4000", "fuzzed_l1", "reduce_l1"),
        ("5010", "fuzzed_max_u1", "reduce_max"),
        ("5010", "fuzzed_argmax", "topk"),
    ],
)
def test_it_matches_the_cpu(chip, name, kernel):
    blob, *rest = compiled_case(all_cases()[name], chip)
    assert kernel in kernels_in(blob)
    assert judge(blob, *rest).problem is None


@EACH_CHIP
def test_grid_sample_across_the_left_edge(chip):
    sampling = {"align_corners": False, "mode": "bilinear", "padding_mode": "zeros"}
    image = np.arange(1, 17, dtype="f2").reshape(1, 1, 4, 4)
    pixels = np.array([[-0.75, 0], [-0.5, 1], [-0.25, 3], [-1.5, 0]])
    grid = ((pixels + 0.5) / 2 - 1).astype("f2")[None, None]
    _, y = run(Case(lambda op, *xs: op.grid_sample(*xs, sampling), [image, grid]), chip)
    assert y.ravel().tolist() == [0.25, 2.5, 9.75, 0]


@EACH_CHIP
def test_nan_is_not_equal_to_itself(chip):
    x = np.array([1, np.nan, np.inf, 0, np.nan, -2], "f4")
    _, y = run(Case(lambda op, x: op.is_nan(x), [x]), chip)
    assert y.tolist() == np.isnan(x).tolist()


def test_the_last_row_of_an_embedding():
    table = np.random.default_rng(0).uniform(1, 2, (4096, 384)).astype("f2")
    rows = np.array([[0, 7, 4094, 4095]], "i4")
    blob, y = run(Case(lambda op, rows: op.gather(table, rows, constant(0)), [rows]), "3720")
    assert "gather" in kernels_in(blob)
    assert (y == table[rows]).all()


@EACH_CHIP
def test_a_quantiser_rounds_ties_to_even(chip, tmp_path):
    helper = pytest.importorskip("onnx.helper")
    x = np.resize(np.append(np.arange(0, 255, 0.75), 255), (16, 64)).astype("f4")  # so the step is 1
    ports = [("x", 1, x.shape), ("codes", 2, x.shape), ("step", 1, ()), ("zero", 2, ())]
    given, *results = (helper.make_tensor_value_info(*port) for port in ports)
    node = helper.make_node("DynamicQuantizeLinear", ["x"], ["codes", "step", "zero"])
    graph = helper.make_graph([node], "quantiser", [given], results)
    path = tmp_path / "quantiser.onnx"
    path.write_bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )
    program = npu.compile_model(path, {}, chip=chip, compiler="offline", backend="emulator")
    assert "dynamic_quantize" in kernels_in(program.blob._parsed)
    assert (program.run({"x": x})["codes"] == np.rint(x)).all()


def test_a_conversion_to_boolean_is_one_to_int8_in_the_blob():
    """Intel's fault: no byte of the task says that the result is to be 0 or 1."""
    x = np.array([0, 1, 2, -1, 0.5, 100], "f4")
    (as_boolean, flags), (as_int8, numbers) = (
        run(Case(lambda op, x, kind=kind: op.convert(x, kind), [x]), "4000") for kind in (bool, np.int8)
    )

    def tasks(blob):
        return [
            (bytes(blob.kernel(task.code).text), task.outputs[0].dtype, task.parameters.attributes)
            for task in blob.schedule.invocations
        ]

    assert tasks(as_boolean) == tasks(as_int8)
    assert flags.view("i1").tolist() == numbers.tolist() == [0, 1, 2, -1, 0, 100]


def test_a_type_that_a_kernel_lacks_is_put_down_to_intel():
    x = np.arange(8, dtype="u2")
    with pytest.raises(npu.KernelFault, match=r"Intel's own kernel eltwise_max.* lacks u16"):
        run(Case(lambda op, *xs: op.maximum(*xs), [x, x]), "4000")


@pytest.mark.parametrize("chip", ["4000", "5010"])
@pytest.mark.parametrize(
    "text",
    [
        "g (float[3,1,2] x) => (float[3,1,1,33] y) { y = Gather<axis = -1>(x, places) }",
        "g (float[16,1,4,1] x) => (float[16,1,4,1] y) { t = ConvTranspose(x, w)  y = Asinh(t) }",
    ],
    ids=["a mask of bytes", "a scalar logarithm"],
)
def test_forms_that_only_these_graphs_run(tmp_path, chip, text):
    places = np.resize(np.int32([-1, -2, -1]), (1, 33))
    model = write_model(tmp_path / "m.onnx", text, places=places, w=np.full((1, 1, 1, 1), 0.75, "f4"))
    assert npu.compile_model(model, chip=chip).blob.check(model, backend="emulator", value_range=(-60, 60))
