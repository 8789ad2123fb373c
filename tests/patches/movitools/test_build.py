"""What happens around the tools: caching, libraries, the linker script and checking their ELF."""

import io
import os
import re

import pytest
from elftools.elf.elffile import ELFFile

import blobkit
from blobkit._base.clang import CSource, run_zig
from blobkit.formats.kernels.kernel_elf import read_kernel_elf
from blobkit.patches.movitools.build import LINKER_SCRIPT
from blobkit.patches.toolchains import BuildOptions, Target, build_kernel

EMPTY = "void controlled_act(unsigned params) {}"
MATH = "void controlled_act(unsigned params) { *(float *)params = tanhf(*(float *)params); }"
ALL = ["mlibm.a", "mlibc_lite.a", "mlibcrt.a"]


@pytest.fixture
def tools(install):
    return install("linux64")


def build(tools, source=EMPTY, chip="3720", **options):
    source = CSource(source) if isinstance(source, str) else source
    return build_kernel(source, Target(chip), BuildOptions(movi_dll_dir=tools.root, **options))


def test_the_cache_knows_headers_options_scripts_and_tools(tools, tmp_path):
    header = tmp_path / "a.h"
    header.write_text("enum { A };")
    source = CSource(f'#include "a.h"\n{EMPTY}', folder=tmp_path)
    assert build(tools, source) == build(tools, source)
    assert len(tools.links) == 1
    header.write_text("enum { B };")
    build(tools, source)
    build(tools, source, optimization="1")
    build(tools, source, linker_script=b"mine")
    os.utime(tools.root / "linux64/bin/moviLLD", (1, 1))
    build(tools, source)
    assert tools.scripts == [LINKER_SCRIPT] * 3 + [b"mine", LINKER_SCRIPT]


def test_the_runtime_libraries_join_only_when_the_math_library_needs_them(tools):
    build(tools, MATH)
    assert tools.links == [["mlibm.a"], ALL]


def test_the_link_stubs_are_the_last_resort(tools):
    tools.runtime_defines = ("strtof",)
    assert build(tools, MATH).kernel.notes.descriptor_size is None
    assert tools.links == [["mlibm.a"], ALL, ["mlibm.a"]]


def test_a_kernel_that_calls_a_stub_is_warned_of(tools):
    text = """#define MLIBM_DEFINE_LINK_COMPAT 1
        #include <npunlock/npu3720_kernel.h>
        void controlled_act(unsigned p) { *(float *)p = strtof("1", 0); }"""
    assert "the kernel holds strtof" in build(tools, text, optimization="0").warnings[-1]


def test_a_missing_entry_point(tools):
    with pytest.raises(blobkit.CompileError, match="there is no function controlled_act"):
        build(tools, "void other(void) {}")


def test_a_bad_elf_is_refused_and_not_cached(tools):
    tools.linked_elf = b"junk"
    with pytest.raises(blobkit.UnknownFormatError, match="not a SHAVE kernel ELF"):
        build(tools)
    tools.linked_elf = None
    assert build(tools).kernel.text


def test_an_elf_from_the_real_movitools_is_accepted(tools, intel_kernels):
    tools.linked_elf = intel_kernels["activation_abs_3720xx"]
    text = ELFFile(io.BytesIO(tools.linked_elf)).get_section_by_name(".text").data()
    assert build(tools).kernel.text == text


def test_the_executables_build_for_later_chips(tools):
    assert build(tools, chip="4000").kernel.notes.chip == "4000"
    assert tools.chips == ["4000"]
    with pytest.raises(blobkit.MissingToolError, match=r"lacks mlibm\.a for NPU5010"):
        build(tools, chip="5010")


@pytest.mark.parametrize(
    ("script", "message"),
    [("kill -SEGV $$", "ended with status -11"), ("exit 0", "no result"), ("sleep 60", "did not finish")],
)
def test_a_failing_executable(tools, script, message):
    (tools.root / "linux64/bin/moviCompile").write_text(f"#!/bin/sh\n{script}\n")
    with pytest.raises(blobkit.ToolError, match=f"moviCompile .*{message}"):
        build(tools, timeout=0.3 if "sleep" in script else 60)


def link_with_lld(text, folder):
    """Link for x86 with the real lld, of which moviLLD is a fork, and relabel the result as SHAVE."""
    (folder / "k.ld").write_bytes(re.sub(rb"OUTPUT_\w+\(.*\)", b"", LINKER_SCRIPT))
    options = [
        "--target=i386-elf",
        "-ffunction-sections",
        "-fdata-sections",
        "-fno-asynchronous-unwind-tables",
    ]
    run_zig(["clang", *options, "-c", "-xc", "-", "-ok.o"], stdin=text, cwd=folder).check_returncode()
    options = ["-Tk.ld", "-e", "controlled_act", "-z", "max-page-size=0x10", "--gc-sections"]
    run_zig(["ld.lld", *options, "k.o", "-o", "k.elf"], cwd=folder).check_returncode()
    elf = (folder / "k.elf").read_bytes()
    return read_kernel_elf(elf[:18] + b"\2\0" + elf[20:])


def test_the_script_puts_the_entry_first_and_constants_in_text(tmp_path):
    text = (
        b'const char t[] = "table"; int f(int i) { return t[i]; } int controlled_act(int p) { return f(p); }'
    )
    kernel = link_with_lld(text, tmp_path)
    assert kernel.entry == 0x1D000000
    assert [function.name for function in kernel.notes.functions] == ["controlled_act", "f"]
    assert b"table" in kernel.text


@pytest.mark.parametrize(("variable", "section"), [(b"int n = 1;", ".arg.data"), (b"int n;", ".bss")])
def test_mutable_globals_are_refused(tmp_path, variable, section):
    with pytest.raises(blobkit.UnsupportedError, match=f"outside .text, in {section}"):
        link_with_lld(variable + b"void controlled_act(unsigned p) { n++; }", tmp_path)
