"""What `blobkit probe` does with its options, in each of its modes."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blobkit._base.cache import cache_folder
from blobkit._base.errors import InputError
from blobkit._base.files import refuse_overwriting
from blobkit._base.progress import log
from blobkit.probes import reproducers
from blobkit.probes.campaign import run_campaign
from blobkit.probes.models.campaign import run_model_campaign
from blobkit.probes.reports import summary
from blobkit.probes.reports.comparison import ReportComparison, compare_reports
from blobkit.probes.reports.files import read_stored
from blobkit.probes.reports.report import Report, load_report, merge_reports
from blobkit.probes.subject import Subject
from blobkit.probes.suite.runner import run_suite
from blobkit.probes.tables import Table

if TYPE_CHECKING:
    from blobkit.probes.discovery import Progress
    from blobkit.probes.example import Example

_MODES = ("models", "suite", "replay", "merge", "compare")
_FILES = {
    "campaign": (
        range(1, 2),
        "Give one kernel: blobkit probe K.c. Or use --models, --suite, --replay, --merge or --compare.",
    ),
    "models": (range(2), "--models takes at most one model."),
    "suite": (range(1), "--suite takes no file."),
    "replay": (range(2), "--replay takes at most one kernel."),
    "merge": (range(1, sys.maxsize), "--merge takes one or more reports."),
    "compare": (range(2, 3), "--compare takes two reports: before, and after."),
}
_ROWS_ON_A_TERMINAL = 12
_FINDINGS_ON_A_TERMINAL = 3
_FINDINGS_FOLDER = "findings"


@dataclass(frozen=True)
class Outcome:
    found: Report | ReportComparison
    reproducer: str | None = None
    findings: str | None = None  # the folder that has a small model for each

    def to_json(self) -> dict[str, Any]:
        files = {"reproducer": self.reproducer, "findings": self.findings}
        return self.found.to_json() | {key: path for key, path in files.items() if path}

    @property
    def heading(self) -> str:
        found = self.found
        if isinstance(found, ReportComparison):
            return "Two reports compared"
        keys = ("dtype", "scope", "domain")
        told = (f"{key} {summary.spelled(found.subject[key])}" for key in keys if key in found.subject)
        parts = [summary.title(found), *told]
        if found.subject.get("broadcast"):
            parts.append("broadcasting")
        return ", ".join(parts)

    @property
    def tables(self) -> list[Table]:
        found = self.found
        return summary.findings(found, _ROWS_ON_A_TERMINAL) if isinstance(found, Report) else found.tables()

    @property
    def lines(self) -> list[str]:
        if isinstance(self.found, ReportComparison):
            return ["", self.found.tally]
        lines = []
        shown = self.found.counterexamples
        for one in shown[:_FINDINGS_ON_A_TERMINAL] if self.found.kind == "models" else shown:
            lines += ["", f"{summary.caption(self.found, one.result)}:"]
            lines += [f"  {line}" for line in (*one.inputs, one.result.detail)]
        if self.reproducer:
            lines.append(f"Run it again: blobkit probe --replay {_quoted(self.reproducer)}")
        if self.findings:
            stem = Path(self.findings, shown[0].result.finding or "")
            chip = self.found.environments[0]["chip"]
            files = f"{_quoted(f'{stem}.onnx')} --input {_quoted(f'{stem}.npz')}"
            lines += [
                "",
                f"Each has its model in {self.findings}. Run one again: blobkit debug {files} --chip {chip}",
            ]
        if lines or self.tables:
            lines.append("")
        return [*lines, *summary.overview(self.found)]


def _quoted(path: str) -> str:
    return path if re.fullmatch(r"[\w./\\:-]+", path) else f'"{path}"'


def run(
    files: Sequence[str],
    reports: Sequence[str],
    given: Mapping[str, Any],
    flags: Mapping[Any, str],
    progress: Progress | None,
) -> Outcome:
    """`given` holds the options that the user wrote, and `flags` says how each is spelled."""
    settings = _converted(given)
    mode = next((mode for mode in _MODES if mode in settings), "campaign")
    source = settings.pop(mode, None)
    accepted = {
        "campaign": {*_keywords(Subject), *_keywords(run_campaign), "reproducer"},
        "models": _keywords(run_model_campaign),
        "suite": _keywords(run_suite),
        "replay": _keywords(Subject) - {"dtype", "inputs"},
    }
    if unused := [name for name in settings if name not in accepted.get(mode, ())]:
        doing = "a kernel's campaign" if mode == "campaign" else flags[mode]
        raise InputError(f"{flags[unused[0]]} does not go with {doing}", "Leave it out.")
    if len(files) not in _FILES[mode][0]:
        raise InputError(f"{len(files)} files were given", _FILES[mode][1])
    reference = re.sub(r":[\w.]+$", "", settings.get("against", ""))
    outputs = [*reports, *(settings[key] for key in ("reproducer", "journal") if key in settings)]
    _check_outputs(outputs, [*files, reference or None, source if mode == "replay" else None])
    if mode == "models":
        folder = settings.setdefault("findings", _FINDINGS_FOLDER)
        report = run_model_campaign(*files, **settings, progress=progress)
        return Outcome(report, findings=folder if report.counterexamples else None)
    if mode == "suite":
        return Outcome(run_suite(**settings, progress=progress))
    if mode == "replay":
        return Outcome(reproducers.replay(source, *files, **settings))
    if mode == "campaign":
        return _campaign(files[0], settings, progress)
    loaded = list(map(load_report, files))
    return Outcome(merge_reports(loaded) if mode == "merge" else compare_reports(*loaded))


def _keywords(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters)


def _converted(given: Mapping[str, Any]) -> dict[str, Any]:
    settings = dict(given)
    if "domain" in settings and "value_range" in settings:
        raise InputError("--range and --domain were both given", "Give one of them.")
    if "domain" in settings or "value_range" in settings:
        settings["domain"] = settings.pop("value_range", None) or list(settings["domain"])
    if "scalars" in settings:
        settings["scalars"] = dict(map(_scalar, settings["scalars"]))
    if "shard" in settings:
        if not (match := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", settings["shard"])):
            raise InputError(f"cannot read {settings['shard']!r} as a shard", "Write K/N, such as 1/4.")
        settings["shard"] = int(match[1]), int(match[2])
    return settings


def _scalar(text: str) -> tuple[str, int | float]:
    name, _, value = text.partition("=")
    for kind in (int, float):
        with suppress(ValueError):
            return name, kind(value)
    raise InputError(f"cannot read {text!r} as a scalar", "Write NAME=3 for an int, or NAME=3.0 for a float.")


def _check_outputs(outputs: Sequence[str], inputs: Sequence[str | None]) -> None:
    """Before a long run, not after it."""
    places = [os.path.realpath(path) for path in outputs]
    for path, place in zip(outputs, places, strict=True):
        refuse_overwriting(path, inputs)
        if places.count(place) > 1:
            raise InputError("two outputs would go to this file", "Give each its own.", file=path)
        if os.path.isdir(place) or not os.access(Path(place).parent / ".", os.W_OK):  # noqa: PTH112
            raise InputError(
                "cannot write a file here", "Check that its folder exists and is writable.", file=path
            )


def _campaign(kernel: str, settings: dict[str, Any], progress: Progress | None) -> Outcome:
    wanted = settings.pop("reproducer", None)
    subject = Subject(kernel, **{k: settings.pop(k) for k in _keywords(Subject) & settings.keys()})
    report = run_campaign(subject, **settings, progress=progress)
    example = next((one.example for one in report.counterexamples), None)
    return Outcome(report, _keep(subject, example, wanted) if example else None)


def _keep(subject: Subject, example: Example, wanted: str | None) -> str | None:
    """In the working folder; or in the cache, if that is read-only or has another file of the name."""
    name = f"{Path(subject.name).stem}.failure.json"
    try:
        if wanted is None and Path(name).exists():
            read_stored(name, reproducers.SCHEMA, "reproducer")
        reproducers.write_reproducer(wanted or name, subject, example)
    except InputError as error:
        log.warning("The reproducer cannot go to %s: %s.", wanted or name, error.cause)
        with suppress(InputError):
            spare = cache_folder("reproducers") / name
            reproducers.write_reproducer(spare, subject, example)
            return str(spare)
        return None
    return wanted or name
