"""A kernel as assembly text, which the assembler turns back into the same bytes."""

from __future__ import annotations

from collections.abc import Iterator

from blobkit._base.text import printable
from blobkit.formats.chips import DEFAULT_CHIP
from blobkit.formats.kernels.kernel import TEXT_BASE, Kernel
from blobkit.formats.layout import align
from blobkit.formats.shave.assembler import is_label
from blobkit.formats.shave.detect import detect_chip
from blobkit.formats.shave.flow import branch_of, branch_target, code_packets, delay_bytes
from blobkit.formats.shave.forms import Operand, Slot
from blobkit.formats.shave.isa import Packet, encode_nop, instruction_set

_COMMENT_COLUMN = 88
_WORDS_PER_LINE = 4


def disassemble(kernel: Kernel, chip: str | None = None) -> str:
    chip = chip or kernel.notes.chip or detect_chip(kernel) or DEFAULT_CHIP
    return "\n".join(_Listing(kernel, chip).lines()) + "\n"


def _address_loads(packet: Packet) -> dict[Operand, int]:
    """The registers that this packet loads with both halves of a constant, and that constant."""
    halves = {(slot.name, slot.operands[0]): slot.operands[1] for slot in packet.slots if _is_half_load(slot)}
    return {
        register: high << 16 | low
        for (name, register), high in halves.items()
        if name == "LDIH" and isinstance(high, int) and isinstance(low := halves.get(("LDIL", register)), int)
    }


def _is_half_load(slot: Slot) -> bool:
    return slot.name in ("LDIL", "LDIH")


class _Listing:
    def __init__(self, kernel: Kernel, chip: str) -> None:
        self.kernel = kernel
        self.text = kernel.text
        self.isa = instruction_set(chip)
        self.packets = code_packets(kernel, self.isa)
        self.code_end = self.packets[-1].end if self.packets else 0
        self.starts = {packet.offset for packet in self.packets}
        self.spelled: dict[bytes, str] = {}
        self.delays = delay_bytes(self.packets)
        named = {f.name: f for f in kernel.notes.functions if is_label(f.name) and not f.name.startswith(".")}
        self.functions = {f.offset: f for f in named.values() if f.offset in self.starts}
        self.function_ends = {f.offset + f.size for f in self.functions.values()}
        self.labels = {at: f".L{at:04x}" for at in self._referenced() if self._can_label(at)}
        self.labels |= {at: function.name for at, function in self.functions.items()}

    def _referenced(self) -> Iterator[int]:
        yield self.kernel.entry - TEXT_BASE
        for packet in self.packets:
            if (target := branch_target(packet)) is not None:
                yield target
            yield from (address - TEXT_BASE for address in _address_loads(packet).values())
        for at in range(align(self.code_end, 4), len(self.text) - 3, 4):
            yield self._word(at) - TEXT_BASE

    def _can_label(self, offset: int) -> bool:
        return offset in self.starts or self.code_end <= offset < len(self.text)

    def _word(self, offset: int) -> int:
        return int.from_bytes(self.text[offset : offset + 4], "little")

    def _address(self, address: int) -> str:
        return self.labels.get(address - TEXT_BASE, f"{address:#010x}")

    def lines(self) -> Iterator[str]:
        notes = self.kernel.notes
        yield f".chip {self.isa.chip}"
        if notes.descriptor_size:
            yield f".descriptor {notes.descriptor_size:#x}"
        yield f".entry {self._address(self.kernel.entry)}"
        shown = None
        for packet in self.packets:
            yield from self._heading(packet.offset)
            source = notes.line_at(packet.offset)
            where = f" {printable(source.file)}:{source.line}" if source and source[1:] != shown else ""
            shown = source[1:] if source else None
            yield f"{'    ' + self._packet(packet):<{_COMMENT_COLUMN}} ; {packet.offset:04x}{where}"
        yield from ("", ".data")
        yield from self._data()

    def _heading(self, offset: int) -> Iterator[str]:
        if offset in self.functions:
            yield from ("", f".function {self.labels[offset]}")
            return
        if offset in self.function_ends:
            yield ".end"
        if offset in self.labels:
            yield f"{self.labels[offset]}:"

    def _packet(self, packet: Packet) -> str:
        raw = self.text[packet.offset : packet.end]
        if branch_of(packet):  # only a branch reads differently in another place
            return self._spell(packet, raw)
        if raw not in self.spelled:
            self.spelled[raw] = self._spell(packet, raw)
        return self.spelled[raw]

    def _spell(self, packet: Packet, raw: bytes) -> str:
        if not packet.slots and raw == encode_nop(packet.cycles):
            return str(packet)
        slots = [self._spellable(slot) for slot in packet.slots]
        parts = [self._slot(slot, packet) for slot in slots] or ["EMPTY"]
        if self.isa.encode_packet(slots) == raw:
            return " || ".join(parts)
        if packet.padding is not None and self.isa.encode_packet(slots, packet.padding) == raw:
            return " || ".join([*parts, f"PAD {packet.padding}"])
        return ".packet " + " ".join(f"{byte:#04x}" for byte in raw)

    def _spellable(self, slot: Slot) -> Slot:
        """The slot, as raw bits if its text would assemble to another form."""
        if slot.form is None or self.isa.slot(slot.unit, slot.name, *slot.operands).form is slot.form:
            return slot
        return Slot(slot.unit, slot.size_class, slot.payload)

    def _slot(self, slot: Slot, packet: Packet) -> str:
        operation = f"{slot.unit.name}.{slot.name}"
        if slot is branch_of(packet):
            destination, delay = slot.operands
            target = branch_target(packet)
            words = [operation, self.labels.get(-1 if target is None else target, str(destination))]
            if delay != self.delays[packet.offset]:
                words.append(str(delay))
            return " ".join(words)
        if _is_half_load(slot):
            address = _address_loads(packet).get(slot.operands[0], 0)
            if label := self.labels.get(address - TEXT_BASE):
                return f"{operation} {slot.operands[0]} {'hi' if slot.name == 'LDIH' else 'lo'}({label})"
        return str(slot)

    def _data(self) -> Iterator[str]:
        at = self.code_end
        while at < len(self.text):
            if at in self.labels:
                yield f"{self.labels[at]}:"
            window = range(at + 1, min(at + 4 * _WORDS_PER_LINE - at % 4, len(self.text)))
            stop = next((offset for offset in window if offset in self.labels), window.stop)
            if at % 4 or stop - at < 4:
                stop = min(stop, at + 4 - at % 4)
                line = ".byte " + " ".join(f"{byte:#04x}" for byte in self.text[at:stop])
            else:
                stop -= (stop - at) % 4
                line = ".word " + " ".join(self._address(self._word(word)) for word in range(at, stop, 4))
            yield f"{'    ' + line:<{_COMMENT_COLUMN}} ; {at:04x}"
            at = stop
