"""Cases for the instructions that steer a kernel, and for what the scheduler assumes beyond latencies.

Each has an answer that follows from the model: six delay cycles, flags that a predicate reads, operands that
are read at issue, and no pre-emption request pending.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from blobkit.doctor.forms.harness import INPUT, OUTPUT, OWN, ROWS, Case, Frame
from blobkit.formats.shave.forms import Unit
from blobkit.formats.shave.isa import instruction_set
from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES, STORE_TO_LOAD_CYCLES, latency
from blobkit.patches.cc.target.description import target_for
from blobkit.patches.cc.target.operations import EQ, GE, LT, NE
from blobkit.running.arrays import Array

_CONDITIONS = {EQ: np.equal, GE: np.greater_equal, LT: np.less, NE: np.not_equal}
_COUNTED = BRANCH_DELAY_CYCLES + 3
_COUNT = ["IAU.INCS i1 1"] * _COUNTED
_CLEAR = "LSU0.LDIL i1 0"
_COMPARE = "CMU.CMII.I32 i2 i3"
# An operation of each unit, by its bit in the mask of PCCX.
_GUARDED = {
    1: "IAU.ADD i5 i4 0",
    2: "SAU.OR i5 i4 i4",
    4: "CMU.CP.32 i5 i4",
    16: "LSU0.CP.32 i5 i4",
    32: "LSU1.CP.32 i5 i4",
}


class Program(NamedTuple):
    body: Callable[[int], Sequence[str]]  # for a condition, which also tells the variants apart
    answer: Callable[[Array, Array, Array], Any]  # from whether it holds between a and b, and from a and b
    lanes: str = ""  # the type of a vector's lanes; else the operands and the result are scalars

    def case(self, frame: Frame) -> Case:
        kind = np.dtype(self.lanes or np.int32)
        shape = (3, ROWS, frame.slot_bytes // kind.itemsize)
        old, a, b = np.random.default_rng(0).integers(-2, 3, shape).astype(kind)
        row = frame.variants(
            [self.body(condition) for condition in _CONDITIONS], "v1" if self.lanes else "i1"
        )
        used = slice(None if self.lanes else 1)
        answers = [
            np.broadcast_to(self.answer(holds(a, b), a, b), a.shape)[:, used]
            for holds in _CONDITIONS.values()
        ]
        about = "the results by row, condition and lane"
        return Case(row, (old, a, b), lambda raw: raw.view(kind)[..., used], about, np.stack(answers, axis=1))


def _address(label: str) -> str:
    return f"LSU0.LDIH i4 hi({label}) || LSU1.LDIL i4 lo({label})"


def _branch(condition: int, compare: str = _COMPARE, predicate: str = "PCCX") -> list[str]:
    past = f"past{condition}{OWN}"
    return [_CLEAR, compare, f"BRU.BRA {past} || PEU.{predicate} {condition} 0", *_COUNT, f"{past}:"]


def _count_of_branch(holds: Array, a: Array, b: Array) -> Array:
    return np.where(holds, BRANCH_DELAY_CYCLES, _COUNTED)


def _counting_branch(condition: int) -> list[str]:
    """As in a pipelined loop, the predicate reads the flags of an increment."""
    return ["IAU.SUB i4 i2 i3", "IAU.INCS i4 5", *_branch(condition, "IAU.INCS i4 -5", "PCIX")]


def _jump(tag: int) -> list[str]:
    past = f"past{tag}{OWN}"
    return [_CLEAR, _address(past), "BRU.JMP i4", *_COUNT, f"{past}:"]


def _call(tag: int) -> list[str]:
    """The delay slots count 6, the callee 100, and the three after the return 3."""
    past = f"past{tag}{OWN}"
    callee = f"callee{tag}{OWN}"
    call = [_CLEAR, _address(callee), "BRU.SWP i4", *_COUNT, f"BRU.BRA {past}", "NOP 6"]
    return [*call, f"{callee}:", "IAU.INCS i1 100", "BRU.JMP i4", "NOP 6", f"{past}:"]


def _guard(condition: int) -> list[str]:
    """Each unit that the compiler guards adds its own bit."""
    lines = [_CLEAR]
    for bit, operation in _GUARDED.items():
        lines += [f"LSU0.LDIL i4 {bit}", "LSU0.LDIL i5 0", _COMPARE]
        lines += [f"{operation} || PEU.PCCX {condition} {bit}", "NOP 2", "IAU.OR i1 i1 i5"]
    return lines


def _counted_if(condition: int, *compares: str) -> list[str]:
    return [_CLEAR, "LSU0.LDIL i4 1", *compares, f"IAU.ADD i1 i1 1 || PEU.PCCX {condition} 1"]


def _lanes(bits: int) -> Program:
    def body(condition: int) -> list[str]:
        move = f"VAU.OR v1 v2 v2 || PEU.PVV{bits} {condition}"
        return ["VAU.XOR v1 v1 v1", f"CMU.CMVV.I{bits} v2 v3", move]

    return Program(body, lambda holds, a, b: np.where(holds, a, 0), f"int{bits}")


def control_programs(chip: str) -> dict[str, Program]:
    """By the form that each is for. A chip need not have them all."""
    dialect = target_for(chip).dialect
    requests = dialect.request_register
    poll = (_COMPARE, f"CMU.CMTI.BITN i4 {requests} || PEU.ANDACC")
    return {
        "BRU.BRA:#,#": Program(_branch, _count_of_branch),
        "BRU.JMP:i,#": Program(_jump, lambda holds, a, b: BRANCH_DELAY_CYCLES),
        "BRU.SWP:i,#": Program(_call, lambda holds, a, b: _COUNTED + 100),
        "PEU.PCCX:#,#": Program(_guard, lambda holds, a, b: np.where(holds, sum(_GUARDED), 0)),
        "PEU.PCIX:#,#": Program(_counting_branch, _count_of_branch),
        **{f"PEU.PVV{bits}:#": _lanes(bits) for bits in (32, 16, 8)},
        "CMU.CMTI.BITN:i,#": Program(
            lambda condition: _counted_if(condition, *poll), lambda holds, a, b: holds
        ),
        "PEU.ANDACC": Program(
            lambda condition: _counted_if(condition, _COMPARE, f"{_COMPARE} || PEU.ANDACC"),
            lambda holds, a, b: holds,
        ),
        "CMU.CMTI.C16:i,#": Program(
            lambda _: _counted_if(EQ, f"CMU.CMTI.C16 i4 {requests}"), lambda holds, a, b: 1
        ),
        # The handler's address is the firmware's own, so this shows only that the read is harmless.
        "CMU.CPTI:i,#": Program(
            lambda _: [f"CMU.CPTI i4 {dialect.handler_register}", "IAU.ADD i1 i2 0"], lambda holds, a, b: a
        ),
    }


def _idle(cycles: int) -> list[str]:
    return [f"NOP {cycles}"] if cycles else []


def _store_then_load(condition: int) -> list[str]:
    """On each pair of LSUs, as soon as the compiler would. The variant's own slot is the scratch."""
    variant = list(_CONDITIONS).index(condition)
    storing, loading = divmod(variant, 2)
    gap = _idle(0 if storing == loading else STORE_TO_LOAD_CYCLES - 1)
    place = f"{OUTPUT} 4"  # filler, whichever kind of register the first slot holds
    spoiling = [f"LSU0.STO.32 i3 {place}", "NOP 16"]
    return [*spoiling, f"LSU{storing}.STO.32 i2 {place}", *gap, f"LSU{loading}.LDO.32 i1 {place}"]


