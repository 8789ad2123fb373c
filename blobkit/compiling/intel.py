"""A graph through Intel's compiler, with every custom node kept as a kernel of its own.

The compiler merges, folds and rewrites operations. So each custom node is given a strategy, the result is
checked, and a node whose carrier did not survive moves on to its next strategy.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from numpy.typing import NDArray

from blobkit._base.errors import BlobkitError, UnsupportedError, warn
from blobkit._base.progress import log
from blobkit.compiling.candidates import candidates, clamps_its_divisor
from blobkit.compiling.carrier import Placement
from blobkit.compiling.mapping import Names
from blobkit.compiling.markers import constant_inputs
from blobkit.compiling.requests import Request
from blobkit.compiling.strategies import Direct, Found, Marked, Misfit, Strategy
from blobkit.formats.blob import BlobFile
from blobkit.formats.tasks.schedule import ActTask
from blobkit.graph import Graph, Node, SerializedIR, Tensor, serialize_ir
from blobkit.graph.tensor import PARAMETER
from blobkit.intel.diagnostics import GraphRefused
from blobkit.intel.precision import keeping_f32

CompileIR = Callable[[SerializedIR, Mapping[str, str]], bytes]

# Operations that only move data, and what the compiler may turn each into before it lowers precision.
_RESHAPES = ("Reshape", "AffineReshape", "Squeeze", "Unsqueeze")
_MOVERS = {
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze"), _RESHAPES),
    **dict.fromkeys(("Slice", "StridedSlice", "Split", "VariadicSplit"), ("Slice", "StridedSlice", "Split")),
    **dict.fromkeys(("Broadcast", "Tile"), ("Broadcast", "Tile", *_RESHAPES)),
    "Transpose": ("Transpose", *_RESHAPES),
    "Concat": ("Concat",),
}
_LONGEST_NAME = 100


@dataclass
class _Attempt:
    """A custom node's way through its strategies."""

    request: Request
    name: str
    strategies: list[Strategy]
    failures: list[str] = field(default_factory=list)

    @property
    def is_hopeless(self) -> bool:
        return len(self.failures) == len(self.strategies)

    @property
    def strategy(self) -> Strategy:
        return self.strategies[0 if self.is_hopeless else len(self.failures)]

    def fail(self, reason: object) -> None:
        self.failures.append(f"as {self.strategy.op}, {reason}")


def compile_with_intel(
    graph: Graph, requests: Sequence[Request], compile_ir: CompileIR, config: Mapping[str, str]
) -> tuple[BlobFile, tuple[Placement, ...], SerializedIR]:
    attempts = _first_attempts(graph, requests)
    warn(list(_division_warnings(graph)))
    while True:
        lowered = _lower(graph, attempts, twin=False)
        ir = serialize_ir(lowered)
        settings = _keeping_precision(config, lowered, attempts)
        try:
            blob = BlobFile(compile_ir(ir, settings))
        except GraphRefused as error:
            blamed = [a for a in attempts if a.name in error.nodes and not a.is_hopeless]
            if not blamed:
                raise
            for attempt in blamed:
                attempt.fail("it did not compile")
            continue
        if not attempts:
            return blob, (), ir
        differs = any(isinstance(attempt.strategy, Marked) for attempt in attempts)
        twin_ir = serialize_ir(_lower(graph, attempts, twin=True)) if differs else ir
        twin = BlobFile(compile_ir(twin_ir, {**settings, "PERF_COUNT": "YES"}))
        if placements := _Reading(Names(blob, twin), lowered, attempts).placements():
            _report_changes(attempts)
            return blob, placements, ir


def _division_warnings(graph: Graph) -> Iterator[str]:
    for node in graph.nodes:
        if node.custom or not clamps_its_divisor(node):
            continue
        divisor = node.inputs[1].producer
        if divisor.custom:
            yield (
                "Intel's compiler may turn the negative values of custom node "
                f"{graph.layer_names[divisor]!r} into tiny positive ones, since "
                f"{graph.layer_names[node]!r} divides by them; divide in the kernel"
            )


def _first_attempts(graph: Graph, requests: Sequence[Request]) -> list[_Attempt]:
    stock_ops = {node.op for node in graph.nodes if node.custom is None}
    varying: set[Node] = set()
    for node in graph.nodes:
        if node.op == PARAMETER or any(tensor.producer in varying for tensor in node.inputs):
            varying.add(node)
    attempts = []
    taken = {name for node, name in graph.layer_names.items() if node.custom is None}
    used: set[tuple[str, tuple[Tensor, ...]]] = set()
    for number, request in enumerate(requests):
        try:
            if request.node not in varying:
                raise UnsupportedError(
                    "all its inputs are constant, so Intel's compiler would fold it and never run its kernel",
                    "Make one of them a graph input, or compute the constant in NumPy.",
                )
            strategies = candidates(request, number, stock_ops)
        except BlobkitError as error:
            error.cause = f"{request}: {error.cause}"
            raise
        # Equal operations on the same inputs are certain to be merged.
        strategies.sort(
            key=lambda one: isinstance(one, Direct | Marked) and (one.op, request.node.inputs) in used
        )
        used.add((strategies[0].op, request.node.inputs))
        name = re.sub(r"[^\w./:-]", "_", request.name, flags=re.ASCII)[-_LONGEST_NAME:]
        while name in taken:
            name += f"_{number}"
        taken.add(name)
        attempts.append(_Attempt(request, name, strategies))
    return attempts


