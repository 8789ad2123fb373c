"""What Windows says about its NPUs, in the registry and the configuration manager. It is only read."""

from __future__ import annotations

import ctypes
import re
import sys
from typing import NamedTuple

from blobkit.formats.chips import chip_with_pci_id

_PCI = r"SYSTEM\CurrentControlSet\Enum\PCI"
_CLASSES = r"SYSTEM\CurrentControlSet\Control\Class"
_COMPUTE_ACCELERATOR = "{f01a9d53-3ff6-48d2-9f97-c8a7004be10c}"
_HARDWARE_ID = re.compile(r"VEN_([0-9A-F]{4})&DEV_([0-9A-F]{4})", re.IGNORECASE)


class Accelerator(NamedTuple):
    vendor_id: int
    device_id: int
    problem: int  # Device Manager's code; 0 if it works
    driver_version: str | None  # None if no driver is installed
    level_zero_driver: str | None  # the path of its DLL


def find_accelerators(vendor: str = "") -> list[Accelerator]:
    """Intel's NPUs, with a driver or without, and whatever else is of their device class."""
    found = []
    for hardware in subkeys(_PCI):
        ids = _HARDWARE_ID.match(hardware)
        if not ids or not ids[1].startswith(vendor):
            continue
        vendor_id = int(ids[1], 16)
        device_id = int(ids[2], 16)
        for instance in subkeys(rf"{_PCI}\{hardware}"):
            key = rf"{_PCI}\{hardware}\{instance}"
            is_known = ids[1] == "8086" and chip_with_pci_id(device_id) is not None
            if not is_known and (value(key, "ClassGUID") or "").lower() != _COMPUTE_ACCELERATOR:
                continue
            problem = problem_code(rf"PCI\{hardware}\{instance}")
            if problem is not None:
                driver = rf"{_CLASSES}\{value(key, 'Driver')}"
                facts = value(driver, "DriverVersion"), value(driver, "LevelZeroDriverPath")
                found.append(Accelerator(vendor_id, device_id, problem, *facts))
    return found


def find_npus() -> list[Accelerator]:
    return find_accelerators("8086")


if sys.platform == "win32":
    import winreg

    def subkeys(path: str) -> list[str]:
        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
                return [winreg.EnumKey(key, index) for index in range(winreg.QueryInfoKey(key)[0])]
        except OSError:
            return []

    def value(path: str, name: str) -> str | None:
        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
                found = winreg.QueryValueEx(key, name)[0]
        except OSError:
            return None
        return str(found[0] if isinstance(found, list) and found else found)

    def problem_code(instance_id: str) -> int | None:
        """None for a device that the registry remembers, but that is no longer there."""
        manager = ctypes.WinDLL("cfgmgr32")
        node = ctypes.c_uint32()
        status = ctypes.c_uint32()
        problem = ctypes.c_uint32()
        if manager.CM_Locate_DevNodeW(ctypes.byref(node), instance_id, 0):
            return None
        manager.CM_Get_DevNode_Status(ctypes.byref(status), ctypes.byref(problem), node, 0)
        return problem.value

else:

    def subkeys(path: str) -> list[str]:
        return []

    def value(path: str, name: str) -> str | None:
        return None

    def problem_code(instance_id: str) -> int | None:
        return None
