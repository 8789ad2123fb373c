"""Writing a graph as OpenVINO IR, version 11."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import InputError
from blobkit._base.jobs import require_unchanged
from blobkit.formats.container.variables import ASSIGN_PREFIX, READ_PREFIX, is_state, variables
from blobkit.formats.layout import align
from blobkit.graph.graph import Graph, UniqueNames
from blobkit.graph.ops import inferred_outputs
from blobkit.graph.opset import OPERATIONS
from blobkit.graph.specs import TensorSpec
from blobkit.graph.state import ASSIGN, READ_VALUE
from blobkit.graph.tensor import CONSTANT, PARAMETER, Node, Tensor
from blobkit.graph.unhandled import require_handled

# Port precisions that are not the type's name in capitals.
PRECISIONS = {"boolean": "BOOL", "f16": "FP16", "f32": "FP32", "f64": "FP64", "u1": "BIN"}
DEFAULT_CARRIERS = {1: "Abs", 2: "Maximum", 5: "FakeQuantize"}

# With EXECUTION_MODE_HINT=ACCURACY this stops the compiler from lowering the layer to FP16.
_KEEP_F32 = (
    '<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:f16" /></rt_info>'
)
_ESCAPES = str.maketrans({character: f"&#{ord(character)};" for character in '&<>"\t\n\r'})
WEIGHT_ALIGNMENT = 8


@dataclass(frozen=True)
class SerializedIR:
    xml: bytes = field(repr=False)
    weights: bytes = field(repr=False)
    custom_nodes: tuple[Node, ...]  # in graph order; `graph.layer_names` has their names in the XML


def serialize_ir(graph: Graph) -> SerializedIR:
    """The graph as Intel's compiler takes it. A custom node is written as its carrier."""
    require_handled(graph)
    writer = _Writer(graph)
    for node in graph.layer_names:
        writer.add_layer(node)
    result_names = UniqueNames()
    result_names.take_all(list(graph.layer_names.values()))
    for index, (tensor, name) in enumerate(zip(graph.outputs, graph.output_names, strict=True)):
        writer.add_result(tensor, result_names.take(f"Result_{index}"), name)
    lines = ['<?xml version="1.0" encoding="utf-8"?>', f"<net{_attributes(name=graph.name, version=11)}>"]
    lines += ["<layers>", *writer.layers, "</layers>", "<edges>", *writer.edges, "</edges>", "</net>", ""]
    return SerializedIR("\n".join(lines).encode(), b"".join(writer.weights), graph.custom_nodes)


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.layers: list[str] = []
        self.edges: list[str] = []
        self.weights: list[bytes | memoryview] = []
        self._weights_size = 0
        self._offsets: dict[tuple[int, int], int] = {}
        self._layer_names = graph.layer_names
        self._ids = {node: id for id, node in enumerate(graph.layer_names)}
        self._tensor_names = _tensor_names(graph)
        self._variables = variables(graph.input_names, graph.output_names)

    def add_layer(self, node: Node) -> None:
        name = self._layer_names[node]
        written = node if node.custom is None else _carrier(node, name)
        if node.op == PARAMETER and name in (READ_PREFIX + variable for variable in self._variables):
            (spec,) = node.output_specs
            attrs = {
                "variable_id": name.removeprefix(READ_PREFIX),
                "variable_type": spec.dtype,
                "variable_shape": spec.shape,
            }
            written = dataclasses.replace(node, op=READ_VALUE, opset="opset6", attrs=attrs)
        data = self._data(written)
        parts = [f"<data{_attributes(**data)} />"] if data else []
        if node.custom is not None and any(spec.dtype == "f32" for spec in node.output_specs):
            parts.append(_KEEP_F32)
        parts.append(self._connect(node.inputs))
        ports = (
            _port(len(node.inputs) + index, tensor.spec, self._tensor_names.get(tensor, ()))
            for index, tensor in enumerate(node.outputs)
        )
        parts += ["<output>", *ports, "</output>", *self._extras(node)]
        self._add("".join(parts), name=name, type=written.op, version=written.opset)

    def add_result(self, tensor: Tensor, layer_name: str, name: str) -> None:
        if name in (ASSIGN_PREFIX + variable for variable in self._variables):
            data = f"<data{_attributes(variable_id=name.removeprefix(ASSIGN_PREFIX))} />"
            ports = f"{self._connect([tensor])}<output>{_port(1, tensor.spec, ())}</output>"
            self._add(data + ports, name=layer_name, type=ASSIGN, version="opset6")
            return
        names = {"output_names": _join_names([name])} if name in self._tensor_names[tensor] else {}
        self._add(self._connect([tensor]), name=layer_name, type="Result", version="opset1", **names)

    def _add(self, content: str, **attributes: str) -> None:
        self.layers.append(f"<layer{_attributes(id=len(self.layers), **attributes)}>{content}</layer>")

    def _connect(self, inputs: Iterable[Tensor]) -> str:
        """The input ports of the layer that is added next, and the edges that reach them."""
        ports = []
        for port, tensor in enumerate(inputs):
            source = tensor.producer
            source_port = len(source.inputs) + tensor.output_index
            self.edges.append(
                f'<edge from-layer="{self._ids[source]}" from-port="{source_port}"'
                f' to-layer="{len(self.layers)}" to-port="{port}" />'
            )
            ports.append(_port(port, tensor.spec, ()))
        return f"<input>{''.join(ports)}</input>" if ports else ""

    def _data(self, node: Node) -> Mapping[str, Any]:
        if node.op not in (PARAMETER, CONSTANT):
            return node.attrs
        data = {"element_type": node.output_specs[0].dtype, "shape": node.output_specs[0].shape}
        if node.value is None:
            return data
        return {**data, "offset": self._store(node.value), "size": node.value.nbytes}

    def _extras(self, node: Node) -> Iterable[str]:
        if node.op == CONSTANT or node.value is None:
            return node.xml_extras
        base = self._store(node.value)
        elements = [ElementTree.fromstring(text) for text in node.xml_extras]
        for element in elements:
            for data in element.iterfind(f".//layer[@type='{CONSTANT}']/data"):
                data.set("offset", str(base + int(data.attrib["offset"])))
        return [ElementTree.tostring(element, "unicode") for element in elements]

    def _store(self, value: NDArray[Any]) -> int:
        """Where the data lies in the weights. Constants that share memory share their place."""
        require_unchanged(value)
        key = (value.ctypes.data, value.nbytes)
        if key not in self._offsets:
            padding = bytes(align(self._weights_size, WEIGHT_ALIGNMENT) - self._weights_size)
            # OpenVINO wants some weights even if the only constant is empty.
            data = value.reshape(-1).view(np.uint8).data or bytes(1)
            self._offsets[key] = self._weights_size + len(padding)
            self._weights_size += len(padding) + len(data)
            self.weights += padding, data
        return self._offsets[key]


