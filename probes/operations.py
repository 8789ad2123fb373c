"""Stock operations, each with a one-node graph and what NumPy says it computes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blobkit.formats.dtypes import numpy_dtype
from blobkit.graph import Graph, Tensor, input, op
from blobkit.intel.precision import keeping_f32
from blobkit.running.arrays import Array

FLOATS = ("f16", "f32")
NUMBERS = ("f16", "f32", "i32")
INTEGERS = ("i32",)
_INTEGER_SCALE = 25


@dataclass(frozen=True)
class Operation:
    name: str
    reference: Callable[..., Any]  # on float64 or int64
    ranges: Sequence[tuple[float, float]] = ((-4, 4),)  # one for each input
    dtypes: Sequence[str] = FLOATS  # those for which OpenVINO defines it
    constants: Sequence[object] = ()  # further inputs
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def apply(self, *inputs: Tensor) -> Tensor:
        if self.name == "Select":
            inputs = (op("Convert", inputs[0], destination_type="boolean"), *inputs[1:])
        result: Tensor = op(self.name, *inputs, *self.constants, **self.attributes)
        return result

    def graph(self, dtype: str, shape: Sequence[int]) -> Graph:
        inputs = [input(f"x{at}", shape=shape, dtype=dtype) for at in range(len(self.ranges))]
        return Graph(inputs, [self.apply(*inputs)], self.name)

    def config(self, dtype: str) -> dict[str, str]:
        """Without this, Intel's compiler computes FP32 in FP16."""
        return keeping_f32([self.name]) if dtype == "f32" else {}

    def inputs(self, dtype: str, shape: Sequence[int]) -> list[Array]:
        random = np.random.default_rng(0)
        arrays = []
        for low, high in self.ranges:
            values = random.uniform(low, high, shape)
            if dtype in INTEGERS:
                values = np.round(values * (1 if self.name == "Power" else _INTEGER_SCALE))
            arrays.append(values.astype(numpy_dtype(dtype)))
        if self.name == "Select":
            arrays[0][arrays[0] < 0] = 0
        return arrays

    def expected(self, inputs: Sequence[Array]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(
                self.reference(*(x.astype(np.float64 if x.dtype.kind == "f" else np.int64) for x in inputs))
            )


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _log_softmax(x: Array) -> Any:
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else a // b


_erf = np.vectorize(math.erf)
_ANY = (-4, 4)
_POSITIVE = (0.1, 4)
_UNIT = (-0.95, 0.95)
_LAST = [[-1]]
_PAIR = (_ANY, _ANY)
_QUOTIENT = (_ANY, (0.5, 4))
_KEEP = {"keep_dims": True}

_LISTED = (
    Operation("Abs", np.abs, dtypes=NUMBERS),
    Operation("Sign", np.sign, dtypes=NUMBERS),
    Operation("Negative", np.negative, dtypes=NUMBERS),
    Operation("Relu", lambda x: np.maximum(x, 0), dtypes=NUMBERS),
    Operation("Clamp", lambda x: np.clip(x, -3, 2), dtypes=NUMBERS, attributes={"min": -3, "max": 2}),
    Operation("Floor", np.floor, dtypes=NUMBERS),
    Operation("Ceiling", np.ceil),
    Operation("Round", np.rint),
    Operation("Exp", np.exp),
    Operation("Log", np.log, [_POSITIVE]),
    Operation("Sqrt", np.sqrt, [_POSITIVE]),
    Operation("Sin", np.sin),
    Operation("Cos", np.cos),
    Operation("Tan", np.tan, [(-1.4, 1.4)]),
    Operation("Asin", np.arcsin, [_UNIT]),
    Operation("Acos", np.arccos, [_UNIT]),
    Operation("Atan", np.arctan),
    Operation("Sinh", np.sinh),
    Operation("Cosh", np.cosh),
    Operation("Tanh", np.tanh),
    Operation("Asinh", np.arcsinh),
    Operation("Acosh", np.arccosh, [(1.05, 8)]),
    Operation("Atanh", np.arctanh, [_UNIT]),
    Operation("Erf", _erf),
    Operation("Sigmoid", _sigmoid),
    Operation("HSigmoid", lambda x: np.clip(x + 3, 0, 6) / 6),
    Operation("HardSigmoid", lambda x: np.clip(0.25 * x + 0.5, 0, 1), constants=[0.25, 0.5]),
    Operation("HSwish", lambda x: x * np.clip(x + 3, 0, 6) / 6),
    Operation("Swish", lambda x: x * _sigmoid(x)),
    Operation("Mish", lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    Operation("SoftPlus", lambda x: np.log1p(np.exp(x))),
    Operation("SoftSign", lambda x: x / (1 + np.abs(x))),
    Operation("Elu", lambda x: np.where(x > 0, x, 1.5 * np.expm1(x)), attributes={"alpha": 1.5}),
    Operation("Selu", lambda x: 1.25 * np.where(x > 0, x, 1.5 * np.expm1(x)), constants=[1.5, 1.25]),
    Operation("Gelu", lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2),
    Operation("Softmax", lambda x: np.exp(_log_softmax(x)), attributes={"axis": -1}),
    Operation("LogSoftmax", _log_softmax, attributes={"axis": -1}),
    Operation("CumSum", lambda x: x.cumsum(-1), [(0, 1)], NUMBERS, [-1]),
    Operation(
        "MVN",
        lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5),
        constants=_LAST,
    ),
    Operation("NormalizeL2", lambda x: x / np.sqrt((x * x).sum(-1, keepdims=True)), constants=_LAST),
    Operation("ReduceMax", lambda x: x.max(-1, keepdims=True), [_ANY], NUMBERS, _LAST, _KEEP),
    Operation("ReduceSum", lambda x: x.sum(-1, keepdims=True), [(0, 1)], NUMBERS, _LAST, _KEEP),
    Operation("ReduceL1", lambda x: np.abs(x).sum(-1, keepdims=True), [_ANY], FLOATS, _LAST, _KEEP),
    Operation("Maximum", np.maximum, _PAIR, NUMBERS),
    Operation("Minimum", np.minimum, _PAIR, NUMBERS),
    Operation("Add", np.add, _PAIR, NUMBERS),
    Operation("Subtract", np.subtract, _PAIR, NUMBERS),
    Operation("Multiply", np.multiply, _PAIR, NUMBERS),
    Operation("Divide", _divide, _QUOTIENT, NUMBERS),
    Operation("Power", np.power, [(0.6, 4), (0, 3)], NUMBERS),
    Operation("SquaredDifference", lambda a, b: (a - b) ** 2, _PAIR, NUMBERS),
    Operation("FloorMod", np.mod, _QUOTIENT, NUMBERS),
    Operation("Mod", np.fmod, _QUOTIENT, NUMBERS),
    Operation("PRelu", lambda x, slope: np.where(x > 0, x, x * slope), _PAIR),
    Operation("BitwiseAnd", np.bitwise_and, _PAIR, INTEGERS),
    Operation("BitwiseOr", np.bitwise_or, _PAIR, INTEGERS),
    Operation("BitwiseXor", np.bitwise_xor, _PAIR, INTEGERS),
    Operation("Greater", np.greater, _PAIR, NUMBERS),
    Operation("Select", np.where, [_ANY] * 3, NUMBERS),
)
OPERATIONS = {operation.name: operation for operation in _LISTED}
