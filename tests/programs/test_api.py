"""The calls that npunlock's programs make."""

import hashlib
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import blobkit as npu
from tests.compiling.helpers import tensor
from tests.data import BLOBS
from tests.kernels import elementwise

ADD_K = elementwise("a + K")
X = np.arange(32, dtype=np.float16).reshape(1, 32)
BUILTIN = {"compiler": "builtin", "backend": "emulator"}
SAVED = Path(__file__).parent / "saved"


def two_nodes(source=ADD_K):
    x = tensor("x", (1, 32))
    first = npu.custom(x, source=source, carrier="Abs", _name="first")
    second = npu.custom(first, x, source=elementwise("a * b", ["f16"] * 2), carrier="Maximum", name="y")
    return npu.Graph([x], [second]), first, second


@pytest.fixture
def program():
    with npu.compile(two_nodes()[0], definitions=["K=1"], **BUILTIN) as compiled:
        yield compiled


def test_run(program):
    np.testing.assert_array_equal(program.run({"x": X})["y"], (X + 1) * X)
    assert program.run_one(X) is not program.run_one(X)
    assert program.backend == "emulator"
    assert program.last_run.shave_cycles > 0
    assert program.output_contracts == (npu.TensorContract("y", (1, 32), "f16"),)
    for inputs in ({}, {"z": X}, {"x": X, "z": X}, {"x": X.T}, {"x": X.astype(np.float32)}):
        with pytest.raises(ValueError, match="input"):
            program.run(inputs)


def test_shared_arrays(program):
    x, y = program.shared_input(), program.shared_output()
    x[:] = X
    assert program.run_one(x, output=y) is y
    other = npu.load_native(program.to_bytes(), graph=program.graph, backend="emulator")
    for given, wanted in ((X, y), (x, y[:]), (x, other.shared_output()), (x, x)):
        with pytest.raises(ValueError, match=r"SharedArray|its own"):
            program.run_one(given, output=wanted)
    program.close()
    np.testing.assert_array_equal(y, (X + 1) * X)
    with pytest.raises(RuntimeError, match="closed"):
        program.run_one(X)


def test_groups_and_mappings_on_intels_compiler(offline):
    graph, first, second = two_nodes()
    prepared = npu.prepare(graph, compiler="offline", backend="emulator")
    group = prepared.find_group(input_count=2, dtype="f16")
    assert (group.per_invocation_input_element_counts, group.per_invocation_output_element_count) == (
        (8, 8),
        8,
    )
    assert (group.contract_flags, group.input_1_scalar, group.unary_conversion) == (0x1F, False, False)
    assert [(m.output, m.group_indices, m.status) for m in prepared.mappings] == [
        (first, (0,), "automatic"),
        (second, (group.index,), "automatic"),
    ]
    assert prepared.ir_provenance.compiler_version == (8, 5)
    assert b'type="Maximum"' in prepared.serialized_ir.xml
    binding = prepared.probe_binding(second, ["Minimum"])
    built = prepared.build(bindings={first: 0, second: binding}, definitions=["K=2"])
    np.testing.assert_array_equal(built.run_one(X), (X + 2) * X)


def test_bindings_are_checked_before_any_c_is_compiled():
    graph, first, _ = two_nodes(b"not C")
    prepared = npu.prepare(graph, **BUILTIN)
    for binding, complaint in ((1, "it needs"), (7, "not a group"), ([0, 0], "bound twice"), ([], "cover")):
        with pytest.raises(ValueError, match=complaint):
            prepared.build(bindings={first: binding})
    with pytest.raises(ValueError, match="not the output of a custom node"):
        prepared.plan(bindings={graph.inputs[0]: 0})
    with pytest.raises(npu.NativeError, match=r"kernel\.c:1") as caught:
        prepared.build()
    assert isinstance(caught.value, npu.CompileError)
    assert (caught.value.stage, caught.value.status_name, caught.value.exit_code) == (
        "shavecc",
        "tool failed",
        2,
    )


