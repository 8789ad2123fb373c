"""The page of `view`, in headless Chromium, with real clicks."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import blobkit
from blobkit import samples
from blobkit.formats.blob import BlobFile
from blobkit.graph.models import read_model
from blobkit.inspection.explanation import list_records
from blobkit.inspection.views.timeline import lay_out, occupations
from blobkit.oracle.timing.estimate import slots_of
from tests.data import BLOBS
from tests.data.later_chips import BLOBS as LATER
from tests.data.later_chips.make_blobs import compile_graph
from tests.debugging.test_debug import X, norm
from tests.evidence import missing
from tests.inspection.browser import Browser, find_chromium
from tests.inspection.support import HOSTILE, MARKUP, with_names
from tests.intel.fixtures import offline  # noqa: F401

PAINTED = """((canvas) => new Set(new Uint32Array(
    canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size)"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not find_chromium():
        missing("Chromium")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(browser, tmp_path):
    def show(blob):
        path = tmp_path / "page.html"
        path.write_text(blobkit.open(blob).to_html(), encoding="utf-8")
        browser.open(path)
        return browser

    yield show
    assert browser.complaints() == []
    assert len(browser.seen("Network.requestWillBeSent")) == 1  # the page itself


def click_task(page, name):
    page.evaluate(f"window.wanted = tasks.find((task) => task.name === {name!r})")
    page.click("byId('lanes')", "stepX(wanted.step + 0.5)", "laneY(wanted.queue) + LANE / 2")


def click_link(page, within, text):
    page.click(
        f"[...document.querySelectorAll('{within} a')].find((a) => a.textContent.startsWith('{text}'))"
    )


def test_clicking_a_task_shows_its_record(show):
    page = show(LATER["4000"])
    assert "Lunar Lake" in page.text("#summary")
    page.evaluate("byId('code').scrollIntoView()")
    page.evaluate("(async () => { while (!shownKernel) await new Promise(requestAnimationFrame); })()")
    assert ".chip 4000" in page.text("#listing")
    assert all(page.evaluate(f"{PAINTED}(byId('{name}'))") > 4 for name in ("lanes", "tiles"))
    listed = {
        r["owner"]: r
        for r in list_records(BlobFile(LATER["4000"].read_bytes()))
        if "range" not in r["record"]
    }
    for name in ("invocation 3", "DPU task 5", "DMA task 20 on port 0"):
        click_task(page, name)
        assert page.text("#details h3") == name
        cells = page.evaluate(
            "[...document.querySelectorAll('.fields tr')].map((row) => row.cells[2].textContent)"
        )
        fields = listed[name]["fields"]
        assert len(cells) == len(fields)
        for cell, field in zip(cells, fields, strict=True):
            if isinstance(field["value"], int):
                assert int(cell, 0) == field["value"], field
        assert (
            int(page.evaluate("document.querySelector('#hex-rows .chosen').dataset.at"))
            == listed[name]["offset"]
        )


def test_the_views_are_linked(show):
    raw = samples.ABS_F16.read_bytes()
    page = show(raw)
    click_task(page, "invocation 0")
    page.press("ArrowRight")
    assert page.text("#details h3") == "invocation 2"
    click_link(page, "#details", "barrier")
    assert "invocation 3" in page.text("#details")
    page.click("byId('tiles')", "stepX(0.5)", "tileY(0) + occupationBox(occupations[0]).top - tileY(0) + 5")
    assert page.text("#details h3").startswith("DMA task 0")

    page.click(
        "[...document.querySelectorAll('.bar > div')].find((box) => box.textContent === '.text.KernelText')"
    )
    start = next(s.offset for s in BlobFile(raw).elf.sections if s.name == ".text.KernelText")
    assert page.text("#hex-rows .chosen") == f"{raw[start]:02x}"
    page.click(f"document.querySelector('[data-at=\"{start + 7}\"]')")
    click_link(page, "#details", "activation_abs +0x7")
    assert page.text("#listing .chosen").startswith("0006")
    click_link(page, "#listing", ".L005a")
    assert page.text("#listing .chosen").strip() == ".L005a:"
    click_link(page, "#listing", "005a")
    assert page.text("#details h3") == f"byte {start + 0x5A:#x}"


@pytest.mark.parametrize("path", [BLOBS["mlp"], LATER["5010"]], ids=["3720", "5010"])
def test_the_time_axis_follows_the_estimate(show, run, tmp_path, path):
    page = show(path)
    assert "too low" in page.text("#time")
    assert run("view", path, "--profile", "-o", tmp_path / "timed.html")[0] == 0
    page.open(tmp_path / "timed.html")
    estimate = blobkit.open(path).estimate()
    assert page.text("#time-total").startswith(f"{estimate.total_us:,.1f} us = launch")
    assert "too low" not in page.text("#time") and page.evaluate(f"{PAINTED}(byId('engines'))") > 4

    task, slot = max(slots_of(estimate).items(), key=lambda item: item[1].end - item[1].start)
    lane = f"timeLanes.indexOf({slot.lane!r})"
    page.click("byId('engines')", f"timeX({(slot.start + slot.end) / 2})", f"laneY({lane}) + LANE / 2")
    assert page.text("#details h3") == str(task)
    assert f"{slot.end - slot.start:,.1f} us, from" in page.text("#details")
    page.click("byId('time-zoom')", "box.width - 4")
    assert page.evaluate(f"timeShown.length < 11 && timeX({slot.start}) >= GUTTER - 1")
    click_link(page, "#node-times", "(group 0")
    assert page.text("#details h3").startswith("invocation")


def test_the_errors_that_debug_found_are_plotted(show, cli, offline, tmp_path):  # noqa: F811
    model = norm(tmp_path / "m.onnx", 1000)
    np.save(tmp_path / "x.npy", X)
    code, report, _ = cli("debug", model, "--input", tmp_path / "x.npy", "--backend", "emulator", "--json")
    assert code == 1
    (tmp_path / "debug.json").write_text(json.dumps(report), encoding="utf-16")  # as PowerShell redirects
    blobkit.compile_model(model).save(tmp_path / "m.blob")
    page = show(tmp_path / "m.blob")
    assert page.evaluate("!byId('errors')")
    options = ("--errors", tmp_path / "debug.json", "--model", model, "-o", tmp_path / "plot.html")
    assert cli("view", tmp_path / "m.blob", *options)[0] == 0
    page.open(tmp_path / "plot.html")
    assert "The first wrong layer is square: FP16 overflow." in page.text("#errors")
    nodes = [layer["node"] for layer in report["layers"]]
    page.click("byId('error-plot')", f"layerX({nodes.index('square')})", "50")
    assert page.text("#details h3") == "square" and "not finite" in page.text("#details")
    at_the_top = f"""[...byId('error-plot').getContext('2d')
        .getImageData(layerX({nodes.index("square")}), PLOT_MARGIN, 1, 1).data]"""
    assert page.evaluate(at_the_top) == [0xE0, 0x8A, 0x1E, 255]  # the dot of its own error
    page.click("byId('error-plot')", f"layerX({nodes.index('act')})", "50")
    click_link(page, "#details", "in time")
    assert page.text("#details h3").startswith("invocation") and "nodeact" in "".join(
        page.text("#details").split()
    )


@pytest.mark.parametrize("text", ["", "[]", '{"schema": "blobkit.debug.v1"}', '{"schema": "other"}'])
def test_errors_from_another_kind_of_file_are_refused(cli, tmp_path, text):
    (tmp_path / "bad.json").write_text(text)
    code, _, err = cli("view", samples.ABS_F16, "--errors", tmp_path / "bad.json", "-o", tmp_path / "p.html")
    assert code == 2 and "bad.json: this is not a report of `debug`" in err


def test_names_stay_text(show):
    raw = with_names(HOSTILE, HOSTILE)
    page = show(raw)
    page.evaluate(f"chooseByte({raw.index(HOSTILE.encode())})")
    for place in ("#summary", "#details", "#hex-section", "#headline"):
        assert MARKUP + r"\x1b[2J" in page.evaluate(f"document.querySelector('{place}').textContent")
    assert page.evaluate("[document.images.length, document.scripts.length]") == [0, 2]


def test_an_unknown_chip_has_a_page(show):
    page = show(LATER["5010"].read_bytes().replace(b"npu=5010", b"npu=7777"))
    assert "NPU7777" in page.text("#summary")
    assert "could not be read" in page.text("#schedule")
    assert "ELF header" in page.text("#hex-rows")


def test_minilm_gives_a_small_page(show, offline, tmp_path):  # noqa: F811
    model = Path(os.environ.get("BLOBKIT_TEST_MINILM", "missing"))
    if not model.is_file():
        missing("MiniLM (set BLOBKIT_TEST_MINILM)")
    shapes = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), (1, 128))
    page = show(compile_graph(read_model(model, shapes), "3720"))
    assert (tmp_path / "page.html").stat().st_size < 5 << 20
    assert page.evaluate("document.querySelectorAll('*').length") < 50_000
    page.click("byId('zoom')", "box.width - 4")
    click_link(page, "#summary", "8")
    assert "activation_gelu" in page.text("#details")
    assert page.evaluate("shown.count < 30 && shown.first <= chosen.task.step")


def test_the_command_writes_the_page_and_spares_its_input(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.blob").write_bytes(samples.ABS_F16.read_bytes())
    assert run("view", "m.blob")[0] == 0
    assert Path("m.blob.html").read_text(encoding="utf-8").startswith("<!doctype html>")
    assert [run("view", name, "-o", "m.blob")[0] for name in ("m.blob", "m.blob#0")] == [2, 2]


def test_a_tensor_occupies_cmx_from_its_write_to_its_last_read():
    schedule = BlobFile(samples.ABS_F16.read_bytes()).schedule
    boxes = [box for box in occupations(schedule, lay_out(schedule)) if box.tile == 0]
    assert [(box.writer.engine, box.first, box.last) for box in boxes] == [
        ("DMA", 0, 2),
        ("ACT", 1, 3),
        ("ACT", 2, 3),
    ]
