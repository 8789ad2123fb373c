"""A campaign of graphs: drawing and running many, then shrinking one of each kind of failure."""

from __future__ import annotations

import json
import math
import os
import random
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hypothesis.errors import Unsatisfiable

from blobkit._base.cache import digest
from blobkit._base.errors import InputError, MissingToolError, UnsupportedError, host_error
from blobkit._base.files import StrPath, write_atomic
from blobkit._base.jobs import job
from blobkit.probes import drawing
from blobkit.probes.campaign import check_limits, example_count, require_common_seed, while_allowed
from blobkit.probes.journal import Journal, open_journal
from blobkit.probes.models.recipes import Recipe
from blobkit.probes.reports.record import Counterexample
from blobkit.probes.reports.report import Report
from blobkit.probes.results import Result
from blobkit.probes.tools import Tools
from blobkit.probes.workers import Runner, Setup, outcomes_of
from blobkit.running.arrays import write_outputs

if TYPE_CHECKING:
    from blobkit.probes.discovery import Progress
    from blobkit.probes.models.subject import GraphSubject

_PACKAGES = ("onnx", "onnxruntime", "openvino")


@job
def run_model_campaign(
    model: StrPath | None = None,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    only: str | Sequence[str] = (),
    examples: int | None = None,
    seed: int | None = None,
    seconds: float | None = None,
    shard: tuple[int, int] = (1, 1),
    jobs: int = 1,
    journal: StrPath | None = None,
    fresh: bool = False,
    findings: StrPath | None = None,
    chip: str | None = None,
    compiler: str | None = None,
    openvino: str | None = None,
    backend: str = "auto",
    progress: Progress | None = None,
) -> Report:
    """Compare small graphs of stock operations, or variations of an ONNX model's layers, with the CPU.

    `only` has patterns for the operator that each graph starts from, and `shapes` fixes a model's dynamic
    inputs. The report has one counterexample for each distinct failure, and the folder `findings` gets its
    NAME.onnx and NAME.npz. The other keywords are those of `run_campaign` and `Subject`.
    """
    check_limits(seconds, shard)
    is_open_ended = examples is None and seconds is not None
    examples = example_count(examples, is_open_ended, jobs)
    require_common_seed(seed, shard)
    _require_room(findings)
    subject = _subject(Tools(chip, compiler or "auto", openvino, backend=backend), model, shapes, only)
    environment = subject.environment()
    strategy = subject.strategy()
    started = time.monotonic()
    key = digest([json.dumps([subject.describe(), environment, seed, shard])])  # a case's name has its graph
    new_seed = random.SystemRandom().getrandbits(32) if seed is None else seed
    total = 0 if is_open_ended else drawing.shard_size(examples, shard)
    with open_journal(key, new_seed, subject.tools.device() is not None, journal, fresh) as kept:
        run = _Run(subject, kept, jobs, progress)
        drawn = drawing.drawn_apart(strategy, kept.seed, examples, shard)
        results = run.graphs(while_allowed(drawn, kept, started + (seconds or math.inf)), total)
        shrunk = run.findings(results)
        counterexamples = _counterexamples(subject, results, shrunk, findings)
        kept.is_finished = not kept.is_device_down
    results = [_as_its_finding(one, shrunk.get(one.finding or "")) for one in results]
    elapsed = time.monotonic() - started
    planned = total or len(results)
    described = subject.describe()
    return Report.of(
        "models", described, environment, results, planned, elapsed, [kept.seed], counterexamples
    )


def _require_room(folder: StrPath | None) -> None:
    """Before a long run, not after it."""
    if folder is None:
        return
    nearest = Path(folder) if os.path.lexists(folder) else Path(folder).absolute().parent
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK):  # noqa: PTH112 (it takes any name)
        raise InputError("cannot write the findings here", "Name a folder that is writable.", file=folder)


