import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from blobkit import DamagedError, InputError, UnknownFormatError, UnsupportedError, probes
from blobkit.probes.reports.report import without_paths
from tests.probes.support import SAMPLE_REPORT


@pytest.fixture
def report():
    return probes.load_report(SAMPLE_REPORT)


def test_a_version_1_report_opens_and_saves_unchanged(report, tmp_path):
    assert (report.kind, report.seeds, report.passed, len(report.cases)) == ("campaign", (1,), False, 25)
    assert report.counterexamples[0].inputs == ("input 0: f16[1] = nan",)
    report.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(SAMPLE_REPORT.read_text())


def test_a_report_opens_as_any_editor_saves_it(report, tmp_path):
    (path := tmp_path / "né w.json").write_bytes(
        SAMPLE_REPORT.read_text().replace("\n", "\r\n").encode("utf-16")
    )
    assert probes.load_report(path).cases == report.cases


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda text: text[:900], UnknownFormatError),
        (lambda text: "[]", UnknownFormatError),
        (lambda text: text.replace("probe.v1", "probe.v2"), UnsupportedError),
        (lambda text: text.replace('"status": "passed"', '"status": "fine"'), DamagedError),
        (lambda text: text.replace('"shapes": [[1]]', '"shapes": [[0]]'), DamagedError),
        (lambda text: text.replace('"cases"', '"boxes"'), DamagedError),
    ],
)
def test_a_bad_report_is_refused_by_name(tmp_path, change, error):
    (path := tmp_path / "bad.json").write_text(change(SAMPLE_REPORT.read_text()))
    with pytest.raises(error, match=r"bad\.json"):
        probes.load_report(path)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("in f, /home/ann lee/npu/k.h:12; so", "in f, k.h:12; so"),
        (r'TABLE="C:\Users\Ann Lee\t.inc"', 'TABLE="t.inc"'),
        (r"cannot load \\host\ann\ze.dll", "cannot load ze.dll"),
        ("stock/Abs/f16", "stock/Abs/f16"),
        ("instruction/IAU.ADD:i,i,#/edges", "instruction/IAU.ADD:i,i,#/edges"),
        ("instruction/SAU.MUL.F32:i,i,#/edges/x", "instruction/SAU.MUL.F32:i,i,#/edges/x"),
        ("HALF=a / b / c", "HALF=a / b / c"),
    ],
)
def test_folders_are_dropped(text, kept):
    assert without_paths(text) == kept


def test_text_stays_text(report):
    hostile = "<script>x</script>|[a](b)\x1b[2J"
    case = replace(report.failures[0], detail=hostile, id=hostile, signature=hostile, blame=hostile)
    found = probes.Counterexample(case, (hostile,))
    bad = replace(
        report,
        subject={"kernel": hostile},
        cases=(case, case),
        counterexamples=(found,),
        errors={hostile: report.errors["f16:f16"]},
    )
    for one in (bad, replace(bad, kind="suite")):
        tags = []
        parser = HTMLParser()
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.append((tag, dict(attributes)))
        parser.feed(one.to_html())
        assert {"svg", "table"} <= {tag for tag, _ in tags}
        assert not [tag for tag, attributes in tags if tag == "script" or {"src", "href"} & set(attributes)]
        assert not re.search(r"(?<!\\)<|\]\(|\x1b|>\|", one.to_markdown())


def test_the_page_marks_what_failed(report):
    page = report.to_html()
    assert page.count('<path class="bad"') == 2  # NaN, in each of the two plots
    failed_in_maps = sum(map(int, re.findall(r">\N{MULTIPLICATION SIGN}(\d+)/\d+</td>", page)))
    assert failed_in_maps == 2 * len(report.failures)


def test_a_comparison_tells_regressions_from_fixes_and_drift(report):
    good, drifting, *_ = (case for case in report.cases if case.status == "passed")
    changed = {
        good.id: replace(good, status="lost"),
        drifting.id: replace(drifting, digest="0"),
        report.failures[0].id: replace(report.failures[0], status="passed"),
    }
    environment = {**report.environments[0], "device.driver_version": 2}
    after = replace(
        report, cases=tuple(changed.get(case.id, case) for case in report.cases), environments=(environment,)
    )
    found = probes.compare_reports(report, after)
    assert [[one.after.id for one in kind] for kind in (found.regressions, found.changes, found.fixes)] == [
        [name] for name in changed
    ]
    assert (found.unchanged, found.passed, found.differences) == (
        22,
        False,
        {"device.driver_version": ("", "2")},
    )
    assert good.id in found.to_markdown() and good.id in found.to_html()
    assert probes.compare_reports(report, report).passed


def test_merging_keeps_failures_and_refuses_other_subjects(report):
    cured = replace(report, cases=tuple(replace(case, status="passed") for case in report.cases))
    assert probes.merge_reports([cured, report, cured]).counts == report.counts
    with pytest.raises(InputError, match="differ in their kernel"):
        probes.merge_reports([report, replace(report, subject={**report.subject, "kernel": "other.c"})])
