"""Reading ONNX and OpenVINO IR files as Graphs."""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from blobkit._base.errors import InputError, MissingToolError, UnknownFormatError, blaming
from blobkit._base.files import StrPath, map_file, open_input, read_bytes
from blobkit._base.text import printable
from blobkit.graph.graph import Graph
from blobkit.graph.ir_reader import Weights, dynamic_layer, parse_net, read_net
from blobkit.graph.specs import Shape, suggestion, to_shape
from blobkit.graph.tensor import CONSTANT

MAX_XML_BYTES = 256 << 20
EVERY_INPUT = "*"  # in `shapes`: each input that is not named

_XML_START = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<")
_ONNX_START = b"\x08"  # the tag of a ModelProto's first field
_SOURCE_LOCATION = re.compile(r"Exception from |Check '.* failed at ")


def read_model(path: StrPath, shapes: Mapping[str, Shape] | None = None) -> Graph:
    """A model file as a Graph with static shapes. `shapes` sets the shapes of inputs, by name.

    A static IR is read as it stands. Anything else goes through the `openvino` package, which also folds
    the constants and the shape arithmetic.
    """
    wanted = {name: to_shape(shape) for name, shape in (shapes or {}).items()}
    with blaming(path):
        with open_input(path) as stream:
            start = stream.read(256)
        if _XML_START.match(start):
            net = parse_net(read_bytes(path, MAX_XML_BYTES))
            weights = _weights(net, Path(path))
            if net.get("version") == "11" and dynamic_layer(net) is None:
                graph = read_net(net, weights)
                actual = {
                    name: tensor.shape for name, tensor in zip(graph.input_names, graph.inputs, strict=True)
                }
                if wanted.items() <= actual.items():
                    return graph
        elif not start.startswith(_ONNX_START) and not (start and Path(path).suffix.lower() == ".onnx"):
            raise UnknownFormatError("this is not a model", "Give an ONNX file, or the .xml file of an IR.")
        return _read_through_openvino(Path(path), wanted)


def _weights(net: Element, xml_path: Path) -> Weights:
    if net.find(f".//layer[@type='{CONSTANT}']") is None:
        return b""
    path = xml_path.with_suffix(".bin")
    if not path.exists():
        raise InputError(f"its weights, {path.name}, are missing", "Keep the .bin file beside the .xml file.")
    return map_file(path)


def import_openvino() -> Any:
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return import_module("openvino")
    except ImportError:
        raise MissingToolError(
            "reading ONNX, or changing an IR's shapes, needs the openvino package",
            'Install blobkit with its extra, `pip install ".[models]"`, or run `pip install openvino`.',
        ) from None


@contextmanager
def relayed(action: str, advice: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 (its front ends have exception types with no common base)
        lines = [
            line for line in str(error).splitlines() if line.strip() and not _SOURCE_LOCATION.match(line)
        ]
        reasons = "\n  ".join(printable(line[:500]) for line in lines[-6:])
        raise InputError(f"OpenVINO could not {action}:\n  {reasons}", advice) from None


def _read_through_openvino(path: Path, shapes: Mapping[str, Shape]) -> Graph:
    openvino = import_openvino()
    with relayed("read the model", "Check that the file is whole, and export it again."):
        model = openvino.Core().read_model(path)
    by_position = _input_shapes(model, shapes)
    with relayed("give the model those shapes", "Check the shapes of its inputs."):
        if by_position:
            model.reshape({at: openvino.PartialShape(list(shape)) for at, shape in by_position.items()})
        passes = import_module("openvino.passes")
        manager = passes.Manager()
        manager.register_pass(passes.ConstantFolding())
        manager.run_passes(model)
    with tempfile.TemporaryDirectory(prefix="blobkit-") as folder:
        xml = Path(folder, "model.xml")
        weights = Path(folder, "model.bin")
        with relayed("convert the model", "Check that the temporary folder has room for a copy of it."):
            openvino.serialize(model, xml, weights, "IR_V11")
        del model
        return read_net(parse_net(xml.read_bytes()), weights.read_bytes())


def _input_shapes(model: Any, shapes: Mapping[str, Shape]) -> dict[int, Shape]:
    """The wanted shapes by input position. Every dynamic input must have one."""
    labels = [min(port.get_names(), default=port.get_node().get_friendly_name()) for port in model.inputs]
    positions = {port.get_node().get_friendly_name(): at for at, port in enumerate(model.inputs)}
    positions |= {name: at for at, port in enumerate(model.inputs) for name in port.get_names()}
    for name in shapes.keys() - {EVERY_INPUT, *positions}:
        raise InputError(
            f"the model has no input {name!r}",
            f"{suggestion(name, positions)}Its inputs are: {', '.join(map(repr, labels))}.",
        )
    chosen = dict.fromkeys(range(len(labels)), shapes[EVERY_INPUT]) if EVERY_INPUT in shapes else {}
    chosen |= {positions[name]: shape for name, shape in shapes.items() if name in positions}
    unsettled = [
        f"{labels[at]!r} {port.get_partial_shape()}"
        for at, port in enumerate(model.inputs)
        if port.get_partial_shape().is_dynamic and at not in chosen
    ]
    if unsettled:
        raise InputError(
            f"these inputs have no fixed shape: {', '.join(unsettled)}",
            "Give each one a shape: `--shape NAME=1,128`, or `shapes={NAME: (1, 128)}` in Python.",
        )
    return chosen
