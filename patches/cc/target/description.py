"""The target: all that a pass may know of the core, and the operations that it can ask for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from blobkit._base.errors import CompileError
from blobkit.formats.chips import Core, core_of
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

PART_BYTES = 8  # what one load or store moves of a vector, at any alignment


class MissingForm(CompileError):
    """The chip has no form for an operation, or only one whose meaning is a guess."""


@dataclass(frozen=True, eq=False)
class Target:
    core: Core
    dialect: Dialect
    # How much of a vector register the code uses, from its start. Lanes past that compute junk.
    vector_bytes: int

    @property
    def isa(self) -> InstructionSet:
        return instruction_set(self.core.name)

    @property
    def vector_bits(self) -> int:
        return 8 * self.vector_bytes

    @property
    def fills_registers(self) -> bool:
        return self.vector_bytes == self.core.vector_bytes

    def registers_for(self, bits: int) -> int:
        """How many registers a vector of this size takes."""
        return divide_up(bits, self.vector_bits)

    def has_form(self, key: str, kinds: str) -> bool:
        return find_operation(self.core.name, key, kinds) is not None

    def reaches(self, transfer: Operation, offset: int) -> bool:
        """Whether a load or a store can hold this offset."""
        form = self.isa.forms_named(transfer.units[0], transfer.name)[0]
        return form.fields[2].place(offset) is not None

    def op(
        self, key: str, *operands: Operand | Lane, writes: int = 0, merges: bool = False, time: int = 0
    ) -> Op:
        """The operation `UNIT.NAME`, where a group such as `LSU` may stand for the unit."""
        plain = [x.register if isinstance(x, Lane) else x for x in operands]
        lanes = tuple(x.number if isinstance(x, Lane) else None for x in operands)
        named = (plain[x.position] if isinstance(x, Again) else x for x in plain)
        kinds = "".join(x.file if isinstance(x, Register) else "#" for x in named)
        operation = find_operation(self.core.name, key, kinds)
        if operation is None:
            raise MissingForm(
                f"this code needs {key} on operands {kinds},"
                f" whose meaning on NPU{self.core.name} is not established",
                "Write the operation in another way, or with other types.",
            )
        return Op(operation, plain, lanes, writes, merges, False, time)

    def copy_key(self, file: str) -> str:
        bits = 32 if file == "i" else 8 * self.core.vector_bytes
        return f"MOVE.CP.{bits}"

    def conversion_key(self, types: str, widest_bits: int) -> str:
        """`types` is such as F16.F32. The form converts a whole register of the wider type."""
        lanes = 8 * self.core.vector_bytes // widest_bits
        return f"CMU.CV{lanes}.{types}"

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

    def transfer(
        self, register: Register, base: Register, offset: int, access: Access | None, store: bool
    ) -> list[Instr]:
        """Load or store all that the code uses of a register."""
        is_word = register.file == "i"
        size = 4 if is_word else PART_BYTES
        parts = (
            [self.dialect.word_parts[4]]
            if is_word
            else self.dialect.vector_parts[: self.vector_bytes // size]
        )
        instrs = []
        for index, part in enumerate(parts):
            at = index * size
            filled = WHOLE if is_word else byte_mask(at, size)
            move = self.transfer_part(
                register, part, base, offset + at, 0 if store else filled, merges=index > 0
            )
            instrs.append(
                Instr([move], access=access and access._replace(offset=access.offset + at, size=size))
            )
        return instrs


@cache
def target_for(chip: str) -> Target:
    core = core_of(chip)
    return Target(core, dialects.WIDE if core.is_wide else dialects.NARROW, vector_bytes=16)
