"""The table from mnemonics to meanings, and the routines that several units share."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from blobkit.formats.chips import Core, core_of
from blobkit.formats.shave.forms import Form, Reg, Unit
from blobkit.formats.shave.forms import Operand as SlotOperand
from blobkit.oracle.shave import state
from blobkit.oracle.shave.codegen import Function, Operand
from blobkit.oracle.shave.ir import I32, U8, U32, Type, Value
from blobkit.oracle.shave.state import Place, place_of, register_bytes
from blobkit.oracle.shave.steps import Constant, Kind, Result, Step, routine, step
from blobkit.oracle.shave.subnormals import flushed


class Refusal(Exception):
    """An instruction that the emulator will not run. The text says why."""


@dataclass
class Operation:
    """One slot, with what the rest of its packet does to it."""

    form: Form
    operands: tuple[SlotOperand, ...]
    latency: int
    chip: str
    masked: bool = False  # it writes only the bytes that LANE_MASK selects
    swizzled: Place | None = None  # stands in for its first source
    flags_to: Place = state.FLAGS
    mask_lane_bytes: int = 0  # for a converting store, if a lane of the mask stands for one element
    flag_lanes: int = field(default=0, init=False)
    replaced: Place | None = field(default=None, init=False)  # the source that a swizzle would reorder

    def __post_init__(self) -> None:
        self.unit: Unit = self.form.unit
        self.words = self.form.name.split(".")  # such as ADD and F16
        self.verb = self.words[0]
        self.core = core_of(self.chip)
        self.vector_bytes = self.core.vector_bytes

    @property
    def vector_file(self) -> Place:
        return state.VECTORS.element(0, 32 * self.vector_bytes)

    def register(self, index: int) -> Reg:
        operand = self.operands[index]
        assert isinstance(operand, Reg)
        return operand

    def number(self, index: int) -> int:
        operand = self.operands[index]
        assert isinstance(operand, int)
        return operand

    def type(self, index: int = 0) -> Type:
        """The lanes that its mnemonic names, filling the register of operand `index`."""
        return Type.named(self.words[1], register_bytes(self.register(index), self.vector_bytes))

    def place(self, index: int, size: int = 0) -> Place:
        register = self.register(index)
        place = place_of(register, size, self.vector_bytes)
        if size > 4 and register.file == "i" and self.masked:
            raise Refusal("how a lane predicate applies to a pair of i registers is not known")
        if size > 4 and place.offset < state.SCALARS.end < place.end:
            raise Refusal("it names registers past the last one")
        return place

    def source(self, index: int) -> Place | Constant:
        operand = self.operands[index]
        return Constant(operand & 0xFFFFFFFF) if isinstance(operand, int) else self.place(index)

    def first_source(self, index: int) -> Place:
        place = self.place(index)
        self.replaced = place if place.size == self.vector_bytes else None
        return self.swizzled or place

    def result(self, index: int = 0, size: int = 0) -> Result:
        return self.result_at(self.place(index, size))

    def result_at(self, place: Place, delay: int = 0) -> Result:
        if not self.masked:
            return Result(place, self.latency + delay, place.size)
        within = place.offset % (4 if place.offset < state.SCALARS.end else self.vector_bytes)
        mask = Place(state.LANE_MASK.offset + within, place.size)
        landing = routine(blend, (place.size, Kind.PLACE, Kind.PLACE, Kind.PLACE))
        return Result(place, self.latency + delay, place.size, landing, mask)

    def flags(self, lanes: int) -> Place:
        """Where its flags go. A compare's need no latch: the predicate of a packet is read first."""
        self.flag_lanes = lanes
        return self.flags_to.element(0, lanes)


LOGIC: dict[str, Callable[[Value, Value], Value]] = {
    "AND": operator.and_,
    "OR": operator.or_,
    "XOR": operator.xor,
}

Meaning = Callable[[Operation], Sequence[Step]]
_MEANINGS: list[tuple[str, Meaning]] = []


def means(pattern: str) -> Callable[[Meaning], Meaning]:
    """Declare the meaning of the operations whose UNIT.NAME matches `pattern`."""

    def declare(meaning: Meaning) -> Meaning:
        _MEANINGS.append((pattern, meaning))
        return meaning

    return declare


@cache
def meaning_of(form: Form) -> Meaning | None:
    name = f"{form.unit.name}.{form.name}"
    return next((meaning for pattern, meaning in _MEANINGS if re.fullmatch(pattern, name)), None)


def bit_fields(bits: int, count: int, width: int) -> list[int]:
    return [bits >> (width * index) & ((1 << width) - 1) for index in range(count)]


def lane_mask(is_chosen: int) -> int:
    """A lane with every bit set, or with none."""
    return -1 if is_chosen else 0


