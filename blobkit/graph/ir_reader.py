"""Reading static OpenVINO IR, version 11, into a Graph, without OpenVINO."""

from __future__ import annotations

import re
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import BlobkitError, DamagedError, UnknownFormatError, UnsupportedError
from blobkit.formats.layout import align
from blobkit.graph.graph import Graph, UniqueNames
from blobkit.graph.serialize import PRECISIONS, WEIGHT_ALIGNMENT
from blobkit.graph.specs import NUMPY_TYPES, TensorSpec
from blobkit.graph.state import READ_VALUE, Variables
from blobkit.graph.tensor import CONSTANT, PARAMETER, Node, Tensor

Weights = bytes | memoryview

_DTYPES = {precision: dtype for dtype, precision in PRECISIONS.items()}
_NAME_SEPARATOR = re.compile(r"(?<!\\),")
_EXPORT_AGAIN = "Copy or export the model again."


def parse_net(xml: bytes) -> Element:
    try:
        net = ElementTree.fromstring(xml)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DamagedError(f"the XML is malformed: {error}", _EXPORT_AGAIN) from None
    if net.tag != "net" or net.find("layers") is None:
        raise UnknownFormatError("this XML is not an OpenVINO model", "Give an ONNX file or an IR's .xml.")
    return net


def dynamic_layer(net: Element) -> Element | None:
    """The first layer with an output whose shape is not fixed."""
    for layer in net.iterfind("layers/layer"):
        dims = [dim.text or "" for dim in layer.iterfind("output/port/dim")]
        unknown_rank = layer.find("data[@shape='...']") is not None
        if unknown_rank or not all(dim.strip().isdecimal() for dim in dims):
            return layer
    return None


def read_net(net: Element, weights: Weights) -> Graph:
    """Constants are views of `weights`, not copies."""
    if (layer := dynamic_layer(net)) is not None:
        if layer.get("type") == READ_VALUE:
            raise UnsupportedError(
                f"the state that node {layer.get('name')!r} reads has no fixed shape",
                "The NPU needs static shapes: export the model with a state of a fixed size.",
            )
        raise UnsupportedError(
            f"the shape of node {layer.get('name')!r} ({layer.get('type')}) depends on the data",
            "The NPU needs static shapes: cut the model before that node, and do the rest on the host.",
        )
    try:
        return _build(net, weights)
    except BlobkitError:
        raise
    except CycleError:
        raise DamagedError("the model's edges form a cycle", _EXPORT_AGAIN) from None
    except (KeyError, ValueError, OverflowError) as error:
        raise DamagedError(
            f"a layer, port or attribute is missing or invalid: {error}", _EXPORT_AGAIN
        ) from None


def _build(net: Element, weights: Weights) -> Graph:
    layers = {layer.attrib["id"]: layer for layer in net.iterfind("layers/layer")}
    edges = {
        (edge.attrib["to-layer"], edge.attrib["to-port"]): (
            edge.attrib["from-layer"],
            edge.attrib["from-port"],
        )
        for edge in net.iterfind("edges/edge")
    }
    sources = {
        id: [edges[id, port.attrib["id"]] for port in layer.iterfind("input/port")]
        for id, layer in layers.items()
    }
    tensors: dict[tuple[str, str], Tensor] = {}
    nodes: dict[str, Node] = {}
    variables = Variables()
    producers = {id: [producer for producer, _ in ports] for id, ports in sources.items()}
    for id in TopologicalSorter(producers).static_order():
        node = nodes[id] = _node(layers[id], tuple(tensors[source] for source in sources[id]), weights)
        for port, tensor in zip(layers[id].iterfind("output/port"), variables.outputs_of(node), strict=True):
            tensors[id, port.attrib["id"]] = tensor
    inputs = [tensor for id in layers if nodes[id].op == PARAMETER for tensor in nodes[id].outputs]
    outputs: list[Tensor] = []
    names: list[str] = []
    for id in (id for id in layers if nodes[id].op == "Result"):
        (tensor,) = nodes[id].inputs
        outputs.append(tensor)
        given = _names(layers[id].get("output_names"))
        is_renamed = given and tensor.name not in given
        names.append(given[0] if is_renamed else tensor.name or f"Result_{len(names)}")
    inputs += variables.inputs
    outputs += variables.outputs.values()
    unique = [*UniqueNames().take_all(names), *variables.outputs]
    return Graph(inputs, outputs, net.get("name") or "model", output_names=unique, allow_unused_inputs=True)


