"""Operators in terms of simpler ones, where ONNX gives no such body and the generator has no sound C."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper, parser

# Dividing by log(u) undoes the rounding of u, which would swamp a small x.
_EXPM1 = """(x) => (y) {
    k = Constant<value_float = 1.0>() one = CastLike(k, x) u = Exp(x) d = Sub(u, one) l = Log(u)
    ratio = Div(x, l) near = Mul(d, ratio) is_one = Equal(u, one) small = Where(is_one, x, near)
    size = Abs(x) is_small = Less(size, one) y = Where(is_small, small, d) }"""
_LOG1P = """(x) => (y) {
    k = Constant<value_float = 1.0>() one = CastLike(k, x) u = Add(x, one) d = Sub(u, one) l = Log(u)
    ratio = Div(x, d) near = Mul(l, ratio) is_one = Equal(u, one) small = Where(is_one, x, near)
    size = Abs(x) is_small = Less(size, one) y = Where(is_small, small, l) }"""
# C leaves a shift by a negative count, or by the whole width, undefined. ONNX does not.
_SHIFT = """(x, count) => (y) {{
    k = Constant<value_int = {last}>() last = CastLike(k, x) zero = Sub(last, last) one = Div(last, last)
    safe = Clip(count, zero, last) is_safe = Equal(safe, count)
    shifted = BitShift<direction = "{direction}">(x, safe)
    is_negative = Less(x, zero) ones = Sub(zero, one) sign = Where(is_negative, ones, zero)
    y = Where(is_safe, shifted, {fill}) }}"""
_SCATTER_MEAN = """(data, indices, updates) => (y) {
    k = Constant<value_float = 1.0>() one = CastLike(k, data) whole = Shape(data) part = Shape(updates)
    start = Expand(one, whole) steps = Expand(one, part)
    counts = ScatterND<reduction = "add">(start, indices, steps)
    sums = ScatterND<reduction = "add">(data, indices, updates) y = Div(sums, counts) }"""
_GLOBAL_LP_POOL = """(x) => (y) {{
    k = Constant<value_float = {p}>() p = CastLike(k, x) size = Abs(x) powers = Pow(size, p)
    mean = GlobalAveragePool(powers) all = Size(x) planes = Size(mean) n = Div(all, planes)
    count = CastLike(n, x) sum = Mul(mean, count) root = Reciprocal(p) y = Pow(sum, root) }}"""

DEFINED = frozenset(("BitShift", "Expm1", "GlobalLpPool", "Log1p"))


def own_definition(node: Any, types: Sequence[Any]) -> Any:
    """A FunctionProto, or None."""
    attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
    text = {"Expm1": _EXPM1, "Log1p": _LOG1P}.get(node.op_type)
    if node.op_type == "BitShift":
        width = 8 * np.dtype(helper.tensor_dtype_to_np_dtype(types[0].tensor_type.elem_type)).itemsize
        direction = attributes["direction"].decode()
        text = _SHIFT.format(
            last=width - 1, direction=direction, fill="zero" if direction == "LEFT" else "sign"
        )
    elif node.op_type == "ScatterND" and attributes.get("reduction") == b"mean":
        text = _SCATTER_MEAN
    elif node.op_type == "GlobalLpPool":
        text = _GLOBAL_LP_POOL.format(p=float(attributes.get("p", 2)))
    return text and parser.parse_function(f'<domain: "own", opset_import: ["": 21]> body {text}')
