"""From a failing graph to a finding: its duplicates, its smallest graph, and whose fault it is."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from blobkit._base.cache import digest
from blobkit._base.errors import BlobkitError, MissingToolError
from blobkit._base.progress import log
from blobkit.debugging import causes
from blobkit.debugging.session import debug_model
from blobkit.probes.models.recipes import Recipe
from blobkit.probes.models.shrinking import Shrinker
from blobkit.probes.models.specimens import Specimen, spell_attribute
from blobkit.probes.models.subject import GraphSubject
from blobkit.probes.models.trial import GraphBench, as_file, in_general
from blobkit.probes.results import Result

SHRINKING = "finding/"  # starts the name of a case that shrinks a finding

_MODES = ("mode", "reduction", "direction", "padding_mode", "to")
_STEPS_IN_A_NAME = 3
_TASK = re.compile(r"^[^:]*\(group [^)]*\): ")
_BLAME_BY_CAUSE = {
    causes.CONVERSION: "openvino",
    causes.OVERFLOW: "precision",
    causes.FLUSHED: "precision",
    causes.ROUNDING: "precision",
    causes.NARROWED: "intel",
    causes.UNWRITTEN: "intel",
}


class Triage:
    def __init__(self, subject: GraphSubject) -> None:
        self._repertoire = subject.repertoire
        self._bench = GraphBench(subject.tools)

    def run(self, name: str, recipe: Recipe) -> Result:
        """A drawn graph is only cut down to the steps that matter, which tells whether it is a duplicate."""
        specimen = self._repertoire.build(recipe)
        result = self._bench.run(name, specimen)
        if result.status != "failed" and result.symptom != "gap":
            return result
        shrinker = Shrinker(self._repertoire, partial(self._bench.run, name), specimen, result)
        if name.startswith(SHRINKING) or result.symptom != "gap":
            shrinker.drop_steps()
        if name.startswith(SHRINKING):
            shrinker.simplify()
            result = self._blamed(shrinker.specimen, shrinker.result)
        return replace(
            result,
            finding=finding_name(shrinker.specimen, shrinker.result),
            recipe=json.dumps(shrinker.specimen.recipe.to_json()),
        )

    def _blamed(self, specimen: Specimen, result: Result) -> Result:
        """With what `debug` says. Without evidence against Intel's side, the blame stays undecided."""
        if result.symptom not in ("mismatch", "fault") or result.blame == "emulator":
            return result
        backend = self._bench.backend if result.backend == "npu" else "emulator"
        try:
            with as_file(specimen.model) as path, _quietly():
                report = debug_model(path, inputs=specimen.feeds, backend=backend, **self._bench.options)
        except MissingToolError:
            raise
        except BlobkitError:  # a kernel that crashes stops it, as the detail says already
            return result
        wrong = report.first_wrong
        if wrong is None:
            return result
        detail = f"{result.detail}. First wrong layer: {wrong.node} ({wrong.op})"
        if wrong.cause != causes.UNKNOWN:
            detail += f". Cause: {wrong.cause}. {wrong.evidence}"
        is_open = result.blame == "undecided" or (result.blame == "intel" and not result.known_fault)
        blame = _BLAME_BY_CAUSE.get(wrong.cause, result.blame) if is_open else result.blame
        return replace(result, detail=detail, blame=blame)


@contextmanager
def _quietly() -> Iterator[None]:
    """Without `debug`'s own progress."""
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.setLevel(level)


def finding_name(specimen: Specimen, result: Result) -> str:
    """The same for graphs that go wrong alike, on any seed. It also names files."""
    if result.known_fault:
        return result.known_fault.replace(", ", "+")
    if result.symptom == "gap":
        return f"gap-{digest([in_general(_TASK.sub('', result.detail))])[:6]}"
    steps = [step.operator.partition(" ")[0] for step in specimen.recipe.steps]
    nodes = (one.node for one in specimen.operations)
    modes = [spell_attribute(one) for node in nodes for one in node.attribute if one.name in _MODES]
    dtype = specimen.recipe.x.dtype
    kind = "float" if dtype.kind == "f" else "narrow" if dtype.itemsize < 4 or dtype.kind == "u" else "int"
    words = re.sub(r"[^a-z0-9]+", "-", " ".join([*steps[:_STEPS_IN_A_NAME], kind]).lower())
    is_device = result.blame in ("device", "emulator")
    return f"{words}-{digest([repr((steps, modes, kind, result.symptom, is_device and result.blame))])[:6]}"
