"""What the LSUs do: constants, checked loads and stores, and swizzles for other units.

Each access remembers the window (see `state`) that it used last and tries that one first.
"""

from __future__ import annotations

from typing import NamedTuple

from blobkit.formats.chips import Core, chip_named
from blobkit.formats.shave.forms import Slot, Unit
from blobkit.oracle.shave import state
from blobkit.oracle.shave.codegen import STATE, Function, Operand
from blobkit.oracle.shave.ir import F32, U8, U32, U64, Type, Value
from blobkit.oracle.shave.operations import Operation, Pick, Refusal, bit_fields, converted, copy, means
from blobkit.oracle.shave.state import Place, Stop
from blobkit.oracle.shave.steps import Constant, Kind, Live, Result, Step, step

WINDOW_FINDER = "find_window"
_SWAPS = {"SWZV.SWAP128": 1, "SWZV.SWAP256": 2}  # exchanges of the quarters of a wide vector


@means(r"LSU.\.LDIL")
def _load_low(op: Operation) -> list[Step]:
    return [step(copy, 4, op.result(), op.source(1))]


@means(r"LSU.\.LDIH")
def _load_high(op: Operation) -> list[Step]:
    return [step(copy, 2, op.result_at(op.place(0).element(1, 2)), op.source(1))]


class _Window(NamedTuple):
    start: Value
    size: Value
    host: Value
    written: Value

    @classmethod
    def at(cls, f: Function, address: Value) -> _Window:
        pointer = f.pointer(address)
        start, *others = (f.load(U64, pointer, 8 * field) for field in range(len(cls._fields)))
        return cls(start.to(U32), *others)

    def holds(self, address: Value, size: Value | int) -> Value:
        # In 32 bits, an address below the window wraps round to beyond its end.
        return (address - self.start).to(U64) + size <= self.size


def window_finder(core: Core, converts_halves: bool) -> tuple[Function, str]:
    """The slow path of every access. It returns the window that holds it, or 0."""
    f = Function(core, converts_halves)
    address = Value(f, U32, "%address")
    size, site, first = (Value(f, U64, name) for name in ("%size", "%site", "%first"))
    base = f.address(STATE)

    def give_up() -> None:
        ask = f.at(state.LAST_RESORT).get(U64)
        with f.when(ask.equals(0)):
            f.give(ask)
        f.give(f.emit(U64, f"call i64 {f.pointer(ask)}({address}, {size}, {writes.to(U32)})"))

    writes = first.equals(state.WRITE_WINDOWS.offset)
    with f.repeat(base + first) as cursor:
        window = _Window.at(f, cursor[0])
        with f.when(window.holds(address, size)):
            f.store(cursor[0] - base, "%hint")
            f.give(cursor[0])
        with f.when(window.size.equals(0)):
            with f.when(writes):
                give_up()
            is_lsu0 = first.equals(state.LSU0_WINDOWS.offset)
            regions = f.at(state.LSU0_REGIONS).get(U64).where(is_lsu0, f.at(state.REGIONS).get(U64))
            with f.repeat(regions) as region:
                window = _Window.at(f, region[0])
                with f.when(window.size.equals(0)):
                    give_up()
                with f.when(window.holds(address, size)):
                    with f.when(window.host.equals(0)):
                        f.give(f.constant(U64, 0))
                    with f.when(f.at(state.STRAY_READ.element(2, 8)).get(U64).equals(0)):
                        f.at(state.STRAY_READ).set(f.vector([site, address.to(U64), size]))
                    f.give(region[0])
                region[0] += state.WINDOW.size
        cursor[0] += state.WINDOW.size
    return f, f.text(WINDOW_FINDER, "i64", f"ptr {STATE}, ptr %hint, {address}, {size}, {site}, {first}")


