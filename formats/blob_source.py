"""Blobs as users name them: a file, and perhaps one of its parts, as in `model.bin#2`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from blobkit._base.files import StrPath, map_file, split_part
from blobkit.formats.blob import BlobFile
from blobkit.formats.layout import Buffer
from blobkit.formats.wrappers.parts import Part, choose_part, find_parts


@dataclass(frozen=True)
class BlobSource:
    """A file's bytes, and the part of it that the user chose, if any."""

    pieces: Sequence[Buffer]
    path: Path | None = None
    chosen: str | None = None

    @classmethod
    def of(cls, given: StrPath | Buffer) -> BlobSource:
        if isinstance(given, bytes | bytearray | memoryview):
            return cls([bytes(given)])
        path, part = split_part(given)
        return cls([map_file(path)], Path(path).absolute(), part)

    @cached_property
    def raw(self) -> memoryview:
        return memoryview(self.pieces[0] if len(self.pieces) == 1 else b"".join(self.pieces))

    @cached_property
    def parts(self) -> list[Part]:
        return find_parts(self.raw, self.path and self.path.parent)

    @property
    def buffers(self) -> list[Buffer]:
        """All that it has read so far. A part may lie in a second file."""
        return [*self.pieces, *([self.blob.part.data] if "blob" in vars(self) else [])]

    def choosing(self, part: str) -> BlobSource:
        source = BlobSource([self.raw], self.path, part)
        vars(source)["parts"] = self.parts  # a file of thousands of parts is peeled once
        return source

    @property
    def needs_choice(self) -> bool:
        """Whether it holds several blobs, and nothing says which is meant."""
        return self.chosen is None and sum(part.is_main for part in self.parts) != 1

    @cached_property
    def blob(self) -> BlobFile:
        return BlobFile(self.raw, choose_part(self.parts, self.chosen))
