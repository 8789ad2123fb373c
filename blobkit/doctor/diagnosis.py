"""What this machine can do, and the fix for each thing that it cannot. Everything here only reads."""

from __future__ import annotations

import importlib.util
import platform
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from blobkit._base import VERSION, wine
from blobkit._base.clang import zig_folder
from blobkit._base.errors import BlobkitError, UnsupportedError
from blobkit.device import history
from blobkit.device.abi import unpack_version
from blobkit.device.discovery import list_devices, may_have_npu
from blobkit.device.errors import DOCTOR, UPDATE_DRIVER, WHERE_HANGS_SHOW
from blobkit.device.info import DeviceInfo, dotted
from blobkit.doctor import linux as doctor_linux
from blobkit.doctor import windows as doctor_windows
from blobkit.doctor.checks import Check

SCHEMA = "blobkit.doctor.v1"


@dataclass(frozen=True)
class Diagnosis:
    checks: list[Check]
    devices: tuple[DeviceInfo, ...]
    choices: dict[str, dict[str, Check]]  # the backends, compilers and toolchains, by name

    @property
    def can_run(self) -> bool:
        return any(check.status == "ok" for check in self.choices["backends"].values())

    def to_json(self) -> dict[str, Any]:
        choices = {
            kind: {
                name: {"available": check.status == "ok", "detail": check.detail, "fix": check.fix}
                for name, check in by_name.items()
            }
            for kind, by_name in self.choices.items()
        }
        return {
            "schema": SCHEMA,
            "blobkit_version": VERSION,
            "python": platform.python_version(),
            "system": platform.platform(),
            **choices,
            "devices": [device.to_json() for device in self.devices],
            "checks": list(map(asdict, self.checks)),
        }


def diagnose() -> Diagnosis:
    checks = list((doctor_windows if sys.platform == "win32" else doctor_linux).check_system())
    devices: tuple[DeviceInfo, ...] = ()
    if may_have_npu():
        try:
            devices = list_devices()
        except BlobkitError as error:
            checks.append(_unreachable(error, checks))
    if devices:  # what the driver has just shown to work cannot be missing
        checks = [check for check in checks if check.problem not in _DISPROVED_BY_A_DEVICE]
    for device in devices:
        checks += _device_checks(device)
    if loss := history.last_loss():
        checks.append(
            Check("hangs", "warning", f"blobkit lost the NPU {loss}", WHERE_HANGS_SHOW, "device_lost")
        )
    npu = _npu_backend(devices, checks)
    choices = {
        "backends": [_emulator(), npu],
        "compilers": [Check("builtin", "ok", f"blobkit {VERSION}"), _offline(), _driver_compiler(devices)],
        "toolchains": [_open_toolchain(), _movitools()],
    }
    checks += _wine()
    by_name = {kind: {check.name: check for check in found} for kind, found in choices.items()}
    return Diagnosis(checks, devices, by_name)


_DISPROVED_BY_A_DEVICE = ("no_device", "no_loader", "no_driver_library", "loader_too_old")


def _unreachable(error: BlobkitError, earlier: list[Check]) -> Check:
    if any(check.status == "failed" for check in earlier):
        fix = "Mend what failed above."
    else:
        logging = "" if sys.platform == "win32" else " With ZE_INTEL_NPU_LOGLEVEL=ERROR the driver says why."
        fix = error.advice.replace(DOCTOR, "").strip() or UPDATE_DRIVER + logging
    return Check("level_zero", "failed", error.cause, fix, "no_level_zero_device")


