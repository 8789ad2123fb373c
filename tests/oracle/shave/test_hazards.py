"""Each rule, as the core and the static checker apply it."""

import re
from dataclasses import replace

import numpy as np
import pytest

from blobkit._base.errors import KernelFault
from blobkit.formats.chips import CORES
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.hazards import check_hazards
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from tests.formats.shave.survey import LATER_CHIPS, kernels_of
from tests.oracle.shave.support import POINTERS, RETURN, run_text

# Each case: code that breaks a rule, words of the message, and a replacement that mends it.
CASES = [
    ("LSU0.LDO.32 i3 i28 0; NOP 5; LSU0.CP.32 i4 i1", "through LSU0", ("LSU0.CP", "CMU.CP")),
    ("LSU0.LDO.32 i3 i28 0; NOP 5; LSU0.CP.32 i4 i1", "through LSU0", ("NOP 5", "NOP 6")),
    ("LSU0.LDO.32 i3 i28 0; NOP 5; LSU0.CP.32 i4 i1", "through LSU0", ("CP.32 i4 i1", "CP.128 v4 v1")),
    ("LSU0.LDO.64 i2 i28 0 || LSU1.LDO.32 i4 i28 0", "through LSU1", ("LDO.64", "LDO.32")),
    ("LSU0.STO.32 i2 i29 0 || LSU1.STO.64 i4 i29 8", "64-bit store", ("STO.64 i4", "STO.64.L v4")),
    ("IAU.MUL i0 i1 i2; IAU.ADD i3 i1 i2", "two IAU results", (";", "; NOP 1;")),
    ("SAU.MUL.F32 i0 i1 i2; SAU.ADD.I32 i3 i1 i2", "two SAU results", ("ADD.I32", "ADD.F32")),
    ("VAU.ADD.F16 v0 v1 v2; NOP 1; VAU.NOT v3 v1", "two VAU results", ("NOP 1", "NOP 2")),
    ("CMU.CV4.F32.I32 v0 v1; CMU.CP.128 v2 v1", "two CMU results", ("CMU.CP", "LSU0.CP")),
    ("LSU1.LDI.128 v0 i28; NOP 6; LSU1.CP.128 v1 v2", "two LSU1 results", ("NOP 6", "NOP 7")),
    ("LSU0.ST.128 v0 i29; LSU0.LD.32 i0 i28", "128-bit access", ("LSU0.LD", "LSU1.LD")),
    ("CMU.CMII.U32 i0 i1 || LSU1.LDO.32 i3 i28 0", "CMII needs", ("LSU1", "LSU0")),
    ("CMU.CMII.U32 i0 i1 || LSU1.STO.32 i3 i29 0", "CMII needs", ("CMII.U32 i0 i1", "CMZ.I32 i0")),
    ("CMU.ALIGNVEC v0 v1 v2 4 || SAU.SUMX.F32 i0 v3", "SUMX needs", ("||", ";")),
    ("CMU.MAX.F16 v0 v1 v2 || SAU.SUMX.F32 i0 v3", "SUMX needs", ("||", ";")),
    ("VAU.OR v0 v1 v2 || SAU.ADD.F32 i0 i1 i2", "share one datapath", ("ADD.F32", "DIV.F32")),
    ("VAU.ACCPZ.F32 v0 0; VAU.ACCP.F32 v1 0", "accumulator 0", ("v1 0", "v1 1")),
    ("VAU.ACCPZ.F32 v0 1; VAU.ACCP.F32 v1 1", "accumulator 1", ("F32", "I32")),
    ("CMU.MIN.F32 v0 v1 v2; CMU.CMZ.I32 i0", "flags of this compare", (";", "; NOP 1;")),
    (
        "CMU.CMZ.I32 i0; CMU.MAX.F16 v0 v1 v2; NOP 3; IAU.NOT i0 i0 || PEU.PC1C 1",
        "rewritten the flags",
        ("NOP 3;", ""),
    ),
    (
        "SAU.DIV.F32 i0 i1 i2 || BRU.BRA on; NOP 6; NOP 9; on: NOP 4; SAU.OR i3 i1 i1",
        "two SAU results",
        ("NOP 4", "NOP 3"),
    ),
    ("LSU0.LDIL i1 2; VAU.ACCP.F16 v1 0 || BRU.RPI i1 0", "accumulator 0", ("F16", "I32")),
    (
        "LSU0.LDIL i8 lo(e) || LSU1.LDIH i8 hi(e); LSU0.LDIL i1 2;"
        "IAU.NOT i0 i0 || BRU.RPL i8 i1 0; e: NOP 1; NOP 5; IAU.MUL i2 i2 i2",
        "two IAU results",
        ("IAU.MUL", "IAU.ADD"),
    ),
]


def whole(body):
    return POINTERS + body.replace(";", "\n") + "\nNOP 16\n" + RETURN


@pytest.mark.parametrize(("body", "words", "mend"), CASES)
def test_both_find_a_hazard_in_the_same_place(body, words, mend):
    (hazard,) = check_hazards(assemble(whole(body)))
    assert words in hazard.message
    with pytest.raises(KernelFault, match=f"hazard: .*{words}.*at offset {hazard.offset:#x} "):
        run_text(whole(body))

    mended = whole(body.replace(*mend))
    assert check_hazards(assemble(mended)) == []
    run_text(mended)


def test_only_the_checker_sees_a_path_that_does_not_run():
    text = whole("CMU.CMZ.I32 i19; IAU.MUL i0 i1 i2 || PEU.PC1C 1; IAU.ADD i3 i1 i2")
    run_text(text)
    assert len(check_hazards(assemble(text))) == 1


