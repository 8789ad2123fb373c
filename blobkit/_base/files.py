"""Reading users' files and writing outputs atomically."""

from __future__ import annotations

import json
import mmap
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from blobkit._base.errors import InputError, UnsupportedError

StrPath = str | os.PathLike[str]

MAX_SOURCE_BYTES = 16 << 20
# Windows cannot replace or delete a mapped file, so small ones are copied instead.
_MAP_FROM_BYTES = 4 << 20


@contextmanager
def open_input(path: StrPath, limit: int | None = None) -> Iterator[BinaryIO]:
    """Open a regular file of at most `limit` bytes for reading."""
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise InputError(f"this is {kind}", "Give the path of a file.", file=path)
        if limit is not None and status.st_size > limit:
            raise UnsupportedError(
                f"the file has {status.st_size:,} bytes and the limit is {limit:,}",
                "Check that this is the file you meant.",
                file=path,
            )
        with Path(path).open("rb") as stream:
            yield stream
    except FileNotFoundError:
        raise InputError("no such file", "Check the path and the working folder.", file=path) from None
    except OSError as error:
        raise InputError(
            f"cannot read it: {error.strerror or error}", "Check the path and its permissions.", file=path
        ) from None


def read_bytes(path: StrPath, limit: int) -> bytes:
    with open_input(path, limit) as stream:
        return stream.read()


def map_file(path: StrPath) -> memoryview:
    """The file's bytes, read-only, paged in on demand when it is large."""
    with open_input(path) as stream:
        if os.fstat(stream.fileno()).st_size < _MAP_FROM_BYTES:
            return memoryview(stream.read())
        return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))


def decode_source(raw: bytes, name: object) -> str:
    """Source text as any editor saves it, with LF line ends."""
    # Outside comments, source text is ASCII in every legacy code page, so their other bytes may be lost.
    text = raw.decode(json.detect_encoding(raw), errors="replace")
    if "\0" in text:
        raise InputError("this is binary data, not source text", "Give a text file.", file=name)
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def read_source(path: StrPath) -> str:
    return decode_source(read_bytes(path, MAX_SOURCE_BYTES), path)


def split_part(name: StrPath) -> tuple[str, str | None]:
    """The path and the part in `FILE#PART`. A file whose own name holds `#` comes first."""
    text = os.fspath(name)
    # os.path takes any name, where pathlib raises for one that is too long.
    if "#" in text and not os.path.lexists(text):
        for at in (index for index in reversed(range(len(text))) if text[index] == "#"):
            if os.path.isfile(text[:at]):  # noqa: PTH113
                return text[:at], text[at + 1 :]
    return text, None


def refuse_overwriting(output: StrPath, inputs: Iterable[StrPath | None]) -> None:
    """Raise if `output` is one of `inputs`, under any name."""
    for source in inputs:
        with suppress(OSError):
            if source is not None and Path(output).samefile(split_part(source)[0]):
                raise InputError(
                    "the output would overwrite an input", "Choose another output path.", file=output
                )


@contextmanager
def atomic_output(path: StrPath) -> Iterator[BinaryIO]:
    """A stream whose content replaces `path` only once the block has ended well."""
    target = Path(os.path.realpath(path))
    partial = target.parent / f".blobkit-{os.urandom(6).hex()}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise InputError("the output is not a regular file", "Give the path of a file.", file=path)
        with partial.open("xb") as stream:
            yield stream
        partial.replace(target)
    except OSError as error:
        raise InputError(
            f"cannot write it: {error.strerror or error}",
            "Check that its folder exists, is writable and has room.",
            file=path,
        ) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomic(path: StrPath, *parts: bytes | memoryview) -> None:
    with atomic_output(path) as stream:
        stream.writelines(parts)
