"""Noticing damage to cached files that other programs read, and that so cannot carry a checksum."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from blobkit._base.errors import InputError
from blobkit._base.files import replacing

_SEAL = "blobkit-seal-v1.json"
_CHUNK_BYTES = 1 << 20

Marks = dict[str, tuple[int, int, int]]  # the size, time and checksum of each file, by its relative path


def is_sealed(folder: Path) -> bool:
    return bool(_marks(folder))


def seal(folder: Path, files: Iterable[Path]) -> None:
    """Note these files of `folder` as whole. One that was noted before keeps its marks."""
    known = _marks(folder)
    new: Marks = {}
    for path in files:
        name = path.relative_to(folder).as_posix()
        if name not in known:
            with suppress(OSError):
                status = path.stat()
                new[name] = (status.st_size, status.st_mtime_ns, _checksum(path))
    if new:
        with suppress(InputError), replacing(folder / _SEAL) as stream:  # a read-only cache still serves
            stream.write(json.dumps(known | new).encode())


def unseal(folder: Path) -> None:
    (folder / _SEAL).unlink(missing_ok=True)


def broken_files(folder: Path, *, thorough: bool = False) -> list[str]:
    """The sealed files that are gone or changed. Unless `thorough`, size and time vouch for a file."""
    return [name for name, marks in _marks(folder).items() if not _is_whole(folder / name, marks, thorough)]


def _is_whole(path: Path, marks: tuple[int, int, int], thorough: bool) -> bool:
    size, time, checksum = marks
    try:
        status = path.stat()
        if status.st_size != size:
            return False
        return (status.st_mtime_ns == time and not thorough) or _checksum(path) == checksum
    except (OSError, ValueError):
        return False


def _marks(folder: Path) -> Marks:
    try:
        stored = json.loads((folder / _SEAL).read_bytes())
        return {name: (size, time, checksum) for name, (size, time, checksum) in stored.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
