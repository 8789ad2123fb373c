"""Reading ONNX and OpenVINO IR files as Graphs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from blobkit._base.errors import InputError, UnknownFormatError, blaming
from blobkit._base.files import StrPath, map_file, open_input, read_bytes
from blobkit._base.jobs import job
from blobkit.graph.converting import (
    ChooseShapes,
    ModelInput,
    fold_constants,
    import_extra,
    import_openvino,
    relayed,
    shapes_by_position,
    to_graph,
)
from blobkit.graph.graph import Graph
from blobkit.graph.hints import Hint, to_hint
from blobkit.graph.ir_reader import Weights, dynamic_layer, parse_net, read_net
from blobkit.graph.specs import Shape, to_shape
from blobkit.graph.tensor import CONSTANT

MAX_XML_BYTES = 256 << 20

_XML_START = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<")
_ONNX_START = b"\x08"  # the tag of a ModelProto's first field


@job
def read_model(
    path: StrPath, shapes: Mapping[str, Shape] | None = None, outputs: Mapping[str, Any] | None = None
) -> Graph:
    """A model file as a Graph with static shapes. `shapes` sets the shapes of inputs, by name.

    A static IR is read as it stands. Anything else goes through the `openvino` package, which also folds
    the constants and the shape arithmetic. An ONNX node that OpenVINO cannot read becomes a stand-in, to be
    replaced with a kernel. Where the model does not say what such a node gives, `outputs` does, by selector:
    a list such as `["f32[4,64]", "i32[4]"]`, or a number, the capacity of a size that depends on the data.
    """
    wanted = {name: to_shape(shape) for name, shape in (shapes or {}).items()}
    hints = {selector: to_hint(given) for selector, given in (outputs or {}).items()}
    return read_shaped(path, partial(shapes_by_position, wanted), hints)


def read_shaped(path: StrPath, choose: ChooseShapes, hints: Mapping[str, Hint]) -> Graph:
    with blaming(path):
        if is_onnx(path):
            import_extra("onnx")
            from blobkit.graph.onnx_import.reading import read_onnx

            return read_onnx(Path(path), choose, hints)
        net = parse_net(read_bytes(path, MAX_XML_BYTES))
        weights = _weights(net, Path(path))
        if net.get("version") == "11" and dynamic_layer(net) is None:
            graph = read_net(net, weights)
            inputs = [ModelInput((one.name or "", *one.names), one.shape, "") for one in graph.inputs]
            if all(inputs[at].shape == shape for at, shape in choose(inputs).items()):
                return graph
        return _reshaped_ir(Path(path), choose)


def is_onnx(path: StrPath) -> bool:
    """False for an IR. Any other file is refused."""
    with open_input(path) as stream:
        start = stream.read(256)
    if _XML_START.match(start):
        return False
    if start.startswith(_ONNX_START) or (start and Path(path).suffix.lower() == ".onnx"):
        return True
    raise UnknownFormatError(
        "this is not a model", "Give an ONNX file, or the .xml file of an IR.", file=path
    )


def _weights(net: Element, xml_path: Path) -> Weights:
    if net.find(f".//layer[@type='{CONSTANT}']") is None:
        return b""
    path = xml_path.with_suffix(".bin")
    if not path.exists():
        raise InputError(f"its weights, {path.name}, are missing", "Keep the .bin file beside the .xml file.")
    return map_file(path)


def _reshaped_ir(path: Path, choose: ChooseShapes) -> Graph:
    openvino = import_openvino()
    with relayed("read the model", "Check that the file is whole, and export it again."):
        model = openvino.Core().read_model(path)
    by_position = choose([_describe_input(port) for port in model.inputs])
    with relayed("give the model those shapes", "Check the shapes of its inputs."):
        if by_position:
            model.reshape({at: openvino.PartialShape(list(shape)) for at, shape in by_position.items()})
        fold_constants(model)
    return to_graph(model)


def _describe_input(port: Any) -> ModelInput:
    names = (*sorted(port.get_names()), port.get_node().get_friendly_name())
    shape = port.get_partial_shape()
    return ModelInput(names, tuple(shape.to_shape()) if shape.is_static else None, str(shape))