def copy(f: Function, size: int, target: Operand, source: Operand) -> None:
    target.set(source.get(Type.raw(size)))


def blend(f: Function, size: int, target: Operand, source: Operand, mask: Operand) -> None:
    type = Type.raw(size)
    chosen = mask.get(type)
    target.set(source.get(type) & chosen | target.get(type) & ~chosen)


def bitwise(f: Function, verb: str, size: int, target: Operand, a: Operand, b: Operand) -> None:
    target.set(LOGIC[verb](a.get(Type.raw(size)), b.get(Type.raw(size))))


def permuted(source: Value, picks: Value) -> Value:
    """For 16 bytes. LLVM knows this for one instruction of the host."""
    picks &= source.type.lanes - 1
    return source.code.vector([source[picks[lane].to(U32)] for lane in range(picks.type.lanes)])


def rearrange(
    f: Function, size: int, target: Operand, source: Operand, other: Operand, *controls: Operand
) -> None:
    type = U8.times(size)
    picks, from_source, from_other, flipped = (control.get(type) for control in controls)
    target.set((permuted(source.get(type), picks) & from_source | other.get(type) & from_other) ^ flipped)


def shuffle(f: Function, order: str, type: Type, target: Operand, source: Operand) -> None:
    target.set(source.get(type).shuffled([int(lane) for lane in order.split("_")]))


@dataclass(frozen=True)
class Pick:
    """Where one lane of a rearrangement comes from. With nothing given, it is zero."""

    lane: int | None = None  # of the source
    keep: bool = False  # the same lane of the other operand
    flip: int = 0  # bits to invert afterwards


def rearrangement(target: Place | Result, source: Place, other: Place, picks: Sequence[Pick]) -> Step:
    width = source.size // len(picks)
    if source.size == state.WIDEST_VECTOR:
        # These chips only reorder, and their routines are compiled on demand: each order gets its own.
        lane = Type.raw(width)
        assert all(pick == Pick(pick.lane) != Pick() for pick in picks)
        order = [(pick.lane or 0) * lane.lanes + part for pick in picks for part in range(lane.lanes)]
        return step(shuffle, "_".join(map(str, order)), lane.times(len(order)), target, source)
    return step(
        rearrange,
        source.size,
        target,
        source,
        other,
        Constant.of_lanes((pick.lane or 0) * width + byte for pick in picks for byte in range(width)),
        Constant.of_lanes((lane_mask(pick.lane is not None) for pick in picks), width),
        Constant.of_lanes((lane_mask(pick.keep) for pick in picks), width),
        Constant.of_lanes((pick.flip for pick in picks), width),
    )


def truncation_bit(core: Core) -> int:
    """In CONFIGURATION. While it is clear, floats round to the nearest integer."""
    return 16 if core.is_wide else 8


def _as_configured(x: Value) -> Value:
    """Floats that, once truncated, give the integers that the rounding mode asks for."""
    f = x.code
    assert isinstance(f, Function)
    truncates = (f.at(state.CONFIGURATION).get(U32) & truncation_bit(f.core)).differs(0)
    shifter = f.constant(x.type, 2**23).unless(x < 0, -(2**23))  # a sum with it has no room for a fraction
    has_fraction = (x < 2**23) & (x > -(2**23))
    return x.where(truncates, (x + shifter - shifter).where(has_fraction, x))


def converted(value: Value, lane: Type, saturate: bool = True) -> Value:
    """Each lane as another type: to the nearest float, or to an integer as configured, with 0 for NaN."""
    if lane.is_float and value.type.is_float:
        single = flushed(value).widened().with_one_nan()
        return flushed(single.to(lane)) if lane.is_half else single
    if lane.is_float:
        return value.to(lane)
    if not saturate:
        return (converted(value, I32) if value.type.is_float else value).to(lane)
    lowest, highest = lane.limits
    if not value.type.is_float:
        own_lowest, own_highest = value.type.limits
        value = value.at_least(lowest) if own_lowest < lowest else value
        return (value.at_most(highest) if own_highest > highest else value).to(lane)
    value = _as_configured(value.widened())
    whole = value.to(lane if lane.bits == 32 else I32)
    whole = whole.unless(value >= highest + 1, highest).unless(value <= lowest, lowest)
    return whole.unless(value.is_nan(), 0).to(lane)


def compared(a: Value, b: Value | int) -> Value:
    """The flags of each lane."""
    flags = a.code.constant(U8.times(a.type.lanes), state.UNORDERED if a.type.is_float else state.EQUAL)
    if a.type.is_float:
        flags = flags.unless(a.equals(b), state.EQUAL)
    return flags.unless(a > b, state.GREATER).unless(a < b, state.LESS)
