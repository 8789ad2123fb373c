"""The report of a run, which is a stored format."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from blobkit._base.errors import DamagedError, InputError, UnknownFormatError, UnsupportedError
from blobkit._base.files import StrPath, decode_source, read_bytes, write_atomic
from blobkit.probes.example import JSON_ERRORS, Example
from blobkit.probes.results import STATUSES, Point, Result, worst_points

SCHEMA = "blobkit.probe.v1"
MAX_FILE_BYTES = 256 << 20
# The folders of an absolute path, which may hold spaces. Its last part stays.
_FOLDERS = re.compile(
    r"(?<![\w./)\]#-])(?:[A-Za-z]:[\\/]+|~?/+|\\\\)(?:[^\s\\/:\"',;()][^\n\\/:\"',;]*[\\/]+)+"
)


@dataclass(frozen=True)
class Counterexample:
    result: Result
    inputs: tuple[str, ...]  # in words
    example: Example | None = field(default=None, compare=False)  # not stored: a reproducer holds it


@dataclass(frozen=True)
class Report:
    """True when no case failed."""

    kind: str  # "campaign", "exhaustive", "replay" or "suite"
    subject: Mapping[str, Any]
    environments: tuple[Mapping[str, Any], ...]  # several if machines that differ have been merged
    seeds: tuple[int, ...]
    planned: int  # a run that stopped early has fewer cases
    seconds: float
    cases: tuple[Result, ...] = field(repr=False)
    errors: Mapping[str, tuple[Point, ...]] = field(repr=False)  # by signature; in the suite, by case
    counterexamples: tuple[Counterexample, ...] = ()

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

    @property
    def failures(self) -> tuple[Result, ...]:
        return tuple(case for case in self.cases if case.is_failure)

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(case.status for case in self.cases)
        return {status: counts[status] for status in STATUSES if counts[status]}

    @property
    def backend(self) -> str:
        """What ran the cases: "emulator", or "npu" if any of them reached a device."""
        return "npu" if any(case.backend == "npu" for case in self.cases) else "emulator"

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
        from blobkit.probes.reports.summary import markdown

        return markdown(self)

    def to_html(self) -> str:
        """One page that needs nothing else."""
        from blobkit.probes.reports.page import render

        return render(self)

    def save(self, path: StrPath) -> None:
        """As Markdown if the name ends in .md, as a page if in .html, and otherwise as JSON."""
        save_as(path, self)


class _Document(Protocol):
    def to_json(self) -> dict[str, Any]: ...
    def to_markdown(self) -> str: ...
    def to_html(self) -> str: ...


def save_as(path: StrPath, document: _Document) -> None:
    makers = {".md": document.to_markdown, ".html": document.to_html, ".htm": document.to_html}
    make = makers.get(Path(path).suffix.lower(), lambda: _one_case_a_line(document.to_json()))
    write_atomic(path, make().encode(errors="backslashreplace"))


def _stored(result: Result) -> Result:
    """As it reads back from a file."""
    return Result.from_json(without_paths(replace(result, points=()).to_json()))


def without_paths(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: without_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_paths, value))
    if not isinstance(value, str):
        return value
    return _FOLDERS.sub("", value) if "/" in value or "\\" in value else value


def _one_case_a_line(fields: Mapping[str, Any]) -> str:
    def spread(value: Any) -> str:
        if value and isinstance(value, dict):
            return (
                "{\n"
                + ",\n".join(f"    {json.dumps(k)}: {json.dumps(v)}" for k, v in value.items())
                + "\n  }"
            )
        if value and isinstance(value, list) and isinstance(value[0], dict):
            return "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'  "{key}": {spread(value)}' for key, value in fields.items()) + "\n}\n"


def _merged_errors(series: Iterable[tuple[str, Sequence[Point]]]) -> dict[str, tuple[Point, ...]]:
    gathered: dict[str, list[Point]] = {}
    for name, points in series:
        gathered.setdefault(name, []).extend(points)
    return {name: worst_points(points) for name, points in gathered.items() if points}


def read_stored(path: StrPath, schema: str, what: str) -> dict[str, Any]:
    """The object in one of blobkit's JSON files, which must have this schema."""
    try:
        fields = json.loads(decode_source(read_bytes(path, MAX_FILE_BYTES), path))
    except (json.JSONDecodeError, RecursionError):
        fields = None
    found = str(fields.get("schema")) if isinstance(fields, dict) else ""
    if found != schema and found.startswith(schema.rpartition(".")[0] + ".v"):
        raise UnsupportedError(f"this {what} is of a later version ({found})", "Update blobkit.", file=path)
    if found != schema:
        advice = f"Give the JSON {what} that `blobkit probe` wrote, whole."
        raise UnknownFormatError(f"this is not a {what}", advice, file=path)
    return dict(fields)


def load_report(path: StrPath) -> Report:
    fields = read_stored(path, SCHEMA, "report")
    try:
        return Report.from_json(fields)
    except JSON_ERRORS as error:
        advice = "Get the file again, as `blobkit probe` wrote it."
        raise DamagedError(
            f"the report is damaged ({type(error).__name__}: {error})", advice, file=path
        ) from None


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
        tuple({one.inputs: one for part in parts for one in part.counterexamples}.values()),
    )
