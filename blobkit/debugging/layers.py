"""A model as a row of layers under its own names, any of which the CPU can compute and the NPU compile."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blobkit.graph import NUMPY_TYPES, Graph, Node, Tensor, constant, serialize_ir
from blobkit.graph.converting import import_openvino, relayed
from blobkit.graph.cutting import part_of
from blobkit.graph.graph import UniqueNames
from blobkit.graph.ranges import MOVERS
from blobkit.graph.selection import Selection, select, units
from blobkit.kernels.replacing import Replacement, replace_nodes
from blobkit.running.arrays import Array
from blobkit.running.model_reference import IN_FP32, cpu_core, evaluate, with_references
from blobkit.running.sensitivity import Subject, Trials

Values = dict[str, Array]  # by tensor name

_NAMES = re.compile(rb'(<(?:net|layer|port)\b[^>]*?) names?="[^"]*"')
_RESHAPES = {"Reshape", "Squeeze", "Unsqueeze"}
_WIDE_INTEGERS = ("i64", "u64", "u32")  # the CPU plugin narrows them to i32, as the NPU may


@dataclass(frozen=True, eq=False)
class Layer:
    """One of the model's nodes, or all that one kernel replaces."""

    name: str
    op: str
    inputs: tuple[str, ...]  # without the constants
    outputs: tuple[str, ...]  # those that something reads
    match: Selection
    selector: str | None  # by which a kernel replaces it

    @property
    def operations(self) -> set[str]:
        """The types of OpenVINO's operations that compute it."""
        return {node.op for node in self.match.nodes}

    @property
    def only_moves(self) -> bool:
        return self.selector is None and self.operations <= MOVERS


class LayeredModel:
    """`kernels` run on the NPU. On the CPU, `references` compute the nodes that it should not or cannot."""

    def __init__(
        self,
        graph: Graph,
        kernels: Sequence[Replacement],
        references: Sequence[Replacement],
        preprocessor: Mapping[str, Any],
    ) -> None:
        self.graph = _all_named(_with_constant_shapes(graph))
        self.tensors = _by_name(self.graph)
        self.names = {tensor: name for name, tensor in reversed(self.tensors.items())}
        self.names |= {one: one.name for one in self.names if one.name and self.tensors.get(one.name) is one}
        self.layers = self._layers([*references, *kernels], {one.selector for one in kernels})
        self.producers = {name: layer for layer in self.layers for name in layer.outputs}
        self.outputs = dict(
            zip(graph.output_names, map(self.names.__getitem__, self.graph.outputs), strict=True)
        )
        self._kernels = kernels
        self._preprocessor = preprocessor
        self._on_cpu = self.graph
        for one in references:
            self._on_cpu = with_references(self._on_cpu, one)
        self._cpu_tensors = _by_name(self._on_cpu)
        self._functions: dict[Layer, Callable[[Mapping[str, Array]], Values]] = {}
        self._compiled: dict[tuple[bytes, bytes], tuple[Any, Any]] = {}

    def _layers(self, replacements: Sequence[Replacement], kernels: Collection[str]) -> list[Layer]:
        graph = self.graph
        selectors = {match: one.selector for one in replacements for match in select(graph, one.selector)}
        replaced = {node for match in selectors for node in match.nodes}
        matches = [*selectors, *(match for match in units(graph) if replaced.isdisjoint(match.nodes))]
        owners = {node: match for match in matches for node in match.nodes}
        passed_on = set(graph.outputs)
        for node in graph.nodes:
            passed_on.update(one for one in node.inputs if owners.get(one.producer) is not owners.get(node))
        position = {node: at for at, node in enumerate(graph.nodes)}
        layers = []
        for match in sorted(matches, key=lambda match: position[match.nodes[-1]]):
            read = [*match.inputs, *(one for node in match.nodes for one in node.inputs)]
            varying = (one for one in read if one.producer in graph.varying_nodes)
            inputs = dict.fromkeys(self.names[one] for one in varying if one.producer not in match.nodes)
            outputs = (self.names[one] for node in match.nodes for one in node.outputs if one in passed_on)
            selector = selectors[match] if selectors.get(match) in kernels else None
            layers.append(Layer(match.name, match.op, tuple(inputs), tuple(outputs), match, selector))
        return _producers_first(layers)

    def compute(self, layer: Layer, values: Mapping[str, Array]) -> Values:
        """The layer's right answer for these inputs."""
        if layer.operations <= _RESHAPES and len(layer.inputs) == len(layer.outputs) == 1:
            (name,) = layer.outputs  # compiling it would take far longer
            return {name: values[layer.inputs[0]].reshape(self.tensors[name].shape)}
        if layer not in self._functions:
            self._functions[layer] = self.function(layer.inputs, layer.outputs)
        return self._functions[layer](values)

    def function(
        self, inputs: Sequence[str], outputs: Sequence[str]
    ) -> Callable[[Mapping[str, Array]], Values]:
        given = {self._cpu_tensors[name]: name for name in inputs}
        part, fed = part_of(self._on_cpu, given, [self._cpu_tensors[name] for name in outputs])
        run = self._with_custom_nodes(part) if part.custom_nodes else self._in_openvino(part)
        return lambda values: dict(zip(outputs, run([values[given[one]] for one in fed]), strict=True))

    def trials(self, inputs: Sequence[str], outputs: Sequence[str], values: Mapping[str, Array]) -> Trials:
        """Of what rounding does between these tensors."""

        def read() -> Subject:
            given = {self._cpu_tensors[name]: name for name in inputs}
            part, fed = part_of(self._on_cpu, given, [self._cpu_tensors[name] for name in outputs])
            return part, {new: values[given[old]] for new, old in zip(part.inputs, fed, strict=True)}

        return Trials(read, self._preprocessor)

    def _with_custom_nodes(self, part: Graph) -> Callable[[list[Array]], list[Array]]:
        def run(arrays: list[Array]) -> list[Array]:
            values = dict(zip(part.inputs, arrays, strict=True))
            evaluate(part, values, self._preprocessor)
            return [values[one] for one in part.outputs]

        return run

    def _in_openvino(self, part: Graph) -> Callable[[list[Array]], list[Array]]:
        ir = serialize_ir(part)
        # Most layers of a deep model recur under other names, and compiling one takes longer than running it.
        key = _NAMES.sub(rb"\1", ir.xml), hashlib.sha256(ir.weights).digest()
        if key not in self._compiled:
            with relayed("compute a layer on the CPU", ""):
                model = cpu_core().read_model(ir.xml, ir.weights)
                self._compiled[key] = model, cpu_core().compile_model(model, "CPU", IN_FP32)
        model, compiled = self._compiled[key]
        has_wide_integers = any(one.dtype in _WIDE_INTEGERS for one in (*part.inputs, *part.outputs))
        exact = model if has_wide_integers else None

        def run(arrays: list[Array]) -> list[Array]:
            if exact and (results := _interpreted(exact, part, arrays)):
                return results
            with relayed("compute a layer on the CPU", ""):
                request = compiled.create_infer_request()  # one that is kept would hold its buffers
                return list(request.infer(dict(enumerate(arrays))).to_tuple())

        return run

    def completed(self, values: Mapping[str, Array], changes: Mapping[str, Array]) -> Values:
        """`values` with `changes`, and with what is missing or follows from them computed on the CPU."""
        result = {**values, **changes}
        changed = set(changes)
        for layer in self.layers:
            is_stale = not changed.isdisjoint(layer.inputs) or any(one not in result for one in layer.outputs)
            if is_stale and (wanted := [name for name in layer.outputs if name not in changes]):
                computed = self.compute(layer, result)
                result |= {name: computed[name] for name in wanted}
                changed.update(wanted)
        return result

    def ancestors(self, names: Iterable[str], known: Collection[str] = ()) -> list[Layer]:
        """The layers that compute these tensors from the inputs and the `known` ones, in order."""
        found: set[Layer] = set()
        reached = list(names)
        for name in reached:
            layer = self.producers.get(name)
            if layer and layer not in found:
                found.add(layer)
                reached += (one for one in layer.inputs if one not in known)
        return [layer for layer in self.layers if layer in found]

    def results_of(self, layers: Collection[Layer]) -> list[str]:
        """What these layers give to the rest of the model."""
        read = {name for layer in self.layers if layer not in layers for name in layer.inputs}
        read.update(self.outputs.values())
        return [name for layer in layers for name in layer.outputs if name in read]

    @cached_property
    def _with_kernels(self) -> Graph:
        graph = self.graph
        for one in self._kernels:
            graph = replace_nodes(graph, one.selector, one.kernel, **one.options)
        return graph

    def part(self, layers: Collection[Layer], outputs: Sequence[str]) -> tuple[Graph, list[str]]:
        """These layers as the NPU gets them, and the name of each input."""
        tensors = _by_name(self._with_kernels)
        made = {name for layer in layers for name in layer.outputs}
        given = {
            tensors[name]: name
            for layer in layers
            for name in layer.inputs
            if name not in made and name in tensors
        }
        part, fed = part_of(self._with_kernels, given, [tensors[name] for name in outputs])
        return part, [given[tensor] for tensor in fed]


