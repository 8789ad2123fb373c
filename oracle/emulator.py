"""Runs a blob's own bytes on the host: its DMA, barriers, SHAVE code and DPU work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import DamagedError, InputError, KernelFault
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import core_of
from blobkit.formats.container.metadata import Port
from blobkit.formats.container.segments import Segment
from blobkit.formats.dtypes import dtype_bits, numpy_dtype
from blobkit.formats.groups.group import is_installed
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.kernels.parameters import Operand
from blobkit.formats.replay.shadow import port_view
from blobkit.formats.replay.walk import MemoryObserver, replay
from blobkit.formats.tasks.accesses import segment_for
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import ActTask, Code, DmaTask, DpuTask, Task
from blobkit.oracle.call import Call, Outcome
from blobkit.oracle.console import Console, Printed
from blobkit.oracle.dma import DmaEngine
from blobkit.oracle.dma_chains import Chains
from blobkit.oracle.dpu.workload import run_workload
from blobkit.oracle.errors import NotModelled
from blobkit.oracle.flushes import Flushes
from blobkit.oracle.intels_faults import advice_for_unwritten, intels_fault
from blobkit.oracle.memory import Bytes, Memory
from blobkit.oracle.shave.core import DEFAULT_BUDGET
from blobkit.oracle.shaves import Shaves

MAX_SCRATCH_BYTES = 1 << 30
_ROW_ALIGNMENT = 16  # elements
_OVERREAD_BYTES = 256  # Intel's kernels read past their tensors, which a page of DDR would allow
_PREFETCH_BYTES = 1024  # how far ahead a pipelined loop on wide vectors loads
_WARM_UP = "warm-up"


class StandIn(Protocol):
    """Something that runs in place of a kernel's SHAVE code, such as its host build."""

    def run(self, memory: Memory, call: Call) -> Outcome: ...


@dataclass(frozen=True)
class Settings:
    budget: int = DEFAULT_BUDGET  # cycles for each invocation
    order_seed: int | None = None  # picks among tasks that could run at the same time
    junk: int = 0xFF  # the byte in memory that nothing has written; 0xFF reads as NaN
    allow_unwritten: bool = False
    profile: bool = False
    stand_ins: Mapping[ActTask, StandIn] = field(default_factory=dict)
    # `allow_unwritten` for some kernels only: those noted as written for npunlock, and those without notes.
    excuses_npunlock: bool = False
    excuses_unnoted: bool = False
    keep_subnormals: bool = False  # a device flushes them to zero
    watch: Callable[[Task, Memory], None] | None = None  # called after each task
    prints: bool = True  # whether a kernel's printf shows

    @classmethod
    def of(
        cls, cycle_budget: int | None, allow_unwritten: bool = False, keep_subnormals: bool = False
    ) -> Settings:
        """From what a user gave."""
        if cycle_budget is not None and not 0 < cycle_budget < 1 << 62:
            raise InputError(f"the cycle budget is {cycle_budget}", "Give a positive number of cycles.")
        return cls(
            cycle_budget or DEFAULT_BUDGET, allow_unwritten=allow_unwritten, keep_subnormals=keep_subnormals
        )


@dataclass(frozen=True)
class Emulation:
    outputs: tuple[NDArray[Any], ...]
    outcomes: Mapping[ActTask, Outcome]
    warnings: tuple[str, ...]
    flushes: Flushes
    printed: tuple[Printed, ...] = ()

    @property
    def shave_cycles(self) -> int:
        return sum(outcome.cycles or 0 for outcome in self.outcomes.values())


def emulate(blob: BlobFile, inputs: Sequence[NDArray[Any]], settings: Settings | None = None) -> Emulation:
    """`inputs` must already have the shapes and types of the blob's ports."""
    machine = Machine(blob, settings or Settings())
    order = execution_order(blob.schedule, machine.settings.order_seed)
    for task in order:  # before any time is spent
        require_modelled(task)
    machine.bind(inputs)
    replay(order, machine)
    flushes = Flushes(blob, machine.flushes)
    return Emulation(machine.collect(), machine.outcomes, machine.warnings(), flushes, tuple(machine.printed))


