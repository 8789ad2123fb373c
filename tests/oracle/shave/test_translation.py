"""However a kernel is translated, and for whichever host, it gives the same bytes and cycles."""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from blobkit.formats.kernels.kernel import Function, KernelNotes, SourceLine
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.forms import Unit
from blobkit.oracle.shave import core, jit, program
from blobkit.oracle.shave.profile import summarize_profile
from tests.evidence import ROOT
from tests.oracle.shave.programs import random_kernel, run, runnable_forms, staged_rows
from tests.oracle.shave.prototype import run_prototype
from tests.oracle.shave.support import RETURN, Registers, row_text, run_text

ROWS = 6


def both_tiers(kernel, raw, host, monkeypatch, keep_subnormals=False):
    translated = program.Program(kernel.text, "3720", host)
    monkeypatch.setattr(core, "program_for", lambda *_: translated)
    unfused = run(kernel, raw, keep_subnormals)
    translated.fuse(0)
    return unfused, run(kernel, raw, keep_subnormals)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs LLVM's x86 target")
def test_a_processor_with_avx512_gets_code_without_it(monkeypatch):
    llvm = jit._llvm()
    monkeypatch.setattr(llvm, "get_process_triple", lambda: "x86_64-unknown-linux-gnu")
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "skylake-avx512")
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: llvm.FeatureMap(avx2=True, avx512f=True))
    text = "define void @f(ptr %p) { store <16 x i32> zeroinitializer, ptr %p  ret void }"
    assembly = jit._machine(jit.this_host.__wrapped__()).emit_assembly(llvm.parse_assembly(text))
    assert "ymm" in assembly
    assert "zmm" not in assembly


def plainest_host():
    """This machine, with none of its optional features: on x86-64 that means no half floats."""
    return jit.Host(jit.this_host().triple, "", "")


@pytest.mark.parametrize("seed", range(4))
def test_fused_blocks_and_plain_hosts_agree(seed, monkeypatch):
    # Between them, the seeds draw on every form.
    raw = Registers.random(ROWS, seed).raw
    kernel = random_kernel(seed, runnable_forms()[seed::4], raw)
    hosts = [jit.this_host(), plainest_host()][: 1 + (seed == 0)]
    results = {result for host in hosts for result in both_tiers(kernel, raw, host, monkeypatch)}
    assert len(results) == 1


def test_half_floats_without_host_support(monkeypatch):
    rows = 1 << 13
    before = Registers.random(rows)
    halves = before("v0", "u2")
    halves[:] = np.arange(1 << 16).reshape(halves.shape)
    with np.errstate(all="ignore"):
        singles = halves.view("f2").astype("f4")
        # Around the ties between neighbouring halves.
        before("v1")[:] = singles[:, :4].view("u4") + 0x1000 + np.arange(rows)[:, None] % 3 - 1
        before("v2", "f4")[:1024] = (np.arange(4096) * 2.0**-25).reshape(-1, 4)
        narrowed = np.hstack([before("v1", "f4"), before("v2", "f4")]).astype("f2")
    body = (
        "CMU.CV4.F16.F32 v4 v0.0\nCMU.CV4.F16.F32 v5 v0.1\nCMU.CV4.F32.F16 v6.0 v1\nCMU.CV4.F32.F16 v6.1 v2"
    )
    for _, result in both_tiers(
        assemble(row_text(body, rows)), before.raw, plainest_host(), monkeypatch, keep_subnormals=True
    ):
        after = Registers(np.frombuffer(result, np.uint8).reshape(rows, -1))
        np.testing.assert_array_equal(np.hstack([after("v4", "f4"), after("v5", "f4")]), singles)
        np.testing.assert_array_equal(after("v6", "f2"), narrowed)


def test_generated_code_needs_no_runtime_library():
    import lief

    binary = lief.parse(jit.library("3720", plainest_host()).code.object_code)
    symbols = binary.symbols
    assert len(symbols) > 100
    assert [symbol.name for symbol in symbols if symbol.name and getattr(symbol, "shndx", 1) == 0] == []


@pytest.mark.parametrize("seed", range(4))
def test_the_prototype_interpreter_agrees(seed):
    # It makes other NaNs, never masks a count, and times these operations unlike Intel's schedules.
    forms = runnable_forms(
        without=r".*\.F\d\d|.AU\.(SQT|RCP|RQT|SI|COS|LOG|EXP|TANH|SWZ|BS|ACCPW|(DIV|MOD)\..16)|CMU\.M"
        r"|VAU\.SHL\.X32"
    )
    raw = Registers.random(ROWS, seed).raw
    kernel, staged = random_kernel(seed, forms, raw), staged_rows(raw)
    assert (run_prototype(kernel, staged), staged.outputs[0].tobytes()) == run(kernel, raw)


def test_hot_blocks_are_fused_and_a_second_process_compiles_nothing(tmp_path):
    script = """if True:
        import sys
        from blobkit.oracle.shave import jit
        from tests.oracle.shave.support import RETURN, run_text
        if sys.argv[1] == "warm":
            jit.compile_object = None
        loop = "LSU0.LDIL i0 0 || LSU1.LDIH i0 99\\nIAU.INCS i1 1 || BRU.RPI i0 0\\n"
        print(run_text(loop + RETURN)[0].cycles)
    """
    environment = {**os.environ, "BLOBKIT_CACHE_DIR": str(tmp_path)}
    for phase in ("cold", "warm"):
        command = [sys.executable, "-c", script, phase]
        done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, check=True)
        assert int(done.stdout) == 1 + (99 << 16) + 7
        assert len(list((tmp_path / "shave").iterdir())) == 2  # the routines, and the loop


def test_cores_in_several_threads_share_a_kernel():
    body = "CMU.CMZ.I32 i0\nSAU.MUL.I32 i1 i1 i2 || PEU.PC1C 2\nLSU0.CP.32 i3 i4 || PEU.PC1C 4\n" * 20
    kernel = assemble(row_text(body, ROWS))
    inputs = [Registers.random(ROWS, seed).raw for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda raw: run(kernel, raw), inputs))
    assert together == [run(kernel, raw) for raw in inputs]


def test_profile():
    text = f"""LSU0.LDIL i0 10
        again: IAU.SUB i0 i0 1
        BRU.BRA again || PEU.PC1I 2
        NOP 6
        {RETURN}"""
    assert run_text(text)[0].profile is None
    outcomes = [run_text(text, profile=True)[0] for _ in range(2)]
    offsets = list(outcomes[0].profile)
    assert [count.runs for count in outcomes[1].profile.values()] == [1, 10, 10, 10, 1, 1]
    assert outcomes[0].profile[offsets[2]].operations[Unit.BRU] == 9

    notes = KernelNotes(
        functions=(Function("loop", offsets[1], offsets[4] - offsets[1]),),
        lines=(SourceLine(0, "k.c", 1), SourceLine(offsets[2], "k.c", 2), SourceLine(offsets[4], "k.c", 0)),
    )
    summary = summarize_profile(replace(assemble(text), notes=notes), outcomes)
    assert summary.cycles == sum(outcome.cycles for outcome in outcomes) == 176
    assert list(summary.by_function.items()) == [("loop", 160), (None, 16)]
    assert summary.by_line == {("k.c", 2): 140, ("k.c", 1): 22, None: 14}
    assert (summary.occupancy["IAU"], summary.occupancy["VAU"]) == (20 / 176, 0)
