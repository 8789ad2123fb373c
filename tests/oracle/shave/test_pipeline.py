"""When things happen: latencies, delay slots, hardware loops and cycle counts."""

import pytest

from tests.evidence import ROOT
from tests.oracle.shave.support import POINTERS, RETURN, run_text, scalars_after

ONE = 0x3F800000


def idle(cycles):
    return f"NOP {cycles}\n" if cycles else ""


@pytest.mark.parametrize(
    ("operation", "register", "cycles"),
    [
        ("IAU.ADD i0 i1 i1", "i0", 1),
        ("IAU.MUL i0 i2 i2", "i0", 2),
        ("SAU.ADD.I32 i0 i1 i1", "i0", 2),
        ("CMU.MAX.F32 i0 i1 i1", "i0", 2),
        ("CMU.CV1.F32.I32 i0 i1", "i0", 2),
        ("SAU.MUL.F32 i0 i1 i1", "i0", 3),
        ("VAU.ADD.F32 v0 v1 v1", "v0.0", 3),
        ("VAU.EXP v0 v1", "v0.0", 5),
        ("SAU.SUMX.F32 i0 v1", "i0", 5),
        ("LSU1.LDO.32 i0 i9 0", "i0", 7),
        ("LSU1.LDI.128 v0 i9", "v0.0", 7),
        ("LSU1.LDI.128 v0 i9", "v0.3", 8),
        ("SAU.DIV.F32 i0 i1 i1", "i0", 12),
        ("SAU.DIV.I32 i0 i1 i2", "i0", 14),
        ("SAU.MOD.I32 i0 i2 i1", "i0", 15),
    ],
)
def test_a_read_gives_the_old_value_until_the_result_lands(operation, register, cycles):
    setup = "CMU.SPLAT.U32.U32 v1 i1.0 || IAU.SUB i9 i19 16\nLSU0.ST.128 v1 i9\nNOP 1\n"
    early, late = (f"LSU0.CP.32 i{n} {register}" for n in (3, 4))
    if cycles == 1:
        body = f"{operation} || {early}\n{late}"
    else:
        body = f"{operation}\n{idle(cycles - 2)}{early}\n{late}"
    after = scalars_after(setup + body, i1=ONE, i2=3)
    assert after[3] == 0
    assert after[4] != 0


def test_slots_of_a_packet_read_before_any_writes():
    assert scalars_after("CMU.CP.32 i0 i1 || LSU0.CP.32 i1 i2 || IAU.ADD i2 i0 0", i0=1, i1=2, i2=3)[:3] == [
        2,
        3,
        1,
    ]


def test_a_load_does_not_see_a_store_of_its_packet():
    body = (
        "LSU0.STO.32 i1 i19 -4\nNOP 1\nLSU0.STO.32 i2 i19 -4 || LSU1.LDO.32 i0 i19 -4\nLSU0.LDO.32 i3 i19 -4"
    )
    assert scalars_after(body, i1=1, i2=2)[:4] == [1, 1, 2, 2]


def test_a_slow_result_overwrites_a_later_quick_one():
    assert scalars_after("SAU.DIV.I32 i0 i1 i2\nIAU.ADD i0 i1 1\nIAU.ADD i3 i0 0", i1=8, i2=2)[:4] == [
        4,
        8,
        2,
        9,
    ]


def test_results_stay_in_flight_across_branches():
    body = """SAU.DIV.I32 i0 i1 i2 || BRU.BRA there
        NOP 6
        LSU0.LDIL i7 1
        there: NOP 6
        CMU.CP.32 i3 i0
        CMU.CP.32 i4 i0"""
    assert scalars_after(body, i1=8, i2=2) == [4, 8, 2, 0, 4, 0, 0, 0]


