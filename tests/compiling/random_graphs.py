"""Seeded graphs that mix custom and stock nodes, against NumPy.

`python -m tests.compiling.random_graphs FIRST LAST [CHIP] [--shape 1,16,16,16]` runs a range of seeds.
"""

import argparse
import random
import sys

import numpy as np

import blobkit as npu
from tests.formats.corpus_models import evaluate
from tests.kernels import elementwise, kernel

SHAPES = [
    (1, 16, 16, 16),
    (1, 16, 8, 8),
    (1, 16, 12, 20),
    (1, 32, 9, 7),
    (1, 3, 31, 29),
    (2, 5, 48),
    (16, 64),
    (1, 24, 40, 40),
]
UNARY_CARRIERS = ["Exp", "Sigmoid", "Sqrt", "Log", "Relu", "Negative", "Tanh", "Floor", "Gelu", "HSwish"]
ROW_MEAN = kernel("""
for (unsigned r = 0, n = bk_row_length(args, 0); r < bk_rows(args); r++) {
    const __fp16 *x = bk_row(args, 0, r);
    __fp16 *y = bk_row(args, 1, r);
    float sum = 0;
    for (unsigned i = 0; i < n; i++) sum += x[i];
    for (unsigned i = 0; i < n; i++) y[i] = x[i] - sum / n + bk_scalar(args, k);
}""")
TOLERANCE = 0.01  # of the largest value; a node's own offset is many times that


class Builder:
    """Each custom node adds its own offset, so that a kernel in the wrong place changes the result."""

    def __init__(self, seed):
        self.chance, self.generator = random.Random(seed), np.random.default_rng(seed)
        self.functions = {}

    def custom(self, function, *inputs, **options):
        name = f"custom{len(self.functions)}"
        self.functions[name] = function
        return npu.custom(*inputs, name=name, **options)

    def offset(self):
        return 0.25 * (len(self.functions) % 8 + 1)

    def unary(self, x):
        k, carrier = (
            self.offset(),
            self.chance.choice([None, None, None, "Abs", "Abs", "Abs", *UNARY_CARRIERS]),
        )
        spec = npu.KernelSpec(elementwise("K - a / 2"), definitions={"K": f"{k}f"})
        return self.custom(lambda a: k - a / 2, x, kernel=spec, carrier=carrier)

    def binary(self, x, y):
        k, carrier = (
            self.offset(),
            self.chance.choice(
                [None, None, "Maximum", "Divide", "Power", "Subtract", "Multiply", "Add", "Mod"]
            ),
        )
        source = elementwise("a / 2 - b / 4 + bk_scalar(args, k)", ("f16", "f16"))
        return self.custom(
            lambda a, b: a / 2 - b / 4 + k, x, y, source=source, scalars={"k": k}, carrier=carrier
        )

    def positional(self, x):
        k, source = self.offset(), elementwise("a / 2 + bk_index(args, i) % 7 * bk_scalar(args, k) / 4")
        return self.custom(
            lambda a: a / 2 + np.arange(a.size).reshape(a.shape) % 7 * k / 4,
            x,
            source=source,
            scalars={"k": k},
        )

    def by_rows(self, x):
        k = self.offset()
        return self.custom(
            lambda a: a - a.mean(-1, keepdims=True) + k, x, source=ROW_MEAN, scope="row", scalars={"k": k}
        )

    def weights(self, *shape, fan_in=1):
        return npu.constant((self.generator.standard_normal(shape) / np.sqrt(fan_in)).astype(np.float16))

    def dpu(self, x):
        if len(x.shape) < 4:
            return x @ self.weights(x.shape[-1], x.shape[-1], fan_in=x.shape[-1])
        channels = x.shape[1]
        weights = self.weights(channels, channels, 3, 3, fan_in=9 * channels)
        return npu.Convolution(x, weights, pads_begin=[1, 1], pads_end=[1, 1])

    def step(self, x, y):
        steps = [
            *[lambda: self.unary(x)] * 5,
            *[lambda: self.binary(x, y)] * 2,
            lambda: self.binary(x, self.weights(x.shape[-1])),
            lambda: self.positional(x),
            lambda: self.by_rows(x),
            *[lambda: self.dpu(x)] * 3,
            *[lambda: npu.op(self.chance.choice(["Abs", "Abs", "Relu", "Sin", "Negative", "Sigmoid"]), x)]
            * 4,
            lambda: npu.op(self.chance.choice(["Add", "Maximum"]), x, y),
            lambda: npu.Clamp(x, min=0, max=6),
        ]
        return self.chance.choice(steps)()

    def ending(self, x):
        axis = self.chance.randrange(1, len(x.shape))
        endings = [
            *[lambda: x] * 3,
            lambda: npu.Slice(x, [1], [x.shape[axis] // 2 + 1], [1], [axis]),
            lambda: npu.Transpose(x, [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]),
            lambda: npu.Convert(x, destination_type="f32"),
        ]
        return self.chance.choice(endings)()

    def graph(self, shape=None):
        shape = shape or self.chance.choice(SHAPES)
        x = npu.input("x", shape=shape, dtype="f16")
        tensors = [x]
        while len(tensors) < self.chance.randint(4, 10) or not self.functions:
            tensors.append(self.step(*self.chance.choices(tensors[-3:], k=2)))
        used = {source for tensor in tensors for source in tensor.producer.inputs}
        return npu.Graph([x], [self.ending(tensor) for tensor in tensors if tensor not in used])


def check(seed, chip=None, shape=None, **options):
    builder = Builder(seed)
    graph = builder.graph(shape)
    program = npu.compile(graph, compiler="offline", chip=chip, backend="emulator", **options)
    inputs = {"x": builder.generator.uniform(-2, 2, graph.inputs[0].shape).astype(np.float16)}
    results = program.run(inputs)
    for name, expected in evaluate(graph, inputs, builder.functions).items():
        np.testing.assert_allclose(results[name], expected, atol=TOLERANCE * (1 + np.abs(expected).max()))
    nodes = [group["node"] for group in program.blob.inspect()["groups"] if group["node"]]
    assert sorted(nodes) == sorted(builder.functions)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("chip", nargs="?")
    parser.add_argument("--shape", type=lambda text: tuple(map(int, text.split(","))), help="for every graph")
    options = parser.parse_args()
    seeds = range(options.first, options.last + 1)
    failures = 0
    for seed in seeds:
        try:
            check(seed, options.chip, options.shape)
        except (npu.BlobkitError, AssertionError) as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error).strip()[:600]}", flush=True)
    print(f"{len(seeds) - failures} of {len(seeds)} graphs match NumPy")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
