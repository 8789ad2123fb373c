"""What `compile_c` promises beyond right answers: errors, notes, the cache and the calling convention."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from blobkit._base.clang import CSource
from blobkit._base.errors import CompileError, InputError, ToolError
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.listing import disassemble
from blobkit.patches.cc import compile_c, compiler, driver
from blobkit.patches.cc.compiler import SOURCE_FOLDERS
from tests.evidence import ROOT
from tests.patches.cc.support import compiled, elementwise, emulate

ENTRY = "void controlled_act(unsigned p)"
RAMP = np.linspace(-2, 2, 300, dtype=np.float32)


@pytest.mark.parametrize("level", ["0", "2"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{ENTRY} {{\n\n oops; }}", "kernel.c:3:2: error: use of undeclared identifier 'oops'"),
        (f"int calls;\n{ENTRY} {{ calls++; }}", "kernel.c:2: 'calls' is a mutable global"),
        (f"{ENTRY} {{ static int seen;\n *(int *)p = seen++; }}", "kernel.c:2: 'seen' is a mutable global"),
        (
            f'{ENTRY} {{\n printf("%u", p); }}',
            "kernel.c:2: 'printf' is not available: .*\\nInclude <stdio.h>",
        ),
        (f'{ENTRY} {{\n __asm__("nop"); }}', "kernel.c:2: inline assembly is not supported"),
        (f'__asm__("nop");\n{ENTRY} {{}}', "kernel.c: inline assembly is not supported"),
        (f"{ENTRY} {{\n __sync_fetch_and_add((int *)p, 1); }}", "kernel.c:2: .*(atomic|never defined)"),
        ("void main_kernel(unsigned p) {}", "kernel.c: there is no function controlled_act"),
        (f"{ENTRY} {{ volatile char big[9000]; big[p] = 1; }}", "needs at least 9,00. bytes of stack"),
        (
            "__attribute__((noinline)) void inner(int k) { volatile char a[4000]; a[k] = 1; }\n"
            f"{ENTRY} {{ volatile char b[4000]; b[p] = 1; inner(p); }}",
            r"needs 8,0.. bytes of stack.*controlled_act \(4,0..\) > inner",
        ),
        (f"const char huge[1 << 30] = {{1}}; {ENTRY} {{ *(char *)p = huge[p]; }}", "'huge' is larger"),
    ],
)
def test_refusals_name_the_cause(text, message, level):
    with pytest.raises(CompileError, match=message):
        compiled(text, level)


def test_only_arrays_that_live_together_add_up():
    scopes = "".join(f"{{ volatile char a[4000]; a[p] = {k}; }}" for k in range(3))
    assert compiled(f"{ENTRY} {{ {scopes} }}").kernel.notes.stack_bytes < 4100


def test_a_huge_function_is_refused_at_once():
    with pytest.raises(CompileError, match="the limit is 40,000"):
        compiled(f"{ENTRY} {{ {'p += 3;' * 15000} }}", "0")


def test_bad_settings_are_refused():
    for options in ({"optimization": "4"}, {"chip": "9999"}, {"descriptor_size": 7}):
        with pytest.raises(InputError):
            compile_c(CSource(f"{ENTRY} {{}}"), **options)


def test_an_unbounded_stack_is_a_warning():
    for text, reason in (
        (
            f"int f(int n) {{ return n < 2 ? n : f(n - 1) * f(n - 2); }} {ENTRY} {{ *(int *)p = f(p); }}",
            "itself",
        ),
        (f"{ENTRY} {{ volatile char a[p]; a[0] = 1; }}", "variable-length"),
    ):
        result = compiled(text)
        assert result.kernel.notes.stack_bytes is None and reason in result.warnings[0]


def test_warnings_and_notes():
    name = 'odd "name"\\ \n#error é.c'
    text = f"#warning careful\n{ENTRY} {{\n volatile int a[50];\n a[p] = 1 / 0;\n}}"
    result = compile_c(CSource(text, name), optimization="0")
    assert [re.search(r":(\d):\d+: warning", warning)[1] for warning in result.warnings] == ["1", "4"]
    notes = result.kernel.notes
    assert (notes.toolchain, notes.chip, notes.descriptor_size) == ("open", "3720", None)
    assert result.warnings[0].startswith('odd "name"\\ \\n#error é.c:1:') and "#error é" in notes.name
    assert 200 <= notes.stack_bytes < 240 and notes.functions == (("controlled_act", 0, notes.code_bytes),)
    assert {entry.line for entry in notes.lines} == {2, 4, 5}
    assert compiled(f"{ENTRY} {{}}", descriptor_size=0x24).kernel.notes.descriptor_size == 0x24


def test_the_users_functions_win_but_not_dummy_helpers():
    own = "float tanhf(float x) { return 7; }\nfloat __truncdfsf2(double x) { return 0; }"
    for level in "02":
        kernel = compiled(elementwise("float", "y[i] = tanhf(a[i]) + b[i] * 0.1;", None, own), level).kernel
        np.testing.assert_allclose(emulate(kernel, [RAMP, RAMP], RAMP)[0], 7 + RAMP * 0.1, rtol=1e-6)


@pytest.mark.parametrize("keywords", ["inline", "extern inline", "static inline"])
def test_every_kind_of_inline_function_is_defined(keywords):
    text = elementwise(
        "float", "y[i] = twice(a[i]);", None, keywords + " float twice(float x) { return 2 * x; }"
    )
    np.testing.assert_array_equal(emulate(compiled(text, "0").kernel, [RAMP, RAMP], RAMP)[0], 2 * RAMP)


def test_the_cache_follows_headers_and_loads_no_back_end(tmp_path):
    (tmp_path / "k.c").write_text(f'#include "value.h"\n{ENTRY} {{ *(int *)p = VALUE + EXTRA; }}')
    source = CSource.from_file(tmp_path / "k.c", ["EXTRA=1"])
    for value in (122, 76):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        assert re.search(rf"LDIL i\d+ {value + 1}\b", disassemble(compile_c(source).kernel))
    script = """if True:
        import sys
        from blobkit._base.clang import CSource
        from blobkit.patches.cc import compile_c
        compile_c(CSource.from_file(sys.argv[1], ["EXTRA=1"]))
        sys.exit("blobkit.patches.cc.driver" in sys.modules)"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "k.c"], cwd=ROOT, check=True)


