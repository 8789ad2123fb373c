"""printf in a kernel: on the emulator and in the host build, and absent from the device's code."""

import ctypes
import struct
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blobkit as npu
from blobkit import samples
from blobkit._base.clang import CSource
from blobkit.oracle.console import MAX_LINES, Console
from blobkit.oracle.emulator import Settings
from blobkit.oracle.host.build import build_host_kernel
from blobkit.patches.cc import compile_c
from blobkit.running.preflight import preflight
from tests.data.later_chips import BLOBS as LATER
from tests.device.fixtures import cli  # noqa: F401

CARRIERS = {"3720": samples.ABS_F16, **LATER}
EVERY_KIND = r"""if (i == 0) {
    char own[] = {'o', 'k', 0};
    printf("%c %lld|%5.2f|%-4s|%#x|%hhd %s", 'A', -5000000000LL, x[0] * 0 + 1.5f, own, 255u, -1, "é");
    fprintf(stderr, " %g\n", (__fp16)0.25);
    puts("a\033[2Jb");
    putchar('.');
}"""
LINES = ["A -5000000000| 1.50|ok  |0xff|-1 é 0.25", "a\033[2Jb", "."]


def source(statement):
    return f"""#include <blobkit/kernel.h>
#include <stdio.h>
BLOBKIT_KERNEL(args) {{
    const __fp16 *x = bk_data(args, 0);
    __fp16 *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) {{
        y[i] = x[i] + x[i];
        {statement}
    }}
}}"""


def patched(statement, chip="3720", **options):
    blob = npu.open(CARRIERS[chip]).patch(source(statement).encode(), **options)
    return blob, np.ones(blob.inputs[0].shape, np.float16)


@pytest.mark.parametrize(("chip", "level"), [("3720", "2"), ("3720", "0"), ("4000", "2"), ("5010", "s")])
def test_each_invocation_prints_its_lines(chip, level, capsys):
    blob, x = patched(EVERY_KIND, chip, optimization=level)
    result = npu.open(blob.to_bytes()).run(x, backend="emulator")
    (group,) = blob.inspect()["groups"]
    expected = [(call["index"], None, line) for call in group["invocations"] for line in LINES]
    assert sorted(result.printed) == sorted(expected)
    shown = capsys.readouterr()
    first = group["invocations"][0]
    assert f"[invocation {first['index']}, tile {first['tile']}] {LINES[0]}\n" in shown.err
    assert "\033" not in shown.err and not shown.out


@pytest.mark.parametrize("chip", CARRIERS)
def test_the_devices_code_is_that_of_the_kernel_without_printf(chip):
    loud, quiet = (
        compile_c(CSource(source(statement)), chip=chip).kernel
        for statement in ('printf("%u: %f\\n", i, x[i]);', "")
    )
    assert loud.text == quiet.text
    assert loud.notes.printing_text and quiet.notes.printing_text is None


def test_a_node_prints_under_its_name_and_an_elf_keeps_the_printing(capsys):
    x = npu.input("x", shape=(1, 64), dtype="f16")
    y = npu.custom(x, source=source('if (!i) puts("hello");').encode(), name="double")
    program = npu.compile(npu.Graph([x], [y]), compiler="builtin", backend="emulator")
    program.run_one(np.ones(x.shape, np.float16))
    assert {line[1:] for line in program.last_run.printed} == {("double", "hello")}
    assert "[double, invocation 0, tile 0] hello" in capsys.readouterr().err
    blob, ones = patched('if (!i) puts("hello");')
    again = npu.open(samples.ABS_F16).patch(blob.kernel_elf())
    assert again.run(ones, backend="emulator").printed[0].text == "hello"


def test_arguments_are_evaluated_once_and_results_are_the_real_codes():
    blob, x = patched('if (i < 2) printf("%g\\n", (double)(y[i] += 1));')
    result = blob.run(x, backend="emulator")
    assert {line.text for line in result.printed} == {"3"}
    assert next(iter(result.values())).ravel()[:3].tolist() == [3, 3, 2]


