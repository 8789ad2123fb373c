"""The profile in the model's terms, and its trace."""

import json
from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import blobkit as npu
from blobkit import samples
from blobkit.running.node_names import recorded_names
from blobkit.running.profile import labels_from
from tests.data import BLOBS
from tests.intel.fixtures import offline  # noqa: F401
from tests.kernels import elementwise

SHAPE = (1, 16, 24, 24)
X = np.random.default_rng(0).normal(size=SHAPE).astype(np.float16)


@pytest.fixture
def model(tmp_path):
    """Two convolutions of one shape, and a much wider one, with kernels between."""
    generator = np.random.default_rng(1)
    shapes = {"w1": (16, 16, 1, 1), "w2": (16, 16, 1, 1), "w3": (256, 16, 5, 5)}
    weights = [
        numpy_helper.from_array((generator.normal(size=shape) / 4).astype(np.float16), name)
        for name, shape in shapes.items()
    ]
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["a"], "/stem/first"),
        helper.make_node("Sin", ["a"], ["b"], "wave"),
        helper.make_node("Conv", ["b", "w2"], ["c"], "second"),
        helper.make_node("Cos", ["c"], ["d"], "turn"),
        helper.make_node("Atan", ["d"], ["e"], "bend"),
        helper.make_node("Conv", ["e", "w3"], ["y"], "wide"),
    ]
    ports = [helper.make_tensor_value_info("x", TensorProto.FLOAT16, ["batch", *SHAPE[1:]])]
    results = [helper.make_tensor_value_info("y", TensorProto.FLOAT16, None)]
    graph = helper.make_graph(nodes, "m", ports, results, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def compiled(model, chip, custom=None, **options):
    return npu.compile_model(
        model, custom, shapes={"x": SHAPE}, chip=chip, compiler="offline", **options
    ).blob


@pytest.mark.parametrize("chip", ["3720", "4000", "5010"])
def test_a_custom_kernel_stands_beside_the_layers_that_it_replaced(offline, model, chip):  # noqa: F811
    profile = compiled(model, chip, {"turn..bend": elementwise("-a")}).profile(X, model=model)
    nodes = {row["node"]: row for row in profile.nodes}
    assert nodes["wide"]["dpu_us"] > 2 * nodes["second"]["dpu_us"] > 0 < nodes["/stem/first"]["dpu_us"]
    assert nodes["wave"]["shave_us"] > 0 == nodes["wide"]["shave_us"] and nodes["wide"]["dma_us"] > 0
    assert "turn" not in nodes
    transfers = [task for task in profile._labels if task.engine == "DMA" and task.kind == "data"]
    wide_weights = [task for task in transfers if not task.waits and task.source.size > 40_000]
    assert {profile._labels[task] for task in wide_weights} == {"wide"}  # though fetched at the start
    after_launch = profile.estimate.total_us - profile.estimate.parts_us["launch"]
    assert sum(row["critical_us"] for row in profile.nodes) == pytest.approx(after_launch)
    assert sum(step["us"] for step in profile.critical_path) == pytest.approx(after_launch)
    order = [step["node"] for step in profile.critical_path if step["engine"] != "dma"]
    assert order.index("wave") < order.index("second") < order.index("bend") < order.index("wide")
    (row,) = profile.replacements
    assert (row["node"], row["replaced"]) == ("bend", ["turn", "bend"])
    assert 0 < row["custom_us"] < row["replaced_us"]
    assert profile.stock_estimate.total_us > profile.estimate.total_us


def test_a_patched_group_takes_the_name_of_its_node(offline, model, cli, tmp_path):  # noqa: F811
    compiled(model, "3720").patch(elementwise("-a"), group=0).save(tmp_path / "m.blob")
    np.save(tmp_path / "x.npy", X)
    arguments = ("run", tmp_path / "m.blob", "--input", tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    (row,) = cli(*arguments, "--model", model, "--json")[1]["timing"]["replacements"]
    assert (row["node"], row["replaced"]) == ("wave", ["wave"])
    assert "Without custom kernels" in cli(*arguments, "--model", model)[1]
    assert cli(*arguments, "--model", model, "--trace", model)[0] == 2


def test_a_profiling_build_names_itself(offline, model):  # noqa: F811
    blob = compiled(model, "4000", build_flags='--config PERF_COUNT="YES"')
    assert {"wave", "second", "bend"} <= {row["node"] for row in blob.profile(X).nodes}
    assert len(recorded_names(blob._parsed)) > 10


def test_another_model_is_refused(model):
    model.write_bytes(model.read_bytes().replace(b"\x01x", b"\x01z"))
    with pytest.raises(npu.InputError, match="not among the blob's"):
        labels_from(npu.open(BLOBS["mlp"])._parsed, model)


def test_the_trace_has_every_task_and_no_overlap_in_a_lane(cli, tmp_path):
    blob = npu.open(BLOBS["mlp"])
    np.save(tmp_path / "x.npy", np.ones(blob.inputs[0].shape, np.float16))
    arguments = ("run", BLOBS["mlp"], "--input", tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    code, report, _ = cli(*arguments, "--trace", tmp_path / "t.json", "--json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    lanes = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    spans = {name: [] for name in lanes.values()}
    for event in (event for event in events if event["ph"] == "X"):
        start = round(1000 * event["ts"])
        spans[lanes[event["tid"]]].append((start, start + round(1000 * event["dur"])))
    assert all(a[1] <= b[0] for lane in spans.values() for a, b in pairwise(sorted(lane)))
    assert max(spans.pop("Critical path"))[1] == pytest.approx(1000 * report["timing"]["estimated_us"], abs=1)
    assert (code, sum(map(len, spans.values()))) == (0, len(blob._parsed.schedule.tasks))
    assert "(DPU convolution)" in {event["name"] for event in events}
    assert cli(*arguments, "--trace", tmp_path / "y.npz")[0] == 2


def test_a_page_refuses_another_blobs_profile():
    blob = npu.open(samples.ABS_F16)
    profile = blob.profile(np.ones(blob.inputs[0].shape, np.float16))
    with pytest.raises(npu.InputError, match="another blob"):
        npu.open(BLOBS["mlp"]).to_html(profile=profile)