def test_one_prepared_graph_takes_different_kernels(tmp_path):
    graph, first, _ = two_nodes(None)
    prepared = npu.prepare(graph, **BUILTIN)
    with pytest.raises(ValueError, match="has no kernel"):
        prepared.plan()
    spec = npu.KernelSpec(ADD_K, definitions=["K=3"])
    npu.compile_kernel(spec).save(tmp_path / "k.elf")
    for kernel in (spec, npu.CompiledKernel(tmp_path / "k.elf")):
        plan = prepared.plan(kernels={first: kernel}, definitions=["K=9"])
        assert (plan.group_indices, plan.kernels[0]) == (((0,), (1,)), kernel)
        np.testing.assert_array_equal(plan.build().run_one(X), (X + 3) * X)
    with pytest.raises(ValueError, match="cannot be overridden"):
        npu.compile_kernel(spec, definitions=["K=4"])


def test_raw_patch_targets():
    x = tensor("x", (1, 32))

    def graph(targets):
        return npu.Graph(
            [x], [npu.custom(x, source=elementwise("-a"), carrier="Abs", _patch_targets=targets)]
        )

    targets = [npu.PatchTarget(k, k, 1, 8, 16) for k in range(4)]
    assert npu.prepare(graph(targets), **BUILTIN).mappings[0].status == "raw-explicit"
    np.testing.assert_array_equal(npu.compile(graph(targets), **BUILTIN).run_one(X), -X)
    with pytest.raises(ValueError, match="is not in the blob"):
        npu.compile(graph([npu.PatchTarget(0, 0, 1, 32, 64)]), **BUILTIN)


def test_patch_reports_chain(program):
    first, second = program.patch_evidence
    assert first.output_graph_sha256 == second.input_graph_sha256 != first.input_graph_sha256
    assert second.output_graph_sha256 == hashlib.sha256(program.graph_blob).hexdigest()
    assert (second.npu, len(second.targets), set(second.validation.values())) == ("3720", 4, {True})


def test_contracts(program):
    unary, binary = (npu.ActGroupContract(["f16"] * n, "f16", [8] * n, 8, 4) for n in (1, 2))
    prepared = npu.prepare(program.graph, **BUILTIN)
    assert prepared.require(npu.CarrierContract([unary, binary], [[0], [1]])) is prepared
    with pytest.raises(ValueError, match="in group 1, input_dtypes"):
        prepared.require(npu.CarrierContract([unary, unary]))
    ports = [("x", (1, 32), "f16")], [("y", (1, 32), "f16")]
    assert program.require(npu.ProgramContract(*ports, 2, targets_per_patch=(4, 4))) is program
    with pytest.raises(ValueError, match=r"compiler is builtin, not 8\.3"):
        program.require(npu.ProgramContract(*ports, 2, compiler="8.3"))


def test_export_and_load(program, tmp_path):
    program.export(tmp_path / "p.zip")
    program.save(tmp_path / "p.blob")
    loaded = npu.load(tmp_path / "p.zip", backend="emulator")
    assert loaded.manifest == program.manifest
    assert loaded.patch_reports == program.patch_reports
    for one in (loaded, npu.load_native_file(tmp_path / "p.blob", graph=program.graph, backend="emulator")):
        np.testing.assert_array_equal(one.run({"x": X})["y"], (X + 1) * X)
    with pytest.raises(ValueError, match="the blob's inputs are"):
        npu.load_native(BLOBS["abs_f16"].read_bytes(), graph=program.graph)


def test_bundles_of_format_version_1_still_open():
    """These files are never made again: they stand for what users have stored."""
    expected = (X + 1) * X
    np.testing.assert_array_equal(npu.load(SAVED / "program.v1.zip", backend="emulator").run_one(X), expected)
    shapes = npu.load(SAVED / "program-set.v1.zip", backend="emulator")
    np.testing.assert_array_equal(shapes.run_one(X[:, :7]), X[:, :7] + 1)
    prepared = npu.load_prepared(SAVED / "prepared.v1.zip", graph=indexed_graph(), backend="emulator")
    np.testing.assert_array_equal(prepared.build().run_one(X), X + 2 * X)


