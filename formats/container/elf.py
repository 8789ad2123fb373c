"""The ELF container, 64-bit for blobs and 32-bit for kernels. Names follow the System V ABI."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import construct as c

from blobkit._base.errors import DamagedError, UnknownFormatError, UnsupportedError
from blobkit.formats.layout import Buffer, Record, align, c_string, span

MAGIC = b"\x7fELF"
CLASS_32 = 1
CLASS_64 = 2
LITTLE_ENDIAN = 1
ET_REL = 1
ET_EXEC = 2
SHT_NULL = 0
SHT_PROGBITS = 1
SHT_SYMTAB = 2
SHT_STRTAB = 3
SHT_RELA = 4
SHT_NOTE = 7
SHT_NOBITS = 8
SHT_REL = 9
SHF_WRITE = 0x1
SHF_ALLOC = 0x2
SHF_EXECINSTR = 0x4
SHF_INFO_LINK = 0x40
SHN_UNDEF = 0
STT_NOTYPE = 0
STT_FUNC = 2
STT_SECTION = 3
STB_GLOBAL = 1
PT_LOAD = 1
PF_RWX = 7

# Intel's additions: vpu_extensions.hpp in openvinotoolkit/npu_plugin_elf.
SHT_METADATA, SHT_PROFILING, SHT_CMX_METADATA, SHT_CMX_WORKSPACE = range(0x8AAAAAAA, 0x8AAAAAAE)
SHT_PERF_METRICS, SHT_PLATFORM_INFO, SHT_COMPILER_HASH = range(0x8AAAAAAE, 0x8AAAAAB1)
SHT_COMPATIBILITY = 0x8AAAAAB2
SHF_JIT = 0x100000
SHF_USER_INPUT = 0x200000
SHF_USER_OUTPUT = 0x400000
SHF_PROFILING_OUTPUT = 0x800000
STT_ENTRY = 10

MAX_SECTIONS = 20_000
MAX_ALIGNMENT = 1 << 16
_MAX_NAME_BYTES = 1024
_WITHOUT_FILE_BYTES = (SHT_NULL, SHT_NOBITS, SHT_CMX_METADATA, SHT_CMX_WORKSPACE)

_IDENT = (
    "ei_magic" / c.Bytes(4),
    "ei_class" / c.Int8ul,
    "ei_data" / c.Int8ul,
    "ei_version" / c.Int8ul,
    "ei_rest" / c.Bytes(9),
)
IDENT = Record("ELF identification", 16, *_IDENT)


def _header(size: int, address: Any) -> Record:
    return Record(
        "ELF header",
        size,
        *_IDENT,
        "e_type" / c.Int16ul,
        "e_machine" / c.Int16ul,
        "e_version" / c.Int32ul,
        "e_entry" / address,
        "e_phoff" / address,
        "e_shoff" / address,
        "e_flags" / c.Int32ul,
        "e_ehsize" / c.Int16ul,
        "e_phentsize" / c.Int16ul,
        "e_phnum" / c.Int16ul,
        "e_shentsize" / c.Int16ul,
        "e_shnum" / c.Int16ul,
        "e_shstrndx" / c.Int16ul,
    )


def _section_header(size: int, word: Any) -> Record:
    return Record(
        "section header",
        size,
        "sh_name" / c.Int32ul,
        "sh_type" / c.Int32ul,
        "sh_flags" / word,
        "sh_addr" / word,
        "sh_offset" / word,
        "sh_size" / word,
        "sh_link" / c.Int32ul,
        "sh_info" / c.Int32ul,
        "sh_addralign" / word,
        "sh_entsize" / word,
    )


_SYMBOL_KIND = ("st_info" / c.Int8ul, "st_other" / c.Int8ul, "st_shndx" / c.Int16ul)


class Layouts(NamedTuple):
    header: Record
    section: Record
    symbol: Record


ELF32 = Layouts(
    _header(52, c.Int32ul),
    _section_header(40, c.Int32ul),
    Record("symbol", 16, "st_name" / c.Int32ul, "st_value" / c.Int32ul, "st_size" / c.Int32ul, *_SYMBOL_KIND),
)
ELF64 = Layouts(
    _header(64, c.Int64ul),
    _section_header(64, c.Int64ul),
    Record("symbol", 24, "st_name" / c.Int32ul, *_SYMBOL_KIND, "st_value" / c.Int64ul, "st_size" / c.Int64ul),
)
RELOCATION = Record(
    "relocation",
    24,
    "r_offset" / c.Int64ul,
    "r_type" / c.Int32ul,
    "r_sym" / c.Int32ul,
    "r_addend" / c.Int64sl,
)
PROGRAM_HEADER_32 = Record(
    "program header",
    32,
    *(f"p_{name}" / c.Int32ul for name in "type offset vaddr paddr filesz memsz flags align".split()),  # noqa: SIM905
)


@dataclass(frozen=True, eq=False)
class Section:
    """Names repeat in blobs, so a section is known by its index."""

    index: int
    name: str
    type: int
    data: Buffer = b""
    size: int = 0  # equals len(data), unless the type has no bytes in the file
    flags: int = 0
    address: int = 0
    offset: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0

    def __str__(self) -> str:
        return f"section {self.index} ({self.name})"


class Symbol(NamedTuple):
    name: str
    type: int
    section: int
    value: int
    size: int
    binding: int = 0


def elf_class(raw: Buffer) -> int | None:
    """CLASS_32 or CLASS_64 for a little-endian ELF, otherwise None."""
    if len(raw) < IDENT.size or raw[: len(MAGIC)] != MAGIC:
        return None
    ident = IDENT.at(raw)
    return (
        ident.ei_class if ident.ei_class in (CLASS_32, CLASS_64) and ident.ei_data == LITTLE_ENDIAN else None
    )


class Elf:
    """An ELF file over its bytes. Nothing is copied."""

    def __init__(self, raw: Buffer) -> None:
        word_class = elf_class(raw)
        if word_class is None:
            raise UnknownFormatError(
                "this is not a little-endian ELF file", "Check that it is the right file."
            )
        self.raw = memoryview(raw)
        self.layouts = ELF64 if word_class == CLASS_64 else ELF32
        self.header = self.layouts.header.at(self.raw)
        self.sections = self._read_sections()

    def _read_sections(self) -> tuple[Section, ...]:
        header = self.header
        layout = self.layouts.section
        if header.e_shnum > MAX_SECTIONS:
            raise UnsupportedError(
                f"it has {header.e_shnum:,} sections and the limit is {MAX_SECTIONS:,}",
                "Check that the file is intact.",
            )
        if header.e_shentsize != layout.size or header.e_shstrndx >= header.e_shnum:
            raise DamagedError("the ELF header does not describe a section table")
        rows = layout.rows(self.raw, header.e_shnum, header.e_shoff)
        table = rows[header.e_shstrndx]
        names = span(self.raw, table.sh_offset, table.sh_size, "the table of section names")
        sections = []
        for index, row in enumerate(rows):
            name = _name(names, row.sh_name)
            kind = row.sh_type
            offset = row.sh_offset
            size = row.sh_size
            stored = size and kind not in _WITHOUT_FILE_BYTES
            data = span(self.raw, offset, size, f"section {index} ({name})") if stored else memoryview(b"")
            links = row.sh_link, row.sh_info, row.sh_addralign, row.sh_entsize
            sections.append(Section(index, name, kind, data, size, row.sh_flags, row.sh_addr, offset, *links))
        if sum(len(section.data) for section in sections) > 2 * len(self.raw):
            raise DamagedError("its sections overlap many times over")
        return tuple(sections)

    @property
    def table_span(self) -> range:
        start = self.header.e_shoff
        return range(start, start + len(self.sections) * self.layouts.section.size)

    @property
    def end(self) -> int:
        """Where the ELF's own bytes stop. Padding or a wrapper may follow."""
        return max([self.table_span.stop, *(s.offset + len(s.data) for s in self.sections if len(s.data))])

    def section(self, index: int, what: str) -> Section:
        if not 0 < index < len(self.sections):
            raise DamagedError(f"{what} refers to section {index}, which does not exist")
        return self.sections[index]

    def of_type(self, kind: int) -> Iterator[Section]:
        return (section for section in self.sections if section.type == kind)

    def symbols(self, table: Section) -> list[Symbol]:
        names = self.section(table.link, str(table)).data
        return [
            Symbol(_name(names, s.st_name), s.st_info & 15, s.st_shndx, s.st_value, s.st_size, s.st_info >> 4)
            for s in self.layouts.symbol.rows(table.data)
        ]

    def with_contents(self, contents: Mapping[int, Buffer]) -> list[Buffer]:
        """The file in pieces, with new contents for some sections.

        A resized section moves to the end, where it reuses the room of earlier moves. No other byte moves.
        """
        resized = {i for i, data in contents.items() if len(data) != len(self.sections[i].data)}
        fixed = [s for s in self.sections if len(s.data) and s.index not in resized]
        # Small sections behind a resized one move too, so that repeated edits leave no holes.
        first_hole = min((self.sections[i].offset for i in resized if self._was_moved(i)), default=self.end)
        moved = resized | {s.index for s in fixed if s.offset > first_hole}
        end = max([self.table_span.stop, *(s.offset + s.size for s in fixed if s.index not in moved)])
        table = bytearray(self.raw[self.table_span.start : self.table_span.stop])
        pieces: dict[int, Buffer] = {self.table_span.start: table}
        pieces |= {self.sections[i].offset: d for i, d in contents.items() if i not in moved and len(d)}
        tail: list[Buffer] = []
        position = end
        for index in sorted(moved):
            data = contents.get(index, self.sections[index].data)
            start = align(position, min(self.sections[index].alignment, MAX_ALIGNMENT))
            tail += [bytes(start - position), data]
            position = start + len(data)
            at = index * self.layouts.section.size
            self.layouts.section.update(table, at, sh_offset=start, sh_size=len(data))
        return [*_overlaid(self.raw[:end], pieces), *tail]

    def _was_moved(self, index: int) -> bool:
        """Linkers store sections in index order, so one that lies behind the last section was moved."""
        last = next(s for s in reversed(self.sections) if len(s.data))
        return self.sections[index].offset >= last.offset


