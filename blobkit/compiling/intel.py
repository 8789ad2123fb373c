"""A graph through Intel's compiler, with every custom node kept as a kernel of its own.

The compiler merges, folds and rewrites operations. So each custom node is given a strategy, the result is
checked, and a node whose carrier did not survive moves on to its next strategy.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from numpy.typing import NDArray

from blobkit._base.errors import BlobkitError, warn
from blobkit._base.progress import log
from blobkit.compiling.candidates import EXTERNAL_ADVICE, Abilities, Chooser, clamps_its_divisor
from blobkit.compiling.carrier import Placement
from blobkit.compiling.external import External
from blobkit.compiling.mapping import Names
from blobkit.compiling.markers import constant_inputs
from blobkit.compiling.precision import fp16_neighbours, keeping_precision, narrowing_warnings
from blobkit.compiling.requests import Request
from blobkit.compiling.sharing import Sharing
from blobkit.compiling.strategies import (
    RESHAPES,
    Direct,
    Found,
    Marked,
    Misfit,
    NearMiss,
    Strategy,
    unreshaped,
)
from blobkit.formats.blob import BlobFile
from blobkit.formats.tasks.schedule import ActTask
from blobkit.graph import Graph, Node, SerializedIR, Tensor, serialize_ir
from blobkit.graph.tensor import PARAMETER
from blobkit.intel.diagnostics import GraphRefused
from blobkit.intel.external import OPERATION as EXTERNAL_OPERATION
from blobkit.intel.external import declaration_name, with_extension

CompileIR = Callable[[SerializedIR, Mapping[str, str]], bytes]

_LONGEST_NAME = 100
_MOST_ADJUSTMENTS = 4


@dataclass
class _Attempt:
    """A custom node's way through its strategies."""

    request: Request
    name: str
    strategies: list[Strategy]
    no_external: str | None  # why it cannot be an external kernel
    failures: list[str] = field(default_factory=list)
    adjustments: int = 0

    @property
    def is_hopeless(self) -> bool:
        return len(self.failures) == len(self.strategies)

    @property
    def strategy(self) -> Strategy:
        return self.strategies[0 if self.is_hopeless else len(self.failures)]

    def fail(self, reason: object) -> None:
        if isinstance(reason, NearMiss) and self.adjustments < _MOST_ADJUSTMENTS:
            self.adjustments += 1
            self.strategies[len(self.failures)] = reason.adjusted
            return
        self.failures.append(f"as {self.strategy.op}, {reason}")


def compile_with_intel(
    graph: Graph,
    requests: Sequence[Request],
    compile_ir: CompileIR,
    config: Mapping[str, str],
    abilities: Abilities = Abilities(),  # noqa: B008 (it is frozen)
) -> tuple[BlobFile, tuple[Placement, ...], SerializedIR]:
    attempts = _first_attempts(graph, requests, abilities)
    warn(list(_division_warnings(graph)))
    while True:
        lowered = _lower(graph, attempts, twin=False)
        ir = serialize_ir(lowered)
        settings = keeping_precision(config, lowered, {attempt.name for attempt in attempts})
        carried = [attempt for attempt in attempts if not isinstance(attempt.strategy, External)]
        if len(carried) < len(attempts):
            settings = with_extension(settings)
        try:
            blob = BlobFile(compile_ir(ir, settings))
        except GraphRefused as error:
            if not (blamed := _blamed(error, attempts)):
                raise
            for attempt in blamed:
                attempt.fail("it did not compile")
            continue
        if not attempts:
            return blob, (), ir
        twin = blob  # external kernels are found without one
        if carried:
            differs = any(isinstance(attempt.strategy, Marked) for attempt in attempts)
            twin_ir = serialize_ir(_lower(graph, attempts, twin=True)) if differs else ir
            twin = BlobFile(compile_ir(twin_ir, {**settings, "PERF_COUNT": "YES"}))
        if placements := _Reading(Names(blob, twin), lowered, attempts).placements():
            _report_changes(attempts)
            warn(list(narrowing_warnings(lowered)))
            pairs = zip(requests, placements, strict=True)
            return blob, tuple(_with_remarks(graph, *pair, abilities) for pair in pairs), ir


