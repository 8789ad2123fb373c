"""The target: all that a pass may know of the core, and the operations that it can ask for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from blobkit._base.errors import CompileError
from blobkit.formats.chips import Core, core_of
from blobkit.formats.shave.forms import reads_memory
from blobkit.formats.shave.isa import InstructionSet, instruction_set
from blobkit.patches.cc.ir.ssa import Location, Symbol, divide_up
from blobkit.patches.cc.target import dialects
from blobkit.patches.cc.target.dialects import Dialect, Part
from blobkit.patches.cc.target.machine import (
    WHOLE,
    Access,
    Again,
    Half,
    Instr,
    Label,
    Lane,
    Op,
    Operand,
    Register,
    byte_mask,
)
from blobkit.patches.cc.target.operations import Operation, find_operation

PART_BYTES = 8  # the least that one load or store moves of a vector. Any alignment will do


class MissingForm(CompileError):
    """The chip has no form for an operation, or only one whose meaning is a guess."""


@dataclass(frozen=True, eq=False)
class Target:
    core: Core
    dialect: Dialect
    # For operands in DDR on NPU3720. Any pointer may lead there, so it holds for every load.
    loads_through_lsu1: bool = False

    @property
    def isa(self) -> InstructionSet:
        return instruction_set(self.core.name)

    @property
    def vector_bytes(self) -> int:
        """Where a vector is shorter than its register, the lanes past its end compute junk."""
        return self.core.vector_bytes

    @property
    def vector_bits(self) -> int:
        return 8 * self.vector_bytes

    @property
    def largest_part(self) -> int:
        """The most bytes that one load or store moves."""
        return max(self.dialect.vector_parts)

    def registers_for(self, bits: int) -> int:
        """How many registers a vector of this size takes."""
        return divide_up(bits, self.vector_bits)

    def has_form(self, key: str, kinds: str) -> bool:
        return find_operation(self.core.name, self._on_allowed_units(key), kinds) is not None

    def reaches(self, transfer: Operation, offset: int) -> bool:
        """Whether a load or a store can hold this offset."""
        form = self.isa.forms_named(transfer.units[0], transfer.name)[0]
        if len(form.fields) < 3:  # the converting ones take no offset
            return offset == 0
        return form.fields[2].place(offset) is not None

    def op(
        self, key: str, *operands: Operand | Lane, writes: int = 0, merges: bool = False, time: int = 0
    ) -> Op:
        """The operation `UNIT.NAME`, where a group such as `LSU` may stand for the unit."""
        plain = [x.register if isinstance(x, Lane) else x for x in operands]
        lanes = tuple(x.number if isinstance(x, Lane) else None for x in operands)
        named = (plain[x.position] if isinstance(x, Again) else x for x in plain)
        kinds = "".join(x.file if isinstance(x, Register) else "#" for x in named)
        operation = find_operation(self.core.name, self._on_allowed_units(key), kinds)
        if operation is None:
            raise MissingForm(
                f"this code needs {key} on operands {kinds},"
                f" whose meaning on NPU{self.core.name} is not established",
                "Write the operation in another way, or with other types.",
            )
        return Op(operation, plain, lanes, writes, merges, False, time)

    def _on_allowed_units(self, key: str) -> str:
        name = key.partition(".")[2]
        return f"LSU1.{name}" if self.loads_through_lsu1 and reads_memory(name) else key

    def copy_key(self, file: str) -> str:
        bits = 32 if file == "i" else self.vector_bits
        return f"MOVE.CP.{bits}"

    def conversion_lanes(self, types: str, length: int) -> int | None:
        """How many lanes at a time to convert of a vector. `types` is such as F16.F32."""
        choices = [lanes for lanes in (4, 8, 16, 32) if self.has_form(f"CMU.CV{lanes}.{types}", "vv")]
        return next((lanes for lanes in choices if lanes >= length), max(choices, default=None))

    def copy(self, to: Register, source: Register, where: Location | None = None) -> Instr:
        move = self.op(self.copy_key(to.file), to, source, writes=WHOLE)
        return Instr([move], where, is_copy=True)

    def load_immediate(self, to: Register, value: int | Symbol | Label) -> list[Op]:
        if isinstance(value, int) and value < 1 << 16:
            return [self.op("LSU.LDIL", to, value, writes=WHOLE)]
        high, low = (
            divmod(value, 1 << 16) if isinstance(value, int) else (Half(value, True), Half(value, False))
        )
        return [
            self.op("LSU1.LDIL", to, low, writes=WHOLE),
            self.op("LSU0.LDIH", to, high, writes=WHOLE, merges=True),
        ]

    def transfer_part(
        self, register: Register, part: Part, base: Register, offset: int, writes: int, merges: bool = False
    ) -> Op:
        """A load into the bytes `writes`, or a store if there are none."""
        name = "LSU.LDO" if writes else "LSU.STO"
        data = register if part.element is None else Lane(register, part.element)
        return self.op(f"{name}.{part.suffix}", data, base, offset, writes=writes, merges=merges)

    def _vector_parts(self, size: int) -> list[tuple[Part, int, int]]:
        """The fewest parts that make up the first `size` bytes, each with its offset and its size."""
        parts = []
        at = 0
        for step, choices in self.dialect.vector_parts.items():
            while at + step <= size:
                parts.append((choices[at // step], at, step))
                at += step
        return parts

    def transfer(
        self,
        register: Register,
        base: Register,
        offset: int,
        access: Access | None,
        store: bool,
        length: int | None = None,
    ) -> list[Instr]:
        """Load or store a register. Of a vector, `length` chooses the whole parts within so many bytes."""
        is_word = register.file == "i"
        if is_word:
            parts = [(self.dialect.word_parts[4], 0, 4)]
        else:
            parts = self._vector_parts(length or self.vector_bytes)
        instrs = []
        for part, at, size in parts:
            filled = WHOLE if is_word else byte_mask(at, size)
            move = self.transfer_part(
                register, part, base, offset + at, 0 if store else filled, merges=at > 0
            )
            instrs.append(
                Instr([move], access=access and access._replace(offset=access.offset + at, size=size))
            )
        return instrs


@cache
def target_for(chip: str, loads_through_lsu1: bool = False) -> Target:
    core = core_of(chip)
    return Target(core, dialects.WIDE if core.is_wide else dialects.NARROW, loads_through_lsu1)
