"""Finding MoviTools, and choosing a toolchain."""

import shutil

import pytest

import blobkit
from blobkit import samples
from blobkit._base import wine
from blobkit._base.clang import CSource
from blobkit.cli import main
from blobkit.patches.movitools import find_movitools, set_default_directory
from blobkit.patches.toolchains import BuildOptions, Target, build_kernel

DLLS = ("bin/moviCompile64.dll", "bin/moviAsm64.dll", "bin/moviLLD64.dll")
EMPTY = CSource("void controlled_act(unsigned params) {}")


def unpack(root, names=DLLS):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_precedence(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOBKIT_MOVITOOLS_DIR", "")
    assert find_movitools() is None
    for variable in ("NPUNLOCK_MOVITOOLS_DIR", "BLOBKIT_MOVITOOLS_DIR"):
        monkeypatch.setenv(variable, str(unpack(tmp_path / variable)))
        assert find_movitools().root.name == variable
    set_default_directory(unpack(tmp_path / "default"))
    assert find_movitools().root.name == "default"
    assert find_movitools(unpack(tmp_path / "argument")).root.name == "argument"
    set_default_directory(None)
    assert find_movitools().root.name == "BLOBKIT_MOVITOOLS_DIR"


@pytest.mark.parametrize("spelling", ["{top}", "{root}", "{root}/bin", '"{root}"', "~", "pilote é"])
def test_ways_to_name_it(tmp_path, monkeypatch, spelling):
    root = unpack(tmp_path / "pilote é" / "Source" / "x64" / "MVC_DEPEND")
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    found = find_movitools(spelling.format(top=tmp_path, root=root))
    assert (found.root, found.layout, found.needs_wine) == (root, "dll", not wine.NATIVE)


def test_the_last_of_several_versions_and_a_32_bit_compiler(tmp_path):
    for version in ("24.01.1", "25.06.2"):
        unpack(tmp_path / version, ["win32/bin/moviCompile.exe", "win64/bin/moviLLD.exe"])
    found = find_movitools(tmp_path)
    assert (found.root.name, found.layout) == ("25.06.2", "win64")


def test_a_moved_installation_is_found_again(tmp_path):
    unpack(tmp_path / "old")
    assert find_movitools(tmp_path).root.name == "old"
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert find_movitools(tmp_path).root.name == "new"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "not a folder that exists"),
        ("x" * 300, "not a folder that exists"),
        ("package/setup.exe", "this is a file"),
        ("package", "there is no bin/moviCompile64.dll"),
        ("partial", "lacks bin/moviLLD64.dll"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_folder_says_who_named_it(tmp_path, monkeypatch, name, message):
    unpack(tmp_path / "package", ["setup.exe"])
    unpack(tmp_path / "partial", DLLS[:2])
    monkeypatch.setenv("NPUNLOCK_MOVITOOLS_DIR", str(tmp_path / name))
    with pytest.raises(blobkit.MissingToolError, match=f"{message}.*NPUNLOCK_MOVITOOLS_DIR"):
        find_movitools()


def test_an_empty_name_is_a_value_error():
    with pytest.raises(ValueError, match="not the name of a MoviTools folder"):
        set_default_directory("")


def test_a_named_toolchain_never_falls_back(tmp_path, capsys):
    command = ["cc", str(samples.GELU), "-o", str(tmp_path / "k.elf")]
    assert main([*command, "--toolchain", "movitools"]) == 3
    assert "--movi-dll-dir" in capsys.readouterr().err
    assert main([*command, "--movi-dll-dir", str(tmp_path)]) == 3
    assert not (tmp_path / "k.elf").exists()
    assert main([*command, "--movi-dll-dir", str(tmp_path), "--toolchain", "open"]) == 0


def test_auto_is_open_when_nothing_is_configured():
    built = build_kernel(EMPTY, Target(), BuildOptions(linker_script=b"SECTIONS {}"))
    assert built.kernel.notes.toolchain == "open"
    assert built.warnings == ("the open toolchain ignores the linker script",)


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf")])
def test_a_bad_timeout(timeout):
    with pytest.raises(blobkit.InputError, match="the timeout is"):
        BuildOptions(timeout=timeout)


@pytest.mark.skipif(wine.NATIVE, reason="needs a system that uses Wine")
def test_the_dlls_without_wine(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOBKIT_WINE", str(tmp_path / "wine"))
    with pytest.raises(blobkit.MissingToolError, match="BLOBKIT_WINE"):
        build_kernel(EMPTY, Target(), BuildOptions(movi_dll_dir=unpack(tmp_path, [*DLLS, "lib/mlibm.a"])))