def test_the_host_build_prints_the_same(capsys, tmp_path):
    build_host_kernel(CSource(source(EVERY_KIND))).run_arrays([np.ones(4, np.float16)])
    assert capsys.readouterr().err.splitlines()[::2] == [f"[host build] {line}" for line in LINES[::2]]
    (tmp_path / "k.c").write_text(source(EVERY_KIND), encoding="utf-8")
    blob, x = patched(EVERY_KIND)
    assert blob.check(tmp_path / "k.c", x, backend="emulator").passed
    assert f"[invocation 0, tile 0, host build] {LINES[0]}" in capsys.readouterr().err


def test_what_came_before_a_fault_is_shown(capsys):
    statement = 'printf("at %u\\n", i); if (i == 2) *(volatile int *)16 = 0;'
    blob, x = patched(statement)
    with pytest.raises(npu.KernelFault):
        blob.run(x, backend="emulator")
    assert "] at 2\n" in capsys.readouterr().err
    with pytest.raises(npu.KernelFault):
        build_host_kernel(CSource(source(statement))).run_arrays([x])
    assert capsys.readouterr().err.endswith("[host build] at 2\n")


def test_endless_output_is_cut_short(capsys):
    blob, x = patched('for (;;) puts("again");')
    with pytest.raises(npu.KernelFault):
        blob.run(x, backend="emulator", cycle_budget=1_000_000)
    assert capsys.readouterr().err.count("again") == MAX_LINES
    with pytest.raises(npu.KernelFault, match="did not return"):
        build_host_kernel(CSource(source('for (;;) puts("again");'))).run_arrays([x], budget=10_000_000)
    assert "the rest is left out" in capsys.readouterr().err


def test_json_holds_the_lines_and_the_preflight_is_silent(cli, tmp_path, capsys):  # noqa: F811
    blob, x = patched('if (!i) printf("%s\\n", (char *)8);')
    assert preflight(blob._parsed, [x], Settings()) == () and not capsys.readouterr().err
    blob.save(tmp_path / "k.blob")
    np.save(tmp_path / "x.npy", x)
    report = cli(
        "run", tmp_path / "k.blob", "--input", tmp_path / "x.npy", "-o", tmp_path / "y.npz", "--json"
    )[1]
    assert report["printed"][0] == {"invocation": 0, "node": None, "text": "(bad pointer)"}


VALUES = st.one_of(
    st.tuples(
        st.sampled_from(["d", "u", "o", "x", "X", "hd", "hhu"]),
        st.just("i"),
        st.integers(-(2**31), 2**31 - 1),
    ),
    st.tuples(st.sampled_from(["lld", "llx"]), st.just("q"), st.integers(-(2**63), 2**63 - 1)),
    st.tuples(st.sampled_from(list("feEgG")), st.just("d"), st.floats(allow_nan=False)),
    st.tuples(st.sampled_from(list("aA")), st.just("d"), st.floats(allow_nan=False)),
)


@pytest.mark.skipif(sys.platform != "linux", reason="glibc's snprintf is the reference")
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.text("-+ #0", max_size=3),
    st.sampled_from(["", "3", "14"]),
    st.sampled_from(["", ".0", ".3", ".17"]),
    VALUES,
)
def test_formats_agree_with_the_c_library(flags, width, precision, typed):
    kind, code, value = typed
    text = f"<%{flags}{width}{precision}{kind}>".encode()
    expected = ctypes.create_string_buffer(500)
    argument = {"i": ctypes.c_int, "q": ctypes.c_longlong, "d": ctypes.c_double}[code](value)
    ctypes.CDLL(None).snprintf(expected, 500, text, argument)
    memory = struct.pack(f"<{code}", value).ljust(8, b"\0") + text
    console = Console("test")
    console.print(lambda address, size: memory[address:][:size], 8, 0)
    console.end_line()
    assert console.lines == [expected.value.decode()]
