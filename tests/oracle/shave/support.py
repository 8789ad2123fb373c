"""Running assembly on the core, with chosen register contents going in and all of them coming out."""

from dataclasses import dataclass

import numpy as np

from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE
from blobkit.formats.shave.assembler import assemble
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage

RETURN = "BRU.JMP i30\nNOP 6\n"
# i28 and i29 point to the input and the output.
POINTERS = f"LSU0.LDO.32 i28 i18 0 || LSU1.LDO.32 i29 i18 {DEFAULT_DESCRIPTOR_SIZE}\nNOP 6\n"
COUNT = 8  # registers of each file that `run_rows` loads and stores
ROW_BYTES = COUNT * (16 + 4)


@dataclass
class Registers:
    """For each row: v0 to v7 and i0 to i7."""

    raw: np.ndarray

    @classmethod
    def random(cls, rows, seed=0):
        return cls(np.random.default_rng(seed).integers(0, 256, (rows, ROW_BYTES), np.uint8))

    def __call__(self, name, dtype="u4"):
        """A live view of one register's lanes, in every row."""
        number = int(name[1:])
        start, size = (16 * number, 16) if name[0] == "v" else (16 * COUNT + 4 * number, 4)
        return self.raw[:, start : start + size].view(dtype)

    def copy(self):
        return Registers(self.raw.copy())


def _transfer(verb, base):
    return "".join(
        f"LSU0.{verb}.64.L v{n} {base} {16 * n} || LSU1.{verb}.64.H v{n} {base} {16 * n + 8}\n"
        f"LSU0.{verb}.32 i{n} {base} {16 * COUNT + 4 * n}\n"
        for n in range(COUNT)
    )


def row_text(body, rows):
    """A kernel that runs `body` once for each row. It may use i8 to i17 and the stack as it likes."""
    return f"""{POINTERS}
        LSU0.LDIL i27 {rows}
        next_row:
        {_transfer("LDO", "i28")}
        NOP 6
        {body}
        NOP 16
        {_transfer("STO", "i29")}
        IAU.SUB i27 i27 1
        IAU.INCS i28 {ROW_BYTES} || CMU.CMZ.I32 i27
        IAU.INCS i29 {ROW_BYTES} || BRU.BRA next_row || PEU.PC1C 2
        NOP 6
        {RETURN}"""


def run_rows(body, registers, keep_subnormals=False):
    staged = stage([registers.raw], [registers.raw])
    ShaveCore(staged.memory, keep_subnormals=keep_subnormals).run(
        assemble(row_text(body, len(registers.raw))), staged.call
    )
    return Registers(staged.outputs[0].copy())


def scalars_after(body, **values):
    """i0 to i7 after `body`, having started at zero or as given."""
    registers = Registers(np.zeros((1, ROW_BYTES), np.uint8))
    for name, value in values.items():
        registers(name)[:] = value & 0xFFFFFFFF
    after = run_rows(body, registers)
    return [int(after(f"i{n}")[0, 0]) for n in range(COUNT)]


def run_text(text, *, size=16, junk=0, **options):
    """Run a whole kernel, whose input holds the bytes 0, 1, 2 and so on. Returns its outcome and output."""
    staged = stage([np.arange(size, dtype=np.uint8)], [np.empty(size, np.uint8)])
    outcome = ShaveCore(staged.memory, junk=junk).run(assemble(text), staged.call, **options)
    return outcome, staged.outputs[0]
