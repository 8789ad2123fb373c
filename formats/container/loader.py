"""Loading a blob as the driver does: give each section and buffer an address, then relocate."""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Sequence

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.formats.container import elf
from blobkit.formats.container.elf import Elf, Section
from blobkit.formats.container.relocation import R_32, R_64, R_64_LSHIFT, RELOCATION_TYPES, RUNTIME_SYMBOLS
from blobkit.formats.container.segments import Segment
from blobkit.formats.layout import Buffer, align

DDR_BASE = 0x80000000
_GUARD_BYTES = 0x10000  # unmapped, between segments, so that an overrun hits nothing
_LARGE_BYTES = 1 << 28
_BUFFER_KINDS = {
    elf.SHF_USER_INPUT: "input",
    elf.SHF_USER_OUTPUT: "output",
    elf.SHF_PROFILING_OUTPUT: "profiling output",
}
_APPLIERS = {
    kind: (cell.unpack_from, cell.pack_into, (1 << (8 * cell.size)) - 1, compute)
    for kind, (_, cell, compute) in RELOCATION_TYPES.items()
}
_U64_BYTES = RELOCATION_TYPES[R_64_LSHIFT].cell.size

SymbolValues = Sequence[tuple[int, int]]  # each symbol's value and size


class Image:
    """The relocated content of a blob. Only sections that are relocated get copied."""

    def __init__(self, file: Elf, runtime_symbols: SymbolValues = ()) -> None:
        self.file = file
        self.pointers: set[int] = set()  # the addresses that an R_VPU_32 wrote
        self._next_address = DDR_BASE
        self._symbols = {table.index: file.symbols(table) for table in file.of_type(elf.SHT_SYMTAB)}
        # Later relocations read what earlier ones wrote, and those of the user's buffers come last.
        tables = sorted(file.of_type(elf.SHT_RELA), key=lambda table: table.flags & elf.SHF_JIT)
        relocated = {table.info for table in tables}
        loaded = [s for s in file.sections if s.type in (elf.SHT_PROGBITS, elf.SHT_NOBITS)]
        # Small sections go first: some pointers have 32 bits, and weights may pass 2 GB.
        self.sections = {
            section.index: self._load(section, section.index in relocated)
            for section in sorted(loaded, key=lambda section: section.size > _LARGE_BYTES)
        }
        self._by_address = list(self.sections.values())
        self._starts = [segment.address for segment in self._by_address]
        self.buffers = {kind: self._bind(flag, kind) for flag, kind in _BUFFER_KINDS.items()}
        self._values = {RUNTIME_SYMBOLS: runtime_symbols}
        for table in tables:
            self._relocate(table)

    @property
    def segments(self) -> list[Segment]:
        return [*self.sections.values(), *(buffer for kind in self.buffers.values() for buffer in kind)]

    def entry(self) -> Segment:
        """The section that the loader hands to the firmware."""
        for symbols in self._symbols.values():
            for symbol in symbols:
                if symbol.type == elf.STT_ENTRY and symbol.section in self.sections:
                    return self.sections[symbol.section]
        raise DamagedError("no symbol marks the mapped inference")

    def stored_at(self, address: int, what: str) -> tuple[Segment, int, Buffer]:
        """The section with content at `address`: its segment, its index and its relocated bytes."""
        segment = self.find(address)
        if segment is None or segment.data is None or segment.section is None:
            raise DamagedError(f"{what} points outside the blob's sections ({address:#x})")
        return segment, segment.section, segment.data

    def find(self, address: int) -> Segment | None:
        """The loaded section that holds `address`."""
        index = bisect_right(self._starts, address) - 1
        segment = self._by_address[index] if index >= 0 else None
        return segment if segment and address < segment.address + segment.size else None

    def _place(self, size: int) -> int:
        address = self._next_address
        self._next_address = align(address + size, _GUARD_BYTES) + _GUARD_BYTES
        return address

    def _load(self, section: Section, relocated: bool) -> Segment:
        data: Buffer | None = None
        if section.type != elf.SHT_NOBITS:
            data = bytearray(section.data) if relocated else section.data
        return Segment(section.name, self._place(section.size), section.size, data, section.index)

    def _bind(self, flag: int, kind: str) -> tuple[Segment, ...]:
        table = next((t for t in self.file.of_type(elf.SHT_SYMTAB) if t.flags & flag), None)
        symbols = self._symbols[table.index][1:] if table else []
        return tuple(Segment(f"{kind} {k}", self._place(s.size), s.size) for k, s in enumerate(symbols))

    def _symbol_values(self, table: Section) -> SymbolValues:
        if table.flags & elf.SHF_JIT:
            kind = next((kind for flag, kind in _BUFFER_KINDS.items() if table.flags & flag), None)
            return [(0, 0), *((b.address, b.size) for b in self.buffers.get(kind or "", ()))]
        if table.link not in self._values:
            if table.link not in self._symbols:
                raise DamagedError(f"{table} has no symbol table")
            self._values[table.link] = [
                (s.value + (self.sections[s.section].address if s.section in self.sections else 0), s.size)
                for s in self._symbols[table.link]
            ]
        return self._values[table.link]

    def _relocate(self, table: Section) -> None:
        target = self.sections.get(table.info)
        if target is None or not isinstance(target.data, bytearray):
            raise DamagedError(f"{table} relocates section {table.info}, which has no content to load")
        data = target.data
        symbols = self._symbol_values(table)
        base = target.address
        last_word = len(data) - _U64_BYTES
        note_pointer = self.pointers.add
        write_32, write_64 = (RELOCATION_TYPES[kind].cell.pack_into for kind in (R_32, R_64))
        # The hottest loop in reading a blob, so the commonest cases do without the table of types.
        try:
            for offset, kind, symbol, addend in elf.RELOCATION.tuples(table.data):
                value, size = symbols[symbol]
                if kind == R_32:
                    write_32(data, offset, (value + addend) & 0xFFFFFFFF)
                    note_pointer(base + offset)
                elif kind == R_64:
                    write_64(data, offset, (value + addend) & 0xFFFFFFFFFFFFFFFF)
                elif kind != R_64_LSHIFT or value or offset > last_word:
                    read, write, mask, compute = _APPLIERS[kind]
                    write(data, offset, compute(read(data, offset)[0], value, addend, size) & mask)
        except (KeyError, IndexError, OverflowError, struct.error):
            number = list(elf.RELOCATION.tuples(table.data)).index((offset, kind, symbol, addend))
            if kind not in RELOCATION_TYPES:
                raise UnsupportedError(
                    f"relocation {number} of {table} has type {kind}, which blobkit does not know",
                    "The blob is damaged, or uses a feature such as dynamic strides.",
                ) from None
            raise DamagedError(
                f"relocation {number} of {table} (symbol {symbol}, offset {offset:#x}) lies outside "
                f"its symbol table or {target.name}"
            ) from None
