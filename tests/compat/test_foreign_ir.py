import hashlib
import json
from dataclasses import asdict

import numpy as np
import pytest

import blobkit as npu
from tests.compat.support import add_one_source

OTHER_BLOB = "0" * 64


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture(scope="module")
def reviewed(offline):
    """The IR of sqrt(|x|) in FP16 and |z| on fewer elements, and a binding for each of its groups."""
    x = npu.input("x", shape=(1, 64), dtype="f16")
    z = npu.input("z", shape=(1, 32), dtype="f16")
    ir = npu.serialize_ir(npu.Graph([x, z], [npu.Sqrt(npu.Abs(x), _name="y"), npu.Abs(z, _name="w")]))
    blob = npu.compile_ir(ir.xml, ir.weights)

    def ports(**sizes):
        return [{"name": name, "shape": [1, size], "dtype": "f16"} for name, size in sizes.items()]

    common = {
        "schema": "npunlock.reviewed-patch-binding.v1",
        "metadata": {"note": "é"},
        "serialized_ir": {"xml_sha256": sha256(ir.xml), "weights_sha256": sha256(ir.weights)},
        "build_flags": "",
        "native_graph_sha256": sha256(blob),
        "provenance": npu.NpuProvenance().to_json(),
        "inputs": ports(x=64, z=32),
        "outputs": ports(y=64, w=32),
    }
    groups = npu.NativeLibraries().discover_patch_targets_v2(blob)
    by_size = sorted(groups, key=lambda group: (-group[0].output.element_count, group[0].invocation_index))
    return ir, [{**common, "targets": list(map(asdict, group))} for group in by_size]


def build(ir, fields):
    binding = npu.ReviewedPatchBinding.from_bytes(json.dumps(fields).encode())
    prepared = npu.prepare_ir(ir.xml, ir.weights, binding=binding, backend="emulator", native_dir=None)
    program = prepared.build(npu.KernelSpec(add_one_source("f16", 1)))
    results = program.run({"x": np.full((1, 64), 8, np.float16), "z": np.full((1, 32), -8, np.float16)})
    return program, [np.unique(array).tolist() for array in results.values()]


def moved(fields):
    """As if another compiler had made the blob that was reviewed."""
    targets = [{**one, "invocation_index": one["invocation_index"] + 100} for one in fields["targets"]]
    return {**fields, "native_graph_sha256": OTHER_BLOB, "targets": targets}


def test_the_reviewed_invocations_take_the_kernel(reviewed):
    ir, (first_abs, sqrt, _) = reviewed
    program, results = build(ir, first_abs)
    assert results == [[3], [8]]
    assert build(ir, sqrt)[1] == [[9], [8]]
    (report,) = program.patch_evidence
    assert report.input_graph_sha256 == first_abs["native_graph_sha256"]
    assert report.output_graph_sha256 == sha256(program.graph_blob)
    assert all(report.validation.values())


def test_in_another_compilers_blob_they_are_found_only_if_that_is_unambiguous(reviewed):
    ir, (first_abs, _, small_abs) = reviewed
    with pytest.warns(npu.BlobkitWarning, match="another blob"):
        assert build(ir, moved(small_abs))[1][1] == [-7]
    with pytest.raises(ValueError, match="2 of its groups"):
        build(ir, moved(first_abs))


def test_a_binding_for_something_else_is_refused(reviewed):
    ir, (fields, *_) = reviewed
    with pytest.raises(ValueError, match="other XML"):
        build(ir, {**fields, "serialized_ir": {**fields["serialized_ir"], "xml_sha256": OTHER_BLOB}})
    with pytest.raises(ValueError, match="not in the blob"):
        build(ir, {**fields, "targets": moved(fields)["targets"]})


@pytest.mark.parametrize(
    "change",
    [{"schema": "v2"}, {"targets": []}, {"targets": [{}]}, {"inputs": None}, {"native_graph_sha256": "abc"}],
    ids=str,
)
def test_a_malformed_file_is_named(reviewed, tmp_path, change):
    path = tmp_path / "binding.json"
    path.write_text(json.dumps(reviewed[1][0]), "utf-8-sig")
    assert npu.ReviewedPatchBinding.load(path).metadata == {"note": "é"}
    path.write_text(json.dumps({**reviewed[1][0], **change}))
    with pytest.raises(ValueError, match=r"binding\.json"):
        npu.ReviewedPatchBinding.load(path)
