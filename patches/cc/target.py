"""What the scheduler knows of the core: which units run an operation, and what it occupies there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from blobkit._base.errors import CompileError
from blobkit.formats.chips import core_of
from blobkit.formats.shave import isa
from blobkit.formats.shave.forms import Form, Unit
from blobkit.formats.shave.timing import latency
from blobkit.patches.cc.dialects import Spelling, later_spelling

_CHIP = ContextVar("chip", default="3720")

# A compare sets one of these in each lane, or none of them if a NaN took part. A condition is a mask of them.
EQ, GT, LT = 1, 2, 4
NE, GE, LE = GT | LT, GT | EQ, LT | EQ

# The bits of a PCCX mask, lowest first.
GUARDABLE_UNITS = (Unit.IAU, Unit.SAU, Unit.CMU, Unit.VAU, Unit.LSU0, Unit.LSU1)
LOAD_STORE_REACH = range(-(1 << 14), (1 << 14) - 16)
VECTOR_BYTES = 16

_UNIT_GROUPS = {
    "LSU": (Unit.LSU0, Unit.LSU1),
    "MOVE": (Unit.LSU1, Unit.LSU0, Unit.CMU),
    "LOGIC": (Unit.IAU, Unit.SAU),
}

# Resources are bits: each unit's slot, each unit's write port to each register file, and the flags.
_PORTS = {"i": 8, "v": 16}
_FLAGS = 1 << 24


class Placement(NamedTuple):
    """One way to run an operation: its unit, and the resources it takes so many cycles after issue."""

    unit: Unit
    claims: tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    latency: int
    units: tuple[Unit, ...]  # none for a marker, which only tells the allocator of a read or a write
    spelling: Spelling = Spelling("")  # noqa: RUF009 (immutable)


MARKER = Operation("", 0, ())


class MissingForm(CompileError):
    """The chip has no form for an operation, or only one whose meaning is a guess."""


@contextmanager
def targeting(name: str) -> Iterator[None]:
    token = _CHIP.set(name)
    try:
        yield
    finally:
        _CHIP.reset(token)


def chip() -> str:
    """The chip that code is being made for."""
    return _CHIP.get()


def has_wide_vectors() -> bool:
    return core_of(chip()).vector_bytes > VECTOR_BYTES


def polls() -> bool:
    """Intel's NPU5010 kernels never test for pre-emption, so ours do not either."""
    return chip() != "5010"


def _kinds(form: Form) -> str:
    return "".join(field.kind for field in form.fields).replace("s", "#")


def operation(key: str, kinds: str) -> Operation:
    """The operation `UNIT.NAME`, where a group such as `LSU` may stand for the unit.

    `kinds` has a letter for each operand: i, v, or # for a number. Trailing numbers may be left out.
    """
    found = _operation(key, kinds, chip())
    if found is None:
        raise MissingForm(
            f"this code needs {key} on operands {kinds}, whose meaning on NPU{chip()} is not established",
            "Write the operation in another way, or with other types.",
        )
    return found


def has_form(key: str, kinds: str) -> bool:
    return _operation(key, kinds, chip()) is not None


@cache
def _operation(key: str, kinds: str, chip: str) -> Operation | None:
    spelling = Spelling(key) if chip == "3720" else later_spelling(key)
    group, _, name = spelling.key.partition(".")
    if name.partition(".")[0] in ("XOR", "OR") and spelling.key != key:
        kinds = "vvv"
    forms = {
        unit: form
        for unit in _UNIT_GROUPS.get(group) or (Unit[group],)
        for form in isa.instruction_set(chip).forms_named(unit, name)
        if _kinds(form).rstrip("#") == kinds.rstrip("#") and not form.is_guess
    }
    if not forms:
        return None
    cycles = latency(next(iter(forms.values())), chip)
    return Operation(key.partition(".")[2], cycles, tuple(forms), spelling)


def reaches(transfer: Operation, offset: int) -> bool:
    """Whether a load or a store can hold this offset."""
    unit, name = transfer.units[0], transfer.spelling.key.partition(".")[2]
    return isa.instruction_set(chip()).forms_named(unit, name)[0].fields[2].place(offset) is not None


@cache
def placements(op: Operation, result_file: str | None, guarded: bool) -> tuple[Placement, ...]:
    found = []
    for unit in op.units:
        claims = [(0, sum(1 << busy for busy in (unit, *_shared_units(unit, op.name))))]
        if unit == Unit.BRU and not guarded:
            claims.append((0, 1 << Unit.PEU))  # any PCCX in its packet would make it conditional
        if result_file:
            # Of two results that reach one file from one unit in the same cycle, one is lost.
            claims.append((op.latency, 1 << _PORTS[result_file] + unit))
        if unit == Unit.CMU and op.name.startswith(("CM", "MIN", "MAX")):
            # MIN and MAX rewrite the flags, either after one cycle or with their result.
            claims += [(cycle, _FLAGS) for cycle in range(1, op.latency + 1)]
        found.append(Placement(unit, tuple(claims)))
    return tuple(found)


def _shared_units(unit: Unit, name: str) -> tuple[Unit, ...]:
    """The other units that must stay out of this operation's packet."""
    if name.startswith("SUMX"):
        return Unit.VAU, Unit.CMU
    if unit == Unit.SAU and not name.startswith("DIV"):
        return (Unit.VAU,)  # they share their adders and multipliers
    if name.startswith("CMII"):
        return (Unit.LSU1,)  # it reads its second operand through LSU1's port
    return ()
