"""From an ONNX node that Intel's stack lacks to a checked file."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import blobkit as npu
from tests.evidence import ROOT
from tests.kernels import elementwise, kernel
from tests.onnx_models import ramp, write_model

EMULATOR = ("--backend", "emulator")
NONZERO = kernel("""
    const float *x = bk_data(args, 0);
    long long *at = bk_data(args, 1);
    unsigned found = 0, capacity = bk_dim(args, 1, 0);
    for (unsigned i = 0; i < bk_count(args, 0) && found < capacity; i++) if (x[i] != 0) at[found++] = i;
    while (found < capacity) at[found++] = -1;""")


def test_the_readme_works_as_written(cli, offline):
    section = (ROOT / "README.md").read_text("utf-8").split("## Your own operation")[1]
    shutil.copytree(ROOT / "examples" / "own_operator", ".", dirs_exist_ok=True)
    commands = [
        shlex.split(line, comments=True)
        for line in re.findall(r"(?s)```sh\n(.*?)```", section)[0].splitlines()
    ]
    ran = []
    for program, *arguments in commands:
        if program == "python":
            runpy.run_path(*arguments)
        elif program == "blobkit":
            done = cli(*arguments)
            assert done.code == 0, done.out + done.err
            ran.append(arguments[0])
    assert (ran, done.out.split()[-1]) == (["compile", "compile", "check"], "PASS")


@pytest.mark.parametrize("chip", ["3720", "4000", "5010"])
def test_kernels_with_their_own_settings_and_three_references(cli, offline, chip):
    write_model(
        "m.onnx",
        """g (float[8,32] x) => (float[8,32] y, float[8,1] total) {
            a = my.Scale <k = 0.5> (x)  b = Add(a, x)  y, total = my.Shift(b, row) }""",
        row=ramp(32),
    )
    Path("a,b=c.c").write_bytes(elementwise("a * bk_scalar(args, k)"))
    Path("shift.c").write_bytes(
        kernel("""for (unsigned r = 0; r < bk_rows(args); r++) {
            const float *x = bk_row(args, 0, r), *row = bk_row(args, 1, r);
            float *y = bk_row(args, 2, r), sum = 0;
            for (unsigned i = 0; i < bk_row_length(args, 0); i++) sum += y[i] = x[i] + row[i];
            *(float *)bk_row(args, 3, r) = sum / bk_scalar(args, n); }""")
    )
    Path("ref.py").write_text(
        "def scale(x, k): return x * k\n"
        "def shift(x, row, n): return x + row, (x + row).sum(1, keepdims=True) / n\n"
    )
    kernels = ("--custom", "type:Scale=a,b=c.c,dtype=f16", "--custom", "type:Shift=shift.c,scope=row,n=32")
    done = cli("compile", "m.onnx", *kernels, "--chip", chip, "-o", "m.blob", "--json")
    assert done.code == 0, done.err
    scale, shift = done.json["kernels"]
    assert (scale["scalars"], [one["dtype"] for one in scale["operands"]]) == ({"k": 0.5}, ["f16", "f16"])
    assert [(one["role"], one["name"]) for one in shift["operands"]] == [
        ("input", "b"),
        ("constant", "row"),
        ("output", "y"),
        ("output", "total"),
    ]
    check = ("check", "m.blob", "--against", "m.onnx", "--range", -1, 1, *EMULATOR)
    functions = ("--custom", "type:Scale=ref.py:scale", "--custom", "type:Shift=ref.py:shift,n=32")
    assert cli(*check, *kernels).code == 0
    assert cli(*check, *functions).code == 0
    assert cli(*check, *functions[:3], "type:Shift=ref.py:shift,n=31").code == 1
    left = cli(*check, *functions[:2], "--json")
    assert (left.code, [node["selector"] for node in left.json["nodes"]]) == (2, ["type:Shift"])


def test_a_capacity_from_python(cli, offline):
    write_model("m.onnx", "g (float[16] x) => (int64[1,?] y) { y = NonZero(x) }")
    custom = {"type:NonZero": {"kernel": NONZERO, "capacity": 6}}
    program = npu.compile_model("m.onnx", custom, backend="emulator")
    x = np.float32(np.arange(16) % 5 == 1)
    assert program.run_one(x).tolist() == [[1, 6, 11, -1, -1, -1]]
    assert program.blob.check("m.onnx", x, custom=custom, backend="emulator")


REFUSED = """g (float[1,5,5] x, float[1,1,3,3] image, float[1,8,2,2] offsets)
    => (float[1,1,5,5] y, float[1,1,2,2] z) {
    [fine] a = Relu(x)  [fold] y = Col2Im(a, size, block)  [bend] z = DeformConv(image, w, offsets) }"""


def test_what_intel_refuses_or_crashes_on_is_listed_with_what_openvino_cannot_read(cli, offline):
    constants = {"size": [5, 5], "block": [1, 5], "w": ramp(1, 1, 2, 2)}
    write_model("m.onnx", REFUSED.replace("a = Relu(x)", "b = Relu(x) [own] a = my.Op(b)"), **constants)
    nodes = cli("compile", "m.onnx", "-o", "m.blob", "--json").json["nodes"]
    assert [(node["selector"], node["reason"].split(":")[0]) for node in nodes] == [
        ("type:Op", "OpenVINO does not know this operator"),
        ("type:Col2Im", "Intel's compiler refused it"),
        ("type:DeformConv", "Intel's compiler crashed on it"),
    ]
    write_model("m.onnx", REFUSED, **constants)
    assert cli("compile", "m.onnx", "--stub", "fold", "-o", "fold.c").code == 0
    assert cli("compile", "m.onnx", "--stub", "bend", "-o", "bend.c").code == 0
    assert "1 node needs" in cli("compile", "m.onnx", "--custom", "bend=bend.c", "-o", "m.blob").err
    assert (
        cli("compile", "m.onnx", "--custom", "bend=bend.c", "--custom", "fold=fold.c", "-o", "m.blob").code
        == 0
    )


def test_a_refused_option_is_not_blamed_on_a_node(cli, offline):
    write_model("m.onnx", "g (float[8] x) => (float[8] y) { y = Relu(x) }")
    done = cli("compile", "m.onnx", "--config", "NPU_COMPILATION_MODE_PARAMS=nonsense=1", "-o", "m.blob")
    assert (done.code != 0, "a kernel" in done.err) == (True, False), done.err


@pytest.mark.parametrize(
    ("selector", "scope", "line"),
    [
        ("norm", "row", "const __fp16 *in2 = bk_row(args, 2, row);"),
        ("top", "tensor", "int64_t *out1 = bk_data(args, 2);"),
        ("type:Op", "element", "/* float alpha = bk_scalar(args, alpha);  is 0.25 here */"),
    ],
)
def test_a_stub_builds_and_runs_as_it_stands(cli, selector, scope, line):
    text = """g (float16[4,8] x) => (float16[2,8] y) {
        ["*/ #error"] a = my.Op <alpha = 0.25> (x)  [norm] b = LayerNormalization(a, row, row)
        [top] y, at = TopK <axis = 0> (b, k) }"""
    write_model("m.onnx", text, row=ramp(8, dtype=np.float16), k=[2])
    assert cli("compile", "m.onnx", "--stub", selector, "-o", "k.c").code == 0
    assert line in Path("k.c").read_text()
    assert "may hold your work" in cli("compile", "m.onnx", "--stub", selector, "-o", "k.c").err
    (info,) = npu.list_kernels(npu.replace_nodes(npu.read_model("m.onnx"), selector, "k.c"))
    inputs = [np.ones(one.spec.shape, np.float16) for one in info.operands if one.role != "output"]
    outputs = npu.run_on_host("k.c", inputs, [one.spec for one in info.operands if one.role == "output"])
    assert (info.scope, any(output.any() for output in outputs)) == (scope, False)
    assert cli("cc", "k.c", "-o", "k.elf").code == 0


def test_the_default_tolerance_is_that_of_the_precision_that_each_output_has(cli, offline):
    write_model(
        "m.onnx", "g (float[8,64] x) => (float[8,64] y, float[8,64] t) { t = my.Op(x) y = Softmax(x) }"
    )
    Path("k.c").write_bytes(elementwise("a", ["f32"]))
    assert cli("compile", "m.onnx", "--custom", "t=k.c", "-o", "m.blob").code == 0
    blob = npu.open("m.blob")
    result = blob.check("m.onnx", custom={"t": lambda x: x * 1.0001}, backend="emulator")
    assert (result.judged_as_f16, [one.passed for one in result.outputs.values()]) == (("y",), [True, False])
    assert not blob.check("m.onnx", custom={"t": np.positive}, backend="emulator", atol=1e-7)
    nan = blob.check("m.onnx", custom={"t": lambda x: np.where(x < 0, np.nan, x)}, backend="emulator")
    assert nan.outputs["t"].max_abs_error == np.inf


def test_cc_builds_a_row_kernel_that_a_model_then_takes(cli, offline):
    Path("k.c").write_bytes(
        kernel("""for (unsigned r = 0; r < bk_rows(args); r++)
            for (unsigned i = 0, n = bk_row_length(args, 0); i < n; i++)
                ((float *)bk_row(args, 1, r))[i] =
                    ((float *)bk_row(args, 0, r))[n - 1 - i] * bk_scalar(args, k) + bk_scalar(args, b);""")
    )
    assert "taking k, b as float" in cli("cc", "k.c", "--emit", "llvm").err
    assert cli("cc", "k.c", "--scalar", "b=1", "-o", "k.elf").code == 0
    write_model("m.onnx", "g (float[4,16] x) => (float[4,16] y) { y = my.Flip <b = 3, k = 0.5> (x) }")
    assert cli("compile", "m.onnx", "--custom", "y=k.elf", "-o", "m.blob").code == 0
    assert npu.open("m.blob").check(lambda x: x[:, ::-1] * 0.5 + 3, backend="emulator")


@pytest.mark.parametrize(
    ("custom", "complaint"),
    [
        ("y=k.c,output=f32[0]", "not a static shape"),
        ("y=k.c,output=f32[2],output=f32[2]", "has 1 outputs, and 2 were given"),
        ("y=k.c,capacity=-1", "the capacity is -1"),
        ("y=k.c,scop=row", "'row' is not a number"),
        ("y=k.c,scope=rows", "unknown scope"),
        ("y=k.c,constants=1", "constants=all"),
        ("type:Opp=k.c", "Did you mean 'Op'"),
    ],
)
def test_mistakes(cli, custom, complaint):
    write_model("m.onnx", "g (float[2] x) => (float[?] y) { y = my.Op(x) }")
    Path("k.c").write_bytes(elementwise("a", ["f32"]))
    done = cli("compile", "m.onnx", "--custom", custom, "-o", "m.blob")
    assert (done.code, complaint in done.err) == (2, True), done.err
