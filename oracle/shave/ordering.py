"""Watches for a load of bytes that the other LSU stored in the cycle before; see STORE_TO_LOAD_CYCLES.

Only stores that such a load may follow get a step here, so other code runs no slower.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from blobkit.formats.shave.forms import Reg, Slot, Unit
from blobkit.oracle.shave import state
from blobkit.oracle.shave.codegen import Function, Operand
from blobkit.oracle.shave.ir import U32, U64
from blobkit.oracle.shave.state import Place, place_of, register_bytes
from blobkit.oracle.shave.steps import Constant, Kind, Step, step

_PLAIN = re.compile(r"(LD|ST)([OXI]?)\.(\d+)(\.[LH])?")
_CONVERTING = re.compile(r"(LD|ST)C([XI]?)\.\D?(\d+)\.(?:R|\D(\d+))(\.SAT)?")


class Transfer(NamedTuple):
    unit: Unit
    stores: bool
    base: Place
    offset: Place | Constant
    size: int

    @property
    def _record(self) -> Place:
        return state.LAST_STORES.element(self.unit - Unit.LSU0, 4)

    def noting(self) -> Step:
        return step(_note, self._record, self.base, self.offset)

    def checking(self, store: Transfer) -> Step:
        load = (self.base, self.offset, Constant(self.size))
        return step(_check, state.EARLY_LOAD, Kind.SITE, store._record, Constant(store.size), *load)


@lru_cache(maxsize=1 << 15)
def transfers(slots: tuple[Slot, ...], vector_bytes: int) -> tuple[Transfer, ...]:
    """One under a lane predicate is left out, since it may move none of its bytes."""
    found = []
    for slot in slots:
        match = _PLAIN.fullmatch(slot.name) or _CONVERTING.fullmatch(slot.name)
        if not match or slot.unit not in (Unit.LSU0, Unit.LSU1):
            continue
        if any(other.name.startswith(f"PVL{slot.unit - Unit.LSU0}") for other in slots):
            continue
        data, base, *rest = slot.operands
        assert isinstance(data, Reg) and isinstance(base, Reg)
        bits = int(match[3])
        if match.re is _CONVERTING and match[4]:
            bits *= 8 * register_bytes(data, vector_bytes) // int(match[4])
        distance = rest[0] if rest and match[2] in ("O", "X") else 0
        offset = place_of(distance) if isinstance(distance, Reg) else Constant(distance)
        found.append(Transfer(slot.unit, match[1] == "ST", place_of(base), offset, bits // 8))
    return tuple(found)


def _note(f: Function, record: Operand, base: Operand, offset: Operand) -> None:
    record.set(base.get(U32) + offset.get(U32))


def _check(f: Function, found: Operand, site: Operand, *operands: Operand) -> None:
    stored, stored_size, base, offset, size = (operand.get(U32) for operand in operands)
    loaded = base + offset
    overlap = (loaded - stored < stored_size) | (stored - loaded < size)
    found.set(site.get(U64).where(overlap, found.get(U64)))


def _samples() -> Iterator[Step]:
    register = state.SCALARS.element(0, 4)
    for offset in (register, Constant(0)):
        transfer = Transfer(Unit.LSU0, True, register, offset, 1)
        yield transfer.noting()
        yield transfer.checking(transfer)


ROUTINES = tuple(sample.routine for sample in _samples())
