"""What Linux says about its NPUs, in sysfs and the file system. Everything here only reads."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from blobkit.device.abi import INTEL
from blobkit.formats.chips import chip_with_pci_id

ROOT = Path("/")
MODULE = "intel_vpu"
_ACCELERATOR_CLASS = 0x1200
_INTERFACE_BITS = 8  # below the class and the subclass, in a PCI class code
_FIRMWARE_HEADER_BYTES = 4096
_FIRMWARE_VERSION_BYTES = 256  # the version is text, and follows the header


class Npu(NamedTuple):
    folder: Path  # in sysfs; its name is the PCI address
    device_id: int
    driver: str | None  # the kernel module that is bound to it

    @property
    def node(self) -> Path | None:
        """Its file under /dev, which need not exist."""
        name = next((entry.name for entry in entries(self.folder / "accel")), None)
        return ROOT / "dev/accel" / name if name else None

    @property
    def debugfs(self) -> Path:
        return ROOT / "sys/kernel/debug/accel" / self.folder.name


def read_text(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return None


def read_number(path: Path) -> int | None:
    try:
        return int(read_text(path) or "", 0)
    except ValueError:
        return None


def entries(folder: Path, pattern: str = "*") -> list[Path]:
    try:
        return sorted(folder.glob(pattern))
    except OSError:
        return []


def shown(path: Path) -> str:
    """The path as the system names it."""
    return f"/{path.relative_to(ROOT).as_posix()}" if path.is_relative_to(ROOT) else str(path)


def link_name(link: Path) -> str | None:
    try:
        return link.readlink().name
    except OSError:
        return None


def kernel_release() -> str:
    return read_text(ROOT / "proc/sys/kernel/osrelease") or ""


def find_npus() -> list[Npu]:
    found = []
    for folder in entries(ROOT / "sys/bus/pci/devices"):
        if read_number(folder / "vendor") != INTEL:
            continue
        device_id = read_number(folder / "device") or 0
        driver = link_name(folder / "driver")
        pci_class = (read_number(folder / "class") or 0) >> _INTERFACE_BITS
        is_accelerator = pci_class == _ACCELERATOR_CLASS
        if chip_with_pci_id(device_id) or driver == MODULE or (is_accelerator and driver is None):
            found.append(Npu(folder, device_id, driver))
    return found


def other_accelerators() -> Iterator[tuple[str, str]]:
    """The node and the kernel module of each device under /dev/accel that is not an Intel NPU."""
    for folder in entries(ROOT / "sys/class/accel"):
        if (driver := link_name(folder / "device/driver")) != MODULE:
            yield folder.name, driver or "unknown"


def firmware_file(device_id: int) -> Path | None:
    """The file that the kernel would load: the newest interface version, from the first folder with it."""
    chip = chip_with_pci_id(device_id)
    if chip is None:
        return None
    release = kernel_release()
    folders = [
        ROOT / "lib/firmware" / sub / "intel/vpu" for sub in (f"updates/{release}", "updates", release, "")
    ]
    paths = (
        folder / f"{chip.firmware}{version}.bin{packing}"
        for version in ("_v1", "_v0.0")
        for packing in ("", ".zst", ".xz")
        for folder in folders
    )
    return next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113 (never raises)


def firmware_version(device_id: int) -> str | None:
    """That of the running firmware where debugfs is readable, else that of the installed file."""
    npu = next((npu for npu in find_npus() if npu.device_id == device_id), None)
    if npu is None:
        return None
    if running := read_text(npu.debugfs / "fw_version"):
        return running
    path = firmware_file(device_id)
    start = _file_start(path) if path else b""
    text = start[_FIRMWARE_HEADER_BYTES:].partition(b"\0")[0].decode(errors="replace").strip()
    return text if text and text.isascii() and text.isprintable() else None


def _file_start(path: Path) -> bytes:
    import lzma

    from blobkit._base.errors import BlobkitError
    from blobkit._base.process import run_tool

    size = _FIRMWARE_HEADER_BYTES + _FIRMWARE_VERSION_BYTES
    with suppress(OSError, EOFError, lzma.LZMAError, BlobkitError):
        if path.suffix == ".zst":  # systems that pack their firmware this way have the program
            return run_tool(["zstd", "-dcf", path], timeout=10).stdout[:size]
        with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as stream:
            return stream.read(size)
    return b""


def find_library(name: str) -> Path | None:
    """Where the dynamic linker would find a shared library."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    for file in entries(ROOT / "etc/ld.so.conf.d", "*.conf"):
        folders += (read_text(file) or "").splitlines()
    folders += [f"/{prefix}lib{sub}" for prefix in ("usr/", "") for sub in ("/x86_64-linux-gnu", "64", "")]
    paths = (ROOT / folder.strip().lstrip("/") / name for folder in folders if folder.startswith("/"))
    return next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113 (never raises)
