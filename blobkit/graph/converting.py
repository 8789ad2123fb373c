"""Using the `openvino` package: importing it, relaying its errors, and turning its models into Graphs."""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from blobkit._base.errors import InputError, MissingToolError
from blobkit._base.text import printable
from blobkit.graph.graph import Graph
from blobkit.graph.ir_reader import parse_net, read_net
from blobkit.graph.specs import Shape, suggestion

EVERY_INPUT = "*"  # in `shapes`: each input that is not named

_SOURCE_LOCATION = re.compile(r"Exception from |Check '.* failed at ")


class ModelInput(NamedTuple):
    names: tuple[str, ...]  # the first is the one to show
    shape: Shape | None  # if it is fixed
    declared: str  # its shape as the model writes it


ChooseShapes = Callable[[Sequence[ModelInput]], Mapping[int, Shape]]


def import_extra(package: str) -> Any:
    try:
        return import_module(package)
    except ImportError:
        raise MissingToolError(
            f"reading ONNX, or changing an IR's shapes, needs the {package} package",
            f'Install blobkit with its extra, `pip install ".[models]"`, or run `pip install {package}`.',
        ) from None


def import_openvino() -> Any:
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    return import_extra("openvino")


def telling_lines(text: str) -> list[str]:
    """OpenVINO's message, without the lines that only point into its source."""
    lines = (line for line in text.splitlines() if line.strip() and not _SOURCE_LOCATION.match(line))
    return [printable(line[:500]) for line in lines]


@contextmanager
def relayed(action: str, advice: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 (its front ends have exception types with no common base)
        reasons = "\n  ".join(telling_lines(str(error))[-6:])
        raise InputError(f"OpenVINO could not {action}:\n  {reasons}", advice) from None


def fold_constants(model: Any) -> None:
    """Also folds the shape arithmetic, once the inputs' shapes are fixed."""
    passes = import_module("openvino.passes")
    manager = passes.Manager()
    manager.register_pass(passes.ConstantFolding())
    manager.run_passes(model)


def to_graph(model: Any) -> Graph:
    with tempfile.TemporaryDirectory(prefix="blobkit-") as folder:
        xml = Path(folder, "model.xml")
        weights = Path(folder, "model.bin")
        with relayed("convert the model", "Check that the temporary folder has room for a copy of it."):
            import_openvino().serialize(model, xml, weights, "IR_V11")
        return read_net(parse_net(xml.read_bytes()), weights.read_bytes())


def shapes_by_position(shapes: Mapping[str, Shape], inputs: Sequence[ModelInput]) -> dict[int, Shape]:
    """The wanted shapes by input position. Every dynamic input must have one."""
    positions = {name: at for at, one in enumerate(inputs) for name in one.names}
    for name in shapes.keys() - {EVERY_INPUT, *positions}:
        labels = ", ".join(repr(one.names[0]) for one in inputs)
        raise InputError(
            f"the model has no input {name!r}", f"{suggestion(name, positions)}Its inputs are: {labels}."
        )
    chosen = dict.fromkeys(range(len(inputs)), shapes[EVERY_INPUT]) if EVERY_INPUT in shapes else {}
    chosen |= {positions[name]: shape for name, shape in shapes.items() if name in positions}
    unsettled = [
        f"{one.names[0]!r} {printable(one.declared)}"
        for at, one in enumerate(inputs)
        if one.shape is None and at not in chosen
    ]
    if unsettled:
        raise InputError(
            f"these inputs have no fixed shape: {', '.join(unsettled)}",
            "Give each one a shape: `--shape NAME=1,128`, or `shapes={NAME: (1, 128)}` in Python.",
        )
    return chosen
