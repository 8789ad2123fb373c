"""Convolutions, products of matrices, pools, resizing and recurrent layers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from blobkit.probes.models.building import Builder
from blobkit.probes.models.evaluating import Unfit
from blobkit.probes.models.specimens import Value
from blobkit.probes.models.stock.quantising import weights
from blobkit.probes.models.values import F32, I8, U8, fill

_CHANNELS = (1, 2, 3, 4, 8, 16, 16, 17, 24, 32, 48, 64, 100)
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def _window(graph: Builder, sizes: tuple[int, ...], has_dilations: bool = True) -> dict[str, Any]:
    """The attributes that convolutions and pools share. Each is None where it has its default."""
    axes = graph.x.rank - 2
    kernel = graph.each("kernel", axes, sizes)
    strides = graph.each("stride", axes, (1, 1, 2, 2, 3, 4, 9, 1))
    dilations = graph.each("dilation", axes, (1, 1, 1, 2, 3, 1, 1)) if has_dilations else [1] * axes
    is_dilated = max(dilations) > 1
    padding = graph.pick("padding", ("none", "half", "half", "any", "SAME_UPPER", "SAME_LOWER"))
    pads = None
    if padding == "half":
        pads = [size // 2 for size in kernel] * 2
    if padding == "any":
        pads = [graph.pick(f"pad {at}", range(size)) for at, size in enumerate(kernel * 2)]
    is_automatic = padding.startswith("SAME")
    if is_automatic and (is_dilated or any(np.greater(strides, kernel))):
        raise Unfit("runtimes differ on this automatic padding")
    return {
        "kernel_shape": kernel,
        "strides": strides if max(strides) > 1 else None,
        "dilations": dilations if is_dilated else None,
        "pads": pads,
        "auto_pad": padding if is_automatic else None,
    }


def _require_room(graph: Builder, window: dict[str, Any]) -> None:
    axes = graph.x.rank - 2
    pads = np.reshape(window["pads"] or [0] * 2 * axes, (2, axes)).sum(axis=0)
    reach = (np.array(window["kernel_shape"]) - 1) * (window["dilations"] or 1) + 1
    if not window["auto_pad"] and any(reach > pads + graph.x.shape[2:]):
        raise Unfit("the window is larger than the image")


def _groups(graph: Builder) -> tuple[int, int]:
    """How many there are, and the output channels of each."""
    channels = graph.x.shape[1]
    some = [n for n in (2, 3, 4) if channels % n == 0]
    groups = graph.pick("group", (1, 1, channels, *some[:1], *some[-1:], 1))
    if groups > 1 and groups == channels:
        return groups, graph.pick("multiplier", (1, 1, 2, 1))
    return groups, graph.pick("channels", _CHANNELS)


def _bias(graph: Builder, length: int) -> Value | None:
    return graph.constant(graph.filled("bias", [length])) if graph.flag("has a bias") else None


def convolution(graph: Builder, op: str) -> Value:
    window = _window(graph, (1, 3, 3, 2, 5, 7, 4, 12, 1))
    _require_room(graph, window)
    groups, each = _groups(graph)
    shape = (groups * each, graph.x.shape[1] // groups, *window["kernel_shape"])
    operands = (weights(graph, shape, math.prod(shape[1:]), 0), _bias(graph, shape[0]))
    return graph.node(op, graph.x, *operands, group=groups if groups > 1 else None, **window)


def transposed_convolution(graph: Builder, op: str) -> Value:
    window = _window(graph, (1, 2, 3, 4, 5))
    groups, each = _groups(graph)
    shape = (graph.x.shape[1], each, *window["kernel_shape"])
    if window["strides"] and not window["auto_pad"] and graph.flag("has output padding"):
        window["output_padding"] = [stride - 1 for stride in window["strides"]]
    operands = (weights(graph, shape, shape[0] * math.prod(shape[2:]), 1), _bias(graph, groups * each))
    return graph.node(op, graph.x, *operands, group=groups if groups > 1 else None, **window)


def pool(graph: Builder, op: str) -> Value:
    window = _window(graph, (2, 3, 3, 1, 4, 5, 7, 12, 2), has_dilations=op != "LpPool")
    _require_room(graph, window)
    if window["dilations"] and window["pads"] and any(np.less(graph.x.shape[2:], window["dilations"])):
        raise Unfit("a window might hold nothing but padding")
    if op == "AveragePool":
        window["count_include_pad"] = graph.flag("count_include_pad") or None
    if not window["auto_pad"]:
        window["ceil_mode"] = graph.pick("ceil_mode", (None, None, 1, None))
    return graph.node(op, graph.x, **window)


def matmul(graph: Builder, op: str) -> Value:
    shape = graph.x.shape
    columns = graph.pick("columns", _CHANNELS)
    kind = graph.pick("kind", ("weights", "weights", "batched", "on the left", "vector", "weights"))
    if kind == "weights" and graph.x.is_float:
        return graph.node(op, graph.x, weights(graph, (shape[-1], columns), shape[-1], 1))
    if kind == "on the left" and len(shape) > 1:
        return graph.node(op, graph.operand("left", (columns, shape[-2])), graph.x)
    other = shape[-1:] if kind == "vector" else (*shape[:-2], shape[-1], columns)
    return graph.node(op, graph.x, graph.operand("right", other))


def gemm(graph: Builder, op: str) -> Value:
    turned = {name: graph.flag(name) for name in ("transA", "transB")}
    rows, terms = graph.x.shape[:: -1 if turned["transA"] else 1]
    columns = graph.pick("columns", _CHANNELS)
    shape = (columns, terms) if turned["transB"] else (terms, columns)
    matrix = weights(graph, shape, terms, 1 - turned["transB"])
    added = graph.pick("added", (None, (columns,), (rows, columns), (rows, 1), ()))
    return graph.node(
        op,
        graph.x,
        matrix,
        None if added is None else graph.constant(graph.filled("added", added)),
        alpha=graph.pick("alpha", (None, 0.5, None)),
        beta=graph.pick("beta", (None, -2.0, None)),
        transA=turned["transA"] or None,
        transB=turned["transB"] or None,
    )


def einsum(graph: Builder, op: str) -> Value:
    equations = {
        2: ("ij,jk->ik", "ij,kj->ik", "ij,ij->i", "ij,k->ijk"),
        3: ("bij,bjk->bik", "bij,bkj->bik", "bij,jk->bki"),
        4: ("bhij,bhkj->bhik", "bihj,bkhj->bhik", "bhij,hk->bkij"),
    }
    equation = graph.pick("equation", equations[graph.x.rank])
    first, second = equation.partition("->")[0].split(",")
    lengths = dict(zip(first, graph.x.shape, strict=True)) | {"k": graph.pick("columns", _CHANNELS)}
    other = graph.operand("other", [lengths[letter] for letter in second], "unit")
    return graph.node(op, graph.x, other, equation=equation)


def attention(graph: Builder, _: str) -> Value:
    """As exporters spell it. The current tensor is the queries."""
    *batch, queries, width = graph.x.shape
    count = graph.pick("keys", (queries, 1, 7, 16, 64, 100))
    keys = graph.input(graph.filled("keys", (*batch, count, width)))
    turned = graph.node("Transpose", keys, perm=[*range(len(batch)), len(batch) + 1, len(batch)])
    scores = graph.node("Mul", graph.node("MatMul", graph.x, turned), graph.constant(width**-0.5))
    if graph.flag("has a mask"):
        mask = np.triu(np.full((queries, count), -100), 1).astype(graph.x.dtype)
        scores = graph.node("Add", scores, graph.given("mask", mask))
    values = graph.input(graph.filled("values", (*batch, count, width)))
    return graph.node("MatMul", graph.node("Softmax", scores, axis=-1), values)


def integer_product(graph: Builder, op: str) -> Value:
    """QLinearMatMul and QLinearConv, which take codes and give codes."""
    channels = graph.pick("channels", _CHANNELS)
    size = graph.pick("kernel", (1, 3))
    is_convolution = op == "QLinearConv"
    shape = (channels, graph.x.shape[1], size, size) if is_convolution else (graph.x.shape[-1], channels)
    terms = math.prod(shape) // channels
    zero = graph.constant(graph.pick("zero point", (0, 5)))
    middle = graph.constant(128 if graph.x.dtype == U8 else 0)
    matrix = graph.constant(fill("wide", I8, shape, graph.random("weights")), I8)
    spread = float(np.abs(graph.x.array.astype(float) - zero.array).mean() + 1) * terms**0.5
    scales = [graph.constant(one, F32) for one in (2.0**-5, 2.0**-7, spread * 2.0**-11)]
    operands = (graph.x, scales[0], zero, matrix, scales[1], graph.constant(0, I8), scales[2], middle)
    return graph.node(op, *operands, pads=[size // 2] * 4 if is_convolution else None)


def resize(graph: Builder, op: str) -> Value:
    mode = graph.pick("mode", ("nearest", "linear", "linear", "cubic", "nearest"))
    transforms = (None, "asymmetric", "align_corners", "pytorch_half_pixel")
    roundings = (None, "floor", "ceil", "round_prefer_ceil") if mode == "nearest" else (None,)
    resized = min(graph.x.rank - 2, 2)
    factors = [1] * (graph.x.rank - resized) + graph.each("factor", resized, (2, 2, 3, 4, 0.5, 1.5, 1, 0.25))
    sizes = np.multiply(graph.x.shape, factors)
    by_size = graph.flag("by sizes") or bool((sizes % 1).any())  # runtimes differ on a size that is cut off
    given = (None, graph.integers(np.ceil(sizes))) if by_size else (graph.constant(factors, F32),)
    return graph.node(
        op,
        graph.x,
        None,
        *given,
        mode=mode,
        coordinate_transformation_mode=graph.pick("transform", transforms),
        nearest_mode=graph.pick("nearest_mode", roundings),
    )


def grid_sample(graph: Builder, op: str) -> Value:
    shape = (graph.x.shape[0], *graph.each("size", 2, (1, 2, 5, 16)), 2)
    grid = graph.filled("grid", shape, graph.pick("reach", ("unit", "normal")))
    return graph.node(
        op,
        graph.x,
        graph.input(grid),
        mode=graph.pick("mode", (None, "nearest", "cubic")),
        padding_mode=graph.pick("padding_mode", (None, "border", "reflection")),
        align_corners=graph.flag("align_corners") or None,
    )


def recurrent(graph: Builder, op: str) -> Value:
    steps, batch, width = graph.x.shape
    if steps > 16 or batch > 8:
        raise Unfit("it would be unrolled into a large graph")
    direction = graph.pick("direction", (None, "reverse", "bidirectional"))
    ways = 2 if direction == "bidirectional" else 1
    hidden = graph.pick("hidden_size", (1, 3, 8, 16, 32))
    rows = _GATES[op] * hidden
    shapes = {"W": (ways, rows, width), "R": (ways, rows, hidden), "B": (ways, 2 * rows)}
    matrices = [graph.constant(graph.filled(name, shape, "unit") / 4) for name, shape in shapes.items()]
    state = graph.input(graph.filled("state", (ways, batch, hidden), "unit")) if graph.flag("state") else None
    return graph.node(
        op,
        graph.x,
        *matrices,
        None,
        state,
        outputs=graph.pick("outputs", (1, 2)),
        hidden_size=hidden,
        direction=direction,
        linear_before_reset=graph.flag("linear_before_reset") if op == "GRU" else None,
    )
