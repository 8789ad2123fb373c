"""A graph of custom nodes, through blobkit's own linker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from blobkit import samples
from blobkit._base.errors import UnsupportedError
from blobkit.compiling.carrier import Carrier, Placement
from blobkit.compiling.requests import Request
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import NPU3720
from blobkit.formats.container.metadata import MAX_RANK, Port
from blobkit.formats.kernels.kernel import Kernel, KernelNotes
from blobkit.formats.shave.assembler import assemble
from blobkit.graph import Graph, Tensor
from blobkit.graph.tensor import CONSTANT, PARAMETER
from blobkit.patches.builtin.jobs import Job, Value
from blobkit.patches.builtin.linker import COMPILER_NAME, link
from blobkit.patches.builtin.planner import Launch, plan

CHIP = NPU3720.name


@cache
def template() -> BlobFile:
    return BlobFile(samples.ABS_F16.read_bytes())


@cache
def _placeholder() -> Kernel:
    return assemble("BRU.JMP i30\nNOP 6")


def obstacle(graph: Graph, requests: Sequence[Request], chip: str) -> str | None:
    """Why the builtin compiler cannot take this graph, if it cannot."""
    stock = next((n for n in graph.nodes if not n.custom and n.op not in (PARAMETER, CONSTANT)), None)
    reader = next((request for request in requests if request.reads_attributes), None)
    if chip != CHIP:
        return f"it writes only NPU{CHIP} blobs"
    if stock:
        return f"node {graph.layer_names[stock]!r} is a stock {stock.op}, and it links only custom nodes"
    if reader:
        return f"{reader} reads its carrier's attributes, and it uses no carriers"
    if any(len(tensor.shape) > MAX_RANK for tensor in (*graph.inputs, *graph.outputs)):
        return f"a blob's inputs and outputs have at most {MAX_RANK} axes"
    return None if requests else "the graph has no custom node"


def compile_builtin(graph: Graph, requests: Sequence[Request], chip: str) -> Carrier:
    if reason := obstacle(graph, requests, chip):
        raise UnsupportedError(
            f"the builtin compiler cannot take this graph: {reason}",
            "Use Intel's compiler, which `blobkit setup` installs.",
        )
    values: dict[Tensor, Value] = {}
    for node in graph.layer_names:
        data = None if node.value is None else node.value.tobytes()
        values |= {tensor: Value(tensor.shape, tensor.dtype, data) for tensor in node.outputs}
    jobs = [
        Job(
            request.name,
            replace(
                _placeholder(), notes=KernelNotes("placeholder", "asm", chip, extension=request.extension)
            ),
            tuple(values[tensor] for tensor in request.node.inputs),
            tuple(values[tensor] for tensor in request.node.outputs),
            request.custom.scalars,
            request.custom.scratch,
        )
        for request in requests
    ]
    stages = plan([values[t] for t in graph.inputs], [values[t] for t in graph.outputs], jobs)
    inputs, outputs = (
        [Port(name, tensor.shape, tensor.dtype) for name, tensor in zip(names, tensors, strict=True)]
        for names, tensors in ((graph.input_names, graph.inputs), (graph.output_names, graph.outputs))
    )
    blob = BlobFile(link(template(), graph.name, inputs, outputs, stages))
    numbers: dict[Job, list[int]] = {job: [] for job in jobs}
    for number, launch in enumerate(t for stage in stages.stages for t in stage if isinstance(t, Launch)):
        numbers[launch.job].append(number)
    placements = (Placement(tuple(numbers[job]), reason="linked directly, with no carrier") for job in jobs)
    return Carrier(blob, COMPILER_NAME, tuple(placements), {})
