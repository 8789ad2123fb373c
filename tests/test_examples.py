"""Each example checks itself against NumPy or OpenVINO, and exits with 1 if it is wrong."""

import os
import runpy
import sys

import pytest

from tests.evidence import ROOT, missing

EXAMPLES = ROOT / "examples"
WITHOUT_INTEL = [
    "quick_start",
    "gelu_npunlock_style",
    "binary_kernel",
    "mixed_precision",
    "rms_norm",
    "position_encoding",
]


@pytest.fixture
def example(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        try:
            runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        except SystemExit as finished:
            assert not finished.code, capsys.readouterr().out
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", WITHOUT_INTEL)
def test_on_a_fresh_machine(example, monkeypatch, name):
    monkeypatch.setattr("blobkit.intel.offline.is_available", lambda: False)
    monkeypatch.setattr("blobkit.device.compiler.is_available", lambda: False)
    assert "builtin compiler, ran on: " in example(name)


@pytest.mark.parametrize("name", [*WITHOUT_INTEL, "between_matmuls"])
def test_with_intels_compiler(example, offline, name):
    printed = example(name)
    assert "ran on: " in printed
    assert "builtin" not in printed


def test_minilm(example, offline):
    if not os.environ.get("BLOBKIT_TEST_MINILM"):
        missing("BLOBKIT_TEST_MINILM, the path of Xenova/all-MiniLM-L6-v2's onnx/model.onnx")
    assert "6 custom nodes: cosine" in example("minilm", os.environ["BLOBKIT_TEST_MINILM"])


def test_a_pytorch_operator(example, offline, tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    assert "against PyTorch (ran on: " in example("pytorch_operator", str(tmp_path))
