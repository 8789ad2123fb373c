"""A campaign: many examples of one subject, and the shrinking of what fails."""

from __future__ import annotations

import json
import math
import random
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import chain, count
from typing import TYPE_CHECKING, Any, TypeVar

from blobkit._base.cache import digest
from blobkit._base.errors import InputError, UnsupportedError
from blobkit._base.files import StrPath
from blobkit._base.jobs import job
from blobkit.probes import drawing
from blobkit.probes.example import Example, arrays_digest
from blobkit.probes.journal import Journal, open_journal
from blobkit.probes.reports.record import Counterexample
from blobkit.probes.reports.report import Report
from blobkit.probes.results import Result
from blobkit.probes.shrinking import shrink
from blobkit.probes.strategies import fill
from blobkit.probes.subject import Subject
from blobkit.probes.trial import bench_of
from blobkit.probes.workers import Runner, Setup, outcomes_of

if TYPE_CHECKING:
    from blobkit.probes.discovery import Progress

DEFAULT_EXAMPLES = 200
MAX_JOBS = 256
_MOST_EXAMPLES = 10_000_000
_LEAST_SHRINKING_SECONDS = 10.0  # even once the time budget is spent

Named = tuple[str, Example]
_Case = TypeVar("_Case")


@job
def run_campaign(
    subject: Subject,
    *,
    examples: int | None = None,
    seed: int | None = None,
    seconds: float | None = None,
    exhaustive: bool = False,
    keep_going: bool = False,
    shard: tuple[int, int] = (1, 1),
    jobs: int = 1,
    database: bool = True,
    journal: StrPath | None = None,
    fresh: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Run examples until one fails, or with `keep_going` until there are no more, and shrink what failed.

    There are 200 examples by default, or as many as fit in `seconds`. `shard` is (K, N), from 1.
    An unfinished run with the same settings is resumed, unless `fresh`.
    """
    check_limits(seconds, shard)
    is_open_ended = examples is None and seconds is not None and not exhaustive
    examples = example_count(examples, is_open_ended, jobs)
    if not exhaustive:
        require_common_seed(seed, shard)
    whole = drawing.every_input(subject)[shard[0] - 1 :: shard[1]] if exhaustive else None
    environment = subject.tools.environment()
    started = time.monotonic()
    key = digest(
        [json.dumps([subject.describe(), environment, seed, exhaustive, shard]), _behaviour(subject)]
    )
    uses_device = subject.tools.device() is not None
    deadline = started + (seconds or math.inf)
    store = drawing.Database(subject) if database and shard[0] == 1 and not exhaustive else None
    new_seed = random.SystemRandom().getrandbits(32) if seed is None else seed
    with open_journal(key, new_seed, uses_device, journal, fresh) as kept:
        earlier = store.examples() if store else []
        total = drawing.shard_size(examples, shard)
        total = len(earlier) + total if whole is None else len(whole)
        named = chain(earlier, drawing.drawn(subject, kept.seed, examples, shard)) if whole is None else whole
        in_time = while_allowed(named, kept, deadline)
        with closing(_outcomes(subject, in_time, kept, jobs)) as outcomes:
            results, failures = _collect(outcomes, 0 if is_open_ended else total, keep_going, progress)
        shrunk = [_shrunk(subject, *one, deadline, progress) for one in failures]
        # A run that only spent its time budget is over: resuming it would report old results as new.
        kept.is_finished = not kept.is_device_down
    if store:
        store.forget(result.id for result in results if result.status in ("passed", "failed"))
        store.remember(one.example for one in shrunk if one.example and one.result.status == "failed")
    if results and all(result.status == "skipped" for result in results):
        raise UnsupportedError(
            f"no example could be run: {results[0].detail}", "Try another dtype, scope or compiler."
        )
    total = len(results) if is_open_ended else total
    kind = "exhaustive" if exhaustive else "campaign"
    seeds = () if exhaustive else (kept.seed,)
    elapsed = time.monotonic() - started
    return Report.of(kind, subject.describe(), environment, results, total, elapsed, seeds, shrunk)


def check_limits(seconds: float | None, shard: tuple[int, int]) -> None:
    if seconds is not None and not seconds > 0:
        raise InputError(f"the time budget is {seconds}", "Give a positive number of seconds.")
    if not 1 <= shard[0] <= shard[1]:
        raise InputError(f"there is no shard {shard[0]} of {shard[1]}", "Count them from 1.")


def example_count(examples: int | None, is_open_ended: bool, jobs: int) -> int:
    if examples is None:
        examples = _MOST_EXAMPLES if is_open_ended else DEFAULT_EXAMPLES
    if not 1 <= examples <= _MOST_EXAMPLES or not 1 <= jobs <= MAX_JOBS:
        raise InputError(
            f"cannot run {examples} examples on {jobs} processes",
            f"Give 1 to {_MOST_EXAMPLES:,}, on 1 to {MAX_JOBS}.",
        )
    return examples


def require_common_seed(seed: int | None, shard: tuple[int, int]) -> None:
    if seed is None and shard[1] > 1:
        raise InputError("shards need a seed in common", "Give each the same --seed.")


def _behaviour(subject: Subject) -> str:
    """Changes with the kernel's headers or with the reference, so that stale results are not resumed."""
    signature = subject.signatures[0]
    inputs = tuple(
        fill("wide", dtype, 64, domain)
        for dtype, domain in zip(signature.inputs, subject.domains, strict=True)
    )
    example = Example(inputs, signature.outputs)
    return bench_of(subject).code_digest(example) + arrays_digest(bench_of(subject).expected(example) or ())


def while_allowed(
    named: Iterable[tuple[str, _Case]], journal: Journal, deadline: float
) -> Iterator[tuple[str, _Case]]:
    for number, (name, example) in enumerate(named):
        is_late = number and name not in journal.results and time.monotonic() > deadline
        if is_late or journal.is_device_down:
            return
        yield name, example


def _outcomes(
    subject: Subject, named: Iterable[Named], journal: Journal, jobs: int
) -> Generator[tuple[Example, Result], None, None]:
    """In the order of `named`, however many processes there are."""
    blanks = (
        (Result(name, "skipped", signature=str(one.signature), shapes=one.shapes), one) for name, one in named
    )
    return outcomes_of(blanks, bench_of(subject).run, Setup(_open_bench, subject.to_json), journal, jobs)


def _open_bench(settings: Mapping[str, Any]) -> Runner:
    bench = bench_of(Subject(**settings))
    return lambda name, example: bench.run(name, Example.from_json(example))


def _collect(
    outcomes: Iterable[tuple[Example, Result]], total: int, keep_going: bool, progress: Progress | None
) -> tuple[list[Result], list[tuple[Example, Result]]]:
    """All results, and the first failure of each kind. A loss or a crash costs its own example only."""
    results: list[Result] = []
    failures: dict[object, tuple[Example, Result]] = {}
    for example, result in outcomes:
        results.append(result)
        if progress:
            progress("Examples", len(results), total)
        if result.is_failure:
            failures.setdefault((result.blame, result.symptom), (example, result))
        if result.status == "failed" and not keep_going:
            break
    return results, list(failures.values())


def _shrunk(
    subject: Subject, example: Example, result: Result, deadline: float, progress: Progress | None
) -> Counterexample:
    runs = count(1)

    def run(candidate: Example) -> Result:
        if progress:
            progress("Shrinking", next(runs), 0)
        return bench_of(subject).run(result.id, candidate)

    if result.status == "failed":
        deadline = max(deadline, time.monotonic() + _LEAST_SHRINKING_SECONDS)
        example, result = shrink(example, result, run, subject.domains, deadline)
    return Counterexample(replace(result, points=()), tuple(example.describe()), example)
