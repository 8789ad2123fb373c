"""What is known about an NPU: from its PCI id, and from its driver."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple


class Product(NamedTuple):
    chip: str
    name: str
    firmware: str  # how its firmware files' names start


PRODUCTS = {
    0x7D1D: Product("3720", "Meteor Lake", "vpu_37xx"),
    0xAD1D: Product("3720", "Arrow Lake", "vpu_37xx"),
    0x643E: Product("4000", "Lunar Lake", "vpu_40xx"),
    0xB03E: Product("5010", "Panther Lake", "vpu_50xx"),
    0xFD3E: Product("5020", "Wildcat Lake", "vpu_50xx"),
    0xD71D: Product("6010", "Nova Lake", "vpu_60xx"),
}


def dotted(numbers: Iterable[int]) -> str:
    return ".".join(map(str, numbers))


def describe_product(device_id: int) -> str:
    product = PRODUCTS.get(device_id)
    known = f"NPU{product.chip} ({product.name})" if product else "an NPU that blobkit does not know"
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
        return PRODUCTS[self.device_id].chip if self.device_id in PRODUCTS else None

    def to_json(self) -> dict[str, Any]:
        return {
            "chip": self.chip,
            **asdict(self),
            "graph_extension_version": dotted(divmod(self.graph_extension_version, 1 << 16)),
            "compiler_version": dotted(self.compiler_version) if self.has_compiler else None,
        }

    def __str__(self) -> str:
        firmware = self.firmware_version or (self.mapped_inference and f"API {self.mapped_inference}")
        parts = [describe_product(self.device_id), f"driver {self.driver_version}"]
        return ", ".join(parts + [f"firmware {firmware}"] * bool(firmware))
