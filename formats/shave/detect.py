"""Which chip a kernel's code is for. Its ELF does not say."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from blobkit._base.errors import DamagedError
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.shave.flow import code_packets
from blobkit.formats.shave.forms import Slot
from blobkit.formats.shave.isa import InstructionSet, instruction_set

PREEMPTION_CONTROL = 13  # a control register of NPU4000 and NPU5010; kernels write 0 or 1 to its high half
_ENOUGH_SLOTS = 64  # code read with the wrong table fails within a few


def detect_chip(kernel: Kernel) -> str | None:
    """The chip whose instructions the code is made of, or None if it fits none, or is too short to tell.

    NPU4000 and NPU5010 share their encodings, so they are told apart by habit: Intel's compiler makes
    NPU4000 loops poll for pre-emption, and makes NPU5010 functions set a control register instead.
    """
    first, later = (_known_slots(kernel, instruction_set(chip)) for chip in ("3720", "4000"))
    later = max(later, _known_slots(kernel, instruction_set("5010")))
    if first == later:
        return None
    isa = instruction_set("3720" if first > later else "4000")
    slots = [slot for packet in code_packets(kernel, isa) for slot in packet.slots]
    if max(first, later) < min(len(slots) or 1, _ENOUGH_SLOTS) or not slots:
        return None
    if first > later:
        return "3720"
    polls = any(slot.name.startswith("CMTI") for slot in slots)
    sets_control = any(slot.name == "CPIT" and slot.operands[0] == PREEMPTION_CONTROL for slot in slots)
    return "5010" if sets_control and not polls else "4000"


def _known_slots(kernel: Kernel, isa: InstructionSet) -> int:
    """How many slots from the start read as this chip's, up to enough."""
    return sum(1 for _ in islice(_slots_until_unknown(kernel.text, isa), _ENOUGH_SLOTS))


def _slots_until_unknown(text: bytes, isa: InstructionSet) -> Iterator[Slot]:
    offset = 0
    while offset < len(text):
        try:
            packet = isa.decode_packet(text, offset)
        except DamagedError:
            return
        if not all(slot.form for slot in packet.slots):
            return
        yield from packet.slots
        offset = packet.end
