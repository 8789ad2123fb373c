"""Kernels as users give them: C, assembly, a linked ELF, or another blob."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from blobkit._base.clang import CSource
from blobkit._base.errors import UnsupportedError, blaming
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


def read_kernel(
    given: StrPath | Buffer,
    *,
    chip: str = DEFAULT_CHIP,
    definitions: Sequence[str] = (),
    include_dirs: Sequence[StrPath] = (),
) -> CSource | Kernel | BlobFile:
    """What a path, or bytes, hold. Text is C unless the file's name says assembly."""
    path = None if isinstance(given, bytes | bytearray | memoryview) else given
    source = BlobSource.of(given)
    raw = source.raw
    name = "kernel.c" if path is None else os.fspath(path)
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
            from blobkit.formats.shave.assembler import assemble

            return assemble(text, name, chip)
    folder = None if path is None else Path(path).absolute().parent
    return CSource(text, name, folder, tuple(definitions), tuple(Path(d).absolute() for d in include_dirs))
