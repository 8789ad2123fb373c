"""One ONNX node on the CPU, in FP32: by ONNX Runtime, or by ONNX's reference where that lacks a kernel."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from blobkit.graph.converting import import_extra
from blobkit.running.arrays import Array

IR_VERSION = 10
_ONLY_FATAL = 4

_Runner = Callable[[None, dict[str, Array]], Any]


class Unfit(Exception):
    """These choices give no valid graph, or none with a defined result."""


def evaluate(
    node: onnx.NodeProto, opset: int, operands: Sequence[Array], second: bool = False
) -> list[Array]:
    """`operands` leaves out the inputs that the node does. `second` asks ONNX's reference alone."""
    bare = onnx.NodeProto(op_type=node.op_type, attribute=node.attribute)
    bare.input.extend(f"x{at}" if name else "" for at, name in enumerate(node.input))
    bare.output.extend(f"y{at}" for at in range(len(node.output)))
    for attribute in bare.attribute:
        if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT16:
            attribute.i = onnx.TensorProto.FLOAT
    feeds = dict(zip(filter(None, bare.input), (np.array(one, order="C") for one in operands), strict=True))
    codes = tuple(helper.np_dtype_to_tensor_dtype(one.dtype) for one in operands)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            results = _runner(bare.SerializeToString(), opset, codes, second)(None, feeds)
    except Exception as error:  # noqa: BLE001 (both raise every kind)
        raise Unfit(str(error)) from None
    return [np.asarray(one) for one in results[: len(node.output)]]


@lru_cache(maxsize=256)
def _runner(serialized: bytes, opset: int, codes: tuple[int, ...], second: bool) -> _Runner:
    """No shape is fixed, so that it serves while a graph is shrunk."""
    node = onnx.NodeProto.FromString(serialized)
    pairs = zip(filter(None, node.input), codes, strict=True)
    inputs = [helper.make_tensor_value_info(name, code, None) for name, code in pairs]
    outputs = list(map(helper.make_empty_tensor_value_info, node.output))
    model = as_model(helper.make_graph([node], "node", inputs, outputs), opset)
    session = None if second else _session(model)
    run: _Runner = (session or ReferenceEvaluator(model)).run
    return run


def as_model(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=IR_VERSION)


def import_runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = import_extra("onnxruntime")
    runtime.disable_telemetry_events()
    return runtime


def _session(model: onnx.ModelProto) -> Any:
    runtime = import_runtime()
    options = runtime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except runtime.capi.onnxruntime_pybind11_state.NotImplemented:
        return None
