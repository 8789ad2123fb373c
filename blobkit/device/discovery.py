"""Which NPUs this machine has. The driver is asked once, in a child process."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from functools import cache

from blobkit._base.errors import BlobkitError, MissingToolError
from blobkit.device.info import DeviceInfo
from blobkit.device.options import LOADER_VARIABLE, default_index, loader_path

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
