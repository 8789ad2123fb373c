"""Kernels as users give them: C, assembly, a linked ELF, or another blob."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError, UnknownFormatError, UnsupportedError, blaming
from blobkit._base.files import MAX_SOURCE_BYTES, StrPath, decode_source
from blobkit.formats.blob import BlobFile
from blobkit.formats.blob_source import BlobSource
from blobkit.formats.chips import DEFAULT_CHIP
from blobkit.formats.container import elf
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.kernels.kernel_elf import read_kernel_elf
from blobkit.formats.layout import Buffer
from blobkit.formats.wrappers.foreign import is_obsolete_blob
from blobkit.formats.wrappers.parts import may_hold_blob

ASSEMBLY_SUFFIXES = (".s", ".asm")

Definitions = Iterable[str] | Mapping[str, object]


def read_kernel(
    given: StrPath | Buffer,
    *,
    chip: str = DEFAULT_CHIP,
    definitions: Definitions = (),
    include_dirs: Sequence[StrPath] = (),
) -> CSource | Kernel | BlobFile:
    """What a path, or bytes, hold. Text is C unless the file's name says assembly, for `chip`."""
    path = path_of(given)
    name = path or "kernel.c"
    source = BlobSource.of(given)
    raw = source.raw
    with blaming(name):
        if elf.elf_class(raw) == elf.CLASS_32 and not is_obsolete_blob(raw):
            return read_kernel_elf(raw)
        if may_hold_blob(raw):
            return source.blob
        if len(raw) > MAX_SOURCE_BYTES:
            raise UnsupportedError(
                f"the source has {len(raw):,} bytes and the limit is {MAX_SOURCE_BYTES:,}",
                "Check that this is the file you meant.",
            )
        text = decode_source(bytes(raw), name)
        if Path(name).suffix.lower() in ASSEMBLY_SUFFIXES:
            from blobkit.patches.movitools.assembly import assemble_any

            return assemble_any(text, name, chip)
    folder = None if path is None else Path(path).absolute().parent
    return with_preprocessor(CSource(text, name, folder), definitions, include_dirs)


def read_c(
    given: StrPath | Buffer, definitions: Definitions = (), include_dirs: Sequence[StrPath] = ()
) -> CSource:
    """`read_kernel`, where only C will do."""
    found = read_kernel(given, definitions=definitions, include_dirs=include_dirs)
    if not isinstance(found, CSource):
        raise UnknownFormatError(
            "this is not C source", "Code that is already built goes to `patch`.", file=path_of(given)
        )
    return found


def path_of(given: StrPath | Buffer) -> str | None:
    return None if isinstance(given, bytes | bytearray | memoryview) else os.fspath(given)


def with_preprocessor(source: CSource, definitions: Definitions, include_dirs: Sequence[StrPath]) -> CSource:
    folders = tuple(Path(folder).absolute() for folder in include_dirs)
    return replace(source, definitions=_as_definitions(definitions), include_dirs=folders)


def _as_definitions(definitions: Definitions) -> tuple[str, ...]:
    if isinstance(definitions, Mapping):
        return tuple(f"{name}={value}" for name, value in definitions.items())
    listed = (definitions,) if isinstance(definitions, str) else tuple(definitions)
    if not all(isinstance(one, str) for one in listed):
        raise InputError(f"cannot use {listed!r} as definitions", 'Give strings such as "SCALE=2".')
    return listed
