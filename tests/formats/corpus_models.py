"""Stock operations in NumPy, in FP64: a reference that shares nothing with the emulator."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blobkit.formats.dtypes import numpy_dtype

erf = np.vectorize(math.erf)


def numbers(value):
    return [int(one) for one in (value.split(",") if isinstance(value, str) else value)]


def truth(value):
    return str(value).lower() == "true"


def windows(x, kernel, attrs):
    padding = [(0, 0), (0, 0), *zip(numbers(attrs["pads_begin"]), numbers(attrs["pads_end"]), strict=True)]
    down, across = numbers(attrs["strides"])
    return sliding_window_view(np.pad(x, padding), kernel, (2, 3))[:, :, ::down, ::across]


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def normalise(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def slice_of(x, starts, stops, steps, axes):
    index = [slice(None)] * x.ndim
    for start, stop, step, axis in zip(*map(numbers, (starts, stops, steps, axes)), strict=True):
        index[axis] = slice(start, stop, step)
    return x[tuple(index)]


PLAIN = {
    "Abs": np.abs,
    "Add": np.add,
    "Ceiling": np.ceil,
    "Convert": lambda x: x,
    "Cos": np.cos,
    "Divide": np.divide,
    "Erf": erf,
    "Exp": np.exp,
    "Floor": np.floor,
    "Gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "HSwish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "Log": np.log,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "Multiply": np.multiply,
    "Negative": np.negative,
    "Power": np.power,
    "ReLU": lambda x: np.maximum(x, 0),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": lambda x, shape: x.reshape(numbers(shape)),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Slice": slice_of,
    "SoftPlus": lambda x: np.log1p(np.exp(x)),
    "Sqrt": np.sqrt,
    "Subtract": np.subtract,
    "Tanh": np.tanh,
    "Transpose": lambda x, order: x.transpose(numbers(order)),
}
WITH_ATTRIBUTES = {
    "AvgPool": lambda a, x: windows(x, numbers(a["kernel"]), a).mean((4, 5)),
    "Clamp": lambda a, x: np.clip(x, float(a["min"]), float(a["max"])),
    "Concat": lambda a, *parts: np.concatenate(parts, int(a["axis"])),
    "Convolution": lambda a, x, w: np.einsum(
        "ncyxij,ocij->noyx", windows(x, w.shape[2:], a), w, optimize=True
    ),
    "MatMul": lambda a, x, y: x @ (y.swapaxes(-1, -2) if truth(a["transpose_b"]) else y),
    "MVN": lambda a, x, axes: normalise(x, tuple(numbers(axes)), float(a["eps"])),
    "SoftMax": lambda a, x: softmax(x, int(a["axis"])),
    "Softmax": lambda a, x: softmax(x, int(a["axis"])),
}


def evaluate(graph, inputs, custom=None):
    """The graph's outputs by name. `custom` gives the function of each custom node, by its name."""
    values = {}
    for node in graph.nodes:
        operands = [values[tensor] for tensor in node.inputs]
        if node.custom:
            value = custom[node.name](*operands)
        elif not operands:
            value = inputs[node.outputs[0].name] if node.value is None else node.value
        elif node.op in PLAIN:
            value = PLAIN[node.op](*operands)
        else:
            value = WITH_ATTRIBUTES[node.op](node.attrs, *operands)
        values[node.outputs[0]] = np.asarray(value, np.float64)
    return {name: values[tensor] for name, tensor in zip(graph.output_names, graph.outputs, strict=True)}


def inputs_for(graph):
    """Values that suit FP16, and are positive where an operation needs that."""
    generator = np.random.default_rng(0)
    ops = {node.op for node in graph.nodes}
    positive = ops & {"Log", "Power", "Divide"} or ops - {"Parameter"} == {"Sqrt"}
    high = 100 if graph.inputs[0].dtype == "i32" else 2 if len(ops) == 2 else 1
    return {
        name: generator.uniform(0.25 if positive else -high, high, tensor.shape).astype(
            numpy_dtype(tensor.dtype)
        )
        for name, tensor in zip(graph.input_names, graph.inputs, strict=True)
    }
