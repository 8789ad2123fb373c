"""What the scheduler knows of the core: which units run an operation, and what it occupies there."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from blobkit.formats.shave.forms import Unit
from blobkit.formats.shave.isa import instruction_set
from blobkit.formats.shave.timing import latency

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


MARKER = Operation("", 0, ())


@cache
def operation(key: str) -> Operation:
    """The operation `UNIT.NAME`, where a group such as `LSU` may stand for the unit."""
    group, _, name = key.partition(".")
    isa = instruction_set()
    units = tuple(unit for unit in _UNIT_GROUPS.get(group) or (Unit[group],) if isa.forms_named(unit, name))
    return Operation(name, latency(isa.forms_named(units[0], name)[0]), units)


@cache
def has_form(key: str, kinds: str) -> bool:
    """Whether `UNIT.NAME` takes these kinds of operand: i, v, or # for a number."""
    unit, _, name = key.partition(".")
    forms = instruction_set().forms_named(Unit[unit], name)
    return any("".join(field.kind for field in form.fields).replace("s", "#") == kinds for form in forms)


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
