"""A chip's instruction set: decoding and encoding slots and packets.

A packet is one issue cycle: a header that gives each unit a size class (0 for absent), then the
payloads packed by bits, least significant first.
"""

from __future__ import annotations

import csv
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from blobkit._base.errors import DamagedError, InputError
from blobkit.formats.chips import core_of
from blobkit.formats.shave.forms import Field, Form, Operand, Slot, Unit


def _units(letters: str) -> tuple[Unit, ...]:
    return tuple(Unit("VC01SIBP".index(letter)) for letter in letters)


# The low nibble of a packet's first byte chooses its header: a NOP, two units, four, or all eight.
_NOP = 0x0
_FOUR = 0xE
_EIGHT = 0xF
_PAIR_NAMES = "VC V0 VP C0 BP CI CB CP 01 0I 0P SI IP"
_FOUR_NAMES = "VC01 VC0P VC0I VC0S VCSI V01I C01I C01P C01S C0SI CIBP 01SI 01IB 01IP 0SIP"
_PAIRS = dict(enumerate(map(_units, _PAIR_NAMES.split()), start=1))
_FOURS = [_units(name) for name in _FOUR_NAMES.split()]
_PAIR_NIBBLES = {units: nibble for nibble, units in _PAIRS.items()} | {
    (unit,): nibble for unit, nibble in zip(Unit, (0x3, 0x1, 0x2, 0x9, 0xC, 0x6, 0x7, 0x5), strict=True)
}
_PAIR_NIBBLES[()] = 0x7  # Intel's second spelling of one idle cycle
MAX_NOP_CYCLES = 16
MAX_PADDING = 15
_REMEMBERED_SLOTS = 1 << 16

# Payload bits in size classes 1, 2 and 3, for each unit in order.
SlotBits = tuple[tuple[int, ...], ...]
_PLAIN = (16, 20, 24)
_CMU = (16, 24, 28)
_PEU = (4, 8, 12)


class Packet(NamedTuple):
    """A decoded packet. One without slots is a NOP of `cycles` cycles."""

    offset: int
    size: int
    cycles: int
    slots: tuple[Slot, ...]
    padding: int | None = None  # bytes after the payloads; None unless the header is the long one

    @property
    def end(self) -> int:
        return self.offset + self.size

    def slot(self, unit: Unit) -> Slot | None:
        return next((slot for slot in self.slots if slot.unit == unit), None)

    def __str__(self) -> str:
        return " || ".join(map(str, self.slots)) or f"NOP {self.cycles}"


def encode_nop(cycles: int) -> bytes:
    """`cycles` idle cycles, one byte for each 16."""
    full, rest = divmod(cycles, MAX_NOP_CYCLES)
    counts = [MAX_NOP_CYCLES] * full
    if rest:
        counts.append(rest)
    return bytes((count - 1) << 4 for count in counts)


