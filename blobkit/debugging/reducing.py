"""The smallest model and inputs that still fail, for a bug report."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from blobkit._base.files import write_atomic
from blobkit._base.progress import log
from blobkit.debugging.layers import Layer, LayeredModel, Values
from blobkit.debugging.report import Reproducer
from blobkit.debugging.searching import Culprit
from blobkit.graph import serialize_ir
from blobkit.graph.cutting import cut
from blobkit.graph.models import is_onnx
from blobkit.running.arrays import write_outputs

_MOST_HALVINGS = 12  # each is a compile

Files = dict[str, bytes]  # by suffix
Fails = Callable[[Path, Sequence[Layer], Values], bool]


def files_of(output: Path) -> list[Path]:
    """All that a reproducer of that name consists of."""
    weights = [output.with_suffix(".bin")] if output.suffix.lower() == ".xml" else []
    return [output, *weights, output.with_suffix(".npz")]


def write_reproducer(
    path: Path, model: LayeredModel, culprit: Culprit, fails: Fails, output: Path
) -> Reproducer | None:
    """Every candidate is written, read back, compiled and checked. None if not even the whole model fails."""
    onnx = is_onnx(path)
    make = partial(_as_onnx, path, model) if onnx else partial(_as_ir, model)

    def still_fails(layers: Sequence[Layer], inputs: Values) -> bool:
        log.info(
            "Trying %d layers on %s", len(layers), ", ".join(str(list(x.shape)) for x in inputs.values())
        )
        with tempfile.TemporaryDirectory(prefix="blobkit-") as folder:
            _write(Path(folder, output.name), make(layers, inputs))
            return fails(Path(folder, output.name), layers, inputs)

    for layers in _surroundings(model, culprit):
        made = {name for layer in layers for name in layer.outputs}
        inputs = {name: culprit.values[name] for layer in layers for name in layer.inputs if name not in made}
        if not still_fails(layers, inputs):
            continue
        if onnx:
            inputs = _shrunk(inputs, partial(still_fails, layers))
        _write(output, make(layers, inputs))
        write_outputs(output.with_suffix(".npz"), inputs)
        return Reproducer(str(output), str(output.with_suffix(".npz")), tuple(one.name for one in layers))
    return None


def _write(output: Path, files: Files) -> None:
    for suffix, data in files.items():
        write_atomic(output.with_suffix(suffix) if suffix else output, data)


def _surroundings(model: LayeredModel, culprit: Culprit) -> Iterator[list[Layer]]:
    """Ever more layers: a fault may need a neighbour to fuse with, or a later layer to show."""
    chosen = {culprit.layer}
    steps = 1
    while True:
        yield [layer for layer in model.layers if layer in chosen]
        before = len(chosen)
        for _ in range(steps):
            names = {name for layer in chosen for name in (*layer.inputs, *layer.outputs)}
            chosen |= {one for one in model.layers if not names.isdisjoint((*one.inputs, *one.outputs))}
        if len(chosen) == before:
            return
        steps *= 2


def _shrunk(inputs: Values, still_fails: Callable[[Values], bool]) -> Values:
    """Halves an axis at a time, in all the inputs that have that length there."""
    refused: set[tuple[int, int]] = set()
    tries = 0
    while tries < _MOST_HALVINGS:
        axes = {
            (length, axis - x.ndim)
            for x in inputs.values()
            for axis, length in enumerate(x.shape)
            if length > 1
        }
        if not axes - refused:
            break
        length, axis = max(axes - refused)
        for half in (range(length // 2), range(length // 2, length)):
            tries += 1
            smaller = {
                name: x.take(half, axis) if x.ndim >= -axis and x.shape[axis] == length else x
                for name, x in inputs.items()
            }
            if still_fails(smaller):
                inputs = smaller
                break
        else:
            refused.add((length, axis))
    return inputs


def _as_ir(model: LayeredModel, layers: Sequence[Layer], inputs: Values) -> Files:
    ir = serialize_ir(cut(model.graph, list(inputs), model.results_of(layers)))
    return {"": ir.xml, ".bin": ir.weights}


def _as_onnx(path: Path, model: LayeredModel, layers: Sequence[Layer], inputs: Values) -> Files:
    from blobkit.graph.onnx_import.extracting import extract

    given = {model.tensors[name]: (name, array.shape) for name, array in inputs.items()}
    return {"": extract(path, model.graph, given, [model.tensors[name] for name in model.results_of(layers)])}
