"""What npunlock's applications rely on, and that programs written for blobkit keep what they had."""

import json

import numpy as np
import pytest

import blobkit as npu
from blobkit import samples
from blobkit.patches import movitools
from tests.compat.support import add_one_source, graph_of, run_on_ones

OWN_SHORT = b"""
#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    float *y = bk_data(args, 2);
    for (unsigned i = 0; i < 50; i++) y[i] = 2;
}
"""
QUICK = {"compiler": "builtin", "backend": "emulator"}


def groups_of(chunk, targets, count):
    group = npu.ActGroupContract(("f32", "f32"), "f32", (chunk, chunk), chunk, targets)
    return npu.CarrierContract((group,) * count, mapping_indices=(tuple(range(count)),))


@pytest.fixture(scope="module")
def program():
    return npu.compile(graph_of(add_one_source()), **QUICK)


def test_a_kernel_for_npunlock_may_write_part_of_its_output(compiler, tmp_path):
    graph = graph_of(add_one_source(count="50"), 4 * 288)
    built = npu.compile(graph, compiler=compiler, backend="emulator")
    built.export(tmp_path / "p.zip")
    loaded = npu.load(tmp_path / "p.zip", backend="emulator")
    for one in (built, loaded, npu.load_native(built.to_bytes(), backend="emulator")):
        assert (run_on_ones(one)[0, :50] == 2).all()
    with pytest.raises(npu.KernelFault, match="unwritten"):
        run_on_ones(npu.load(tmp_path / "p.zip", backend="emulator", allow_unwritten=False))
    with pytest.raises(npu.KernelFault, match="unwritten"):
        built.blob.check(lambda a, b: a + 1, backend="emulator")


def test_a_kernel_with_blobkits_header_may_not_unless_that_is_waived(tmp_path):
    strict = npu.compile(graph_of(OWN_SHORT), **QUICK)
    for one in (strict, npu.load_native(strict.to_bytes(), backend="emulator")):
        with pytest.raises(npu.KernelFault, match="unwritten"):
            run_on_ones(one)
    waived = npu.compile(graph_of(OWN_SHORT), allow_unwritten=True, **QUICK)
    waived.export(tmp_path / "p.zip")
    for one in (waived, npu.load(tmp_path / "p.zip", backend="emulator")):
        assert run_on_ones(one)[0, 0] == 2


def test_in_a_graph_with_both_kinds_each_kernel_keeps_its_rule():
    a = npu.input("a", shape=(1, 4096), dtype="f32")
    first = npu.custom(a, a, source=add_one_source(count="50"), name="theirs")
    graph = npu.Graph([a], [npu.custom(first, a, source=OWN_SHORT, name="ours")])
    with pytest.raises(npu.KernelFault, match=r"node ours.*unwritten"):
        run_on_ones(npu.compile(graph, **QUICK))


def test_a_flag_before_config_changes_nothing(offline):
    graph = graph_of(add_one_source("f16", 1), 4096, "f16", 1)
    with pytest.warns(npu.BlobkitWarning, match="NPU_TILES=1"):
        bare = npu.prepare(graph, compiler="offline", build_flags="NPU_TILES=1")
    assert bare.groups == npu.prepare(graph, compiler="offline").groups
    assert bare.groups != npu.prepare(graph, compiler="offline", build_flags="--config NPU_TILES=1").groups


def test_each_round_is_a_group_for_npunlocks_kernels_only(offline):
    size = 8 * 65536
    graph = graph_of(add_one_source(), size)
    theirs = npu.prepare(graph, compiler="offline")
    ours = npu.prepare(graph_of(OWN_SHORT, size), compiler="offline")
    assert [group.invocation_indices for group in theirs.groups] == [(0, 1, 2, 3), (4, 5, 6, 7)]
    assert [len(group.targets) for group in ours.groups] == [8]
    for prepared in (theirs, ours):
        prepared.require(groups_of(65536, 4, 2)).require(groups_of(65536, 8, 1))
        with pytest.raises(ValueError, match="does not hold"):
            prepared.require(groups_of(65536, 2, 4))
    for binding in (theirs.groups, theirs.find_group(dtype="f32"), 0):
        assert theirs.plan(bindings={graph.outputs[0]: binding}).group_indices == ((0, 1),)
    with pytest.raises(ValueError, match="cover"):
        theirs.plan(bindings={graph.outputs[0]: 1})


def test_no_cache_folder():
    result = npu.compile_cached(graph_of(add_one_source()), cache_dir=None, **QUICK)
    assert result.cache.state == "disabled"
    assert (run_on_ones(result.program) == 2).all()


def test_values_that_the_two_interfaces_give_in_different_types(program):
    manifest = program.artifact_manifest
    assert isinstance(manifest, dict)
    assert json.loads(manifest.decode("utf-8")) == json.loads(bytes(manifest)) == program.manifest
    summary = program.patch_evidence[0].summary()
    assert summary.startswith("kernel ") and summary[:6] == "kernel"
    assert {**summary}["patched_target_count"] == len(program.patch_evidence[0].targets)
    assert json.loads(json.dumps(dict(summary)))["graph_contract"]["npu"] == "3720"
    with pytest.raises(npu.NativeError) as caught:
        npu.compile_kernel(add_one_source(count="undeclared"))
    assert "undeclared" in caught.value.diagnostic.decode("utf-8") == caught.value.diagnostic


