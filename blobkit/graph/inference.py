"""The shapes and types that operations give, by OpenVINO's operation specifications.

A rule takes a `Call` and returns the output specs. It raises ValueError for operands that cannot work,
and `NotInferable` where only the caller can know.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from numpy.typing import NDArray

from blobkit.graph.specs import DType, Shape, TensorSpec, to_dtype

Specs = Sequence[TensorSpec]


class NotInferable(ValueError):
    pass


class Operand(NamedTuple):
    """What a rule may know of an input."""

    spec: TensorSpec
    value: NDArray[Any] | None  # if it is a constant

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype


@dataclass
class Call:
    inputs: Sequence[Operand]
    attrs: dict[str, Any]  # a rule fills in those whose default depends on the operands

    @property
    def shape(self) -> Shape:
        return self.inputs[0].shape

    def output(self, shape: Iterable[int], dtype: DType | None = None) -> Specs:
        dims = tuple(shape)
        require(all(dim > 0 for dim in dims), f"the result would have the shape {dims}")
        return [TensorSpec.unchecked(dims, dtype or self.inputs[0].dtype)]

    def ints(self, position: int) -> list[int]:
        """The values of an operand that must be a constant."""
        values = self.inputs[position].value
        if values is None:
            raise NotInferable(f"input {position} is not a constant")
        require(values.dtype.kind in "iu", f"input {position} must hold integers")
        return [int(value) for value in values.flat]

    def one_int(self, position: int) -> int:
        values = self.ints(position)
        require(len(values) == 1, f"input {position} must hold one value")
        return values[0]

    def int_attr(self, name: str, least: int | None = None) -> int:
        value = self.attrs[name]
        require(isinstance(value, Integral), f"{name} must be an integer, not {value!r}")
        require(least is None or value >= least, f"{name} must be at least {least}")
        return int(value)

    def flag(self, name: str) -> bool:
        return str(self.attrs[name]).lower() in ("true", "1")

    def choice(self, name: str, *choices: str) -> str:
        value = str(self.attrs[name]).lower()
        require(value in choices, f"{name} must be one of {', '.join(choices)}")
        return value

    def axis(self, axis: int, rank: int | None = None) -> int:
        rank = len(self.shape) if rank is None else rank
        require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def axes(self, position: int, rank: int | None = None) -> list[int]:
        axes = [self.axis(axis, rank) for axis in self.ints(position)]
        require(len(set(axes)) == len(axes), "an axis is repeated")
        return axes

    def common_dtype(self, *positions: int) -> DType:
        tensors = [self.inputs[at] for at in positions if at < len(self.inputs)] or self.inputs
        require(len({tensor.dtype for tensor in tensors}) == 1, "the data types differ")
        return tensors[0].dtype

    def broadcast_shape(self) -> Shape:
        shapes = [tensor.shape for tensor in self.inputs]
        mode = self.choice("auto_broadcast", "numpy", "none", "pdpd")
        if mode == "pdpd":
            raise NotInferable("pdpd broadcasting is not modelled")
        require(mode == "numpy" or len(set(shapes)) == 1, "the shapes differ")
        return broadcast(*shapes)


Rule = Callable[[Call], Specs]


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    columns = list(zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True))
    require(all(len(set(column) - {1}) <= 1 for column in columns), "the shapes do not broadcast")
    return tuple(map(max, columns))


def same(call: Call) -> Specs:
    return [call.inputs[0].spec]


def same_with_equal_types(call: Call) -> Specs:
    return call.output(call.shape, call.common_dtype())


def predicate(call: Call) -> Specs:
    return call.output(call.shape, "boolean")


def arithmetic(call: Call) -> Specs:
    return call.output(call.broadcast_shape(), call.common_dtype())


def comparison(call: Call) -> Specs:
    call.common_dtype()
    return call.output(call.broadcast_shape(), "boolean")


def logical(call: Call) -> Specs:
    require(call.common_dtype() == "boolean", "the inputs must be boolean")
    return arithmetic(call) if len(call.inputs) > 1 else same(call)


def select(call: Call) -> Specs:
    require(call.inputs[0].dtype == "boolean", "the condition must be boolean")
    return call.output(call.broadcast_shape(), call.common_dtype(1, 2))


def convert(call: Call) -> Specs:
    call.attrs["destination_type"] = to_dtype(call.attrs["destination_type"])
    return call.output(call.shape, call.attrs["destination_type"])


def convert_like(call: Call) -> Specs:
    return call.output(call.shape, call.inputs[1].dtype)


def fake_quantize(call: Call) -> Specs:
    call.int_attr("levels", 2)
    require(call.broadcast_shape() == call.shape, "the ranges must broadcast to the data's shape")
    return same(call)


def along_axis_attribute(call: Call) -> Specs:
    call.axis(call.int_attr("axis"))
    return same(call)


def along_axes_operand(call: Call) -> Specs:
    call.axes(1)
    return same(call)


def reduction(call: Call) -> Specs:
    axes = call.axes(1)
    keep = call.flag("keep_dims")
    if keep:
        return call.output(1 if i in axes else dim for i, dim in enumerate(call.shape))
    return call.output(dim for i, dim in enumerate(call.shape) if i not in axes)


def top_k(call: Call) -> Specs:
    axis = call.axis(call.int_attr("axis"))
    shape = list(call.shape)
    shape[axis] = min(call.one_int(1), shape[axis])
    return [*call.output(shape), *call.output(shape, to_dtype(call.attrs["index_element_type"]))]


def matmul(call: Call) -> Specs:
    a, b = (tensor.shape for tensor in call.inputs)
    require(a and b, "the inputs cannot be scalars")
    if call.flag("transpose_a"):
        a = a[:-2] + a[-2:][::-1]
    if call.flag("transpose_b"):
        b = b[:-2] + b[-2:][::-1]
    inner = b[-2:][0]
    require(a[-1] == inner, f"the inner dimensions are {a[-1]} and {inner}")
    columns = b[-1:] if len(b) > 1 else ()
    return call.output(broadcast(a[:-2], b[:-2]) + a[-2:-1] + columns, call.common_dtype())


def attention(call: Call) -> Specs:
    query, key, value = (tensor.shape for tensor in call.inputs[:3])
    require(min(map(len, (query, key, value))) >= 3, "query, key and value need a rank of 3 or more")
    require(query[-1] == key[-1] and key[-2] == value[-2], "query, key and value do not fit each other")
    batch = broadcast(query[:-2], key[:-2], value[:-2])
    return call.output((*batch, query[-2], value[-1]), call.common_dtype(0, 1, 2))


def _per_axis(call: Call, name: str, default: int) -> tuple[int, ...]:
    """An attribute with a value for each spatial axis. One number stands for all of them."""
    count = len(call.shape) - 2
    given = call.attrs[name]
    require(count > 0, "the data needs batch, channel and spatial axes")
    given = default if given is None else given
    values = tuple(given) if isinstance(given, list | tuple) else (given,) * count
    valid = len(values) == count and all(isinstance(v, Integral) and int(v) >= default for v in values)
    require(valid, f"{name} must be {count} integers of at least {default}")
    call.attrs[name] = values
    return values


def _sliding(call: Call, kernel: Sequence[int], round_up: bool = False) -> list[int]:
    """The spatial dims left after sliding a window."""
    strides = _per_axis(call, "strides", 1)
    dilations = _per_axis(call, "dilations", 1) if "dilations" in call.attrs else (1,) * len(strides)
    pads = map(sum, zip(_per_axis(call, "pads_begin", 0), _per_axis(call, "pads_end", 0), strict=True))
    mode = call.choice("auto_pad", "explicit", "valid", "same_upper", "same_lower")
    dims = []
    for size, window, stride, dilation, pad in zip(
        call.shape[2:], kernel, strides, dilations, pads, strict=True
    ):
        room = size + (pad if mode == "explicit" else 0) - (window - 1) * dilation - 1
        if mode.startswith("same"):
            dims.append(math.ceil(size / stride))
        else:
            require(room >= 0, "the window is larger than the padded data")
            dims.append((math.ceil(room / stride) if round_up else room // stride) + 1)
    return dims


def convolution(call: Call) -> Specs:
    data, weights = (tensor.shape for tensor in call.inputs)
    require(len(weights) == len(data) > 2 and weights[1] == data[1], "weights must be [out, in, *window]")
    return call.output((data[0], weights[0], *_sliding(call, weights[2:])), call.common_dtype())


def group_convolution(call: Call) -> Specs:
    data, weights = (tensor.shape for tensor in call.inputs)
    fits = len(weights) - 1 == len(data) > 2 and weights[0] * weights[2] == data[1]
    require(fits, "weights must be [groups, out / groups, in / groups, *window]")
    return call.output((data[0], weights[0] * weights[1], *_sliding(call, weights[3:])), call.common_dtype())


def transposed_convolution(call: Call) -> Specs:
    data, weights = (tensor.shape for tensor in call.inputs[:2])
    require(len(weights) == len(data) > 2 and weights[0] == data[1], "weights must be [in, out, *window]")
    strides, dilations = (_per_axis(call, name, 1) for name in ("strides", "dilations"))
    begin, end, extra = (_per_axis(call, name, 0) for name in ("pads_begin", "pads_end", "output_padding"))
    if len(call.inputs) > 2:
        return call.output((data[0], weights[1], *call.ints(2)), call.common_dtype(0, 1))
    if str(call.attrs["auto_pad"]).lower() != "explicit":
        raise NotInferable("auto_pad is not modelled here")
    dims = [
        strides[i] * (size - 1) + dilations[i] * (weights[2 + i] - 1) + 1 - begin[i] - end[i] + extra[i]
        for i, size in enumerate(data[2:])
    ]
    return call.output((data[0], weights[1], *dims), call.common_dtype())


def pooling(call: Call) -> Specs:
    round_up = call.choice("rounding_type", "floor", "ceil") == "ceil"
    return call.output((*call.shape[:2], *_sliding(call, _per_axis(call, "kernel", 1), round_up)))


def adaptive_pooling(call: Call) -> Specs:
    sizes = call.ints(1)
    require(len(sizes) == len(call.shape) - 2, "give one size for each spatial axis")
    return call.output((*call.shape[:2], *sizes))
