"""The assembly kernel around an instruction under test.

It goes over the rows of its input. For each of four variants it loads i1 to i3 and v1 to v3 from the row,
runs the variant, and stores 16 bytes. The harness itself waits out every latency.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from blobkit._base.errors import UnsupportedError
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import NPU3720
from blobkit.formats.kernels.descriptor import DESCRIPTORS
from blobkit.formats.shave.assembler import assemble
from blobkit.probes.domains import Signature
from blobkit.probes.tools import Tools
from blobkit.probes.trial import Site
from blobkit.running.arrays import Array

CHIP = NPU3720.name
ROWS = 32
VARIANTS = 4
SLOT_BYTES = 16
ROW_BYTES = VARIANTS * SLOT_BYTES  # in the input: the three scalars and a spare word, then the three vectors
# The row's addresses. i0 holds 0, and v0 has every bit set.
INPUT = "i8"
OUTPUT = "i9"
EQ = 1
GT = 2
LT = 4
SETTLE = "NOP 16"
_SHAPE = (ROWS, ROW_BYTES // 4)


def load_operands() -> list[str]:
    lines = [f"LSU0.LDO.32 i{1 + at} {INPUT} {4 * at}" for at in range(3)]
    for at in range(1, 4):
        lines += [
            f"LSU0.LDO.64.{half} v{at} {INPUT} {SLOT_BYTES * at + step}"
            for half, step in (("L", 0), ("H", 8))
        ]
    return [each for line in lines for each in (line, "NOP 8")]


def store(register: str, variant: int) -> list[str]:
    """A scalar is followed by zeros."""
    start = SLOT_BYTES * variant
    if register.startswith("v"):
        lines = [
            f"LSU0.STO.64.L {register} {OUTPUT} {start}",
            f"LSU0.STO.64.H {register} {OUTPUT} {start + 8}",
        ]
    else:
        lines = [f"LSU0.STO.32 {'i0' if at else register} {OUTPUT} {start + 4 * at}" for at in range(4)]
    return [each for line in lines for each in (line, "NOP 2")]


def variants(bodies: Sequence[Sequence[str]], register: str) -> list[str]:
    """Each body on fresh operands, and then `register` into its slot."""
    return [
        line
        for at, body in enumerate(bodies)
        for line in (*load_operands(), *body, SETTLE, *store(register, at))
    ]


def pack_rows(first: Array, second: Array, third: Array) -> Array:
    """The input, from the three operands as (ROWS, lanes). Each scalar is the first word of its vector."""
    vectors = [np.ascontiguousarray(operand).view(np.int32) for operand in (first, second, third)]
    scalars = [vector[:, :1] for vector in vectors]
    return np.hstack([*scalars, np.zeros((ROWS, 1), np.int32), *vectors])


def slots(output: Array) -> Array:
    """The output as (ROWS, VARIANTS, SLOT_BYTES) bytes."""
    return np.ascontiguousarray(output).view(np.uint8).reshape(ROWS, VARIANTS, SLOT_BYTES)


class Harness:
    """One carrier, compiled once, for all instruction checks."""

    def __init__(self, tools: Tools) -> None:
        self.tools = tools

    @cached_property
    def _site(self) -> Site:
        options = self.tools.compiler_options()
        if options.chip not in (None, CHIP):
            raise UnsupportedError(f"the instruction checks are written for NPU{CHIP}")
        return Site.make(None, Signature(("i32",), ("i32",)), ((_SHAPE,), (_SHAPE,)), options, "tensor")

    def blob(self, row: Sequence[str]) -> BlobFile:
        layout = DESCRIPTORS[self._site.target.descriptor_size]
        lines = [
            *(f"LSU0.LDO.32 {INPUT} i18 {layout.offset('data')}", "NOP 8"),
            *(f"LSU0.LDO.32 {OUTPUT} i18 {layout.size + layout.offset('data')}", "NOP 8"),
            *("LSU0.LDIL i0 0", f"LSU0.LDIL i10 {ROWS}", "CMU.CPZV v0 0", "NOP 2", "VAU.NOT v0 v0", "NOP 2"),
            "row:",
            *row,
            *(
                f"IAU.INCS {INPUT} {ROW_BYTES}",
                f"IAU.INCS {OUTPUT} {ROW_BYTES}",
                "IAU.SUB i10 i10 1",
                "NOP 2",
            ),
            *("CMU.CMZ.I32 i10", f"BRU.BRA row || PEU.PCCX {GT} 0", "NOP 6", "BRU.JMP i30", "NOP 6"),
        ]
        return self._site.holding(assemble("\n".join(lines), "check.s", CHIP))
