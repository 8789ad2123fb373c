"""examples/deploy_openvino.py, in the parts that need no NPU; and whole, with `-m npu`."""

import runpy
import struct
from types import SimpleNamespace

import numpy as np
import pytest

import blobkit
from tests.evidence import ROOT


@pytest.fixture(scope="module")
def example():
    pytest.importorskip("openvino")
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples/deploy_openvino.py")))


def test_its_calls_to_openvino_work_on_the_cpu(example):
    core, x = example.ov.Core(), np.full(example.SHAPE, -3, np.float16)
    assert (example.infer(core, example.export_carrier(core, "CPU"), x, "CPU") == 3).all()


def test_it_patches_a_real_export_and_keeps_the_trailer_right(example, corpus):
    export = (corpus / "2026.5.1/3720/abs_f16_1x2048.blob").read_bytes()
    patched = example.patch(export)
    (old, magic), (new, _) = (struct.unpack("<Q5s", raw[-13:]) for raw in (export, patched))
    assert magic == b"OVNPU" and new > old and patched[new:-13] == export[old:-13]
    assert blobkit.open(patched).run(np.full(example.SHAPE, 3, np.float16), backend="emulator").shave_cycles


@pytest.mark.npu
def test_it_runs_on_the_device(example, real_npu):
    assert example.main() == 0
