"""Whatever is damaged in the cache is made again."""

import os

import pytest

from blobkit._base import cache, seals, wine
from blobkit._base.errors import MissingToolError
from blobkit.doctor import diagnosis
from blobkit.intel import install, offline

PROGRAM = "#include <windows.h>\nvoid start(void) { ExitProcess(7); }\n"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOBKIT_CACHE_DIR", str(tmp_path / "cache"))


def test_a_program_is_rebuilt_whatever_was_cut(tmp_path):
    (source := tmp_path / "seven.c").write_text(PROGRAM)
    size = wine.build_program(source).stat().st_size
    for patterns in (
        ["windows/*"],
        ["windows*/*", "zig/o/*/*.lib"],
        ["windows*/*", "zig/o/*/*.obj", "zig/h/*"],
    ):
        cut = [path for pattern in patterns for path in cache.cache_root().glob(pattern)]
        assert len(cut) >= len(patterns)
        for path in cut:
            os.truncate(path, path.stat().st_size // 2)
        assert wine.build_program(source).stat().st_size == size


def test_a_file_in_a_folders_place_gives_way():
    cache.cache_folder("other").with_name("kind").write_bytes(b"junk")
    assert cache.cache_folder("kind").is_dir()


def test_a_seal_sees_a_changed_byte_and_forgives_a_new_time(tmp_path):
    (path := tmp_path / "library").write_bytes(b"whole")
    seals.seal(tmp_path, [path])
    sealed = path.stat()
    os.utime(path, (1, 1))
    assert seals.broken_files(tmp_path) == []
    path.write_bytes(b"whale")
    os.utime(path, ns=(sealed.st_atime_ns, sealed.st_mtime_ns))
    assert seals.broken_files(tmp_path, thorough=True) == ["library"]


@pytest.mark.parametrize("victim", ["system.reg", "drive_c/windows/system32/kernel32.dll"])
def test_damage_to_wines_prefix_is_seen(tmp_path, victim):
    for folder in ("drive_c/windows/system32", "dosdevices/c:", "dosdevices/z:"):
        if os.name == "nt":
            pytest.skip("Windows has no Wine prefix")
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "system.reg").write_text("WINE REGISTRY Version 2\n\n#arch=win64\n")
    (tmp_path / "drive_c/windows/system32/kernel32.dll").write_bytes(b"MZ code")
    wine._seal_prefix(tmp_path)
    assert not wine._is_damaged(tmp_path)
    os.truncate(tmp_path / victim, 2)
    assert wine._is_damaged(tmp_path)


def test_a_damaged_compiler_is_named_and_not_the_model(monkeypatch):
    monkeypatch.setattr(wine, "require_wine", lambda: None)
    monkeypatch.setattr(wine, "can_run_windows_programs", lambda: True)
    folder = cache.cache_folder("intel-compiler") / install.DEFAULT_VERSION
    folder.mkdir()
    for name in install._REQUIRED:
        (folder / name).write_bytes(b"MZ code")
    seals.seal(folder, folder.glob("*.dll"))
    assert diagnosis._offline().status == "ok"
    os.truncate(folder / "tbb12.dll", 2)
    assert diagnosis._offline().status == "failed"
    with pytest.raises(
        MissingToolError, match=r"damaged in blobkit's cache \(tbb12.dll\)\nRun `blobkit setup"
    ):
        offline.compile_ir(b"<net/>", b"")