def test_a_kernel_is_the_same_whatever_was_compiled_before(monkeypatch):
    monkeypatch.setattr(compiler, "cached", lambda kind, key, make: make())
    monkeypatch.setattr(driver, "_finished_runtime", {})
    quotients = elementwise("double", "y[i] = a[i] / b[i];")
    alone = compiled(quotients).kernel
    driver._finished_runtime.clear()
    products = elementwise("double", "y[i] = a[i] * b[i];")
    for options in ({"optimization": "0"}, {"chip": "4000"}, {}):
        compiled(products, **options)
    assert compiled(quotients).kernel == alone


def test_level_0_runs_one_operation_at_a_time():
    listing = disassemble(compiled(elementwise("float", "y[i] = a[i] > 0 ? expf(a[i]) : b[i];"), "0").kernel)
    packets = [line.split(";")[0].strip() for line in listing.splitlines()]
    for packet, following in zip(packets, packets[1:], strict=False):  # noqa: RUF007
        assert "||" not in packet or packet.count("||") == 1 and re.search("PCCX|LDIH", packet)  # noqa: RUF021
        assert "BRU." not in packet or following == "NOP 6"


def test_far_branches():
    filler = "".join(f"v = v * {k}u + (v >> 7);" for k in range(3, 1100))
    body = f"volatile unsigned v = a[i]; if (b[i]) {{ {filler} }} y[i] = v;"
    kernel = compiled(elementwise("unsigned", body), "0").kernel
    a, b = np.uint32([5, 6]), np.uint32([0, 1])
    expected = 6
    for k in range(3, 1100):
        expected = (expected * k + (expected >> 7)) % (1 << 32)
    assert kernel.notes.code_bytes > 1 << 15 and list(emulate(kernel, [a, b], a)[0]) == [5, expected]


