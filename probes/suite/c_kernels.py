"""C kernels for each dtype and arity, and for each way in which a kernel sees its tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from blobkit import samples
from blobkit.probes.domains import Domain
from blobkit.probes.example import Example
from blobkit.probes.results import Result
from blobkit.probes.strategies import fill
from blobkit.probes.subject import Subject
from blobkit.probes.suite.checks import Check
from blobkit.probes.tools import Tools
from blobkit.probes.trial import Bench
from blobkit.running.arrays import Array
from blobkit.samples.reference import gelu

_C_TYPES = {
    "f16": "_Float16",
    "f32": "float",
    "i32": "int",
    "i16": "short",
    "i8": "signed char",
    "u8": "unsigned char",
    "i64": "long long",
    "f64": "double",
}
# With inputs from 0 to 10, no type overflows.
_BY_ARITY: dict[int, tuple[str, Callable[..., Any]]] = {
    1: ("a[i] * a[i] + 3", lambda a: a * a + 3),
    2: ("a[i] > b[i] ? a[i] - b[i] : a[i] * b[i]", lambda a, b: np.where(a > b, a - b, a * b)),
    3: ("a[i] < 5 ? b[i] * c[i] : b[i] + c[i]", lambda a, b, c: np.where(a < 5, b * c, b + c)),
}
_SHAPE = (3, 7, 37)
_LARGE_SHAPE = (5, 211, 1021)
_HEAD = "#include <blobkit/kernel.h>\n#include <math.h>\nBLOBKIT_KERNEL(args) {\n"
_SOFTMAX = """for (unsigned row = 0, n = bk_row_length(args, 0); row < bk_rows(args); row++) {
    const float *x = bk_row(args, 0, row);
    float *y = bk_row(args, 1, row), sum = 0;
    for (unsigned i = 0; i < n; i++) sum += y[i] = expf(x[i]);
    for (unsigned i = 0; i < n; i++) y[i] /= sum;
}"""
_REVERSE = """const int *x = bk_data(args, 0);
int *y = bk_data(args, 1);
for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = x[n - 1 - i];"""


def checks(tools: Tools) -> Iterator[Check]:
    linked = replace(tools, compiler="builtin")
    for dtype in _C_TYPES:
        for arity, (expression, function) in _BY_ARITY.items():
            source = _elementwise(dtype, arity, expression)
            yield Check(f"c/{dtype}/{arity}", partial(_run, tools, source, function, [_SHAPE] * arity, dtype))
            yield Check(
                f"linker/{dtype}/{arity}", partial(_run, linked, source, function, [_SHAPE] * arity, dtype)
            )
    for prefix, used in (("c", tools), ("linker", linked)):
        for name, run in _features(used).items():
            yield Check(f"{prefix}/{name}", run)


def _features(tools: Tools) -> dict[str, Callable[[str], Result]]:
    def case(
        source: bytes, function: Callable[..., Any], dtype: str, *shapes: tuple[int, ...], **more: Any
    ) -> Any:
        return partial(_run, tools, source, function, list(shapes or [_SHAPE]), dtype, **more)

    broadcast = _elementwise("f32", 2, "a[bk_offset(args, 0, 2, i)] - b[bk_offset(args, 1, 2, i)]")
    indexed = _elementwise("i32", 1, "a[i] + bk_index(args, i)")
    scaled = _elementwise("f32", 1, "a[i] * bk_scalar(args, gain) + bk_scalar(args, steps)")
    return {
        "gelu": case(samples.GELU.read_bytes(), gelu, "f32", domain="-6:6"),
        "subnormals": case(
            _elementwise("f32", 1, "a[i] * 0x1p100f"),
            lambda a: a * 2.0**100,
            "f32",
            domain="0:1e-38",
            rtol=1e-6,
        ),
        "broadcast": case(broadcast, np.subtract, "f32", (3, 1, 37), (7, 1)),
        "index": case(indexed, lambda a: a + np.arange(a.size).reshape(a.shape), "i32"),
        "scalars": case(scaled, lambda a: a * 0.5 + 3, "f32", scalars={"gain": 0.5, "steps": 3}),
        "rows": case(
            f"{_HEAD}{_SOFTMAX}}}".encode(), lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True), "f32"
        ),
        "tensor": case(f"{_HEAD}{_REVERSE}}}".encode(), np.flip, "i32", scope="tensor"),
        "tiled": case(_elementwise("f16", 1, _BY_ARITY[1][0]), _BY_ARITY[1][1], "f16", _LARGE_SHAPE),
    }


def _elementwise(dtype: str, arity: int, expression: str) -> bytes:
    lines = [
        f"const {_C_TYPES[dtype]} *{name} = bk_data(args, {at});" for at, name in enumerate("abc"[:arity])
    ]
    lines.append(f"{_C_TYPES[dtype]} *y = bk_data(args, {arity});")
    lines.append(f"for (unsigned i = 0, n = bk_count(args, {arity}); i < n; i++) y[i] = {expression};")
    return (_HEAD + "\n".join(lines) + "\n}\n").encode()


def _run(
    tools: Tools,
    source: bytes,
    function: Callable[..., Any],
    shapes: list[tuple[int, ...]],
    dtype: str,
    name: str,
    domain: str = "0:10",
    **settings: Any,
) -> Result:
    def reference(*inputs: Array) -> Any:
        return function(*(array.astype(np.float64) for array in inputs))

    subject = Subject(source, reference, dtype=dtype, inputs=len(shapes), **settings, **asdict(tools))
    inputs = tuple(
        fill("ordinary", dtype, int(np.prod(shape)), Domain.of(domain), seed=4 + 5 * at).reshape(shape)
        for at, shape in enumerate(shapes)
    )
    return Bench(subject).run(name, Example(inputs, (dtype,)))
