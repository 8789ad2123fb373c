"""How a value is spread over registers, and how vectors are taken apart and put together.

A vector of 8-, 16- or 32-bit lanes is native: it fills `v` registers in order. Any other vector, array or
struct is its members' pieces one after another. A vector of truth values may instead be a mask: one
condition for each register of the vectors that were compared.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import Type
from blobkit.patches.cc.select import scalars
from blobkit.patches.cc.select.builder import WORD_MASK, Builder, Condition, Element, Piece, Write
from blobkit.patches.cc.select.scalars import Words, word_count
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import Lane, Register


def is_native(type_: Type) -> bool:
    return type_.kind == "vector" and type_.scalar.bits in (8, 16, 32)


def register_type(target: Target, file: str) -> Type:
    """A type that fills one register."""
    return ssa.I32 if file == "i" else ssa.vector(ssa.I32, target.vector_bytes // 4)


@cache
def files_of(target: Target, type_: Type) -> str:
    """The register file of each piece."""
    if is_native(type_):
        return "v" * target.registers_for(type_.bits)
    if type_.members:
        return "".join(files_of(target, type_.member(index)) for index in range(type_.length))
    return "i" * word_count(type_.bits)


def mask_bits(pieces: Sequence[Piece]) -> int:
    """The lane width of a mask, or 0 for any other value."""
    return pieces[0].lane_bits if pieces and isinstance(pieces[0], Condition) else 0


def without_mask(b: Builder, type_: Type, pieces: list[Piece]) -> list[Piece]:
    return [lane[0] for lane in split(b, type_, pieces)] if mask_bits(pieces) else pieces


def constant(b: Builder, type_: Type, pattern: int) -> list[Piece]:
    if is_native(type_):
        return [b.repeated(pattern, type_.scalar.bits)] * b.target.registers_for(type_.bits)
    if type_.members:
        return [piece for index in range(type_.length) for piece in constant(b, type_.member(index), pattern)]
    return [(pattern >> (32 * k)) & WORD_MASK for k in range(word_count(type_.bits))]


def split(b: Builder, type_: Type, pieces: Sequence[Piece]) -> list[Words]:
    """The lanes of a vector, or the members of an array or struct."""
    if bits := mask_bits(pieces):
        pieces = [b.register(piece) for piece in pieces]
    elif is_native(type_):
        bits = type_.scalar.bits
    else:
        rest = iter(pieces)
        return [
            [next(rest) for _ in files_of(b.target, type_.member(index))] for index in range(type_.length)
        ]
    lanes = (divmod(index, b.target.vector_bits // bits) for index in range(type_.length))
    return [[_element(b, pieces[part], number, bits)] for part, number in lanes]


def _element(b: Builder, piece: Piece, number: int, bits: int) -> Piece:
    if isinstance(piece, bytes):
        return int.from_bytes(piece[number * bits // 8 :][: bits // 8], "little")
    if not isinstance(piece, Register):
        return None
    filling, filling_bits = b.splats.get(piece, (None, 0))
    return filling if filling_bits == bits else Element(piece, number, bits)


def pack(b: Builder, type_: Type, members: Sequence[Words]) -> list[Piece]:
    pieces = [piece for member in members for piece in member]
    if not is_native(type_):
        return pieces
    bits = type_.scalar.bits
    step = b.target.vector_bits // bits
    return [pack_register(b, pieces[start : start + step], bits) for start in range(0, len(pieces), step)]


def pack_register(b: Builder, lanes: Sequence[Piece], bits: int) -> Piece:
    defined = {number: lane for number, lane in enumerate(lanes) if lane is not None}
    in_place = {
        number: lane.register
        for number, lane in defined.items()
        if isinstance(lane, Element) and (lane.number, lane.bits) == (number, bits)
    }
    numbers = {number: lane for number, lane in defined.items() if isinstance(lane, int)}
    base: Piece = None
    if in_place:
        base = Counter(in_place.values()).most_common(1)[0][0]
        defined = {number: lane for number, lane in defined.items() if in_place.get(number) is not base}
    elif len(set(defined.values())) == 1:
        only = next(iter(defined.values()))
        return b.repeated(only, bits) if isinstance(only, int) else b.splat(only, bits)
    elif numbers:
        content = sum((lane % (1 << bits)) << (number * bits) for number, lane in numbers.items())
        base = content.to_bytes(b.target.vector_bytes, "little")
        defined = {number: lane for number, lane in defined.items() if number not in numbers}
    if not defined:
        return base
    if bits == 8 and not b.target.has_form("CMU.CP.8", "vv"):
        return pack_register(b, [_word_of(b, lanes[at : at + 4]) for at in range(0, len(lanes), 4)], 32)
    writes = [_write(b, number, lane, bits) for number, lane in defined.items()]
    return b.compose(writes, None if base is None else b.register(base))


def _word_of(b: Builder, lanes: Sequence[Piece]) -> Piece:
    word: Piece = 0
    for number, lane in enumerate(lanes):
        if lane is not None:
            word = b.alu("OR", word, b.alu("SHL", b.zero_extend(lane, 8), 8 * number))
    return word


def _write(b: Builder, number: int, lane: Piece, bits: int) -> Write:
    source: Register | Lane
    if isinstance(lane, Element) and lane.bits == bits:
        source = Lane(lane.register, lane.number)
    else:
        source = b.register(lane) if bits == 32 else Lane(b.register(lane), 0)
    return Write("CMU.CP.8" if bits == 8 else f"MOVE.CP.{bits}", number, bits // 8, source)


def slice_of(b: Builder, source: Type, pieces: list[Piece], picks: Sequence[int]) -> list[Piece] | None:
    """Consecutive lanes of a native vector, if they are whole registers or lie within one."""
    first = picks[0]
    stop = first + len(picks)
    if not is_native(source) or stop > source.length or list(picks) != list(range(first, stop)):
        return None
    lane_bytes = source.scalar.bits // 8
    index, start = divmod(first * lane_bytes, b.target.vector_bytes)
    if start == 0:
        return pieces[index:][: b.target.registers_for(len(picks) * source.scalar.bits)]
    if start + len(picks) * lane_bytes <= b.target.vector_bytes:
        return [b.rotate(pieces[index], start)]
    return None


def to_words(b: Builder, type_: Type, pieces: list[Piece]) -> Words:
    """A scalar or a vector as one long integer."""
    if type_.kind != "vector":
        return pieces
    count = word_count(type_.bits)
    bits = type_.scalar.bits
    if is_native(type_):
        return [lane[0] for lane in split(b, ssa.vector(ssa.I32, count), pieces)]
    total: Words = [0] * count
    for index, lane in enumerate(split(b, type_, pieces)):
        placed = scalars.shift_by(b, "shl", scalars.extend(b, lane, bits, False, count), index * bits)
        total = [b.alu("OR", x, y) for x, y in zip(total, placed, strict=True)]
    return total


def from_words(b: Builder, type_: Type, words: Words) -> list[Piece]:
    if type_.kind != "vector":
        return words
    if is_native(type_):
        return pack(b, ssa.vector(ssa.I32, len(words)), [[word] for word in words])
    bits = type_.scalar.bits
    lanes = [scalars.shift_by(b, "lshr", words, index * bits) for index in range(type_.length)]
    return [word for lane in lanes for word in lane[: word_count(bits)]]


def bitcast(b: Builder, pieces: list[Piece], source: Type, result: Type) -> list[Piece]:
    if is_native(source) and is_native(result):
        return pieces
    return from_words(b, result, to_words(b, source, pieces))
