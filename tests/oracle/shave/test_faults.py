"""Each way in which a call can go wrong, and what the core then says."""

import _thread
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobkit._base.errors import BlobkitError, InputError, KernelFault, UnsupportedError
from blobkit.formats.kernels.kernel import TEXT_BASE, Function, Kernel, KernelNotes, SourceLine
from blobkit.formats.shave.assembler import assemble
from blobkit.oracle.errors import NotModelled
from blobkit.oracle.shave import program
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from tests.oracle.shave.support import POINTERS, RETURN, run_text

FOREVER = "again: BRU.BRA again\nNOP 6"


def staged_bytes():
    return stage([np.zeros(16, np.uint8)], [np.zeros(16, np.uint8)])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "LSU1.STO.32 i0 i29 16",
            ["out of bounds: write of 4 bytes", "4 bytes past output 0", "(LSU1.STO.32 i0"],
        ),
        ("LSU0.STO.32 i0 i29 13", ["1 byte past output 0"]),
        ("LSU0.STO.8 i0 i29 -1", ["write of 1 byte at", "1 byte before output 0"]),
        ("LSU0.STO.16 i0 i28 2", ["out of bounds", "2 bytes into input 0"]),
        ("LSU0.STO.32 i0 i19 -7172", ["stack overflow: write", "4 bytes below the 7,168-byte stack"]),
        ("LSU0.LDO.32 i0 i19 -9000", ["stack overflow: read"]),
        ("LSU0.LDO.32 i0 i19 0", ["unmapped memory: read", "4 bytes past the stack"]),
        ("LSU0.LDIL i1 8\nLSU0.LD.32 i0 i1", ["unmapped memory", "at 0x8", "null pointer"]),
        ("LSU0.LDIL i1 0xfffe || LSU1.LDIH i1 0xffff\nLSU0.LD.32 i0 i1", ["far from every operand"]),
        ("LSU0.LDIL i1 4 || LSU1.LDIH i1 0x1d00\nLSU0.ST.32 i0 i1", ["4 bytes into the kernel's code"]),
        ("LSU0.LDIL i1 0x40\nBRU.SWP i1\nNOP 6", ["jump to 0x40, outside", "(BRU.SWP i1"]),
        ("BRU.BRA -100\nNOP 6", ["outside the kernel's code", "(BRU.BRA -100"]),
        ("LSU0.LDIL i1 0\nBRU.RPL i1 i1 0", ["a hardware loop ends at 0x0"]),
        ("LSU0.LDIL i1 0\nSAU.MOD.U32 i0 i0 i1", ["integer division by zero", "SAU.MOD.U32"]),
        ("IAU.RAW3 0x1e", ["refused: IAU.RAW3 30 is not an instruction that blobkit can decode"]),
        ("CMU.TP4R v0 v4", ["refused: the meaning of CMU.TP4R is only a guess"]),
        ("CMU.SHRIV.X16 v0 v0 i0", ["the meaning of CMU.SHRIV.X16"]),
        ("LSU0.STC.U8.F16.SAT v0 i29", ["the meaning of LSU0.STC.U8.F16.SAT"]),
        ("SAU.ADD.F32 i0 i0 4", ["float immediate 4"]),
        ("CMU.CP.64 i31 i0", ["registers past the last one"]),
        ("CMU.CPZV v30 3", ["registers past the last one"]),
        ("CMU.CP.128 v0 v1 || LSU0.SWZC8 0", ["how SWZC8 applies to CMU.CP.128"]),
        ("IAU.MUL i0 i1 i1\nCMU.CP.32 i0 i2", ["two results land in one register"]),
        ("CMU.CP.64 i0 i2 || PEU.PVEN8C 1", ["a pair of i registers"]),
        ("VAU.NOT v0 v1 || LSU0.SWZV8 0 || LSU1.SWZV8 1", ["two swizzles"]),
        ("CMU.CPTI i0 29", ["control register 29"]),
        ("LSU0.LDIL i0 17\nCMU.CPIT 27 i0", ["control register that holds 0x11"]),
    ],
)
def test_a_fault_says_what_happened_and_where(body, words):
    with pytest.raises(BlobkitError) as caught:
        run_text(f"{POINTERS}{body}\n{RETURN}")
    assert (
        caught.type is NotModelled
        if "refused: " in caught.value.cause
        else issubclass(caught.type, KernelFault)
    )
    for expected in [*words, "at offset 0x"]:
        assert expected in caught.value.cause
    assert caught.value.advice


def test_a_fault_names_the_function_and_the_line():
    kernel, staged = assemble(f"{POINTERS}LSU0.STO.32 i0 i29 16\n{RETURN}"), staged_bytes()
    lines = (SourceLine(0, "gelu.c", 3), SourceLine(10, "gelu.c", 7), SourceLine(15, "gelu.c", 9))
    notes = KernelNotes(functions=(Function("gelu", 0, len(kernel.text)),), lines=lines)
    with pytest.raises(KernelFault, match=r"at offset 0xa \(LSU0.STO.32 i0 i29 16\) in gelu, gelu.c:7"):
        ShaveCore(staged.memory).run(replace(kernel, notes=notes), staged.call)