def indexed_graph(scale=2):
    x = tensor("x", (1, 32))
    source = elementwise("a + bk_scalar(args, k) * bk_index(args, i)")
    return npu.Graph([x], [npu.custom(x, source=source, scalars={"k": scale})])


def test_a_prepared_graph_opens_only_for_its_own_graph(tmp_path, compiler):
    npu.prepare(indexed_graph(), compiler=compiler).export(tmp_path / "p.zip")
    prepared = npu.load_prepared(tmp_path / "p.zip", graph=indexed_graph(), backend="emulator")
    assert prepared.mappings[0].status == "saved"
    np.testing.assert_array_equal(prepared.build().run_one(X), 3 * X)
    with pytest.raises(ValueError, match="another graph"):
        npu.load_prepared(tmp_path / "p.zip", graph=indexed_graph(3))


def npunlock_bundle(path, key, member, blob, extra=(), **manifest):
    entry = {"path": member, "size": len(blob), "sha256": hashlib.sha256(blob).hexdigest()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", json.dumps({key: entry, "provenance": None, **manifest}))
        for name, data in {member: blob, **dict(extra)}.items():
            archive.writestr(name, data)
    return path


def test_npunlocks_program_bundle(tmp_path):
    blob, x = BLOBS["abs_f16"].read_bytes(), np.full((33, 65), -2, np.float16)
    ports = {side: [{"name": side, "shape": [33, 65], "dtype": "f16"}] for side in ("inputs", "outputs")}

    def load(**changes):
        manifest = {"schema": "npunlock.program.v1", "patch_reports": [], **ports, **changes}
        return npu.load(
            npunlock_bundle(tmp_path / "p", "graph", "graph.blob", blob, **manifest), backend="emulator"
        )

    np.testing.assert_array_equal(load().run({"inputs": x})["outputs"], -x)
    for changes, complaint in (
        ({"extra": {"more.txt": b""}}, "disagree about more.txt"),
        ({"extra": {"graph.blob": blob[:-1] + b"\1"}}, "size and hash"),
        ({"schema": "blobkit.program.v9"}, "Upgrade"),
        ({"inputs": [{}]}, "incomplete"),
    ):
        with pytest.raises(ValueError, match=complaint):
            load(**changes)


def test_npunlocks_prepared_bundle(tmp_path):
    x = tensor("x", (1, 512))
    first = npu.custom(x, source=elementwise("4 * a"), carrier="Abs")
    graph = npu.Graph([x], [npu.custom(npu.Sqrt(first), source=elementwise("-a"), carrier="Abs")])

    def load(bindings):
        manifest = {"schema": "npunlock.prepared.v1", "build_flags": "", "bindings": bindings}
        path = npunlock_bundle(
            tmp_path / "p", "carrier", "carrier.blob", BLOBS["abs_sqrt_abs"].read_bytes(), **manifest
        )
        return npu.load_prepared(path, graph=graph, backend="emulator")

    program = load([{"group_indices": [0]}, {"group_indices": [2]}]).build()
    assert set(program.run_one(np.full((1, 512), 9, np.float16)).ravel()) == {-6}
    assert {mapping.status for mapping in load(None).mappings} == {"explicit-required"}


def test_compile_cached(tmp_path):
    def compiled(k):
        return npu.compile_cached(
            two_nodes()[0], cache_dir=tmp_path / "cache", definitions=[f"K={k}"], **BUILTIN
        )

    assert compiled(1).cache.state == "stored"
    again = compiled(2)
    assert again.cache.state == "hit"
    np.testing.assert_array_equal(again.program.run_one(X), (X + 2) * X)
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:100])
    assert [compiled(1).cache.state for _ in range(2)] == ["refreshed", "hit"]


def test_the_modules_attributes():
    assert all(getattr(npu, name) is not None for name in npu.__all__)
    assert npu.Relu(tensor("x", (2,))).producer.op == "Relu"
    with pytest.raises(AttributeError, match="Did you mean 'Sigmoid'"):
        _ = npu.Sigmod
    with pytest.raises(AttributeError):
        _ = npu.relu
    with pytest.raises(ValueError, match="empty"):
        npu.configure(movi_dll_dir="")