def _subject(
    tools: Tools, model: StrPath | None, shapes: Mapping[str, Sequence[int]] | None, only: str | Sequence[str]
) -> GraphSubject:
    if missing := [name for name in _PACKAGES if not find_spec(name)]:
        raise MissingToolError(
            f"fuzzing models needs the {missing[0]} package",
            'Install blobkit with its extra: `pip install ".[generate]"`.',
        )
    if shapes and model is None:
        raise InputError("shapes were given, but no model", "Name an ONNX file, or leave them out.")
    from blobkit.probes.models.subject import GraphSubject

    fixed = {name: tuple(shape) for name, shape in (shapes or {}).items()}
    patterns = [only] if isinstance(only, str) else list(only)
    return GraphSubject(tools, None if model is None else os.fspath(model), fixed, patterns)


def _open_triage(settings: Mapping[str, Any]) -> Runner:
    from blobkit.probes.models.subject import GraphSubject
    from blobkit.probes.models.triage import Triage

    triage = Triage(GraphSubject.from_json(settings))
    return lambda name, recipe: triage.run(name, Recipe.from_json(recipe))


class _Run:
    def __init__(self, subject: GraphSubject, journal: Journal, jobs: int, progress: Progress | None) -> None:
        from blobkit.probes.models.triage import Triage

        self._subject = subject
        self._triage = Triage(subject)
        self._journal = journal
        self._jobs = jobs
        self._progress = progress

    def graphs(self, drawn: Iterable[tuple[str, Any]], total: int) -> list[Result]:
        from blobkit.probes.models.trial import blank_result

        cases = ((blank_result(name, specimen), specimen.recipe) for name, specimen in drawn)
        try:
            return self._all("Graphs", cases, total)
        except Unsatisfiable:
            raise UnsupportedError(
                "no graph could be drawn: the reference runs none, or their values do not fit in FP16",
                "Try other operators with --only.",
            ) from None

    def findings(self, results: Sequence[Result]) -> dict[str, Result]:
        """By its first name, the result of each finding's smallest graph."""
        from blobkit.probes.models.triage import SHRINKING

        firsts: dict[str, Result] = {}
        for result in results:
            if result.finding:
                firsts.setdefault(result.finding, result)
        if self._journal.is_device_down:
            return firsts
        cases = ((Result(SHRINKING + one.id, "skipped"), _recipe(one)) for one in firsts.values())
        shrunk = zip(firsts.items(), self._all("Shrinking", cases, len(firsts)), strict=True)
        # A failure that does not come again keeps the graph that it had.
        return {name: replace(small, id=one.id) if small.finding else one for (name, one), small in shrunk}

    def _all(self, what: str, cases: Iterable[tuple[Result, Recipe]], total: int) -> list[Result]:
        setup = Setup(_open_triage, self._subject.to_json)
        results = []
        with closing(outcomes_of(cases, self._triage.run, setup, self._journal, self._jobs)) as outcomes:
            for _, result in outcomes:
                results.append(result)
                if self._progress:
                    self._progress(what, len(results), total)
        return results


def _recipe(result: Result) -> Recipe:
    return Recipe.from_json(json.loads(result.recipe or ""))


def _as_its_finding(result: Result, shrunk: Result | None) -> Result:
    if shrunk is None:
        return result
    return replace(result, finding=shrunk.finding, blame=shrunk.blame, known_fault=shrunk.known_fault)


def _counterexamples(
    subject: GraphSubject, results: Sequence[Result], shrunk: Mapping[str, Result], folder: StrPath | None
) -> list[Counterexample]:
    """Findings that have shrunk to the same are one. Failures come before gaps, and frequent ones first."""
    counts = Counter(shrunk[one.finding].finding for one in results if one.finding)
    distinct = {one.finding: one for one in reversed(list(shrunk.values()))}
    found = []
    for result in sorted(distinct.values(), key=lambda one: (not one.is_failure, -counts[one.finding])):
        specimen = subject.repertoire.build(_recipe(result))
        found.append(
            Counterexample(replace(result, signature=specimen.signature), tuple(specimen.describe()))
        )
        if folder is not None:
            try:
                Path(folder).mkdir(exist_ok=True)
            except OSError as error:
                raise host_error(error) from None
            write_atomic(Path(folder, f"{result.finding}.onnx"), specimen.model)
            write_outputs(Path(folder, f"{result.finding}.npz"), specimen.feeds)
    return found
