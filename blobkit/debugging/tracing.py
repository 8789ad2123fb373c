"""Following a run of the real blob through the model's layers.

The CPU computes each layer from the values that the blob really had, and the result is looked for in the run.
So what is compared is the layer's own error, and none that it inherits.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from blobkit._base.errors import InputError
from blobkit._base.progress import log
from blobkit.debugging import quantisers
from blobkit.debugging.layers import Layer, LayeredModel, Values
from blobkit.debugging.locating import Locator
from blobkit.oracle.compare import Comparison, Tolerance, compare, rms_error
from blobkit.oracle.model_rule import compare_to_model
from blobkit.running.arrays import Array
from blobkit.running.sensitivity import Trials

_SECONDS_BETWEEN_MESSAGES = 5


@dataclass(frozen=True)
class Standard:
    """What the model's outputs should be, and the rule by which `check` has judged each."""

    model: LayeredModel
    expected: Values
    verdicts: Mapping[str, Comparison]
    trials: Trials  # of the outputs, in the order of `verdicts`
    share: float | None  # the error that rounding explains in the whole model; None with a given tolerance

    def passes(self, name: str, got: Array, expected: Array) -> bool:
        rule = self.verdicts[name]
        if self.share is None or rule.rms_tolerance is None:
            return compare(got, expected, Tolerance(rule.atol, rule.rtol, rule.ulp)).passed
        found = compare_to_model(got, expected, self.share, self.trials.of(list(self.verdicts).index(name)))
        return found.passed or bool(found.undecided)

    @property
    def failed(self) -> list[str]:
        return [name for name, verdict in self.verdicts.items() if not (verdict.passed or verdict.undecided)]

    def is_met(self, values: Mapping[str, Array]) -> bool:
        """By the outputs that the blob got wrong."""
        return all(self.passes(name, values[name], self.expected[name]) for name in self.failed)

    def is_broken_by(self, changes: Mapping[str, Array], values: Mapping[str, Array]) -> bool:
        """Whether those outputs go wrong even if all later layers are exact. Some errors do no harm."""
        try:
            return not self.is_met(self.model.completed(values, changes))
        except InputError:  # such as an index that is out of range
            return True


@dataclass
class Trace:
    values: Values  # of every tensor: the blob's where they are explained, and else what follows on the CPU
    read: Values = field(default_factory=dict)  # from the run of the real blob
    own_errors: dict[str, float] = field(default_factory=dict)  # of those, with the unread layers before them
    explained: set[str] = field(default_factory=set)  # those of them that are what their inputs give

    def cleared(self, model: LayeredModel) -> set[Layer]:
        """The layers that the run shows to have done their work."""
        return set(model.ancestors(self.explained, self.read))


def follow(
    standard: Standard,
    chunks: Sequence[Array],
    inputs: Values,
    outputs: Values,
    assumed: Mapping[str, Array] | None = None,
) -> Trace:
    """`assumed` gives the values of a layer that is known to be wrong, so that the trace can go past it."""
    model = standard.model
    assumed = assumed or {}
    locator = Locator(chunks)
    unrounded = quantisers.Unrounded(model)
    trace = Trace({**standard.expected, **inputs})
    next_message = time.monotonic() + _SECONDS_BETWEEN_MESSAGES
    for number, layer in enumerate(model.layers):
        if time.monotonic() > next_message:
            log.info("Reading layer %d of %d", number + 1, len(model.layers))
            next_message = time.monotonic() + _SECONDS_BETWEEN_MESSAGES
        without_quantisers = unrounded.compute(layer, trace.values)
        for name, right in model.compute(layer, trace.values).items():
            expected = trace.values[name] = assumed.get(name, right)
            other = None if name in assumed else without_quantisers.get(name)
            got = outputs.get(name)
            if got is None and not layer.only_moves:  # it would be found where its input is
                got = quantisers.find(locator, model, layer, expected)
                if got is None and other is not None and not quantisers.unquantised(model, layer):
                    got = quantisers.find(locator, model, layer, other)
            if got is None:
                continue
            earlier = unrounded.settle(layer, name)
            if other is not None and earlier and rms_error(got, other) < rms_error(got, right):
                _note_dropped(trace, model, earlier)
                expected = right = trace.values[name] = model.compute(layer, trace.values)[name]
            trace.read[name] = got
            trace.own_errors[name] = rms_error(got, right)
            if name not in outputs or standard.passes(name, got, expected):
                trace.values[name] = got
                trace.explained.add(name)
    return trace


def _note_dropped(trace: Trace, model: LayeredModel, unrounded: Values) -> None:
    """A dropped quantiser gives what it got, so it has been read if that has."""
    for name, values in unrounded.items():
        start = quantisers.unquantised(model, model.producers[name])
        if start in trace.read or start in model.graph.input_names:
            trace.read[name] = values
            trace.own_errors[name] = rms_error(values, trace.values[name])
            trace.explained.add(name)
    trace.values |= unrounded
