"""Laying packets out in time.

A block is translated for one `Context`: where the code is, and everything that is in flight. So each
result lands in the right cycle without a queue at run time, cycles are counted once a block, and
hazards are found here. A block ends wherever the way on depends on data, predicates included.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from blobkit._base.errors import DamagedError
from blobkit.formats.chips import core_of
from blobkit.formats.kernels.kernel import TEXT_BASE
from blobkit.formats.shave.flow import DELAYED_BRANCHES
from blobkit.formats.shave.forms import Reg, Slot, Unit
from blobkit.formats.shave.hazards import Conflict, Scoreboard, condition_of, slots_that_run
from blobkit.formats.shave.isa import Packet
from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES
from blobkit.oracle.errors import GAP_ADVICE
from blobkit.oracle.shave import control, ordering, state
from blobkit.oracle.shave.issue import fork_for, register_operand, steps_for
from blobkit.oracle.shave.operations import Refusal, copy
from blobkit.oracle.shave.state import LATCH_BYTES, Place
from blobkit.oracle.shave.steps import Constant, Kind, Live, Result, Routine, Step, routine, step

REFUSAL_ADVICE = f"The emulator runs only instructions that were checked against real code. {GAP_ADVICE}"

_MAX_PACKETS = 96  # bounds the time and the stack frame that a fused function takes
_MAX_LOCAL_LATCHES = 128
_SELECTOR = state.WIDEST_VECTOR  # where a latch keeps its lane mask or index


class Stage(IntEnum):
    """How much of the packet at hand is already decided."""

    FRESH = 0
    PREDICATE = 1
    LOOP_START = 2
    LOOP_END = 3


class Branch(NamedTuple):
    wait: int  # cycles until it takes effect
    target: int | None  # an offset; None if it is in JUMP_TARGETS
    origin: int


class Context(NamedTuple):
    offset: int
    writes: tuple[tuple[int, Result], ...] = ()  # each with its wait; the nth is in carried latch n
    branches: tuple[Branch, ...] = ()
    scoreboard: Scoreboard = Scoreboard()
    loop: tuple[int, int] | None = None  # the first and last packet of a hardware loop
    repeating: bool = False
    stage: Stage = Stage.FRESH
    holds: bool = True  # the packet's predicate, once decided
    bank: int = 0  # so many v registers, from v0 up, have changed places with the next so many
    stores: tuple[ordering.Transfer, ...] = ()  # of the cycle before, if a load may come too soon


class Exit(NamedTuple):
    """A way out of a block: a link to patch, a computed address to look up, or a fault."""

    context: Context
    link: int | None = None  # the index of its word
    computes: str = ""  # "jump", or "loop" for the end of a hardware loop
    origin: int | None = None  # the offset of the branch that leads here
    fault: str = ""
    advice: str = ""
    is_refusal: bool = False  # the fault is a limit of the emulator's


class Issued(NamedTuple):
    offset: int
    cycles: int  # a branch can cut a NOP short
    slots: tuple[Slot, ...]  # those that run


@dataclass
class Translation:
    words: list[int]
    cycles: int = 0
    packets: list[Issued] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)


@dataclass(slots=True)
class _Write:
    due: int
    result: Result
    mask: int
    latch: int | None = None  # None until it is known to need one
    words: tuple[int, ...] = ()  # those that name the latch: for the value, then for the selector
    undisturbed: bool = False  # no step since has used its place, so it can go straight there


@cache
def _copier(size: int) -> Routine:
    return routine(copy, (size, Kind.PLACE, Kind.PLACE))


_ENTER = step(control.enter, Constant(0), Live(), Live(), Live())
_GO = step(control.go, Live())
_DISPATCH = step(control.dispatch, state.TARGET, Live(), Live())
_COUNT_REPEATS = step(control.count_down, state.REPEATS_LEFT, Live(), Live())
_COUNT_LOOPS = step(control.count_down, state.LOOPS_LEFT, Live(), Live())
LEAVE = step(control.leave, Live())
OWN_ROUTINES = (
    *ordering.ROUTINES,
    *(one.routine for one in (_ENTER, _GO, _DISPATCH, _COUNT_LOOPS, LEAVE)),
    *map(_copier, (1, 2, 4, 8, 16, 32, 64)),
)


def site_of(offset: int, unit: Unit) -> int:
    return offset * len(Unit) + unit


def _banked(slots: tuple[Slot, ...], bank: int) -> tuple[Slot, ...]:
    def renamed(register: Reg) -> Reg:
        swapped = register.file == "v" and register.number < 2 * bank
        return register._replace(number=register.number ^ bank) if swapped else register

    return tuple(
        slot._replace(operands=tuple(renamed(x) if isinstance(x, Reg) else x for x in slot.operands))
        for slot in slots
    )


class Translator:
    """Translates one block. The last two words of a computed exit are left for the caller to fill."""

    def __init__(
        self,
        context: Context,
        chip: str,
        fetch: Callable[[int], Packet],
        addresses: Mapping[Routine, int],
        checks_hazards: bool,
    ) -> None:
        self._checks_hazards = checks_hazards
        self._chip = chip
        self._fetch = fetch
        self._addresses = addresses
        self._block = Translation([])
        self._words = self._block.words
        self._offset = context.offset
        self._loop = context.loop
        self._repeating = context.repeating
        self._stage = context.stage
        self._holds = context.holds
        self._scoreboard = context.scoreboard
        self._bank = context.bank
        self._stores = context.stores
        self._branches = list(context.branches)
        self._writes = [
            _Write(wait, result, result.place.bytes_mask, state.CARRIED.offset + index * LATCH_BYTES)
            for index, (wait, result) in enumerate(context.writes)
        ]
        self._last_read: dict[int, int] = {}  # of each carried latch, as a word index
        self._local_latches = 0
        self._origin: int | None = None

    def translate(self) -> Translation:
        self._emit(_ENTER)
        try:
            while self._continues():
                pass
        except Refusal as refusal:
            self._fail(f"refused: {refusal}", REFUSAL_ADVICE, is_refusal=True)
        except Conflict as conflict:
            self._fail(f"hazard: {conflict}", "The device gives wrong data for this. Move the operation.")
        except DamagedError as error:
            self._fail(f"not an instruction: {error.cause}", "Check for a missing return or a bad jump.")
        self._words[control.CYCLES_WORD] = self._block.cycles
        return self._block

    def _fail(self, fault: str, advice: str, is_refusal: bool = False) -> None:
        self._end(_GO, {})
        self._block.exits[0] = self._block.exits[0]._replace(
            fault=fault, advice=advice, is_refusal=is_refusal
        )

    def _continues(self) -> bool:
        """Translate the next packet, or else end the block."""
        if self._branches and self._branches[0].wait == 0:
            return self._take_branch()
        if len(self._block.packets) >= _MAX_PACKETS or self._local_latches >= _MAX_LOCAL_LATCHES:
            return self._end(_GO, {})
        packet = self._fetch(self._offset)
        if self._stage < Stage.PREDICATE and (predicate := condition_of(packet)):
            decided = {"stage": Stage.PREDICATE}
            return self._end(fork_for(predicate), decided, {**decided, "holds": False})
        slots = packet.slots if self._holds else slots_that_run(packet, False)
        flow = next((slot for slot in slots[-2:] if slot.unit == Unit.BRU), None)
        if self._stage < Stage.LOOP_START and flow and flow.name == "RPL" and self._loop is None:
            self._copy(state.LOOPS_LEFT, register_operand(flow, 1))
            self._stage = Stage.LOOP_START
            return self._end_computed("loop", register_operand(flow, 0))
        if self._stage < Stage.LOOP_END and self._loop and self._loop[1] == self._offset:
            back = (*self._branches, Branch(BRANCH_DELAY_CYCLES + 1, self._loop[0], self._offset))
            self._stage = Stage.LOOP_END
            return self._end(_COUNT_LOOPS, {"branches": back}, {"loop": None})
        return self._issue(packet, slots, flow)

    def _issue(self, packet: Packet, slots: tuple[Slot, ...], flow: Slot | None) -> bool:
        self._watch_order(packet, slots, flow)
        if packet.slots:
            steps = steps_for(_banked(slots, self._bank) if self._bank else slots, self._chip)
            if self._checks_hazards:
                self._scoreboard = self._scoreboard.issue(packet, self._holds, self._chip)
            if flow:
                self._start_flow(packet, flow)
            for unit, one in steps:
                self._emit(one, site_of(packet.offset, unit))
        cycles = min(packet.cycles, self._branches[0].wait) if self._branches else packet.cycles
        self._block.packets.append(Issued(packet.offset, cycles, slots))
        self._pass(cycles)
        self._stage = Stage.FRESH
        self._holds = True
        self._repeating = False
        self._offset = packet.end
        waiting = tuple(self._branches)
        if waiting:
            self._branches = [Branch(wait - cycles, target, origin) for wait, target, origin in waiting]
        if flow and flow.name == "RPI":  # it counts as one delay slot, which Intel's softmax relies on
            return self._end(
                _COUNT_REPEATS, {"offset": packet.offset, "repeating": True, "branches": waiting}, {}
            )
        return True

    def _watch_order(self, packet: Packet, slots: tuple[Slot, ...], flow: Slot | None) -> None:
        transfers = ordering.transfers(slots, core_of(self._chip).vector_bytes)
        for load, store in product(transfers, self._stores):
            if not load.stores and load.unit != store.unit:
                self._emit(load.checking(store), site_of(packet.offset, load.unit))
        self._stores = tuple(x for x in transfers if x.stores and self._load_may_follow(x, packet, flow))
        for store in self._stores:
            self._emit(store.noting())

    def _load_may_follow(self, store: ordering.Transfer, packet: Packet, flow: Slot | None) -> bool:
        jumps = self._branches and self._branches[0].wait == 1
        following = self._branches[0].target if jumps else packet.end
        if following is None or (flow and flow.name == "RPI"):
            return True
        try:
            slots = self._fetch(following).slots
        except DamagedError:  # that is reported when it is reached
            return False
        return any(slot.name.startswith("LD") and slot.unit != store.unit for slot in slots)

    def _start_flow(self, packet: Packet, slot: Slot) -> None:
        if slot.name == "RPI" and not self._repeating:
            self._copy(state.REPEATS_LEFT, register_operand(slot, 0))
        if slot.name == "RPI" or slot.name.startswith("BANK"):
            flipped = next((operand for operand in slot.operands if isinstance(operand, int)), 0)
            self._bank = flipped ^ (self._bank if slot.name in ("RPI", "BANK.FLIP") else 0)
        if slot.name not in DELAYED_BRANCHES:
            return
        if self._branches and self._branches[-1].wait > BRANCH_DELAY_CYCLES:
            raise Refusal("a hardware loop ends on a branch, and which of them wins is not known")
        first, delay_bytes = slot.operands
        assert isinstance(delay_bytes, int)
        if isinstance(first, int):
            self._branches.append(Branch(BRANCH_DELAY_CYCLES + 1, packet.offset + first, packet.offset))
            return
        register = register_operand(slot, 0)
        self._copy(state.JUMP_TARGETS.element(len(self._branches), 4), register)
        self._branches.append(Branch(BRANCH_DELAY_CYCLES + 1, None, packet.offset))
        if slot.name == "SWP":
            self._emit(step(copy, 4, Result(register, 1, 4), Constant(TEXT_BASE + packet.end + delay_bytes)))

    def _take_branch(self) -> bool:
        _, target, self._origin = self._branches.pop(0)
        source = state.JUMP_TARGETS.element(0, 4)
        for index, later in enumerate(self._branches):
            if later.target is None:
                if source != state.TARGET:
                    self._copy(state.TARGET, source)
                    source = state.TARGET
                self._copy(state.JUMP_TARGETS.element(index, 4), state.JUMP_TARGETS.element(index + 1, 4))
        if target is None:
            self._offset = 0
            return self._end_computed("jump", source)
        return self._end(_GO, {"offset": target})

    def _emit(self, one: Step, site: int = 0) -> None:
        words = self._words
        words.append(self._addresses[one.routine])
        start = len(words)
        words += one.words
        if one.site is not None:
            words[start + one.site] = site
        self._disturb(one.touched)
        for index, result in one.results:
            write = _Write(self._block.cycles + result.latency, result, result.place.bytes_mask)
            if result.landing is None:
                self._refuse_collision(write)
            write.words = (start + index,)
            write.undisturbed = result.selector is None
            if result.selector:
                write.words += (len(words) + 1,)
                self._move(0, result.selector.offset, result.selector.size)
                self._disturb(result.selector.bytes_mask)
            self._writes.append(write)

    def _refuse_collision(self, new: _Write) -> None:
        for write in self._writes:
            if write.due == new.due and write.mask & new.mask and write.result.landing is None:
                raise Refusal(
                    "two results land in one register in the same cycle, and which wins is not known"
                )

    def _disturb(self, touched: int) -> None:
        for write in self._writes:
            if write.mask & touched:
                write.undisturbed = False

    def _move(self, target: int, source: int, size: int) -> None:
        self._words += (self._addresses[_copier(size)], target, source)

    def _copy(self, target: Place, source: Place) -> None:
        self._move(target.offset, source.offset, source.size)
        self._disturb(source.bytes_mask)

    def _pass(self, cycles: int) -> None:
        now = self._block.cycles = self._block.cycles + cycles
        self._scoreboard = self._scoreboard.after(cycles)
        if due := [write for write in self._writes if write.due <= now]:
            for write in due if cycles == 1 else sorted(due, key=lambda write: write.due):
                if not write.undisturbed:
                    self._land(write)
            self._writes = [write for write in self._writes if write.due > now]

    def _land(self, write: _Write) -> None:
        result = write.result
        latch = self._latch(write)
        self._last_read[latch] = len(self._words)
        if result.landing:
            self._words += (self._addresses[result.landing], result.place.offset, latch, latch + _SELECTOR)
        else:
            self._move(result.place.offset, latch, result.size)
        self._disturb(write.mask)

    def _latch(self, write: _Write, free: int | None = None) -> int:
        """The latch that holds a write. One that has none yet gets `free`, or else a local one."""
        if write.latch is None:
            if free is None:
                free = state.LOCAL.offset + self._local_latches * LATCH_BYTES
                self._local_latches += 1
            write.latch = free
            for part, index in enumerate(write.words):
                self._words[index] = free + part * _SELECTOR
        return write.latch

    def _carry_writes(self) -> None:
        """Put the nth write in flight into carried latch n. Order is kept, so none is overwritten."""
        occupied = {write.latch for write in self._writes}
        for index, write in enumerate(self._writes):
            wanted = state.CARRIED.offset + index * LATCH_BYTES
            free = write.words and wanted not in occupied and self._last_read.get(wanted, 0) < write.words[0]
            latch = self._latch(write, wanted if free else None)
            if latch != wanted:
                self._move(wanted, latch, write.result.size)
                if selector := write.result.selector:
                    self._move(wanted + _SELECTOR, latch + _SELECTOR, selector.size)

    def _context(self) -> Context:
        writes = tuple((write.due - self._block.cycles, write.result) for write in self._writes)
        flow = tuple(self._branches), self._scoreboard, self._loop, self._repeating
        return Context(self._offset, writes, *flow, self._stage, self._holds, self._bank, self._stores)

    def _end(self, last: Step, *ways: Mapping[str, Any]) -> bool:
        """End with a step whose last words link to the present context, changed as each way says."""
        self._carry_writes()
        self._emit(last)
        context = self._context()
        first_link = len(self._words) - len(ways)
        self._block.exits += [
            Exit(context._replace(**way), link, origin=self._origin)
            for link, way in enumerate(ways, first_link)
        ]
        return False

    def _end_computed(self, computes: str, address: Place) -> bool:
        self._carry_writes()
        self._emit(_DISPATCH._replace(words=(address.offset, 0, 0)))
        self._block.exits.append(Exit(self._context(), computes=computes, origin=self._origin))
        return False
