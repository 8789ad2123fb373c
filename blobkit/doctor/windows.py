"""What stands between a Windows user and the NPU."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from blobkit.device import windows
from blobkit.device.abi import INTEL
from blobkit.device.errors import WHERE_HANGS_SHOW
from blobkit.device.info import describe_product
from blobkit.device.options import LOADER_VARIABLE, loader_path
from blobkit.doctor.checks import Check

_INSTALL = "Install Intel's NPU driver for Windows, from Intel or through Windows Update."
_REINSTALL = "Uninstall the device and its driver in Device Manager, and install Intel's NPU driver again."
_MAKERS = {0x1022: "AMD's NPU", 0x17CB: "Qualcomm's accelerator", 0x1DA3: "Intel's Gaudi"}
# Device Manager's problem codes.
_PROBLEMS = {
    10: ("cannot_start", "the device cannot start", _REINSTALL),
    14: ("needs_restart", "the device needs a restart", "Restart Windows."),
    22: ("disabled", "the device is disabled", "Enable it in Device Manager."),
    28: ("no_driver", "no driver is installed", _INSTALL),
    43: ("stopped", "Windows stopped the device after a failure", WHERE_HANGS_SHOW),
}
_NO_DRIVER = 28


def check_system() -> Iterator[Check]:
    accelerators = windows.find_accelerators()
    npus = [one for one in accelerators if one.vendor_id == INTEL]
    if not npus:
        fix = "On a Core Ultra, enable the NPU in the BIOS setup."
        yield Check("pci_device", "absent", "Windows lists no Intel NPU", fix, "no_device")
    for npu in npus:
        yield Check("pci_device", "ok", describe_product(npu.device_id))
        yield from _driver(npu)
    for other in accelerators:
        if other.vendor_id != INTEL:
            maker = _MAKERS.get(other.vendor_id, "another accelerator")
            detail = f"{other.vendor_id:04x}:{other.device_id:04x} is {maker}, and is left alone"
            yield Check("other_accelerator", "ok", detail)
    if npus and not os.environ.get(LOADER_VARIABLE):
        yield _file("loader", loader_path())


def _driver(npu: windows.Accelerator) -> Iterator[Check]:
    if code := npu.problem or (0 if npu.driver_version else _NO_DRIVER):
        problem, detail, fix = _PROBLEMS.get(code, ("device_problem", "the device does not work", _REINSTALL))
        yield Check("kernel_module", "failed", f"{detail} (Device Manager's code {code})", fix, problem)
        return
    yield Check("kernel_module", "ok", f"driver {npu.driver_version}")
    yield Check("firmware", "ok", f"part of driver {npu.driver_version}")
    if npu.level_zero_driver:
        yield _file("driver_library", os.path.expandvars(npu.level_zero_driver))
    else:
        detail = "the driver registers no Level Zero library"
        yield Check("driver_library", "warning", detail, _INSTALL, "no_driver_library")


def _file(name: str, path: str) -> Check:
    if Path(path).is_file():
        return Check(name, "ok", path)
    return Check(name, "failed", f"{path} is missing", _REINSTALL, f"no_{name}")
