"""The report of a run, which is a stored format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from blobkit._base.errors import InputError
from blobkit._base.files import StrPath
from blobkit._base.jobs import job
from blobkit.probes.reports.files import read_stored, refusing_damage, save_as
from blobkit.probes.reports.page import render
from blobkit.probes.reports.record import Counterexample, RunRecord
from blobkit.probes.reports.summary import markdown
from blobkit.probes.results import Point, Result, worst_points

SCHEMA = "blobkit.probe.v1"
# The folders of an absolute path, which may hold spaces. Its last part stays.
_FOLDERS = re.compile(
    r"(?<![\w./)\]#-])(?:[A-Za-z]:[\\/]+|~?/+|\\\\)(?:[^\s\\/:\"',;()][^\n\\/:\"',;]*[\\/]+)+"
)


@dataclass(frozen=True)
class Report(RunRecord):
    """True when no case failed."""

    @classmethod
    def of(
        cls,
        kind: str,
        subject: Mapping[str, Any],
        environment: Mapping[str, Any],
        results: Sequence[Result],
        planned: int,
        seconds: float,
        seeds: Sequence[int] = (),
        counterexamples: Sequence[Counterexample] = (),
    ) -> Report:
        series = ((result.id if kind == "suite" else result.signature, result.points) for result in results)
        return cls(
            kind,
            without_paths(subject),
            (without_paths(environment),),
            tuple(seeds),
            planned,
            round(seconds, 2),
            tuple(map(_stored, results)),
            _merged_errors(series),
            tuple(replace(one, result=_stored(one.result)) for one in counterexamples),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "kind": self.kind,
            "passed": self.passed,
            "backend": self.backend,
            "counts": self.counts,
            "planned": self.planned,
            "seeds": list(self.seeds),
            "seconds": self.seconds,
            "subject": dict(self.subject),
            "environments": list(map(dict, self.environments)),
            "counterexamples": [
                {**one.result.to_json(), "inputs": list(one.inputs)} for one in self.counterexamples
            ],
            "cases": [case.to_json() for case in self.cases],
            "errors": {name: [point.to_json() for point in points] for name, points in self.errors.items()},
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Report:
        return cls(
            str(fields["kind"]),
            dict(fields["subject"]),
            tuple(map(dict, fields["environments"])),
            tuple(map(int, fields["seeds"])),
            int(fields["planned"]),
            float(fields["seconds"]),
            tuple(map(Result.from_json, fields["cases"])),
            {name: tuple(map(Point.from_json, points)) for name, points in fields["errors"].items()},
            tuple(
                Counterexample(Result.from_json(one), tuple(map(str, one["inputs"])))
                for one in fields["counterexamples"]
            ),
        )

    def to_markdown(self) -> str:
        """To paste into a bug report."""
        return markdown(self)

    def to_html(self) -> str:
        """One page that needs nothing else."""
        return render(self)

    @job
    def save(self, path: StrPath) -> None:
        """As Markdown if the name ends in .md, as a page if in .html, and otherwise as JSON."""
        save_as(path, self)


def _stored(result: Result) -> Result:
    """As it reads back from a file."""
    return Result.from_json(without_paths(replace(result, points=(), recipe=None).to_json()))


def without_paths(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: without_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_paths, value))
    if not isinstance(value, str):
        return value
    return _FOLDERS.sub("", value) if "/" in value or "\\" in value else value


def _merged_errors(series: Iterable[tuple[str, Sequence[Point]]]) -> dict[str, tuple[Point, ...]]:
    gathered: dict[str, list[Point]] = {}
    for name, points in series:
        gathered.setdefault(name, []).extend(points)
    return {name: worst_points(points) for name, points in gathered.items() if points}


def load_report(path: StrPath) -> Report:
    fields = read_stored(path, SCHEMA, "report")
    with refusing_damage(path, "report"):
        return Report.from_json(fields)


def merge_reports(reports: Iterable[Report]) -> Report:
    """One report from the shards or the seeds of one subject. Of two runs of a case, the worse is kept."""
    parts = list(reports)
    if not parts:
        raise InputError("there is no report to merge", "Give one or more.")
    first = parts[0]
    for other in parts:
        ours, theirs = ({"kind": one.kind, **one.subject} for one in (first, other))
        if differing := [key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key)]:
            raise InputError(
                f"the reports differ in their {differing[0]}", "Merge runs of one subject, or use --compare."
            )
    cases: dict[str, Result] = {}
    for case in (case for part in parts for case in part.cases):
        cases[case.id] = max(
            cases.get(case.id, case), case, key=lambda one: (one.is_failure, one.status != "skipped")
        )
    environments = [environment for part in parts for environment in part.environments]
    repeats = sum(len(part.cases) for part in parts) - len(cases)
    return Report(
        first.kind,
        first.subject,
        tuple(one for at, one in enumerate(environments) if one not in environments[:at]),
        tuple(dict.fromkeys(seed for part in parts for seed in part.seeds)),
        sum(part.planned for part in parts) - repeats,
        round(sum(part.seconds for part in parts), 2),
        tuple(cases.values()),
        _merged_errors(series for part in parts for series in part.errors.items()),
        tuple(
            {one.result.finding or one.inputs: one for part in parts for one in part.counterexamples}.values()
        ),
    )
