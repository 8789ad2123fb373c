"""Who made the code in a blob, and the record of a device result that says so."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from blobkit._base import VERSION
from blobkit._base.errors import BlobkitError, DamagedError, UnsupportedError
from blobkit.device.info import DeviceInfo
from blobkit.formats.blob import BlobFile
from blobkit.formats.groups.group import is_installed
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.shave.forms import Slot
from blobkit.formats.tasks.schedule import Code, Schedule


def readable_schedule(blob: BlobFile) -> Schedule | None:
    """None for a chip whose tasks blobkit cannot read. It cannot have patched such a blob either."""
    try:
        return blob.schedule
    except UnsupportedError:
        return None


def installed_kernels(blob: BlobFile) -> dict[Code, Kernel]:
    """The kernels that blobkit, rather than Intel's compiler, put in the blob."""
    schedule = readable_schedule(blob)
    if schedule is None:
        return {}
    codes = dict.fromkeys(task.code for task in schedule.invocations if task.code)
    return {code: blob.kernel(code) for code in codes if is_installed(schedule, code)}


def toolchains(blob: BlobFile) -> list[str]:
    try:
        kernels = installed_kernels(blob).values()
    except DamagedError:  # the pre-flight refuses it, and the user may overrule that
        return []
    return sorted({kernel.notes.toolchain for kernel in kernels if kernel.notes.toolchain})


def holds_external_kernels(blob: BlobFile) -> bool:
    """Whether some node went through Intel's compiler as an external kernel, not on a carrier."""
    try:
        return any(kernel.notes.external for kernel in installed_kernels(blob).values())
    except DamagedError:
        return False


def rungs_needed(blob: BlobFile) -> list[str]:
    """The rungs of the self-test that must have passed before `auto` sends this blob to a device."""
    needs = {
        "open": set(toolchains(blob)) - {"movitools"},
        "builtin": blob.versions.compiler == "builtin",
        "external": holds_external_kernels(blob),
    }
    return [rung for rung, needed in needs.items() if needed]


def slots_to_vouch_for(blob: BlobFile) -> list[Slot]:
    """The operations in kernels that neither Intel nor MoviTools built."""
    from blobkit.formats.shave.flow import code_packets
    from blobkit.formats.shave.isa import instruction_set

    if "open" not in rungs_needed(blob):
        return []
    isa = instruction_set(blob.chip)
    kernels = [
        x for x in installed_kernels(blob).values() if x.notes.toolchain not in (None, "", "movitools")
    ]
    return [slot for kernel in kernels for packet in code_packets(kernel, isa) for slot in packet.slots]


@dataclass(frozen=True)
class DeviceRecord:
    """What a result from a device depends on. Quote it with the result."""

    device: DeviceInfo
    blob_compiler: str | None  # the version of Intel's compiler that made the blob, or "builtin"
    # A blob names its kernels' toolchains only, so the versions are those installed at the time of the run.
    toolchains: Mapping[str, str | None]

    @classmethod
    def of(cls, blob: BlobFile, device: DeviceInfo) -> DeviceRecord:
        return cls(
            device, blob.versions.compiler, {name: toolchain_version(name) for name in toolchains(blob)}
        )

    def to_json(self) -> dict[str, Any]:
        made_by = {"blob_compiler": self.blob_compiler, "toolchains": dict(self.toolchains)}
        return {**self.device.to_json(), **made_by, "blobkit_version": VERSION}

    def __str__(self) -> str:
        compiler = [f"compiler {self.blob_compiler}"] if self.blob_compiler else []
        kernels = [f"toolchain {name} ({version or 'not here'})" for name, version in self.toolchains.items()]
        return ", ".join([str(self.device), *compiler, *kernels])


def toolchain_version(name: str) -> str | None:
    """None if that toolchain is not installed here."""
    from importlib import metadata

    from blobkit.patches.movitools.location import find_movitools

    try:
        if name == "open":
            return f"blobkit {VERSION}, ziglang {metadata.version('ziglang')}"
        if name == "movitools" and (found := find_movitools()):
            # Its files state no version in one place, but their sizes tell the releases apart.
            return ", ".join(f"{tool.name} of {tool.stat().st_size} bytes" for tool in found.tools)
    except (metadata.PackageNotFoundError, BlobkitError, OSError):
        return None
    return f"blobkit {VERSION}" if name == "asm" else None
