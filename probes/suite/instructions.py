"""A check for each of the self-test's cases, alone in its blob, and for floats' and shifts' edge values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache, partial

from blobkit.doctor.forms.cases import entries, form_tests
from blobkit.doctor.forms.generated import FormTest
from blobkit.doctor.forms.harness import Case, Frame, Harness
from blobkit.probes.domains import Domain
from blobkit.probes.results import Result
from blobkit.probes.suite.checks import Check, Trial
from blobkit.probes.tools import Tools

_HAS_EDGES = re.compile(r"(ADD|SUB|MUL|DIV|ABS|CMII|CMVV|CMZ)\.F\d+|CV\d+\.F\d+\.F\d+|SH[LR]\..32")


def checks(tools: Tools, chip: str) -> Iterator[Check]:
    frame = Frame(chip)
    shared_harness = cache(lambda: Harness(frame, tools.compiler_options()))

    def judge(make: Callable[[], Case], name: str) -> Result:
        harness = shared_harness()
        case = make()
        expected = None if case.expected is None else [case.expected]
        view = partial(harness.views, [case])
        trial = Trial(
            harness.blob([case]), [harness.input([case])], expected, case.tolerance, view, case.about
        )
        return trial.judge(name, tools.backend)

    makers = {entry.id: entry.make for entry in entries(frame)}
    for test in form_tests(frame):
        if _HAS_EDGES.fullmatch(test.form.name):
            makers[f"instruction/{test.form.label}/edges"] = partial(_on_edges, test)
    for name in sorted(makers, key=lambda name: name.startswith("latency")):
        yield Check(name, partial(judge, makers[name]))


def _on_edges(test: FormTest) -> Case:
    return test.values(Domain().edges(test.source_type))
