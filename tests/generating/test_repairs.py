"""Models through Intel's compiler, with generated kernels."""

import json
import re
import runpy
import warnings

import numpy as np
import pytest

import blobkit as npu
from blobkit.cli import main
from blobkit.generating import references, rendering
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


def as_ir(tmp_path, text):
    import openvino

    model = openvino.Core().read_model(write_model(tmp_path / "m.onnx", text))
    openvino.save_model(model, tmp_path / "m.xml", compress_to_fp16=False)
    return tmp_path / "m.xml"


def test_an_ir_is_told_to_come_as_onnx(tmp_path):
    with pytest.warns(npu.BlobkitWarning, match="no node was tried or repaired.*Compile the ONNX file"):
        npu.compile_model(as_ir(tmp_path, TANH), generate_missing=True, **TOOLS)
    refused = as_ir(tmp_path, "g (int16[8] a, int16[8] b) => (int16[8] z) { z = Sub(a, b) }")
    for options in ({"generate_missing": True}, {"generate": "type:Subtract"}):
        with pytest.raises(npu.UnhandledNodes, match=r"(?s)an OpenVINO IR\. Compile the ONNX file.*--stub"):
            npu.compile_model(refused, **options, **TOOLS)


def test_a_square_beyond_fp16_is_found_by_a_trial(tmp_path):
    text = "g (float[1,5,1,1] x) => (float[1,5,1,1] y) { y = LRN<size = 5, alpha = 5.0, beta = 0.5>(x) }"
    program = npu.compile_model(write_model(tmp_path / "m.onnx", text), generate_missing=True, **TOOLS)
    got = program.run_one(np.full((1, 5, 1, 1), 300, "f4"))
    np.testing.assert_allclose(got.ravel(), np.float32([3, 4, 5, 4, 3]) ** -0.5, 1e-4)


def test_the_first_run_warns_of_data_that_no_trial_had(tmp_path):
    path = write_model(tmp_path / "m.onnx", "g (float[1,4] x) => (float[1,4] y) { y = Softmax(x) }")
    x = np.float32([[0, 1, 2, 3]])
    with pytest.warns(npu.BlobkitWarning, match="output 'y' differs from ONNX's reference by up to 0.39"):
        npu.compile_model(path, generate_missing=True, **TOOLS).run_one(x + 10_000)
    with warnings.catch_warnings():
        warnings.simplefilter("error", npu.BlobkitWarning)
        npu.compile_model(path, generate_missing=True, **TOOLS).run_one(x)
        orphan = npu.compile_model(path, generate_missing=True, **TOOLS)
        path.unlink()
        orphan.run_one(x + 10_000)


def test_a_node_that_follows_only_onnx_runtime_is_doubted(tmp_path, monkeypatch):
    monkeypatch.setattr(references, "_by_onnx", lambda model, feeds: [*feeds.values()])
    with pytest.warns(npu.BlobkitWarning, match="'n' agrees with ONNX Runtime, but not with ONNX"):
        program = npu.compile_model(write_model(tmp_path / "m.onnx", TANH), generate_missing=True, **TOOLS)
    assert len(program.doubts) == 1


def test_a_pool_that_intels_compiler_sizes_wrongly_is_named(tmp_path):
    text = """g (float[1,3,2,2] x) => (float[1,3,1,1] y) { [pool] y = AveragePool<ceil_mode = 1,
        count_include_pad = 1, kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [3, 3]>(x) }"""
    with pytest.raises(npu.UnhandledNodes, match=r"(?s)'pool'.*makes an output \[1, 3, 2, 2\]"):
        npu.compile_model(write_model(tmp_path / "m.onnx", text, 22), **TOOLS)


def test_an_output_that_is_an_input_keeps_its_name(tmp_path):
    path = write_model(tmp_path / "m.onnx", "g (float[4] x) => (float[4] y) { y = Sum(x) }")
    assert list(npu.compile_model(path, **TOOLS).run({"x": ramp(4)})) == ["y"]