def _interpreted(model: Any, part: Graph, arrays: Sequence[Array]) -> list[Array]:
    """By OpenVINO's reference code, which keeps every type. Empty if it lacks an operation."""
    tensor = import_openvino().Tensor
    results = [tensor(np.zeros(one.shape, NUMPY_TYPES[one.dtype])) for one in part.outputs]
    try:
        is_done = model.evaluate(results, [tensor(np.array(array, order="C")) for array in arrays])
    except RuntimeError:
        return []
    return [np.array(one.data) for one in results] if is_done else []


def _by_name(graph: Graph) -> dict[str, Tensor]:
    return {**graph.named_tensors, **dict(zip(graph.input_names, graph.inputs, strict=True))}


def _with_constant_shapes(graph: Graph) -> Graph:
    """A static IR may still ask for shapes. As the input of a part, one would make that part dynamic."""

    def fold(node: Node, inputs: tuple[Tensor, ...]) -> list[Tensor] | None:
        if node.op != "ShapeOf":
            return None
        return [constant(np.array(inputs[0].shape, NUMPY_TYPES[node.output_specs[0].dtype]))]

    return graph.rewritten(fold)


def _all_named(graph: Graph) -> Graph:
    """Names are what stays when kernels or references replace some nodes."""
    named = _by_name(graph)
    has_name = set(named.values())
    unique = UniqueNames()
    unique.take_all(list(named))
    nameless = (one for node in graph.nodes for one in node.outputs if one not in has_name)
    worth_it = (one for one in nameless if one.producer in graph.varying_nodes or one in graph.outputs)
    return graph.annotated({one: [unique.take(graph.layer_names[one.producer])] for one in worth_it}, {})


def _producers_first(layers: Sequence[Layer]) -> list[Layer]:
    """A layer with several outputs may end after the first of them is read."""
    producers = {name: layer for layer in layers for name in layer.outputs}
    order: dict[Layer, None] = {}

    def add(layer: Layer) -> None:
        for name in layer.inputs:
            if name in producers and producers[name] not in order:
                add(producers[name])
        order[layer] = None

    for layer in layers:
        add(layer)
    return list(order)
