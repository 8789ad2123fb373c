"""One ACT-SHAVE core: it runs a call of a kernel to its return, or to the first thing that is wrong."""

from __future__ import annotations

import ctypes
import hashlib
import struct
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from blobkit._base.errors import InputError, KernelFault, UnsupportedError
from blobkit.formats.chips import DEFAULT_CHIP, core_of
from blobkit.formats.kernels.kernel import TEXT_BASE, Kernel
from blobkit.formats.shave.forms import Reg
from blobkit.formats.shave.isa import instruction_set
from blobkit.oracle.call import Call, Outcome
from blobkit.oracle.memory import Memory, Region, host_address
from blobkit.oracle.shave import state
from blobkit.oracle.shave.controls import first_configuration, identity
from blobkit.oracle.shave.faults import Reporter
from blobkit.oracle.shave.last_resort import LastResort
from blobkit.oracle.shave.program import Program, program_for
from blobkit.oracle.shave.state import Stop, place_of
from blobkit.oracle.shave.subnormals import flush_limits

DEFAULT_BUDGET = 1_000_000_000  # cycles in one call; about two seconds on a device
RETURN_ADDRESS = 0x1C000000  # in the runtime's own code

_SLICE_CYCLES = 2_000_000  # native code returns this often, so that Python sees Ctrl-C
_SHARED_TURN_CYCLES = 2_000  # more than any block takes, and little to waste on waiting for the other core
_ARGUMENT, _STACK_POINTER, _LINK = (place_of(Reg("i", number)).offset for number in (18, 19, 30))
_WORD = struct.Struct("<I")
_TWO_WORDS = struct.Struct("<2I")
_LONG = struct.Struct("<q")
_THREE_LONGS = struct.Struct("<3Q")
_LINKAGE = struct.Struct("<6Q")  # BLOCK_TABLE to LAST_RESORT


