"""The assembly kernel around the instructions under test.

Each case goes over its own rows of the input. It loads i1 to i3 and v1 to v3 from a row, and for each of four
variants runs the variant and stores a vector's worth of bytes. The harness itself waits out every latency.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from blobkit._base.errors import UnsupportedError
from blobkit.compiling.carrier import install
from blobkit.compiling.compilers import CompilerOptions, compile_carrier
from blobkit.compiling.requests import requests_of
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import core_of
from blobkit.formats.kernels.descriptor import DESCRIPTORS
from blobkit.formats.shave.assembler import assemble
from blobkit.graph import Graph, custom, input
from blobkit.kernels.building import target_in
from blobkit.oracle.compare import Tolerance
from blobkit.patches.cc.target.operations import GT
from blobkit.running.arrays import Array

ROWS = 32
VARIANTS = 4
# The row's addresses. i0 holds 0, and v0 has every bit set.
INPUT = "i8"
OUTPUT = "i9"
SETTLE = "NOP 16"
OWN = "@"  # ends a label, which is then the case's own
EXACT = Tolerance(0, 0, 0)
_RESTORE = {"i1": "IAU.ADD i1 i11 0", "v1": "VAU.OR v1 v11 v11"}


@dataclass(frozen=True)
class Case:
    row: Sequence[str]
    operands: Sequence[Array]  # three, as (ROWS, lanes)
    view: Callable[[Array], Array]  # what counts of the output, which is (ROWS, VARIANTS, slot) bytes
    about: str  # what the numbers of that view are
    expected: Array | None = None  # None where the emulator is the only reference
    tolerance: Tolerance = EXACT


class Frame:
    """A chip's rows. One of the input has three scalars in its first slot, and then three vectors."""

    def __init__(self, chip: str) -> None:
        self.chip = chip
        self.core = core_of(chip)
        self.slot_bytes = self.core.vector_bytes
        self.row_bytes = VARIANTS * self.slot_bytes

    def half(self, verb: str, register: str, half: int, base: str, offset: int, unit: str = "LSU0") -> str:
        """Loads (LDO) or stores (STO) half of the vector that starts at `offset`."""
        part = f"256 {register}.{half}" if self.core.is_wide else f"64.{'LH'[half]} {register}"
        return f"{unit}.{verb}.{part} {base} {offset + half * self.slot_bytes // 2}"

    def load_operands(self, lines: Sequence[str]) -> list[str]:
        """Those that `lines` name. The first of each file has a spare copy."""
        named = set(re.findall(r"\b[iv][123]\b", " ".join(lines)))
        loads = []
        for register in sorted(named):
            number = int(register[1])
            into = f"{register}1" if number == 1 else register
            if register[0] == "i":
                loads.append(f"LSU0.LDO.32 {into} {INPUT} {4 * (number - 1)}")
            else:
                loads += [self.half("LDO", into, half, INPUT, number * self.slot_bytes) for half in (0, 1)]
        restoring = [line for register, line in _RESTORE.items() if register in named]
        return [*_spaced(loads), SETTLE, *_spaced(restoring)]

    def store(self, register: str, variant: int) -> list[str]:
        """The rest of a scalar's slot is filler."""
        start = self.slot_bytes * variant
        if register.startswith("v"):
            return _spaced([self.half("STO", register, half, OUTPUT, start) for half in (0, 1)])
        return [*self.store("v0", variant), f"LSU0.STO.32 {register} {OUTPUT} {start}", "NOP 2"]

    def variants(self, bodies: Sequence[Sequence[str]], register: str) -> list[str]:
        """Each body on a fresh `register`, which then goes into its slot."""
        lines = []
        for at, body in enumerate(bodies):
            lines += [*body, SETTLE, *self.store(register, at), _RESTORE[register], "NOP 2"]
        return [*self.load_operands(lines), *lines]

    def packed(self, operands: Sequence[Array]) -> Array:
        """A case's rows of the input. Each scalar is the first word of its vector."""
        vectors = [np.ascontiguousarray(operand).view(np.int32) for operand in operands]
        scalars = np.zeros_like(vectors[0])
        scalars[:, : len(vectors)] = np.stack([vector[:, 0] for vector in vectors], axis=1)
        return np.hstack([scalars, *vectors])


