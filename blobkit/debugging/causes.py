"""Why a layer is wrong. Each cause needs evidence from a run; without any, it is unknown."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blobkit._base.errors import BlobkitError
from blobkit.debugging.layers import Values
from blobkit.debugging.quantisers import unquantised
from blobkit.debugging.runs import Built, Parts, Run
from blobkit.debugging.searching import Culprit, agree
from blobkit.debugging.tracing import Standard
from blobkit.oracle.compare import Comparison, Tolerance, judge_elements, rms_error
from blobkit.oracle.model_rule import compare_to_model, compare_within
from blobkit.oracle.precision import FP16
from blobkit.running.arrays import Array

OVERFLOW = "FP16 overflow"
FLUSHED = "flushed subnormals"
NARROWED = "narrowed integer"
UNWRITTEN = "unwritten output"
DROPPED = "dropped quantiser"
KERNEL = "custom kernel"
ROUNDING = "rounding"
CONVERSION = "model conversion"
DEVICE = "device differs"
UNKNOWN = "unknown"

LARGEST_HALF = 65504.0
SMALLEST_NORMAL_HALF = 2.0**-14


def peak(array: Array) -> float:
    """The largest finite magnitude."""
    return float(np.abs(array[np.isfinite(array)].astype(np.float64)).max(initial=0))


@dataclass
class Examination:
    standard: Standard
    parts: Parts
    real: Built
    real_run: Run
    culprit: Culprit
    share: float  # the error that rounding explains in one layer

    def cause(self) -> tuple[str, str]:
        """Its name, and the evidence."""
        is_custom = self.culprit.layer.selector is not None
        if evidence := self._unwritten():
            return KERNEL if is_custom else UNWRITTEN, evidence
        tests = {
            DROPPED: self._dropped,
            NARROWED: self._narrowed,
            OVERFLOW: self._overflow,
            FLUSHED: self._flushed,
        }
        for cause, test in tests.items():
            if evidence := test():
                return cause, evidence
        if is_custom:
            return KERNEL, f"Its kernel differs from the node that it replaces. {self.mismatches()}"
        if all(verdict.passed for verdict in self._verdicts.values()):
            return ROUNDING, "Its own error is within rounding, but with it the outputs pass their tolerance."
        return UNKNOWN, " ".join([self.mismatches(), *self._witness.result.warnings])

    @cached_property
    def right(self) -> Values:
        return self.standard.model.compute(self.culprit.layer, self.culprit.values)

    @cached_property
    def _verdicts(self) -> dict[str, Comparison]:
        layer = self.culprit.layer
        trials = self.standard.model.trials(layer.inputs, layer.outputs, self.culprit.values)
        return {
            name: compare_to_model(self.culprit.got[name], self.right[name], self.share, trials.of(at))
            for at, name in enumerate(layer.outputs)
        }

    @cached_property
    def _worst(self) -> str:
        return max(self.right, key=lambda name: rms_error(self.culprit.got[name], self.right[name]))

    @cached_property
    def _wrong(self) -> tuple[Array, Array]:
        """What the wrong elements of its worst output are, and should be."""
        got = self.culprit.got[self._worst]
        right = self.right[self._worst]
        rule = compare_within(got, right, self.share)
        passed = judge_elements(got.ravel(), right.ravel(), Tolerance(rule.atol, rule.rtol)).passed
        return got.ravel()[~passed], right.ravel()[~passed]

    def mismatches(self) -> str:
        got = self.culprit.got[self._worst]
        found = self._verdicts[self._worst]
        if not found.mismatches:
            return f"Its RMS error is {rms_error(got, self.right[self._worst]):.3g}."
        first = found.mismatches[0]
        form = ".6g" if got.dtype.kind == "f" else ""
        return (
            f"{found.mismatch_count:,} of {found.count:,} elements are wrong; "
            f"{list(first.index)} is {first.got:{form}}, not {first.expected:{form}}."
        )

    @cached_property
    def _witness(self) -> Run:
        return self.culprit.part.run(self.culprit.values) if self.culprit.part else self.real_run

    def _with_inputs(self, change: Callable[[Array], Array]) -> Values:
        layer = self.culprit.layer
        with np.errstate(all="ignore"):
            changed = {name: change(self.culprit.values[name]) for name in layer.inputs}
        return self.standard.model.compute(layer, changed)

    def _unwritten(self) -> str | None:
        """The fault may be another layer's, so this one must have it alone too."""
        fault = self._witness.unwritten
        if fault and len(self.standard.model.layers) > 1:
            try:
                fault = self.parts.tapped([self.culprit.layer]).run(self.culprit.values).unwritten
            except BlobkitError:
                return None
        return f"In {fault.cause}." if fault else None

    def _dropped(self) -> str | None:
        start = unquantised(self.standard.model, self.culprit.layer)
        if start is None or not self._wrong[0].size:
            return None
        if not compare_within(
            self.culprit.got[self._worst], self.culprit.values[start], FP16.step_error
        ).passed:
            return None
        return f"Its values are neither rounded nor clipped. {self.mismatches()}"

    def _narrowed(self) -> str | None:
        got, right = self._wrong
        for kind in (
            (np.int32, np.uint32, np.int16, np.uint16, np.int8, np.uint8, np.float16) if got.size else ()
        ):
            limit = "FP16" if kind is np.float16 else f"{8 * np.dtype(kind).itemsize} bits"
            for narrow in _narrowings(kind):
                if got.dtype.kind in "iu" and np.array_equal(narrow(right), got):
                    return f"It keeps only {limit} of each result. {self.mismatches()}"
                if got.dtype.kind in "iu" and _has_only_low_bits(got, right, kind):
                    return f"Only the low {limit} of each result are right. {self.mismatches()}"
                inputs = (self.culprit.values[name] for name in self.culprit.layer.inputs)
                changes_inputs = any(not np.array_equal(narrow(one), one, equal_nan=True) for one in inputs)
                if changes_inputs and self._explains(narrow):
                    return f"It is right for inputs that are narrowed to {limit}. {self.mismatches()}"
        return None

    def _explains(self, change: Callable[[Array], Array]) -> bool:
        try:
            return agree(self.culprit.got, self._with_inputs(change), self.share)
        except BlobkitError:  # such as an index that is now out of range
            return False

    def _overflow(self) -> str | None:
        got, right = self._wrong
        if got.dtype.kind == "f" and got.size:
            is_at_limit = ~np.isfinite(got) | (np.abs(got) == LARGEST_HALF)
            if is_at_limit.all() and (np.abs(right) > LARGEST_HALF).all():
                return f"Its result reaches {peak(right):.6g}, and FP16 ends at 65,504. {self.mismatches()}"
        largest = self._largest_on_the_way()
        if largest <= LARGEST_HALF or not got.size:
            return None
        if not np.isfinite(got).all() or self._explains(_as_half) or self._explains(_saturated):
            return f"A value in it reaches {largest:.6g}, and FP16 ends at 65,504. {self.mismatches()}"
        return None

    def _largest_on_the_way(self) -> float:
        """Among its inputs, its constants, and the steps in which OpenVINO spells it out."""
        model = self.standard.model
        layer = self.culprit.layer
        arrays = [*(self.culprit.values[name] for name in layer.inputs), *self.right.values()]
        arrays += (one.producer.value for one in layer.match.constants if one.producer.value is not None)
        if layer.selector is None and not layer.match.stand_ins and len(layer.match.nodes) > 1:
            steps = [model.names[one] for node in layer.match.nodes for one in node.outputs]
            arrays += model.function(layer.inputs, steps)(self.culprit.values).values()
        return max((peak(array) for array in arrays if array.dtype.kind == "f"), default=0)

    def _flushed(self) -> str | None:
        got, right = self._wrong
        if got.dtype.kind == "f" and got.size and not got.any() and peak(right) < SMALLEST_NORMAL_HALF:
            return f"Results below 6.1e-5 come out as zero. {self.mismatches()}"
        if not self._witness.result.flushes:
            return None
        kept = (self.culprit.part or self.real).run(self.culprit.values, keep_subnormals=True).values
        if self.standard.is_broken_by(kept, self.culprit.values):
            return None
        return f"It is right when subnormals are kept, which a device does not do. {self.mismatches()}"


