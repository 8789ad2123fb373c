"""Loads and stores of any type."""

from __future__ import annotations

from dataclasses import dataclass, replace

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import Type
from blobkit.patches.cc.select import scalars, shapes
from blobkit.patches.cc.select.builder import Builder, Piece, StackAddress, Write
from blobkit.patches.cc.target import machine
from blobkit.patches.cc.target.description import PART_BYTES
from blobkit.patches.cc.target.dialects import Part
from blobkit.patches.cc.target.machine import WHOLE, Access, Instr, Register
from blobkit.patches.cc.target.operations import LOAD_STORE_REACH

# The loads or stores that move 1 to 4 bytes of a word, as offset and size.
_CHUNKS = {1: ((0, 1),), 2: ((0, 2),), 3: ((0, 2), (2, 1)), 4: ((0, 4),)}


@dataclass(frozen=True)
class Place:
    """An address, and what the scheduler may know of it. `access` is None in constant memory."""

    base: Piece
    offset: int
    access: Access | None

    def after(self, distance: int) -> Place:
        access = self.access and self.access._replace(offset=self.access.offset + distance)
        return Place(self.base, self.offset + distance, access)


def _resolve(b: Builder, place: Place) -> tuple[Register, int]:
    base = place.base
    offset = place.offset
    if isinstance(base, StackAddress):
        offset += base.offset
        base = b.function.frame_base
    if offset not in LOAD_STORE_REACH:
        base = b.alu("ADD", base, offset)
        offset = 0
    return b.register(base), offset


def _move(b: Builder, register: Register, part: Part, place: Place, size: int, store: bool) -> None:
    base, offset = _resolve(b, place)
    transfer = b.target.transfer_part(register, part, base, offset, writes=0 if store else WHOLE)
    b.emit(Instr([transfer], access=place.access and place.access._replace(size=size)))


def _load_words(b: Builder, place: Place, size: int) -> list[Piece]:
    words = []
    for start in range(0, size, 4):
        word: Piece = 0
        for at, chunk in _CHUNKS[min(size - start, 4)]:
            part = b.new("i")
            _move(b, part, b.target.dialect.word_parts[chunk], place.after(start + at), chunk, store=False)
            word = b.alu("OR", b.zero_extend(word, 8 * at), b.alu("SHL", part, 8 * at))
        words.append(word)
    return words


def _store_words(b: Builder, place: Place, size: int, words: list[Piece]) -> None:
    for start, word in zip(range(0, size, 4), words, strict=False):
        for at, chunk in _CHUNKS[min(size - start, 4)]:
            part = b.register(b.alu("SHR.U32", word, 8 * at))
            _move(b, part, b.target.dialect.word_parts[chunk], place.after(start + at), chunk, store=True)


def _load_register(b: Builder, place: Place, size: int) -> Piece:
    if size < PART_BYTES:
        return shapes.pack_register(b, _load_words(b, place, size), 32)
    result = b.new("v")
    size = min(size, b.target.vector_bytes)
    done = size - size % PART_BYTES
    b.emit(*b.target.transfer(result, *_resolve(b, place), place.access, store=False, length=done))
    rest = _load_words(b, place.after(done), size - done)
    writes = [Write("MOVE.CP.32", k, 4, b.register(word)) for k, word in enumerate(rest, done // 4)]
    return b.compose(writes, result) if writes else result


def _store_register(b: Builder, place: Place, size: int, piece: Piece) -> None:
    size = min(size, b.target.vector_bytes)
    done = size - size % PART_BYTES
    if done:
        register = b.register(piece, "v")
        b.emit(*b.target.transfer(register, *_resolve(b, place), place.access, store=True, length=done))
    if done < size:
        words = shapes.to_words(b, shapes.register_type(b.target, "v"), [piece])
        _store_words(b, place.after(done), size - done, words[done // 4 :])


def load_bytes_as_halves(b: Builder, place: Place, type_: Type) -> list[Piece]:
    """Unsigned bytes, as whole registers of FP16."""
    lanes = b.target.vector_bytes // 2
    registers: list[Piece] = []
    for at in range(0, type_.length, lanes):
        result = b.new("v")
        part = place.after(at)
        transfer = b.target.op("LSU.LDC.U8.F16", result, *_resolve(b, part), writes=WHOLE)
        b.emit(Instr([transfer], access=part.access and part.access._replace(size=lanes)))
        registers.append(result)
    return registers


def load(b: Builder, place: Place, type_: Type) -> list[Piece]:
    size = (type_.bits + 7) // 8
    if type_.kind in ("array", "struct"):
        members = (
            load(b, place.after(ssa.offset_of(type_, k)), type_.member(k)) for k in range(type_.length)
        )
        return [piece for member in members for piece in member]
    if shapes.is_native(type_):
        return [_load_register(b, place.after(at), size - at) for at in range(0, size, b.target.vector_bytes)]
    return shapes.from_words(b, type_, _load_words(b, place, size))


def store(b: Builder, place: Place, type_: Type, pieces: list[Piece]) -> None:
    size = (type_.bits + 7) // 8
    place = replace(place, access=(place.access or machine.BARRIER)._replace(store=True))
    if type_.kind in ("array", "struct"):
        for k, member in enumerate(shapes.split(b, type_, pieces)):
            store(b, place.after(ssa.offset_of(type_, k)), type_.member(k), member)
    elif shapes.is_native(type_):
        for at, piece in zip(range(0, size, b.target.vector_bytes), pieces, strict=True):
            _store_register(b, place.after(at), size - at, piece)
    else:
        words = shapes.to_words(b, type_, pieces)
        _store_words(b, place, size, scalars.extend(b, words, type_.bits, False) if type_.bits % 8 else words)
