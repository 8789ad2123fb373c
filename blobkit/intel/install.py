"""Installing Intel's compiler, which is published only inside the Windows wheel of OpenVINO."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import sys
import sysconfig
import tempfile
import time
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from blobkit._base import wine
from blobkit._base.cache import cache_folder, cache_root
from blobkit._base.errors import InputError, MissingToolError, UnsupportedError
from blobkit._base.process import run_tool
from blobkit._base.progress import log
from blobkit._base.seals import broken_files, seal
from blobkit._base.text import printable

DEFAULT_VERSION = "2026.5.1"
OLDEST_VERSION = "2026.2.1"  # earlier wheels do not expose the compiler's C API

_KIND = "intel-compiler"
_COMPILER = "openvino_intel_npu_compiler.dll"
_REQUIRED = (_COMPILER, "openvino_intel_npu_compiler_loader.dll", "tbb12.dll")
_WANTED = re.compile(r"openvino/libs/(openvino_intel_npu_compiler|tbb)\w*\.dll|.*\.dist-info/licenses/.*[^/]")
_VERSION = re.compile(r"[0-9]{4}\.[0-9]{1,3}\.[0-9]{1,3}")
_DOWNLOAD_SECONDS = 3600


@dataclass(frozen=True)
class Installation:
    version: str  # of the OpenVINO release
    folder: Path

    @property
    def compiler_library(self) -> Path:
        return self.folder / _COMPILER

    @property
    def complete(self) -> bool:
        return all((self.folder / name).is_file() for name in _REQUIRED)

    def damage(self, thorough: bool = False) -> MissingToolError | None:
        """The error to raise if a library has changed since `install`, which alone may download it again."""
        broken = broken_files(self.folder, thorough=thorough)
        if not broken:
            return None
        return MissingToolError(
            f"Intel's compiler is damaged in blobkit's cache ({', '.join(broken)})",
            f"Run `blobkit setup --openvino {self.version}`, which installs it again.",
            file=self.folder,
        )


def installations() -> list[Installation]:
    """Every installed version, the newest first."""
    folders = (folder for folder in (cache_root() / _KIND).glob("*") if _VERSION.fullmatch(folder.name))
    found = [Installation(folder.name, folder) for folder in folders]
    return sorted((one for one in found if one.complete), key=lambda one: _numbers(one.version), reverse=True)


def find_installation(version: str | None = None) -> Installation | None:
    """That version, if it is installed. With no version: the default one, or else the newest installed."""
    wanted = _place(DEFAULT_VERSION if version is None else version)
    if wanted.complete:
        return wanted
    return next(iter(installations()), None) if version is None else None


def install(version: str = DEFAULT_VERSION) -> Installation:
    """Download the compiler unless it is there, and prove that it starts.

    Without Wine the download is kept, and MissingToolError says how to get Wine.
    """
    from blobkit.intel.worker import Worker

    installation = _place(version)
    if not installation.complete or installation.damage(thorough=True):
        _download(installation)
    if not wine.NATIVE:
        wine.require_wine()
    worker = Worker(installation.folder)
    worker.stop()
    seal(installation.folder, installation.folder.glob("*.dll"))  # an earlier release left no seal
    log.info("Intel's compiler %d.%d (OpenVINO %s) is ready", *worker.compiler_version, version)
    return installation


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _place(version: str) -> Installation:
    if not _VERSION.fullmatch(version):
        raise InputError(f"{version!r} is not an OpenVINO release", f"Give one such as {DEFAULT_VERSION}.")
    if _numbers(version) < _numbers(OLDEST_VERSION):
        raise UnsupportedError(
            f"the compiler in OpenVINO {version} cannot run on its own", f"Use {OLDEST_VERSION} or later."
        )
    return Installation(version, cache_root() / _KIND / version)


def _download(installation: Installation) -> None:
    parent = cache_folder(_KIND)
    _remove_abandoned_downloads(parent)
    log.info("Downloading OpenVINO %s for Windows (about 90 MB) with pip", installation.version)
    try:
        with tempfile.TemporaryDirectory(prefix=".download-", dir=parent) as scratch:
            unpacked = Installation(installation.version, Path(scratch) / "unpacked")
            _unpack(_fetch_wheel(installation.version, Path(scratch)), unpacked)
            seal(unpacked.folder, unpacked.folder.glob("*.dll"))
            _move_into_place(unpacked, installation)
    except OSError as error:
        raise InputError(
            f"cannot install Intel's compiler here: {error.strerror or error}",
            "Make room for 250 MB, or set BLOBKIT_CACHE_DIR to another folder.",
            file=parent,
        ) from None


def _move_into_place(unpacked: Installation, installation: Installation) -> None:
    """One rename makes it appear whole. If another process got there first, its copy stands."""
    try:
        if installation.folder.exists() and (not installation.complete or installation.damage(thorough=True)):
            installation.folder.rename(unpacked.folder.with_name("damaged"))
        unpacked.folder.rename(installation.folder)
    except OSError:
        if not installation.complete or installation.damage(thorough=True):
            raise


def _remove_abandoned_downloads(parent: Path) -> None:
    for folder in parent.glob(".download-*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > 2 * _DOWNLOAD_SECONDS:
                shutil.rmtree(folder)


def _pip() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    # An environment made by uv has no pip, but its Python carries one that runs from its wheel.
    for bundled in Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl"):
        return [sys.executable, os.fspath(bundled / "pip")]
    if found := shutil.which("pip") or shutil.which("pip3"):
        return [found]
    raise MissingToolError(
        "pip is missing, and it downloads Intel's compiler",
        "Install it into this environment, for example with `python -m ensurepip` or `uv pip install pip`.",
    )


def _fetch_wheel(version: str, folder: Path) -> Path:
    """pip's own configuration chooses the index, the proxy and the certificates."""
    target = ["--platform", "win_amd64", "--python-version", "3.12", "--only-binary", ":all:", "--no-deps"]
    quiet = ["--quiet", "--no-input", "--disable-pip-version-check"]
    command = [*_pip(), "download", *target, *quiet, "--dest", os.fspath(folder), f"openvino=={version}"]
    result = run_tool(command, timeout=_DOWNLOAD_SECONDS)
    wheel = next(folder.glob("openvino-*.whl"), None)
    if result.returncode or wheel is None:
        said = "\n".join(result.stderr.decode(errors="replace").strip().splitlines()[-3:])
        raise MissingToolError(
            f"pip could not download OpenVINO {version} for Windows:\n" + printable(said, keep="\n"),
            "Check the version, the network and pip's configuration. With no network, put the "
            "cp312 win_amd64 wheel in a folder, and set PIP_NO_INDEX=1 and PIP_FIND_LINKS to that folder.",
        )
    return wheel


def _unpack(wheel: Path, into: Installation) -> None:
    """Only the compiler's libraries and their licences: no Python, and so no telemetry."""
    into.folder.mkdir()
    try:
        with zipfile.ZipFile(wheel) as archive:
            for member in filter(_WANTED.fullmatch, archive.namelist()):
                name = PurePosixPath(member.replace("\\", "/")).name
                with archive.open(member) as source, (into.folder / name).open("wb") as copy:
                    shutil.copyfileobj(source, copy, 1 << 20)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise MissingToolError(
            f"the download is damaged: {error}", "Run `pip cache purge` and try again.", file=wheel.name
        ) from None
    if not into.complete:
        raise MissingToolError(
            "this wheel holds no NPU compiler", f"Install version {DEFAULT_VERSION}.", file=wheel.name
        )
