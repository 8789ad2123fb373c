"""Kernels built by MoviTools, run in real blobs. `pytest -m movitools` runs these on the real thing."""

import json

import numpy as np
import pytest

import blobkit
from blobkit import samples
from blobkit._base.clang import CSource
from blobkit.cli import main
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.formats.shave.assembler import assemble
from blobkit.patches.movitools import default_directory, set_default_directory
from blobkit.patches.toolchains import BuildOptions, Target, build_kernel
from blobkit.samples import reference
from tests.evidence import ROOT
from tests.running.test_device_limits import JUMP_TABLE

NPUNLOCK_KERNEL = b"""
#define MLIBM_DEFINE_LINK_COMPAT 1
#include <npunlock/npu3720_kernel.h>
#ifndef BLOBKIT_MOVITOOLS
#error
#endif
void controlled_act(unsigned params) {
    act_abi_invocation call;
    ACT_ABI_LOAD_INVOCATION32_OR_RETURN(params, call);
    const __fp16 *x = ACT_ABI_INPUT_PTR32(const __fp16, call, 0);
    __fp16 *y = ACT_ABI_OUTPUT_PTR32(__fp16, call, 1);
    for (unsigned i = 0; i < call.element_count; i++) y[i] = (float)x[i] + STEP;
}
"""


def build(source, folder, **options):
    return build_kernel(source, Target(), BuildOptions("movitools", movi_dll_dir=folder, **options))


def test_the_sample_kernel_builds_from_the_command_line_and_matches_numpy(movitools, tmp_path, capsys):
    output = tmp_path / "gelu.blob"
    command = ["patch", str(samples.ABS_F32), "--kernel", str(samples.GELU), "-o", str(output), "--json"]
    assert main([*command, "--movi-dll-dir", str(movitools.parent)]) == 0
    assert json.loads(capsys.readouterr().out)["new_kernel"]["toolchain"] == "movitools"
    assert default_directory() is None
    assert blobkit.open(output).check(reference.gelu, atol=1e-5, backend="emulator").passed


def test_fp16_builds_and_its_miscompile_is_warned_of(movitools):
    text = """#include <blobkit/kernel.h>
    #include <blobkit/shave.h>
    typedef _Float16 half4 __attribute__((ext_vector_type(4)));
    BLOBKIT_KERNEL(args) {
        *(bk_float4 *)bk_data(args, 1) = __builtin_convertvector(*(half4 *)bk_data(args, 0), bk_float4);
    }"""
    (warning,) = build(CSource(text), movitools).warnings
    assert "miscompiles __builtin_convertvector" in warning


def test_a_kernel_with_a_jump_table_is_built_again_without(install):
    tools = install("linux64")
    tools.linked_elf = write_kernel_elf(assemble(JUMP_TABLE))
    build(CSource(f"void controlled_act(unsigned args) {{}} // {tools.root}"), tools.root)
    assert tools.calls == ["compile", "link"] * 2


def test_an_npunlock_kernel_takes_its_offsets_from_the_blob(movitools):
    set_default_directory(movitools)
    carrier = blobkit.open(ROOT / "tests/data/abs_f16_narrow.blob")
    patched = carrier.patch(NPUNLOCK_KERNEL, definitions=["STEP=3"])
    (port,) = patched.inputs
    x = (np.arange(np.prod(port.shape)) % 64).astype(np.float16).reshape(port.shape)
    (y,) = patched.run(x, backend="emulator").values()
    np.testing.assert_array_equal(y, x + 3)
    assert (carrier.descriptor_size, patched.change.new_kernel.toolchain) == (0x24, "movitools")


def test_errors_name_the_users_own_files_and_lines(movitools, tmp_path):
    (tmp_path / "my header.h").write_bytes(b"\xef\xbb\xbf#pragma once\r\n\r\nint first = in_header;\r\n")
    path = tmp_path / "k.c"
    path.write_text('#include <blobkit/kernel.h>\n#include "my header.h"\n\nint second = in_source;\n')
    with pytest.raises(blobkit.CompileError) as raised:
        build(CSource.from_file(path, ["A=1", "B"]), movitools)
    assert "my header.h:3:13: error" in str(raised.value)
    assert "k.c:4:14: error" in str(raised.value)


def test_notes_and_warnings(movitools):
    text = "#include <blobkit/kernel.h>\nBLOBKIT_KERNEL(args) {\n    args == 1;\n}\n"
    built = build(CSource(text, "idle.c"), movitools)
    notes = built.kernel.notes
    assert (notes.name, notes.toolchain, notes.chip, notes.descriptor_size) == (
        "idle.c",
        "movitools",
        "3720",
        40,
    )
    assert built.kernel.entry == 0x1D000000
    (warning,) = built.warnings
    assert warning.startswith("idle.c:3:10: warning: ")
    assert "args == 1;" in warning


def test_an_undefined_function_is_named(movitools):
    with pytest.raises(blobkit.CompileError, match=r"undefined.*nowhere"):
        build(CSource("void nowhere(void);\nvoid controlled_act(unsigned p) { nowhere(); }"), movitools)
