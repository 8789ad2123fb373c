"""Which SHAVE runs an invocation, beside which other, and with what liberties.

A user's kernel keeps to its operands. Intel's own do more, and the chip lets them: they read ahead, write
whole vectors past the end of a tensor, use inputs as scratch, wait for each other, and drive the DPU and DMA.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from blobkit.formats.chips import core_of
from blobkit.formats.groups.group import is_installed
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.kernels.names import known_kernel
from blobkit.formats.tasks.schedule import ActTask, Schedule
from blobkit.oracle.call import Call, Outcome
from blobkit.oracle.dma_chains import Chains
from blobkit.oracle.memory import Bytes, Memory
from blobkit.oracle.shave.controls import SHAVES_PER_TILE
from blobkit.oracle.shave.core import ShaveCore, run_together
from blobkit.oracle.shave.printing import run_printing
from blobkit.oracle.tile_registers import TileRegisters, uses_registers

READ_AHEAD_BYTES = 4096  # a page
OVERRUN_BYTES = 64  # the widest vector


class Shaves:
    def __init__(
        self, schedule: Schedule, memory: Memory, chains: Chains, junk: int, keep_subnormals: bool
    ) -> None:
        self._schedule = schedule
        self._chains = chains
        self._memory = memory
        self._junk = junk
        self._keep_subnormals = keep_subnormals
        self._cores = [
            ShaveCore(memory, schedule.chip, junk=junk, keep_subnormals=keep_subnormals)
            for _ in range(SHAVES_PER_TILE)
        ]
        self._finished_early: dict[ActTask, Outcome] = {}

    @cached_property
    def _batches(self) -> dict[ActTask, list[ActTask]]:
        """For each invocation, those that its tile may run at the same time, itself among them."""
        by_kind: dict[Hashable, list[ActTask]] = {}
        batches = {}
        for task in self._schedule.invocations:
            batch = batches[task] = by_kind.setdefault((task.tile, task.code, task.waits, task.posts), [])
            batch.append(task)
        return batches

    def call_of(self, task: ActTask) -> Call:
        is_ours = task.code is not None and is_installed(self._schedule, task.code)
        return Call(
            parameters=task.parameters.span,
            inputs=tuple(operand.span for operand in task.inputs),
            outputs=tuple(operand.span for operand in task.outputs),
            stack=self._schedule.stacks[task.tile],
            lsu1_only=self._schedule.lsu1_only(task) if is_ours else (),
            tile=task.tile,
            shave=self._batches[task].index(task) % SHAVES_PER_TILE if task.code else 0,
        )

    def run(self, task: ActTask, kernel: Kernel, call: Call, budget: int, profile: bool = False) -> Outcome:
        if task in self._finished_early:
            return self._finished_early.pop(task)
        code = task.code or task.preloads
        if code is None or is_installed(self._schedule, code):
            if call.console and kernel.notes.printing_text:
                run_printing(self._cores[0], kernel.notes.printing_text, call, budget, call.console)
            return self._cores[0].run(kernel, call, budget, profile=profile)
        name = _stock_name(bytes(kernel.text))
        team = self._team(task) if name else [task]
        calls = [self._with_liberties(call if one is task else self.call_of(one), name) for one in team]
        drives_dma = self._chains.are_open
        outcomes = run_together(kernel, list(zip(self._cores, calls, strict=False)), budget, profile=profile)
        if drives_dma:
            self._chains.advance()
            outcomes[0] = self._chains.with_deliveries(calls[0], outcomes[0])
        if len(team) == 1:
            return outcomes[0]
        written = tuple(map(np.logical_or, *(outcome.written for outcome in outcomes)))
        for one, outcome in zip(team, outcomes, strict=True):
            self._finished_early[one] = replace(outcome, written=written)
        return self._finished_early.pop(task)

    def _team(self, task: ActTask) -> list[ActTask]:
        """Two invocations with the same outputs divide the work between them as they go."""
        batch = self._batches[task] if task.code else []
        spans = [operand.span for operand in task.outputs]
        is_pair = len(batch) == SHAVES_PER_TILE
        return batch if is_pair and all([o.span for o in one.outputs] == spans for one in batch) else [task]

    def _with_liberties(self, call: Call, name: str | None) -> Call:
        """Code that is neither blobkit's nor known for Intel's may be either, and only gets to read ahead."""
        if name is None:
            return replace(call, surroundings=_Margins(self._memory, (), self._junk, None))
        has_registers = core_of(self._schedule.chip).is_wide and uses_registers(name)
        registers = TileRegisters(self._memory, call.tile, self._keep_subnormals) if has_registers else None
        chains = self._chains if has_registers and self._chains.are_open else None
        margins = _Margins(self._memory, call.outputs, self._junk, registers, chains)
        return replace(call, scratch=call.inputs, surroundings=margins)


@lru_cache(maxsize=256)
def _stock_name(text: bytes) -> str | None:
    known = known_kernel(text)
    return known.names[0] if known else None


class _Margins:
    """The surroundings of one of Intel's kernels."""

    def __init__(
        self,
        memory: Memory,
        outputs: tuple[range, ...],
        junk: int,
        registers: TileRegisters | None,
        chains: Chains | None = None,
    ) -> None:
        self._chains = chains
        self._memory = memory
        self._outputs = outputs
        self._junk = junk
        self._registers = registers
        self.has_registers = registers is not None

    @property
    def flushes(self) -> int:
        return self._registers.flushes if self._registers else 0

    def reach(self, address: int, size: int, writes: bool) -> Bytes | None:
        if self._registers and (cells := self._registers.reach(address, size, writes)) is not None:
            return cells
        if self._chains and any(address in record for record in self._chains.entries):
            return self._memory.view(address, size)
        return self._overrun(address, size) if writes else self._read_ahead(address, size)

    def settle(self) -> None:
        if self._registers:
            self._registers.settle()
        if self._chains:
            self._chains.advance()

    def _overrun(self, address: int, size: int) -> Bytes | None:
        is_near = any(span.start <= address <= span.stop + OVERRUN_BYTES - size for span in self._outputs)
        region = self._memory.find(address, size)
        return (
            self._memory.view(address, size) if is_near and region and region.data.flags.writeable else None
        )

    def _read_ahead(self, address: int, size: int) -> Bytes | None:
        for region in reversed(self._memory.regions):
            if region.address <= address < region.end + READ_AHEAD_BYTES:
                cells = np.full(size, self._junk, np.uint8)
                mapped = region.data[address - region.address :][:size]
                cells[: len(mapped)] = mapped
                return cells
        return None
