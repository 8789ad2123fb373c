"""MoviTools' assembly syntax. The listings here are our own, written as moviCompile writes its."""

from pathlib import Path

import numpy as np
import pytest

import blobkit
from blobkit import samples
from blobkit.cli import main
from blobkit.formats.shave.assembler import assemble
from blobkit.patches.movitools.assembly import assemble_any
from tests.evidence import ROOT

# The first output element is twice the first input element less a half, or 3 where that is negative.
LISTING = """/* A comment
 * of two lines; with a || in it */
.nowarn
\t.file\t"a // name"
.data .rodata
    .align 4
.Ithree:
    .int 0x40400000
.code      .text
.L.text:                                // Start of a function
    .align     16
\t.type\t.Itwice,@function
    .Itwice:
        BRU.JMP i30
            || SAU.MUL.f32 i18 i18 2.0
        NOP 6
.Lfunc_end0:
\t.size\t.Itwice, .Lfunc_end0-.Itwice
    .align     16
\t.type\tcontrolled_act,@function
    controlled_act:
        LSU0.LD.32 i1 i18
            || LSU1.LDO.32 i2 i18 40    // the output
            || CMU.CP.32 i3 i30
        LSU0.LDIH i30 .Itwice
            || LSU1.LDIL i30 .Itwice
        LSU0.LDIH i4 .Ithree
            || LSU1.LDIL i4 .Ithree
        NOP 6
        LSU0.LD.32 i18 i1
        LSU0.LD.32 i4 i4
        NOP 8
        BRU.SWP i30 // Function call
        NOP 6
        SAU.ADD.f32 i18 i18 -0.5
        NOP 2
        CMU.CMZ.f32 i18
        PEU.PCCX LT 63
            || CMU.CP.32 i18 i4
        BRU.JMP i3
            || LSU0.ST.32 i18 i2
        NOP 6
.Lfunc_end1:
\t.size\tcontrolled_act, .Lfunc_end1-controlled_act
.nowarnend
.end
this is past the end
"""


@pytest.mark.filterwarnings("ignore::blobkit.BlobkitWarning")
@pytest.mark.parametrize(("first", "expected"), [(4, 7.5), (-4, 3)])
def test_a_listing_is_assembled_and_patched_in(tmp_path, first, expected):
    (source := tmp_path / "k.s").write_bytes(b"\xef\xbb\xbf" + LISTING.replace("\n", "\r\n").encode())
    assert main(["asm", str(source), "--chip", "3720", "-o", str(tmp_path / "k.elf")]) == 0
    blob = blobkit.open(samples.ABS_F32)
    x = np.full(blob.inputs[0].shape, first, "f4")
    for kernel in (source, tmp_path / "k.elf"):
        (y,) = blob.patch(kernel).run(x, backend="emulator", allow_unwritten=True).values()
        assert y.flat[0] == expected


def test_functions_and_line_numbers_are_kept():
    kernel = assemble_any(LISTING, "k.s", "4000")
    assert [one.name for one in kernel.notes.functions] == [".Itwice", "controlled_act"]
    assert kernel.notes.lines[0].line == LISTING.split("\n").index("        BRU.JMP i30") + 1


