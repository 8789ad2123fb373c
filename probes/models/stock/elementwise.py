"""Operators that work on each element alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper

from blobkit.probes.models.building import Builder
from blobkit.probes.models.specimens import Value
from blobkit.probes.models.values import BOOL, TYPES, fill

_ATTRIBUTES: dict[str, Mapping[str, Sequence[Any]]] = {
    "BitShift": {"direction": ("LEFT", "RIGHT")},
    "Celu": {"alpha": (None, 0.5, 2.0)},
    "Elu": {"alpha": (None, 0.5, 2.0)},
    "Gelu": {"approximate": (None, "tanh")},
    "HardSigmoid": {"alpha": (None, 1 / 6, 0.5), "beta": (None, 0.25)},
    "LeakyRelu": {"alpha": (None, 0.125, 0.3, 2.0, -0.5)},
    "Selu": {"alpha": (None, 2.0), "gamma": (None, 0.5)},
    "Shrink": {"lambd": (None, 1.5), "bias": (None, 0.5)},
    "ThresholdedRelu": {"alpha": (None, 0.25, -1.0)},
}


def _attributes(graph: Builder, op: str) -> dict[str, Any]:
    return {name: graph.pick(name, options) for name, options in _ATTRIBUTES.get(op, {}).items()}


def broadcasting(graph: Builder, label: str, may_grow: bool = True) -> tuple[int, ...]:
    """A shape that broadcasts with the current tensor's."""
    shape = graph.x.shape
    kind = graph.pick(f"{label} shape", ("same", "same", "scalar", "row", "channel", "some axes", "larger"))
    if kind == "scalar":
        return ()
    if kind == "row":
        return shape[-1:]
    if kind == "channel":
        return tuple(length if axis == 1 else 1 for axis, length in enumerate(shape))
    if kind == "some axes":
        return tuple(1 if graph.flag(f"{label} lacks {axis}") else n for axis, n in enumerate(shape))
    if kind == "larger" and may_grow:
        return tuple(graph.pick(f"{label} {axis}", (1, 3)) if n == 1 else n for axis, n in enumerate(shape))
    return shape


def unary(graph: Builder, op: str) -> Value:
    return graph.node(op, graph.x, **_attributes(graph, op))


def binary(graph: Builder, op: str) -> Value:
    styles = ("nonzero",) if op in ("Div", "Mod") else ("normal", "wide", "halves")
    operands = [graph.x, graph.operand("other", broadcasting(graph, "other"), graph.pick("values", styles))]
    if graph.pick("swapped", (False, True, False)):
        operands.reverse()
    fmod = (1 if graph.x.is_float else graph.flag("fmod")) if op == "Mod" else None
    return graph.node(op, *operands, fmod=fmod)


def variadic(graph: Builder, op: str) -> Value:
    labels = ("second", "third")[: graph.pick("count", (1, 2, 1))]
    return graph.node(op, graph.x, *(graph.operand(one, broadcasting(graph, one)) for one in labels))


def power(graph: Builder, op: str) -> Value:
    exponents = (2, 3, 1, 0, 4, 0.5, -1, -0.5, 1.5, -2, None) if graph.x.is_float else (2, 3, 1, 0)
    exponent = graph.pick("exponent", exponents)
    if exponent is None:
        return graph.node(op, graph.x, graph.operand("exponents", broadcasting(graph, "exponents"), "unit"))
    return graph.node(op, graph.x, graph.constant(exponent))


def shift(graph: Builder, op: str) -> Value:
    places = graph.random("places").integers(0, 8, broadcasting(graph, "places")).astype(graph.x.dtype)
    return graph.node(op, graph.x, graph.given("places", np.asarray(places)), **_attributes(graph, op))


def clip(graph: Builder, op: str) -> Value:
    ranges = [(0, 6), (1, 3), (0, None), (None, 2)]
    if graph.x.dtype.kind != "u":
        ranges += [(-1, 1), (-4, -1), (-2, None)]
    limits = (None if one is None else graph.constant(one) for one in graph.pick("range", ranges))
    return graph.node(op, graph.x, *limits)


def prelu(graph: Builder, op: str) -> Value:
    slopes = graph.filled("slopes", broadcasting(graph, "slopes", may_grow=False), "unit")
    return graph.node(op, graph.x, graph.given("slopes", slopes))


def where(graph: Builder, op: str) -> Value:
    if graph.x.dtype == BOOL:
        dtype = graph.pick("type", TYPES[:4])
        sides = (
            graph.given(one, fill("normal", dtype, broadcasting(graph, one), graph.random(one)))
            for one in ("then", "else")
        )
        return graph.node(op, graph.x, *sides)
    condition = fill("normal", BOOL, broadcasting(graph, "condition"), graph.random("condition"))
    other = graph.operand("else", broadcasting(graph, "else"))
    return graph.node(op, graph.given("condition", condition), graph.x, other)


def cast(graph: Builder, op: str) -> Value:
    target = graph.pick("to", [one for one in TYPES if one != graph.x.dtype])
    return graph.node(op, graph.x, to=helper.np_dtype_to_tensor_dtype(target))


def swish(graph: Builder, _: str) -> Value:
    """As exporters spell it. Intel's compiler makes one kernel of it."""
    beta = graph.pick("beta", (None, 1.702))
    scaled = graph.x if beta is None else graph.node("Mul", graph.x, graph.constant(beta))
    return graph.node("Mul", graph.x, graph.node("Sigmoid", scaled))