@lru_cache(maxsize=16)
def _initial_state(junk: int, chip: str, keep_subnormals: bool) -> bytes:
    image = bytearray(state.CARRIED.offset)
    image[: state.JUNK_BYTES] = hashlib.shake_128(str(junk).encode()).digest(state.JUNK_BYTES)
    # As floats these are at least 2, so lanes that a kernel never set seldom add to the count of flushes.
    np.frombuffer(image, "<u2", state.VECTORS.size // 2, state.VECTORS.offset)[:] |= 0x4000
    _TWO_WORDS.pack_into(image, state.FLUSH_LIMITS.offset, *flush_limits(core_of(chip), keep_subnormals))
    _WORD.pack_into(image, state.CONFIGURATION.offset, first_configuration(core_of(chip)))
    _WORD.pack_into(image, _LINK, RETURN_ADDRESS)
    return bytes(image)


def _is_ours(kernel: Kernel) -> bool:
    """Whether blobkit's compiler or its assembler made it."""
    return kernel.notes.toolchain in ("open", "asm")


def _must_wait_for_stores(kernel: Kernel, chip: str) -> bool:
    """Intel's kernels read past their inputs, and may so touch fresh bytes that they have no use for.

    The open compiler waits on every core, but moviCompile's listings do not where the core needs no wait.
    """
    if core_of(chip).loads_fresh_stores:
        return kernel.notes.toolchain == "open"
    return _is_ours(kernel)


class ShaveCore:
    """`junk` seeds what registers hold before a kernel sets them."""

    def __init__(
        self, memory: Memory, chip: str = DEFAULT_CHIP, *, junk: int = 0, keep_subnormals: bool = False
    ) -> None:
        self.memory = memory
        self.chip = instruction_set(chip).chip
        self._core = core_of(chip)
        self._last_resort = LastResort()
        self._initial = _initial_state(junk, self.chip, keep_subnormals)
        self._state = bytearray(state.STATE_BYTES)
        self._pinned = ctypes.c_char.from_buffer(self._state)
        self._regions: list[Region] | None = None
        self._region_windows = ctypes.create_string_buffer(0)

    def run(
        self, kernel: Kernel, call: Call, budget: int = DEFAULT_BUDGET, *, profile: bool = False
    ) -> Outcome:
        """Run one call. With `profile`, the outcome also says how often each packet ran."""
        return run_together(kernel, [(self, call)], budget, profile=profile)[0]

    def _turns(
        self, program: Program, kernel: Kernel, call: Call, budget: int, turn_cycles: int
    ) -> Generator[None, None, Outcome]:
        """Run a call, pausing after each so many cycles."""
        written = tuple(np.zeros(len(output), np.bool_) for output in call.outputs)
        self._prepare(program, call, [host_address(flags) for flags in written])
        self._last_resort.serve(call, written)
        cycles = yield from self._execute(program, kernel, call, budget, turn_cycles)
        site, address, size = _THREE_LONGS.unpack_from(self._state, state.STRAY_READ.offset)
        is_stray = size and not call.surroundings
        warnings = (self._reporter(kernel, call).stray_read(site, address, size),) if is_stray else ()
        (early_load,) = _LONG.unpack_from(self._state, state.EARLY_LOAD.offset)
        if early_load and _must_wait_for_stores(kernel, self.chip):
            raise self._reporter(kernel, call).early_load(early_load)
        (flushes,) = _LONG.unpack_from(self._state, state.FLUSHES.offset)
        flushes += call.surroundings.flushes if call.surroundings else 0
        return Outcome(cycles, written, warnings, flushes=flushes)

    def _reporter(self, kernel: Kernel, call: Call) -> Reporter:
        (stack_pointer,) = _WORD.unpack_from(self._state, _STACK_POINTER)
        return Reporter(kernel, call, self.memory, self.chip, stack_pointer)

    def _prepare(self, program: Program, call: Call, written: list[int]) -> None:
        if len(call.inputs) + len(call.outputs) + len(call.scratch) + 3 > state.MAX_WINDOWS:
            raise UnsupportedError(f"a kernel can have at most {state.MAX_WINDOWS - 3} operands")
        buffer = self._state
        buffer[: len(self._initial)] = self._initial
        _WORD.pack_into(buffer, _ARGUMENT, call.parameters.start)
        _WORD.pack_into(buffer, _STACK_POINTER, call.stack.stop & 0xFFFFFFFF)
        _WORD.pack_into(buffer, state.IDENTITY.offset, identity(self._core, call.tile, call.shave))
        last_resort = self._last_resort.address if call.surroundings else 0
        linkage = program.table_address, len(program.text), program.library.window_finder
        regions = self._all_regions()
        lsu0_regions = self._regions_without(call.lsu1_only) if call.lsu1_only else regions
        _LINKAGE.pack_into(buffer, state.BLOCK_TABLE.offset, *linkage, regions, lsu0_regions, last_resort)

        readable = state.READ_WINDOWS.offset
        writable = state.WRITE_WINDOWS.offset
        for_lsu0 = state.LSU0_WINDOWS.offset
        spans = (call.stack, call.parameters, *call.outputs, *call.scratch, *call.inputs)
        maps = (0, 0, *written, *(0 for _ in call.scratch))
        for index, span in enumerate(spans):
            if not span:
                continue
            region = self.memory.find(span.start, len(span))
            if region is None:
                raise KernelFault(
                    f"an operand lies in unmapped memory: {len(span):,} bytes at {span.start:#x}"
                )
            host = region.host_address + span.start - region.address
            state.WINDOW.pack_into(buffer, readable, span.start, len(span), host, 0)
            readable += state.WINDOW.size
            if span not in call.lsu1_only:
                state.WINDOW.pack_into(buffer, for_lsu0, span.start, len(span), host, 0)
                for_lsu0 += state.WINDOW.size
            if index < len(maps) and region.data.flags.writeable:
                state.WINDOW.pack_into(buffer, writable, span.start, len(span), host, maps[index] or host)
                writable += state.WINDOW.size
        state.WINDOW.pack_into(buffer, readable, *program.text_window)
        state.WINDOW.pack_into(buffer, for_lsu0, *program.text_window)

    def _all_regions(self) -> int:
        """The address of a list of windows on all mapped memory."""
        if self._regions != self.memory.regions:
            self._regions = list(self.memory.regions)
            windows = b"".join(
                state.WINDOW.pack(region.address, len(region.data), region.host_address, 0)
                for region in self._regions
                if len(region.data)
            )
            self._region_windows = ctypes.create_string_buffer(windows, len(windows) + state.WINDOW.size)
        return ctypes.addressof(self._region_windows)

    def _regions_without(self, spans: Sequence[range]) -> int:
        """Like `_all_regions`, but windows that lead nowhere come first."""
        barred = b"".join(state.WINDOW.pack(span.start, len(span), 0, 0) for span in spans if span)
        self._lsu0_windows = ctypes.create_string_buffer(barred + self._region_windows.raw)
        return ctypes.addressof(self._lsu0_windows)

    def _execute(
        self, program: Program, kernel: Kernel, call: Call, budget: int, turn_cycles: int
    ) -> Generator[None, None, int]:
        if not 0 <= kernel.entry - TEXT_BASE < len(kernel.text):
            raise InputError(f"the kernel's entry point {kernel.entry:#x} lies outside its code")
        buffer = self._state
        address = ctypes.addressof(self._pinned)
        resume = program.library.resume
        block = program.entry(kernel.entry - TEXT_BASE)
        cycles = 0
        while True:
            fuel = min(budget - cycles, turn_cycles)
            _LONG.pack_into(buffer, state.FUEL.offset, fuel)
            reason = resume(address, block.address)
            spent: int = fuel - _LONG.unpack_from(buffer, state.FUEL.offset)[0]
            cycles += spent
            self._last_resort.settle()
            program.ran(spent)
            details = _THREE_LONGS.unpack_from(buffer, state.STOP.offset)
            if reason == Stop.EXIT:
                source, exit = program.exits[details[0]]
                if exit.computes == "jump" and details[1] == RETURN_ADDRESS:
                    return cycles
                target = details[1] - TEXT_BASE if exit.computes else exit.context.offset
                if exit.fault or not 0 <= target < len(kernel.text):
                    raise self._reporter(kernel, call).bad_exit(exit, target)
                block = program.follow(source, exit, target)
            elif reason == Stop.FUEL:
                block = program.blocks[details[0]]
                if cycles + block.cycles > budget:
                    raise self._reporter(kernel, call).over_budget(block.offset_at(budget - cycles), budget)
                yield
            else:
                raise self._reporter(kernel, call).stopped(Stop(reason), *details)


def run_together(
    kernel: Kernel, calls: Sequence[tuple[ShaveCore, Call]], budget: int, *, profile: bool = False
) -> list[Outcome]:
    """Calls that may wait for each other, each on its own core. The first outcome has the profile of all."""
    first, first_call = calls[0]
    # Intel's kernels for the wide cores break a rule on a few paths, and must still run.
    checks_hazards = _is_ours(kernel) or not core_of(first.chip).is_wide
    program = program_for(bytes(kernel.text), first.chip, checks_hazards)
    is_alone = len(calls) == 1
    has_registers = first_call.surroundings and first_call.surroundings.has_registers
    turn_cycles = _SLICE_CYCLES if is_alone and not has_registers else _SHARED_TURN_CYCLES
    running = {
        index: core._turns(program, kernel, call, budget, turn_cycles)
        for index, (core, call) in enumerate(calls)
    }
    outcomes: dict[int, Outcome] = {}
    # The calls name one stack, so each keeps its own content aside while another runs.
    stack = first.memory.view(first_call.stack.start, 0 if is_alone else len(first_call.stack))
    stacks = [stack.copy() for _ in calls]
    with program.lock:
        before = program.runs() if profile else None
        while running:
            for index, turns in list(running.items()):
                stack[:] = stacks[index]
                try:
                    next(turns)
                except StopIteration as end:
                    outcomes[index] = end.value
                    del running[index]
                stacks[index][:] = stack
        if before is not None:
            for index, outcome in outcomes.items():
                outcomes[index] = replace(outcome, profile={} if index else program.packet_counts(before))
    return [outcomes[index] for index in range(len(calls))]
