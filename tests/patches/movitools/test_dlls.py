"""The worker against stand-in DLLs, which enforce the calling convention and misbehave on request."""

import psutil
import pytest

import blobkit
from blobkit._base.clang import CSource
from blobkit.patches.movitools import find_movitools
from blobkit.patches.movitools.dlls import DllStages
from blobkit.patches.toolchains import BuildOptions, Target, build_kernel

EMPTY = "void controlled_act(unsigned params) {}"
OBJECT = b"\0object\0002" + EMPTY.encode()


def build(dlls, text=EMPTY, chip="3720", **options):
    return build_kernel(CSource(text), Target(chip), BuildOptions(movi_dll_dir=dlls.root, **options))


def link(dlls, object_file=OBJECT):
    return DllStages(find_movitools(dlls.root), "3720", 60).link(object_file, b"script", ["mlibm.a"])


def test_each_stage_is_called_once_and_frees_its_results_in_any_folder(install):
    dlls = install("dll", "outils é 工具")
    assert build(dlls).kernel.notes.descriptor_size is None
    assert dlls.calls == ["compile", "assemble", "link"]
    assert dlls.links == [["mlibm.a"]]
    assert {path.name for path in dlls.spool.iterdir()} == {f"freed-{stage}" for stage in dlls.calls}


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        ("compile:crash", r"moviCompile64.dll crashed \(an access violation\)"),
        ("compile:overflow", r"moviCompile64.dll crashed \(a stack overflow\)"),
        ("compile:wild", "moviCompile64.dll gave a result that is empty or cannot be read"),
        ("compile:empty", "moviCompile64.dll gave a result that is empty or cannot be read"),
        ("assemble:exit", r"moviAsm64.dll ended its process \(status 7\)\nout of cheese"),
    ],
)
def test_a_failing_dll_is_named(dlls, monkeypatch, mode, message):
    monkeypatch.setenv("STAND_IN_MODE", mode)
    with pytest.raises(blobkit.ToolError, match=message):
        build(dlls)


def test_a_hang_is_stopped_and_leaves_no_process(dlls, monkeypatch):
    monkeypatch.setenv("STAND_IN_MODE", "compile:hang")
    before = set(psutil.Process().children())
    with pytest.raises(blobkit.ToolError, match=r"moviCompile64.dll did not finish in 0.3 s"):
        build(dlls, timeout=0.3)
    assert set(psutil.Process().children()) <= before


def test_megabytes_of_noise_leave_the_result_whole(dlls, monkeypatch):
    dlls.linked_elf = bytes(range(256)) * 1000
    monkeypatch.setenv("STAND_IN_MODE", "link:noise")
    output, messages = link(dlls)
    assert output == dlls.linked_elf
    assert "bytes left out" in messages
    assert len(messages) < 100_000
    assert "\x1b" not in messages


def test_a_crash_while_freeing_does_not_undo_the_result(dlls, monkeypatch):
    dlls.linked_elf = b"linked"
    monkeypatch.setenv("STAND_IN_MODE", "link:crash-after")
    assert link(dlls).output == b"linked"


def test_a_linker_that_exits_on_an_error_is_still_heard(dlls, monkeypatch):
    monkeypatch.setenv("STAND_IN_MODE", "link:exit-on-error")
    output, messages = link(dlls, b"\0object\0002void f(void); void controlled_act(unsigned p) { f(); }")
    assert output is None
    assert "undefined symbol: f" in messages


@pytest.mark.parametrize(
    ("content", "reason"), [(b"not a DLL", "it did not load"), ("moviAsm64.dll", "it lacks a function")]
)
def test_a_dll_that_does_not_load(dlls, content, reason):
    folder = dlls.root / "bin"
    content = (folder / content).read_bytes() if isinstance(content, str) else content
    (folder / "moviCompile64.dll").write_bytes(content)
    with pytest.raises(blobkit.MissingToolError, match=f"moviCompile64.dll: .*{reason}"):
        build(dlls)


def test_later_chips_are_refused(dlls):
    with pytest.raises(blobkit.UnsupportedError, match="cannot make code for NPU4000"):
        build(dlls, chip="4000")


def test_the_windows_executables(install):
    tools = install("win64", "outils é")
    assert build(tools).kernel.notes.toolchain == "movitools"
    assert tools.calls == ["compile", "link"]
