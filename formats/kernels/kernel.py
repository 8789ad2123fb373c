"""A linked SHAVE kernel, and the notes that blobkit keeps with the kernels it builds or installs."""

from __future__ import annotations

import base64
import json
import zlib
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import construct as c

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.formats.kernels.extension import Extension
from blobkit.formats.layout import Buffer, Record, span

TEXT_BASE = 0x1D000000
DATA_BASE = 0x1E000000
PRINT_PORT = 0x1B000000  # unmapped; a kernel's printing build stores its calls of printf there
STACK_BYTES = 7 * 1024
MAX_TEXT_BYTES = 1 << 20
# In a blob, each kernel starts on this boundary, and zeros follow it for the instruction prefetcher.
TEXT_ALIGNMENT = 0x400
TEXT_PADDING = 0x80

NOTES_MAGIC = b"BLOBKIT\0"
NOTES_VERSION = 2
_PLAIN_NOTES_VERSION = 1  # written wherever it will do, so that earlier releases can read the blob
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
    node: str | None = None  # the graph node that it computes
    extension: Extension | None = None
    for_npunlock: bool = False  # written to npunlock's interface, which lets output stay unwritten
    external: bool = False  # whether it runs in the place of an external kernel of Intel's compiler
    # A second build, whose printf prints. Only the emulator runs it, and only for that output.
    printing_text: bytes | None = field(default=None, repr=False)
    from_listing: bool = False  # assembled from what `disasm` or `cc -S` wrote, edited or not

    def function_at(self, offset: int) -> Function | None:
        return next((f for f in self.functions if f.offset <= offset < f.offset + f.size), None)

    def line_at(self, offset: int) -> SourceLine | None:
        index = bisect_right(self.lines, offset, key=lambda entry: entry.offset)
        return self.lines[index - 1] if index and self.lines[index - 1].line else None

    def to_bytes(self) -> bytes:
        """Folders are left out, so that a file does not tell where it was built."""
        files = {file: PureWindowsPath(file).name for file in {line.file for line in self.lines}}
        fields = {
            **vars(self),
            "name": self.name and PureWindowsPath(self.name).name.removesuffix(".c"),
            "lines": [(offset, files[file], line) for offset, file, line in self.lines],
            "extension": self.extension and self.extension.to_json(),
        }
        del fields["printing_text"]
        if self.printing_text:
            fields["printing_text"] = base64.b64encode(self.printing_text).decode()
        if not self.for_npunlock:
            del fields["for_npunlock"]
        if not self.external:
            del fields["external"]
        if not self.from_listing:
            del fields["from_listing"]
        is_plain = not self.external and not (self.extension and self.extension.additions)
        version = _PLAIN_NOTES_VERSION if is_plain else NOTES_VERSION
        body = zlib.compress(json.dumps(fields, separators=(",", ":")).encode())
        return NOTES_HEADER.make(magic=NOTES_MAGIC, version=version, length=len(body)) + body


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
    except (
        zlib.error,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise DamagedError(f"the kernel notes are unreadable ({error})") from None


def _notes_from_json(fields: Any) -> KernelNotes:
    def optional(key: str, kind: Callable[[Any], object]) -> Any:
        return None if fields.get(key) is None else kind(fields[key])

    return KernelNotes(
        name=optional("name", str),
        toolchain=optional("toolchain", str),
        chip=optional("chip", str),
        descriptor_size=optional("descriptor_size", int),
        stack_bytes=optional("stack_bytes", int),
        code_bytes=optional("code_bytes", int),
        functions=tuple(Function(str(name), int(at), int(size)) for name, at, size in fields["functions"]),
        lines=tuple(SourceLine(int(at), str(file), int(line)) for at, file, line in fields["lines"]),
        node=optional("node", str),
        extension=optional("extension", Extension.from_json),
        for_npunlock=bool(fields.get("for_npunlock")),
        from_listing=bool(fields.get("from_listing")),
        external=bool(fields.get("external", False)),
        printing_text=optional("printing_text", base64.b64decode),
    )


def installed_form(kernel: Kernel) -> bytes:
    """A kernel as blobkit stores it in a blob's text section: code, padding, notes."""
    return kernel.text + bytes(TEXT_PADDING) + kernel.notes.to_bytes()


def installed_kernel(section: Buffer, offset: int, size: int, entry: int) -> tuple[Kernel, int | None]:
    """The kernel at `offset` of a text section and, if blobkit put it there, the bytes that it takes up."""
    text = bytes(span(section, offset, size, "a kernel's code"))
    stored = read_notes(memoryview(section)[offset + size + TEXT_PADDING :])
    if stored is None:
        return Kernel(text, entry), None
    return Kernel(text, entry, stored[0]), size + TEXT_PADDING + stored[1]


def has_notes(section: Buffer, offset: int, size: int) -> bool:
    """Whether blobkit installed the kernel at `offset`."""
    start = offset + size + TEXT_PADDING
    return section[start : start + len(NOTES_MAGIC)] == NOTES_MAGIC