def test_the_flags_of_max_land_with_its_result():
    body = """CMU.SPLAT.U32.U32 v1 i1.0
        CMU.CMZ.I32 v0
        CMU.MAX.I32 v2 v1 v0
        VAU.NOT v3 v3 || PEU.PVV32 1
        VAU.NOT v4 v4 || PEU.PVV32 2
        LSU0.CP.32 i3 v3.0 || LSU1.CP.32 i4 v4.0"""
    assert scalars_after(body, i1=5)[3:5] == [0xFFFFFFFF] * 2


def test_a_branch_has_six_delay_cycles():
    assert scalars_after("BRU.BRA out\n" + "IAU.INCS i0 1\n" * 9 + "out:")[0] == 6
    assert scalars_after("BRU.BRA out\nNOP 4\n" + "IAU.INCS i0 1\n" * 9 + "out:")[0] == 2


def test_branches_in_delay_slots_take_effect_in_turn():
    body = """LSU0.LDIL i8 lo(first) || LSU1.LDIH i8 hi(first)
        LSU0.LDIL i9 lo(second) || LSU1.LDIH i9 hi(second)
        BRU.JMP i8
        NOP 1
        BRU.JMP i9
        NOP 4
        first: IAU.INCS i0 1
        IAU.INCS i0 1
        IAU.INCS i0 1
        second: IAU.INCS i1 1"""
    assert scalars_after(body)[:2] == [2, 1]


def test_calls_return_to_each_of_their_callers():
    call = "LSU0.LDIL i8 lo(double) || LSU1.LDIH i8 hi(double)\nBRU.SWP i8\nIAU.INCS i0 1\nNOP 5\n"
    body = f"{call * 3}BRU.BRA out\nNOP 6\ndouble: BRU.JMP i8\nIAU.SHL i0 i0 1\nNOP 5\nout:"
    assert scalars_after(body)[0] == 14


@pytest.mark.parametrize(("count", "runs"), [(0, 1), (1, 1), (2, 2), (1000, 1000)])
def test_hardware_loops(count, runs):
    assert scalars_after("IAU.INCS i0 1 || BRU.RPI i1 0", i1=count)[0] == runs
    body = """LSU0.LDIL i8 lo(last) || LSU1.LDIH i8 hi(last)
        IAU.INCS i0 1 || BRU.RPL i8 i1 0
        last: IAU.INCS i2 1
        NOP 5
        IAU.INCS i3 1
        IAU.INCS i4 1"""
    assert scalars_after(body, i1=count)[:5] == [runs, count, runs, runs, 1]


def test_a_repeated_packet_is_one_delay_slot():
    body = "BRU.BRA out\nNOP 4\nIAU.INCS i0 1 || BRU.RPI i2 0\nIAU.INCS i1 1\nIAU.INCS i1 1\nout:"
    assert scalars_after(body, i2=20)[:2] == [20, 1]


def test_a_repeated_packet_streams_through_the_load_latency():
    text = f"""{POINTERS}
        LSU0.LDIL i1 7 || LSU1.LDIL i2 32
        LSU0.LDI.64 v0.0 i28 || BRU.RPI i1 0
        LSU0.LDI.64 v0.0 i28 || LSU1.STI.64 v0.0 i29 || BRU.RPI i2 0
        {RETURN}"""
    outcome, output = run_text(text, size=256)
    assert output.tolist() == list(range(256))
    assert outcome.cycles == 7 + 1 + 7 + 32 + 7


@pytest.mark.parametrize("turns", [1, 3, 400_000])
def test_cycles_are_exact(turns):
    text = f"""LSU0.LDIL i0 {turns & 0xFFFF} || LSU1.LDIH i0 {turns >> 16}
        again: IAU.SUB i0 i0 1
        BRU.BRA again || PEU.PC1I 2
        NOP 9
        {RETURN}"""
    # The branch cuts the NOP short, except on the last turn.
    assert run_text(text)[0].cycles == 1 + 8 * turns + 3 + 7


def test_the_example_in_the_manual():
    page = (ROOT / "wiki" / "instruction-set.md").read_text(encoding="utf-8")
    _, output = run_text(page.split("```")[1], size=4)
    assert output.tolist() == [1, 1, 2, 3]
