"""SHAVE assembly text to a linked kernel.

One packet to a line, its slots joined by `||`; comments start with `;` or `//`.

    .function controlled_act            ; a label that is also a symbol, up to the next one or `.end`
    loop:   LSU0.LDIH i9 hi(table) || LSU1.LDIL i9 lo(table)
            BRU.BRA loop || PEU.PC1C 4  ; the delay byte is worked out unless it is given
            NOP 6
    .data                               ; the code ends here
    table:  .word 1 0x20 loop           ; also .byte, .half, .zero N and .align N

`.entry LABEL` sets the entry point, `.chip NAME` the chip and `.descriptor SIZE` the descriptor layout that
the code expects. `EMPTY` is a packet with no slot, `PAD N` forces the long header with N spare bytes, and
`UNIT.RAW1` to `UNIT.RAW3` take a payload of that size class as a number. `.packet` gives one as bytes.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import PurePath

from blobkit._base.clang import ENTRY_POINT
from blobkit._base.errors import CompileError, InputError
from blobkit.formats.chips import DEFAULT_CHIP
from blobkit.formats.kernels.descriptor import DESCRIPTORS
from blobkit.formats.kernels.kernel import (
    MAX_TEXT_BYTES,
    TEXT_BASE,
    Function,
    Kernel,
    KernelNotes,
    SourceLine,
)
from blobkit.formats.shave.flow import DELAYED_BRANCHES, delay_bytes
from blobkit.formats.shave.forms import Operand, Reg, Slot, Unit
from blobkit.formats.shave.isa import MAX_PADDING, Packet, encode_nop, instruction_set

NAME = r"[A-Za-z_.$][\w.$]*"
_LABEL = re.compile(rf"\s*({NAME}):", re.ASCII)
_REGISTER = re.compile(r"([iv])(\d{1,2})(?:\.(\d{1,2}))?", re.ASCII | re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d{1,20}|0x[0-9a-f]{1,16}|0b[01]{1,64})", re.ASCII | re.IGNORECASE)
_HALF = re.compile(r"(lo|hi)\((.+)\)")
_ADDRESS = re.compile(rf"({NAME})([+-]\w+)?", re.ASCII)
# An operand that is neither a number nor a register.
_MAY_NAME_LABEL = re.compile(r"[^|\s][\s,]+(?![|\s,]|$|[+-]?\d|[iv]\d+(\.\d+)?([|\s,]|$))", re.ASCII)
_DATA_WIDTHS = {".byte": 1, ".half": 2, ".word": 4}


def assemble(text: str, name: str = "kernel.s", chip: str = DEFAULT_CHIP) -> Kernel:
    # No size depends on a label or a delay byte, so the first pass finds both.
    first = _Pass(name, chip, None, {}, {})
    first.read(text)
    final = _Pass(name, chip, first.labels, delay_bytes(first.packets), first.encoded)
    final.read(text)
    return final.kernel()


def is_label(name: str) -> bool:
    return bool(re.fullmatch(NAME, name, re.ASCII)) and not _REGISTER.fullmatch(name)


# By chip and text, the packets whose bytes do not depend on where they are. Most lines repeat.
_Encoded = dict[tuple[str, str], tuple[bytes, Packet]]


class _Pass:
    def __init__(
        self, name: str, chip: str, known: dict[str, int] | None, delays: dict[int, int], encoded: _Encoded
    ) -> None:
        self.encoded = encoded
        self.name = name
        self.known = known
        self.delays = delays
        self.isa = instruction_set(chip)
        self.out = bytearray()
        self.labels: dict[str, int] = {}
        self.packets: list[Packet] = []
        self.lines: list[SourceLine] = []
        self.functions: list[Function] = []
        self.open_function: str | None = None
        self.entry: int | None = None
        self.code_bytes: int | None = None
        self.descriptor_size: int | None = None

    def read(self, text: str) -> None:
        for number, line in enumerate(text.split("\n"), start=1):
            start = len(self.packets)
            try:
                self._statement(re.split(";|//", line, maxsplit=1)[0])
            except InputError as error:
                advice = error.advice or "The wiki's instruction set page gives the syntax."
                raise CompileError(error.cause, advice, file=f"{self.name}:{number}") from None
            if len(self.packets) > start:
                self.lines.append(SourceLine(self.packets[start].offset, self.name, number))
        self._end_function()

    def kernel(self) -> Kernel:
        entry = self.labels.get(ENTRY_POINT, 0) if self.entry is None else self.entry
        if not 0 <= entry < len(self.out):
            raise CompileError("there is no code at the entry point", "Add instructions.", file=self.name)
        notes = KernelNotes(
            name=PurePath(self.name).stem,
            toolchain="asm",
            chip=self.isa.chip,
            descriptor_size=self.descriptor_size,
            code_bytes=self.code_bytes or (self.packets[-1].end if self.packets else 0),
            functions=tuple(self.functions),
            lines=tuple(self.lines),
            from_listing=any(re.fullmatch(r"\.L[0-9a-f]{4,}", label) for label in self.labels),
        )
        return Kernel(bytes(self.out), TEXT_BASE + entry, notes)

    def _statement(self, line: str) -> None:
        while match := _LABEL.match(line):
            self._define(match[1])
            line = line[match.end() :]
        key = self.isa.chip, line.strip()
        if key in self.encoded and len(self.out) < MAX_TEXT_BYTES:
            raw, packet = self.encoded[key]
            self.packets.append(Packet(len(self.out), *packet[1:]))
            self.out += raw
            return
        words = line.replace(",", " ").split()
        if not words:
            return
        if words[0].startswith("."):
            self._directive(words[0].lower(), words[1:])
        elif words[0].upper() == "NOP":
            self._code(encode_nop(self._count(_only(words[1:] or ["1"]), 1, MAX_TEXT_BYTES)))
        else:
            self._packet([part.replace(",", " ").split() for part in line.split("||")])
            packet = self.packets[-1]
            if not packet.slot(Unit.BRU) and not _MAY_NAME_LABEL.search(line):
                self.encoded[key] = bytes(self.out[packet.offset :]), packet
        if len(self.out) > MAX_TEXT_BYTES:
            raise InputError(f"the kernel passes the limit of {MAX_TEXT_BYTES:,} bytes", "Make it smaller.")

    def _define(self, label: str) -> None:
        if label in self.labels or not is_label(label):
            raise InputError(f"the label {label} is already defined, or is not a valid name")
        self.labels[label] = len(self.out)

    def _directive(self, directive: str, words: list[str]) -> None:
        actions: dict[str, Callable[[], object]] = {
            ".function": lambda: self._begin_function(_only(words)),
            ".end": self._end_function,
            ".data": self._end_code,
            ".entry": lambda: setattr(self, "entry", self._value(_only(words)) - TEXT_BASE),
            ".chip": lambda: setattr(self, "isa", instruction_set(_only(words))),
            ".descriptor": lambda: self._set_descriptor(self._value(_only(words))),
            ".packet": lambda: self._code(bytes(self._count(word, 0, 0xFF) for word in words)),
            ".zero": lambda: self.out.extend(bytes(self._count(_only(words), 0, MAX_TEXT_BYTES))),
            ".align": lambda: self.out.extend(bytes(-len(self.out) % self._count(_only(words), 1, 1024))),
        }
        if directive in _DATA_WIDTHS:
            self._data(words, _DATA_WIDTHS[directive])
        elif directive in actions:
            actions[directive]()
        else:
            raise InputError(f"unknown directive {directive}")

    def _begin_function(self, name: str) -> None:
        self._end_function()
        self._define(name)
        self.open_function = name

    def _end_function(self) -> None:
        if self.open_function:
            start = self.labels[self.open_function]
            self.functions.append(Function(self.open_function, start, len(self.out) - start))
        self.open_function = None

    def _end_code(self) -> None:
        self._end_function()
        self.code_bytes = len(self.out)

    def _set_descriptor(self, size: int) -> None:
        if size not in DESCRIPTORS:
            raise InputError(f"descriptors have {' or '.join(map(hex, DESCRIPTORS))} bytes, not {size:#x}")
        self.descriptor_size = size

    def _data(self, words: list[str], width: int) -> None:
        limit = 1 << (8 * width)
        for word in words:
            value = self._value(word)
            if not -limit // 2 <= value < limit:
                raise InputError(f"{word} does not fit in {8 * width} bits")
            self.out += (value % limit).to_bytes(width, "little")

    def _code(self, encoded: bytes) -> None:
        at = 0
        while at < len(encoded):
            packet = self.isa.decode_packet(encoded, at)
            self.packets.append(packet._replace(offset=len(self.out) + at))
            at = packet.end
        self.out += encoded

    def _packet(self, parts: list[list[str]]) -> None:
        slots = []
        padding = None
        for words in parts:
            if not words:
                raise InputError("there is no operation beside ||")
            if words[0].upper() == "PAD":
                padding = self._count(_only(words[1:]), 0, MAX_PADDING)
            elif [word.upper() for word in words] != ["EMPTY"]:
                slots.append(self._slot(words[0].upper(), words[1:]))
        self._code(self.isa.encode_packet(slots, padding))

    def _slot(self, operation: str, words: list[str]) -> Slot:
        unit_name, _, name = operation.partition(".")
        if unit_name not in Unit.__members__:
            units = ", ".join(Unit.__members__)
            raise InputError(f"unknown operation {operation}", f"An operation starts with its unit: {units}.")
        unit = Unit[unit_name]
        if name in ("RAW1", "RAW2", "RAW3"):
            size_class = int(name[-1])
            largest = (1 << self.isa.slot_bits(unit, size_class)) - 1
            return Slot(unit, size_class, self._count(_only(words), 0, largest))
        operands = [self._operand(word) for word in words]
        if unit == Unit.BRU and name in DELAYED_BRANCHES and operands:
            if isinstance(operands[0], int) and _ADDRESS.fullmatch(words[0]):
                operands[0] = operands[0] - TEXT_BASE - len(self.out) if self.known is not None else 0
            if len(operands) == 1:
                operands.append(self.delays.get(len(self.out), 0))
        return self.isa.slot(unit, name, *operands)

    def _operand(self, word: str) -> Operand:
        if match := _REGISTER.fullmatch(word):
            return Reg(match[1].lower(), int(match[2]), None if match[3] is None else int(match[3]))
        return self._value(word)

    def _value(self, word: str) -> int:
        if match := _HALF.fullmatch(word):
            return self._plain_value(match[2]) >> (16 if match[1] == "hi" else 0) & 0xFFFF
        return self._plain_value(word)

    def _plain_value(self, word: str) -> int:
        match = _ADDRESS.fullmatch(word)
        if not match:
            return _number(word)
        if self.known is not None and match[1] not in self.known:
            raise InputError(f"undefined label {match[1]}")
        return TEXT_BASE + (self.known or {}).get(match[1], 0) + _number(match[2] or "0")

    def _count(self, word: str, lowest: int, highest: int) -> int:
        if not lowest <= (count := _number(word)) <= highest:
            raise InputError(f"{word} is outside {lowest}..{highest}")
        return count


def _only(words: list[str]) -> str:
    if len(words) != 1:
        raise InputError(f"expected one argument, found {len(words)}")
    return words[0]


def _number(word: str) -> int:
    if not _NUMBER.fullmatch(word):
        raise InputError(f"{word[:40]} is not a register, a number or a label")
    return int(word, 10 if word.lstrip("+-").isdigit() else 0)
