"""Prepared graphs of ONNX models, whose nodes OpenVINO names differently at each reading."""

from pathlib import Path

import numpy as np
import pytest

import blobkit as npu

KERNEL = b"""#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    const float *x = bk_data(args, 0);
    float *y = bk_data(args, 1);
    for (unsigned i = 0; i < bk_count(args, 1); i++) y[i] = x[i] + 1;
}"""
# Written by blobkit 0.1.0, from the second reading of `graph_of(folder)` in its process.
FIRST_RELEASE = Path(__file__).parent / "saved" / "prepared-onnx.v1.zip"


def graph_of(folder, gain=2):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("openvino")
    helper = onnx.helper
    nodes = [
        helper.make_node("LayerNormalization", ["x", "gain"], ["normal"]),
        helper.make_node("Tanh", ["normal"], ["y"], "last"),
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4, 64]) for name in "xy")
    weights = [onnx.numpy_helper.from_array(np.full(64, gain, np.float32), "gain")]
    graph = helper.make_graph(nodes, "g", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "m.onnx")
    return npu.replace_nodes(npu.read_model(folder / "m.onnx"), "type:Tanh", KERNEL)


def assert_opens_only_for_its_model(path, folder):
    program = npu.load_prepared(path, graph=graph_of(folder), backend="emulator").build()
    x = np.tile(np.float32([-3, 3]), (4, 32))
    np.testing.assert_allclose(program.run_one(x), x / 3 * 2 + 1, atol=5e-3)
    with pytest.raises(npu.InputError, match="another graph"):
        npu.load_prepared(path, graph=graph_of(folder, gain=3))


def test_that_of_the_first_release_still_opens(tmp_path):
    graph_of(tmp_path)
    assert_opens_only_for_its_model(FIRST_RELEASE, tmp_path)


def test_one_opens_whatever_the_process_has_read_before(offline, tmp_path):
    npu.prepare(graph_of(tmp_path), compiler="offline").export(tmp_path / "m.zip")
    assert_opens_only_for_its_model(tmp_path / "m.zip", tmp_path)
