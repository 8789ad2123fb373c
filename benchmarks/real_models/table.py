"""The results as Markdown."""

import json
import re
from statistics import median

from benchmarks.real_models.catalogue import CHIPS, FORMS, MODELS, Row
from benchmarks.real_models.causes import cause_of
from blobkit._base.files import write_atomic

MAX_TIME_RATIO = 50
_NOT_RUN = ["not run", "", ""]
_GENERATED = re.compile(r"(?<=<!-- measured -->\n).*(?=<!-- end -->)", re.DOTALL)


def matches(row, result):
    return result.get("cosine", 0) >= (0.999 if row.form == "fp16" else 0.99)


def time_ratio(result):
    return result["seconds"] / result["cpu_seconds"]


def is_quick(result):
    return time_ratio(result) <= MAX_TIME_RATIO


def is_small(result):
    return result["peak_bytes"] <= 3 * result["blob_bytes"] + 500e6


def is_within_targets(row, result):
    return matches(row, result) and is_quick(result) and is_small(result)


def describe(result):
    if "error" in result:
        return result["error"]
    return (
        f"cosine {result['cosine']:.5f}, {result['seconds']:.2f} s "
        f"({result['first_seconds']:.2f} s at first), {time_ratio(result):.0f} times the CPU's, "
        f"{result['peak_bytes'] / 1e6:.0f} MB"
    )


def _cells(row, result):
    if "error" in result:
        return ["**not compiled**" if result["stopped"] == "compile" else "**stopped**", "", ""]
    figures = (
        (f"{result['cosine']:.5f}", matches(row, result)),
        (f"{time_ratio(result):.0f}", is_quick(result)),
        (f"{result['peak_bytes'] / 1e6:.0f}", is_small(result)),
    )
    return [text if is_met else f"**{text}**" for text, is_met in figures]


def _is_missed(cell):
    return cell.startswith("**")


def _summary(cases):
    ran = [cells for cells in cases.values() if cells[1]]
    unmeasured = sum(cells == _NOT_RUN for cells in cases.values())
    text = f"Of {len(cases)} cases, {len(ran)} ran to the end."
    if unmeasured:
        text += f" {unmeasured} were not tried."
    if not ran:
        return text
    matching, quick, small = (
        sum(not _is_missed(cell) for cell in column) for column in zip(*ran, strict=True)
    )
    typical = median(float(cells[1].strip("*")) for cells in ran)
    return (
        f"{text} Of those, {matching} match the CPU, {quick} are within the time and {small} within the "
        f"memory.\nThe median time is {typical:.0f} times the CPU's."
    )


def _result(row):
    return json.loads(row.result.read_text()) if row.result.exists() else None


def _notes(cases):
    """One for each cause, with the cases that it explains."""
    explained = {}
    for row in (row for row, cells in cases.items() if _is_missed(cells[0])):
        cause = cause_of(row) or (_result(row) or {}).get("error") or "The layer and the cause are not known."
        title = f"{MODELS[row.model].title}, {FORMS[row.form]}"
        explained.setdefault(cause, {}).setdefault(title, []).append(row.chip)
    for cause, titles in explained.items():
        named = "; ".join(f"{title} ({', '.join(chips)})" for title, chips in titles.items())
        yield f"- **{named}.** {cause}"


def _rows_of(page):
    """From a model's title and form to the CPU's time and the cells of each chip."""
    rows = {}
    for line in _GENERATED.search(page.read_text("utf-8"))[0].splitlines():
        if line.startswith("| "):
            title, form, cpu, *cells = (cell.strip() for cell in line.split("|")[1:-1])
            rows[title, form] = cpu, {chip: cells[3 * at :][:3] for at, chip in enumerate(CHIPS)}
    return rows


def table(folder, page=None):
    """A case that the folder lacks keeps the figures that it has on `page`."""
    headings = [heading for chip in CHIPS for heading in (f"NPU{chip}: cosine", "time", "MB")]
    lines = [
        f"| Model | Form | CPU, ms | {' | '.join(headings)} |",
        "|---|---|" + "--:|" * (1 + len(headings)),
    ]
    standing = _rows_of(page) if page else {}
    cases = {}
    for name, model in MODELS.items():
        for form in model.forms:
            cpu, kept = standing.get((model.title, FORMS[form]), ("", {}))
            cells = []
            for row in (Row(folder, name, form, chip) for chip in CHIPS):
                if result := _result(row):
                    cpu = f"{result['cpu_seconds'] * 1e3:.0f}"
                cases[row] = _cells(row, result) if result else kept.get(row.chip, _NOT_RUN)
                cells += cases[row]
            lines.append(f"| {' | '.join([model.title, FORMS[form], cpu, *cells])} |")
    return "\n".join([_summary(cases), "", *lines, "", *_notes(cases)]) + "\n"


def write_page(page, text):
    write_atomic(page, _GENERATED.sub(lambda _: text, page.read_text("utf-8")).encode())
