"""The core's operations: their conditions, which units run them, and what they occupy there."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from blobkit.formats.chips import core_of
from blobkit.formats.shave import isa
from blobkit.formats.shave.forms import Form, Unit
from blobkit.formats.shave.timing import latency

# A compare sets one of these in each lane, or none of them if a NaN took part. A condition is a mask of them.
EQ, GT, LT = 1, 2, 4
NE = GT | LT
GE = GT | EQ
LE = LT | EQ
CONDITIONS = {"eq": EQ, "ne": NE, "gt": GT, "ge": GE, "lt": LT, "le": LE}

# The bits of a PCCX mask, lowest first.
GUARDABLE_UNITS = (Unit.IAU, Unit.SAU, Unit.CMU, Unit.VAU, Unit.LSU0, Unit.LSU1)
LOAD_STORE_REACH = range(-(1 << 14), (1 << 14) - 16)
# The hardware's FP16 approximations. Scalars use the vector forms too, so that a loop's tail agrees with it.
APPROXIMATIONS = {
    "half.exp": "VAU.EXP",
    "half.log": "VAU.LOG",
    "half.tanh": "VAU.TANH",
    "half.sigmoid": "VAU.SIGM",
    "half.sqrt": "VAU.SQT",
}

_UNIT_GROUPS = {
    "LSU": (Unit.LSU0, Unit.LSU1),
    "MOVE": (Unit.LSU1, Unit.LSU0, Unit.CMU),
    "LOGIC": (Unit.IAU, Unit.SAU),
}

# By label. The self-test tries every other form on the device: one that leaves this list needs a case there.
_NEVER_SELECTED = re.compile(
    r"BRU\.(BANK|RP)|PEU\.PC(1|XC|IC)|IAU\.(CMP|SUBSU)|SAU\.(SWZ|ORX)"
    r"|CMU\.(CPIT|CPTI\.16|CPX|LUT|TP4R|SHRIV|VSIGNF|VSZM|CMASK)"
    r"|LSU.\.((LD|ST)C?[IX]\.|(LD|ST)\.128:v,|STC.*SAT|SWZ(?!V\.))"
    r"|CMU\.(VD?ILV|MINMAX)"  # two results
    r"|.*\.(64|128):i|.*CP\.(64|128):.*,i$|CMU\.LOWBITS\.X8"  # several i registers as one
)
_POLLING = re.compile(r"CMU\.(CMTI|CPTI)|PEU\.ANDACC")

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
    group: str = ""  # the unit, or the name for several


MARKER = Operation("", 0, ())


def opposite(condition: int) -> int:
    """The condition that holds when this one does not, provided that no NaN took part."""
    return condition ^ (EQ | GT | LT)


def _kinds(form: Form) -> str:
    return "".join(field.kind for field in form.fields).replace("s", "#")


def _is_selectable(form: Form, core: str) -> bool:
    if form.is_guess or _NEVER_SELECTED.match(form.label):
        return False
    return core_of(core).polls_for_preemption or not _POLLING.match(form.label)


def selectable_forms(core: str) -> list[Form]:
    """All that `find_operation` can give, and so all that the compiler can emit."""
    return [form for form in isa.instruction_set(core).forms if _is_selectable(form, core)]


@cache
def find_operation(core: str, key: str, kinds: str) -> Operation | None:
    """The operation `UNIT.NAME`, if it is among the core's `selectable_forms`.

    `kinds` has a letter for each operand: i, v, or # for a number. Trailing numbers may be left out.
    """
    group, _, name = key.partition(".")
    forms = {
        unit: form
        for unit in _UNIT_GROUPS.get(group) or (Unit[group],)
        for form in isa.instruction_set(core).forms_named(unit, name)
        if _kinds(form).rstrip("#") == kinds.rstrip("#") and _is_selectable(form, core)
    }
    if not forms:
        return None
    return Operation(name, latency(next(iter(forms.values())), core), tuple(forms), group)


@cache
def placements(op: Operation, result_file: str | None, guarded: bool) -> tuple[Placement, ...]:
    found = []
    for unit in op.units:
        claims = [(0, sum(1 << busy for busy in (unit, *_shared_units(unit, op.name))))]
        if unit == Unit.BRU and not guarded:
            claims.append((0, 1 << Unit.PEU))  # any PCCX in its packet would make it conditional
        if result_file:
            # Of two results that reach one file from one unit in the same cycle, one is lost.
            claims.append((op.latency, 1 << (_PORTS[result_file] + unit)))
        if unit == Unit.CMU and op.name.startswith(("CM", "MIN", "MAX")):
            claims.append((op.latency, _FLAGS))  # MIN and MAX rewrite the flags too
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
