"""Campaigns and single examples as assertions, for any test runner."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from blobkit._base.cache import cache_folder
from blobkit._base.errors import InputError, UnsupportedError
from blobkit._base.files import StrPath
from blobkit.probes.campaign import run_campaign
from blobkit.probes.example import Example
from blobkit.probes.reports import summary
from blobkit.probes.reports.report import Report
from blobkit.probes.reproducers import write_reproducer
from blobkit.probes.results import Result
from blobkit.probes.subject import Subject
from blobkit.probes.trial import bench_of


def assert_kernel(
    kernel: StrPath | bytes, against: Callable[..., Any] | StrPath | None = None, **keywords: Any
) -> Report:
    """Raise AssertionError with a shrunk counterexample, if a campaign finds one.

    The keywords are those of `Subject` and of `run_campaign`.
    """
    __tracebackhide__ = True
    return require_pass(*campaign_of(kernel, against, keywords))


def campaign_of(
    kernel: StrPath | bytes, against: Callable[..., Any] | StrPath | None, keywords: dict[str, Any]
) -> tuple[Subject, Report]:
    of_campaign = inspect.signature(run_campaign).parameters
    subject = Subject(kernel, against, **{k: v for k, v in keywords.items() if k not in of_campaign})
    return subject, run_campaign(subject, **{k: v for k, v in keywords.items() if k in of_campaign})


def require_pass(subject: Subject, report: Report) -> Report:
    __tracebackhide__ = True
    if report.passed:
        return report
    first = report.counterexamples[0]
    lines = [
        _accusation(subject, first.result),
        *first.inputs,
        first.result.detail,
        *summary.overview(report),
    ]
    if first.example:
        with suppress(InputError):  # a read-only cache must not hide the failure
            path = cache_folder("reproducers") / f"{Path(subject.name).stem}-{first.example.digest[:8]}.json"
            write_reproducer(path, subject, first.example)
            lines.append(f'Run it again: blobkit probe --replay "{path}"')
    raise AssertionError("\n  ".join(lines))


def assert_example(subject: Subject, example: Example) -> Result:
    """Raise AssertionError if the kernel fails on this example. For tests under Hypothesis's `given`."""
    __tracebackhide__ = True
    if len(example.inputs) != len(subject.domains):
        advice = "Draw it from `examples(subject)`."
        raise InputError(
            f"the example has {len(example.inputs)} inputs, and the kernel {len(subject.domains)}", advice
        )
    result = bench_of(subject).run(example.digest[:8], example)
    if result.status == "skipped":
        import hypothesis

        if hypothesis.currently_in_test_context():
            hypothesis.reject()
        raise UnsupportedError(
            f"the example cannot be run: {result.detail}", "Try another shape or compiler."
        )
    if result.is_failure:
        raise AssertionError("\n  ".join([_accusation(subject, result), *example.describe(), result.detail]))
    return result


def _accusation(subject: Subject, result: Result) -> str:
    return f"{subject.name} fails against {subject.reference_name}, blamed on {summary.blame(result)}"
