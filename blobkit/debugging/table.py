"""Each layer's error and values, from the real blob where it shows them, and else from a part."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from blobkit._base.errors import BlobkitError, MissingToolError
from blobkit.debugging.layers import Layer, LayeredModel, Values
from blobkit.debugging.report import FROM_BLOB, FROM_PART, LayerError
from blobkit.debugging.runs import Parts
from blobkit.debugging.tracing import Trace
from blobkit.graph.selection import select
from blobkit.oracle.compare import rms_error

EXPECTED_SUFFIX = ".expected"


def chosen_tensors(model: LayeredModel, selectors: Iterable[str]) -> list[str]:
    """Each is a tensor's name, or selects nodes."""
    names = []
    for selector in selectors:
        tensor = model.tensors.get(selector)
        if tensor and (model.names[tensor] in model.producers or tensor in model.graph.inputs):
            names.append(model.names[tensor])
            continue
        nodes = {node for match in select(model.graph, selector) for node in match.nodes}
        names += (
            name
            for layer in model.layers
            if not nodes.isdisjoint(layer.match.nodes)
            for name in layer.outputs
        )
    return list(dict.fromkeys(names))


class Table:
    def __init__(self, model: LayeredModel, parts: Parts, trace: Trace, exact: Values) -> None:
        self._model = model
        self._parts = parts
        self._trace = trace
        self._exact = exact
        self._values = {name: exact[name] for name in model.graph.input_names} | trace.read
        self._own_errors = dict(trace.own_errors)
        self.notes: list[str] = []

    def add(self, seen: Values, around: Values) -> None:
        """Tensors from a part. `around` has the inputs that their layers had there."""
        for name in (name for name in seen if name not in self._values):
            self._values[name] = seen[name]
            self._own_errors[name] = rms_error(
                seen[name], self._model.compute(self._model.producers[name], around)[name]
            )

    def fill(self, names: Iterable[str]) -> None:
        """Compiles the layers between these tensors and those that are known, with an output for each."""
        layers = self._model.ancestors([name for name in names if name not in self._values], self._values)
        if not layers:
            return
        values = self._trace.values | self._values
        try:
            seen = self._parts.tapped(layers).run(values).values
        except MissingToolError:
            raise
        except BlobkitError as error:
            self.notes.append(
                f"The layers that the real blob does not show cannot be run apart: {error.cause}"
            )
            return
        self.add(seen, values | seen)

    def rows(self) -> tuple[LayerError, ...]:
        return tuple(map(self._row, self._model.layers))

    def _row(self, layer: Layer) -> LayerError:
        names = [name for name in layer.outputs if name in self._values]
        if not names:
            return LayerError(layer.name, layer.op, None, None, None)
        source = FROM_BLOB if all(name in self._trace.read for name in names) else FROM_PART
        error = max(rms_error(self._values[name], self._exact[name]) for name in names)
        return LayerError(layer.name, layer.op, source, error, max(self._own_errors[name] for name in names))

    def tensors(self, names: Sequence[str]) -> Values:
        """With the CPU's value beside each."""
        got = {name: self._values[name] for name in names if name in self._values}
        return got | {name + EXPECTED_SUFFIX: self._exact[name] for name in names}