def _blamed(error: GraphRefused, attempts: Sequence[_Attempt]) -> list[_Attempt]:
    active = [attempt for attempt in attempts if not attempt.is_hopeless]
    named = [one for one in active if error.nodes & {one.name, declaration_name(one.name)}]
    if named or error.nodes:
        return named
    # A compiler that lacks RMS, or checks a Gather's indices, may fail without naming a node.
    return [attempt for attempt in active if isinstance(attempt.strategy, Sharing)]


def _with_remarks(graph: Graph, request: Request, placement: Placement, abilities: Abilities) -> Placement:
    remarks = [placement.reason]
    if not placement.invocations and abilities.no_external:
        remarks.append(f"an external kernel would serve, but {abilities.no_external}. {EXTERNAL_ADVICE}")
    elif neighbours := fp16_neighbours(graph, request.node):
        remarks.append(f"its FP32 data passes through stock nodes that run in FP16: {', '.join(neighbours)}")
    return replace(placement, reason="; ".join(remarks))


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


def _first_attempts(graph: Graph, requests: Sequence[Request], abilities: Abilities) -> list[_Attempt]:
    chooser = Chooser(graph, abilities)
    attempts = []
    taken = {name for node, name in graph.layer_names.items() if node.custom is None}
    used: set[tuple[str, tuple[Tensor, ...]]] = set()
    for number, request in enumerate(requests):
        try:
            strategies = chooser.strategies(request, number)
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
        attempts.append(_Attempt(request, name, strategies, abilities.no_external))
    return attempts


def _lower(graph: Graph, attempts: Sequence[_Attempt], twin: bool) -> Graph:
    by_node = {attempt.request.node: attempt for attempt in attempts}

    def lowered(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        if attempt := by_node.get(node):
            return attempt.strategy.lower(attempt.request, inputs, attempt.name, twin)
        if node.op in RESHAPES:
            source = unreshaped(inputs[0])
            if source.producer.op == EXTERNAL_OPERATION and source.spec == node.output_specs[0]:
                return [source]
        return None

    return graph.rewritten(lowered) if attempts else graph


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
        if isinstance(attempt.strategy, External):
            return attempt.strategy.find(self.names.blob)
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
        strategy = attempt.strategy
        if strategy.op == "RMS":  # stock nodes fuse into the same operation, under any name
            self.names.require_no_lookalikes(tasks)
        elif not isinstance(strategy, External) and strategy.op != "Convert":  # the compiler adds conversions
            owners = {other.name for other in self.attempts}
            stock = [
                name for name, node in self.nodes.items() if node.op == strategy.op and name not in owners
            ]
            self.names.require_no_strays(tasks[0].code, owners, stock)
        blocks = strategy.blocks(attempt.request, Found(tasks, self._constants_of, self.names.blob.schedule))
        invocations = tuple(task.index for task in tasks)
        return Placement(invocations, blocks, _reason(attempt, tasks), isinstance(strategy, External))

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


def _reason(attempt: _Attempt, tasks: Sequence[ActTask]) -> str:
    """Which route the node took, and why."""
    strategy = attempt.strategy
    if isinstance(strategy, External):
        why = f"no carrier survived ({attempt.failures[0]})" if attempt.failures else strategy.why
        place = "some or all in DDR" if tasks[0].has_operands_in_ddr else "in CMX"
        return f"an external kernel, run once on one SHAVE with its operands {place}, since {why}"
    tiles = len({task.tile for task in tasks})
    if attempt.request.custom.scope == "tensor":
        obstacle = attempt.no_external or "no external kernel was sure to suit it"
        why = f"each of {tiles} tiles runs all of it, since {obstacle}"
    else:
        why = f"a carrier spreads it over {len(tasks)} invocations on {tiles} tiles"
    if isinstance(strategy, Sharing):
        why += ", and each tile gets one copy of what the rows share"
    return f"{why}; named in a profiling build, as {strategy.op}"


def _report_changes(attempts: Sequence[_Attempt]) -> None:
    for attempt in attempts:
        wanted = attempt.request.custom.carrier
        used = attempt.strategy.op
        if wanted and wanted != used and not attempt.is_hopeless:
            why = f" ({attempt.failures[0]})" if attempt.failures else ""
            log.warning("%s runs on %s in place of %s%s.", attempt.request, used, wanted, why)
