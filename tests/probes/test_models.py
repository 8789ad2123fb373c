"""Fuzzing whole models."""

import json
from dataclasses import replace

import numpy as np
import pytest

from blobkit import debug_model, probes
from blobkit._base.errors import InputError, UnsupportedError
from blobkit.oracle.errors import NotModelled
from blobkit.probes import drawing
from blobkit.probes.tools import Tools
from tests.device.fixtures import cli  # noqa: F401

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")

from blobkit.probes.models import campaign, trial  # noqa: E402
from blobkit.probes.models.conditioning import slack  # noqa: E402
from blobkit.probes.models.recipes import Recipe, Step  # noqa: E402
from blobkit.probes.models.stock.table import stock_repertoire  # noqa: E402
from blobkit.probes.models.subject import GraphSubject  # noqa: E402
from blobkit.probes.models.triage import SHRINKING, Triage  # noqa: E402
from blobkit.probes.models.values import F32, fill  # noqa: E402

STOCK = GraphSubject(Tools("3720", "auto", backend="emulator"), None, {}, [])
BLOCK = """<ir_version: 10, opset_import: ["": 17]> block (float[1,8,n,6] x) => (float[1,8,n,6] y)
    { c = Conv<pads = [1, 1, 1, 1]>(x, w) r = LeakyRelu<alpha = 0.25>(c) y = Add(r, x) }"""


def recipe(shape, *steps, style="normal", dtype=F32):
    x = fill(style, np.dtype(dtype), shape, np.random.default_rng(0))
    return Recipe(x, tuple(step if isinstance(step, Step) else Step(step) for step in steps))


def built(*arguments, **keywords):
    return stock_repertoire().build(recipe(*arguments, **keywords))


def drawn(subject, count, seed=0, shard=(1, 1)):
    return dict(drawing.drawn_apart(subject.strategy(), seed, count, shard))


@pytest.fixture
def planted(monkeypatch):
    """The campaign draws these graphs."""

    def plant(*specimens):
        named = [(f"0/{at}", one) for at, one in enumerate(specimens)]
        monkeypatch.setattr(drawing, "drawn_apart", lambda _, seed, total, shard: iter(named[:total]))

    return plant


def test_drawn_graphs_are_valid_various_and_can_be_built_again():
    graphs = drawn(STOCK, 50).values()
    assert len({one.signature for one in graphs}) > 45
    assert len({name for one in graphs for name in one.operators}) > 50
    for one in graphs:
        onnx.checker.check_model(one.model, full_check=True)
        sent = Recipe.from_json(json.loads(json.dumps(one.recipe.to_json())))
        assert stock_repertoire().build(sent).digest == one.digest


def test_shards_make_up_the_whole_run():
    subject = replace(STOCK, only=["Re?u"])
    whole = drawn(subject, 27)
    assert [*drawn(subject, 27, shard=(2, 2))] == [*whole][25:]
    assert all("Relu" in one.operators for one in whole.values())


def test_the_reference_is_the_whole_models():
    quantised = Step("Conv", 1, {"kernel": 1, "channels": 3, "weights": 3, "has a bias": 1})
    graph = built((1, 3, 6, 6), "QDQ", quantised, "Softmax")
    assert graph.operators == ["QuantizeLinear", *["DequantizeLinear"] * 2, "Conv", "Softmax"]
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (whole,) = runtime.InferenceSession(graph.model, options).run(None, graph.feeds)
    assert np.allclose(whole, graph.outputs[0].array, atol=1e-6)


def test_only_what_rounding_can_flip_is_excused():
    graph = built((4096,), "Exp", "Floor")
    before = np.exp(graph.recipe.x)
    flipped = np.floor(before.astype(np.float16)) != np.floor(before)
    (allowed,) = slack(graph).values()
    assert flipped.any()
    assert (allowed[flipped] >= 1).all()
    assert (allowed == 0).mean() > 0.95
    assert not any(one.any() for one in slack(built((64,), "Floor", "Sign", style="halves")).values())


def test_numbers_that_round_to_the_same_may_be_equal():
    x = np.array([0.01, 0.5], F32)  # sin(0.01) is 0.01 in FP16
    steps = (Step("Sin"), Step("Equal", 0, {"other comes from": 2}))
    (allowed,) = slack(stock_repertoire().build(Recipe(x, steps))).values()
    assert (allowed > 0).tolist() == [True, False]


def test_an_ill_conditioned_graph_raises_no_alarm(offline, monkeypatch):
    graph = built((4096,), "Exp", "Floor")
    bench = trial.GraphBench(STOCK.tools)
    assert bench.run("one", graph).status == "passed"
    monkeypatch.setattr(trial, "slack", lambda _: {graph.outputs[0].name: np.zeros(4096)})
    assert bench.run("one", graph).status == "failed"


