"""A content-keyed cache that is safe to share between processes and safe to delete."""

from __future__ import annotations

import hashlib
import os
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from blobkit._base.errors import InputError
from blobkit._base.files import replacing
from blobkit._base.jobs import require_sound_inputs

_CHECKSUM_BYTES = 4
MAX_BYTES_OF_A_KIND = 4 << 30
_LARGE_BYTES = 1 << 20  # only entries this large are worth a look at the whole folder


def cache_root() -> Path:
    if chosen := os.environ.get("BLOBKIT_CACHE_DIR"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("blobkit", appauthor=False)


def cache_folder(kind: str) -> Path:
    """The folder for one kind of entry, made on demand."""
    folder = cache_root() / kind
    try:
        if folder.is_file():
            folder.unlink()
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot make the cache folder: {error.strerror}",
            "Set BLOBKIT_CACHE_DIR to a writable folder.",
            file=folder,
        ) from None
    return folder


def digest(parts: Iterable[bytes | str]) -> str:
    """A hash that tells ("ab", "c") from ("a", "bc")."""
    state = hashlib.sha256()
    for part in parts:
        raw = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        state.update(len(raw).to_bytes(8, "little"))
        state.update(raw)
    return state.hexdigest()


@cache
def source_digest(*folders: Path) -> str:
    """A hash of the source files under `folders`, so that entries do not outlive the code that made them."""
    files = (path for folder in folders for path in sorted(folder.rglob("*")))
    return digest(path.read_bytes() for path in files if path.suffix in (".py", ".c", ".h", ".tsv"))


def _checksum(content: bytes) -> bytes:
    """It only has to notice damage, and blobs are large."""
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little")


def cached(kind: str, key: Iterable[bytes | str], make: Callable[[], bytes]) -> bytes:
    """The bytes stored under `key`, or else the result of `make`, stored for next time."""
    name = digest(key)
    with suppress(OSError):
        path = cache_root() / kind / name
        stored = path.read_bytes()
        checksum = stored[:_CHECKSUM_BYTES]
        content = stored[_CHECKSUM_BYTES:]
        if _checksum(content) == checksum:
            with suppress(OSError):
                os.utime(path)
            return content
    content = make()
    require_sound_inputs()  # or the key may describe other bytes than the content was made from
    with suppress(InputError, OSError):  # a full or read-only cache costs only time
        folder = cache_folder(kind)
        if len(content) >= _LARGE_BYTES:
            _shrink(folder, MAX_BYTES_OF_A_KIND - len(content))
        with replacing(folder / name) as stream:
            stream.writelines((_checksum(content), content))
    return content


def _shrink(folder: Path, room: int) -> None:
    """Keep the entries that were used last, up to `room` bytes. Other processes may be doing the same."""
    entries = []
    for path in folder.glob("[0-9a-f]*"):  # not the files that are still being written
        with suppress(OSError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            with suppress(OSError):
                path.unlink()