def require_modelled(task: Task) -> None:
    feature = task.unsupported
    if isinstance(task, DpuTask) and not feature:
        feature = next(filter(None, (work.unsupported for work in task.workloads())), None)
    if feature:
        raise _unmodelled(task, feature)


def _unmodelled(user: Task | str, feature: str) -> NotModelled:
    return NotModelled(f"{user} uses {feature}, which the emulator does not model")


class Machine(MemoryObserver):
    """The observer of values: the memory of one inference, and the engines that work on it."""

    def __init__(self, blob: BlobFile, settings: Settings) -> None:
        self.blob = blob
        self.schedule = blob.schedule
        self.settings = settings
        if self.schedule.unsupported:
            raise _unmodelled("its schedule", self.schedule.unsupported)
        self._check_buffers()
        self.memory = Memory()
        self.cells: dict[Segment, Bytes] = {}
        writable = {self.schedule.segment_at(task.parameters.span) for task in self.schedule.invocations}
        for segment in self.schedule.segments:
            self.cells[segment] = self._allocate(segment, segment in writable)
            self.memory.map(segment.name, segment.address, self.cells[segment])
        for tile, stack in self.schedule.stacks.items():
            # On later chips Intel's kernels read past arrays on the stack, into the CMX above it.
            is_wide = core_of(self.schedule.chip).is_wide
            in_gap = is_wide and not self.memory.find(stack.stop + _PREFETCH_BYTES, 1)
            slack = _PREFETCH_BYTES if in_gap else 0
            cells = np.full(len(stack) + slack, settings.junk, np.uint8)
            self.memory.map(f"stack {tile}", stack.start, cells)
        self.written = {segment: np.zeros(segment.size, np.bool_) for segment in self.schedule.outputs}
        self.dma = DmaEngine(self.schedule, self.cells.__getitem__, self.written)
        self.chains = Chains(self.schedule, self.memory, self.cells.__getitem__)
        self.shaves = Shaves(self.schedule, self.memory, self.chains, settings.junk, settings.keep_subnormals)
        self.kernels: dict[Code, Kernel] = {}
        self.outcomes: dict[ActTask, Outcome] = {}
        self.printed: list[Printed] = []
        self.flushes: Counter[Task] = Counter()
        self.suspects: dict[str, Task] = {}  # what may be wrong in Intel's work, and where first

    def _check_buffers(self) -> None:
        scratch = sum(segment.size for segment in self.schedule.segments if segment.data is None)
        if scratch > MAX_SCRATCH_BYTES:
            raise NotModelled(
                f"its tensors need {scratch:,} bytes and the emulator's limit is {MAX_SCRATCH_BYTES:,}",
                "Use smaller shapes, or a device.",
            )
        metadata = self.blob.metadata
        for ports, buffers in (
            (metadata.inputs, self.schedule.inputs),
            (metadata.outputs, self.schedule.outputs),
        ):
            if [port.nbytes for port in ports] != [buffer.size for buffer in buffers]:
                raise DamagedError("its metadata and its symbols disagree about the inputs and outputs")

    def _allocate(self, segment: Segment, writable: bool) -> Bytes:
        if segment.data is not None and not writable:
            return np.frombuffer(memoryview(segment.data).toreadonly(), np.uint8)
        slack = _OVERREAD_BYTES if segment.tile is None else 0
        cells = np.full(segment.size + slack, self.settings.junk, np.uint8)
        if segment.data is not None:
            cells[: segment.size] = np.frombuffer(segment.data, np.uint8)
        return cells

    def _port_view(self, port: Port, segment: Segment) -> NDArray[Any]:
        return port_view(port, self.cells[segment][: segment.size].view(numpy_dtype(port.dtype)))

    def bind(self, inputs: Sequence[NDArray[Any]]) -> None:
        for port, segment, array in zip(self.blob.metadata.inputs, self.schedule.inputs, inputs, strict=True):
            self._port_view(port, segment)[...] = array

    def collect(self) -> tuple[NDArray[Any], ...]:
        outputs = []
        for port, segment in zip(self.blob.metadata.outputs, self.schedule.outputs, strict=True):
            if not self.written[segment].all() and not self.settings.allow_unwritten:
                first = int(self.written[segment].argmin()) * 8 // dtype_bits(port.dtype)
                raise KernelFault(
                    f"no task writes element {first} of output {port.name}",
                    "The blob is inconsistent; `blobkit verify` lists what is wrong.",
                )
            outputs.append(self._port_view(port, segment).copy())
        return tuple(outputs)

    def warnings(self) -> tuple[str, ...]:
        """One for each installed kernel, and each fault of Intel's, whose over-reads are none."""
        first: dict[Code, str] = {}
        for task, outcome in self.outcomes.items():
            if task.code and outcome.warnings and self.kernels[task.code].notes.toolchain:
                first.setdefault(task.code, f"{self._name(task)}: {outcome.warnings[0]}")
        return (*first.values(), *(f"{self._name(task)}: {text}" for text, task in self.suspects.items()))

    def observe(self, task: Task) -> None:
        if isinstance(task, DmaTask):
            self.chains.reach(task)
        super().observe(task)
        if self.settings.watch:
            self.settings.watch(task, self.memory)

    def copy(self, task: DmaTask) -> None:
        self.dma.run(task)

    def convert(self, task: DmaTask, read: str, written: str) -> None:
        self.dma.run(task)

    def transform(self, task: DmaTask) -> None:
        self.dma.run(task)

    def compute(self, task: DpuTask) -> None:
        with self._naming(task):
            for work in task.workloads():
                remarks = run_workload(self.memory, work, self.settings.keep_subnormals)
                self.flushes[task] += remarks.flushes
                for warning in remarks.warnings:
                    self.suspects.setdefault(warning, task)

    def invoke(self, task: ActTask) -> None:
        with self._naming(task):
            if task.code:
                self._run_kernel(task, task.code)
            elif task.kind == _WARM_UP and task.preloads:
                self._run_warm_up(task, task.preloads)

    @contextmanager
    def _naming(self, task: Task) -> Iterator[None]:
        try:
            yield
        except (KernelFault, NotModelled) as fault:
            raise type(fault)(f"{self._name(task)}: {fault.cause}", fault.advice) from None

    def _name(self, task: Task) -> str:
        group = next((group for group in self.blob.groups if task in group.invocations), None)
        if group is None or not isinstance(task, ActTask):
            return str(task)
        node = self.blob.kernel(group.code).notes.node
        return f"{task} (group {group.index}, {f'node {node}, ' if node else ''}tile {task.tile})"

    def _run_warm_up(self, task: ActTask, code: Code) -> None:
        """Nothing reads its result, but the kernel must survive it."""
        self.shaves.run(task, self.blob.kernel(code), self.shaves.call_of(task), self.settings.budget)

    def _console(self, task: ActTask, node: str | None) -> Console:
        marks = (
            node,
            str(task),
            f"tile {task.tile}",
            "host build" if task in self.settings.stand_ins else None,
        )
        return Console(", ".join(filter(None, marks)))

    def _keep_printed(self, task: ActTask, node: str | None, console: Console | None) -> None:
        if console:
            self.printed += [Printed(task.index, node, line) for line in console.lines]

    def _run_kernel(self, task: ActTask, code: Code) -> None:
        if code not in self.kernels:
            self.kernels[code] = self.blob.kernel(code)
        for operand in task.inputs:
            segment_for(self.schedule, task, operand.span, "reads")
        targets = [segment_for(self.schedule, task, operand.span, "writes") for operand in task.outputs]
        if any(target.data is not None for target in targets):
            raise KernelFault("its output lies in the blob's constants", "The blob is inconsistent.")
        call = self.shaves.call_of(task)
        notes = self.kernels[code].notes
        if self.settings.prints and (notes.printing_text or task in self.settings.stand_ins):
            call = replace(call, console=self._console(task, notes.node))
        extension = notes.extension
        results = task.outputs
        if extension and extension.scratch and results:
            results = results[:-1]
            scratch = task.outputs[-1].span
            self.memory.view(scratch.start, len(scratch))[...] = self.settings.junk
        if task in self.settings.stand_ins:
            outcome = self.settings.stand_ins[task].run(self.memory, call)
        else:
            outcome = self.shaves.run(
                task, self.kernels[code], call, self.settings.budget, self.settings.profile
            )
        self.outcomes[task] = outcome
        self._keep_printed(task, notes.node, call.console)
        self.flushes[task] += outcome.flushes
        is_intels = not is_installed(self.schedule, code)
        may_write_part = self.settings.excuses_npunlock and self.kernels[code].notes.for_npunlock
        may_write_part |= self.settings.excuses_unnoted and is_intels
        for index, (operand, target) in enumerate(zip(results, targets, strict=False)):
            written = _written_within(operand.span, call, outcome)
            is_scratch = index > 0 and operand.dtype == "u8"  # as Intel's TopK is given
            excused = is_intels and (is_scratch or _skips_only_row_padding(operand, written))
            if is_intels and (fault := intels_fault(task, self.kernels[code], operand, written)):
                self.suspects.setdefault(fault, task)
                excused = True
            if may_write_part:
                written = np.ones_like(written)
            if not self.settings.allow_unwritten and not excused:
                _require_written(self.kernels[code], index, operand, written)
            if target in self.written:
                self.written[target][operand.address - target.address :][: len(written)] |= written


