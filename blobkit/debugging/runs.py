"""Compiling a model or some of its layers, and running that with tensors that go by the model's names."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from blobkit._base.errors import KernelFault
from blobkit._base.progress import log
from blobkit.debugging.chunks import Recorder
from blobkit.debugging.layers import Layer, LayeredModel, Values
from blobkit.formats.blob import BlobFile
from blobkit.formats.container.metadata import Port
from blobkit.graph import Graph
from blobkit.oracle.emulator import Settings
from blobkit.programs.building import compile
from blobkit.running.arrays import Array
from blobkit.running.backends import run_once
from blobkit.running.sessions import RunResult

EMULATOR = "emulator"


class Run(NamedTuple):
    values: Values  # of the outputs
    result: RunResult
    unwritten: KernelFault | None  # what a strict run stops at


@dataclass(frozen=True)
class Built:
    """A blob, and the tensor that each of its ports stands for."""

    blob: BlobFile
    inputs: Sequence[str]
    outputs: Sequence[str]
    shapes: Sequence[tuple[int, ...]]  # of the outputs; a blob gives a scalar the shape [1]

    @classmethod
    def of(cls, blob: BlobFile, graph: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> Built:
        """`inputs` and `outputs` are in the order of the graph that the blob was compiled from."""
        fed = _positions(blob.metadata.inputs, graph.input_names)
        given = _positions(blob.metadata.outputs, graph.output_names)
        shapes = [graph.outputs[at].shape for at in given]
        return cls(blob, [inputs[at] for at in fed], [outputs[at] for at in given], shapes)

    def arrays(self, values: Mapping[str, Array]) -> list[Array]:
        ports = self.blob.metadata.inputs
        return [values[name].reshape(port.shape) for name, port in zip(self.inputs, ports, strict=True)]

    def run(
        self,
        values: Mapping[str, Array],
        backend: str = EMULATOR,
        *,
        keep_subnormals: bool = False,
        recorder: Recorder | None = None,
    ) -> Run:
        """A kernel that leaves its output unwritten does not stop it, as it would not stop a device."""
        settings = Settings(excuses_npunlock=True, keep_subnormals=keep_subnormals, watch=recorder)
        unwritten = None
        try:
            result = run_once(self.blob, self.arrays(values), backend, settings)
        except KernelFault as fault:
            unwritten = fault
            if recorder:
                recorder.chunks.clear()
            result = run_once(
                self.blob, self.arrays(values), backend, replace(settings, allow_unwritten=True)
            )
        results = zip(self.outputs, result.values(), self.shapes, strict=True)
        return Run({name: array.reshape(shape) for name, array, shape in results}, result, unwritten)


def _positions(ports: Sequence[Port], names: Sequence[str]) -> list[int]:
    if all(port.name in names for port in ports):
        return [names.index(port.name) for port in ports]
    return list(range(len(ports)))


class Parts:
    """Compiles parts of a model, each once. `options` are those of `compile`."""

    def __init__(self, model: LayeredModel, options: Mapping[str, Any]) -> None:
        self._model = model
        self._options = options
        self._built: dict[tuple[frozenset[Layer], tuple[str, ...]], Built] = {}

    def cut(self, layers: Collection[Layer]) -> Built:
        """With no output that the rest of the model does not read, so that the layers fuse as they would."""
        return self._build(layers, self._model.results_of(layers))

    def tapped(self, layers: Collection[Layer]) -> Built:
        """With every layer's result as an output."""
        return self._build(layers, [name for layer in layers for name in layer.outputs])

    def _build(self, layers: Collection[Layer], outputs: Sequence[str]) -> Built:
        key = frozenset(layers), tuple(outputs)
        if key not in self._built:
            log.info("Compiling %d of the layers, up to %s", len(layers), list(layers)[-1].name)
            graph, inputs = self._model.part(layers, outputs)
            self._built[key] = Built.of(compile(graph, **self._options).blob._parsed, graph, inputs, outputs)
        return self._built[key]
