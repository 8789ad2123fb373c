"""A small typed notation for LLVM IR, in which the meanings of instructions are written.

It writes text, because llvmlite's own builder takes several times longer than LLVM needs to
compile the result. Nothing here may become a library call: a JIT on Windows has no runtime library.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple


class Type(NamedTuple):
    """Lanes of kind "U" (unsigned), "I" (signed) or "F" (float). Half floats are held as their bits."""

    kind: str
    bits: int
    lanes: int = 1

    @classmethod
    def named(cls, name: str, size: int = 0) -> Type:
        """The type that a mnemonic's suffix names, with as many lanes as fill `size` bytes."""
        bits = int(name[1:])
        return cls(name[0] if name[0] in "IF" else "U", bits, size * 8 // bits or 1)

    @classmethod
    def raw(cls, size: int) -> Type:
        return cls("U", min(size * 8, 64), max(size // 8, 1))

    @property
    def size(self) -> int:
        return self.bits * self.lanes // 8

    @property
    def is_float(self) -> bool:
        return self.kind == "F"

    @property
    def is_half(self) -> bool:
        return self.is_float and self.bits == 16

    @property
    def limits(self) -> tuple[int, int]:
        lowest = -(1 << (self.bits - 1)) if self.kind == "I" else 0
        return lowest, lowest + (1 << self.bits) - 1

    def of(self, kind: str, bits: int = 0) -> Type:
        return Type(kind, bits or self.bits, self.lanes)

    def times(self, lanes: int) -> Type:
        return Type(self.kind, self.bits, lanes)

    def __str__(self) -> str:
        lane = {32: "float", 64: "double"}.get(self.bits) if self.is_float else None
        lane = lane or f"i{self.bits}"
        return lane if self.lanes == 1 else f"<{self.lanes} x {lane}>"


U8, U16, U32, U64 = (Type("U", bits) for bits in (8, 16, 32, 64))
I32, I64 = Type("I", 32), Type("I", 64)
F16, F32 = Type("F", 16), Type("F", 32)

_PREDICATES = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}


class Value:
    """An SSA value. Operators work lane by lane; a Python number stands for itself in every lane."""

    __slots__ = ("code", "name", "type")

    def __init__(self, code: Code, type: Type, name: str) -> None:
        self.code = code
        self.type = type
        self.name = name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def _like(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else self.code.constant(self.type, other)

    def _binary(self, operation: str, other: Value | float) -> Value:
        return self.code.emit(self.type, f"{operation} {self}, {self._like(other).name}")

    def _arithmetic(self, operation: str, other: Value | float) -> Value:
        if self.type.is_half:  # float has enough bits that rounding twice changes nothing
            return self.widened()._arithmetic(operation, self._like(other).widened()).to(self.type)
        if self.type.is_float:
            return self._binary("f" + operation, other).with_one_nan()
        return self._binary(operation, other)

    def with_one_nan(self) -> Value:
        """Which NaN an operation gives would otherwise depend on the host and on how it was compiled."""
        return self.unless(self.is_nan(), math.nan)

    def __add__(self, other: Value | float) -> Value:
        return self._arithmetic("add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self._arithmetic("div", other)

    def __floordiv__(self, other: Value | int) -> Value:
        """Integer division, toward zero."""
        return self._binary("sdiv" if self.type.kind == "I" else "udiv", other)

    def __and__(self, other: Value | int) -> Value:
        return self._binary("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self._binary("or", other)

    def __xor__(self, other: Value | int) -> Value:
        return self._binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, other: Value | int) -> Value:
        return self._binary("shl", other)

    def __rshift__(self, other: Value | int) -> Value:
        return self._binary("ashr" if self.type.kind == "I" else "lshr", other)

    def _compare(self, relation: str, other: Value | float) -> Value:
        left, right = self.widened(), self._like(other).widened()
        if self.type.is_float:
            test = f"fcmp {_PREDICATES[relation]}"
        else:
            sign = "s" if self.type.kind == "I" else "u"
            test = f"icmp {relation}" if relation in ("eq", "ne") else f"icmp {sign}{relation}"
        return self.code.emit(self.type.of("U", 1), f"{test} {left}, {right.name}")

    def equals(self, other: Value | float) -> Value:
        return self._compare("eq", other)

    def differs(self, other: Value | float) -> Value:
        return self._compare("ne", other)

    def __lt__(self, other: Value | float) -> Value:
        return self._compare("lt", other)

    def __le__(self, other: Value | float) -> Value:
        return self._compare("le", other)

    def __gt__(self, other: Value | float) -> Value:
        return self._compare("gt", other)

    def __ge__(self, other: Value | float) -> Value:
        return self._compare("ge", other)

    def is_nan(self) -> Value:
        return self.differs(self)

    def where(self, condition: Value, otherwise: Value | float) -> Value:
        """This value in the lanes where `condition` holds."""
        return self.code.emit(self.type, f"select {condition}, {self}, {self._like(otherwise)}")

    def unless(self, condition: Value, instead: Value | float) -> Value:
        return self._like(instead).where(condition, self)

    def at_most(self, limit: Value | float) -> Value:
        return self.unless(self > limit, limit)

    def at_least(self, limit: Value | float) -> Value:
        return self.unless(self < limit, limit)

    def view(self, type: Type) -> Value:
        """The same bits as another type."""
        if str(type) == str(self.type):
            return Value(self.code, type, self.name)
        result = self.code.emit(type, f"bitcast {self} to {type}")
        self.code.origins[result.name] = self.origin
        return result

    @property
    def origin(self) -> str:
        """The name that it shares with every other view of the same bits."""
        return self.code.origins.get(self.name, self.name)

    def widened(self) -> Value:
        """Half floats as floats; anything else unchanged."""
        return _half_to_float(self) if self.type.is_half else self

    def to(self, lane: Type) -> Value:
        """A C cast of each lane. A float outside the range of an integer type gives poison."""
        source, target = self.type, lane.times(self.type.lanes)
        if source == target:
            return self
        if source.is_half:
            return self.widened().to(target)
        if target.is_half:
            return _float_to_half(self.to(F32))
        if source.is_float and target.is_float:
            operation = "fpext" if target.bits > source.bits else "fptrunc"
        elif source.is_float:
            operation = "fptosi" if target.kind == "I" else "fptoui"
        elif target.is_float:
            operation = "sitofp" if source.kind == "I" else "uitofp"
        elif target.bits == source.bits:
            return self.view(target)
        elif target.bits < source.bits:
            operation = "trunc"
        else:
            operation = "sext" if source.kind == "I" else "zext"
        return self.code.emit(target, f"{operation} {self} to {target}")

    def __getitem__(self, index: Value | int) -> Value:
        if self.type.lanes == 1:
            return self
        position = index if isinstance(index, Value) else f"i32 {index}"
        return self.code.emit(self.type.times(1), f"extractelement {self}, {position}")

    def with_lane(self, index: int, lane: Value) -> Value:
        if self.type.lanes == 1:
            return lane
        return self.code.emit(self.type, f"insertelement {self}, {lane}, i32 {index}")

    def shuffled(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """The lanes that `picks` names, counting through this value and then `other`."""
        mask = self.code.constants(U32, picks)
        return self.code.emit(self.type.times(len(picks)), f"shufflevector {self}, {other or self}, {mask}")

    def joined(self, high: Value) -> Value:
        return self.shuffled(range(2 * self.type.lanes), high)

    def splat(self, lanes: int) -> Value:
        if lanes == 1:
            return self
        return Value(self.code, self.type.times(2), "poison").with_lane(0, self).shuffled([0] * lanes)

    def count_ones(self) -> Value:
        """The set bits of a 64-bit value."""
        self.code.declarations.add("declare i64 @llvm.ctpop.i64(i64)")
        return self.code.emit(self.type, f"call i64 @llvm.ctpop.i64({self})")

    def count_zeros(self, end: str) -> Value:
        """The zero bits at the "leading" or "trailing" end of a 32-bit value."""
        name = f"@llvm.ct{end[0]}z.i32"
        self.code.declarations.add(f"declare i32 {name}(i32, i1)")
        return self.code.emit(self.type, f"call i32 {name}({self}, i1 false)")


class Code:
    """The body of one function. Pointers are plain strings."""

    def __init__(self, converts_halves: bool) -> None:
        self.converts_halves = converts_halves  # the host has instructions for it
        self.lines = ["start:"]
        self.label = "start"
        self.declarations: set[str] = set()
        self.origins: dict[str, str] = {}

    def assign(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def emit(self, type: Type, instruction: str) -> Value:
        return Value(self, type, self.assign(instruction))

    def constant(self, type: Type, number: float) -> Value:
        text = _literal(type, number)
        return Value(self, type, text if type.lanes == 1 else f"splat ({type.times(1)} {text})")

    def constants(self, lane: Type, numbers: Sequence[int]) -> Value:
        if len(numbers) == 1:
            return self.constant(lane, numbers[0])
        items = ", ".join(f"{lane} {_literal(lane, number)}" for number in numbers)
        return Value(self, lane.times(len(numbers)), f"<{items}>")

    def vector(self, lanes: Sequence[Value]) -> Value:
        result = Value(self, lanes[0].type.times(len(lanes)), "poison")
        for index, lane in enumerate(lanes):
            result = result.with_lane(index, lane)
        return result

    def offset(self, pointer: str, distance: Value | int) -> str:
        index = distance.to(U64) if isinstance(distance, Value) else f"i64 {distance}"
        return self.assign(f"getelementptr i8, ptr {pointer}, {index}")

    def pointer(self, address: Value) -> str:
        return self.assign(f"inttoptr {address} to ptr")

    def address(self, pointer: str) -> Value:
        return self.emit(U64, f"ptrtoint ptr {pointer} to i64")

    def load(self, type: Type, pointer: str, distance: Value | int = 0) -> Value:
        return self.emit(type, f"load {type}, ptr {self.offset(pointer, distance)}, align 1")

    def store(self, value: Value, pointer: str, distance: Value | int = 0) -> None:
        self.lines.append(f"store {value}, ptr {self.offset(pointer, distance)}, align 1")

    @property
    def ended(self) -> bool:
        return self.lines[-1].startswith(("ret ", "br "))

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    @contextmanager
    def when(self, condition: Value, *, rarely: bool = False) -> Iterator[None]:
        """Code that runs only if `condition` holds. It may end by returning."""
        inside = f"then{len(self.lines)}"
        after = f"after{len(self.lines)}"
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rarely else ""
        self.lines.append(f"br {condition}, label %{inside}, label %{after}{weights}")
        self.begin(inside)
        yield
        if not self.ended:
            self.lines.append(f"br label %{after}")
        self.begin(after)

    def merge(self, *arrivals: tuple[Value, str]) -> Value:
        """The value that arrives from whichever labelled block ran last."""
        type = arrivals[0][0].type
        return self.emit(type, f"phi {type} " + ", ".join(f"[{v.name}, %{at}]" for v, at in arrivals))

    @contextmanager
    def repeat(self, first: Value) -> Iterator[list[Value]]:
        """An endless loop. The body reads its variable from the list, and leaves the next value there."""
        before = self.label
        head = f"loop{len(self.lines)}"
        self.lines.append(f"br label %{head}")
        self.begin(head)
        position = len(self.lines)
        variable = [self.merge((first, before))]
        yield variable
        self.lines[position] += f", [{variable[0].name}, %{self.label}]"
        self.lines.append(f"br label %{head}")

    @contextmanager
    def each(self, count: int) -> Iterator[Value]:
        """A loop over 0 to `count` - 1."""
        done = f"done{len(self.lines)}"
        with self.repeat(self.constant(U32, 0)) as index:
            with self.when(index[0].equals(count)):
                self.lines.append(f"br label %{done}")
            yield index[0]
            index[0] += 1
        self.begin(done)

    def give(self, value: Value) -> None:
        self.lines.append(f"ret {value}")


def _literal(type: Type, number: float) -> str:
    if type.is_half:
        return str(struct.unpack("<h", struct.pack("<e", number))[0])
    if type.is_float:
        return "0x" + struct.pack(">d", number).hex()
    half = 1 << (type.bits - 1)
    return str((int(number) + half) % (2 * half) - half)


def _native_half(type: Type) -> str:
    return str(type).replace("i16", "half")


def _half_to_float(half: Value) -> Value:
    code = half.code
    single = half.type.of("F", 32)
    if code.converts_halves:
        native = code.assign(f"bitcast {half} to {_native_half(half.type)}")
        return code.emit(single, f"fpext {_native_half(half.type)} {native} to {single}")
    bits = half.view(half.type.of("U")).to(U32)
    magnitude = (bits & 0x7FFF) << 13
    # Read as a float, the shifted bits are too small by the difference between the two biases.
    finite = (magnitude.view(single) * 2.0**112).view(bits.type)
    special = (magnitude | 0x7FC00000).where(magnitude > 0x7C00 << 13, 0x7F800000)
    return (finite.where(magnitude < 0x7C00 << 13, special) | (bits & 0x8000) << 16).view(single)


def _float_to_half(single: Value) -> Value:
    code = single.code
    half = single.type.of("F", 16)
    if code.converts_halves:
        native = code.assign(f"fptrunc {single} to {_native_half(half)}")
        return code.emit(half, f"bitcast {_native_half(half)} {native} to {half}")
    bits = single.view(single.type.of("U"))
    magnitude = bits & 0x7FFFFFFF
    rebiased = magnitude - (112 << 23)
    rounded_to_even = rebiased + 0xFFF + (magnitude >> 13 & 1)
    normal = (rounded_to_even >> 13).at_most(0x7C00)
    # Floats next to 0.5 are as far apart as subnormal halves, so this addition does the rounding.
    subnormal = (magnitude.view(single.type) + 0.5).view(bits.type) - 0x3F000000
    result = subnormal.where(magnitude < 113 << 23, normal)
    result = result.unless(magnitude > 0x7F800000, magnitude >> 13 & 0x1FF | 0x7E00)
    return (result | bits >> 16 & 0x8000).to(U16).view(half)
