"""The search for the first layer after which the outputs are wrong, whatever the later layers do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from blobkit._base.errors import BlobkitError, MissingToolError
from blobkit._base.progress import log
from blobkit.debugging.layers import Layer, Values
from blobkit.debugging.runs import EMULATOR, Built, Parts, Run
from blobkit.debugging.tracing import Standard, Trace
from blobkit.oracle.model_rule import compare_within

_WINDOW = 24  # layers; the compiler rarely fuses more into one step


@dataclass(frozen=True)
class Culprit:
    layer: Layer
    values: Values  # of every tensor, with the layer's own as they came out
    seen: Values  # those of them that come from a run: its own, and some before it
    part: Built | None = None  # the part that gave those; None for the real blob
    is_confirmed: bool = True  # whether the run of the real blob bears them out
    fused: Sequence[Layer] = ()  # earlier layers whose error cannot be told from its own

    @property
    def got(self) -> Values:
        return {name: self.values[name] for name in self.layer.outputs}


def first_true(count: int, predicate: Callable[[int], bool], guess: int | None = None) -> int | None:
    """Of a predicate that stays true once it is. A right guess takes two calls."""
    holds = cache(predicate)
    low = -1
    high = count - 1 if guess is None else guess
    while count and not holds(high):
        if high == count - 1:
            return None
        low = high
        high = min(2 * high + 1, count - 1)
    if high == guess and high - 1 > low and not holds(high - 1):
        return high
    while high - low > 1:
        middle = (low + high) // 2
        if holds(middle):
            high = middle
        else:
            low = middle
    return high if count else None


class Search:
    """`exact` has every tensor from the CPU. `retrace` follows the real blob past some wrong tensors."""

    def __init__(
        self, standard: Standard, parts: Parts, exact: Values, retrace: Callable[[Values], Trace]
    ) -> None:
        self.standard = standard
        self.model = standard.model
        self.parts = parts
        self.exact = exact
        self.retrace = retrace

    def in_trace(self, trace: Trace) -> tuple[Culprit | None, Trace]:
        """With the trace past the culprit."""
        if not self.standard.is_met(trace.values):
            explained = {name: trace.read[name] for name in trace.explained}
            return self._among(self.model.layers, explained, self.exact, None), trace
        cleared = trace.cleared(self.model)
        suspects = [layer for layer in self.model.ancestors(self.standard.failed) if layer not in cleared]
        if not suspects or (len(suspects) == 1 and not cleared):
            return self._among(suspects, trace.read, trace.values, None), trace
        tapped = self._tapped(suspects, trace.values)
        if tapped and (confirmed := self._confirmed(tapped)):
            return tapped, confirmed
        # More outputs change what the compiler fuses, which can hide a fault or make one.
        culprit = None
        if tapped is None or tapped.layer in suspects:
            guess = suspects.index(tapped.layer) if tapped else 0
            culprit = self.by_cuts(suspects, trace.values, EMULATOR, guess)
        if culprit is None and cleared:
            place = self.model.layers.index(tapped.layer) if tapped else None
            culprit = self.by_cuts(self.model.layers, self.exact, EMULATOR, place)
        if culprit is None:
            return self._among(suspects, trace.read, trace.values, None), trace
        if tapped is None or tapped.layer is not culprit.layer:  # so it may go wrong only beside others
            before = self.model.ancestors(culprit.layer.outputs, trace.read)[:-1]
            culprit = replace(culprit, fused=before)
        if confirmed := self._confirmed(culprit):
            return culprit, confirmed
        return replace(culprit, is_confirmed=False), trace

    def _confirmed(self, culprit: Culprit) -> Trace | None:
        """If the real blob holds the same wrong values, or what follows from them, and is then wrong too."""
        trace = self.retrace(culprit.seen)
        is_seen = culprit.layer in trace.cleared(self.model)
        return trace if is_seen and not self.standard.is_met(trace.values) else None

    def _among(
        self, layers: Sequence[Layer], seen: Values, before: Values, part: Built | None
    ) -> Culprit | None:
        """`seen` has what one run gave for some of the layers. This needs only the CPU."""
        shown = [layer for layer in layers if any(name in seen for name in layer.outputs)]

        def up_to(last: int) -> Values:
            return {name: seen[name] for layer in shown[: last + 1] for name in layer.outputs if name in seen}

        def is_broken(last: int) -> bool:
            log.info("Computing what follows %s on the CPU", shown[last].name)
            return self.standard.is_broken_by(up_to(last), before)

        first = first_true(len(shown), is_broken)
        if first is None:
            return None
        layer = shown[first]
        fused = [
            one for one in self.model.ancestors(layer.outputs, seen) if one in layers and one is not layer
        ]
        earlier = self.model.completed(before, up_to(first - 1))
        return Culprit(layer, earlier | up_to(first), up_to(first), part, fused=fused)

    def _windows(self, suspects: Sequence[Layer]) -> Iterator[Sequence[Layer]]:
        first = suspects[:_WINDOW]
        yield first
        # A layer is cleared in error if another tensor of the run happens to hold its right answer.
        start = self.model.layers.index(first[0])
        nearby = self.model.layers[max(start - _WINDOW, 0) : self.model.layers.index(first[-1]) + 1]
        if list(nearby) != list(first):
            yield nearby[: 4 * _WINDOW]
        if len(suspects) > _WINDOW:
            yield suspects[: 4 * _WINDOW]

    def _tapped(self, suspects: Sequence[Layer], values: Values) -> Culprit | None:
        """The first suspects, with the inputs that they really had, and an output for each."""
        for layers in self._windows(suspects):
            try:
                part = self.parts.tapped(layers)
                seen = part.run(values).values
            except MissingToolError:
                raise
            except BlobkitError as error:
                log.info("That part cannot be used: %s", error.cause)
                return None
            if culprit := self._among(layers, seen, values, part):
                return culprit
        return None

    def by_cuts(
        self, layers: Sequence[Layer], values: Values, backend: str, guess: int | None = None
    ) -> Culprit | None:
        """Bisects with blobs that end after ever fewer of the layers."""
        run = self._cuts(layers, values, backend)

        def is_broken(last: int) -> bool:
            seen = run(last)
            return seen is not None and self.standard.is_broken_by(seen, values)

        first = first_true(len(layers), is_broken, guess)
        if first is None:
            return None
        before = run(first - 1) if first else {}
        earlier = self.model.completed(values, before or {})
        fused = layers[:first] if before is None else ()  # no cut tells them apart
        seen = run(first) or {}
        return Culprit(layers[first], earlier | seen, seen, self.parts.cut(layers[: first + 1]), fused=fused)

    def first_to_leave_unwritten(self) -> Layer | None:
        """The user's kernels are tried alone first, which spares a bisection."""
        layers = self.model.layers

        def does(part: Sequence[Layer]) -> bool:
            run = self._run_cut(part, self.exact, EMULATOR)
            return run is not None and run.unwritten is not None

        if own := next((one for one in layers if one.selector is not None and does([one])), None):
            return own
        first = first_true(len(layers), lambda last: does(layers[: last + 1]))
        return None if first is None else layers[first]

    def parting(self, backend: str, share: float) -> Layer | None:
        """The first layer after which a device and the emulator differ."""
        layers = self.model.layers
        on_device = self._cuts(layers, self.exact, backend)
        emulated = self._cuts(layers, self.exact, EMULATOR)

        def differs(last: int) -> bool:
            theirs = on_device(last)
            ours = emulated(last)
            return theirs is not None and ours is not None and not agree(theirs, ours, share)

        first = first_true(len(layers), differs)
        return None if first is None else layers[first]

    def _cuts(self, layers: Sequence[Layer], values: Values, backend: str) -> Callable[[int], Values | None]:
        @cache
        def run(last: int) -> Values | None:
            ran = self._run_cut(layers[: last + 1], values, backend)
            return None if ran is None else ran.values

        return run

    def _run_cut(self, layers: Sequence[Layer], values: Values, backend: str) -> Run | None:
        try:
            return self.parts.cut(layers).run(values, backend)
        except MissingToolError:
            raise
        except BlobkitError as error:
            log.info("That part cannot be used: %s", error.cause)
            return None


def agree(got: Values, expected: Values, share: float) -> bool:
    return all(compare_within(got[name], expected[name], share).passed for name in expected)