def _node(layer: Element, inputs: tuple[Tensor, ...], weights: Weights) -> Node:
    op = layer.attrib["type"]
    name = layer.attrib["name"]
    data = layer.find("data")
    attrs = {} if data is None else dict(data.attrib)
    ports = layer.findall("output/port")
    specs = tuple(_spec(port, attrs.get("element_type") if not inputs else None) for port in ports)
    extras = [child for child in layer if child.tag not in ("data", "input", "output")]
    value = (
        _constant(name, attrs, specs, weights) if op == CONSTANT else _body_constants(name, extras, weights)
    )
    return Node(
        op,
        inputs,
        MappingProxyType({} if op in (CONSTANT, PARAMETER) else attrs),
        specs,
        name or None,
        opset=layer.attrib["version"],
        value=value,
        tensor_names=tuple(_names(port.get("names")) for port in ports),
        xml_extras=tuple(filter(None, map(_extra_text, extras))),
    )


def _spec(port: Element, element_type: str | None) -> TensorSpec:
    dtype = element_type or _DTYPES.get(port.attrib["precision"], port.attrib["precision"].lower())
    return TensorSpec.unchecked(tuple(int(dim.text or "") for dim in port.iterfind("dim")), dtype)


def _names(joined: str | None) -> tuple[str, ...]:
    return tuple(name.replace("\\,", ",") for name in _NAME_SEPARATOR.split(joined or "") if name)


def _stored_bytes(name: str, data: dict[str, str], weights: Weights) -> NDArray[np.uint8]:
    offset = int(data["offset"])
    size = int(data["size"])
    if offset < 0 or size < 0 or offset + size > len(weights):
        raise DamagedError(
            f"node {name!r} needs {size:,} bytes at {offset:,}, but the weights have {len(weights):,}",
            "The .bin file is cut short, or belongs to another model.",
        )
    return np.frombuffer(memoryview(weights)[offset : offset + size], np.uint8)


def _constant(
    name: str, data: dict[str, str], specs: tuple[TensorSpec, ...], weights: Weights
) -> NDArray[Any]:
    (spec,) = specs
    raw = _stored_bytes(name, data, weights)
    if spec.dtype not in NUMPY_TYPES:
        return raw
    return raw[: raw.size if spec.element_count else 0].view(NUMPY_TYPES[spec.dtype]).reshape(spec.shape)


def _body_constants(name: str, extras: list[Element], weights: Weights) -> NDArray[np.uint8] | None:
    """Gather the constants in a loop's or a branch's body, and make their offsets relative to the result."""
    pieces = []
    offset = 0
    for extra in extras:
        for data in extra.iterfind(f".//layer[@type='{CONSTANT}']/data"):
            raw = _stored_bytes(name, data.attrib, weights)
            pieces.append(np.pad(raw, (0, align(raw.size, WEIGHT_ALIGNMENT) - raw.size)))
            data.set("offset", str(offset))
            offset += pieces[-1].size
    return np.concatenate(pieces) if pieces else None


def _extra_text(element: Element) -> str:
    if element.tag == "rt_info":
        # Only a record of how OpenVINO's own passes merged nodes, and bulky.
        for attribute in element.findall("attribute[@name='fused_names']"):
            element.remove(attribute)
        if len(element) == 0:
            return ""
    return ElementTree.tostring(element, "unicode").strip()
