"""Models through Intel's compiler, with generated kernels."""

import json
import re
import runpy

import numpy as np
import pytest

import blobkit as npu
from blobkit.cli import main
from blobkit.generating import rendering
from tests.evidence import ROOT
from tests.onnx_models import ramp, write_model

pytestmark = pytest.mark.usefixtures("offline")
TOOLS = {"compiler": "offline", "backend": "emulator"}
TANH = "g (float[2,32] x) => (float[2,32] y) { [n] y = Tanh(x) }"


@pytest.mark.parametrize("chip", ["3720", "4000", "5010"])
def test_an_unknown_node_and_a_refused_one_get_kernels(tmp_path, chip):
    text = """g (float[4,2,2] x, int16[8] a, int16[8] b) => (float[4] y, int16[8] z) {
        r = Relu(x) [det] y = Det(r) [sub] z = Sub(a, b) }"""
    program = npu.compile_model(
        write_model(tmp_path / "m.onnx", text), generate_missing=True, chip=chip, **TOOLS
    )
    made = {one.node: one for one in program.generated}
    assert {name: one.scope for name, one in made.items()} == {"det": 2, "sub": "element"}
    assert "refused" in made["sub"].reason
    assert made["det"].estimated_us > 0
    a = np.arange(8, dtype="i2") * 4001
    got = program.run({"x": ramp(4, 2, 2), "a": a, "b": a[::-1].copy()})
    np.testing.assert_allclose(got["y"], np.linalg.det(ramp(4, 2, 2).clip(0)), atol=2e-3)
    assert got["z"].tolist() == (a - a[::-1]).tolist()


def test_a_trial_finds_what_the_catalogue_lacks(tmp_path):
    text = "g (float[3,8] x, int32[3,4] i) => (float[3,4] y) { y = GatherElements<axis = 1>(x, i) }"
    program = npu.compile_model(write_model(tmp_path / "m.onnx", text), generate_missing=True, **TOOLS)
    assert "alone on the emulator" in program.generated[0].reason
    indices = -np.arange(1, 13, dtype="i4").reshape(3, 4) % 8 - 8
    got = program.run({"x": ramp(3, 8), "i": indices})["y"]
    assert got.tolist() == np.take_along_axis(ramp(3, 8), indices, 1).tolist()


def test_a_node_that_openvino_sizes_wrongly_is_read_again(tmp_path):
    text = """g (float[1,1,2,4] x) => (float[1,1,1,2] y) <int64[2] sizes = {1, 3}> {
        y = Resize<axes = [2, 3], keep_aspect_ratio_policy = "not_larger">(x, "", "", sizes) }"""
    program = npu.compile_model(write_model(tmp_path / "m.onnx", text), generate_missing=True, **TOOLS)
    assert "another shape" in program.generated[0].reason
    x = ramp(1, 1, 2, 4)
    assert program.run_one(x).tolist() == x[..., :1, ::2].tolist()


def test_a_sound_node_is_left_to_intel(tmp_path):
    assert not npu.compile_model(
        write_model(tmp_path / "m.onnx", TANH), generate_missing=True, **TOOLS
    ).generated


def test_a_wrong_kernel_is_not_used(tmp_path, monkeypatch):
    honest = rendering._generated
    monkeypatch.setattr(rendering, "_generated", lambda model: honest(model).replace("tanhf(", "sinf("))
    with pytest.raises(npu.UnhandledNodes, match="its C disagrees with ONNX's reference"):
        npu.compile_model(write_model(tmp_path / "m.onnx", TANH), generate=["n"], **TOOLS)


def test_one_error_lists_what_is_left(tmp_path):
    text = """g (float[4] x) => (int64[1,n] y, float[4] z) { [found] y = NonZero(x) [own] z = my.Op(x) }"""
    with pytest.raises(npu.UnhandledNodes) as caught:
        npu.compile_model(write_model(tmp_path / "m.onnx", text), generate_missing=True, **TOOLS)
    reasons = {node.name: node.reason for node in caught.value.nodes}
    assert "what fills the rest" in reasons["found"]
    assert "could not be checked" in reasons["own"]


def test_kept_c_compiles_to_the_same_code_and_edits_are_spared(tmp_path, capsys):
    model = str(write_model(tmp_path / "m.onnx", TANH))
    first, second = tmp_path / "a.blob", tmp_path / "b.blob"
    command = ["compile", model, "--generate", "type:Tanh", "--keep-generated", str(tmp_path / "c")]
    assert main([*command, "-o", str(first), "--json"]) == 0
    (made,) = json.loads(capsys.readouterr().out)["generated"]
    assert main(["compile", model, "--custom", f"n={made['file']}{made['settings']}", "-o", str(second)]) == 0
    one, other = (re.sub(r";.*", "", npu.open(blob).disassemble(0)) for blob in (first, second))
    assert one == other

    (kept,) = (tmp_path / "c").iterdir()
    assert "VAU." in one  # the loop was vectorised
    kept.write_text("// mine")
    assert main([*command, "-o", str(first)]) == 2
    assert kept.read_text() == "// mine"


def test_the_readmes_three_commands(tmp_path, monkeypatch, capsys):
    section = (ROOT / "README.md").read_text(encoding="utf-8").partition("## A model that comes out wrong")[2]
    debug, compile_, check = (line.split() for line in re.findall(r"^blobkit ([^#\n]+)", section, re.M)[:3])
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "repair" / "make_model.py"))
    assert main(debug) == 1
    assert "Intel's fault pool-corner" in capsys.readouterr().out
    assert main(compile_) == 0
    assert "Generated for pool (AveragePool)" in capsys.readouterr().out
    assert main(check) == 0
