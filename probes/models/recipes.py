"""How a graph is made: a first input, and the choices of each step. A smaller recipe still gives a graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blobkit.probes.example import array_from_json, array_to_json
from blobkit.running.arrays import Array


@dataclass(frozen=True)
class Step:
    operator: str
    seed: int = 0  # of its weights and further inputs
    choices: Mapping[str, int] = field(default_factory=dict)  # 0, or none, is the simplest option


@dataclass(frozen=True, eq=False)
class Recipe:
    x: Array
    steps: tuple[Step, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "x": array_to_json(np.atleast_1d(self.x)),
            "shape": list(self.x.shape),
            "steps": [[step.operator, step.seed, dict(step.choices)] for step in self.steps],
        }

    @classmethod
    def from_json(cls, fields: Any) -> Recipe:
        x = array_from_json(fields["x"]).reshape(fields["shape"])
        return cls(x, tuple(Step(*step) for step in fields["steps"]))
