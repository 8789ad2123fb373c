"""Trials on the CPU that show how far rounding moves each element of a model's outputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from typing import Any

import numpy as np

from blobkit._base.errors import BlobkitError, MissingToolError
from blobkit._base.progress import log
from blobkit.graph import Graph, Tensor
from blobkit.oracle.model_rule import TRIAL_ERROR
from blobkit.running.arrays import Array
from blobkit.running.jitter import jittered, quantisers
from blobkit.running.model_reference import Stretches, evaluate

_PAIRS = 4  # of runs with opposite errors, so that a value near a threshold crosses it in one of them

Subject = tuple[Graph, Mapping[Tensor, Array]]  # and the values of its inputs


class Trials:
    """They see only the model and its inputs, never what a blob gave. Nothing runs until it is asked for."""

    def __init__(self, read: Callable[[], Subject | None], preprocessor: Mapping[str, Any]) -> None:
        self._read = read
        self._preprocessor = preprocessor

    def of(self, output: int) -> _Output:
        return _Output(self, output)

    @cached_property
    def _subject(self) -> Subject | None:
        try:
            return self._read()
        except BlobkitError as error:
            log.info("The model's sensitivity to rounding cannot be measured: %s", error.cause)
            return None

    @cached_property
    def is_quantised(self) -> bool:
        return bool(self._subject and quantisers(self._subject[0]))

    @cached_property
    def spreads(self) -> list[Array] | None:
        try:
            return self._measured(*self._subject) if self._subject else None
        except MissingToolError:
            raise
        except BlobkitError as error:
            log.info("The model's sensitivity to rounding cannot be measured: %s", error.cause)
            return None

    def _measured(self, graph: Graph, inputs: Mapping[Tensor, Array]) -> list[Array]:
        noisy = jittered(graph)
        noise = noisy.inputs[-1]
        compiled: Stretches = {}

        def run(errors: Array) -> list[Array]:
            values = {**inputs, noise: errors}
            with redirect_stderr(StringIO()):  # what a kernel prints has been shown once
                evaluate(noisy, values, self._preprocessor, compiled)
            return [np.array(values[one], np.float64) for one in noisy.outputs]

        exact = run(np.zeros(noise.shape, np.float32))
        squares = [np.zeros_like(one) for one in exact]
        random = np.random.default_rng(0)
        for pair in range(_PAIRS):
            log.info("Trying rounding errors on the CPU, %d of %d", pair + 1, _PAIRS)
            errors = TRIAL_ERROR * random.standard_normal(noise.shape, np.float32)
            for moved in (run(errors), run(-errors)):
                for total, one, right in zip(squares, moved, exact, strict=True):
                    with np.errstate(all="ignore"):
                        total += np.nan_to_num(np.square(one - right), posinf=0)
        return [np.sqrt(total / (2 * _PAIRS)) for total in squares]


@dataclass(frozen=True)
class _Output:
    trials: Trials
    position: int

    def is_quantised(self) -> bool:
        return self.trials.is_quantised

    def spread(self) -> Array | None:
        spreads = self.trials.spreads
        return None if spreads is None else spreads[self.position]
