"""What a report says, in sentences and tables, for the terminal, Markdown and the page alike."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from blobkit.probes.reports.record import RunRecord
from blobkit.probes.results import STATUSES, Result
from blobkit.probes.tables import Table, plain

MOST_ROWS = 40
_PARTIES = {
    "kernel": "the kernel's logic",
    "toolchain": "the toolchain",
    "device": "the device",
    "emulator": "the emulator",
    "intel": "Intel's compiler or kernels",
    "openvino": "OpenVINO's reading of the model",
    "precision": "the limits of FP16",
    "undecided": "Intel's stack or the emulator",
}


def title(report: RunRecord) -> str:
    if report.kind == "suite":
        return "blobkit's hardware suite"
    if report.kind == "models":
        model = report.subject.get("model")
        drawn = f"The layers of {model}" if model else "Graphs of stock operations"
        return f"{drawn} against {report.subject.get('against')}"
    return f"{report.subject.get('kernel')} against {report.subject.get('against')}"


def verdict(report: RunRecord) -> str:
    return "PASS" if report.passed else "FAIL"


def tally(report: RunRecord) -> str:
    noun = {"suite": "check", "models": "graph"}.get(report.kind, "example")
    done = len(report.cases)
    counts = ", ".join(f"{n:,} {status}" for status, n in report.counts.items())
    share = f"{done:,}" if done == report.planned else f"{done:,} of {report.planned:,}"
    seeds = f" (seed {', '.join(map(str, report.seeds))})" if report.seeds else ""
    if report.kind == "exhaustive":
        inputs = sum(math.prod(shape) for case in report.cases for shape in case.shapes[:1])
        seeds = f" ({inputs:,} inputs)"
    if report.planned != 1:
        noun += "s"
    done_in = f"{share} {noun} in {report.seconds:.1f} s"
    return f"{done_in}{seeds}: {counts or 'none ran'}"


def what_ran(report: RunRecord) -> str:
    backends = Counter(case.backend for case in report.cases if case.backend)
    ran = (
        ", ".join(f"{name} ({n:,})" for name, n in backends.items()) if len(backends) > 1 else report.backend
    )
    tools = dict.fromkeys(
        f"NPU{one.get('chip')}, compiler {one.get('compiler')}" for one in report.environments
    )
    return f"Ran on: {ran} ({'; '.join(tools)})"


def largest_error(report: RunRecord) -> str | None:
    measured = [case for case in report.cases if case.status == "passed" and case.max_abs_error is not None]
    if report.kind in ("suite", "models") or not measured:
        return None
    absolute = max(c.max_abs_error or 0 for c in measured)
    ulps = max(c.max_ulp_error or 0 for c in measured)
    return f"Largest error among those that passed: {absolute:.3g} absolute, {ulps:.3g} ULP"


def overview(report: RunRecord) -> list[str]:
    return [line for line in (tally(report), largest_error(report), what_ran(report)) if line]


def blame(result: Result) -> str:
    return _PARTIES.get(result.blame or "", result.blame or "nobody yet")


def caption(report: RunRecord, result: Result) -> str:
    """Of a counterexample."""
    if not result.finding:
        return f"Counterexample, blamed on {blame(result)}"
    count = sum(case.finding == result.finding for case in report.cases)
    whose = "a limit of blobkit's emulator" if result.symptom == "gap" else f"blamed on {blame(result)}"
    return f"{result.finding} ({count:,} {'graph' if count == 1 else 'graphs'}), {whose}"


def shapes(result: Result) -> str:
    return " ".join(str(list(shape)) for shape in result.shapes)


def capped(
    title: str, headings: Sequence[str], rows: Sequence[Sequence[object]], most: int | None
) -> list[Table]:
    """No table if there are no rows."""
    if not rows:
        return []
    left = len(rows[most:]) if most else 0
    note = f"{left:,} more are in the JSON." if left else ""
    return [Table(title, headings, rows[:most], note)]


def findings(report: RunRecord, most: int | None = MOST_ROWS) -> list[Table]:
    if report.kind == "models":
        return _graph_findings(report, most)

    def rows(results: Iterable[Result]) -> list[list[object]]:
        return [[r.id, r.status, r.blame or "", f"{r.signature} {shapes(r)}", r.detail] for r in results]

    headings = ("Case", "Status", "Blame", "Operands", "What happened")
    deviations: dict[str, list[str]] = {}
    for case in (case for case in report.cases if case.status == "deviates"):
        deviations.setdefault(case.detail.rpartition("; ")[2], []).append(case.id.removeprefix("stock/"))
    skips = Counter(case.detail for case in report.cases if case.status == "skipped")
    warned = [case for case in report.cases if case.warning]
    timed = [[c.id, c.detail] for c in report.cases if c.id.startswith("time/") and c.status == "recorded"]
    is_told = len(report.failures) <= len(report.counterexamples)
    return [
        *([_groups(report)] if report.kind == "suite" else []),
        *capped("Failures", headings, [] if is_told else rows(report.failures), most),
        *capped(
            "Where Intel's kernels differ from NumPy",
            ("Why", "Cases"),
            [[why, " ".join(names)] for why, names in deviations.items()],
            most,
        ),
        *capped("Times", ("Blob", "One inference"), timed, most),
        *capped("Skipped", ("Cases", "Why"), [[n, why] for why, n in skips.most_common()], most),
        *capped(
            "Warnings", ("Cases", "The first"), [[len(warned), case.warning] for case in warned[:1]], most
        ),
    ]


def _graph_findings(report: RunRecord, most: int | None) -> list[Table]:
    counts = Counter(case.finding for case in report.cases)
    found = sorted((one.result for one in report.counterexamples), key=lambda one: -counts[one.finding])
    rows = [
        [one.finding, counts[one.finding], one.symptom, one.blame, one.known_fault or "", one.signature]
        for one in found
    ]
    apart = [[one.id, one.status, one.signature, one.detail] for one in report.failures if not one.finding]
    tables = [
        *capped("Findings", ("Name", "Graphs", "Symptom", "Blame", "Known as", "Smallest"), rows, most),
        *capped("Other failures", ("Case", "Status", "Graph", "What happened"), apart, most),
    ]
    for status in ("refused", "skipped"):
        reasons = Counter(one.detail for one in report.cases if one.status == status and not one.finding)
        rows = [[count, why] for why, count in reasons.most_common()]
        tables += capped(status.capitalize(), ("Graphs", "Why"), rows, most)
    return tables


def operators(report: RunRecord) -> list[Table]:
    """How the graphs that hold each operator ended."""
    if report.kind != "models":
        return []
    held = ((set(case.signature.partition(": ")[2].split()), case.status) for case in report.cases)
    counts = Counter((name, status) for names, status in held for name in names)
    statuses = list(report.counts)
    names = sorted({name for name, _ in counts})
    rows = [[name, *(counts[name, status] for status in statuses)] for name in names]
    return capped("Graphs by operator", ("Operator", *map(str.capitalize, statuses)), rows, None)


def _groups(report: RunRecord) -> Table:
    counts = Counter((case.id.partition("/")[0], case.status) for case in report.cases)
    statuses = [status for status in STATUSES if status in report.counts]
    groups = dict.fromkeys(group for group, _ in counts)
    rows = [[group, *(counts[group, status] for status in statuses)] for group in groups]
    note = "Recorded: it is a time, or only a device can judge it." if "recorded" in statuses else ""
    return Table("Checks", ("Group", *(status.capitalize() for status in statuses)), rows, note)


def settings(report: RunRecord) -> list[Table]:
    keys = dict.fromkeys(key for environment in report.environments for key in environment)
    versions = [
        [key, ", ".join(dict.fromkeys(str(one.get(key)) for one in report.environments))] for key in keys
    ]
    given = [[key, spelled(value)] for key, value in report.subject.items() if value not in (None, [], {})]
    return [Table("Settings", ("Setting", "Value"), given), Table("Versions", ("Part", "Version"), versions)]


def spelled(value: Any) -> str:
    if isinstance(value, Mapping):
        return " ".join(f"{key}={item}" for key, item in value.items())
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def markdown(report: RunRecord) -> str:
    parts = [
        f"# {verdict(report)}: {plain(title(report))}",
        "\n".join(f"- {plain(line)}" for line in overview(report)),
    ]
    for one in report.counterexamples:
        parts.append(f"## {plain(caption(report, one.result))}")
        parts.append("\n".join(f"- {plain(line)}" for line in (*one.inputs, one.result.detail)))
    parts += [table.to_markdown() for table in (*findings(report), *operators(report), *settings(report))]
    return "\n\n".join(parts) + "\n"
