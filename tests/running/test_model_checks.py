"""`check` against a model: healthy ones pass, and wrong ones do not."""

import numpy as np
import pytest

import blobkit as npu
from benchmarks.model_checks import networks
from blobkit.oracle.model_rule import compare_to_model, compare_within
from blobkit.running.checking import Reference
from blobkit.running.model_reference import evaluate
from blobkit.running.sensitivity import Trials
from tests.onnx_models import write_model

WEIGHTS = np.random.default_rng(0).normal(0, 0.5, (64, 64)).astype(np.float32)
DEEP = """g (float[8,64] x) => (float[8,64] y) {
    a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, w)  d = Relu(c)  y = MatMul(d, last) }"""


def compiled(path, chip="3720"):
    return npu.compile_model(path, chip=chip, compiler="offline").blob


@pytest.mark.parametrize("chip", ["3720", "4000", "5010"])
def test_a_healthy_fp32_model_passes_and_one_with_other_weights_fails(offline, tmp_path, chip):
    model = write_model(tmp_path / "m.onnx", DEEP, w=WEIGHTS, last=WEIGHTS.T)
    blob = compiled(model, chip)
    result = blob.check(model, backend="emulator")
    found = result.outputs["y"]
    assert (result.passed, result.precision, found.top1_agreement) == (True, "FP16", 1)
    assert found.cosine > 0.99999
    assert not blob.check(model, backend="emulator", atol=2e-3, rtol=2e-3)
    other = write_model(tmp_path / "other.onnx", DEEP, w=WEIGHTS, last=WEIGHTS.T * np.float32(1.02))
    assert not blob.check(other, backend="emulator")


def test_onnx_runtime_shows_a_narrowed_int64(offline, tmp_path):
    pytest.importorskip("onnxruntime")
    text = "g (int64[2,16] x) => (int64[1,16] a, int64[1,16] b) { a, b = Split <num_outputs = 2> (x) }"
    model = write_model(tmp_path / "m.onnx", text)
    result = compiled(model).check(model, value_range=(2**33, 2**40), backend="emulator")
    assert (result.passed, result.reference) == (False, f"{model} on ONNX Runtime")


def test_integers_are_drawn_within_their_valid_range(offline, tmp_path):
    text = """g (int64[1,64] ids, int64[1,64] mask) => (float[64,64] y, float[1,64] m) {
        flat = Reshape(ids, shape)  y = Gather(w, flat)  m = Cast <to = 1> (mask) }"""
    model = write_model(tmp_path / "m.onnx", text, w=WEIGHTS[:40], shape=[64])
    blob = compiled(model)
    drawn = Reference(model).draw_inputs(blob._parsed, 0, (-4, 4))
    assert 0 <= drawn["ids"].min() < 30 < drawn["ids"].max() < 40
    assert set(drawn["mask"].ravel()) == {0, 1}
    assert blob.check(model, backend="emulator")


def test_the_rule_for_models():
    expected = WEIGHTS.copy()
    assert compare_within(expected.astype(np.float16), expected, 0.004).passed
    for wrong in (expected[0, 0] + 0.1, np.nan):
        got = expected.copy()
        got[0, 0] = wrong
        assert compare_within(got, expected, 0.004).mismatch_count == 1
    assert np.isnan(compare_within(got, expected, 0.004).cosine)
    assert not compare_within(np.zeros_like(expected), expected * 1e-5, 0.004).passed


def judged(model, got, inputs, share=0.01):
    """`got` changes the exact output."""
    graph = npu.read_model(model)
    given = dict(zip(graph.inputs, inputs, strict=True))
    trials = Trials(lambda: (graph, given), {})
    values = dict(given)
    evaluate(graph, values, {})
    exact = values[graph.outputs[0]]
    return compare_to_model(got(exact.copy()), exact, share, trials.of(0))


def with_added(place, amount):
    def change(values):
        values[place] += amount
        return values

    return change


@pytest.mark.parametrize("share", [0.004, 0.03])
def test_one_wrong_element_or_small_channel_fails_at_any_depth(tmp_path, share):
    text = "g (float[512,64] x) => (float[512,64] y) { a = MatMul(x, w)  y = Mul(a, sizes) }"
    sizes = np.float32([1e-3, *[1] * 63])
    model = write_model(tmp_path / "m.onnx", text, w=WEIGHTS, sizes=sizes)
    inputs = [np.random.default_rng(1).normal(size=(512, 64)).astype(np.float32)]
    assert judged(model, lambda y: y.astype(np.float16), inputs, share).passed
    for amount in (2, np.nan, np.inf):
        assert judged(model, with_added((7, 7), amount), inputs, share).mismatch_count == 1
    assert not judged(model, with_added((..., 0), 0.002), inputs, share).passed


def test_an_element_may_be_far_off_only_where_the_model_magnifies_rounding(tmp_path):
    text = "g (float[64,64] a, float[64,64] b) => (float[64,64] y) { y = Sub(a, b) }"
    model = write_model(tmp_path / "m.onnx", text)
    offset = np.zeros_like(WEIGHTS)
    offset[5, 5] = 500
    inputs = [WEIGHTS + offset, WEIGHTS.T + offset]
    assert judged(model, with_added((5, 5), 0.2), inputs).passed
    assert not judged(model, with_added((5, 6), 0.2), inputs).passed


def test_an_index_may_differ_only_at_a_near_tie(tmp_path):
    text = "g (float[64,64] x) => (int64[64] y) { y = ArgMax <axis = 1, keepdims = 0> (x) }"
    model = write_model(tmp_path / "m.onnx", text)
    x = WEIGHTS.copy()
    x[0, :2] = 9.5001, 9.5
    x[1, :2] = 9.5, 9.25
    assert judged(model, with_added(0, 1), [x]).passed
    assert not judged(model, with_added(1, 1), [x]).passed
    x[:, :2] = 9.5001, 9.5
    found = judged(model, with_added(0, 1), [x])
    assert (found.passed, "Rounding decides 100%" in found.undecided) == (False, True)


def test_coarse_codes_leave_no_verdict(tmp_path):
    text = """g (float[64,64] x) => (float[64,64] y) {
        q = QuantizeLinear(x, step, zero)  y = DequantizeLinear(q, step, zero) }"""
    model = write_model(tmp_path / "m.onnx", text, step=np.float32(0.5), zero=np.int8(0))
    found = judged(model, lambda y: WEIGHTS, [WEIGHTS])
    assert (found.passed, bool(found.undecided)) == (False, True)
    assert not judged(model, lambda y: -y, [WEIGHTS]).undecided


@pytest.mark.filterwarnings("ignore::blobkit.BlobkitWarning")
@pytest.mark.parametrize(
    ("network", "chip"),
    [(networks.mlp, "3720"), (networks.detection_head, "5010"), (networks.quantised_cnn, "4000")],
)
def test_a_model_passes_against_itself_and_not_with_one_channel_negated(offline, tmp_path, network, chip):
    model = networks.write(network, tmp_path / "m.onnx")
    blob = compiled(model, chip)
    assert blob.check(model, backend="emulator")
    result = blob.check(networks.write(network, tmp_path / "other.onnx", has_fault=True), backend="emulator")
    assert (result.passed, result.undecided) == (False, False)