def _narrowings(kind: Any) -> Iterator[Callable[[Array], Array]]:
    """An integer that does not fit may wrap around, or stop at the type's limit."""

    def wrapped(array: Array) -> Array:
        with np.errstate(all="ignore"):
            return array.astype(kind).astype(array.dtype) if array.dtype.kind in "iu" else array

    def clipped(array: Array) -> Array:
        if array.dtype.kind not in "iu":
            return array
        own = np.iinfo(array.dtype)
        return np.clip(array, max(np.iinfo(kind).min, own.min), min(np.iinfo(kind).max, own.max))

    yield wrapped
    if kind is not np.float16:
        yield clipped


def _has_only_low_bits(got: Array, right: Array, kind: Any) -> bool:
    """Whatever the high ones hold. A few elements might agree by chance, so 32 bits must in all."""
    bits = 8 * np.dtype(kind).itemsize
    return (
        kind is not np.float16
        and bits * got.size >= 32
        and np.array_equal(got.astype(kind), right.astype(kind))
    )


def _as_half(array: Array) -> Array:
    return array.astype(np.float16).astype(array.dtype) if array.dtype.kind == "f" else array


def _saturated(array: Array) -> Array:
    return np.clip(array, -LARGEST_HALF, LARGEST_HALF) if array.dtype.kind == "f" else array
