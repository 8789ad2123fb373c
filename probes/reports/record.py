"""What happened in a run. `report` adds the ways to store and show it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from blobkit.probes.example import Example
from blobkit.probes.results import STATUSES, Point, Result


@dataclass(frozen=True)
class Counterexample:
    result: Result
    inputs: tuple[str, ...]  # in words
    example: Example | None = field(default=None, compare=False)  # not stored: a reproducer holds it


@dataclass(frozen=True)
class RunRecord:
    kind: str  # "campaign", "exhaustive", "replay", "suite" or "models"
    subject: Mapping[str, Any]
    environments: tuple[Mapping[str, Any], ...]  # several if machines that differ have been merged
    seeds: tuple[int, ...]
    planned: int  # a run that stopped early has fewer cases
    seconds: float
    cases: tuple[Result, ...] = field(repr=False)
    errors: Mapping[str, tuple[Point, ...]] = field(repr=False)  # by signature; in the suite, by case
    counterexamples: tuple[Counterexample, ...] = ()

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
