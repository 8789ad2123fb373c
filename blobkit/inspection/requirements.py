"""What a blob needs of the machine that is to run it.

The driver takes a blob if the chip is the same, the tiles suffice, and for both the ELF ABI (against the
driver) and the mapped inference (against the firmware) the majors are equal and the blob's minor is no
higher.
"""

from __future__ import annotations

from typing import Any

from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import KNOWN_CHIPS


def requirements(blob: BlobFile, tiles: int | None) -> dict[str, Any]:
    versions = blob.versions
    chip = KNOWN_CHIPS.get(blob.chip)
    loader = _major_minor(versions.loader_abi)
    tasks = _major_minor(versions.mapped_inference)
    drivers = (
        release
        for offered, release in (chip.linux_drivers if chip else ())
        if tasks and tasks[0] == offered[0] and tasks <= offered
    )
    return {
        "chip": blob.chip,
        "products": [product.name for product in chip.products] if chip else [],
        "tiles": tiles,
        "loader_abi": loader and "{}.{}".format(*loader),
        "mapped_inference": tasks and "{}.{}".format(*tasks),
        "firmware_file": f"{chip.firmware}_v1.bin" if chip else None,
        "firmware_of_linux_driver": next(drivers, None),
    }


def _major_minor(version: str | None) -> tuple[int, ...] | None:
    return tuple(map(int, version.split(".")[:2])) if version else None
