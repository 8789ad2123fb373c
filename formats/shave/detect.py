"""Which chip a kernel's code is for. Its ELF does not say."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from blobkit._base.errors import DamagedError
from blobkit.formats.chips import CORES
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
    scores = {core: _known_slots(kernel, instruction_set(core.name)) for core in CORES.values()}
    best = max(scores, key=scores.__getitem__)
    if any(score == scores[best] and core.is_wide != best.is_wide for core, score in scores.items()):
        return None
    alike = [core for core in scores if core.is_wide == best.is_wide]
    slots = [slot for packet in code_packets(kernel, instruction_set(alike[0].name)) for slot in packet.slots]
    if not slots or scores[best] < min(len(slots), _ENOUGH_SLOTS):
        return None
    polls = any(slot.name.startswith("CMTI") for slot in slots)
    sets_control = any(slot.name == "CPIT" and slot.operands[0] == PREEMPTION_CONTROL for slot in slots)
    may_poll = polls or not sets_control
    return next((core for core in alike if core.polls_for_preemption == may_poll), alike[0]).name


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
