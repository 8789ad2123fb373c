"""`debug` on models with one fault each, through Intel's compiler."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import blobkit as npu
from benchmarks.model_checks import networks
from blobkit.formats.kernels.names import known_kernel
from blobkit.intel.flags import format_build_flags
from tests.evidence import from_shared
from tests.kernels import elementwise
from tests.onnx_models import onnx, write_model

pytestmark = pytest.mark.usefixtures("offline")

CHIPS = ["3720", "4000", "5010"]
EMULATOR = ("--backend", "emulator")
W = np.random.default_rng(0).normal(0, 0.125, (64, 64)).astype(np.float32)
X = np.random.default_rng(1).normal(size=(16, 64)).astype(np.float32)
NORM = """g (float[16,64] x) => (float[16,64] y) {
    [first] a = MatMul(x, w)  [act] b = Tanh(a)  [scale] c = Mul(b, s)  [size] d = Abs(c)
    [square] e = Mul(d, d)  [root] f = Sqrt(e)  [back] g = Div(f, s)  [last] y = MatMul(g, w) }"""


def norm(path, scale):
    return write_model(path, NORM, w=W, s=np.float32(scale))


def debug(path, custom=None, **keywords):
    return npu.debug_model(path, custom, **{"backend": "emulator", **keywords})


@pytest.mark.parametrize("chip", CHIPS)
def test_a_healthy_model_is_read_from_its_real_blob(tmp_path, chip):
    report = debug(norm(tmp_path / "m.onnx", 3), inputs=X, chip=chip, dump=["act"])
    assert (report.passed, report.first_wrong) == (True, None)
    act = report.layers[1]
    assert (act.node, act.source) == ("act", "blob")
    assert 0 < act.own_error < 2e-3
    np.testing.assert_allclose(report.tensors["b"], np.tanh(X @ W), atol=0.01)
    assert np.array_equal(report.tensors["b"], report.tensors["b"].astype(np.float16))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("scale", "cause"), [(1000, "FP16 overflow"), (0.007, "flushed subnormals")])
def test_fp16s_limits_are_named_and_mended(tmp_path, chip, scale, cause):
    model = norm(tmp_path / "m.onnx", scale)
    wrong = debug(model, inputs=X, chip=chip).first_wrong
    assert (wrong.node, wrong.cause, wrong.next_step.verified) == ("square", cause, True)
    mended = npu.compile_model(model, chip=chip, build_flags=format_build_flags(wrong.next_step.config))
    assert mended.blob.check(model, X, backend="emulator")


@pytest.mark.parametrize("chip", CHIPS)
def test_a_wrong_kernel_and_the_error_that_later_layers_inherit(tmp_path, chip):
    kernel = elementwise("a / 2", ["f32"])
    report = debug(norm(tmp_path / "m.onnx", 3), {"act": kernel}, inputs=X, chip=chip)
    wrong = report.first_wrong
    assert (wrong.node, wrong.cause, wrong.confirmed) == ("act", "custom kernel", True)
    assert wrong.next_step.verified
    last = report.layers[-1]
    assert last.own_error < 0.01 < 0.1 < last.error


@pytest.mark.parametrize("chip", CHIPS)
def test_a_quantised_model_is_read_from_its_real_blob(tmp_path, chip):
    import openvino as ov
    from openvino._offline_transformations import apply_moc_transformations

    model = ov.Core().read_model(networks.write(networks.quantised_cnn, tmp_path / "m.onnx"))
    apply_moc_transformations(model, False)  # given the ONNX file, Intel's compiler drops the quantisers
    ov.serialize(model, tmp_path / "m.xml", tmp_path / "m.bin")
    report = debug(tmp_path / "m.xml", chip=chip)
    assert (report.passed, report.check.precision) == (True, "8 bits")
    assert [layer.source for layer in report.layers if layer.op == "FakeQuantize"] == ["blob"] * 4


def test_a_wrong_kernel_between_quantisers(tmp_path):
    model = networks.write(networks.quantised_cnn, tmp_path / "m.onnx")
    wrong = debug(model, {"Relu_9": elementwise("a > 0 ? a / 2 : 0", ["f32"])}, chip="4000").first_wrong
    assert (wrong.node, wrong.cause, wrong.confirmed) == ("Relu_9", "custom kernel", True)


def test_a_kernel_that_stops_early_is_named_even_if_the_outputs_pass(tmp_path):
    text = """g (float[16,64] x) => (float[8,64] y) {
        a = MatMul(x, w)  [act] b = Tanh(a)  y = Slice(b, start, end) }"""
    model = write_model(tmp_path / "m.onnx", text, w=W, start=np.int64([0]), end=np.int64([8]))
    kernel = """#include <blobkit/kernel.h>
        #include <math.h>
        BLOBKIT_KERNEL(args) {
            const float *x = bk_data(args, 0);
            float *y = bk_data(args, 1);
            for (unsigned i = 0; i < bk_count(args, 1) - 1; i++) y[i] = tanhf(x[i]);
        }"""
    report = debug(model, {"act": {"kernel": kernel.encode(), "scope": "tensor"}}, inputs=X)
    wrong = report.first_wrong
    assert (report.check.passed, report.passed) == (True, False)
    assert (wrong.node, wrong.cause, wrong.next_step.verified) == ("act", "custom kernel", True)


def test_a_harmless_overflow_is_not_blamed(tmp_path):
    text = """g (float[16,64] x, float[16,64] keep) => (float[16,64] y) {
        [mask] m = Mul(keep, low)  [masked] a = Add(x, m)  [act] b = Neg(x)  [sum] c = Add(a, b)
        [again] d = Add(c, x)  y = Softmax(d) }"""
    model = write_model(tmp_path / "m.onnx", text, low=np.float32(-1e30))
    inputs = {"x": X, "keep": (X > 1).astype(np.float32)}
    assert debug(model, {"act": elementwise("a", ["f32"])}, inputs=inputs).first_wrong.node == "act"


def test_a_layer_whose_right_answer_lies_elsewhere_in_the_run(tmp_path):
    text = """g (float[16,64] x) => (float[16,64] y) {
        a = MatMul(x, w)  [size] b = Abs(a)  n = Neg(a)  m = Max(a, n)  zero = Sub(b, m)  c = Add(a, zero)
        y = MatMul(c, w) }"""
    model = write_model(tmp_path / "m.onnx", text, w=W)
    wrong = debug(model, {"size": elementwise("a", ["f32"])}, inputs=X, chip="5010").first_wrong
    assert (wrong.node, wrong.cause, wrong.confirmed) == ("size", "custom kernel", True)


def test_an_ir_that_asks_for_shapes(tmp_path):
    import openvino as ov

    text = """g (float[16,64] x) => (float[16,64] y) {
        a = Tanh(x)  b = Mul(a, s)  c = Abs(b)  [square] d = Mul(c, c)  shape = Shape(d)
        flat = Flatten <axis = 0> (d)  root = Sqrt(flat)  y = Reshape(root, shape) }"""
    model = ov.Core().read_model(write_model(tmp_path / "m.onnx", text, s=np.float32(1000)))
    ov.serialize(model, tmp_path / "m.xml", tmp_path / "m.bin")
    report = debug(tmp_path / "m.xml", inputs=X, reproducer=tmp_path / "small.xml")
    assert (report.first_wrong.cause, report.reproducer.nodes) == (
        "FP16 overflow",
        (report.first_wrong.node,),
    )
    assert "ShapeOf" not in {layer.op for layer in report.layers}


def test_a_node_of_ones_own_needs_a_reference(tmp_path):
    text = "g (float[16,64] x) => (float[16,64] y) { a = MatMul(x, w)  [own] b = my.Twice(a)  y = Tanh(b) }"
    model = write_model(tmp_path / "m.onnx", text, w=W)
    custom = {"own": elementwise("3 * a", ["f32"])}
    assert "host build" in debug(model, custom, inputs=X).notes[0]
    wrong = debug(model, custom, inputs=X, references={"own": lambda a: 2 * a}).first_wrong
    assert (wrong.node, wrong.cause) == ("own", "custom kernel")


@pytest.mark.parametrize("chip", CHIPS)
def test_an_output_that_intels_kernel_never_writes(tmp_path, chip):
    text = """g (int16[4,64] a, int16[4,64] b) => (int16[64,4] y) {
        [largest] c = Max(a, b)  y = Transpose(c) }"""
    wrong = debug(write_model(tmp_path / "m.onnx", text), chip=chip).first_wrong
    assert (wrong.node, wrong.cause) == ("largest", "unwritten output")


@pytest.mark.parametrize(
    ("case", "chip", "node", "cause"),
    [
        ("resize_bilinear_edge", "5010", "Resize_0", "unknown"),
        ("average_pool_corner", "3720", "AveragePool_0", "unknown"),
        ("split_int64", "4000", "Split_0", "narrowed integer"),
        ("gather_elements_int32", "5010", "GatherElements_0", "narrowed integer"),
        ("qdq_saturation", "4000", "DequantizeLinear_2", "dropped quantiser"),
    ],
)
def test_intels_own_faults(tmp_path, monkeypatch, case, chip, node, cause):
    pytest.importorskip("onnxruntime")
    folder = from_shared("cases") / "models"
    monkeypatch.syspath_prepend(folder)
    made = runpy.run_path(str(folder / "cases.py"))[case]()
    onnx.save(made.model, tmp_path / "m.onnx")
    wrong = debug(tmp_path / "m.onnx", inputs=made.inputs, chip=chip).first_wrong
    assert (wrong.node, wrong.cause) == (node, cause)
    assert wrong.fused_with == (("QuantizeLinear_1",) if case == "qdq_saturation" else ())


def test_the_command_writes_a_small_model_that_fails_by_itself(cli):
    norm("m.onnx", 1000)
    np.save("x.npy", X)
    done = cli(
        "debug", "m.onnx", "--input", "x.npy", "-o", "small.onnx", "--dump", "e", "--every-layer", *EMULATOR
    )
    assert (done.code, "First wrong layer: square (Mul)" in done.out, "not read" in done.out) == (
        1,
        True,
        False,
    )
    onnx.checker.check_model("small.onnx")
    assert [node.name for node in onnx.load("small.onnx").graph.node] == ["square"]
    assert np.load("small.npz")["d"].size < X.size / 16
    assert np.load("dump.npz").files == ["e", "e.expected"]
    again = cli("debug", "small.onnx", "--input", "small.npz", "--json", *EMULATOR)
    assert (again.code, again.json["first_wrong"]["cause"]) == (1, "FP16 overflow")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "m.onnx"], "input"),
        (["-o", "small.xml"], "Name a .onnx file"),
        (["--dump", "absent"], "absent"),
        (["--backend", "gpu"], "unknown backend"),
    ],
)
def test_bad_arguments_are_refused(cli, arguments, message):
    before = Path(norm("m.onnx", 3)).read_bytes()
    done = cli("debug", "m.onnx", *arguments)
    assert (done.code, message in done.err, Path("m.onnx").read_bytes()) == (2, True, before)


def test_compile_cuts_a_model_at_named_tensors(cli):
    norm("m.onnx", 3)
    assert cli("compile", "m.onnx", "--from", "a", "--to", "c", "--to", "size", "-o", "cut.blob").code == 0
    result = npu.open("cut.blob").run({"a": X}, backend="emulator")
    np.testing.assert_allclose(result["c"], 3 * np.tanh(X), atol=0.01)
    np.testing.assert_allclose(result["size"], np.abs(3 * np.tanh(X)), atol=0.01)
    assert (
        "no output depends on 'e'" in cli("compile", "m.onnx", "--from", "e", "--to", "c", "-o", "x.blob").err
    )


def test_a_device_that_differs_from_the_emulator_is_bisected(tmp_path, stand_in):
    def spoil_what_follows_a_root(blob, outputs):
        kernels = (known_kernel(blob.kernel(group.code).text) for group in blob.groups)
        if any("sqrt" in name for kernel in kernels if kernel for name in kernel.names):
            outputs[0] = -outputs[0]

    stand_in.tamper = spoil_what_follows_a_root
    report = debug(norm(tmp_path / "m.onnx", 3), inputs=X, backend="npu", compiler="offline")
    wrong = report.first_wrong
    assert (report.backend, report.device_parts_at) == ("npu", "root")
    assert (wrong.node, wrong.cause) == ("root", "device differs")
