"""Checks of the instructions that steer a kernel. Each has an answer that follows from the model:
six delay cycles, flags that a predicate reads, and no pre-emption request pending."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES
from blobkit.probes.suite import harness as h
from blobkit.probes.suite.checks import EXACT, Trial
from blobkit.running.arrays import Array

_CONDITIONS = {h.EQ: np.equal, h.GT | h.EQ: np.greater_equal, h.LT: np.less, h.GT | h.LT: np.not_equal}
# Control registers.
_REQUESTS = 31
_HANDLER = 26
_COUNTED = BRANCH_DELAY_CYCLES + 3
_COUNT = ["IAU.INCS i1 1"] * _COUNTED
_CLEAR = "LSU0.LDIL i1 0"
# An operation of each unit, by its bit in the mask of PCCX.
_GUARDED = {
    1: "IAU.ADD i5 i4 0",
    2: "SAU.OR i5 i4 i4",
    4: "CMU.CP.32 i5 i4",
    16: "LSU0.CP.32 i5 i4",
    32: "LSU1.CP.32 i5 i4",
}


class Program(NamedTuple):
    body: Callable[[int], Sequence[str]]  # for a condition, which also tells the variants' labels apart
    answer: Callable[[Array, Array, Array], Any]  # from whether it holds between a and b, and from a and b
    lanes: str = ""  # the type of a vector's lanes; else the operands and the result are scalars

    def trial(self, harness: h.Harness) -> Trial:
        kind = np.dtype(self.lanes or np.int32)
        old, a, b = (
            np.random.default_rng(0).integers(-2, 3, (3, h.ROWS, h.SLOT_BYTES // kind.itemsize)).astype(kind)
        )
        row = h.variants([self.body(condition) for condition in _CONDITIONS], "v1" if self.lanes else "i1")
        used = slice(None if self.lanes else 1)
        answers = [
            np.broadcast_to(self.answer(holds(a, b), a, b), a.shape)[:, used]
            for holds in _CONDITIONS.values()
        ]

        def view(outputs: Sequence[Array]) -> list[Array]:
            return [h.slots(outputs[0]).view(kind)[..., used]]

        about = "the results by row, condition and lane"
        return Trial(
            harness.blob(row), [h.pack_rows(old, a, b)], [np.stack(answers, axis=1)], EXACT, view, about
        )


def _address(label: str) -> str:
    return f"LSU0.LDIH i4 hi({label}) || LSU1.LDIL i4 lo({label})"


def _branch(condition: int) -> list[str]:
    return [
        _CLEAR,
        "CMU.CMII.I32 i2 i3",
        f"BRU.BRA past{condition} || PEU.PCCX {condition} 0",
        *_COUNT,
        f"past{condition}:",
    ]


def _jump(tag: int) -> list[str]:
    return [_CLEAR, _address(f"past{tag}"), "NOP 1", "BRU.JMP i4", *_COUNT, f"past{tag}:"]


def _call(tag: int) -> list[str]:
    """The delay slots count 6, the callee 100, and the three after the return 3."""
    callee = [f"callee{tag}:", "IAU.INCS i1 100", "BRU.JMP i4", "NOP 6"]
    call = [_CLEAR, _address(f"callee{tag}"), "NOP 1", "BRU.SWP i4", *_COUNT]
    return [*call, f"BRU.BRA past{tag}", "NOP 6", *callee, f"past{tag}:"]


def _guard(condition: int) -> list[str]:
    """Each unit that the compiler guards adds its own bit."""
    lines = [_CLEAR]
    for bit, operation in _GUARDED.items():
        lines += [f"LSU0.LDIL i4 {bit}", "LSU0.LDIL i5 0", "CMU.CMII.I32 i2 i3"]
        lines += [f"{operation} || PEU.PCCX {condition} {bit}", "NOP 2", "IAU.OR i1 i1 i5"]
    return lines


def _counted_if(condition: int, *compares: str) -> list[str]:
    return [_CLEAR, "LSU0.LDIL i4 1", *compares, f"IAU.ADD i1 i1 1 || PEU.PCCX {condition} 1"]


def _lanes(bits: int) -> Program:
    def body(condition: int) -> list[str]:
        return ["CMU.CPZV v1 0", f"CMU.CMVV.I{bits} v2 v3", f"VAU.OR v1 v2 v2 || PEU.PVV{bits} {condition}"]

    return Program(body, lambda holds, a, b: np.where(holds, a, 0), f"int{bits}")


_POLL = ("CMU.CMII.I32 i2 i3", f"CMU.CMTI.BITN i4 {_REQUESTS} || PEU.ANDACC")
CONTROL = {
    "BRU.BRA:#,#": Program(_branch, lambda holds, a, b: np.where(holds, BRANCH_DELAY_CYCLES, _COUNTED)),
    "BRU.JMP:i,#": Program(_jump, lambda holds, a, b: BRANCH_DELAY_CYCLES),
    "BRU.SWP:i,#": Program(_call, lambda holds, a, b: _COUNTED + 100),
    "PEU.PCCX:#,#": Program(_guard, lambda holds, a, b: np.where(holds, sum(_GUARDED), 0)),
    **{f"PEU.PVV{bits}:#": _lanes(bits) for bits in (32, 16, 8)},
    "CMU.CMTI.BITN:i,#": Program(lambda condition: _counted_if(condition, *_POLL), lambda holds, a, b: holds),
    "PEU.ANDACC": Program(
        lambda condition: _counted_if(condition, "CMU.CMII.I32 i2 i3", "CMU.CMII.I32 i2 i3 || PEU.ANDACC"),
        lambda holds, a, b: holds,
    ),
    "CMU.CMTI.C16:i,#": Program(
        lambda _: _counted_if(h.EQ, f"CMU.CMTI.C16 i4 {_REQUESTS}"), lambda holds, a, b: 1
    ),
    # The handler's address is the firmware's own, so this shows only that the read is harmless.
    "CMU.CPTI:i,#": Program(lambda _: [f"CMU.CPTI i4 {_HANDLER}", "IAU.ADD i1 i2 0"], lambda holds, a, b: a),
}
