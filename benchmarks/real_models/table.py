"""The results as Markdown."""

import json
import re
from statistics import median

from benchmarks.real_models.catalogue import CHIPS, FORMS, MODELS, Row
from benchmarks.real_models.causes import cause_of
from blobkit._base.files import write_atomic

MAX_TIME_RATIO = 50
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
    if result is None:
        return ["not run", "", ""]
    if "error" in result:
        return ["**not compiled**" if result["stopped"] == "compile" else "**stopped**", "", ""]
    figures = (
        (f"{result['cosine']:.5f}", matches(row, result)),
        (f"{time_ratio(result):.0f}", is_quick(result)),
        (f"{result['peak_bytes'] / 1e6:.0f}", is_small(result)),
    )
    return [text if is_met else f"**{text}**" for text, is_met in figures]


def _summary(results):
    ran = {row: result for row, result in results.items() if result and "error" not in result}
    unmeasured = sum(result is None for result in results.values())
    text = f"Of {len(results)} cases, {unmeasured} were not run, and {len(ran)} ran to the end."
    if not ran:
        return text
    first_ratios = (result["first_seconds"] / result["cpu_seconds"] for result in ran.values())
    return (
        f"{text} Of those, {sum(map(matches, ran, ran.values()))} match the CPU,\n"
        f"{sum(map(is_quick, ran.values()))} are within the time and {sum(map(is_small, ran.values()))} "
        f"within the memory.\n"
        f"The median time is {median(map(time_ratio, ran.values())):.0f} times the CPU's, and "
        f"{median(first_ratios):.0f} times for a first run."
    )


def _notes(results):
    """One for each cause, with the cases that it explains."""
    cases = {}
    for row, result in results.items():
        if result and not matches(row, result):
            cause = cause_of(row) or result.get("error") or "The layer and the cause are not known."
            title = f"{MODELS[row.model].title}, {FORMS[row.form]}"
            cases.setdefault(cause, {}).setdefault(title, []).append(row.chip)
    for cause, titles in cases.items():
        named = "; ".join(f"{title} ({', '.join(chips)})" for title, chips in titles.items())
        yield f"- **{named}.** {cause}"


def table(folder):
    headings = [heading for chip in CHIPS for heading in (f"NPU{chip}: cosine", "time", "MB")]
    lines = [
        f"| Model | Form | CPU, ms | {' | '.join(headings)} |",
        "|---|---|" + "--:|" * (1 + len(headings)),
    ]
    results = {}
    for name, model in MODELS.items():
        for form in model.forms:
            rows = [Row(folder, name, form, chip) for chip in CHIPS]
            results |= {
                row: json.loads(row.result.read_text()) if row.result.exists() else None for row in rows
            }
            times = [results[row]["cpu_seconds"] for row in rows if results[row]]
            cells = [model.title, FORMS[form], f"{median(times) * 1e3:.0f}" if times else ""]
            cells += [cell for row in rows for cell in _cells(row, results[row])]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([_summary(results), "", *lines, "", *_notes(results)]) + "\n"


def write_page(page, text):
    write_atomic(page, _GENERATED.sub(lambda _: text, page.read_text("utf-8")).encode())
