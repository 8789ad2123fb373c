"""A stand-in for Intel's library, built here and run by the real worker."""

import shutil
from pathlib import Path

import pytest

from blobkit._base import wine
from blobkit._base.cache import cache_folder
from blobkit.intel import install
from blobkit.intel import offline as offline_module

LIBRARIES = ("openvino_intel_npu_compiler.dll", "openvino_intel_npu_compiler_loader.dll", "tbb12.dll")


@pytest.fixture(scope="session")
def stand_in_library(windows):
    return wine.build_program(Path(__file__).with_name("stand_in_vcl.c"), "-shared")


@pytest.fixture
def private_cache(windows, tmp_path, monkeypatch):
    """An empty cache in an awkward path, but for the Wine prefix and zig's files, which are slow to make."""
    root = tmp_path / "a caché 缓存"
    root.mkdir()
    for kind in () if wine.NATIVE else ("wine", "windows", "zig"):
        (root / kind).symlink_to(cache_folder(kind))
    monkeypatch.setenv("BLOBKIT_CACHE_DIR", str(root))
    offline_module.stop_workers()
    yield root
    offline_module.stop_workers()


@pytest.fixture
def stand_in(stand_in_library, private_cache):
    """The folder of the default installation, which now holds the stand-in."""
    folder = private_cache / "intel-compiler" / install.DEFAULT_VERSION
    folder.mkdir(parents=True)
    for name in LIBRARIES:
        shutil.copy(stand_in_library, folder / name)
    return folder
