"""Large files, mapped into memory. A mapping follows its file, so it is checked before and after each use."""

from __future__ import annotations

import mmap
import os
import sys
import weakref
from typing import TYPE_CHECKING, BinaryIO

from blobkit._base.errors import InputError

if TYPE_CHECKING:
    from blobkit._base.bus_errors import Guard

_GUARDED_MACHINES = ("x86_64", "aarch64")


class MappedFile(mmap.mmap):
    """Replacing, renaming or deleting the file does it no harm. Only writing into the file does."""

    _name: str
    _descriptor: int
    _stamp: tuple[int, int]
    _guard: Guard | None = None  # Windows needs none: it lets nobody cut a mapped file short

    @classmethod
    def of(cls, stream: BinaryIO, name: str) -> MappedFile:
        stamp = _stamp(stream.fileno())
        mapped = cls(stream.fileno(), 0, access=mmap.ACCESS_READ)
        mapped._name = name
        mapped._stamp = stamp
        mapped._descriptor = os.dup(stream.fileno())
        weakref.finalize(mapped, os.close, mapped._descriptor).atexit = False
        if sys.platform == "linux" and os.uname().machine in _GUARDED_MACHINES and sys.maxsize > 1 << 32:
            from blobkit._base.bus_errors import Guard

            mapped._guard = Guard(mapped)
        return mapped

    def require_unchanged(self) -> None:
        if _stamp(self._descriptor) != self._stamp:
            raise InputError(
                "the file was written to after it was opened",
                "Open it again. To be free of the file, open its bytes instead of its path.",
                file=self._name,
            )
        if self._guard and self._guard.has_tripped:
            raise InputError(
                "part of it could not be read", "Check its disk, and open it again.", file=self._name
            )


def _stamp(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


def mapping_behind(data: object) -> MappedFile | None:
    """The mapping that a memoryview or a NumPy array is a view of, if any."""
    while data is not None and not isinstance(data, MappedFile):
        data = data.obj if isinstance(data, memoryview) else getattr(data, "base", None)
    return data
