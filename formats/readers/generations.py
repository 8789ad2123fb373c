"""The reader that a chip's record names. Only the one that is needed gets imported."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Protocol, cast

from blobkit.formats.chips import Chip
from blobkit.formats.container.elf import Elf
from blobkit.formats.container.metadata import Metadata
from blobkit.formats.tasks.schedule import Schedule


class Reader(Protocol):
    """What each generation's `reader` module has."""

    DPU_OUTPUT_BITS: Mapping[int, int]  # by an invariant's `odu_dtype`

    def read_schedule(self, file: Elf, metadata: Metadata, chip: str) -> Schedule: ...


def reader_of(chip: Chip) -> Reader:
    return cast(Reader, import_module(f"blobkit.formats.readers.{chip.reader}.reader"))
