"""Kernels as files: the 32-bit executable ELF that MoviTools links."""

from __future__ import annotations

from dataclasses import replace

from blobkit._base.errors import DamagedError, UnknownFormatError, UnsupportedError
from blobkit.formats.container import elf
from blobkit.formats.container.elf import Elf, Section, Symbol
from blobkit.formats.kernels.kernel import (
    DATA_BASE,
    MAX_TEXT_BYTES,
    TEXT_BASE,
    Function,
    Kernel,
    KernelNotes,
    read_notes,
)
from blobkit.formats.layout import Buffer

EM_SPARC = 2  # what MoviTools writes for SHAVE code, whatever the chip
NOTES_SECTION = ".blobkit.notes"
_TEXT_ALIGNMENT = 16
_RELINK = f"Link it as one executable with all code and constants in .text at {TEXT_BASE:#x}."


def is_kernel_elf(raw: Buffer) -> bool:
    header = elf.ELF32.header
    return (
        elf.elf_class(raw) == elf.CLASS_32
        and len(raw) >= header.size
        and header.at(raw).e_machine == EM_SPARC
    )


def read_kernel_elf(raw: Buffer) -> Kernel:
    """The kernel in a linked ELF. Anything that a blob could not carry is refused."""
    if not is_kernel_elf(raw):
        raise UnknownFormatError(
            "this is not a SHAVE kernel ELF", "Build one with `blobkit cc` or MoviTools."
        )
    file = Elf(raw)
    if file.header.e_type != elf.ET_EXEC or any(s.type in (elf.SHT_RELA, elf.SHT_REL) for s in file.sections):
        raise UnsupportedError("the kernel is not linked: it still has relocations", _RELINK)
    text = _text_section(file)
    entry = file.header.e_entry
    if not TEXT_BASE <= entry < TEXT_BASE + text.size:
        raise DamagedError(f"the entry point {entry:#x} lies outside .text", _RELINK)
    symbols = [symbol for table in file.of_type(elf.SHT_SYMTAB) for symbol in file.symbols(table)]
    if undefined := [s.name for s in symbols if s.name and s.section == elf.SHN_UNDEF]:
        raise UnsupportedError(f"undefined symbols: {', '.join(undefined[:8])}", _RELINK)
    stored = next((read_notes(s.data) for s in file.sections if s.name == NOTES_SECTION), None)
    functions = sorted(
        (
            Function(s.name, s.value - TEXT_BASE, s.size)
            for s in symbols
            if s.type == elf.STT_FUNC and TEXT_BASE <= s.value < TEXT_BASE + text.size
        ),
        key=lambda function: function.offset,
    )
    notes = stored[0] if stored else KernelNotes()
    return Kernel(bytes(text.data), entry, replace(notes, functions=notes.functions or tuple(functions)))


def _text_section(file: Elf) -> Section:
    loaded = [section for section in file.sections if section.flags & elf.SHF_ALLOC and section.size]
    text = next((s for s in loaded if s.address == TEXT_BASE and s.type == elf.SHT_PROGBITS), None)
    if text is None:
        raise UnsupportedError(f"the kernel has no code at {TEXT_BASE:#x}", _RELINK)
    if others := [section.name for section in loaded if section is not text]:
        raise UnsupportedError(
            f"the kernel keeps data outside .text, in {', '.join(others)}",
            "Only .text is installed. Make its globals `const`, or local.",
        )
    if text.size > MAX_TEXT_BYTES:
        raise UnsupportedError(
            f"the kernel has {text.size:,} bytes and the limit is {MAX_TEXT_BYTES:,}", "Make it smaller."
        )
    return text


def write_kernel_elf(kernel: Kernel) -> bytes:
    text_index = 2
    symbol_names_index = 5
    section_names_index = 6
    names = elf.StringTable()
    symbols = [
        Symbol(f.name, elf.STT_FUNC, text_index, TEXT_BASE + f.offset, f.size, elf.STB_GLOBAL)
        for f in kernel.notes.functions
    ]
    symbol_table = elf.symbol_table(elf.ELF32, symbols, names)
    sections = [
        Section(0, "", elf.SHT_NULL),
        Section(1, ".arg.data", elf.SHT_PROGBITS, flags=elf.SHF_ALLOC, address=DATA_BASE, alignment=1),
        Section(
            text_index,
            ".text",
            elf.SHT_PROGBITS,
            kernel.text,
            flags=elf.SHF_WRITE | elf.SHF_ALLOC | elf.SHF_EXECINSTR,
            address=TEXT_BASE,
            alignment=_TEXT_ALIGNMENT,
        ),
        Section(3, NOTES_SECTION, elf.SHT_PROGBITS, kernel.notes.to_bytes(), alignment=1),
        Section(
            4,
            ".symtab",
            elf.SHT_SYMTAB,
            symbol_table,
            link=symbol_names_index,
            info=1,
            alignment=4,
            entry_size=elf.ELF32.symbol.size,
        ),
        Section(symbol_names_index, ".strtab", elf.SHT_STRTAB, names.data, alignment=1),
        Section(section_names_index, ".shstrtab", elf.SHT_STRTAB, alignment=1),
    ]
    out = elf.write_elf(
        elf.ELF32,
        sections,
        section_names_index,
        reserve=elf.PROGRAM_HEADER_32.size,
        ei_version=1,
        e_type=elf.ET_EXEC,
        e_machine=EM_SPARC,
        e_version=1,
        e_entry=kernel.entry,
        e_phoff=elf.ELF32.header.size,
        e_phentsize=elf.PROGRAM_HEADER_32.size,
        e_phnum=1,
    )
    elf.PROGRAM_HEADER_32.update(
        out,
        elf.ELF32.header.size,
        p_type=elf.PT_LOAD,
        p_offset=Elf(bytes(out)).sections[text_index].offset,
        p_vaddr=TEXT_BASE,
        p_paddr=TEXT_BASE,
        p_filesz=len(kernel.text),
        p_memsz=len(kernel.text),
        p_flags=elf.PF_RWX,
        p_align=_TEXT_ALIGNMENT,
    )
    return bytes(out)