def test_a_folder_without_movitools_is_ignored_but_a_broken_one_is_not(tmp_path):
    graph = graph_of(add_one_source())
    with pytest.warns(npu.BlobkitWarning, match="holds no MoviTools"):
        npu.configure(movi_dll_dir=tmp_path)
    assert movitools.default_directory() is None
    with pytest.warns(npu.BlobkitWarning, match="holds no MoviTools"):
        assert (run_on_ones(npu.compile(graph, movi_dll_dir=tmp_path, **QUICK)) == 2).all()
        assert npu.movitools_manifest(tmp_path) == {}
    for options in (
        {"movi_dll_dir": tmp_path, "toolchain": "movitools"},
        {"movi_dll_dir": tmp_path / "typo"},
    ):
        with pytest.raises(npu.MissingToolError):
            npu.compile(graph, **options, **QUICK)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/moviCompile64.dll").write_bytes(b"abc")
    with pytest.raises(npu.MissingToolError, match="lacks"):
        npu.compile(graph, movi_dll_dir=tmp_path, **QUICK)
    for name in ("moviAsm64.dll", "moviLLD64.dll"):
        (tmp_path / "bin" / name).touch()
    identity = npu.movitools_manifest(tmp_path)["bin/moviCompile64.dll"]
    assert (identity["size"], identity["sha256"][:8]) == (3, "ba7816bf")


def test_split_takes_its_axis_as_a_keyword():
    x = npu.input("x", shape=(2, 6), dtype="f16")
    thirds = npu.Split(x, axis=1, _outputs=[npu.TensorSpec((2, 2), "f16")] * 3)
    assert [one.shape for one in thirds] == [(2, 2)] * 3
    assert thirds[0].producer.attrs == {"num_splits": 3}
    assert thirds[0].producer.inputs[1].producer.value == 1


def test_arguments_go_by_npunlocks_names_too(program, tmp_path):
    program.save(destination=tmp_path / "p.blob")
    program.export(destination=tmp_path / "p.zip")
    assert npu.load(source=tmp_path / "p.zip").to_bytes() == program.to_bytes()
    assert npu.load_native_file(source=tmp_path / "p.blob").to_bytes() == program.to_bytes()
    assert npu.PatchReport.parse(payload=program.patch_reports[0]) == program.patch_evidence[0]
    assert npu.NpuProvenance.from_ir_result(value=program.ir_provenance) == program.provenance
    with pytest.raises(ValueError, match="inputs"):
        npu.ProgramContract((), (), 1).validate(program=program)
    single = npu.load(samples.ABS_F16, backend="emulator")
    assert (single.run_one(input_value=-np.ones(single.input_contracts[0].shape, np.float16)) == 1).all()


def test_the_program_cache(program, tmp_path):
    cache = npu.ProgramCache(tmp_path / "cache")
    request = {"source": "add one", "provenance": program.provenance.to_json()}
    assert (cache.load(request), cache.status.state) == (None, "miss")
    cache.store(request, program)
    assert cache.status.state == "stored"
    assert cache.load(request, libraries=npu.NativeLibraries(), timeout_ms=1).to_bytes() == program.to_bytes()
    assert (cache.load(request, contract=npu.ProgramContract((), (), 0)), cache.status.state) == (
        None,
        "invalid",
    )
    (file,) = cache.directory.iterdir()
    file.write_bytes(file.read_bytes()[:-200])
    assert (cache.load(request), cache.status.state) == (None, "invalid")
    cache.store(request, program)
    assert cache.status.state == "refreshed"
    stale = {"provenance": {}}
    cache.store(stale, program)
    assert cache.load(stale) is None and "another compiler" in cache.status.diagnostic
    blocked = npu.ProgramCache(file / "below")
    blocked.store(request, program)
    assert blocked.status.state == "write-error"


def test_inference_on_bytes(program):
    ones = np.ones(4096, np.float32).tobytes()
    inputs = [npu.InferenceInput(0, ones), npu.InferenceInput("b", ones)]
    (output,) = npu.NativeLibraries().infer_graph(program.to_bytes(), inputs).outputs
    assert (output.argument_index, output.argument_name, output.dtype) == (2, "y", "f32")
    assert (np.frombuffer(output.data, np.float32) == 2).all()
    with pytest.raises(ValueError, match="16,384 bytes, not 4"):
        npu.NativeLibraries().infer_graph(program.to_bytes(), [npu.InferenceInput(0, ones[:4])])


def test_the_provenance_that_is_queried_is_that_of_a_compiled_program():
    built = npu.compile(graph_of(add_one_source()))
    assert npu.NpuProvenance.from_ir_result(npu.NativeLibraries().query_ir_provenance()) == built.provenance