def _lower(graph: Graph, attempts: Sequence[_Attempt], twin: bool) -> Graph:
    by_node = {attempt.request.node: attempt for attempt in attempts}

    def replace(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        attempt = by_node.get(node)
        return attempt.strategy.lower(attempt.request, inputs, attempt.name, twin) if attempt else None

    return graph.rewritten(replace) if attempts else graph


def _keeping_precision(
    config: Mapping[str, str], lowered: Graph, attempts: Sequence[_Attempt]
) -> dict[str, str]:
    """The FP32 carriers stay FP32, and so must whatever only moves their data, or it would be rounded."""
    names = {attempt.name for attempt in attempts}
    neighbours: dict[Node, list[Node]] = {node: [] for node in lowered.nodes}
    for node in lowered.nodes:
        for tensor in (tensor for tensor in node.inputs if tensor.dtype == "f32"):
            neighbours[node].append(tensor.producer)
            neighbours[tensor.producer].append(node)
    reached = [node for node, name in lowered.layer_names.items() if name in names and _has_f32(node)]
    kept = {node.op for node in reached} - {"Convert"}
    for node in reached:
        for mover in (other for other in neighbours[node] if other.op in _MOVERS and other not in reached):
            reached.append(mover)
            kept.update(_MOVERS[mover.op])
    return keeping_f32(kept, config)


def _has_f32(node: Node) -> bool:
    return any(tensor.dtype == "f32" for tensor in (*node.inputs, *node.outputs))


class _Reading:
    """Reads each custom node back from one compile."""

    def __init__(self, names: Names, lowered: Graph, attempts: Sequence[_Attempt]) -> None:
        self.names = names
        self.lowered = lowered
        self.attempts = attempts
        self.nodes = {name: node for node, name in lowered.layer_names.items()}
        self._constants = cache(self._read_constants)
        self._tasks: dict[str, list[ActTask]] = {}

    def placements(self) -> tuple[Placement, ...]:
        """Empty if some node has moved on to another strategy."""
        active = [attempt for attempt in self.attempts if not attempt.is_hopeless]
        misfits: dict[str, Misfit] = {}
        for attempt in active:
            try:
                self._tasks[attempt.name] = self._find(attempt)
            except Misfit as misfit:
                misfits[attempt.name] = misfit
        placements = {}
        for attempt in (attempt for attempt in active if attempt.name not in misfits):
            try:
                placements[attempt.name] = self._place(attempt)
            except Misfit as misfit:
                misfits[attempt.name] = misfit
        for attempt in (attempt for attempt in active if attempt.name in misfits):
            attempt.fail(misfits[attempt.name])
        if misfits:
            return ()
        return tuple(
            placements.get(attempt.name) or Placement(reason="; ".join(attempt.failures[:3]))
            for attempt in self.attempts
        )

    def _find(self, attempt: _Attempt) -> list[ActTask]:
        node = self.nodes[attempt.name]
        # A Convert next to an input or an output is named after that port.
        aliases = [self.lowered.layer_names[t.producer] for t in node.inputs if t.producer.op == PARAMETER]
        aliases += [
            f"Result_{at}" for at, tensor in enumerate(self.lowered.outputs) if tensor.producer is node
        ]
        tasks = self.names.find(attempt.name, attempt.strategy.op, aliases)
        if any(task in others for others in self._tasks.values() for task in tasks):
            raise Misfit("it was merged with another custom node")
        return tasks

    def _place(self, attempt: _Attempt) -> Placement:
        tasks = self._tasks[attempt.name]
        op = attempt.strategy.op
        owners = {other.name for other in self.attempts}
        if op != "Convert":  # the compiler adds conversions of its own
            stock = [name for name, node in self.nodes.items() if node.op == op and name not in owners]
            self.names.require_no_strays(tasks[0].code, owners, stock)
        found = Found(tasks, self._constants_of)
        blocks = attempt.strategy.blocks(attempt.request, found)
        return Placement(tuple(task.index for task in tasks), blocks, f"named in a profiling build, as {op}")

    def _constants_of(self, task: ActTask, twin: int) -> list[NDArray[Any]]:
        if task not in self._constants(twin):
            raise Misfit("its profiling build cut it up differently")
        return self._constants(twin)[task]

    def _read_constants(self, twin: int) -> dict[ActTask, list[NDArray[Any]]]:
        own = [task for tasks in self._tasks.values() for task in tasks]
        paired = self.names.in_twin if twin else dict(zip(own, own, strict=True))
        there = {task: paired[task] for task in own if task in paired}
        inputs = constant_inputs(
            self.names.twin if twin else self.names.blob, {t.index for t in there.values()}
        )
        return {task: inputs[other.index] for task, other in there.items()}


def _report_changes(attempts: Sequence[_Attempt]) -> None:
    for attempt in attempts:
        wanted = attempt.request.custom.carrier
        used = attempt.strategy.op
        if wanted and wanted != used and not attempt.is_hopeless:
            why = f" ({attempt.failures[0]})" if attempt.failures else ""
            log.warning("%s runs on %s in place of %s%s.", attempt.request, used, wanted, why)
