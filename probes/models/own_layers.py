"""The layers of a user's model as steps: alone or a few in a row, on other lengths, types and values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from hypothesis import reject
from hypothesis import strategies as st
from onnx import helper

from blobkit._base.errors import UnsupportedError
from blobkit._base.progress import log
from blobkit.graph import NUMPY_TYPES, Graph, ModelNode, Shape, Tensor, TensorSpec
from blobkit.graph.models import is_onnx, read_model
from blobkit.probes.models.building import Builder, Operator, Repertoire
from blobkit.probes.models.evaluating import Unfit
from blobkit.probes.models.specimens import Specimen, Value
from blobkit.probes.models.stock.quantising import quantised_weights
from blobkit.probes.models.stock.table import QDQ
from blobkit.probes.models.strategies import ATTEMPTS, LENGTHS, add_step, quantise, seed_of
from blobkit.probes.models.values import ANY_VALUES, F16, F32, FLOATS, TYPES, Type, fill
from blobkit.running.arrays import Array
from blobkit.running.model_reference import evaluate

_MOST_ELEMENTS = 1 << 15  # of the first input
_LONGEST_TABLE = 4096  # a vocabulary is cut to this
_LAYERS_IN_A_ROW = (1, 2, 3, 4, 2, 6, 9, 1)
_WITH_LENGTHS = ("Reshape", "Expand", "Split", "Resize")  # their constants hold lengths
_WINDOWS = ("Conv", "ConvTranspose", "AveragePool", "MaxPool")
_CHANNEL_AXIS = {"Conv": 0, "ConvTranspose": 1, "Gemm": 0, "MatMul": -1}  # of the weights
_SCALED = ("alpha", "beta", "epsilon", "gamma")
_FIRST_WITH_AXES = 13  # the opset from which a quantiser may have a scale for each channel

Lengths = Mapping[int, int]  # the model's, and what stands for each


class OwnLayers:
    def __init__(self, path: Path, shapes: Mapping[str, Shape]) -> None:
        if not is_onnx(path):
            raise UnsupportedError("only the layers of an ONNX model can be varied", "Give one.", file=path)
        self._graph = read_model(path, shapes)
        nodes = [node for node in self._graph.model_nodes if _varying_inputs(node)]
        self._layers = {f"{node.op} {node.name}": node for node in nodes if _can_be_varied(node)}
        if not self._layers:
            raise UnsupportedError(
                "it has no layer to vary", "Give a model with ONNX's own operators, on tensors.", file=path
            )
        if left := sorted({node.op for node in nodes if not _can_be_varied(node)}):
            log.warning("These are left out, for their domain, their types or a body: %s.", ", ".join(left))
        self._readers: dict[str, list[str]] = {}
        for name, node in self._layers.items():
            for tensor in _varying_inputs(node):
                self._readers.setdefault(tensor, []).append(name)
        self._constants: dict[Tensor, Array] = {}
        steps = {name: Operator(name, self._add_layer, TYPES, range(9)) for name in self._layers}
        self.repertoire = Repertoire(
            {**steps, QDQ.name: QDQ}, max(one.opset for one in self._layers.values())
        )

    @property
    def operators(self) -> list[str]:
        return list(dict.fromkeys(node.op for node in self._layers.values()))

    def graphs(self, wanted: Sequence[str]) -> st.SearchStrategy[Specimen]:
        """Each type of layer starts a graph as often as any other, however many the model has."""
        firsts = [[name for name, node in self._layers.items() if node.op == op] for op in wanted]
        return _graphs(self, firsts)

    def first_spec(self, name: str) -> TensorSpec:
        node = self._layers[name]
        return node.specs[_varying_inputs(node)[0]]

    def followers(self, name: str) -> list[str]:
        return self._readers.get(self._layers[name].outputs[0], [])

    def _add_layer(self, graph: Builder, name: str) -> Value:
        node = self._layers[name]
        varying = _varying_inputs(node)
        newest = next(reversed(graph.named), None)
        main = newest if newest in varying else varying[0]
        if len(node.specs[main].shape) != graph.x.rank:
            raise Unfit("the layer takes another rank")
        lengths = dict(reversed(list(zip(node.specs[main].shape, graph.x.shape, strict=True)))) | {1: 1}
        graph.named[main] = graph.x
        operands = [self._operand(graph, node, at, lengths) for at in range(len(node.inputs))]
        written = [name for name in node.outputs if name]
        results = graph.attach(_varied(graph, node, lengths), operands, len(written))
        graph.named.update(reversed(list(zip(written, results, strict=True))))
        return results[0]

    def _operand(self, graph: Builder, node: ModelNode, at: int, lengths: Lengths) -> Value | None:
        name = node.inputs[at]
        if name in graph.named or name not in node.specs:
            return graph.named.get(name)
        spec = node.specs[name]
        dtype = _type_in(graph, spec) if node.op != "Resize" else _type_of(spec)
        if name not in node.constants:
            shape = [lengths.get(length, length) for length in spec.shape]
            style = "halves" if dtype.kind != "f" else "positive" if node.op == "Div" else "normal"
            return graph.input(fill(style, dtype, shape, graph.random(f"input {at}")))
        array = _fitted(self._constant(node.constants[name]), node.op, lengths)
        has_weights = at == 1 and node.op in _CHANNEL_AXIS and dtype.kind == "f" and array.ndim > 1
        if has_weights and graph.repertoire.opset >= _FIRST_WITH_AXES:
            kind = graph.pick("weights", (None, None, "i8 by channel", "u8", None, None))
            if kind:
                return quantised_weights(graph, array.astype(F32), kind, _CHANNEL_AXIS[node.op])
        with np.errstate(over="ignore"):
            return graph.constant(array, dtype)

    def _constant(self, tensor: Tensor) -> Array:
        """Quantised weights are a few nodes, which OpenVINO does not fold."""
        if tensor not in self._constants:
            values: dict[Tensor, Array] = {}
            if tensor.producer.value is None or tensor.producer.inputs:
                evaluate(Graph([], [tensor]), values, {})
            self._constants[tensor] = np.asarray(values.get(tensor, tensor.producer.value))
        return self._constants[tensor].reshape(tensor.shape)


@st.composite
def _graphs(draw: st.DrawFn, layers: OwnLayers, firsts: Sequence[Sequence[str]]) -> Specimen:
    for _ in range(4 * ATTEMPTS):
        name = draw(st.sampled_from(draw(st.sampled_from(firsts))))
        builder = Builder(layers.repertoire, _varied_input(draw, layers.first_spec(name)))
        is_quantised = draw(st.sampled_from((False, False, True, False, False, False)))
        has_a_layer = False
        for _ in range(draw(st.sampled_from(_LAYERS_IN_A_ROW))):
            if is_quantised:
                quantise(draw, builder)
            if not add_step(draw, builder, partial(str, name), attempts=2):
                break
            has_a_layer = True
            if not layers.followers(name):
                break
            name = draw(st.sampled_from(layers.followers(name)))
        if has_a_layer:
            with suppress(Unfit):
                return builder.finish()
    reject()


def _varied_input(draw: st.DrawFn, spec: TensorSpec) -> Array:
    """Axes of one length change together, as they may have to."""
    changed = draw(st.sampled_from(((False,), (False, True), (False, False, True))))
    lengths = {
        length: draw(st.sampled_from(LENGTHS)) if length > 1 and draw(st.sampled_from(changed)) else length
        for length in dict.fromkeys(spec.shape)
    }
    while math.prod(lengths[length] for length in spec.shape) > _MOST_ELEMENTS:
        longest = max(lengths, key=lambda length: lengths[length] ** spec.shape.count(length))
        lengths[longest] //= 2
    dtype = _type_of(spec)
    if dtype.kind == "f":
        dtype = draw(st.sampled_from((dtype, dtype, F16 if dtype == F32 else F32, dtype)))
    style = draw(st.sampled_from(ANY_VALUES if dtype.kind == "f" else ("halves", "positive", "nonzero")))
    return fill(
        style, dtype, [lengths[length] for length in spec.shape], np.random.default_rng(seed_of(draw))
    )


def _varying_inputs(node: ModelNode) -> list[str]:
    return [name for name in node.inputs if name in node.specs and name not in node.constants]


def _can_be_varied(node: ModelNode) -> bool:
    has_a_body = any(one.type == onnx.AttributeProto.GRAPH for one in node.proto.attribute)
    specs = [node.specs[name] for name in node.inputs if name in node.specs]
    has_plain_types = all(one.dtype in NUMPY_TYPES and _type_of(one) in TYPES for one in specs)
    return not node.domain and not has_a_body and has_plain_types and onnx.defs.has(node.op)


def _type_of(spec: TensorSpec) -> Type:
    return np.dtype(NUMPY_TYPES[spec.dtype])


def _type_in(graph: Builder, spec: TensorSpec) -> Type:
    """Floats follow the current tensor's type."""
    own = _type_of(spec)
    return graph.x.dtype if own in FLOATS and graph.x.dtype in FLOATS else own