def test_a_bad_store_changes_nothing():
    staged = staged_bytes()
    before = staged.memory.view(staged.call.outputs[0].start, 32).copy()
    with pytest.raises(KernelFault):
        ShaveCore(staged.memory).run(assemble(f"{POINTERS}LSU0.STO.64 i0 i29 12\n{RETURN}"), staged.call)
    assert (staged.memory.view(staged.call.outputs[0].start, 32) == before).all()


def test_what_never_runs_is_not_a_fault():
    body = "CMU.CMZ.I32 i19\nCMU.TP4R v0 v4 || PEU.PC1C 1\nLSU0.STO.32 i0 i29 99 || PEU.PC1C 1\n"
    assert run_text(f"{POINTERS}{body}{RETURN}.data\n.byte 0xfe")[0].cycles == 17


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (bytes(96), "runs off the end"),
        (bytes(300), "runs off the end"),
        (b"\0\xfe", "not an instruction: invalid packet header 0xfe"),
        (b"\0\xc6\0", "not an instruction: the packet at offset 0x1 runs past the end"),
    ],
)
def test_bytes_that_are_not_code(text, words):
    staged = staged_bytes()
    with pytest.raises(KernelFault, match=words):
        ShaveCore(staged.memory).run(Kernel(text), staged.call)


def test_the_budget_is_exact():
    assert run_text(f"NOP 3\n{RETURN}", budget=10)[0].cycles == 10
    with pytest.raises(KernelFault, match=r"budget of 9 cycles, at offset 0x4 \(NOP 6\)"):
        run_text(f"NOP 3\n{RETURN}", budget=9)
    with pytest.raises(KernelFault, match="did not return within its budget of 30,000,000 cycles"):
        run_text(FOREVER, budget=30_000_000)


def test_ctrl_c_stops_an_endless_kernel():
    run_text(RETURN)
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        run_text(FOREVER, budget=1 << 62)
    with pytest.raises(KernelFault, match="budget"):
        run_text(FOREVER, budget=1000)


def test_reading_past_an_input_is_a_warning():
    outcome, output = run_text(f"{POINTERS}LSU0.LDO.64 i0 i28 12\nNOP 6\nLSU0.ST.64 i0 i29\n{RETURN}")
    assert output[:8].tolist() == [12, 13, 14, 15, 255, 255, 255, 255]
    assert len(outcome.warnings) == 1
    assert "4 bytes past input 0" in outcome.warnings[0]
    assert run_text(f"{POINTERS}LSU0.LDO.64 i0 i28 8\n{RETURN}")[0].warnings == ()


def test_written_marks_exactly_the_stored_bytes():
    body = """LSU0.STO.16 i0 i29 1 || LSU1.STO.32 i0 i18 4
        LSU0.LDIL i1 0x1101 || IAU.ADD i2 i29 12
        CMU.CPIT 18 i1
        LSU1.ST.64 v0.0 i2 || PEU.PVL18 1"""
    outcome, _ = run_text(f"{POINTERS}{body}\n{RETURN}")
    assert np.flatnonzero(outcome.written[0]).tolist() == [1, 2, 12, 14, 15]


def test_a_read_only_output_is_not_written():
    staged = staged_bytes()
    staged.memory.find(staged.call.outputs[0].start).data.flags.writeable = False
    with pytest.raises(KernelFault, match="read-only memory"):
        ShaveCore(staged.memory).run(assemble(f"{POINTERS}LSU0.ST.32 i0 i29\n{RETURN}"), staged.call)


def test_junk_seeds_unset_registers_afresh_for_each_call():
    text = f"{POINTERS}LSU0.ST.128 v9 i29 || VAU.NOT v9 v9\n{RETURN}"
    first, again, other = (run_text(text, junk=junk)[1].tobytes() for junk in (1, 1, 2))
    assert first == again != other


def test_memory_mapped_after_the_first_call_is_seen():
    staged = staged_bytes()
    kernel = assemble(f"LSU0.LDIL i1 0x4000\nLSU0.LD.32 i0 i1\n{RETURN}")
    core = ShaveCore(staged.memory)
    with pytest.raises(KernelFault):
        core.run(kernel, staged.call)
    staged.memory.map("late", 0x4000, np.zeros(4, np.uint8))
    assert core.run(kernel, staged.call).warnings


def test_bad_calls_are_refused(monkeypatch):
    staged, kernel = staged_bytes(), assemble(RETURN)
    core = ShaveCore(staged.memory)
    with pytest.raises(InputError, match="entry point"):
        core.run(replace(kernel, entry=TEXT_BASE + 999), staged.call)
    with pytest.raises(KernelFault, match="unmapped"):
        core.run(kernel, replace(staged.call, inputs=(range(16, 32),)))
    with pytest.raises(UnsupportedError, match="at most 61 operands"):
        core.run(kernel, replace(staged.call, inputs=staged.call.inputs * 61))
    with pytest.raises(UnsupportedError, match="NPU9999"):
        ShaveCore(staged.memory, "9999")
    monkeypatch.setattr(program, "MAX_BLOCKS", 2)
    with pytest.raises(UnsupportedError, match="pipeline states"):
        run_text("PEU.PC1C 1\n" * 3 + RETURN)


@settings(max_examples=200)
@given(st.binary(min_size=1, max_size=64))
def test_random_bytes_raise_only_our_errors(text):
    staged = staged_bytes()
    with pytest.raises(BlobkitError):
        ShaveCore(staged.memory).run(Kernel(text), staged.call, budget=6)
