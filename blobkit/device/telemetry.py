"""An NPU's load, clock and memory, from the files that Linux's driver offers. Each of them is optional."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

from blobkit._base.errors import MissingToolError
from blobkit.device import linux
from blobkit.device.errors import DOCTOR
from blobkit.formats.chips import chip_with_pci_id

SHORTEST_INTERVAL = 1.0  # reading the busy time more often slows the submission of jobs


@dataclass(frozen=True)
class Reading:
    """None where this kernel does not say."""

    pci_address: str
    chip: str | None
    utilization_percent: float | None
    frequency_mhz: int | None  # 0 while it is idle
    max_frequency_mhz: int | None
    memory_bytes: int | None
    power_state: str | None


def watch(interval: float) -> Iterator[list[Reading]]:
    """After each interval, a reading of every NPU."""
    if sys.platform == "win32":
        raise MissingToolError("`top` reads Linux's sysfs", "Task Manager's Performance tab shows the NPU.")
    npus = [npu for npu in linux.find_npus() if npu.driver == linux.MODULE]
    if not npus:
        raise MissingToolError("there is no NPU with its kernel module loaded", DOCTOR)
    before = list(map(_busy_microseconds, npus))
    start = time.monotonic()
    while True:
        time.sleep(interval)
        after = list(map(_busy_microseconds, npus))
        end = time.monotonic()
        shares = (_percent(*pair, end - start) for pair in zip(before, after, strict=True))
        yield list(map(_read, npus, shares))
        before = after
        start = end


def _busy_microseconds(npu: linux.Npu) -> int | None:
    return linux.read_number(npu.folder / "npu_busy_time_us")


def _percent(before: int | None, after: int | None, seconds: float) -> float | None:
    if before is None or after is None or after < before:  # the count starts again when the module does
        return None
    return round(min((after - before) / (seconds * 1e4), 100.0), 1)


def _read(npu: linux.Npu, utilization: float | None) -> Reading:
    def first(*names: str) -> int | None:
        values = (linux.read_number(npu.folder / name) for name in names)
        return next((value for value in values if value is not None), None)

    chip = chip_with_pci_id(npu.device_id)
    return Reading(
        pci_address=npu.folder.name,
        chip=chip.name if chip else None,
        utilization_percent=utilization,
        frequency_mhz=first("npu_current_frequency_mhz", "freq/current_freq"),
        max_frequency_mhz=first("npu_max_frequency_mhz", "freq/hw_max_freq"),
        memory_bytes=first("npu_memory_utilization"),
        power_state=linux.read_text(npu.folder / "power/runtime_status"),
    )
