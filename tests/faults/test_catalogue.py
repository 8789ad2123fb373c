"""The catalogue against Intel's compiler, and against the manual."""

import re
import warnings
from pathlib import Path

import pytest

import blobkit as npu
from blobkit.faults.catalogue import FAULTS
from blobkit.faults.finding import known_faults
from blobkit.formats.kernels.names import known_kernel
from blobkit.formats.shave.listing import disassemble
from blobkit.probes.discovery import Lab
from blobkit.probes.experiments import faults
from tests.onnx_models import ramp, write_model

MANUAL = Path(__file__).parents[2] / "wiki" / "intels-faults.md"
POOL = """g (float[1,16,{0},{0}] x) => (float[1,16,7,7] y) {{
    [pool] y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x) }}"""


def test_the_manual_holds_the_table():
    assert faults.catalogue_table().to_markdown() in MANUAL.read_text(encoding="utf-8")


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_each_case_meets_its_condition_and_comes_out_wrong(offline, fault):
    found = faults.run(Lab(chip=fault.chips[-1], compiler="offline", backend="emulator"), only=fault.name)
    assert found.data["results"] == [
        {"name": fault.name, "stock": "wrong", "predicted": True, "repaired": None}
    ]


def test_other_chips_and_releases_are_not_warned(tmp_path):
    text = "g (float[1,16,8,16] x) => (float[1,16,8,16] y) { [neg] n = Neg(x) y = Relu(n) }"
    graph = npu.read_model(write_model(tmp_path / "m.onnx", text))
    assert [(one.node, one.name) for one in known_faults(graph, "3720", "2026.5.1")] == [
        ("neg", "negative-cube")
    ]
    assert not known_faults(graph, "3720", "2026.2.1")
    assert not known_faults(graph, "9999")


def test_a_norm_is_not_taken_for_a_signed_divisor(tmp_path):
    text = "g (float[4] x) => (float[4] y) <float e = {1}> { a = Sqrt(x) b = Add(a, e) y = Div(x, b) }"
    assert not known_faults(npu.read_model(write_model(tmp_path / "m.onnx", text)), "3720")


def test_compile_warns_only_where_the_condition_holds(offline, tmp_path):
    with pytest.warns(
        npu.BlobkitWarning, match="'pool' may meet Intel's fault pool-corner.*--generate-missing"
    ):
        npu.compile_model(write_model(tmp_path / "even.onnx", POOL.format(14)), compiler="offline")
    with warnings.catch_warnings():
        warnings.simplefilter("error", npu.BlobkitWarning)
        npu.compile_model(write_model(tmp_path / "odd.onnx", POOL.format(13)), compiler="offline")


def compiled_case(tmp_path, name, chip):
    case = next(one.case for one in FAULTS if one.name == name)
    weights = {key: ramp(*shape) for key, shape in case.weights.items()}
    path = write_model(tmp_path / "m.onnx", f"g {case.graph}", case.opset, **weights)
    with pytest.warns(npu.BlobkitWarning, match=name):
        return npu.compile_model(path, chip=chip, compiler="offline").blob._parsed


def work_of(blob):
    """The kernels that a blob calls. It has no DPU task either."""
    assert not [task for task in blob.schedule.tasks if task.engine == "DPU"]
    return {known_kernel(blob.kernel(t.code).text).names[0] for t in blob.schedule.invocations if t.code}


def test_nothing_adjusts_the_indices_of_a_dma_gather(offline, tmp_path):
    blob = compiled_case(tmp_path, "negative-gather", "5010")
    assert any(task.indices for task in blob.schedule.tasks if task.engine == "DMA")
    assert all(name.startswith("convert") for name in work_of(blob))


def test_a_shift_is_only_a_power_and_a_product(offline, tmp_path):
    assert work_of(compiled_case(tmp_path, "negative-shift", "5010")) == {"eltwise_power", "eltwise_mul"}


def test_the_lstm_kernel_branches_past_the_start_of_a_sum(offline, tmp_path):
    blob = compiled_case(tmp_path, "lstm-units", "4000")
    task = max(blob.schedule.invocations, key=lambda task: len(task.inputs))
    code = disassemble(blob.kernel(task.code), "4000")
    # The six delay cycles of the branch for 8 units end between the two lines that start the sums.
    skip = r"IAU.SUB i3 i18 8 .*\n.*BRU.BRA.*\n.*\n.*\n *NOP 2 .*\n\.L\w+:\n.*\n"
    assert re.search(skip + r".*ACCPZ.F32 v20 0.*\n.*ACCPZ.F32 v20 1", code)
    assert "IAU.INCS i3 -8" in code


def test_only_gathers_that_may_count_from_the_end_are_warned_of(tmp_path):
    text = """g (float[8,4] x, int64[2] i) => (float[2,4] a, float[2,4] b, float[1,4,4] c) {
        [any] a = Gather(x, i) [embedding] b = Gather(table, i)
        best = ArgMax(x) [picked] c = Gather(x, best) }"""
    graph = npu.read_model(write_model(tmp_path / "m.onnx", text, table=ramp(8, 4)))
    assert [one.node for one in known_faults(graph, "4000")] == ["any"]
