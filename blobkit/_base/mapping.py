"""Large files, mapped into memory. A mapping follows its file, so it is checked before and after each use."""

from __future__ import annotations

import mmap
import os
import weakref
from typing import BinaryIO

from blobkit._base.errors import InputError


class MappedFile(mmap.mmap):
    """Replacing, renaming or deleting the file does it no harm. Only writing into the file does."""

    _name: str
    _descriptor: int
    _stamp: tuple[int, int]

    @classmethod
    def of(cls, stream: BinaryIO, name: str) -> MappedFile:
        stamp = _stamp(stream.fileno())
        mapped = cls(stream.fileno(), 0, access=mmap.ACCESS_READ)
        mapped._name = name
        mapped._stamp = stamp
        mapped._descriptor = os.dup(stream.fileno())
        weakref.finalize(mapped, os.close, mapped._descriptor).atexit = False
        return mapped

    def require_unchanged(self) -> None:
        if _stamp(self._descriptor) != self._stamp:
            raise InputError(
                "the file was written to after it was opened",
                "Open it again. To be free of the file, open its bytes instead of its path.",
                file=self._name,
            )


def _stamp(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


def mapping_behind(data: object) -> MappedFile | None:
    """The mapping that a memoryview or a NumPy array is a view of, if any."""
    while data is not None and not isinstance(data, MappedFile):
        data = data.obj if isinstance(data, memoryview) else getattr(data, "base", None)
    return data
