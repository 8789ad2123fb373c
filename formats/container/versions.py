"""The small sections that say what a blob was built by and for."""

from __future__ import annotations

from dataclasses import dataclass

import construct as c

from blobkit.formats.chips import chip_with_platform_number
from blobkit.formats.container import elf
from blobkit.formats.container.elf import Elf
from blobkit.formats.layout import Record, c_string

NT_LOADER_ABI = 1
NT_MAPPED_INFERENCE = 0xA000
VERSION_NOTE = Record(
    "version note",
    32,
    "n_namesz" / c.Int32ul,
    "n_descsz" / c.Int32ul,
    "n_type" / c.Int32ul,
    "n_name" / c.Bytes(4),
    "os" / c.Int32ul,
    "version" / c.Int32ul[3],
)
# One metadata-style list that holds the architecture's number.
PLATFORM_INFO = Record(
    "platform info",
    40,
    "data_offset" / c.Int64ul,
    "next_offset" / c.Int64ul,
    "count" / c.Int64ul,
    "element_size" / c.Int64ul,
    "arch" / c.Int64ul,
)


@dataclass(frozen=True)
class Versions:
    """None where the blob does not say."""

    chip: str | None
    compiler: str | None
    loader_abi: str | None
    mapped_inference: str | None
    compatibility: str | None


def parse_compatibility(text: str | None) -> dict[str, str]:
    """The fields of a string such as `compiler=8.5;npu=3720;t=2;elf=1.2.0;mi=7.0.4`."""
    return {
        key: value for key, _, value in (field.partition("=") for field in (text or "").split(";")) if value
    }


def read_versions(file: Elf) -> Versions:
    notes = [VERSION_NOTE.at(s.data) for s in file.of_type(elf.SHT_NOTE) if len(s.data) >= VERSION_NOTE.size]
    numbers = {note.n_type: ".".join(map(str, note.version)) for note in notes}
    compatibility = next((c_string(s.data[:1024]) for s in file.of_type(elf.SHT_COMPATIBILITY)), None)
    fields = parse_compatibility(compatibility)
    arch = next((PLATFORM_INFO.at(s.data).arch for s in file.of_type(elf.SHT_PLATFORM_INFO)), 0)
    platform = chip_with_platform_number(arch)
    return Versions(
        chip=fields.get("npu", platform.name if platform else None),
        compiler=fields.get("compiler"),
        loader_abi=numbers.get(NT_LOADER_ABI),
        mapped_inference=numbers.get(NT_MAPPED_INFERENCE),
        compatibility=compatibility,
    )
