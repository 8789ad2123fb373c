"""`doctor` and `top` on made-up machines, each with one thing wrong."""

import lzma
import os
import shutil
import sys
from types import SimpleNamespace

import pytest

from blobkit._base.errors import MissingToolError
from blobkit.device import history, linux, telemetry, windows
from blobkit.device.errors import DOCTOR
from blobkit.doctor import diagnosis as doctor
from blobkit.doctor import linux as doctor_linux
from blobkit.doctor import windows as doctor_windows
from tests.device import stand_in as codes

NPU, LIB = "sys/bus/pci/devices/0000:00:0b.0", "usr/lib/x86_64-linux-gnu"
FIRMWARE = "lib/firmware/intel/vpu/vpu_37xx_v1.bin"
FIRMWARE_BYTES = bytes(4096) + b"20250115*MTL_CLIENT_SILICON-release*1905".ljust(4096, b"\0")
ALIASES = "lib/modules/6.12.0/modules.alias"
HEALTHY = {
    "proc/sys/kernel/osrelease": "6.12.0\n",
    f"{NPU}/vendor": "0x8086\n",
    f"{NPU}/device": "0x7d1d\n",
    f"{NPU}/class": "0x120000\n",
    f"{NPU}/driver": "-> ../../drivers/intel_vpu",
    f"{NPU}/accel/accel1/dev": "261:1\n",
    "sys/bus/pci/devices/0000:00:02.0/vendor": "0x8086\n",
    "sys/bus/pci/devices/0000:00:02.0/device": "0x7d55\n",
    "sys/bus/pci/devices/0000:00:02.0/class": "0x030000\n",
    "sys/class/accel/accel1/device/driver": "-> ../drivers/intel_vpu",
    "sys/module/intel_vpu/refcnt": "0\n",
    ALIASES: "alias pci:v00008086d00007D1Dsv*sd*bc*sc*i* intel_vpu\n",
    FIRMWARE: FIRMWARE_BYTES,
    "dev/accel/accel1": "",
    f"{LIB}/libze_loader.so.1": "-> libze_loader.so.1.28.2",
    f"{LIB}/libze_loader.so.1.28.2": b"\x7fELF libze_intel_npu.so.1\0",
    f"{LIB}/libze_intel_npu.so.1": b"\x7fELF",
}
UNBOUND = {
    f"{NPU}/driver": None,
    f"{NPU}/accel/accel1/dev": None,
    "sys/class/accel/accel1/device/driver": None,
}
UNLOADED = {**UNBOUND, "sys/module/intel_vpu/refcnt": None}
NO_DEVICE = {path: None for path in HEALTHY if path.startswith((NPU, "sys/class"))}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Builds a Linux file tree: the healthy one, with files changed or (None) left out."""
    if sys.platform == "win32":
        pytest.skip("needs symbolic links, and colons in file names")
    monkeypatch.setattr(linux, "ROOT", tmp_path)
    monkeypatch.setattr(history, "last_loss", lambda: None)
    for variable in ("LD_LIBRARY_PATH", "ZE_ENABLE_ALT_DRIVERS", "BLOBKIT_ZE_LOADER"):
        monkeypatch.delenv(variable, raising=False)

    def build(changes=()):
        for name, content in {**HEALTHY, **dict(changes)}.items():
            if content is not None:
                path = tmp_path / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, str) and content.startswith("-> "):
                    path.symlink_to(content[3:])
                else:
                    path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return build


def problems(checks):
    return {check.problem: f"{check.detail}\n{check.fix}" for check in checks if check.problem}


def test_a_healthy_machine(machine):
    machine()
    checks = {check.name: check for check in doctor_linux.check_system()}
    assert list(checks) == [
        "pci_device",
        "kernel_module",
        "firmware",
        "device_node",
        "driver_library",
        "loader",
    ]
    assert {check.status for check in checks.values()} == {"ok"}
    assert "Meteor Lake" in checks["pci_device"].detail
    assert checks["firmware"].detail == f"/{FIRMWARE}, version 20250115*MTL_CLIENT_SILICON-release*1905"
    assert "/dev/accel/accel1" in checks["device_node"].detail and "1.28.2" in checks["loader"].detail


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (NO_DEVICE, {"no_device": "BIOS"}),
        ({**NO_DEVICE, "proc/sys/kernel/osrelease": "6.6.1-microsoft-standard-WSL2"}, {"wsl": "Windows"}),
        (UNLOADED, {"module_not_loaded": "sudo modprobe intel_vpu"}),
        ({**UNLOADED, ALIASES: "alias pci:v1 i915\n"}, {"no_module": "CONFIG_DRM_ACCEL_IVPU"}),
        ({**UNLOADED, "etc/modprobe.d/a.conf": "blacklist intel_vpu\n"}, {"module_blacklisted": "a.conf"}),
        ({**UNLOADED, "etc/modprobe.d/a.conf": "# blacklist intel_vpu\n"}, {"module_not_loaded": "modprobe"}),
        ({**UNLOADED, f"{NPU}/device": "0xad1d"}, {"kernel_too_old": "newer kernel"}),
        ({**UNLOADED, f"{NPU}/device": "0x1234"}, {"kernel_too_old": "newer kernel"}),
        ({**UNBOUND, FIRMWARE: None}, {"module_needs_firmware": "firmware", "no_firmware": "intel-fw-npu"}),
        (UNBOUND, {"probe_failed": "dmesg"}),
        ({**UNBOUND, f"{NPU}/driver": "-> ../vfio-pci"}, {"other_module": "vfio-pci"}),
        ({FIRMWARE: None}, {}),
        ({"dev/accel/accel1": None}, {"no_node": "--device /dev/accel/accel1"}),
        ({f"{LIB}/libze_loader.so.1": None}, {"no_loader": "libze1"}),
        ({f"{LIB}/libze_intel_npu.so.1": None}, {"no_driver_library": "intel-level-zero-npu"}),
        (
            {f"{LIB}/libze_loader.so.1.28.2": b"libze_intel_vpu.so.1"},
            {"loader_too_old": f"ZE_ENABLE_ALT_DRIVERS=/{LIB}/libze_intel_npu.so.1"},
        ),
        (
            {"sys/class/devcoredump/devcd3/failing_device": "-> ../0000:00:0b.0"},
            {"crash_dump": "/sys/class/devcoredump/devcd3/data"},
        ),
        ({"sys/class/devcoredump/devcd3/failing_device": "-> ../0000:00:02.0"}, {}),
        ({"sys/kernel/debug/accel/0000:00:0b.0/reset_counter": "2\n"}, {"reset": "dmesg"}),
    ],
)
def test_each_failure_is_told_apart_and_has_its_fix(machine, changes, expected):
    machine(changes)
    found = problems(doctor_linux.check_system())
    assert found.keys() == expected.keys()
    assert all(words in found[problem] for problem, words in expected.items())


@pytest.mark.parametrize(
    ("mode", "is_member", "problem", "words"),
    [
        (0o660, False, "not_in_group", "usermod -aG render"),
        (0o660, True, "stale_login", "Log out"),
        (0o600, True, "node_mode", "udev"),
    ],
)
def test_a_node_that_this_user_may_not_open(machine, monkeypatch, mode, is_member, problem, words):
    node = machine() / "dev/accel/accel1"
    node.chmod(mode)
    if os.getuid() == 0:
        os.chown(node, 0, 109)
    monkeypatch.setattr(doctor_linux, "may_open", lambda _: False)  # root may open anything
    monkeypatch.setattr(doctor_linux, "group_of", lambda _: ("render", is_member))
    found = problems(doctor_linux.check_system())
    assert list(found) == [problem] and words in found[problem]


@pytest.mark.parametrize(
    ("module", "maker"), [("amdxdna", "AMD"), ("qaic", "Qualcomm"), ("habanalabs", "Gaudi")]
)
def test_other_vendors_devices_are_named_and_never_opened(machine, cli, monkeypatch, module, maker):
    machine({**NO_DEVICE, "sys/class/accel/accel0/device/driver": f"-> ../{module}", "dev/accel/accel0": ""})
    monkeypatch.setattr(doctor, "list_devices", None)
    code, report, _ = cli("doctor", "--json")
    assert code == 0
    assert {name: one["available"] for name, one in report["backends"].items()} == {
        "emulator": True,
        "npu": False,
    }
    assert any(maker in check["detail"] and "left alone" in check["detail"] for check in report["checks"])
    assert cli("doctor", "--self-test")[0] == 3


def test_the_firmwares_version_comes_from_what_the_kernel_would_load(machine):
    update = "lib/firmware/updates/intel/vpu/vpu_37xx_v1.bin.xz"
    root = machine(
        {FIRMWARE: None, FIRMWARE.replace("v1", "v0.0"): b"short", update: lzma.compress(FIRMWARE_BYTES)}
    )
    assert linux.firmware_version(0x7D1D).startswith("20250115*")
    (root / update).write_bytes(b"not xz")
    assert linux.firmware_version(0x7D1D) is None
    (root / "sys/kernel/debug/accel/0000:00:0b.0").mkdir(parents=True)
    (root / "sys/kernel/debug/accel/0000:00:0b.0/fw_version").write_text("running\n")
    assert linux.firmware_version(0x7D1D) == "running"


def test_the_first_failure_is_the_npu_backends_reason(machine, monkeypatch):
    def no_devices():
        raise MissingToolError("nothing found", DOCTOR)

    machine({"dev/accel/accel1": None})
    monkeypatch.setattr(doctor, "list_devices", no_devices)
    diagnosis = doctor.diagnose()
    assert "does not exist" in diagnosis.choices["backends"]["npu"].detail
    assert "Mend what failed" in problems(diagnosis.checks)["no_level_zero_device"]
    assert diagnosis.can_run


def test_a_working_device_with_old_firmware_and_no_compiler(machine, stand_in, cli):
    machine()
    vars(stand_in.config).update(runtime=(6, 1, 0), has_compiler=False)
    code, report, _ = cli("doctor", "--json")
    assert (code, report["backends"]["npu"]["available"]) == (0, True)
    assert not report["compilers"]["driver"]["available"]
    assert report["devices"][0]["firmware_version"].startswith("20250115*")
    (mismatch,) = (check for check in report["checks"] if check["problem"] == "version_mismatch")
    assert "firmware is too old" in mismatch["detail"] and "6.1.0" in mismatch["detail"]


def test_a_driver_that_crashes_does_not_take_doctor_with_it(stand_in, cli):
    stand_in.fail("zeInitDrivers", codes.CRASH)
    code, out, _ = cli("doctor")
    assert code == 0 and "crashed" in out and "install it again" in out


@pytest.mark.parametrize(
    ("hardware", "problem", "values", "expected"),
    [
        ("VEN_8086&DEV_7D1D&REV_04", 0, {}, []),
        ("VEN_8086&DEV_7D1D&REV_04", None, {}, ["no_device"]),
        ("VEN_8086&DEV_7D55", 0, {"ClassGUID": "{4d36e968-e325-11ce-bfc1-08002be10318}"}, ["no_device"]),
        ("VEN_1022&DEV_1502", 0, {}, ["no_device"]),
        ("VEN_8086&DEV_643E", 28, {"ClassGUID": None, "DriverVersion": None}, ["no_driver"]),
        ("VEN_8086&DEV_643E", 22, {}, ["disabled"]),
        ("VEN_8086&DEV_643E", 43, {}, ["stopped"]),
        ("VEN_8086&DEV_643E", 0, {"LevelZeroDriverPath": "gone.dll"}, ["no_driver_library"]),
    ],
)
def test_windows_machines(monkeypatch, hardware, problem, values, expected):
    registry = {
        "ClassGUID": "{F01A9D53-3FF6-48D2-9F97-C8A7004BE10C}",
        "DriverVersion": "32.0.100.4023",
        "LevelZeroDriverPath": __file__,
        **values,
    }
    monkeypatch.setattr(
        windows, "subkeys", lambda path: [hardware] if path.endswith("PCI") else ["3&11583659"]
    )
    monkeypatch.setattr(windows, "value", lambda _, name: registry.get(name))
    monkeypatch.setattr(windows, "problem_code", lambda _: problem)
    monkeypatch.setattr(doctor_windows, "loader_path", lambda: __file__)
    checks = list(doctor_windows.check_system())
    assert list(problems(checks)) == expected
    assert any("AMD" in check.detail for check in checks) == ("1022" in hardware)


def test_top(machine, cli, monkeypatch):
    files = {"npu_busy_time_us": "1000", "freq/current_freq": "700", "npu_max_frequency_mhz": "1400"}
    root = machine(
        {f"{NPU}/{name}": text for name, text in files.items()} | {f"{NPU}/npu_memory_utilization": "3145728"}
    )
    busy, clock = root / NPU / "npu_busy_time_us", SimpleNamespace(now=0)

    def sleep(seconds):
        clock.now += seconds
        if busy.exists():
            busy.write_text(str(int(busy.read_text()) + 500_000))

    monkeypatch.setattr(telemetry, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: clock.now))
    code, report, _ = cli("top", "--json", "--interval", 2, "--count", 2)
    assert code == 0 and [sample[0]["utilization_percent"] for sample in report["samples"]] == [25, 25]
    assert cli("top", "--count", 1)[1].splitlines()[1].split()[1:] == [
        "3720",
        "50.0%",
        "700",
        "/",
        "1400",
        "3.0",
        "MiB",
        "-",
    ]
    busy.unlink()
    assert cli("top", "--json")[1]["samples"][0][0]["utilization_percent"] is None
    assert cli("top", "--interval", 0.1)[0] == cli("top", "--interval", "nan")[0] == 2
    shutil.rmtree(root / NPU)
    assert cli("top")[0] == 3
