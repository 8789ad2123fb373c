"""The tests, which the installed onnx package makes, and the draw of one for each operator."""

from __future__ import annotations

import random
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

_LONGEST_SETTING = 8  # elements of an int64 input that is taken for axes or a shape
_LEFT_OUT = "Dropout"  # it compiles to nothing


@dataclass(frozen=True)
class Test:
    name: str
    model: Any
    feeds: dict[str, np.ndarray]
    expected: dict[str, np.ndarray]


Suite = Mapping[str, list[Test]]  # by operator


def collect() -> Suite:
    """Every test of a single node on plain arrays."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    suite: dict[str, list[Test]] = {}
    for case in cases:
        inputs, outputs = case.data_sets[0]
        if inputs and len(case.model.graph.node) == 1 and all(map(_is_plain, (*inputs, *outputs))):
            suite.setdefault(case.model.graph.node[0].op_type, []).append(_with_constant_settings(case))
    return dict(sorted(suite.items()))


def operators_of(suite: Suite) -> Suite:
    return {operator: tests for operator, tests in suite.items() if operator != _LEFT_OUT}


def draw(suite: Suite, seed: int) -> list[Test]:
    chance = random.Random(seed)
    drawn = {operator: chance.sample(tests, 1) for operator, tests in suite.items()}
    return [test for (test,) in operators_of(drawn).values()]


def _is_plain(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.size > 0


def _with_constant_settings(case: Any) -> Test:
    """The tests feed axes, shapes and scales as inputs, which a model for the NPU holds as constants."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, outputs = case.data_sets[0]
    is_resize = model.graph.node[0].op_type in ("Resize", "Upsample")
    feeds = {}
    for position, (port, value) in enumerate(zip(list(model.graph.input), inputs, strict=False)):
        is_short_list = value.dtype == np.int64 and value.size <= _LONGEST_SETTING
        if position and (is_resize or is_short_list or value.ndim == 0):
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
            model.graph.input.remove(port)
        else:
            feeds[port.name] = value
    expected = dict(zip((port.name for port in model.graph.output), outputs, strict=False))
    return Test(case.name.removeprefix("test_"), model, feeds, expected)
