"""The assembler, the disassembler and kernel ELFs."""

import io
from dataclasses import replace

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

import blobkit
from blobkit.formats.container import elf
from blobkit.formats.kernels.kernel import TEXT_BASE, Kernel, KernelNotes
from blobkit.formats.kernels.kernel_elf import read_kernel_elf, write_kernel_elf
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.listing import disassemble
from tests.data import BLOBS

LOOP = """
.function helper
        BRU.JMP i30
        NOP 6
.function controlled_act
loop:   LSU0.LDIH i9 hi(table) || LSU1.LDIL i9 lo(table)   // a comment
        BRU.BRA loop || PEU.PC1C 4
        iau.add i1, i2, 3
        NOP 5
.data
        .align 4
table:  .word 1 loop
"""
SHARES = 4


@pytest.mark.parametrize("share", range(SHARES))
def test_intels_kernels_reassemble_to_the_same_bytes(sampled_kernels, share):
    for name, image in list(sampled_kernels.items())[share::SHARES]:
        kernel = read_kernel_elf(image)
        listing = disassemble(kernel, "3720")
        again = assemble(listing)
        assert (again.text, again.entry) == (kernel.text, kernel.entry), name
        assert ".RAW" not in listing
        assert ".packet" not in listing
        # Code must be listed as code: every function lies before the data.
        assert max(f.offset + f.size for f in kernel.notes.functions) <= again.notes.code_bytes, name


def test_a_kernel_in_a_blob_reassembles():
    blob = blobkit.open(BLOBS["exp_f16"])
    listing = blob.disassemble()
    assert "VAU.EXP" in listing
    assert assemble(listing).text == read_kernel_elf(blob.kernel_elf()).text


def test_a_known_packet():
    assert assemble("LSU0.LDIH i9 0x1d00 || LSU1.LDIL i9 0x1450").text == bytes.fromhex("a94b001d4a5014")


def test_labels_functions_and_delay_bytes():
    kernel = assemble(LOOP)
    helper, entry = kernel.notes.functions
    assert (helper.name, entry.name, kernel.entry) == ("helper", "controlled_act", TEXT_BASE + helper.size)
    assert kernel.text[-4:] == kernel.entry.to_bytes(4, "little")
    delay = len(assemble("IAU.ADD i1 i2 3\nNOP 5").text)
    assert assemble(LOOP.replace("BRA loop", f"BRA -7 {delay}")).text == kernel.text
    assert "BRU.BRA controlled_act || PEU.PC1C 4" in disassemble(kernel)


@settings(max_examples=150)
@given(st.binary(min_size=1, max_size=120), st.booleans())
def test_any_bytes_round_trip(text, is_code):
    kernel = Kernel(text, notes=KernelNotes(chip="3720", code_bytes=len(text) if is_code else None))
    assert assemble(disassemble(kernel)).text == text


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("IAU.FROB i1", "unknown operation IAU.FROB"),
        ("ADD i1 i2 i3", "starts with its unit"),
        ("IAU.ADD i1 i2 999", "Its forms"),
        ("IAU.ADD i32 i2 1", "cannot take"),
        ("IAU.ADD i1 i2 3 || IAU.ADD i4 i5 6", "one unit twice"),
        ("BRU.BRA nowhere", "undefined label nowhere"),
        ("a: a: NOP 1", "already defined"),
        (".byte 256", "does not fit"),
        (".zero 99999999", "outside"),
        (".frob", "unknown directive"),
        ("NOP 1x", "not a register, a number or a label"),
    ],
)
def test_errors_name_the_line(line, complaint):
    with pytest.raises(blobkit.CompileError, match=f"(?s)k.s:2: .*{complaint}"):
        assemble(f"NOP 1\n{line}", "k.s")


def test_pyelftools_accepts_our_elf():
    kernel = assemble(LOOP)
    image = write_kernel_elf(kernel)
    assert read_kernel_elf(image) == kernel
    file = ELFFile(io.BytesIO(image))
    assert (file.elfclass, file["e_type"], file["e_machine"]) == (32, "ET_EXEC", "EM_SPARC")
    assert (file.get_segment(0)["p_vaddr"], file.get_segment(0).data()) == (TEXT_BASE, kernel.text)
    assert file.get_section_by_name(".arg.data")["sh_addr"] == 0x1E000000
    (symbol,) = file.get_section_by_name(".symtab").get_symbol_by_name("controlled_act")
    assert file["e_entry"] == symbol["st_value"] == kernel.entry


def test_an_elf_with_mutable_data_is_refused():
    image = bytearray(write_kernel_elf(assemble(LOOP)))
    at = elf.Elf(bytes(image)).table_span.start + elf.ELF32.section.size
    elf.ELF32.section.update(image, at, sh_size=4)
    with pytest.raises(blobkit.UnsupportedError, match=r"outside \.text, in \.arg\.data"):
        read_kernel_elf(image)


def test_an_elf_that_enters_outside_its_code_is_refused():
    with pytest.raises(blobkit.DamagedError, match="entry point"):
        read_kernel_elf(write_kernel_elf(replace(assemble(LOOP), entry=TEXT_BASE + 4096)))
