import pytest

import blobkit
from blobkit import probes, samples
from blobkit.cli import main
from blobkit.formats.blob import BlobFile
from tests.evidence import ROOT
from tests.probes.support import KERNELS, run_json

NARROW = ROOT / "tests/data/abs_f16_narrow.blob"


def test_fields_finds_what_the_schemas_say_without_them(offline, monkeypatch):
    from blobkit.probes.experiments import fields

    def withheld(family):
        with monkeypatch.context() as patch:
            for layer in ("schedule", "metadata"):
                patch.setattr(BlobFile, layer, property(lambda _: pytest.fail("the fit used a schema")))
            return probes.infer_fields(family)

    monkeypatch.setattr(fields, "infer_fields", withheld)
    found = probes.load_experiment("fields").run(probes.Lab("3720", "offline"))
    places = {
        (f["section"], f["offset"], f["encoding"], f["formula"]): f["name"] for f in found.data["fields"]
    }
    parameters = ".text.KernelParams"
    assert places[parameters, 0x0C, "u32", "rank"] == "tensor descriptor: rank"
    assert places[parameters, 0x18, "u32", "f16: 2, f32: 1, i32: 9"] == "tensor descriptor: dtype"
    assert places[".text.dmaTasks0", 0x20, "u32", "bytes"] == "DMA task: length"
    assert places[parameters, 0x28, "address", "bytes"] == "tensor descriptor: data"
    assert {(parameters, 0x50 + 4 * at, "u32", f"dim {3 - at}") for at in range(4)} <= set(places)
    assert {(parameters, 0x50, "f32", "alpha"), (parameters, 0x78, "u32", "16 x stride 0")} <= set(places)


def test_a_property_that_the_blobs_do_not_hold_explains_nothing():
    def member(count, noise):
        x = blobkit.input("x", shape=(count,), dtype="f16")
        graph = blobkit.Graph([x], [blobkit.custom(x, source=KERNELS / "lost_nan.c")])
        return blobkit.compile(graph, compiler="builtin").blob, {"noise": noise, "count": count}

    found = probes.infer_fields([member(*pair) for pair in ((64, 5), (128, 2), (320, 11), (448, 3))])
    assert {field.tracks for field in found} - {None} == {"count"}
    assert "count / 4" in {field.formula for field in found}


def test_abi_measures_the_descriptor_in_two_blobs(capsys):
    code, found = run_json(capsys, "discover", "abi", NARROW, samples.ABS_F16)
    assert (code, found["data"]["changes"]["descriptor size"]) == (0, ["0x24", "0x28"])
    assert run_json(capsys, "discover", "abi", NARROW, NARROW)[1]["data"]["changes"] == {}


def test_abi_finds_the_release_that_widened_the_descriptor(corpus):
    def answer(*releases):
        blobs = (str(corpus / release / "3720/maximum_f16_1x2048.blob") for release in releases)
        return probes.load_experiment("abi").run(None, *blobs).answer

    assert "moved from 0x24 to 0x28" in answer("2026.2.1", "2026.3.1")
    assert "stayed at 0x28" in answer("2026.3.1", "2026.5.1")


def test_carriers_gives_the_wikis_rows(offline):
    found = probes.load_experiment("carriers").run(probes.Lab("3720", "offline"), op=("Abs",))
    rows = [line for line in found.to_markdown().splitlines() if line.startswith("| Abs ")]
    assert len(rows) == 2
    assert set(rows) <= set((ROOT / "wiki/carrier-table.md").read_text().splitlines())


def test_params_sees_a_device_that_changes_the_block(stand_in):
    def tamper(blob, outputs):
        outputs[0].view("<u4").flat[2 + 3] = 5  # the input's rank

    experiment, lab = probes.load_experiment("params"), probes.Lab(compiler="builtin", backend="npu")
    assert not experiment.run(lab).surprising
    stand_in.tamper = tamper
    found = experiment.run(lab)
    assert found.surprising
    assert "| 0x0c | input rank | 0x5, not 0x4 |" in found.to_markdown()


def test_stack_finds_the_emulators_stack():
    found = probes.load_experiment("stack").run(probes.Lab(compiler="builtin", backend="emulator"))
    assert found.data["usable_bytes"] == 7 * 1024
    assert "emulator" in found.tools[-1]


def test_an_experiment_of_ones_own_gets_options_and_errors(tmp_path, capsys):
    (path := tmp_path / "mine.py").write_text(
        '"""How many?"""\nfrom blobkit.probes import Findings, Table\n'
        "def run(lab, word, *, times: int = 2, loud=False):\n"
        "    return Findings(word * (6 // times), [Table('T', ['a'], [[lab.chip]])], surprising=loud)\n"
    )
    code, found = run_json(capsys, "discover", path, "ab", "--times", 3, "--loud", "--chip", "4000")
    assert (code, found["question"], found["answer"], found["tables"][0]["rows"]) == (
        1,
        "How many?",
        "abab",
        [["4000"]],
    )
    assert main(["discover", str(path), "ab", "--times", "0"]) == 2
    assert "mine.py:4: the experiment raised ZeroDivisionError" in capsys.readouterr().err
    assert main(["discover", str(path), "ab", "-o", str(path)]) == 2
    assert main(["discover", "nothing"]) == 2


def test_experiments_are_found_and_helpers_are_not():
    names = set(probes.list_experiments())
    assert {"abi", "carriers", "fields", "params", "stack"} <= names
    assert not names & {"inside", "__init__"}
