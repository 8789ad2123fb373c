"""Intel's own kernels: where its compiler puts them, and moved into another operation's blob."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from blobkit import samples
from blobkit._base.errors import CompileError, UnsupportedError
from blobkit.blob import Blob
from blobkit.blob import open as open_blob
from blobkit.formats.blob import BlobFile
from blobkit.graph import Graph, input, op
from blobkit.oracle.compare import Tolerance
from blobkit.probes.discovery import Lab
from blobkit.probes.operations import OPERATIONS, Operation
from blobkit.probes.results import Result
from blobkit.probes.suite.checks import EXACT, Check, Trial
from blobkit.running.arrays import Array

SHAPE = (16, 128)
ODD_SHAPE = (3, 7, 37)
TILED_SHAPE = (5, 211, 1021)
# FP16 allows for a few roundings, and for transcendental instructions that are good to 6e-4.
TOLERANCES = {"f16": Tolerance(4e-3, 4e-3), "f32": Tolerance(1e-5, 1e-5), "i32": EXACT}

# Where Intel's kernels differ from NumPy, as seen in emulation. wiki/evidence.md has the evidence.
READS_HALVES = (
    "Floor",
    "Ceiling",
    "Round",
    "Sin",
    "Cos",
    "Tan",
    "Asin",
    "Acos",
    "Atan",
    "Sinh",
    "Cosh",
    "Tanh",
    "Asinh",
    "Acosh",
    "Atanh",
    "Erf",
    "Sigmoid",
    "HSigmoid",
    "HSwish",
    "Swish",
    "Mish",
    "SoftPlus",
    "SoftSign",
    "Elu",
    "Selu",
    "Gelu",
    "LogSoftmax",
    "PRelu",
)
RETURNS_AT_ONCE = (
    "Sign",
    "HardSigmoid",
    "CumSum",
    "ReduceMax",
    "ReduceL1",
    "Maximum",
    "Minimum",
    "SquaredDifference",
    "FloorMod",
)
DEVIATIONS = {
    **{(name, "f32"): "its kernel takes FP32 data for FP16" for name in READS_HALVES},
    **{(name, "f32"): "its kernel has no FP32 branch, and returns at once" for name in RETURNS_AT_ONCE},
    ("Divide", "i32"): "its kernel rounds the quotient towards zero",
    ("FloorMod", "i32"): "its kernel gives the remainder the dividend's sign",
}

_TRANSPLANTS = (
    *(("Abs", donor, "f16") for donor in ("Exp", "Sin", "Tanh", "Sigmoid", "Floor", "HSwish", "Erf")),
    *(("Abs", donor, "f32") for donor in ("Exp", "Sqrt", "Relu")),
    ("Abs", "Sign", "i32"),
    *(("Maximum", donor, dtype) for donor in ("Minimum", "SquaredDifference") for dtype in ("f16", "i32")),
    *(("Maximum", donor, "f32") for donor in ("Add", "Divide")),
)
_PACKAGED = {"abs_f16": "Abs", "abs_f32": "Abs", "exp_f16": "Exp"}


def checks(lab: Lab) -> Iterator[Check]:
    def check(name: str, make: Callable[..., Trial], *arguments: Any) -> Check:
        return Check(name, lambda name: _judge(name, lab, partial(make, lab, *arguments)))

    for sample in _PACKAGED:
        yield check(f"stock/packaged/{sample}", _packaged, sample)
    for operation in OPERATIONS.values():
        for dtype in operation.dtypes:
            yield check(f"stock/{operation.name}/{dtype}", _stock, operation, dtype, SHAPE)
        yield check(
            f"stock/{operation.name}/{operation.dtypes[0]}/odd",
            _stock,
            operation,
            operation.dtypes[0],
            ODD_SHAPE,
        )
    for name in ("Abs", "Maximum"):
        yield check(f"stock/{name}/f16/tiled", _stock, OPERATIONS[name], "f16", TILED_SHAPE)
    yield check("stock/MatMul/f16", _matmul)
    yield check("stock/Convolution/f16", _convolution)
    yield check("transplant/packaged/exp_f16", _packaged, "exp_f16", "abs_f16")
    for carrier, donor, dtype in _TRANSPLANTS:
        yield check(f"transplant/{donor}-in-{carrier}/{dtype}", _transplant, carrier, donor, dtype)


def _judge(name: str, lab: Lab, make: Callable[[], Trial]) -> Result:
    try:
        trial = make()
    except CompileError as error:
        return Result(name, "skipped", detail=error.cause)
    return trial.judge(name, lab.backend)


def _trial(blob: Blob, operation: Operation, dtype: str) -> Trial:
    inputs = operation.inputs(dtype, blob.inputs[0].shape)
    file = BlobFile(blob.to_bytes())
    tasks = file.schedule.tasks
    # The compiler keeps some operations in FP16 whatever it is told.
    narrows = any(o.dtype == "f16" for task in file.schedule.invocations for o in task.outputs)
    uses_dpu = any(task.engine == "DPU" for task in tasks)
    runs_in_f16 = dtype == "f32" and (narrows or uses_dpu)
    tolerance = TOLERANCES["f16" if runs_in_f16 else dtype]
    return Trial(
        file,
        inputs,
        [operation.expected(inputs)],
        tolerance,
        deviation=DEVIATIONS.get((operation.name, dtype)),
    )


def _compiled(lab: Lab, operation: Operation, dtype: str, shape: Sequence[int] = SHAPE) -> Blob:
    return lab.compile(operation.graph(dtype, shape), operation.config(dtype))


def _stock(lab: Lab, operation: Operation, dtype: str, shape: Sequence[int]) -> Trial:
    return _trial(_compiled(lab, operation, dtype, shape), operation, dtype)


def _transplant(lab: Lab, carrier: str, donor: str, dtype: str) -> Trial:
    patched = _compiled(lab, OPERATIONS[carrier], dtype).patch(_compiled(lab, OPERATIONS[donor], dtype))
    return _trial(patched, OPERATIONS[donor], dtype)


def _packaged(lab: Lab, sample: str, carrier: str | None = None) -> Trial:
    """These need no compiler."""
    blob = open_blob(samples.FOLDER / f"{sample}.blob")
    if lab.chip != blob.chip:
        raise UnsupportedError(f"the packaged blobs are for NPU{blob.chip}")
    blob = open_blob(samples.FOLDER / f"{carrier}.blob").patch(blob) if carrier else blob
    return _trial(blob, OPERATIONS[_PACKAGED[sample]], blob.inputs[0].dtype)


def _halves(*shapes: tuple[int, ...]) -> list[Array]:
    random = np.random.default_rng(0)
    return [random.uniform(-0.5, 0.5, shape).astype(np.float16) for shape in shapes]


def _with_weights(lab: Lab, name: str, data: Array, weights: Array, expected: Array) -> Trial:
    x = input("x", shape=data.shape, dtype="f16")
    blob = lab.compile(Graph([x], [op(name, x, weights)], name))
    return Trial(BlobFile(blob.to_bytes()), [data], [expected], TOLERANCES["f16"])


def _matmul(lab: Lab) -> Trial:
    data, weights = _halves((16, 64), (64, 48))
    return _with_weights(lab, "MatMul", data, weights, data.astype(np.float64) @ weights)


def _convolution(lab: Lab) -> Trial:
    data, weights = _halves((1, 16, 12, 12), (32, 16, 3, 3))
    windows = np.lib.stride_tricks.sliding_window_view(data.astype(np.float64), (3, 3), (2, 3))
    return _with_weights(lab, "Convolution", data, weights, np.einsum("nchwij,ocij->nohw", windows, weights))
