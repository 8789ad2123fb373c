"""Reading users' files and writing outputs atomically."""

from __future__ import annotations

import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from blobkit._base import jobs
from blobkit._base.errors import InputError, UnsupportedError
from blobkit._base.mapping import MappedFile
from blobkit._base.termination import unwinding_on_termination

StrPath = str | os.PathLike[str]

MAX_SOURCE_BYTES = 16 << 20
# Windows cannot replace or delete a mapped file, so small ones are copied instead.
_MAP_FROM_BYTES = 4 << 20
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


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
        jobs.note_read(path)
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
    """The file's bytes, read-only, paged in on demand when it is large.

    Whatever keeps them beyond this job calls `jobs.require_unchanged` before it uses them again.
    """
    with open_input(path) as stream:
        if os.fstat(stream.fileno()).st_size < _MAP_FROM_BYTES:
            return memoryview(stream.read())
        view = memoryview(MappedFile.of(stream, os.fspath(path)))
    jobs.require_unchanged(view)
    return view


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


def refuse_overwriting(output: StrPath, inputs: Iterable[StrPath | None] = ()) -> None:
    """Raise now, ahead of long work, what writing `output` would. `inputs` may not have been read yet."""
    for source in inputs:
        with suppress(OSError):
            if source is not None and Path(output).samefile(split_part(source)[0]):
                raise jobs.overwriting_error(output)
    jobs.refuse_replacing_input(output)
    with _writing(output), suppress(FileNotFoundError):
        mode = Path(output).stat().st_mode
        if not stat.S_ISREG(mode):
            raise InputError("the output is not a regular file", "Give the path of a file.", file=output)
        if not mode & _WRITABLE or not os.access(output, os.W_OK):
            raise InputError(
                "the output exists and is read-only", "Make it writable, or choose another path.", file=output
            )


@contextmanager
def _writing(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write it: {error.strerror or error}",
            "Check that its folder exists, is writable and has room.",
            file=path,
        ) from None


@contextmanager
def replacing(path: StrPath, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A stream whose content replaces `path` only once the block has ended well. For blobkit's own files."""
    target = Path(os.path.realpath(path))
    partial = target.parent / f".blobkit-{os.urandom(6).hex()}.tmp"
    with unwinding_on_termination(), _writing(path):
        try:
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
                yield stream
            partial.replace(target)
        finally:
            with suppress(OSError):
                partial.unlink()


@contextmanager
def atomic_output(path: StrPath) -> Iterator[BinaryIO]:
    """`replacing`, for the user's files. It spares the job's inputs, and keeps an older file's mode."""
    refuse_overwriting(path)
    older = None
    with suppress(OSError):
        older = Path(path).stat()
    with replacing(path, 0o600 if older else 0o666) as stream:
        if older:
            _take_permissions(stream.fileno(), older)
        yield stream
        jobs.require_sound_inputs()


def _take_permissions(descriptor: int, older: os.stat_result) -> None:
    """As far as this user and this file system allow. On Windows a file takes its folder's."""
    if sys.platform != "win32":
        for owner, group in ((older.st_uid, -1), (-1, older.st_gid)):
            with suppress(OSError):
                os.fchown(descriptor, owner, group)
        with suppress(OSError):
            os.fchmod(descriptor, stat.S_IMODE(older.st_mode))


def write_atomic(path: StrPath, *parts: bytes | memoryview) -> None:
    with atomic_output(path) as stream:
        stream.writelines(parts)
