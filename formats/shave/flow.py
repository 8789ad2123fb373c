"""Control flow in a kernel's text: where the code ends, and what each branch's delay byte must be."""

from __future__ import annotations

from collections.abc import Sequence

from blobkit._base.errors import DamagedError
from blobkit.formats.kernels.kernel import TEXT_BASE, Kernel
from blobkit.formats.shave.forms import Slot, Unit, reads_memory
from blobkit.formats.shave.isa import InstructionSet, Packet
from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES

DELAYED_BRANCHES = ("BRA", "JMP", "SWP")


def branch_of(packet: Packet) -> Slot | None:
    slot = packet.slot(Unit.BRU)
    return slot if slot and slot.name in DELAYED_BRANCHES else None


def branch_target(packet: Packet) -> int | None:
    """The offset that a relative branch goes to."""
    slot = branch_of(packet)
    distance = slot.operands[0] if slot else None
    return packet.offset + distance if isinstance(distance, int) else None


def delay_bytes(packets: Sequence[Packet]) -> dict[int, int]:
    """For each branch, by offset: the length of its delay slots, or 0 if it sits in another's."""
    delays = {}
    shadow_end = 0
    for index, packet in enumerate(packets):
        if not branch_of(packet):
            continue
        cycles = 0
        end = packet.end
        for later in packets[index + 1 : index + 1 + BRANCH_DELAY_CYCLES]:
            if cycles < BRANCH_DELAY_CYCLES:
                cycles = cycles + later.cycles
                end = later.end
        if packet.offset < shadow_end:
            delays[packet.offset] = 0
        else:
            delays[packet.offset] = end - packet.end
            shadow_end = end
    return delays


def code_packets(kernel: Kernel, isa: InstructionSet) -> list[Packet]:
    """The packets from offset 0 to the end of the code. What follows them is constants and fill.

    Unless the kernel's notes say where that is, the code ends with the last branch's delay slots before
    the first bytes that no branch or symbol leads past and that no assembler would have written.
    """
    text = kernel.text
    notes = kernel.notes
    known_end = None if notes.code_bytes is None else min(notes.code_bytes, len(text))
    reach = max([known_end or 0, kernel.entry - TEXT_BASE + 1, *(f.offset + f.size for f in notes.functions)])
    packets: list[Packet] = []
    offset = kept = delay_left = 0
    while offset < (len(text) if known_end is None else known_end):
        try:
            packet = isa.decode_packet(text, offset)
        except DamagedError:
            break
        if offset >= reach and not _is_plausible(packet, text, isa):
            break
        packets.append(packet)
        if offset < reach or delay_left > 0:
            kept = len(packets)
        delay_left = BRANCH_DELAY_CYCLES if branch_of(packet) else delay_left - packet.cycles
        target = branch_target(packet)
        if target is not None and target < len(text):
            reach = max(reach, target + 1)
        offset = packet.end
    return packets[:kept]


def loads_through_lsu0(kernel: Kernel, isa: InstructionSet) -> bool:
    slots = (packet.slot(Unit.LSU0) for packet in code_packets(kernel, isa))
    return any(slot and reads_memory(slot.name) for slot in slots)


def _is_plausible(packet: Packet, text: bytes, isa: InstructionSet) -> bool:
    if not packet.slots:
        return True
    known = all(slot.form for slot in packet.slots)
    return known and isa.encode_packet(packet.slots, packet.padding) == text[packet.offset : packet.end]
