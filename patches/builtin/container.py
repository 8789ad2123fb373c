"""A blob under construction: its sections, and the symbols and relocations that tie them together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from blobkit.formats.container import elf
from blobkit.formats.container.elf import Section, Symbol
from blobkit.formats.container.metadata import Port
from blobkit.formats.container.relocation import RUNTIME_SYMBOLS
from blobkit.formats.layout import Buffer

_SECTION_NAMES = 1
_SYMBOL_NAMES = 2
_TABLE_ALIGNMENT = 8
_BUFFER_FLAGS = {"input": elf.SHF_USER_INPUT, "output": elf.SHF_USER_OUTPUT}


class Container:
    def __init__(self) -> None:
        self.sections = [
            Section(0, "", elf.SHT_NULL),
            Section(_SECTION_NAMES, ".strtab", elf.SHT_STRTAB, alignment=4),
            Section(_SYMBOL_NAMES, ".symstrtab", elf.SHT_STRTAB, alignment=4),
        ]
        self._symbols: dict[int, int] = {}  # by section
        self._relocations: dict[tuple[int, str], bytearray] = {}  # by target section and kind of symbol

    def add(self, like: Section, data: Buffer | None = None, name: str | None = None) -> int:
        """A new section with the type, flags and alignment of one that Intel's compiler wrote."""
        data = like.data if data is None else data
        size = like.size if like.type == elf.SHT_NOBITS else len(data)
        self.sections.append(
            replace(like, index=len(self.sections), name=name or like.name, data=data, size=size)
        )
        return len(self.sections) - 1

    def point_to_section(self, target: int, offset: int, kind: int, section: int, addend: int = 0) -> None:
        symbol = self._symbols.setdefault(section, len(self._symbols) + 1)
        self.relocate(target, offset, kind, "sections", symbol, addend)

    def relocate(
        self, target: int, offset: int, kind: int, symbols: str, symbol: int, addend: int = 0
    ) -> None:
        """`symbols` is "runtime", "input", "output" or "sections"."""
        entry = elf.RELOCATION.make(r_offset=offset, r_type=kind, r_sym=symbol, r_addend=addend)
        self._relocations.setdefault((target, symbols), bytearray()).extend(entry)

    def write(self, entry: int, inputs: Sequence[Port], outputs: Sequence[Port]) -> bytes:
        names = elf.StringTable()
        loaded = [Symbol(f"sym{self.sections[at].name}", elf.STT_NOTYPE, at, 0, 0) for at in self._symbols]
        symbols = {
            kind: [Symbol(port.name, elf.STT_NOTYPE, 0, 0, port.nbytes) for port in ports]
            for kind, ports in (("input", inputs), ("output", outputs))
        }
        symbols["sections"] = [*loaded, Symbol("MappedInference_entry", elf.STT_ENTRY, entry, 0, 0)]
        tables = {"runtime": RUNTIME_SYMBOLS}
        for kind, listed in symbols.items():
            table = self._table(
                f".symtab.{kind}", elf.SHT_SYMTAB, elf.ELF64.symbol.size, _BUFFER_FLAGS.get(kind, 0)
            )
            tables[kind] = self.add(
                replace(table, link=_SYMBOL_NAMES), elf.symbol_table(elf.ELF64, listed, names)
            )
        for (target, kind), entries in self._relocations.items():
            flags = elf.SHF_INFO_LINK | (elf.SHF_JIT | _BUFFER_FLAGS[kind] if kind in _BUFFER_FLAGS else 0)
            table = self._table(f".rlt{self.sections[target].name}", elf.SHT_RELA, elf.RELOCATION.size, flags)
            self.add(replace(table, link=tables[kind], info=target), entries)
        self.sections[_SYMBOL_NAMES] = replace(self.sections[_SYMBOL_NAMES], data=names.data)
        return bytes(elf.write_elf(elf.ELF64, self.sections, _SECTION_NAMES, e_type=elf.ET_REL))

    @staticmethod
    def _table(name: str, kind: int, entry_size: int, flags: int) -> Section:
        return Section(0, name, kind, flags=flags, alignment=_TABLE_ALIGNMENT, entry_size=entry_size)