class _Access(NamedTuple):
    f: Function
    reason: Stop
    site: Value
    hint: Operand
    base: Value
    address: Value

    @classmethod
    def of(cls, f: Function, reason: Stop, site: Operand, hint: Operand, *terms: Operand) -> _Access:
        base, offset = (term.get(U32) for term in terms)
        return cls(f, reason, site.get(U64), hint, base, base + offset)

    def hinted(self) -> _Window:
        return _Window.at(self.f, self.f.address(self.f.offset(STATE, self.hint.get(U64))))

    def window(self, size: int) -> _Window:
        """Within a fused block, accesses through one base register also share their window."""
        key = self.reason, self.base.name
        known = self.f.remembered.get(key)
        window = self.f.remembered[key] = self.checked(_Window(*known) if known else self.hinted(), size)
        return window

    def checked(self, likely: _Window, size: int) -> _Window:
        f = self.f
        likely_label = self.f.label
        with f.when(~likely.holds(self.address, size), rarely=True):
            windows = state.WINDOWS[self.reason]
            finder = f.pointer(f.load(U64, STATE, state.WINDOW_FINDER.offset))
            arguments = (
                f"ptr {self.hint.pointer(8)}, {self.address}, i64 {size}, {self.site}, i64 {windows.offset}"
            )
            result = f.emit(U64, f"call i64 {finder}(ptr {STATE}, {arguments})")
            with f.when(result.equals(0), rarely=True):
                f.stop(self.reason, self.site, self.address, f.constant(U64, size))
            found = _Window.at(f, result)
            found_label = f.label
        return _Window(
            *(f.merge((a, likely_label), (b, found_label)) for a, b in zip(likely, found, strict=True))
        )

    def put_some(self, value: Value, chosen: Value, window: _Window) -> None:
        """Only the bytes that are `chosen`, all of which the window holds."""
        f = self.f
        distance = self.address - window.start
        host, written = f.pointer(window.host), f.pointer(window.written)
        merged = value.where(chosen, f.load(value.type, host, distance))
        f.store(f.load(value.type, written, distance).unless(chosen, 1), written, distance)
        f.store(merged, host, distance)

    def put(self, value: Value, window: _Window) -> None:
        f = self.f
        distance = self.address - window.start
        # Only outputs have a map of written bytes. Other windows point it at the data, which comes second.
        f.store(
            f.constant(Type.raw(value.type.size), 0x0101010101010101), f.pointer(window.written), distance
        )
        f.store(value, f.pointer(window.host), distance)


def _fetch(f: Function, type: Type, reason: Stop, *operands: Operand) -> Value:
    access = _Access.of(f, reason, *operands)
    window = access.window(type.size)
    return f.load(type, f.pointer(window.host), access.address - window.start)


def load(f: Function, size: int, target: Operand, reason: Stop, *access: Operand) -> None:
    target.set(_fetch(f, Type.raw(size), reason, *access))


def load_halves(f: Function, low: Operand, high: Operand, reason: Stop, *access: Operand) -> None:
    value = _fetch(f, Type.raw(16), reason, *access)
    low.set(value[0])
    high.set(value[1])


def load_splat(f: Function, type: Type, target: Operand, reason: Stop, *access: Operand) -> None:
    target.set(_fetch(f, type.times(1), reason, *access).splat(type.lanes))