@pytest.mark.parametrize(
    ("chip", "theirs", "ours"),
    [
        ("4000", "NOP", "EMPTY"),
        ("4000", "NOP 1", "NOP"),
        ("4000", "CMU.CPZV v3 0", "CMU.RAW1 0x8c01"),
        ("4000", "CMU.CP.128.i16.i32 v1.0 v2.0", "CMU.RAW3 0x9900455"),
        ("4000", "CMU.CP.64.i32.i16 v1.0 v2.0", "CMU.CV4.I32.I16.WRAP v1.0 v2.0"),
        ("4000", "CMU.CP.512.16.R v1 i2.0", "CMU.SPLAT.U16.U16 v1 i2.0"),
        ("4000", "PEU.PC1C NEQ", "PEU.PC1C 14"),
        ("4000", "PEU.PCCX NEQ 43", "PEU.PCCX 6 43"),
        ("4000", "PEU.PVV32 GTE", "PEU.PVV32 3"),
        ("3720", "PEU.PVV32 UO", "PEU.PVV32 0"),
        ("4000", "VAU.MUL.f16 v1, v2, -255.0", "VAU.MUL.F16 v1 v2 26"),
        ("4000", "CMU.CP.32.f32.i32s i1 i2", "CMU.CV1.F32.I32 i1 i2"),
        ("4000", "CMU.CP.32.f32.u32s i1 i2", "CMU.CV1.F32.U32 i1 i2"),
        ("4000", "CMU.CP.32.u8.u32 i5 i9.0", "CMU.CV1.U8.U32 i5 i9.0"),
        ("4000", "CMU.CP.512.u16.u32 v12 v13.0", "CMU.CV16.U16.U32 v12 v13.0"),
        ("5010", "CMU.CP.256.i32.i16 v1.1 v2", "CMU.CV16.I32.I16.WRAP v1.1 v2"),
        ("4000", "CMU.CP.512.32.R v15 i10", "CMU.SPLAT.U32.U32 v15 i10"),
        ("3720", "CMU.CP.128.32.r v15 i10", "CMU.SPLAT.U32.U32 v15 i10.0"),
        ("4000", "CMU.LUTR.u32 i10 i9 0x0", "CMU.LUT.U32 i10 i9 0"),
        ("4000", "LSU0.LD.32.i16.i32 i11 i1", "LSU0.LDC.I16.I32 i11 i1"),
        ("3720", "LSU0.LD.128.f16.f32 v1 i1", "LSU0.LDC.F16.F32 v1 i1"),
        ("3720", "LSU1.ST.64.f32.f16 v1 i1", "LSU1.STC.F16.F32 v1 i1"),
        ("3720", "LSU0.LDO.64 v3.1 i1 8", "LSU0.LDO.64.H v3 i1 8"),
        ("3720", "LSU0.LDO.16 i3.0 i1 2", "LSU0.LDO.16 i3 i1 2"),
        ("3720", "VAU.MACPZ.i32 v1 v2 V_ACC1", "VAU.MACPZ.I32 v1 v2 1"),
        ("3720", "LSU0.LDIH i1 0x12345678 || LSU1.LDIL i1 -2", "LSU0.LDIH i1 0x1234 || LSU1.LDIL i1 0xfffe"),
    ],
)
def test_each_spelling_is_the_same_operation(chip, theirs, ours):
    assert assemble_any(f".code .text\n{theirs}", "k.s", chip).text == assemble(ours, chip=chip).text


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("CMU.VSIGNF.f32 v1 v2", "no encoding of CMU.VSIGNF.f32 v1 v2 on NPU4000"),
        ("CMU.CPZV v1 3", "CMU.CPZV cannot take v1 3"),  # where its count goes is not known
        ("LSU0.LD.128.f16.f32 v1 i1", "no encoding"),  # ours fills the whole register
        ("CMU.CP.32.f32.i32 i1 i2", "no encoding"),  # ours saturates
        ("SAU.ADD.f32 i1 i1 4.0", "not a float that an operation can hold"),
        ("|| IAU.ADD i1 i1 1", "continues no packet"),
        ("IAU.ADD i1 i1 1 ||", "no operation beside"),
        (".fill 4, 1, 0", "directive .fill"),
        ("BRU.BRA .Lnowhere", "undefined label"),
        ("LSU0.LDIL i1 sinf", "undefined label sinf"),
    ],
)
def test_what_cannot_be_assembled_names_its_line(line, complaint):
    with pytest.raises(blobkit.CompileError, match=rf"k\.s:3: .*{complaint}"):
        assemble_any(f"/*\n*/.code .text\n{line}\nNOP", "k.s", "4000")


def test_the_chip_must_be_given_and_an_unseen_order_is_warned_of():
    with pytest.raises(blobkit.InputError, match="do not name their chip"):
        assemble_any(LISTING, "k.s", None)
    with pytest.warns(blobkit.BlobkitWarning, match="operands of CMU.CLAMPAB.f32"):
        assemble_any(".code .text\nCMU.CLAMPAB.f32 i1 i2 i3", "k.s", "3720")


def test_blobkits_own_syntax_is_left_alone():
    text = blobkit.open(Path(ROOT, "tests/data/abs_f16_narrow.blob")).disassemble() + "; .code ||\n"
    assert assemble_any(text, "k.s", None) == assemble(text, "k.s")
