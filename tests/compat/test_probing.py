"""Probing with other carriers must agree with the mapping by name, with which it shares no logic."""

import numpy as np
import pytest

import blobkit as npu
from blobkit import samples
from tests.compat.support import add_one_source
from tests.data import BLOBS


@pytest.fixture(scope="module")
def prepared(offline):
    """Three custom nodes: before a stock kernel, before the DPU, and at the output."""
    x = npu.input("x", shape=(1, 32), dtype="f16")
    options = {"source": add_one_source("f16", 1), "carrier": "Abs"}
    first = npu.custom(x, _name="first", **options)
    second = npu.custom(npu.Sqrt(first), _name="second", **options)
    weights = npu.constant(np.tri(32, dtype=np.float16))
    last = npu.custom(npu.MatMul(second, weights), _name="last", **options)
    return npu.prepare(npu.Graph([x], [last]), compiler="offline", backend="emulator")


def test_coverage_says_where_each_groups_results_go(prepared):
    coverage = prepared.inspect_group_coverage()
    first, second, last = (coverage[mapping.group_indices[0]] for mapping in prepared.mappings)
    assert first.complete_kinds == ("act_consumer",)
    assert first.act_consumer_group_count == 1
    assert second.complete_kinds in (("dpu_consumer",), ("dma_dpu_consumer",))
    assert last.complete_kinds == ("direct_output",)
    assert [one.complete for one in prepared.inspect_group_completeness()] == [False, False, False, True]
    assert npu.NativeLibraries().inspect_group_coverage(prepared.ir_provenance.graph_blob) == coverage


def test_a_tile_that_repeats_the_work_is_a_replica():
    group = npu.NativeLibraries().inspect_group_completeness(BLOBS["abs_sqrt_abs"].read_bytes())[-1]
    assert (group.routed_invocation_count, group.replica_invocation_count, group.complete) == (2, 2, True)


def test_probes_find_the_mapped_group(prepared):
    mapping = prepared.mappings[0]
    report = prepared.probe_candidates(mapping.output, ["Exp", "Sin", "Maximum"], ir_worker=None)
    assert (report.status, (report.group_index,)) == ("consistent", mapping.group_indices), report.explain()
    assert [failure.candidate_carrier for failure in report.failures] == ["Maximum"]
    binding = prepared.review_binding(mapping.output, report.evidence, coverage_kind="act_consumer")
    assert prepared.plan(bindings={mapping.output: binding}).reviewed_bindings[0] is binding
    quick = prepared.probe_binding(mapping.output, ["Exp", "Sin"], ir_worker=None)
    assert (quick.evidence.group_index, quick.coverage) == (binding.group_index, binding.coverage)

    with pytest.raises(ValueError, match="no complete direct_output"):
        prepared.review_binding(mapping.output, report.evidence, coverage_kind="direct_output")
    with pytest.raises(ValueError, match="not about"):
        prepared.review_binding(prepared.mappings[1].output, report.evidence, coverage_kind="act_consumer")
    with pytest.raises(ValueError, match="insufficient"):
        single = prepared.probe_mapping(mapping.output, ["Exp"])
        prepared.review_binding(mapping.output, single, coverage_kind="act_consumer")


def test_comparing_blobs():
    chain = npu.open(BLOBS["abs_sqrt_abs"])
    patched = chain.patch(add_one_source("f16", 1), 2)
    comparison = npu.compare_native_graphs(chain.to_bytes(), patched.to_bytes())
    assert (comparison.accepted, comparison.changed_group_indices) == (True, (2,))
    assert not npu.compare_native_graphs(chain.to_bytes(), chain.to_bytes()).accepted
    assert npu.compare_native_graphs(chain.to_bytes(), samples.ABS_F16.read_bytes()).mismatch_names == (
        "structure",
    )


def test_tensor_flags_are_npunlocks():
    ((target, *_),) = npu.NativeLibraries().discover_patch_targets_v2(samples.ABS_F16.read_bytes())
    assert [tensor.observed_flags for tensor in target.tensors] == [7, 15]
