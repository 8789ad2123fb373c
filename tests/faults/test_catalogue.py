"""The catalogue against Intel's compiler, and against the manual."""

import warnings
from pathlib import Path

import pytest

import blobkit as npu
from blobkit.faults.catalogue import FAULTS
from blobkit.faults.finding import known_faults
from blobkit.probes.discovery import Lab
from blobkit.probes.experiments import faults
from tests.onnx_models import write_model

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
