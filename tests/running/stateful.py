"""A small model with two variables, and what it should give."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops

SHAPE = (1, 32)
STEPS = list(np.random.default_rng(0).normal(size=(3, *SHAPE)).astype(np.float16).astype(np.float32))


def variable(name, shape=SHAPE):
    info = ov.op.util.VariableInfo()
    info.data_shape = ov.PartialShape(list(shape))
    info.data_type = ov.Type.f32
    info.variable_id = name
    return ov.op.util.Variable(info)


def running_sum(initial, rows=1):
    """y = |the sum of all x| - the x before. The sum starts from zeros, a constant, or the first input."""
    given = ops.parameter([rows, 32], np.float32, name="x")
    x = given if rows == 1 else ops.reduce_sum(given, [0], keep_dims=True)
    total, previous = variable("total"), variable("previous")
    zeros = ops.constant(np.zeros(SHAPE, np.float32))
    start = {
        "zeros": zeros,
        "constant": ops.constant(np.linspace(-2, 2, 32, dtype=np.float32)[None]),
        "input": ops.tanh(x),
    }[initial]
    summed = ops.add(ops.read_value(start, total), x)
    y = ops.subtract(ops.abs(summed), ops.read_value(previous))
    y.output(0).set_names({"y"})
    return ov.Model([ops.result(y)], [ops.assign(summed, total), ops.assign(x, previous)], [given])


def save(model, folder):
    ov.save_model(model, folder / "model.xml", compress_to_fp16=False)
    return folder / "model.xml"


def wanted(initial="zeros", steps=STEPS):
    """In NumPy, since OpenVINO's CPU plugin gives junk when an input is assigned as it is."""
    sums = np.array([x.sum(axis=0, keepdims=True) for x in steps])
    start = {"zeros": 0, "constant": np.linspace(-2, 2, 32), "input": np.tanh(sums[0])}[initial]
    return np.abs(start + sums.cumsum(axis=0)) - np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
