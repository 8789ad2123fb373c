"""Rules beyond latency, which a schedule must keep because the core does not check them."""

from __future__ import annotations

from typing import NamedTuple

from blobkit.formats.shave.forms import Slot, Unit
from blobkit.formats.shave.isa import Packet

_GUARD_BITS = (Unit.IAU, Unit.SAU, Unit.CMU, Unit.VAU, Unit.LSU0, Unit.LSU1)


class Conflict(Exception):
    """A packet breaks a rule. The text says which."""


def condition_of(packet: Packet) -> Slot | None:
    """The predicate that switches whole slots of this packet on or off, if it has one."""
    last = packet.slots[-1] if packet.slots else None
    return last if last and last.unit == Unit.PEU and last.name.startswith("PC") else None


def slots_that_run(packet: Packet, holds: bool) -> tuple[Slot, ...]:
    predicate = condition_of(packet)
    if holds or predicate is None:
        return packet.slots
    if predicate.name not in ("PCCX", "PCIX"):
        return (predicate,)
    mask = predicate.operands[1]
    assert isinstance(mask, int)
    guarded = [Unit.BRU, *(unit for bit, unit in enumerate(_GUARD_BITS) if mask >> bit & 1)]
    return tuple(slot for slot in packet.slots if slot.unit not in guarded)


class Scoreboard(NamedTuple):
    claims: int = 0

    def issue(self, packet: Packet, holds: bool) -> Scoreboard:
        return self

    def after(self, cycles: int) -> Scoreboard:
        return self
