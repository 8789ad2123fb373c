"""Instruction forms: how one unit's operation and operands sit in a slot's bits.

The tables beside this file list only forms that Intel's own kernels use, and the few with no uses that
moviCompile's published listings have. Field positions and mnemonics are facts established by qwen.rs
(see NOTICE).
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from blobkit.formats.layout import signed


class Unit(IntEnum):
    """The eight units, in the order of their payloads in a packet."""

    VAU = 0
    CMU = 1
    LSU0 = 2
    LSU1 = 3
    SAU = 4
    IAU = 5
    BRU = 6
    PEU = 7


class Reg(NamedTuple):
    """A register of file "i" (32 bits) or "v" (128 bits, 512 after NPU3720), or one element of it."""

    file: str
    number: int
    element: int | None = None

    def __str__(self) -> str:
        return f"{self.file}{self.number}" + ("" if self.element is None else f".{self.element}")


Operand = Reg | int

_FIELD = re.compile(r"([iv#s])(\d+):(\d+)(?:\.(\d+):(\d+))?(?:\*(\d+))?")


class Field(NamedTuple):
    """Where an operand sits. Kinds: "i" and "v" registers, "#" unsigned, "s" signed."""

    kind: str
    position: int
    width: int
    element_position: int
    element_width: int
    scale: int = 1  # a number is stored divided by this

    @classmethod
    def parse(cls, text: str) -> Field:
        match = _FIELD.fullmatch(text)
        assert match, text
        position, width, element_position, element_width, scale = (int(n or 0) for n in match.groups()[1:])
        return cls(match[1], position, width, element_position, element_width, scale or 1)

    def spelling(self) -> str:
        """The text that `parse` reads."""
        element = f".{self.element_position}:{self.element_width}" if self.element_width else ""
        scale = f"*{self.scale}" if self.scale > 1 else ""
        return f"{self.kind}{self.position}:{self.width}{element}{scale}"

    def read(self, payload: int) -> Operand:
        value = payload >> self.position & ((1 << self.width) - 1)
        if self.kind == "#":
            return value * self.scale
        if self.kind == "s":
            return signed(value, self.width) * self.scale
        element = payload >> self.element_position & ((1 << self.element_width) - 1)
        return Reg(self.kind, value, element if self.element_width else None)

    def place(self, operand: Operand) -> int | None:
        """The operand's bits in the payload, or None if this field cannot hold it."""
        limit = 1 << self.width
        if isinstance(operand, int):
            lowest = -limit // 2 if self.kind == "s" else 0
            stored, remainder = divmod(operand, self.scale)
            fits = self.kind in "#s" and lowest <= stored < lowest + limit and not remainder
            return (stored % limit) << self.position if fits else None
        if operand.file != self.kind or (operand.element is None) != (self.element_width == 0):
            return None
        element = operand.element or 0
        if not (0 <= operand.number < limit and 0 <= element < 1 << self.element_width):
            return None
        return operand.number << self.position | element << self.element_position

    def __str__(self) -> str:
        if self.kind in "#s":
            lowest = -(1 << (self.width - 1)) if self.kind == "s" else 0
            steps = f" in steps of {self.scale}" if self.scale > 1 else ""
            return f"{lowest * self.scale}..{(lowest + (1 << self.width) - 1) * self.scale}{steps}"
        return f"{self.kind}N" + (f".0..{(1 << self.element_width) - 1}" if self.element_width else "")


@dataclass(frozen=True, eq=False)
class Form:
    """A payload of this unit and size class is this form when `payload & mask == value`."""

    unit: Unit
    size_class: int
    mask: int
    value: int
    name: str
    fields: tuple[Field, ...]
    is_guess: bool = False  # no kernel whose result was checked has run it

    @property
    def label(self) -> str:
        """Such as `CMU.CP.32:v.e,i`. Two encodings of one operation share it."""
        name = f"{self.unit.name}.{self.name}"
        kinds = [
            field.kind.replace("s", "#") + (".e" if field.element_width else "") for field in self.fields
        ]
        return f"{name}:{','.join(kinds)}" if kinds else name

    def encode(self, operands: Sequence[Operand]) -> int | None:
        if len(operands) != len(self.fields):
            return None
        payload = self.value
        for field, operand in zip(self.fields, operands, strict=True):
            placed = field.place(operand)
            if placed is None:
                return None
            payload |= placed
        return payload

    def __str__(self) -> str:
        return " ".join([f"{self.unit.name}.{self.name}", *map(str, self.fields)])


class Slot(NamedTuple):
    """One unit's operation in a packet. `form` is None where the table does not know the payload."""

    unit: Unit
    size_class: int
    payload: int
    form: Form | None = None
    operands: tuple[Operand, ...] = ()

    @property
    def name(self) -> str:
        return self.form.name if self.form else f"RAW{self.size_class}"

    def __str__(self) -> str:
        operands = self.operands if self.form else (self.payload,)
        words = (hex(x) if isinstance(x, int) and abs(x) > 255 else str(x) for x in operands)
        return " ".join([f"{self.unit.name}.{self.name}", *words])


def reads_memory(name: str) -> bool:
    """Whether the form of this name is a load, rather than an immediate value or anything else."""
    return name.startswith("LD") and not name.startswith(("LDIL", "LDIH"))
