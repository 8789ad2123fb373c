"""The right answer for an ONNX model: from ONNX's own reference, and from ONNX Runtime."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from blobkit.running.arrays import Array

_LARGEST_FOR_PYTHON = 20_000  # elements; ONNX's reference has loops in Python


def answers(model: Any, inputs: Sequence[Array]) -> Iterator[tuple[str, list[Array]]]:
    """Who answered, and the outputs. One that lacks an operator, or rejects the values, is left out."""
    feeds = {port.name: array for port, array in zip(model.graph.input, inputs, strict=True)}
    references: list[tuple[str, Callable[[Any, dict[str, Array]], Any]]] = [
        ("ONNX's reference", _by_onnx),
        ("ONNX Runtime", _by_runtime),
    ]
    if sum(array.size for array in inputs) > _LARGEST_FOR_PYTHON:
        references.reverse()
    for name, run in references:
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
    session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, feeds)
