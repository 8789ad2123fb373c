"""Installing, with pip pointed at a local folder that holds a stand-in wheel."""

import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from blobkit._base import wine
from blobkit._base.errors import InputError, MissingToolError
from blobkit.intel import offline
from blobkit.intel.install import DEFAULT_VERSION, find_installation, install, installations
from tests.intel.conftest import LIBRARIES


@pytest.fixture
def publish(stand_in_library, private_cache, tmp_path, monkeypatch):
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))

    def publish(version, libraries=LIBRARIES):
        path, info = wheels / f"openvino-{version}-cp312-cp312-win_amd64.whl", f"openvino-{version}.dist-info"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: openvino\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nTag: cp312-cp312-win_amd64\n")
            wheel.writestr(f"{info}/licenses/LICENSE", "terms")
            wheel.writestr("openvino/__init__.py", "")
            for name in libraries:
                wheel.write(stand_in_library, f"openvino/libs/{name}")
        return path

    return publish


def test_concurrent_and_repeated_installs_leave_one_whole_copy(publish, private_cache):
    wheel = publish(DEFAULT_VERSION)
    assert find_installation() is None
    assert not offline.is_available()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(install, [DEFAULT_VERSION] * 2)
    wheel.unlink()
    assert first == second == install() == find_installation()
    assert offline.is_available()
    assert os.listdir(private_cache / "intel-compiler") == [DEFAULT_VERSION]  # noqa: PTH208
    assert {path.name for path in first.folder.iterdir()} == {*LIBRARIES, "LICENSE", "blobkit-seal-v1.json"}


def test_versions_live_side_by_side_and_a_damaged_one_is_repaired(publish, stand_in):
    publish("2026.10.0")
    publish(DEFAULT_VERSION)
    install("2026.10.0")
    assert [one.version for one in installations()] == ["2026.10.0", DEFAULT_VERSION]
    assert find_installation().version == DEFAULT_VERSION
    find_installation().compiler_library.unlink()
    assert find_installation(DEFAULT_VERSION) is None
    assert find_installation().version == "2026.10.0"
    assert install().compiler_library.is_file()


def test_a_failed_download_says_why_and_leaves_nothing(publish, private_cache):
    with pytest.raises(MissingToolError, match=r"(?s)pip could not download.*No matching distribution"):
        install()
    publish(DEFAULT_VERSION, libraries=["tbb12.dll"])
    with pytest.raises(MissingToolError, match="holds no NPU compiler"):
        install()
    assert not any((private_cache / "intel-compiler").iterdir())
    with pytest.raises(MissingToolError, match="blobkit setup"):
        offline.compile_ir(b"<", b"")


@pytest.mark.skipif(wine.NATIVE, reason="Windows needs no Wine")
def test_without_wine_the_library_stays_and_the_remedy_is_named(stand_in, monkeypatch):
    monkeypatch.delenv("BLOBKIT_WINE", raising=False)
    monkeypatch.setattr(wine, "_WINE_NAMES", ("no-such-wine",))
    with pytest.raises(MissingToolError, match=r"(?s)Wine is missing.*apt install"):
        install()
    assert find_installation().compiler_library.is_file()
    assert not offline.is_available()


@pytest.mark.parametrize("version", ["2026.1.0", "latest", "../2026.5.1", "2026.5.1 --pre", ""])
def test_unusable_versions_are_refused(version):
    with pytest.raises(InputError):
        install(version)