def _name(table: Buffer, offset: int) -> str:
    return c_string(table[offset : offset + _MAX_NAME_BYTES])


def _overlaid(raw: memoryview, pieces: Mapping[int, Buffer]) -> Iterator[Buffer]:
    position = 0
    for offset, piece in sorted(pieces.items()):
        if offset < position:
            raise DamagedError(f"sections overlap at offset {offset:#x}")
        yield raw[position:offset]
        yield piece
        position = offset + len(piece)
    yield raw[position:]


class StringTable:
    def __init__(self) -> None:
        self.data = bytearray(1)

    def add(self, name: str) -> int:
        if not name:
            return 0
        offset = len(self.data)
        self.data += name.encode(errors="backslashreplace") + b"\0"
        return offset


def symbol_table(layouts: Layouts, symbols: Sequence[Symbol], names: StringTable) -> bytes:
    """A symbol table's bytes, with the null symbol put first."""
    return layouts.symbol.make() + b"".join(
        layouts.symbol.make(
            st_name=names.add(symbol.name),
            st_info=symbol.binding << 4 | symbol.type,
            st_shndx=symbol.section,
            st_value=symbol.value,
            st_size=symbol.size,
        )
        for symbol in symbols
    )


def write_elf(
    layouts: Layouts, sections: Sequence[Section], names_index: int, *, reserve: int = 0, **header: int
) -> bytearray:
    """A new file: the header, `reserve` free bytes, the section table, then the sections in order.

    `sections` starts with the null one. The one at `names_index` receives the section names.
    """
    names = StringTable()
    name_offsets = [names.add(section.name) for section in sections]
    table_offset = layouts.header.size + reserve
    out = bytearray(table_offset + len(sections) * layouts.section.size)
    for section, name_offset in zip(sections[1:], name_offsets[1:], strict=True):
        data = names.data if section.index == names_index else section.data
        offset = align(len(out), section.alignment) if len(data) else 0
        out += bytes(max(offset - len(out), 0))
        out += data
        layouts.section.update(
            out,
            table_offset + section.index * layouts.section.size,
            sh_name=name_offset,
            sh_type=section.type,
            sh_flags=section.flags,
            sh_addr=section.address,
            sh_offset=offset,
            sh_size=len(data) or section.size,
            sh_link=section.link,
            sh_info=section.info,
            sh_addralign=section.alignment,
            sh_entsize=section.entry_size,
        )
    layouts.header.update(
        out,
        0,
        ei_magic=MAGIC,
        ei_class=CLASS_64 if layouts is ELF64 else CLASS_32,
        ei_data=LITTLE_ENDIAN,
        e_shoff=table_offset,
        e_ehsize=layouts.header.size,
        e_shentsize=layouts.section.size,
        e_shnum=len(sections),
        e_shstrndx=names_index,
        **header,
    )
    return out