class InstructionSet:
    def __init__(self, chip: str, forms: Iterable[Form], widths: SlotBits | None = None) -> None:
        self.chip = chip
        self.forms = tuple(forms)
        self.widths = widths or _slot_bits(chip)
        self._by_bits: dict[tuple[Unit, int], dict[int, dict[int, Form]]] = {}
        self._by_name: dict[tuple[Unit, str], list[Form]] = {}
        # Real code repeats the same few thousand slots.
        self.decode_slot = lru_cache(_REMEMBERED_SLOTS)(self._decode_slot)
        self.slot = lru_cache(_REMEMBERED_SLOTS)(self._slot)
        for form in self.forms:
            by_mask = self._by_bits.setdefault((form.unit, form.size_class), {})
            by_mask.setdefault(form.mask, {})[form.value] = form
            self._by_name.setdefault((form.unit, form.name), []).append(form)

    def slot_bits(self, unit: Unit, size_class: int) -> int:
        return self.widths[unit][size_class - 1]

    def forms_named(self, unit: Unit, name: str) -> list[Form]:
        return self._by_name.get((unit, name), [])

    def _slot(self, unit: Unit, name: str, *operands: Operand) -> Slot:
        """The slot for an operation, in the first form that can hold its operands."""
        forms = self.forms_named(unit, name)
        for form in forms:
            payload = form.encode(operands)
            if payload is not None:
                return Slot(unit, form.size_class, payload, form, operands)
        if not forms:
            raise InputError(f"unknown operation {unit.name}.{name}")
        given = " ".join(map(str, operands)) or "no operands"
        raise InputError(
            f"{unit.name}.{name} cannot take {given}", "Its forms: " + "; ".join(map(str, forms))
        )

    def _decode_slot(self, unit: Unit, size_class: int, payload: int) -> Slot:
        for mask, by_value in self._by_bits.get((unit, size_class), {}).items():
            if form := by_value.get(payload & mask):
                return Slot(unit, size_class, payload, form, tuple(f.read(payload) for f in form.fields))
        return Slot(unit, size_class, payload)

    def decode_packet(self, text: bytes, offset: int) -> Packet:
        if not 0 <= offset < len(text):
            raise DamagedError(f"there is no code at offset {offset:#x}")
        high, low = divmod(text[offset], 16)
        if low == _NOP:
            return Packet(offset, 1, high + 1, ())
        if low == _FOUR and high >= len(_FOURS):
            raise DamagedError(f"invalid packet header {text[offset]:#x} at offset {offset:#x}")
        if low == _EIGHT:
            units = tuple(Unit)
        elif low == _FOUR:
            units = _FOURS[high]
        else:
            units = _PAIRS[low]
        start = offset + 1 + len(units) // 4
        classes = int.from_bytes(text[offset + 1 : start], "little") if low >= _FOUR else high
        present = [(unit, size) for k, unit in enumerate(units) if (size := classes >> (2 * k) & 3)]
        payload_end = start + (sum(self.slot_bits(*entry) for entry in present) + 7) // 8
        padding = high if low == _EIGHT else None
        end = payload_end + (padding or 0)
        if end > len(text):
            raise DamagedError(f"the packet at offset {offset:#x} runs past the end of the code")
        word = int.from_bytes(text[start:payload_end], "little")
        slots = []
        for unit, size_class in present:
            word, payload = divmod(word, 1 << self.slot_bits(unit, size_class))
            slots.append(self.decode_slot(unit, size_class, payload))
        return Packet(offset, end - offset, 1, tuple(slots), padding)

    def encode_packet(self, slots: Iterable[Slot], padding: int | None = None) -> bytes:
        """One packet, with the header that Intel's tools choose. `padding` forces the long one."""
        ordered = sorted(slots, key=lambda slot: slot.unit)
        classes = {slot.unit: slot.size_class for slot in ordered}
        if len(classes) != len(ordered):
            raise InputError("a packet uses one unit twice", "Move one operation to another packet.")
        word = width = 0
        for slot in ordered:
            word |= slot.payload << width
            width += self.slot_bits(slot.unit, slot.size_class)
        return _header(classes, padding) + word.to_bytes((width + 7) // 8 + (padding or 0), "little")


def _header(classes: Mapping[Unit, int], padding: int | None) -> bytes:
    def packed(units: Iterable[Unit]) -> int:
        return sum(classes.get(unit, 0) << (2 * k) for k, unit in enumerate(units))

    if padding is None:
        if nibble := _PAIR_NIBBLES.get(tuple(classes)):
            return bytes([packed(_PAIRS[nibble]) << 4 | nibble])
        for index, units in enumerate(_FOURS):
            if all(unit in units for unit in classes):
                return bytes([index << 4 | _FOUR, packed(units)])
    return bytes([(padding or 0) << 4 | _EIGHT]) + packed(Unit).to_bytes(2, "little")


def instruction_set(chip: str) -> InstructionSet:
    """That of the chip's core, whose `chip` is the first chip to have it."""
    return _instruction_set(core_of(chip).name)


def _slot_bits(chip: str) -> SlotBits:
    lsu = core_of(chip).lsu_bits
    return (_PLAIN, _CMU, lsu, lsu, _PLAIN, _PLAIN, _PLAIN, _PEU)


@cache
def _instruction_set(chip: str) -> InstructionSet:
    with Path(__file__).with_name(f"forms_{chip}.tsv").open(encoding="ascii", newline="") as table:
        forms = [
            Form(
                Unit[row["unit"]],
                int(row["class"]),
                int(row["mask"], 16),
                int(row["value"], 16),
                row["name"],
                tuple(map(Field.parse, row["operands"].split())),
                row.get("status") == "guess",
            )
            for row in csv.DictReader(table, delimiter="\t")
        ]
    return InstructionSet(chip, forms)
