"""Which operations give a usable ACT kernel for each dtype and arity?

An operation can carry a C kernel if Intel's compiler makes it one group of invocations, on dense chunks of
the graph's own types. --op narrows the table to some operations.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from blobkit._base.errors import CompileError, InputError, ToolError
from blobkit.formats.blob import BlobFile
from blobkit.formats.groups.group import Group
from blobkit.formats.kernels.names import known_kernel
from blobkit.graph import Graph, Tensor, input
from blobkit.graph import op as apply
from blobkit.probes.discovery import Findings, Lab
from blobkit.probes.operations import NUMBERS, OPERATIONS, Operation
from blobkit.probes.tables import Table

_SHAPE = (16, 128)
_CHUNKED = ("Abs", "Elu", "SoftSign", "Softmax", "CumSum", "Maximum", "FloorMod")
_CHUNKED_SHAPES = ((1, 7), (1, 2048), (3, 7, 37), (1, 16, 32, 32), (1, 64, 128, 128))
_REWRITE_SHAPE = (1, 16, 16, 16)
_LEGEND = (
    f"At the shape {list(_SHAPE)}. A number counts the invocations of a usable carrier. A dash: not "
    "tried. f32 is compiled with compute-layers-with-higher-precision."
)
_CHUNK_LEGEND = (
    "In f16: invocations x the elements of the largest chunk. Repeated: tiles compute the same elements, "
    "or padding. DDR: the kernel is given tensors outside CMX."
)


def _convolved(x: Tensor) -> Any:
    return apply("Convolution", x, np.full((16, 16, 1, 1), 0.25, np.float16))


def _filled(value: float) -> Any:
    return np.full(_REWRITE_SHAPE, value, np.float16)


_REWRITES: dict[str, Callable[[Tensor], Any]] = {
    "Abs(Abs(x))": lambda x: apply("Abs", apply("Abs", x)),
    "Log(Exp(x))": lambda x: apply("Log", apply("Exp", x)),
    "Maximum(Abs(x), Abs(x)), as two nodes": lambda x: apply("Maximum", apply("Abs", x), apply("Abs", x)),
    "Maximum(Elu(x, 1), Elu(x, 2))": lambda x: apply("Maximum", apply("Elu", x), apply("Elu", x, alpha=2.0)),
    "Clamp(Clamp(x))": lambda x: apply("Clamp", apply("Clamp", x, min=-3, max=5), min=-2, max=6),
    "Maximum(x, Abs(constant))": lambda x: apply("Maximum", x, apply("Abs", _filled(-2))),
    "Maximum(x, 0.5)": lambda x: apply("Maximum", x, 0.5),
    "Power(x, 2)": lambda x: apply("Power", x, 2),
    "Divide(x, 3)": lambda x: apply("Divide", x, 3),
    "x times Sigmoid(x)": lambda x: apply("Multiply", x, apply("Sigmoid", x)),
    "Slice(Abs(x)), a quarter": lambda x: apply("Slice", apply("Abs", x), [0], [4], [1], [2]),
    "Abs(Convolution(x))": lambda x: apply("Abs", _convolved(x)),
    "Relu(Convolution(x))": lambda x: apply("Relu", _convolved(x)),
    "Clamp(Convolution(x), 0, 6)": lambda x: apply("Clamp", _convolved(x), min=0, max=6),
}


def run(lab: Lab, *, op: tuple[str, ...] = ()) -> Findings:
    if unknown := set(op) - set(OPERATIONS):
        raise InputError(f"{min(unknown)!r} is not in the table", f"Choose among {', '.join(OPERATIONS)}.")
    chosen = [OPERATIONS[name] for name in op or OPERATIONS]
    found = {
        one.name: {dtype: _carrier(lab, one, dtype) for dtype in one.dtypes}
        for one in lab.track(chosen, "Carriers")
    }
    rows = [
        [one.name, len(one.ranges), *(found[one.name].get(dtype, "-") for dtype in NUMBERS)] for one in chosen
    ]
    chunked = [OPERATIONS[name] for name in op or _CHUNKED]
    chunks = [
        [one.name, *(_chunks(lab, one, shape) for shape in _CHUNKED_SHAPES)]
        for one in lab.track(chunked, "Chunks")
    ]
    tables = [
        Table("Carriers", ("Operation", "Inputs", *NUMBERS), rows, _LEGEND),
        Table(
            "Chunks", ("Operation", *(str(list(shape)) for shape in _CHUNKED_SHAPES)), chunks, _CHUNK_LEGEND
        ),
    ]
    if not op:
        rewrites = [
            [text, _rewritten(lab, _REWRITES[text])] for text in lab.track(list(_REWRITES), "Rewrites")
        ]
        note = f"In f16 at {list(_REWRITE_SHAPE)}. After each kernel, the elements of its largest chunk."
        tables.append(Table("Rewrites", ("Graph", "What the blob holds"), rewrites, note))
    counts = (
        f"{sum(isinstance(own.get(dtype), int) for own in found.values())} in {dtype}" for dtype in NUMBERS
    )
    return Findings(
        f"Of {len(chosen)} operations, these can carry a kernel: {', '.join(counts)}.",
        tables,
        {"carriers": found},
    )


def _compiled(lab: Lab, graph: Graph, config: dict[str, str] | None = None) -> BlobFile | str:
    try:
        return lab.compile(graph, config)._parsed
    except CompileError:
        return "refused"
    except ToolError:
        return "the compiler crashes or hangs"


def _carrier(lab: Lab, operation: Operation, dtype: str) -> int | str:
    """The number of invocations, or why it is no carrier."""
    blob = _compiled(lab, operation.graph(dtype, _SHAPE), operation.config(dtype))
    if isinstance(blob, str):
        return blob
    if len(blob.groups) != 1:
        return _contents(blob)
    (group,) = blob.groups
    outputs = {"i8", "u8"} if blob.metadata.outputs[0].dtype == "boolean" else {dtype}
    if group.input_dtypes != (dtype,) * len(operation.ranges) or not set(group.output_dtypes) <= outputs:
        return f"{_contents(blob)}, as {group.signature}"
    is_dense = all(
        operand.is_dense for task in group.invocations for operand in (*task.inputs, *task.outputs)
    )
    return len(group.invocations) if is_dense else "strided chunks"


def _name(blob: BlobFile, group: Group) -> str:
    known = known_kernel(blob.kernel(group.code).text)
    return known.names[0].removeprefix("activation_").removeprefix("eltwise_") if known else "a kernel"


def _largest(group: Group) -> int:
    return max(operand.count for task in group.invocations for operand in task.outputs)


def _contents(blob: BlobFile, sizes: bool = False) -> str:
    parts = [_name(blob, group) + (f" ({_largest(group):,})" if sizes else "") for group in blob.groups]
    if any(task.engine == "DPU" for task in blob.schedule.tasks):
        parts.append("DPU")
    return " + ".join(parts) or "removed"


def _chunks(lab: Lab, operation: Operation, shape: Sequence[int]) -> str:
    graph = operation.graph(operation.dtypes[0], shape)
    blob = _compiled(lab, graph)
    if isinstance(blob, str):
        return blob
    if len({group.code for group in blob.groups}) != 1:
        return _contents(blob)
    outputs = [task.outputs[0] for group in blob.groups for task in group.invocations]
    segments = [blob.schedule.segment_at(operand.span) for operand in outputs]
    notes = ""
    if sum(operand.count for operand in outputs) > graph.outputs[0].spec.element_count:
        notes += ", repeated"
    if any(segment is None or segment.tile is None for segment in segments):
        notes += ", DDR"
    return f"{len(outputs)} x {max(operand.count for operand in outputs):,}{notes}"


def _rewritten(lab: Lab, build: Callable[[Tensor], Any]) -> str:
    x = input("x", shape=_REWRITE_SHAPE, dtype="f16")
    blob = _compiled(lab, Graph([x], [build(x)]))
    return blob if isinstance(blob, str) else _contents(blob, sizes=True)