@pytest.mark.filterwarnings("ignore:node .* may meet")
def test_a_known_fault_is_shrunk_cited_and_merged(offline, planted, cli, tmp_path, monkeypatch):  # noqa: F811
    to_boolean = Step("Cast", 0, {"to": 8})
    planted(built((3,), "Relu"), built((2, 4), "Abs", to_boolean), built((4,), to_boolean))
    monkeypatch.chdir(tmp_path)
    reports = [word for kind in ("json", "md", "html") for word in ("--report", f"r.{kind}")]
    code, out, _ = cli("probe", "--models", "--examples", 3, "--backend", "emulator", *reports)
    assert code == 1
    assert "cast-to-boolean (2 graphs), blamed on Intel's compiler or kernels" in out
    report = probes.load_report("r.json")
    assert report.counts == {"passed": 1, "failed": 2}
    assert all("cast-to-boolean" in (tmp_path / name).read_text() for name in ("r.md", "r.html"))
    assert len(probes.merge_reports([report, report]).counterexamples) == 1
    small = onnx.load("findings/cast-to-boolean.onnx")
    inputs = dict(np.load("findings/cast-to-boolean.npz"))
    assert ([node.op_type for node in small.graph.node], inputs["x"].shape) == (["Cast"], (1,))
    assert not debug_model("findings/cast-to-boolean.onnx", inputs=inputs, backend="emulator")


def test_a_refusal_and_a_gap_are_no_failures(offline, planted, monkeypatch):
    def unmodelled(*_):
        raise NotModelled("task 3 uses a new mode")

    planted(built((4,), Step("Pad", 0, {"mode": 3, "before 1": 1})), built((1,), "Relu"))
    monkeypatch.setattr(trial, "on_emulator", unmodelled)
    report = probes.run_model_campaign(examples=2, backend="emulator")
    assert report.passed
    assert [(one.status, one.blame) for one in report.cases] == [("refused", None), ("skipped", "emulator")]
    assert "a limit of blobkit's emulator" in report.to_markdown()


def test_a_run_resumes_and_goes_to_other_processes(offline, planted, tmp_path, monkeypatch):
    planted(built((3,), "Relu"), built((1,), "Relu"))
    settings = {"journal": tmp_path / "j", "backend": "emulator", "seed": 0}
    first = probes.run_model_campaign(examples=1, **settings)
    monkeypatch.setattr(Triage, "run", lambda *_: pytest.fail("it ran in this process"))
    assert probes.run_model_campaign(examples=1, **settings).cases == first.cases
    assert probes.run_model_campaign(examples=2, jobs=2, **settings).counts == {"passed": 2}


def test_a_device_is_blamed_for_what_the_emulator_gets_right(offline, stand_in):
    def tamper(blob, outputs):
        outputs[0].flat[-1] += 64

    triage = Triage(replace(STOCK, tools=Tools("3720", "offline", backend="npu")))
    result = triage.run("one", recipe((1,), "Relu"))
    assert (result.status, result.backend) == ("passed", "npu")
    stand_in.tamper = tamper
    result = triage.run(SHRINKING + "one", recipe((1,), "Relu"))
    assert (result.status, result.blame, result.backend) == ("failed", "device", "npu")
    assert "device differs" in result.detail


def test_a_models_own_layers_are_varied(offline, tmp_path):
    model = onnx.parser.parse_model(BLOCK)
    weights = np.random.default_rng(0).normal(0, 0.1, (8, 8, 3, 3)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "block.onnx")
    subject = replace(STOCK, model=str(tmp_path / "block.onnx"), shapes={"x": (1, 8, 5, 6)}, only=["Conv"])
    graphs = list(drawn(subject, 25).values())
    assert {name for one in graphs for name in one.operators} == {
        *("Conv", "LeakyRelu", "Add", "QuantizeLinear", "DequantizeLinear")
    }
    assert len({one.inputs[0].shape for one in graphs}) > 5
    assert any(weights.tobytes() in one.model for one in graphs)
    assert any(one.operators == ["Conv", "LeakyRelu", "Add"] and len(one.inputs) == 1 for one in graphs)
    report = probes.run_model_campaign(subject.model, shapes=subject.shapes, only="add", examples=1, seed=0)
    assert report.counts == {"passed": 1}
    assert "The layers of block.onnx" in report.to_markdown()


def test_bad_settings_are_refused_before_the_run(offline, tmp_path):
    (tmp_path / "m.xml").write_text("<net/>")
    for error, words, settings in [
        (InputError, "no operator matches", {"only": "Konv"}),
        (InputError, "no model", {"shapes": {"x": (1,)}}),
        (InputError, "cannot write the findings", {"findings": tmp_path / "m.xml"}),
        (InputError, "builtin", {"compiler": "builtin"}),
        (InputError, "seed in common", {"shard": (1, 2)}),
        (UnsupportedError, "ONNX", {"model": tmp_path / "m.xml"}),
    ]:
        with pytest.raises(error, match=words):
            campaign.run_model_campaign(**settings)
