"""`blobkit compile`, on IR and ONNX files."""

from pathlib import Path

import numpy as np
import pytest

import blobkit as npu
from tests.kernels import elementwise

EMULATOR = ("--backend", "emulator")


@pytest.fixture
def model(cli):
    """model.xml computes tanh(x) * 2 + |x|, and k.c adds a scalar."""
    x = npu.input("x", shape=(4, 32), dtype="f16")
    doubled = npu.Multiply(npu.Tanh(x, _name="block/act"), 2, _name="block/scale")
    ir = npu.serialize_ir(npu.Graph([x], [npu.Add(doubled, npu.Abs(x, _name="size"), _name="y")]))
    Path("model.xml").write_bytes(ir.xml)
    Path("model.bin").write_bytes(ir.weights)
    Path("k.c").write_bytes(elementwise("a + bk_scalar(args, k)"))
    return "model.xml"


def test_listing_needs_no_compiler(cli, model):
    nodes = cli("compile", model, "--list", "--json").json["nodes"]
    assert [node["op"] for node in nodes] == ["Tanh", "Multiply", "Abs", "Add"]
    assert "Tanh+Multiply" in cli("compile", model, "--list", "--custom", "block/act..block/scale").out


@pytest.mark.parametrize(
    ("selector", "reference"),
    [
        ("block/act", lambda x: (x + 3) * 2 + abs(x)),
        ("type:Abs", lambda x: np.tanh(x) * 2 + x + 3),
        ("*act..*scale", lambda x: x + 3 + abs(x)),
    ],
)
def test_selectors(cli, model, offline, selector, reference):
    done = cli("compile", model, "--custom", f"{selector}=k.c", "--scalar", "k=3.0", "-o", "m.blob", "--json")
    assert (done.code, len(done.json["custom_nodes"])) == (0, 1)
    assert npu.open("m.blob").check(reference, backend="emulator", atol=0.02)


def test_a_kernel_in_another_type(cli, model, offline):
    Path("wide.c").write_bytes(elementwise("-a", ["f32"]))
    assert cli("compile", model, "--custom", "size=wide.c", "--dtype", "f32", "-o", "m.blob").code == 0
    assert npu.open("m.blob").check(lambda x: np.tanh(x) * 2 - x, backend="emulator", atol=0.02)


def test_check_against_the_model_on_the_cpu(cli, model, offline):
    pytest.importorskip("openvino")
    assert cli("compile", model, "-o", "stock.blob").code == 0
    report = cli("check", "stock.blob", "--against", model, "--atol", 0.02, "--json", *EMULATOR).json
    assert (report["passed"], report["reference"]) == (True, "model.xml on OpenVINO's CPU plugin")
    assert cli("compile", model, "--custom", "size=k.c", "--scalar", "k=1", "-o", "m.blob").code == 0
    assert cli("check", "m.blob", "--against", model, "--atol", 0.02, *EMULATOR).code == 1


def test_several_shapes_in_one_program(cli, model, offline):
    pytest.importorskip("openvino")
    shapes = ("--shape", "x=2,8", "--shape", "x=3x16", "--custom", "size=k.c", "--scalar", "k=1")
    assert "a blob holds only one" in cli("compile", model, *shapes, "-o", "m.blob").err
    assert cli("compile", model, *shapes, "-o", "m.zip").code == 0
    with npu.load("m.zip", backend="emulator") as program:
        for shape in ((2, 8), (3, 16)):
            np.testing.assert_array_equal(program.run_one(np.zeros(shape, np.float16)), np.ones(shape))
        with pytest.raises(npu.InputError, match=r"(?s)no program takes x=\[4, 4\].*x=\[2, 8\]"):
            program.run_one(np.zeros((4, 4), np.float16))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--custom block/akt=k.c -o m.blob", "Did you mean 'block/act'"),
        ("--custom size -o m.blob", "Write --custom NODE=K.c"),
        ("--custom size=absent.c -o m.blob", "absent.c: no such file"),
        ("--shape x=4,a -o m.blob", "Write --shape"),
        ("--custom size=k.c --scalar k=one -o m.blob", "'one' is not a number"),
        ("--compiler builtin -o m.blob", "is a stock Tanh"),
        ("--chip 9999 -o m.blob", "unknown chip"),
        ("-o model.bin", "overwrite an input"),
    ],
)
def test_mistakes(cli, model, arguments, complaint):
    done = cli("compile", model, *arguments.split())
    assert (done.code, complaint in done.err) == (2, True), done.err
    assert not Path("m.blob").exists()
