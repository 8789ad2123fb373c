"""Which NPUs this machine has. The driver is asked once, in a child process."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from blobkit._base.errors import BlobkitError, MissingToolError, ToolError
from blobkit.device.info import DeviceInfo
from blobkit.device.options import LOADER_VARIABLE, default_index, loader_path
from blobkit.formats.chips import CHIPS, DEFAULT_CHIP, chip_with_pci_id

LISTING_DEADLINE = 30.0


def may_have_npu() -> bool:
    """A look at the system's device list, which loads no library and starts no process."""
    return bool(os.environ.get(LOADER_VARIABLE)) or system_has_npu()


def system_has_npu() -> bool:
    if sys.platform == "win32":
        from blobkit.device import windows

        return bool(windows.find_npus())
    from blobkit.device import linux

    return any(npu.driver == linux.MODULE for npu in linux.find_npus())


def list_devices() -> tuple[DeviceInfo, ...]:
    """Raises if there is none."""
    found = _ask_driver(loader_path())
    if isinstance(found, BlobkitError):
        raise type(found)(found.cause, found.advice)
    return found


@cache
def _ask_driver(loader: str) -> tuple[DeviceInfo, ...] | BlobkitError:
    """A failure is remembered too: a driver that hangs costs its deadline only once."""
    from blobkit.device import child, linux

    try:
        listed = child.ask({"job": "list", "loader": loader}, deadline=LISTING_DEADLINE).result
    except BlobkitError as error:
        return error
    devices = (DeviceInfo(**{**one, "compiler_version": tuple(one["compiler_version"])}) for one in listed)
    return tuple(replace(info, firmware_version=linux.firmware_version(info.device_id)) for info in devices)


def find_device(index: int | None = None) -> DeviceInfo:
    index = default_index() if index is None else index
    devices = list_devices()
    if not 0 <= index < len(devices):
        listing = "\n".join(f"  npu:{info.index}: {info}" for info in devices)
        raise MissingToolError(f"there is no npu:{index}", f"This machine has:\n{listing}")
    return devices[index]


def default_chip() -> str:
    """The chip of this machine's NPU, even one that has no working driver yet; or else DEFAULT_CHIP."""
    pci_ids = _system_pci_ids()
    if may_have_npu():
        with suppress(MissingToolError, ToolError):
            pci_ids = [find_device().device_id]
    chips = filter(None, map(chip_with_pci_id, pci_ids))
    return next((chip.name for chip in chips if chip.name in CHIPS), DEFAULT_CHIP)


def _system_pci_ids() -> list[int]:
    from blobkit.device import linux, windows

    found: Sequence[linux.Npu | windows.Accelerator]
    found = windows.find_npus() if sys.platform == "win32" else linux.find_npus()
    return [npu.device_id for npu in found]
