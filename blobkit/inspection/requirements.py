"""What a blob needs of the machine that is to run it.

The driver takes a blob if the chip is the same, the tiles suffice, and for both the ELF ABI (against the
driver) and the mapped inference (against the firmware) the majors are equal and the blob's minor is no
higher.
"""

from __future__ import annotations

from typing import Any

from blobkit.device.info import PRODUCTS
from blobkit.formats.blob import BlobFile

# From the release tags of intel/linux-npu-driver: the mapped inference that a release's firmware runs.
_LINUX_DRIVERS = {"4000": (((11, 4), "1.6.0"), ((11, 9), "1.17.0"), ((11, 13), "1.26.0"))}


def requirements(blob: BlobFile, tiles: int | None) -> dict[str, Any]:
    versions = blob.versions
    products = [product for product in PRODUCTS.values() if product.chip == blob.chip]
    loader, tasks = _major_minor(versions.loader_abi), _major_minor(versions.mapped_inference)
    drivers = (
        release
        for offered, release in _LINUX_DRIVERS.get(blob.chip, ())
        if tasks and tasks[0] == offered[0] and tasks <= offered
    )
    return {
        "chip": blob.chip,
        "products": [product.name for product in products],
        "tiles": tiles,
        "loader_abi": loader and "{}.{}".format(*loader),
        "mapped_inference": tasks and "{}.{}".format(*tasks),
        "firmware_file": f"{products[0].firmware}_v1.bin" if products else None,
        "firmware_of_linux_driver": next(drivers, None),
    }


def _major_minor(version: str | None) -> tuple[int, ...] | None:
    return tuple(map(int, version.split(".")[:2])) if version else None
