"""Finding the slot widths of a new chip, assuming that its packet headers and branches are unchanged.

A wrong width derails the reading of packets, after which a branch no longer lands on one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from blobkit._base.errors import DamagedError
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.shave.flow import branch_of, branch_target
from blobkit.formats.shave.forms import Unit
from blobkit.formats.shave.isa import InstructionSet, Packet, SlotBits
from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES

_TWINS = [(Unit.LSU0, Unit.LSU1), *((unit,) for unit in Unit if not unit.name.startswith("LSU"))]
_STEPS = (4, 8, -4)


def with_widths(known: InstructionSet, widths: SlotBits) -> InstructionSet:
    """An instruction set that knows only the branches."""
    return InstructionSet(known.chip, [form for form in known.forms if form.unit == Unit.BRU], widths)


def read_packets(kernel: Kernel, isa: InstructionSet) -> list[Packet]:
    """Up to the last delay slots before the first bytes, past all symbols, that no assembler would write."""
    packets: list[Packet] = []
    offset = kept = delay_left = 0
    symbols_end = max((function.offset + function.size for function in kernel.notes.functions), default=0)
    while offset < len(kernel.text):
        try:
            packet = isa.decode_packet(kernel.text, offset)
        except DamagedError:
            break
        raw = kernel.text[offset : packet.end]
        if offset >= symbols_end and packet.slots and isa.encode_packet(packet.slots, packet.padding) != raw:
            break
        packets.append(packet)
        if delay_left > 0 or offset < symbols_end:
            kept = len(packets)
        delay_left = BRANCH_DELAY_CYCLES if branch_of(packet) else delay_left - packet.cycles
        offset = packet.end
    return packets[:kept]


def landings(packets: Sequence[Packet]) -> list[bool]:
    """For each relative branch, whether it goes to the start of a packet."""
    starts = {packet.offset for packet in packets}
    return [target in starts for target in map(branch_target, packets) if target is not None]


def _neighbours(widths: SlotBits) -> Iterator[SlotBits]:
    for units in _TWINS:
        for size_class in range(3):
            for step in _STEPS:
                own = tuple(
                    bits + step if k == size_class else bits for k, bits in enumerate(widths[units[0]])
                )
                if min(own) > 0:
                    yield tuple(own if unit in units else widths[unit] for unit in Unit)


def fit_widths(kernels: Sequence[Kernel], known: InstructionSet) -> SlotBits:
    """Climb from the known chip's widths, changing one at a time."""

    def score(widths: SlotBits) -> tuple[int, int]:
        isa = with_widths(known, widths)
        listings = [read_packets(kernel, isa) for kernel in kernels]
        return sum(sum(landings(packets)) for packets in listings), sum(map(len, listings))

    best = known.widths
    best_score = score(known.widths)
    while True:
        better_score, better = max((score(widths), widths) for widths in _neighbours(best))
        if better_score[0] <= best_score[0]:
            return best
        best = better
        best_score = better_score
