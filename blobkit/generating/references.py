"""The right answer for an ONNX model: from ONNX's own reference, and from ONNX Runtime."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from blobkit.graph.onnx_import.files import OnnxFile
from blobkit.graph.onnx_import.sizing import declared_dims
from blobkit.running.arrays import Array

STANDARD = "ONNX's reference"
RUNTIME = "ONNX Runtime"

# ONNX's reference has loops in Python, mostly over an output's elements.
_MOST_FOR_PYTHON = 20_000  # elements
_MOST_READ_BY_PYTHON = 50_000
_LARGEST_FILE_FOR_PYTHON = 256 << 10  # bytes


def answers(model: Any, inputs: Sequence[Array]) -> Iterator[tuple[str, list[Array]]]:
    """Who answered, and the outputs. One that lacks an operator, or rejects the values, is left out."""
    feeds = {port.name: array for port, array in zip(model.graph.input, inputs, strict=True)}
    shapes = (port.type.tensor_type.shape for port in model.graph.output)
    written = sum(math.prod(dim.dim_value for dim in shape.dim) for shape in shapes)
    is_small = written <= _MOST_FOR_PYTHON and sum(array.size for array in inputs) <= _MOST_READ_BY_PYTHON
    return _answers(model, feeds, (STANDARD, RUNTIME) if is_small else (RUNTIME, STANDARD))


def file_answers(path: Path, feeds: Mapping[str, Array]) -> Iterator[tuple[str, dict[str, Array]]]:
    """As `answers`, with the outputs by name. A large model is left to ONNX Runtime."""
    graph = OnnxFile(path).model.graph
    ranks = {port.name: declared_dims(port.type) for port in graph.input}
    feeds = {name: one.reshape(()) if ranks.get(name) == () else one for name, one in feeds.items()}
    has_small_inputs = sum(one.size for one in feeds.values()) <= _MOST_FOR_PYTHON
    is_small = has_small_inputs and path.stat().st_size <= _LARGEST_FILE_FOR_PYTHON
    for name, outputs in _answers(os.fspath(path), feeds, (STANDARD, RUNTIME) if is_small else (RUNTIME,)):
        yield name, dict(zip((port.name for port in graph.output), outputs, strict=True))


def _answers(
    model: Any, feeds: Mapping[str, Array], names: Sequence[str]
) -> Iterator[tuple[str, list[Array]]]:
    """`model` is a ModelProto or a file's name."""
    for name in names:
        run = _by_onnx if name == STANDARD else _by_runtime
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                outputs = [np.asarray(one) for one in run(model, {k: v.copy() for k, v in feeds.items()})]
        except Exception:  # noqa: BLE001 (both raise every kind)
            continue
        yield name, outputs


def _by_onnx(model: Any, feeds: dict[str, Array]) -> Any:
    return import_module("onnx.reference").ReferenceEvaluator(model).run(None, feeds)


def _by_runtime(model: Any, feeds: dict[str, Array]) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = import_module("onnxruntime")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # fatal errors only
    options.intra_op_num_threads = 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model if isinstance(model, str) else model.SerializeToString()
    session = runtime.InferenceSession(source, options, ["CPUExecutionProvider"])
    return session.run(None, feeds)