def _operands_overwritten(_: int) -> list[str]:
    """The sources of a division, a store and a load each change in the next cycle."""
    lines = ["IAU.MUL i4 i2 3", "LSU0.LDIL i5 3", "NOP 2", "SAU.DIV.I32 i6 i4 i5"]
    lines += ["LSU0.LDIL i4 99 || LSU1.LDIL i5 7", "NOP 16", f"IAU.ADD i4 {OUTPUT} 0"]
    lines += ["LSU0.STO.32 i6 i4 4", "IAU.ADD i6 i6 1", "NOP 16"]
    return [*lines, "LSU0.LDO.32 i1 i4 4", "IAU.INCS i4 -4"]


def _in_flight(chip: str, unit: Unit, name: str, file: str, sources: Sequence[str]) -> Sequence[str]:
    """Two results for one register, a cycle apart, each of which is read in the cycle in which it lands."""
    cycles = latency(instruction_set(chip).forms_named(unit, name)[0], chip)
    copy = "CMU.CP.32" if file == "i" else f"CMU.CP.{target_for(chip).vector_bits}"
    subtract = "IAU.SUB" if file == "i" else "VAU.SUB.I32"
    issues = [f"{unit.name}.{name} {file}4 {operands}" for operands in sources]
    reads = [f"{copy} {file}{into} {file}4" for into in (5, 6)]
    return [*issues, *_idle(cycles - len(issues)), *reads, "NOP 2", f"{subtract} {file}1 {file}5 {file}6"]


def _across_a_branch(tag: int) -> list[str]:
    """The load starts in the last delay slot, and lands at the target."""
    past = f"past{tag}{OWN}"
    return [
        f"BRU.BRA {past}",
        *_idle(BRANCH_DELAY_CYCLES - 1),
        f"LSU0.LDO.32 i1 {INPUT} 4",
        _CLEAR,
        f"{past}:",
    ]


def _full_packet(_: int) -> list[str]:
    loads = f"LSU0.LDO.32 i4 {INPUT} 4 || LSU1.LDO.32 i5 {INPUT} 8"
    packet = f"{loads} || IAU.SUB i1 i2 i3 || CMU.CP.32 i6 i2 || SAU.MUL.I32 i7 i2 i3"
    return [packet, "NOP 16", *(f"IAU.ADD i1 i1 i{number}" for number in (4, 5, 6, 7))]


def assumptions(chip: str) -> dict[str, Program]:
    """Any scheduled code may rest on these, whatever its forms."""
    loads = _in_flight(chip, Unit.LSU0, "LDO.32", "i", (f"{INPUT} 4", f"{INPUT} 8"))
    quotients = ["LSU0.LDIL i7 1", *_in_flight(chip, Unit.SAU, "DIV.I32", "i", ("i2 i7", "i3 i7"))]
    products = _in_flight(chip, Unit.VAU, "MUL.I32", "v", ("v2 v2", "v2 v3"))
    return {
        "store-then-load": Program(_store_then_load, lambda holds, a, b: a),
        "operands-read-at-issue": Program(_operands_overwritten, lambda holds, a, b: a),
        "loads-in-flight": Program(lambda _: loads, lambda holds, a, b: a - b),
        "quotients-in-flight": Program(lambda _: quotients, lambda holds, a, b: a - b),
        "products-in-flight": Program(lambda _: products, lambda holds, a, b: a * (a - b), "int32"),
        "across-a-branch": Program(_across_a_branch, lambda holds, a, b: a),
        "full-packet": Program(_full_packet, lambda holds, a, b: 3 * a + a * b),
    }
