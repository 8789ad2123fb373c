"""Turning routines into native functions, in two ways.

A *generic* function does one step, with operands that it reads from the step's words, and jumps to
the next. These are compiled once for all kernels, so new code costs no compilation. A *fused*
function does a whole block, with its operands compiled in and registers kept in SSA values.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from blobkit.formats.chips import Core
from blobkit.oracle.shave import state
from blobkit.oracle.shave.ir import U32, U64, Code, Type, Value
from blobkit.oracle.shave.state import Place, Stop
from blobkit.oracle.shave.steps import CONSTANT_WORDS, Kind, Routine

STATE = "%state"
STEP = "%step"
_UNROLLED_LANES = 8
_TRACKED_BYTES = 32  # a wider register is held in halves: the LSUs move those, and most hosts hold no more
_ATTRIBUTES = 'nounwind "no-stack-arg-probe" "no-builtins"'


class Operand:
    """What a routine sees of a place, a constant or a live word."""

    known: int | None = None  # the bits of a constant that is compiled in

    def get(self, type: Type) -> Value:
        raise NotImplementedError

    def set(self, value: Value) -> None:
        raise NotImplementedError

    def pointer(self, size: int) -> str:
        """Its address, for access to any of `size` bytes by a computed index."""
        raise NotImplementedError


@dataclass
class _InMemory(Operand):
    code: Code
    address: str

    def get(self, type: Type) -> Value:
        return self.code.load(type, self.address)

    def set(self, value: Value) -> None:
        self.code.store(value, self.address)

    def pointer(self, size: int) -> str:
        return self.address


class Function(Code):
    """A function of the state and a step, which ends by jumping to another or returning a Stop."""

    def __init__(self, core: Core, converts_halves: bool) -> None:
        super().__init__(converts_halves)
        self.core = core
        self.flushed: set[tuple[str, Type]] = set()  # the values that are known to hold no subnormal
        self.remembered: dict[Hashable, Sequence[Value]] = {}  # what one step leaves for later ones to reuse

    def at(self, place: Place) -> Operand:
        return _InMemory(self, self.offset(STATE, place.offset))

    def spill(self, value: Value, distance: int = 0) -> str:
        """Put a value in memory for the rest of this step, and return its address."""
        pointer = self.offset(STATE, state.SPILL.offset + distance)
        self.store(value, pointer)
        return pointer

    def gathered(self, lane: Type, table: str, picks: Value) -> Value:
        """The entries that `picks` names. Many are fetched in a loop, which LLVM compiles far sooner."""
        count = picks.type.lanes
        if count <= _UNROLLED_LANES:
            return self.vector([self.load(lane, table, picks[k].to(U64) * lane.size) for k in range(count)])
        indices = self.spill(picks, state.WIDEST_VECTOR)
        results = self.offset(indices, state.WIDEST_VECTOR)
        with self.each(count // _UNROLLED_LANES) as turn:
            first = turn.to(U64) * _UNROLLED_LANES
            for k in range(_UNROLLED_LANES):
                index = self.load(picks.type.times(1), indices, (first + k) * (picks.type.bits // 8))
                self.store(
                    self.load(lane, table, index.to(U64) * lane.size), results, (first + k) * lane.size
                )
        return self.load(lane.times(count), results)

    def jump(self, step: Value) -> None:
        pointer = self.pointer(step)
        callee = self.pointer(self.load(U64, pointer))
        self.give(self.emit(U32, f"musttail call i32 {callee}(ptr {STATE}, ptr {pointer})"))

    def stop(self, reason: Stop, *details: Value) -> None:
        for index, detail in enumerate(details):
            self.store(detail.to(U64), STATE, state.STOP.offset + 8 * index)
        self.give(self.constant(U32, reason))

    def settle(self) -> None:
        """Bring the state buffer up to date. A routine that ends a block calls this before it does."""

    def operand(self, kind: Kind, index: int) -> Operand:
        word = self.offset(STEP, 8 * index)
        return _InMemory(self, self.offset(STATE, self.load(U64, word)) if kind is Kind.PLACE else word)

    def call(self, routine: Routine, index: int) -> int:
        """Write the step that starts at word `index`, and return the index of the next."""
        arguments: list[object] = []
        index += 1
        for argument in routine.arguments:
            if isinstance(argument, Kind):
                arguments.append(self.operand(argument, index))
                index += CONSTANT_WORDS.get(argument, 1)
            else:
                arguments.append(argument)
        routine.body(self, *arguments)
        return index

    def text(self, name: str, result: str = "i32", parameters: str = f"ptr {STATE}, ptr {STEP}") -> str:
        return "\n".join([f'define {result} @"{name}"({parameters}) {_ATTRIBUTES} {{', *self.lines, "}"])


def generic_function(routine: Routine, core: Core, converts_halves: bool) -> Function:
    function = Function(core, converts_halves)
    following = function.call(routine, 0)
    if not function.ended:
        function.jump(function.address(function.offset(STEP, 8 * following)))
    return function


def module(functions: Iterable[tuple[Function, str]]) -> str:
    """The IR of a module, given each function with its text."""
    declarations: set[str] = set()
    texts = []
    for function, text in functions:
        declarations |= function.declarations
        texts.append(text)
    return "\n".join([*sorted(declarations), *texts])


@dataclass
class _Known(Operand):
    code: Code
    words: Sequence[int]

    def __post_init__(self) -> None:
        self.known = self._bits = sum(word << (64 * index) for index, word in enumerate(self.words))

    def get(self, type: Type) -> Value:
        lanes = [self._bits >> (type.bits * lane) for lane in range(type.lanes)]
        return self.code.constants(Type("U", type.bits), lanes).view(type)


@dataclass
class _Tracked(Operand):
    function: FusedFunction
    offset: int

    def get(self, type: Type) -> Value:
        return self.function.read(Place(self.offset, type.size)).view(type)

    def set(self, value: Value) -> None:
        self.function.write(Place(self.offset, value.type.size), value)

    def pointer(self, size: int) -> str:
        self.function.forget(Place(self.offset, size))
        return self.function.offset(STATE, self.offset)


class FusedFunction(Function):
    """A whole block. Operands must not be read or written inside `when`: their values are reused."""

    def __init__(self, core: Core, converts_halves: bool, words: Sequence[int]) -> None:
        super().__init__(core, converts_halves)
        self._words = words
        self._vector_bytes = min(core.vector_bytes, _TRACKED_BYTES)
        self._wholes: dict[tuple[str, ...], Value] = {}  # by the names of their halves
        self._values: dict[Place, Value] = {}  # these never overlap
        self._unsaved: set[Place] = set()

    def at(self, place: Place) -> Operand:
        return _Tracked(self, place.offset)

    def operand(self, kind: Kind, index: int) -> Operand:
        if kind is Kind.PLACE:
            return _Tracked(self, self._words[index])
        if kind is Kind.LIVE:
            return super().operand(kind, index)
        return _Known(self, self._words[index : index + CONSTANT_WORDS.get(kind, 1)])

    def read(self, place: Place) -> Value:
        register = _register_around(place, self._vector_bytes)
        if register is None:
            if place not in self._values:
                self.forget(place)
                self._values[place] = self.load(Type.raw(place.size), STATE, place.offset)
            return self._values[place]
        if place.size > _TRACKED_BYTES:
            low, high = (self.read(place.element(k, _TRACKED_BYTES)) for k in range(2))
            return self._wholes.get((low.name, high.name)) or low.view(high.type).joined(high)
        if register.size < place.size:
            return self.vector([self.read(place.element(k, 4)).view(U32) for k in range(place.size // 4)])
        whole, lanes = self._lanes_of(place, register)
        return whole[lanes[0]] if len(lanes) == 1 else whole.shuffled(lanes)

    def _lanes_of(self, place: Place, register: Place) -> tuple[Value, range]:
        """The register as lanes no wider than the place, and those that make up the place."""
        part = Type.raw(place.size)
        lane_bytes = part.bits // 8
        first = (place.offset - register.offset) // lane_bytes
        whole = self.read(register).view(part.times(register.size // lane_bytes))
        return whole, range(first, first + part.lanes)

    def write(self, place: Place, value: Value) -> None:
        register = _register_around(place, self._vector_bytes)
        if register is None:
            if place not in self._values:
                self.forget(place)
            self._values[place] = value
            self._unsaved.add(place)
        elif place.size > _TRACKED_BYTES:
            middle = value.type.lanes // 2
            halves = [value.shuffled(range(first, first + middle)) for first in (0, middle)]
            self._wholes[tuple(half.name for half in halves)] = value
            for k, half in enumerate(halves):
                self.write(place.element(k, _TRACKED_BYTES), half)
        elif register.size < place.size:
            for k in range(place.size // 4):
                self.write(place.element(k, 4), value.view(U32.times(place.size // 4))[k])
        else:
            # Storing the part alone would stall the host's next load of the whole register.
            whole, lanes = self._lanes_of(place, register)
            for k, lane in enumerate(lanes):
                whole = whole.with_lane(lane, value.view(Type.raw(place.size))[k])
            self.write(register, whole)

    def forget(self, place: Place) -> None:
        for held in [held for held in self._values if held.offset < place.end and place.offset < held.end]:
            value = self._values.pop(held)
            if held in self._unsaved:
                self._unsaved.remove(held)
                self.store(value, STATE, held.offset)

    def settle(self) -> None:
        for place in sorted(self._unsaved):
            if place.offset < state.LOCAL.offset:
                self.store(self._values[place], STATE, place.offset)
        self._unsaved.clear()


def _register_around(place: Place, vector_bytes: int) -> Place | None:
    """The register in which `place` starts, unless it is exactly one, or lies outside them."""
    if place.offset >= state.FLAGS.end:
        return None
    size = 4 if place.offset < state.SCALARS.end else vector_bytes
    return None if place.size == size else Place(place.offset - place.offset % size, size)