def _carrier(node: Node, name: str) -> Node:
    """The stock operation that stands in for a custom node. It must give the same outputs."""
    assert node.custom is not None
    if node.custom.carrier is None:
        carrier = DEFAULT_CARRIERS.get(len(node.inputs))
        attrs = {}
        if carrier is None:
            raise InputError(
                f"custom node {name!r} has {len(node.inputs)} inputs, which no default carrier takes",
                "Name a carrier, or let `compile` choose one.",
            )
        if carrier == "Abs" and node.output_specs[0].dtype != node.inputs[0].dtype:
            carrier = "Convert"
            attrs = {"destination_type": node.output_specs[0].dtype}
        operation = OPERATIONS[carrier]
        node = dataclasses.replace(node, op=carrier, attrs={**operation.attributes, **attrs})
    carried = inferred_outputs(node)
    if carried is not None and carried != node.output_specs:
        raise InputError(
            f"custom node {name!r} gives {', '.join(map(str, node.output_specs))}, "
            f"but its carrier {node.op} gives {', '.join(map(str, carried))}",
            "Name a carrier that gives the same shapes and types.",
        )
    return node


def _tensor_names(graph: Graph) -> Mapping[Tensor, list[str]]:
    """OpenVINO needs a name to mean one tensor. Inputs and outputs have the first claim."""
    claims = [
        *zip(graph.input_names, graph.inputs, strict=True),
        *zip(graph.output_names, graph.outputs, strict=True),
        *((name, tensor) for node in graph.layer_names for tensor in node.outputs for name in tensor.names),
    ]
    owners: dict[str, Tensor] = {}
    for name, tensor in claims:
        if not is_state(name):
            owners.setdefault(name, tensor)
    names: dict[Tensor, list[str]] = {tensor: [] for tensor in graph.outputs}
    for name, tensor in owners.items():
        names.setdefault(tensor, []).append(name)
    return names


def _join_names(names: Iterable[str]) -> str:
    return ",".join(name.replace(",", "\\,") for name in names)


def _port(id: int, spec: TensorSpec, names: Iterable[str]) -> str:
    precision = PRECISIONS.get(spec.dtype, spec.dtype.upper())
    named = _attributes(names=joined) if (joined := _join_names(names)) else ""
    dims = "".join(f"<dim>{dim}</dim>" for dim in spec.shape)
    return f"<port{_attributes(id=id, precision=precision)}{named}>{dims}</port>"


def _attributes(**values: object) -> str:
    return "".join(f' {key}="{_text(value).translate(_ESCAPES)}"' for key, value in values.items())


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