def _device_checks(device: DeviceInfo) -> Iterator[Check]:
    from blobkit import samples
    from blobkit.device.compatibility import require_fit
    from blobkit.doctor.selftest import RUNGS
    from blobkit.formats.blob import BlobFile

    facts = {
        "tiles": device.tiles,
        "loader": device.loader_version,
        "graph extension": dotted(unpack_version(device.graph_extension_version)),
        "ELF": device.loader_abi,
        "mapped inference": device.mapped_inference,
    }
    stated = ", ".join(f"{name} {value}" for name, value in facts.items() if value)
    yield Check("level_zero", "ok", f"npu:{device.index} is {device.name}: {device}, {stated}")
    sample = BlobFile(samples.ABS_F16.read_bytes())
    if sample.chip == device.chip:
        try:
            require_fit(sample, device)
        except UnsupportedError as error:
            detail = f"with a blob from Intel's current compiler, {error.cause}"
            yield Check("versions", "warning", detail, error.advice, "version_mismatch")
    past = history.History(device)
    passed = [rung for rung in RUNGS if past.has(history.rung_entry(rung))]
    if "open" in passed and "forms" not in passed:
        detail = (
            f"npu:{device.index} has passed {', '.join(passed)} but not forms, "
            "so `auto` keeps kernels with untried instructions on the emulator"
        )
        yield Check("self_test", "warning", detail, "Run `blobkit doctor --self-test`.", "no_self_test")
    elif passed:
        yield Check("self_test", "ok", f"npu:{device.index} has passed {', '.join(passed)}")
    else:
        detail = f"not passed on npu:{device.index}, so `auto` keeps untried code on the emulator"
        yield Check("self_test", "absent", detail, "Run `blobkit doctor --self-test`.", "no_self_test")


def _npu_backend(devices: tuple[DeviceInfo, ...], checks: list[Check]) -> Check:
    if devices:
        return Check("npu", "ok", "; ".join(map(str, devices)))
    failures = [check for check in checks if check.status == "failed"]
    first = failures[0] if failures else checks[0]
    return Check("npu", "failed" if failures else "absent", first.detail, first.fix)


def _emulator() -> Check:
    if importlib.util.find_spec("llvmlite") is None:
        return Check("emulator", "failed", "llvmlite is missing", "Reinstall blobkit.")
    return Check("emulator", "ok", f"blobkit {VERSION}")


def _offline() -> Check:
    from blobkit.intel.install import find_installation

    installation = find_installation(None)
    if installation is None:
        return Check("offline", "absent", "Intel's compiler is not installed", "Run `blobkit setup`.")
    if damage := installation.damage(thorough=True):
        return Check("offline", "failed", damage.cause, damage.advice)
    return _needing_wine("offline", f"Intel's compiler from OpenVINO {installation.version}")


def _needing_wine(name: str, detail: str) -> Check:
    if wine.can_run_windows_programs():
        return Check(name, "ok", detail)
    return Check(name, "failed", f"{detail}, which needs Wine", "Install 64-bit Wine.")


def _driver_compiler(devices: tuple[DeviceInfo, ...]) -> Check:
    if not devices:
        return Check("driver", "absent", "it comes with an NPU's driver")
    if not devices[0].has_compiler:
        fix = UPDATE_DRIVER if sys.platform == "win32" else "Install intel-driver-compiler-npu."
        return Check("driver", "absent", "the driver has no compiler library; blobs still run", fix)
    return Check("driver", "ok", f"version {dotted(devices[0].compiler_version)}")


def _open_toolchain() -> Check:
    from blobkit.device.origin import toolchain_version

    try:
        zig_folder()
    except BlobkitError as error:
        return Check("open", "failed", error.cause, error.advice)
    return Check("open", "ok", toolchain_version("open") or f"blobkit {VERSION}")


def _movitools() -> Check:
    from blobkit.patches.movitools.location import HOW_TO_CONFIGURE, find_movitools

    try:
        found = find_movitools()
    except BlobkitError as error:
        return Check("movitools", "failed", f"{error.file}: {error.cause}", error.advice)
    if found is None:
        return Check("movitools", "absent", "not configured", HOW_TO_CONFIGURE)
    detail = str(found.root)
    return _needing_wine("movitools", detail) if found.needs_wine else Check("movitools", "ok", detail)


def _wine() -> Iterator[Check]:
    if wine.NATIVE:
        return
    if path := wine.find_wine():
        yield Check("wine", "ok", str(path))
    else:
        fix = "Install 64-bit Wine if you want the offline compiler or MoviTools' DLLs."
        yield Check("wine", "absent", "not installed", fix, "no_wine")
