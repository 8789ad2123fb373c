"""What stands between a Linux user and the NPU, from the PCI bus up to the libraries."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from blobkit.device import linux
from blobkit.device.errors import WHERE_HANGS_SHOW
from blobkit.device.info import describe_product
from blobkit.device.linux import MODULE, Npu, entries, read_number, read_text, shown
from blobkit.device.options import LOADER_VARIABLE
from blobkit.doctor.checks import Check
from blobkit.formats.chips import Chip, chip_with_pci_id

LOADER = "libze_loader.so.1"
DRIVERS = ("libze_intel_npu.so.1", "libze_intel_vpu.so.1")  # since release 1.16.0, and before

_MAKERS = {"amdxdna": "AMD's XDNA NPU", "qaic": "Qualcomm's Cloud AI", "habanalabs": "Intel's Gaudi"}
_RELEASES = "from the releases of intel/linux-npu-driver"
_RELOAD = f"`sudo modprobe -r {MODULE} && sudo modprobe {MODULE}`"
_KERNEL_LOG = f"`sudo dmesg | grep {MODULE}`"


def check_system() -> Iterator[Check]:
    npus = linux.find_npus()
    if not npus:
        yield _no_device()
    for npu in npus:
        yield Check("pci_device", "ok", f"{describe_product(npu.device_id)}, at {npu.folder.name}")
        yield _module(npu)
        if chip := chip_with_pci_id(npu.device_id):
            yield _firmware(npu, chip)
        if npu.driver == MODULE:
            yield _node(npu)
        yield from _hangs(npu)
    for node, module in linux.other_accelerators():
        maker = _MAKERS.get(module, "another accelerator")
        yield Check("other_accelerator", "ok", f"/dev/accel/{node} is {maker} ({module}), and is left alone")
    if npus and not os.environ.get(LOADER_VARIABLE):
        yield from _libraries()


def _no_device() -> Check:
    if "microsoft" in linux.kernel_release().lower():
        return Check(
            "pci_device", "absent", "WSL does not show the NPU", "Use blobkit on Windows itself.", "wsl"
        )
    fix = "On a Core Ultra, enable the NPU in the BIOS setup. A virtual machine needs it passed through."
    return Check("pci_device", "absent", "no Intel NPU on the PCI bus", fix, "no_device")


def _module(npu: Npu) -> Check:
    if npu.driver == MODULE:
        return Check("kernel_module", "ok", f"{MODULE}, in Linux {linux.kernel_release()}")
    problem, detail, fix = _why_unbound(npu)
    return Check("kernel_module", "failed", detail, fix, problem)


def _why_unbound(npu: Npu) -> tuple[str, str, str]:
    release = linux.kernel_release()
    if npu.driver:
        return "other_module", f"{npu.driver} holds the device", f"Unbind it from {npu.driver}, and reboot."
    aliases = read_text(linux.ROOT / "lib/modules" / release / "modules.alias") or ""
    known = [line for line in aliases.splitlines() if line.endswith(f" {MODULE}")]
    if known and not any(f"v00008086d{npu.device_id:08X}" in line for line in known):
        return (
            "kernel_too_old",
            f"{MODULE} in Linux {release} does not know this NPU",
            "Install a newer kernel.",
        )
    if (linux.ROOT / "sys/module" / MODULE).exists():
        if chip_with_pci_id(npu.device_id) and not linux.firmware_file(npu.device_id):
            return (
                "module_needs_firmware",
                f"{MODULE} is loaded, but has no firmware",
                "See the firmware line.",
            )
        return (
            "probe_failed",
            f"{MODULE} is loaded, but could not start the NPU",
            f"The kernel log says why: {_KERNEL_LOG}. Update the firmware and the kernel, then {_RELOAD}.",
        )
    for file in entries(linux.ROOT / "etc/modprobe.d", "*.conf"):
        if re.search(r"^\s*blacklist\s+intel[_-]vpu\b", read_text(file) or "", re.MULTILINE):
            fix = f"Remove that line, and run `sudo modprobe {MODULE}`."
            return "module_blacklisted", f"{shown(file)} blacklists {MODULE}", fix
    if known:
        return "module_not_loaded", f"{MODULE} is not loaded", f"Run `sudo modprobe {MODULE}`."
    fix = "Install a kernel built with CONFIG_DRM_ACCEL_IVPU, or your kernel's package of extra modules."
    return "no_module", f"Linux {release} has no {MODULE}", fix


def _firmware(npu: Npu, chip: Chip) -> Check:
    path = linux.firmware_file(npu.device_id)
    version = linux.firmware_version(npu.device_id)
    if path:
        return Check("firmware", "ok", f"{shown(path)}, version {version or 'unknown (try as root)'}")
    if npu.driver == MODULE:  # as in a container, or where only root may look
        return Check(
            "firmware", "ok", f"loaded, version {version or 'unknown'}; its file is not visible here"
        )
    return Check(
        "firmware",
        "failed",
        f"no {chip.firmware}_v1.bin in /lib/firmware/intel/vpu or its updates",
        f"Install linux-firmware, or intel-fw-npu {_RELEASES}. Then run {_RELOAD}.",
        "no_firmware",
    )


def _node(npu: Npu) -> Check:
    node = npu.node
    try:
        status = node.stat() if node else None
    except OSError:
        status = None
    if node is None or status is None:
        name = shown(node) if node else "/dev/accel/accel0"
        fix = f"In a container, start it with `--device {name}`. Otherwise run `sudo udevadm trigger`."
        return Check("device_node", "failed", f"{name} does not exist", fix, "no_node")
    group, is_member = group_of(status.st_gid)
    detail = f"{shown(node)}, mode {stat.S_IMODE(status.st_mode):04o}, group {group}"
    if may_open(node):
        return Check("device_node", "ok", detail)
    group_may_open = status.st_mode & stat.S_IRGRP and status.st_mode & stat.S_IWGRP
    if status.st_gid == 0 or not group_may_open:
        problem = "node_mode"
        fix = (
            'Put SUBSYSTEM=="accel", KERNEL=="accel*", GROUP="render", MODE="0660" in '
            "/etc/udev/rules.d/10-intel-npu.rules, run `sudo udevadm control --reload && sudo udevadm "
            "trigger`, and join the group render."
        )
    elif is_member:
        problem = "stale_login"
        fix = f"You joined {group} after this login began. Log out, and in again."
    else:
        problem = "not_in_group"
        fix = f"Run `sudo usermod -aG {group} $USER` and log in again. "
        fix += f"A container needs `--group-add {status.st_gid}`."
    return Check("device_node", "failed", f"{detail}: this user may not open it", fix, problem)


def may_open(node: Path) -> bool:
    return os.access(node, os.R_OK | os.W_OK)


def group_of(gid: int) -> tuple[str, bool]:
    """Its name, and whether it lists this user."""
    if sys.platform == "win32":
        return str(gid), False
    import grp
    import pwd

    try:
        group = grp.getgrgid(gid)
        return group.gr_name, pwd.getpwuid(os.getuid()).pw_name in group.gr_mem
    except KeyError:
        return str(gid), False


def _hangs(npu: Npu) -> Iterator[Check]:
    dumps = [
        shown(dump / "data")
        for dump in entries(linux.ROOT / "sys/class/devcoredump", "devcd*")
        if linux.link_name(dump / "failing_device") == npu.folder.name
    ]
    resets = read_number(npu.debugfs / "reset_counter")
    if dumps:
        fix = f"Save it soon, with `sudo cat {dumps[0]} > npu-crash.txt`. {WHERE_HANGS_SHOW}"
        yield Check("hangs", "warning", f"the NPU crashed a short while ago: {dumps[0]}", fix, "crash_dump")
    elif resets:
        yield Check(
            "hangs", "warning", f"resets since the module loaded: {resets}", WHERE_HANGS_SHOW, "reset"
        )


def _libraries() -> Iterator[Check]:
    loader = linux.find_library(LOADER)
    driver = next(filter(None, map(linux.find_library, DRIVERS)), None)
    if driver is None:
        fix = f"Install intel-level-zero-npu {_RELEASES}."
        yield Check("driver_library", "failed", f"{DRIVERS[0]} was not found", fix, "no_driver_library")
    else:
        yield Check("driver_library", "ok", _with_target(driver))
    if loader is None:
        fix = "Install the package libze1, or level-zero."
        yield Check("loader", "failed", f"{LOADER} was not found", fix, "no_loader")
    elif driver and not _knows(loader, driver) and not os.environ.get("ZE_ENABLE_ALT_DRIVERS"):
        fix = f"Install a newer Level Zero loader, or set ZE_ENABLE_ALT_DRIVERS={shown(driver)}."
        detail = f"{_with_target(loader)} does not look for {driver.name}"
        yield Check("loader", "failed", detail, fix, "loader_too_old")
    else:
        yield Check("loader", "ok", _with_target(loader))


def _with_target(library: Path) -> str:
    """The file that a library's link points to has the full version in its name."""
    target = linux.link_name(library)
    return shown(library) + (f" ({target})" if target else "")


def _knows(loader: Path, driver: Path) -> bool:
    """A loader opens only the drivers whose names are built into it."""
    try:
        return driver.name.encode() in loader.read_bytes()
    except OSError:
        return True
