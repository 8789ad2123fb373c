"""Operators in terms of simpler ones, where ONNX gives no such body and the generator has no sound C."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper, parser

from blobkit.generating.operators import RECURRENT
from blobkit.running.arrays import Array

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
_SCATTER_MEAN = """(data, indices, updates) => (y) {{
    k = Constant<value_float = 1.0>() one = CastLike(k, data) whole = Shape(data) part = Shape(updates)
    start = Expand(one, whole) steps = Expand(one, part)
    counts = {adding}(start, indices, steps) sums = {adding}(data, indices, updates) {dividing} }}"""
_ROUNDING_DOWN = "rest = Mod(sums, counts) even = Sub(sums, rest) y = Div(even, counts)"
_GLOBAL_LP_POOL = """(x) => (y) {{
    k = Constant<value_float = {p}>() p = CastLike(k, x) size = Abs(x) powers = Pow(size, p)
    mean = GlobalAveragePool(powers) all = Size(x) planes = Size(mean) n = Div(all, planes)
    count = CastLike(n, x) sum = Mul(mean, count) root = Reciprocal(p) y = Pow(sum, root) }}"""
# Each prefix is a row of a triangle, and is scaled by its own largest value.
_LOG_CUM_SUM_EXP = """(x) => (y) {{
    {positions} {down} {across} {outer} {inner}
    ends = Reshape(positions, down) members = Reshape(positions, across) is_in = LessOrEqual(members, ends)
    k = Constant<value_float = 0.0>() zero = CastLike(k, x) none = Log(zero)
    row = Unsqueeze(x, outer) rows = Where(is_in, row, none)
    most = ReduceMax(rows, inner) is_infinite = IsInf(most) shift = Where(is_infinite, zero, most)
    shifted = Sub(rows, shift) powers = Exp(shifted) sums = ReduceSum(powers, inner) logs = Log(sums)
    whole = Add(logs, shift) y = Squeeze(whole, inner) }}"""
# The generator would make the exponent an integer too.
_INTEGER_POWER = """(x, exponent) => (y) {
    base = Cast<to = 11>(x) wide = Cast<to = 11>(exponent) power = Pow(base, wide) y = CastLike(power, x) }"""
_CROP_AND_PAD = """(x, all_pads, value) => (y) {{
    {starts} {ends} {pads} kept = Slice(x, starts, ends) y = Pad<mode = "{mode}">(kept, pads, value) }}"""

_RESIZE_SETTINGS = ("antialias", "coordinate_transformation_mode", "cubic_coeff_a", "exclude_outside", "mode")
_RECURRENT_INPUTS = ("x", "w", "r", "bias", "lengths", "h", "c", "peepholes")

DEFINED = frozenset(("BitShift", "Expm1", "GlobalLpPool", "Log1p"))  # the generator's own C is not used


@dataclass(frozen=True)
class _Call:
    op: str
    attributes: dict[str, Any]
    samples: Sequence[Array | None]  # of each input that is given, for its type and shape
    constants: Sequence[Array | None]

    @property
    def data(self) -> Array:
        assert self.samples[0] is not None
        return self.samples[0]

    def has(self, position: int) -> bool:
        return position < len(self.samples) and self.samples[position] is not None

    def numbers(self, position: int, default: Sequence[int] | None = None) -> Sequence[Any] | None:
        """None if the input is computed."""
        if not self.has(position):
            return default
        value = self.constants[position]
        return None if value is None else value.ravel().tolist()


def own_definition(node: Any, samples: Sequence[Array | None], constants: Sequence[Array | None]) -> Any:
    """A FunctionProto, or None."""
    attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
    attributes = {key: one.decode() if isinstance(one, bytes) else one for key, one in attributes.items()}
    define = _DEFINITIONS.get(node.op_type)
    text = define and define(_Call(node.op_type, attributes, samples, constants))
    return text and parser.parse_function(f'<domain: "own", opset_import: ["": 21]> body {text}')


def _integers(name: str, values: Any) -> str:
    return f"{name} = Constant<value_ints = {[int(one) for one in values]}>()"


def _settings(attributes: dict[str, Any]) -> str:
    listed = (
        f'{key} = "{one}"' if isinstance(one, str) else f"{key} = {one}" for key, one in attributes.items()
    )
    return f"<{', '.join(listed)}>" if attributes else ""


def _shift(call: _Call) -> str:
    direction = call.attributes["direction"]
    fill = "zero" if direction == "LEFT" else "sign"
    return _SHIFT.format(last=8 * call.data.itemsize - 1, direction=direction, fill=fill)


def _scatter(call: _Call) -> str | None:
    if call.attributes.get("reduction") != "mean":
        return None
    adding = call.op + _settings(call.attributes | {"reduction": "add"})
    dividing = "y = Div(sums, counts)" if call.data.dtype.kind == "f" else _ROUNDING_DOWN
    return _SCATTER_MEAN.format(adding=adding, dividing=dividing)


def _log_cum_sum_exp(call: _Call) -> str:
    axis = call.attributes.get("axis", 0) % call.data.ndim
    length, *after = call.data.shape[axis:]
    ones = [1] * len(after)
    lists = {
        "positions": range(length),
        "down": [length, 1, *ones],
        "across": [1, length, *ones],
        "outer": [axis],
        "inner": [axis + 1],
    }
    return _LOG_CUM_SUM_EXP.format(**{name: _integers(name, values) for name, values in lists.items()})


def _backward_slice(call: _Call) -> str | None:
    starts = call.numbers(1)
    ends = call.numbers(2)
    steps = call.numbers(4)
    axes = call.numbers(3, range(len(starts or ())))
    if not (starts and ends and steps and axes) or min(steps) > 0:
        return None
    lines = []
    for at, (axis, *bounds) in enumerate(zip(axes, starts, ends, steps, strict=True)):
        lines.append(_integers(f"picks{at}", range(call.data.shape[axis])[slice(*bounds)]))
        lines.append(f"x{at + 1} = Gather<axis = {axis}>(x{at}, picks{at})")
    return f"(x0) => (x{len(axes)}) {{ {' '.join(lines)} }}"


def _negative_pad(call: _Call) -> str | None:
    given = call.numbers(1)
    axes = call.numbers(3, range(call.data.ndim))
    if not (given and axes) or min(given) >= 0:
        return None
    pads = np.zeros((2, call.data.ndim), int)
    pads[:, list(axes)] = np.reshape(given, (2, -1))
    cuts = np.maximum(-pads, 0)
    return _CROP_AND_PAD.format(
        starts=_integers("starts", cuts[0]),
        ends=_integers("ends", call.data.shape - cuts[1]),
        pads=_integers("pads", np.maximum(pads, 0).ravel()),
        mode=call.attributes.get("mode", "constant"),
    )


def _resize_by_matrices(call: _Call) -> str | None:
    """Resizing an identity matrix, which folds to a constant, gives the weights of one axis."""
    scales = call.numbers(2)
    if not scales or call.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        return None
    settings = _settings({key: one for key, one in call.attributes.items() if key in _RESIZE_SETTINGS})
    rank = call.data.ndim
    axes = zip(call.attributes.get("axes", range(rank)), scales, strict=True)
    resized = [(axis, scale) for axis, scale in axes if scale != 1]
    lines = []
    for at, (axis, scale) in enumerate(resized):
        swapped = list(range(rank))
        swapped[axis], swapped[-1] = swapped[-1], swapped[axis]
        lines += [
            _integers(f"sides{at}", [call.data.shape[axis]] * 2),
            f"blank{at} = ConstantOfShape(sides{at}) eye{at} = EyeLike(blank{at})",
            f"scales{at} = Constant<value_floats = [1.0, {scale!r}]>()",
            f'weights{at} = Resize{settings}(eye{at}, "", scales{at}) cast{at} = CastLike(weights{at}, x0)',
            f"rows{at} = Transpose<perm = {swapped}>(x{at}) mixed{at} = MatMul(rows{at}, cast{at})",
            f"x{at + 1} = Transpose<perm = {swapped}>(mixed{at})",
        ]
    return f"(x0) => (x{len(resized)}) {{ {' '.join(lines)} }}" if resized else None


def _forward_runs(call: _Call) -> str | None:
    """A recurrent layer as one forward run for each direction."""
    attributes = dict(call.attributes)
    direction = attributes.pop("direction", None)
    if direction is None or call.has(4) or any(isinstance(one, list) for one in attributes.values()):
        return None
    layout = attributes.get("layout", 0)  # also the axis of time, and in a state that of directions
    runs = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}[direction]
    outputs = ["y", "last_h", "last_c"] if call.op == "LSTM" else ["y", "last_h"]
    lines = []
    for run, step in enumerate(runs):
        lines += [
            _integers(f"run{run}", [run]),
            _integers(f"order{run}", range(call.data.shape[layout])[::step]),
        ]
        lines.append(f"x{run} = Gather<axis = {layout}>(x, order{run})")
        arguments = [f"x{run}"]
        for at, name in enumerate(_RECURRENT_INPUTS[1 : len(call.samples)], 1):
            arguments.append(f"{name}{run}" if call.has(at) else '""')
            if call.has(at):
                lines.append(
                    f"{name}{run} = Gather<axis = {layout if name in ('h', 'c') else 0}>({name}, run{run})"
                )
        results = [f"ordered{run}", *(f"{name}{run}" for name in outputs[1:])]
        lines.append(f"{', '.join(results)} = {call.op}{_settings(attributes)}({', '.join(arguments)})")
        lines.append(f"y{run} = Gather<axis = {layout}>(ordered{run}, order{run})")
    for name in outputs:
        parts = ", ".join(f"{name}{run}" for run in range(len(runs)))
        lines.append(f"{name} = Concat<axis = {layout + 1 if name == 'y' else layout}>({parts})")
    return f"({', '.join(_RECURRENT_INPUTS)}) => ({', '.join(outputs)}) {{ {' '.join(lines)} }}"


_DEFINITIONS: dict[str, Callable[[_Call], str | None]] = {
    "BitShift": _shift,
    "Expm1": lambda call: _EXPM1,
    "GlobalLpPool": lambda call: _GLOBAL_LP_POOL.format(p=float(call.attributes.get("p", 2))),
    "Log1p": lambda call: _LOG1P,
    "LogCumSumExp": _log_cum_sum_exp,
    "Pad": _negative_pad,
    "Pow": lambda call: _INTEGER_POWER if call.data.dtype.kind != "f" else None,
    "Resize": _resize_by_matrices,
    "Slice": _backward_slice,
    **dict.fromkeys(("ScatterElements", "ScatterND"), _scatter),
    **dict.fromkeys(RECURRENT, _forward_runs),
}
