"""A model's quantisers in a run of its blob, which holds their codes, or floats, or has dropped them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from blobkit.debugging.layers import Layer, LayeredModel, Values
from blobkit.debugging.locating import Locator
from blobkit.graph import NUMPY_TYPES
from blobkit.running.arrays import Array

_CODES = 256
_BEYOND_ANY_RANGE = 60_000  # and within FP16's


def _quantises(layer: Layer) -> bool:
    is_plain = "FakeQuantize" in layer.operations and layer.operations <= {"FakeQuantize", "Convert"}
    return is_plain and layer.selector is None and len(layer.inputs) == len(layer.outputs) == 1


def unquantised(model: LayeredModel, layer: Layer) -> str | None:
    """If the layer gives the floats at the end of a quantiser, the tensor at its start."""
    if layer.op == "DequantizeLinear" and layer.selector is None and len(layer.inputs) == 1:
        before = model.producers.get(layer.inputs[0])
        return before.inputs[0] if before and _quantises(before) else None
    gives_floats = _quantises(layer) and model.tensors[layer.outputs[0]].dtype[0] == "f"
    return layer.inputs[0] if gives_floats else None


def find(locator: Locator, model: LayeredModel, layer: Layer, expected: Array) -> Array | None:
    """Like `Locator.find`, but a quantiser's result may be the next code."""
    if expected.dtype in (np.int8, np.uint8) and (_quantises(layer) or layer.op == "DynamicQuantizeLinear"):
        return locator.find_codes(expected)
    if unquantised(model, layer) is None:
        return locator.find(expected)
    lowest, step = _grid(model, layer)
    if _quantises(layer):
        with np.errstate(all="ignore"):
            codes = np.nan_to_num(np.rint((expected - lowest) / step), posinf=0, neginf=0)
        found = (
            locator.find_codes(codes.astype(np.uint8)) if 0 <= codes.min() <= codes.max() < _CODES else None
        )
        if found is not None:
            return np.asarray(expected + (found - codes) * step, expected.dtype)
    return locator.find(expected, float(np.abs(step).max()))


def _grid(model: LayeredModel, layer: Layer) -> tuple[Array, Array]:
    """The first code's value, and the step to the next. Asking the layer spares folding its constants."""
    given = model.tensors[layer.inputs[0]]

    def at(value: int) -> Array:
        filled = np.full(given.shape, value, NUMPY_TYPES[given.dtype])
        return model.compute(layer, {layer.inputs[0]: filled})[layer.outputs[0]].astype(np.float32)

    if not _quantises(layer):
        return (lowest := at(0)), at(1) - lowest
    levels = next(int(node.attrs["levels"]) for node in layer.match.nodes if node.op == "FakeQuantize")
    lowest = at(-_BEYOND_ANY_RANGE)
    return lowest, (at(_BEYOND_ANY_RANGE) - lowest) / (levels - 1)


class Unrounded:
    """What tensors hold if the compiler has dropped the quantisers that the run does not show."""

    def __init__(self, model: LayeredModel) -> None:
        self._model = model
        self._values: Values = {}

    def compute(self, layer: Layer, values: Mapping[str, Array]) -> Values:
        """Empty if no such quantiser comes before the layer."""
        if (start := unquantised(self._model, layer)) is not None:
            kind = NUMPY_TYPES[self._model.tensors[layer.outputs[0]].dtype]
            result = {layer.outputs[0]: self._values.get(start, values[start]).astype(kind, copy=False)}
        elif self._values.keys().isdisjoint(layer.inputs):
            result = {}
        else:
            result = self._model.compute(
                layer, {one: self._values.get(one, values[one]) for one in layer.inputs}
            )
        self._values |= result
        return result

    def settle(self, layer: Layer, name: str) -> Values:
        """The run has shown this tensor. Gives up, and returns, the unrounded values that it follows from."""
        self._values.pop(name, None)
        settled = {}
        reached = list(layer.inputs)
        for one in reached:
            if one in self._values:
                settled[one] = self._values.pop(one)
                producer = self._model.producers[one]
                reached += (*producer.inputs, *filter(None, [unquantised(self._model, producer)]))
        return settled
