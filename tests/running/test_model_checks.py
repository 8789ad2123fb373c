"""`check` against a model: healthy ones pass, and wrong ones do not."""

import numpy as np
import pytest

import blobkit as npu
from blobkit.oracle.compare import compare_within
from blobkit.running.checking import Reference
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


def test_only_a_deep_model_may_have_a_few_outliers():
    expected = np.tile(WEIGHTS.ravel(), 5)

    def passes(count, error, share):
        got = expected.copy()
        got[:count] += error
        return compare_within(got, expected, share).passed

    assert passes(2, 0.3, 0.03)
    assert not any([passes(3, 0.3, 0.03), passes(1, np.inf, 0.03), passes(1, 0.3, 0.02)])