def _fitted(array: Array, op: str, lengths: Lengths) -> Array:
    """A constant for the new lengths. Weights are cut short, or repeated."""
    if op in _WITH_LENGTHS and array.dtype.kind == "i":
        return np.array([lengths.get(one, one) for one in array.ravel().tolist()]).reshape(array.shape)
    if array.dtype.kind != "f" and array.ndim < 2:
        return array
    for axis, length in enumerate(array.shape[:2] if op in _WINDOWS else array.shape):
        wanted = lengths.get(length, min(length, _LONGEST_TABLE))
        if wanted != length and op != "Resize":
            array = array.take(range(wanted), axis, mode="wrap")
    return array


def _varied(graph: Builder, node: ModelNode, lengths: Lengths) -> onnx.NodeProto:
    """The node, with one attribute changed or none."""
    attributes = {one.name: helper.get_attribute_value(one) for one in node.proto.attribute}
    if "group" in attributes:
        attributes["group"] = lengths.get(attributes["group"], attributes["group"])
    others = _other_attributes(node, graph.x.rank)
    if name := graph.pick("attribute", [None, *others, None]):
        attributes[name] = graph.pick(name, others[name])
    return helper.make_node(node.op, [], [], **{key: one for key, one in attributes.items() if one != []})


def _other_attributes(node: ModelNode, rank: int) -> dict[str, Sequence[Any]]:
    own = node.attributes
    others: dict[str, Sequence[Any]] = {
        name: (own[name] * 4, own[name] / 4) for name in _SCALED if isinstance(own.get(name), float)
    }
    others |= {
        name: (1 - own[name],) for name in ("keepdims", "count_include_pad", "ceil_mode") if name in own
    }
    if node.op in _WINDOWS:
        others["strides"] = [[stride] * (rank - 2) for stride in (1, 2, 3)]
        others["pads"] = [[0] * (rank - 2) + [end] * (rank - 2) for end in (0, 1)] + [[1] * 2 * (rank - 2)]
    if node.op == "Conv":
        others["dilations"] = [[2] * (rank - 2)]
    if node.op in ("Softmax", "LogSoftmax", "Concat") and node.opset >= _FIRST_WITH_AXES:
        others["axis"] = range(rank)
    return others
