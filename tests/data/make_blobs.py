"""Compile the packaged samples and the tests' blobs from our own models.

Run `blobkit setup` and `blobkit setup --openvino 2026.2.1`, then `python -m tests.data.make_blobs`.
"""

from pathlib import Path

import numpy as np

from blobkit import samples
from blobkit.graph import Graph, constant, input, op, serialize_ir
from blobkit.intel.offline import compile_ir

HERE = Path(__file__).parent
KEEP_F32 = {"NPU_COMPILATION_MODE_PARAMS": "compute-layers-with-higher-precision=Abs"}


def chain(operations, shape, dtype="f16"):
    y = x = input("x", shape=shape, dtype=dtype)
    for operation in operations:
        y = op(operation, y)
    return [x], y


def maximum():
    a, b = input("a", shape=(32, 64), dtype="f16"), input("b", shape=(1, 64), dtype="f16")
    return [a, b], op("Maximum", a, b)


def mlp_weights():
    generator = np.random.default_rng(3720)
    return [(generator.standard_normal(shape) / 6).astype(np.float16) for shape in ((32, 48), (48, 16))]


def mlp():
    x = input("x", shape=(16, 32), dtype="f16")
    first, second = map(constant, mlp_weights())
    return [x], op("Abs", x @ first) @ second


def write(path, model, version="2026.5.1", config=None):
    inputs, output = model
    ir = serialize_ir(Graph(inputs, [output], path.stem, output_names=["y"]))
    path.write_bytes(compile_ir(ir.xml, ir.weights, config=config or {}, version=version))


if __name__ == "__main__":
    write(samples.ABS_F32, chain(["Abs"], (1, 2048), "f32"), config=KEEP_F32)
    write(samples.ABS_F16, chain(["Abs"], (33, 65)))
    write(HERE / "abs_f16_narrow.blob", chain(["Abs"], (33, 65)), version="2026.2.1")
    write(samples.EXP_F16, chain(["Exp"], (33, 65)))
    write(HERE / "abs_sqrt_abs.blob", chain(["Abs", "Sqrt", "Abs"], (1, 512)))
    write(HERE / "abs_converted.blob", chain(["Abs"], (33, 65), "f32"))
    write(HERE / "maximum_row.blob", maximum())
    write(HERE / "mlp.blob", mlp())