def _written_within(span: range, call: Call, outcome: Outcome) -> NDArray[np.bool_]:
    """Outputs whose rows interleave have spans that overlap, and a store is noted in only one of them."""
    written = np.zeros(len(span), np.bool_)
    for other, flags in zip(call.outputs, outcome.written, strict=True):
        start = max(span.start, other.start)
        stop = min(span.stop, other.stop)
        if start < stop:
            written[start - span.start : stop - span.start] |= flags[start - other.start : stop - other.start]
    return written


def _skips_only_row_padding(operand: Operand, written: NDArray[np.bool_]) -> bool:
    """Intel's compiler pads some rows, such as LogSoftmax's, and its kernels leave the padding alone."""
    element_bytes = dtype_bits(operand.dtype) // 8
    if not (element_bytes and operand.shape and len(written) == operand.count * element_bytes > 0):
        return False
    rows = written.reshape(-1, operand.shape[-1] * element_bytes)
    used = int(rows[0].sum())
    if used % element_bytes:
        return False
    return used > max(rows.shape[1] - _ROW_ALIGNMENT * element_bytes, 0) and bool(rows[:, :used].all())


def _require_written(kernel: Kernel, index: int, operand: Operand, written: NDArray[np.bool_]) -> None:
    element_bytes = dtype_bits(operand.dtype) // 8
    if written.all() or not element_bytes or any(stride % 8 for stride in operand.bit_strides):
        return
    if operand.count > len(written):
        raise KernelFault(f"the elements of output {index} overlap", "The blob is inconsistent.")
    strides = (*(stride // 8 for stride in operand.bit_strides), 1)
    elements = np.ndarray((*operand.shape, element_bytes), np.bool_, written, 0, strides).all(axis=-1).ravel()
    if missing := int((~elements).sum()):
        raise KernelFault(
            f"the kernel returned with {missing:,} of the {operand.count:,} elements of output {index} "
            f"unwritten, first element {int(elements.argmin()):,} of its chunk",
            advice_for_unwritten(kernel, operand.dtype),
        )