SAVED = [*(f"i{n}" for n in (*range(20, 30), 31)), *(f"v{n}" for n in range(24, 32))]


def as_the_runtime_calls(kernel, request):
    """The kernel behind a caller that marks the callee-saved registers, and spins if one has changed."""
    marks, checks = [], []
    for mark, register in enumerate(SAVED, start=100):
        is_vector = register[0] == "v"
        marks += [
            f"LSU0.LDIL i1 {mark}",
            f"CMU.{'SPLAT.U32.U32' if is_vector else 'CP.32'} {register} i1{'.0' * is_vector}",
        ]
        checks += [f"CMU.CP.32 i1 {register}{'.3' * is_vector}", f"CMU.CMPI i1 {mark}"]
        checks += ["BRU.BRA spin || PEU.PC1C 14", "NOP 6"]
    code, _, data = disassemble(kernel).replace(".entry controlled_act", ".entry caller").partition("\n.data")
    code = code.replace("CMU.CPTI i0 26", "LSU0.LDIH i0 hi(handler) || LSU1.LDIL i0 lo(handler)")
    if request:  # control register 27 has bit 0 set, as register 31 has during a request
        code = re.sub(r"(CMTI\S+ i\d+) 31", r"\1 27", code)
    lines = [
        code,
        "caller:",
        *marks,
        "IAU.SUB i19 i19 8",
        "LSU0.STO.32 i30 i19 0",
        "LSU0.LDIH i30 hi(controlled_act) || LSU1.LDIL i30 lo(controlled_act)",
        "BRU.SWP i30",
        "NOP 6",
        *checks,
        "LSU0.LDO.32 i30 i19 0",
        "NOP 6",
        "BRU.JMP i30",
        "NOP 6",
        "spin:",
        "BRU.BRA spin",
        "NOP 6",
        "handler:",
        "NOP 1000",
        "BRU.JMP i0",
        "NOP 6",
        ".data" + data,
    ]
    return assemble("\n".join(lines))


@pytest.mark.parametrize(
    ("level", "body", "repeats"),
    [
        ("1", "y[i] = tanhf(a[i]) * erff(b[i]);", 1),
        ("2", "y[i] = tanhf(a[i]) * erff(b[i]);", 30),
        ("2", "y[i] = a[i] * b[i];", 200),
    ],
)
def test_long_loops_yield_and_saved_registers_survive(level, body, repeats):
    kernel = compiled(elementwise("float", body), level).kernel
    x = np.tile(RAMP, repeats)
    (calm, calm_cycles), (busy, busy_cycles) = (
        emulate(as_the_runtime_calls(kernel, request), [x, x], x) for request in (0, 1)
    )
    np.testing.assert_array_equal(calm, emulate(kernel, [x, x], x)[0])
    np.testing.assert_array_equal(busy, calm)
    assert busy_cycles - calm_cycles > 5 * 1000  # the handler ran again and again


def test_a_fault_in_the_back_end_names_the_file_and_a_way_round(monkeypatch, tmp_path):
    monkeypatch.setenv("BLOBKIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("blobkit.patches.cc.driver.build_kernel", lambda *_: {}["lost"])
    with pytest.raises(ToolError, match=r"(?s)mine\.c: the open compiler failed .* try -O1"):
        compile_c(CSource("void controlled_act(unsigned args) {}", "mine.c"))


def test_the_cache_key_covers_all_the_code_that_a_compilation_loads():
    script = """if True:
        import sys
        import blobkit.patches.cc.driver
        for name, module in sys.modules.items():
            if name.startswith("blobkit.") and name != "blobkit.patches":
                print(module.__file__)"""
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", script], cwd=ROOT, check=True, capture_output=True
    )
    files = [Path(line).resolve() for line in done.stdout.decode().splitlines()]
    assert {"chips.py", "twins.py", "clang.py"} <= {file.name for file in files}
    folders = [folder.resolve() for folder in SOURCE_FOLDERS]
    assert [file for file in files if not any(map(file.is_relative_to, folders))] == []