def load_converted(
    f: Function, stored: str, type: Type, target: Operand, reason: Stop, *access: Operand
) -> None:
    if stored in ("I4", "U4"):
        packed = _fetch(f, type.times(type.lanes // 2), reason, *access)
        pairs = [lane // 2 + lane % 2 * packed.type.lanes for lane in range(type.lanes)]
        target.set((packed << 4).shuffled(pairs, packed) >> 4)
        return
    value = _fetch(f, Type.named(stored).times(type.lanes), reason, *access)
    target.set(
        (value.to(U32) << 16).view(F32.times(type.lanes)) if stored == "B16" else converted(value, type)
    )


def store(
    f: Function,
    type: Type,
    stored: Type,
    saturate: bool,
    mask_bytes: int,
    source: Operand,
    *operands: Operand,
) -> None:
    site, hint, base, offset, *mask = operands
    value = source.get(type)
    value = value if stored == type else converted(value, stored, saturate)
    access = _Access.of(f, Stop.WRITE, site, hint, base, offset)
    if not mask:
        access.put(value, access.window(stored.size))
        return
    raw = value.view(U8.times(stored.size))
    enabled = mask[0].get(U8.times(mask_bytes))
    if stored.size > 1 and mask_bytes != stored.size:
        enabled = enabled.shuffled([byte * mask_bytes // stored.size for byte in range(stored.size)])
    enabled = enabled[0] if stored.size == 1 else enabled
    likely = access.hinted()
    fits = likely.holds(access.address, stored.size)
    with f.when(fits):
        access.put_some(raw, enabled.differs(0), likely)
    # A lane that is switched off may lie outside every window, so there each byte is checked alone.
    with f.when(~fits, rarely=True):
        data, flags = f.spill(raw), f.spill(enabled, stored.size)
        with f.each(stored.size) as byte, f.when(f.load(U8, flags, byte).differs(0)):
            one = access._replace(address=access.address + byte)
            one.put(f.load(U8, data, byte), one.checked(one.hinted(), 1))


def advance(f: Function, target: Operand, base: Operand, distance: Operand) -> None:
    target.set(base.get(U32) + distance.get(U32))


def _offset(op: Operation) -> Place | Constant:
    """O adds a number to the address and X a register. I adds to the base register as well."""
    return op.source(2) if len(op.operands) > 2 and op.verb[-1] in "OX" else Constant(0)


def _access(op: Operation, windows: Place) -> tuple[Kind, Live, Place, Place | Constant]:
    return Kind.SITE, Live(windows.offset), op.place(1), _offset(op)


def _reading(op: Operation) -> tuple[Stop, Kind, Live, Place, Place | Constant]:
    is_restricted = op.unit == Unit.LSU0 and chip_named(op.core.name).reads_ddr_through_lsu1
    reason = Stop.LSU0_READ if is_restricted else Stop.READ
    return reason, *_access(op, state.WINDOWS[reason])


def _increment(op: Operation, size: int) -> list[Step]:
    if op.verb[-1] != "I":
        return []
    distance = op.place(2) if len(op.operands) > 2 else Constant(size)
    return [step(advance, Result(op.place(1), 1, 4), op.place(1), distance)]


def _data(op: Operation) -> Place:
    place = op.place(0, int(op.words[1]) // 8)
    return place.element(1, 8) if op.words[-1] == "H" else place


@means(r"LSU.\.LD[OXI]?\.\d+(\.[LH])?")
def _load(op: Operation) -> list[Step]:
    data = _data(op)
    access = _reading(op)
    if data.size == op.vector_bytes:
        halves = (op.result_at(data.element(half, 8), delay=half) for half in range(2))
        return [step(load_halves, *halves, *access), *_increment(op, data.size)]
    return [step(load, data.size, op.result_at(data), *access), *_increment(op, data.size)]


@means(r"LSU.\.LDC[XI]?\..*")
def _load_converted(op: Operation) -> list[Step]:
    stored = op.words[1]
    size = op.place(0).size
    access = _reading(op)
    if op.words[2] == "R":
        type = Type.named("U" + stored, size)
        return [step(load_splat, type, op.result(), *access), *_increment(op, type.bits // 8)]
    type = Type.named(op.words[2], size)
    stored_size = Type.named(stored).times(type.lanes).size
    return [step(load_converted, stored, type, op.result(), *access), *_increment(op, stored_size)]


@means(r"LSU.\.ST[OXI]?\.\d+(\.[LH])?|LSU.\.STC[XI]?\.\w+\.\w+(\.SAT)?")
def _store(op: Operation) -> list[Step]:
    if op.verb.startswith("STC"):
        data = op.place(0)
        type = Type.named(op.words[2], data.size)
        stored = Type.named(op.words[1]).times(type.lanes)
    else:
        data = _data(op)
        type = stored = Type.raw(data.size)
    by_element = op.masked and op.mask_lane_bytes and op.verb.startswith("STC")
    mask_bytes = op.mask_lane_bytes * type.lanes if by_element else data.size
    if mask_bytes > op.vector_bytes:
        raise Refusal("its lane predicate has fewer lanes than it stores")
    mask = [state.LANE_MASK.element(0, mask_bytes)] if op.masked else []
    access = _access(op, state.WRITE_WINDOWS)
    return [
        step(store, type, stored, op.words[-1] == "SAT", mask_bytes, data, *access, *mask),
        *_increment(op, stored.size),
    ]


def swizzle_of(slot: Slot) -> tuple[Unit, list[Pick]]:
    """The unit whose first source a SWZ slot reorders, and the new lanes."""
    numbers = [operand for operand in slot.operands if isinstance(operand, int)]
    unit = Unit.VAU if "V" in slot.name else Unit.CMU
    if slot.name in _SWAPS:
        return unit, [Pick(quarter ^ _SWAPS[slot.name]) for quarter in range(4)]
    if not slot.name.startswith("SWZM"):
        return unit, [Pick(lane) for lane in bit_fields(numbers[0], 8, 3)]
    words = slot.name.endswith("WORD")
    picks = [
        (Pick(lane), Pick(lane, flip=-1), Pick(), Pick(flip=1))[use]
        for lane, use in zip(
            bit_fields(numbers[0], 4, 2 if words else 3), bit_fields(numbers[1], 4, 2), strict=True
        )
    ]
    return unit, picks if words else [*picks, *map(Pick, range(4, 8))]
