"""Two reports side by side, as before and after a driver update."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from blobkit._base.errors import InputError
from blobkit._base.files import StrPath
from blobkit.probes.reports import page, summary
from blobkit.probes.reports.files import save_as
from blobkit.probes.reports.report import Report
from blobkit.probes.results import Result
from blobkit.probes.tables import Table, plain

SCHEMA = "blobkit.probe-comparison.v1"


class Change(NamedTuple):
    before: Result
    after: Result


@dataclass(frozen=True)
class ReportComparison:
    """True when no case that used not to fail now does."""

    differences: Mapping[str, tuple[str, str]]  # in versions and settings
    regressions: Sequence[Change]
    fixes: Sequence[Change]
    changes: Sequence[Change]  # another status, or other bits in the outputs, that is neither
    unchanged: int
    only_before: int
    only_after: int

    @property
    def passed(self) -> bool:
        return not self.regressions

    def __bool__(self) -> bool:
        return self.passed

    @property
    def tally(self) -> str:
        counts = {
            "newly failing": len(self.regressions),
            "fixed": len(self.fixes),
            "otherwise changed": len(self.changes),
            "unchanged": self.unchanged,
            "only before": self.only_before,
            "only after": self.only_after,
        }
        return ", ".join(f"{n:,} {what}" for at, (what, n) in enumerate(counts.items()) if n or not at)

    def tables(self, most: int | None = summary.MOST_ROWS) -> list[Table]:
        rows = [[key, *values] for key, values in self.differences.items()]
        tables = summary.capped("Versions and settings that differ", ("", "Before", "After"), rows, None)
        for title, changes in (
            ("Newly failing", self.regressions),
            ("Fixed", self.fixes),
            ("Otherwise changed", self.changes),
        ):
            rows = [
                [new.id, _state(old), _state(new), new.detail or old.detail or "the outputs' bits differ"]
                for old, new in changes
            ]
            tables += summary.capped(title, ("Case", "Before", "After", "What happened"), rows, most)
        return tables

    def to_json(self) -> dict[str, Any]:
        listed = {"regressions": self.regressions, "fixes": self.fixes, "changes": self.changes}
        return {
            "schema": SCHEMA,
            "passed": self.passed,
            "differences": {key: list(values) for key, values in self.differences.items()},
            **{
                name: [{"before": a.to_json(), "after": b.to_json()} for a, b in pairs]
                for name, pairs in listed.items()
            },
            "unchanged": self.unchanged,
            "only_before": self.only_before,
            "only_after": self.only_after,
        }

    def to_markdown(self) -> str:
        tables = (table.to_markdown() for table in self.tables())
        return "\n\n".join(["# Two reports compared", plain(self.tally), *tables]) + "\n"

    def to_html(self) -> str:
        return page.render_tables(
            self.passed, "Two reports compared", self.tally, self.tables(page.MOST_ROWS)
        )

    def save(self, path: StrPath) -> None:
        """In the format that the name's ending says, as for a report."""
        save_as(path, self)


def _state(result: Result) -> str:
    error = f", error {result.max_abs_error:.3g}" if result.max_abs_error else ""
    return f"{result.status} on the {result.backend}{error}" if result.backend else result.status


def compare_reports(before: Report, after: Report) -> ReportComparison:
    old, new = ({case.id: case for case in report.cases} for report in (before, after))
    pairs = [Change(old[name], case) for name, case in new.items() if name in old]
    if not pairs:
        raise InputError(
            "the reports have no case in common",
            "Compare two runs of the suite, or two campaigns with one seed.",
        )
    regressions = list[Change]()
    fixes = list[Change]()
    changes = list[Change]()
    for pair in pairs:
        if pair.after.is_failure and not pair.before.is_failure:
            regressions.append(pair)
        elif pair.before.is_failure and not pair.after.is_failure and pair.after.status != "skipped":
            fixes.append(pair)
        elif len({(one.status, one.digest) for one in pair}) > 1:
            changes.append(pair)
    ours, theirs = (
        {str(k): str(v) for table in summary.settings(one) for k, v in table.rows} for one in (before, after)
    )
    differences = {
        k: (ours.get(k, ""), theirs.get(k, "")) for k in {**ours, **theirs} if ours.get(k) != theirs.get(k)
    }
    unchanged = len(pairs) - len(regressions) - len(fixes) - len(changes)
    return ReportComparison(
        differences, regressions, fixes, changes, unchanged, len(old) - len(pairs), len(new) - len(pairs)
    )