@pytest.mark.parametrize(
    ("before_call", "before_return"), [("IAU.MUL i0 i0 i0", "NOP 1"), ("NOP 1", "IAU.MUL i0 i0 i0")]
)
def test_the_checker_follows_calls_and_returns(before_call, before_return):
    text = f""".function controlled_act
        LSU0.LDIL i8 lo(callee) || LSU1.LDIH i8 hi(callee)
        BRU.SWP i8
        NOP 5
        {before_call}
        IAU.NOT i1 i1
        {RETURN}
        .function callee
        IAU.NOT i1 i1 || BRU.JMP i8
        NOP 5
        {before_return}"""
    (hazard,) = check_hazards(assemble(text))
    with pytest.raises(KernelFault, match=f"two IAU results.*at offset {hazard.offset:#x} "):
        run_text(text)


def test_the_checker_follows_jump_tables():
    text = f""".function controlled_act
        BRU.JMP i8
        NOP 5
        IAU.MUL i0 i0 i0
        NOP 1
        case: IAU.NOT i1 i1
        {RETURN}
        .data
        .align 4
        .word case"""
    assert len(check_hazards(assemble(text))) == 1
    assert check_hazards(assemble(text.replace(".word case", ".word 0"))) == []


def test_the_distance_from_compare_to_branch_is_checked_on_request():
    kernel = assemble(whole("CMU.CMZ.I32 i0; NOP 3; BRU.BRA out || PEU.PC1C 1; NOP 6; out:"))
    assert check_hazards(kernel) == check_hazards(kernel, flag_reach=4) == []
    assert "more than 3 cycles after its compare" in check_hazards(kernel, flag_reach=3)[0].message


# These break a rule on a path across branches, which in most cases needs a condition both true and false.
ACROSS_BRANCHES = r"attention|(flash_)?sdpa|softmax|pad$|topk"


def run_on(chip, body, toolchain="asm"):
    staged = stage([np.zeros(64, np.uint8)], [np.zeros(64, np.uint8)])
    kernel = assemble(f".chip {chip}\n" + whole("NOP 2;" + body))
    kernel = replace(kernel, notes=replace(kernel.notes, toolchain=toolchain))
    ShaveCore(staged.memory, chip).run(kernel, staged.call)
    return staged.outputs[0]


@pytest.mark.parametrize("chip", LATER_CHIPS)
def test_the_wide_cores_keep_most_rules(chip):
    with pytest.raises(KernelFault, match="CMII needs"):
        run_on(chip, "CMU.CMII.U32 i0 i1 || LSU1.LDO.32 i3 i28 0")
    with pytest.raises(KernelFault, match="two VAU results"):
        run_on(chip, "VAU.ADD.F16 v0 v1 v2; NOP 1; VAU.NOT v3 v1")
    run_on(chip, "LSU0.ST.128 v0.0 i29; LSU0.LD.32 i0 i28; VAU.MUL.F32 v0 v1 v2 || SAU.FRAC.F32 i0 i1")


@pytest.mark.parametrize("chip", LATER_CHIPS)
def test_intels_kernels_for_the_wide_cores_keep_them(kernel_library, chip, pytestconfig):
    kernels = sorted(kernels_of(kernel_library, chip).items(), key=lambda item: len(item[1].text))
    sample = kernels if pytestconfig.getoption("every_kernel") else kernels[:150:15]
    found = {name for name, kernel in sample if check_hazards(kernel, chip)}
    assert {name for name in found if not re.match(ACROSS_BRANCHES, name)} == set()


@pytest.mark.parametrize("chip", CORES)
@pytest.mark.parametrize(
    ("body", "mend"),
    [
        ("LSU0.STO.32 i1 i29 4; LSU1.LDO.32 i2 i29 4", (";", "; NOP 1;")),
        ("LSU1.STO.32 i1 i29 4; LSU0.LDO.32 i2 i29 4", ("i2 i29 4", "i2 i29 8")),
        ("LSU1.STO.32 i1 i29 4; LSU0.{whole_load} i29", ("LSU0", "LSU1")),
        ("LSU0.LDIL i3 4; LSU0.STX.32 i1 i29 i3 || IAU.INCS i29 4; LSU1.LD.32 i2 i29", ("i3 4", "i3 0")),
        ("BRU.BRA on; NOP 5; LSU0.ST.32 i1 i29; NOP 1; on: LSU1.LD.32 i2 i29", ("i2 i29", "i2 i28")),
    ],
)
def test_a_load_keeps_its_distance_from_the_other_lsus_store(chip, body, mend):
    body = body.format(whole_load="LD.128 v0.0" if chip in LATER_CHIPS else "LDI.128 v0")
    with pytest.raises(KernelFault, match=r"hazard: .*other LSU stored.*LSU.\.LD"):
        run_on(chip, body, "open")
    run_on(chip, body.replace(*mend), "open")


def test_assembly_may_load_a_fresh_store_only_where_a_device_did():
    body = "LSU0.LDIL i1 77; LSU1.ST.32 i1 i29; LSU0.LD.32 i2 i29; NOP 8; LSU0.STO.32 i2 i29 4"
    assert run_on("4000", body)[:8].view("u4").tolist() == [77, 77]
    for chip in ("3720", "5010"):
        with pytest.raises(KernelFault, match="other LSU stored"):
            run_on(chip, body)


def test_the_static_check_takes_the_kernels_own_chip():
    text = "LSU0.LDO.32 i1 i18 8\nNOP {}\nLSU0.LDIL i2 0\nBRU.JMP i30\nNOP 6"
    assert len(check_hazards(assemble(text.format(7), chip="4000"))) == 1
    assert check_hazards(assemble(text.format(5), chip="4000")) == []