def _spaced(lines: Sequence[str]) -> list[str]:
    return [each for line in lines for each in (line, "NOP 2")]


class Harness:
    """One carrier, compiled once, with room for `capacity` cases at a time."""

    def __init__(self, frame: Frame, options: CompilerOptions, capacity: int = 1) -> None:
        self.frame = frame
        self.capacity = capacity
        self._shape = (capacity * ROWS, frame.row_bytes // 4)
        x = input("x", shape=self._shape, dtype="i32")
        # Both axes, but not as "tensor", which would rest the forms on external kernels.
        graph = Graph([x], [custom(x, scope=2, name="forms")])
        (self._request,) = requests_of(graph)
        self._carrier, _ = compile_carrier(graph, [self._request], options)
        (self._placement,) = self._carrier.placements
        blob = self._carrier.blob
        if blob.chip != frame.chip:
            raise UnsupportedError(f"that compiler makes no blobs for NPU{frame.chip}")
        if not self._placement.invocations:
            raise UnsupportedError(f"no carrier survived Intel's compiler: {self._placement.reason}")
        target = target_in(blob, self._request.extension, self._placement.tasks_in(blob))
        self._layout = DESCRIPTORS[target.descriptor_size]

    def blob(self, cases: Sequence[Case]) -> BlobFile:
        data = self._layout.offset("data")
        lines = [
            *_spaced(
                [f"LSU0.LDO.32 {INPUT} i18 {data}", f"LSU0.LDO.32 {OUTPUT} i18 {self._layout.size + data}"]
            ),
            SETTLE,
            *_spaced([self.frame.half("LDO", "v0", half, INPUT, 0) for half in (0, 1)]),
            SETTLE,
            *_spaced(["LSU0.LDIL i0 0", "VAU.XOR v0 v0 v0", "VAU.NOT v0 v0"]),
        ]
        for number, case in enumerate(cases):
            lines += [line.replace(OWN, f"_{number}") for line in self._loop(case.row, ROWS)]
        if spare := self.capacity - len(cases):
            filling = [line for at in range(VARIANTS) for line in self.frame.store("v0", at)]
            lines += [line.replace(OWN, "_spare") for line in self._loop(filling, spare * ROWS)]
        kernel = assemble("\n".join([*lines, "BRU.JMP i30", "NOP 6"]), "forms.s", self.frame.chip)
        return BlobFile(install(self._carrier.blob, [(self._request, self._placement, kernel)]))

    def _loop(self, row: Sequence[str], count: int) -> list[str]:
        steps = [f"IAU.INCS {pointer} {self.frame.row_bytes}" for pointer in (INPUT, OUTPUT)]
        repeat = ["IAU.SUB i10 i10 1", "NOP 2", "CMU.CMZ.I32 i10", f"BRU.BRA row{OWN} || PEU.PCCX {GT} 0"]
        return [f"LSU0.LDIL i10 {count}", f"row{OWN}:", *row, *steps, *repeat, "NOP 6"]

    def input(self, cases: Sequence[Case]) -> Array:
        whole = np.zeros(self._shape, np.int32)
        whole[: len(cases) * ROWS] = np.vstack([self.frame.packed(case.operands) for case in cases])
        return whole

    def views(self, cases: Sequence[Case], outputs: Sequence[Array]) -> list[Array]:
        shape = (self.capacity, ROWS, VARIANTS, self.frame.slot_bytes)
        parts = np.ascontiguousarray(outputs[0]).view(np.uint8).reshape(shape)
        return [case.view(part) for case, part in zip(cases, parts, strict=False)]
