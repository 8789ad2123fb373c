"""What is known about an NPU: from its PCI id, and from its driver."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from blobkit.device.abi import unpack_version
from blobkit.formats.chips import chip_with_pci_id


def dotted(numbers: Iterable[int]) -> str:
    return ".".join(map(str, numbers))


def describe_product(device_id: int) -> str:
    known = "an NPU that blobkit does not know"
    if chip := chip_with_pci_id(device_id):
        known = f"{chip} ({dict(chip.products)[device_id]})"
    return f"{known}, PCI id 8086:{device_id:04x}"


@dataclass(frozen=True)
class DeviceInfo:
    """One NPU. None means that the driver, or the system, does not say."""

    index: int  # the N of `npu:N`
    driver_index: int
    device_index: int  # among that driver's devices
    name: str
    vendor_id: int
    device_id: int
    tiles: int
    driver_version: int  # the last field of the package's version on Windows, the build's time on Linux
    graph_extension_version: int  # major << 16 | minor
    compiler_version: tuple[int, int]
    has_compiler: bool
    loader_version: str | None  # Level Zero's
    loader_abi: str | None  # the newest ELF that the driver loads
    mapped_inference: str | None  # the newest task format that the firmware runs
    firmware_version: str | None = None

    @property
    def chip(self) -> str | None:
        chip = chip_with_pci_id(self.device_id)
        return chip.name if chip else None

    def to_json(self) -> dict[str, Any]:
        return {
            "chip": self.chip,
            **asdict(self),
            "graph_extension_version": dotted(unpack_version(self.graph_extension_version)),
            "compiler_version": dotted(self.compiler_version) if self.has_compiler else None,
        }

    def __str__(self) -> str:
        firmware = self.firmware_version or (self.mapped_inference and f"API {self.mapped_inference}")
        parts = [describe_product(self.device_id), f"driver {self.driver_version}"]
        if firmware:
            parts.append(f"firmware {firmware}")
        return ", ".join(parts)
