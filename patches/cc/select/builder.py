"""Emits machine code for pieces of values: folds constants, reuses results and lifts them out of loops."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from blobkit.patches.cc.ir.ssa import Location, Symbol, low_bits, signed
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import (
    WHOLE,
    Again,
    Instr,
    Lane,
    MachineBlock,
    MachineFunction,
    Op,
    Register,
    byte_mask,
)
from blobkit.patches.cc.target.operations import EQ, NE, opposite

WORD_MASK = 0xFFFFFFFF


@dataclass(frozen=True)
class StackAddress:
    offset: int


@dataclass(frozen=True)
class Element:
    """A lane of a vector register that has not been copied out yet."""

    register: Register
    number: int
    bits: int


@dataclass(frozen=True)
class Compare:
    key: str
    operands: tuple[Register | int, ...]
    condition: int
    lane_bits: int = 0  # 0 for a scalar
    invertible: bool = True  # false if a NaN may take part
    size: int = 1


@dataclass(frozen=True)
class Logic:
    """`not`, `and` or `or` of conditions."""

    op: str
    terms: tuple[Condition, ...]
    lane_bits: int
    size: int


Condition = Compare | Logic
# What fits one register. Bytes are a vector constant. None is undefined. Unused high bits are arbitrary.
Piece = Register | int | bytes | Symbol | StackAddress | Element | Condition | None

_LARGEST_CONDITION = 4

_FOLDS: dict[str, Callable[[int, int], int]] = {
    "ADD": operator.add,
    "SUB": operator.sub,
    "LMULL": operator.mul,
    "AND": operator.and_,
    "OR": operator.or_,
    "XOR": operator.xor,
    "SHL": lambda a, b: a << (b % 32),
    "SHR.U32": lambda a, b: a >> (b % 32),
    "SHR.I32": lambda a, b: signed(a) >> (b % 32),
}
_COMMUTATIVE = ("ADD", "LMULL", "AND", "OR", "XOR")


def negate(condition: Condition) -> Condition:
    if isinstance(condition, Compare) and condition.invertible:
        return replace(condition, condition=opposite(condition.condition))
    if isinstance(condition, Logic) and condition.op == "not":
        return condition.terms[0]
    return Logic("not", (condition,), condition.lane_bits, condition.size)


def uniform(piece: Piece, bits: int) -> int | None:
    """The pattern in every lane of a constant."""
    if isinstance(piece, bytes):
        first = piece[: bits // 8]
        return int.from_bytes(first, "little") if piece == first * (len(piece) // len(first)) else None
    return piece % (1 << bits) if isinstance(piece, int) else None


class Write(NamedTuple):
    """An operation that fills element `number`, of `size` bytes, of a vector."""

    key: str
    number: int
    size: int
    source: Register | Lane


class Builder:
    def __init__(self, function: MachineFunction, target: Target, pool: Callable[[bytes], Symbol]) -> None:
        self.target = target
        self.zeros = bytes(target.vector_bytes)
        self.function = function
        self.block = MachineBlock()
        self.preheader: MachineBlock | None = None  # set inside an innermost loop
        self.where: Location | None = None
        self.splats: dict[Register, tuple[Piece, int]] = {}
        self._pool = pool
        self._known: dict[tuple[MachineBlock, Hashable], Register] = {}
        self._loop_of: dict[Register, MachineBlock | None] = {}
        self._widths: dict[Register, int] = {}  # where the bits above are known to be zero

    def repeated(self, pattern: int, bits: int) -> bytes:
        """The vector constant with this pattern in every lane."""
        lane = (pattern % (1 << bits)).to_bytes(bits // 8, "little")
        return lane * (self.target.vector_bits // bits)

    def new(self, file: str) -> Register:
        register = Register(file)
        self._loop_of[register] = self.preheader
        return register

    def emit(self, *instrs: Instr) -> None:
        for instr in instrs:
            instr.where = self.where
        self.block.instrs += instrs

    def once(
        self, file: str, key: Hashable, inputs: Iterable[object], code: Callable[[Register], list[Instr]]
    ) -> Register:
        """The result of `code`, which depends only on `key` and the registers among `inputs`."""
        registers = [
            x.register if isinstance(x, Lane) else x for x in inputs if isinstance(x, Register | Lane)
        ]
        home = self.block
        if self.preheader and all(self._loop_of.get(x) is not self.preheader for x in registers):
            home = self.preheader
        if (home, key) not in self._known:
            result = self.new(file) if home is self.block else Register(file)
            for instr in code(result):
                instr.where = self.where
                home.instrs.append(instr)
            self._known[home, key] = result  # only now: `code` fails if the chip lacks a form
        return self._known[home, key]

    def compute(
        self, file: str, key: str, *sources: Register | Lane | Again | int, lane: int | None = None
    ) -> Register:
        def code(result: Register) -> list[Instr]:
            return [
                Instr(
                    [
                        self.target.op(
                            key, result if lane is None else Lane(result, lane), *sources, writes=WHOLE
                        )
                    ]
                )
            ]

        return self.once(file, (file, key, sources), sources, code)

    def compose(self, writes: Sequence[Write], base: Register | None = None) -> Register:
        """A vector made of elements, and elsewhere of `base`."""

        def code(result: Register) -> list[Instr]:
            instrs = [self.target.copy(result, base)] if base else []
            for key, number, size, source in writes:
                mask = byte_mask(number * size, size)
                instrs.append(
                    Instr(
                        [self.target.op(key, Lane(result, number), source, writes=mask, merges=bool(instrs))]
                    )
                )
            return instrs

        return self.once("v", (tuple(writes), base), [base, *(write.source for write in writes)], code)

    def register(self, piece: Piece, file: str = "i") -> Register:
        if isinstance(piece, Register):
            return piece
        if piece is None:
            return self.register(0 if file == "i" else self.zeros)
        if isinstance(piece, int | Symbol):
            result = self.once("i", piece, (), lambda to: [Instr(self.target.load_immediate(to, piece))])
            result.constant = piece
            return result
        if isinstance(piece, bytes):
            return self._vector_constant(piece)
        if isinstance(piece, StackAddress):
            offset = piece.offset % (1 << 32)
            return self.compute("i", "IAU.ADD", self.function.frame_base, self._small(offset))
        if isinstance(piece, Element) and piece.bits == 8 and not self.target.has_form("CMU.CP.8", "iv"):
            word, byte = divmod(piece.number, 4)
            return self.register(self.alu("SHR.U32", Element(piece.register, word, 32), 8 * byte))
        if isinstance(piece, Element):
            key = "CMU.CP.8" if piece.bits == 8 else f"MOVE.CP.{piece.bits}"
            lane = piece.number
            return self.compute("i", key, Lane(piece.register, lane), lane=None if piece.bits == 32 else 0)
        if piece.lane_bits:
            return self.select(piece, self.repeated(1, piece.lane_bits), self.zeros, "v")
        result = self.select(piece, 1, 0)
        self._widths[result] = 1
        return result

    def _small(self, value: int) -> Register | int:
        return value if value < 256 else self.register(value)

    def _vector_constant(self, content: bytes) -> Register:
        if not any(content):
            clear = self.target.dialect.clear_vector
            return self.compute("v", clear.key, *clear.rest)
        for bits in (16, 32):
            if (pattern := uniform(content, bits)) is not None:
                return self.splat(pattern, bits)
        address = self.register(self._pool(content))
        return self.once("v", content, (), lambda to: self.target.transfer(to, address, 0, None, store=False))

    def splat(self, piece: Piece, bits: int) -> Register:
        word = self.register(piece)
        element = self.target.dialect.word_splat_element if bits == 32 else 0
        source = word if element is None else Lane(word, element)
        result = self.compute("v", f"{'CMU' if bits == 8 else 'MOVE'}.SPLAT.U{bits}.U{bits}", source)
        self.splats[result] = piece, bits
        return result

    def rotate(self, piece: Piece, distance: int) -> Register:
        """The vector whose first byte is the one at `distance`."""
        key = self.target.dialect.rotate
        source = self.register(piece, "v")
        sources = [source, source] if self.target.has_form(key, "vvv#") else [source]
        return self.compute("v", key, *sources, distance)

    def move(self, to: Register, piece: Piece) -> None:
        if isinstance(piece, int | Symbol):
            self.emit(Instr(self.target.load_immediate(to, piece)))
        else:
            self.emit(self.target.copy(to, self.register(piece, to.file)))

    def alu(self, name: str, a: Piece, b: Piece) -> Piece:
        """A 32-bit operation of the IAU. A shift count must be below 32."""
        if isinstance(a, int) and name in _COMMUTATIVE and not isinstance(b, int):
            a, b = b, a
        if isinstance(b, int) and name in _FOLDS:
            b &= WORD_MASK
            return _FOLDS[name](a, b) & WORD_MASK if isinstance(a, int) else self._with_constant(name, a, b)
        return self._on_registers(name, a, b)

    def _on_registers(self, name: str, a: Piece, b: Piece) -> Register:
        x = self.register(a)
        y = self.register(b)
        logical = name in ("AND", "OR", "XOR")
        result = self.compute("i", ("LOGIC." if logical else "IAU.") + name, x, y)
        if logical:
            widths = (self.width(x), self.width(y))
            self._widths[result] = min(widths) if name == "AND" else max(widths)
        return result

    def _with_constant(self, name: str, a: Piece, b: int) -> Piece:
        if name in ("ADD", "SUB"):
            return self._add_constant(a, signed(b if name == "ADD" else -b))
        if b == 0:
            return 0 if name in ("LMULL", "AND") else a
        if name == "LMULL" and b.bit_count() == 1:
            return self.alu("SHL", a, b.bit_length() - 1)
        if name == "LMULL" and -128 <= signed(b) < 128:
            return self.compute("i", "IAU.MUL", self.register(a), signed(b))
        if name.startswith("SH"):
            return self.compute("i", "IAU." + name, self.register(a), b % 32)
        keeps_low_bits = name == "AND" and b == low_bits(b.bit_length())
        if keeps_low_bits:
            return self.zero_extend(a, b.bit_length())
        if name == "XOR" and b == WORD_MASK:
            return self.compute("i", "IAU.NOT", self.register(a))
        return self._on_registers(name, a, b)

    def _add_constant(self, a: Piece, amount: int) -> Piece:
        if isinstance(a, Symbol | StackAddress):
            return replace(a, offset=a.offset + amount)
        if amount == 0:
            return a
        return self.compute(
            "i", "IAU.ADD" if amount > 0 else "IAU.SUB", self.register(a), self._small(abs(amount))
        )

    def width(self, register: Register) -> int:
        known = register.constant
        return known.bit_length() if isinstance(known, int) else self._widths.get(register, 32)

    def zero_extend(self, piece: Piece, bits: int) -> Piece:
        if isinstance(piece, int):
            return piece % (1 << bits)
        if bits >= 32 or self.width(self.register(piece)) <= bits:
            return piece
        result = self.compute("i", "IAU.FEXTU", self.register(piece), 0, bits - 1)
        self._widths[result] = bits
        return result

    def sign_extend(self, piece: Piece, bits: int) -> Piece:
        return self.alu("SHR.I32", self.alu("SHL", piece, 32 - bits), 32 - bits)

    def compare(self, kind: str, a: Piece, b: Piece, condition: int) -> Compare:
        """Compare two words as U32 or I32."""
        if condition in (EQ, NE):
            kind = "I32"
        if kind == "I32" and b == 0:
            return Compare("CMU.CMZ.I32", (self.register(a),), condition)
        if kind == "I32" and isinstance(b, int) and b < 1 << 15:
            return Compare("CMU.CMPI", (self.register(a), b), condition)
        return Compare(f"CMU.CMII.{kind}", (self.register(a), self.register(b)), condition)

    def condition(self, piece: Piece) -> Condition:
        """A scalar truth value as a condition."""
        return (
            piece if isinstance(piece, Condition) else self.compare("I32", self.zero_extend(piece, 1), 0, NE)
        )

    def single_compare(self, condition: Condition) -> Compare:
        if isinstance(condition, Compare):
            return condition
        return self.nonzero(self.register(condition), condition.lane_bits)

    def nonzero(self, register: Register, lane_bits: int) -> Compare:
        if lane_bits == 8:
            return Compare("CMU.CMVV.I8", (register, self.register(None, "v")), NE, 8)
        return Compare(f"CMU.CMZ.I{lane_bits or 32}", (register,), NE, lane_bits)

    def join(self, op_: str, a: Condition, b: Condition) -> Condition:
        """`and` or `or`. Each use repeats the compares, so a large condition is first put in a register."""
        terms = tuple(self.single_compare(x) if x.size >= _LARGEST_CONDITION else x for x in (a, b))
        return Logic(op_, terms, a.lane_bits, sum(term.size for term in terms))

    def select(self, condition: Condition, chosen: Piece, otherwise: Piece, file: str = "i") -> Register:
        if chosen == otherwise or otherwise is None:
            return self.register(chosen, file)
        if isinstance(condition, Logic):
            first = condition.terms[0]
            last = condition.terms[-1]
            if condition.op == "not":
                return self.select(first, otherwise, chosen, file)
            inner = self.select(first, chosen, otherwise, file)
            if condition.op == "and":
                return self.select(last, inner, otherwise, file)
            return self.select(last, chosen, inner, file)
        if isinstance(otherwise, int | bytes) and isinstance(chosen, Register) and condition.invertible:
            return self.select(negate(condition), otherwise, chosen, file)
        source = chosen if isinstance(chosen, int) and chosen < 1 << 16 else self.register(chosen, file)
        base = self.register(otherwise, file)

        def code(result: Register) -> list[Instr]:
            test = self.target.op(condition.key, *condition.operands)
            return [
                self.target.copy(result, base),
                Instr([test, *self._guarded_move(condition, result, source)]),
            ]

        return self.once(file, (condition, source, base), (*condition.operands, source, base), code)

    def _guarded_move(self, compare: Compare, to: Register, source: Register | int) -> list[Op]:
        target = self.target
        if compare.lane_bits:
            key, rest = target.dialect.move_lanes
            move = target.op(key, to, source, *rest, writes=WHOLE, merges=True, time=1)
            return [move, target.op(f"PEU.PVV{compare.lane_bits}", compare.condition, time=1)]
        key = "LSU.LDIL" if isinstance(source, int) else target.copy_key(to.file)
        move = target.op(key, to, source, writes=WHOLE, merges=True, time=1)
        move.guarded = True
        return [move, target.op("PEU.PCCX", compare.condition, time=1)]
