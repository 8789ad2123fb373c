"""A linked SHAVE kernel, and the notes that blobkit keeps with the kernels it builds or installs."""

from __future__ import annotations

import json
import zlib
from bisect import bisect_right
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import construct as c

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.formats.layout import Buffer, Record, span

TEXT_BASE = 0x1D000000
DATA_BASE = 0x1E000000
STACK_BYTES = 7 * 1024
MAX_TEXT_BYTES = 1 << 20

NOTES_MAGIC = b"BLOBKIT\0"
NOTES_VERSION = 1
NOTES_HEADER = Record(
    "kernel notes header", 16, "magic" / c.Bytes(8), "version" / c.Int32ul, "length" / c.Int32ul
)
_MAX_NOTES_BYTES = 16 << 20


class Function(NamedTuple):
    name: str
    offset: int
    size: int


class SourceLine(NamedTuple):
    """The code from `offset` up to the next entry came from this line. Line 0 means none."""

    offset: int
    file: str
    line: int


@dataclass(frozen=True)
class KernelNotes:
    """What is known about a kernel beyond its bytes. None means unknown."""

    name: str | None = None
    toolchain: str | None = None
    chip: str | None = None
    descriptor_size: int | None = None
    stack_bytes: int | None = None  # static bound
    code_bytes: int | None = None  # constants follow the code
    functions: tuple[Function, ...] = ()
    lines: tuple[SourceLine, ...] = ()  # sorted by offset

    def function_at(self, offset: int) -> Function | None:
        return next((f for f in self.functions if f.offset <= offset < f.offset + f.size), None)

    def line_at(self, offset: int) -> SourceLine | None:
        index = bisect_right(self.lines, offset, key=lambda entry: entry.offset)
        return self.lines[index - 1] if index and self.lines[index - 1].line else None

    def to_bytes(self) -> bytes:
        body = zlib.compress(json.dumps(asdict(self), separators=(",", ":")).encode(), 9)
        return NOTES_HEADER.make(magic=NOTES_MAGIC, version=NOTES_VERSION, length=len(body)) + body


@dataclass(frozen=True)
class Kernel:
    """Machine code linked at TEXT_BASE, with its constants."""

    text: bytes = field(repr=False)
    entry: int = TEXT_BASE
    notes: KernelNotes = field(default_factory=KernelNotes, repr=False)


def read_notes(raw: Buffer) -> tuple[KernelNotes, int] | None:
    """The notes at the start of `raw` and their size in bytes, if there are any."""
    if raw[: len(NOTES_MAGIC)] != NOTES_MAGIC:
        return None
    header = NOTES_HEADER.parse(raw)
    if header.version > NOTES_VERSION:
        raise UnsupportedError(f"the kernel notes have format version {header.version}", "Upgrade blobkit.")
    body = span(raw, NOTES_HEADER.size, header.length, "the kernel notes")
    try:
        fields = json.loads(zlib.decompressobj().decompress(body, _MAX_NOTES_BYTES))
        return _notes_from_json(fields), NOTES_HEADER.size + header.length
    except (zlib.error, ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise DamagedError(f"the kernel notes are unreadable ({error})") from None


def _notes_from_json(fields: Any) -> KernelNotes:
    def optional(key: str, kind: type) -> Any:
        return None if fields[key] is None else kind(fields[key])

    return KernelNotes(
        name=optional("name", str),
        toolchain=optional("toolchain", str),
        chip=optional("chip", str),
        descriptor_size=optional("descriptor_size", int),
        stack_bytes=optional("stack_bytes", int),
        code_bytes=optional("code_bytes", int),
        functions=tuple(Function(str(name), int(at), int(size)) for name, at, size in fields["functions"]),
        lines=tuple(SourceLine(int(at), str(file), int(line)) for at, file, line in fields["lines"]),
    )
