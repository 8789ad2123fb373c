"""Unpacking a blob, or a compiler library, into a folder."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from blobkit._base.errors import InputError, UnsupportedError
from blobkit._base.files import StrPath
from blobkit._base.termination import unwinding_on_termination
from blobkit.formats.blob import BlobFile
from blobkit.formats.blob_source import BlobSource
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.formats.layout import Buffer
from blobkit.inspection.usage import purpose_of
from blobkit.patches.splice import KernelSummary

MAX_FILES = 200_000
_MAX_GROWTH = 8  # against the bytes that were read
_ALWAYS_WRITTEN_BYTES = 64 << 20
_MAX_NAME_LENGTH = 80
_UNSAFE = re.compile(r"[^A-Za-z0-9._-]+|\.{2,}")

File = tuple[tuple[str, ...], Buffer]  # a path within the folder, and its content


def safe_name(number: int, name: str) -> str:
    """A name from a blob as part of a file's name. The number keeps it unique, and off Windows' devices."""
    return f"{number:03}_{_UNSAFE.sub('_', name)[:_MAX_NAME_LENGTH]}".rstrip("._")


def blob_files(source: BlobSource) -> list[File]:
    """The files of the chosen blob or, each in a folder of its own, of all that the source holds."""
    is_single = source.chosen is not None or len(source.parts) == 1
    parts = [source.blob.part] if is_single else source.parts
    # A part that was unpacked, or lies in another file, has a buffer of its own.
    buffers = {
        id(view.obj): len(memoryview(view.obj)) for view in (source.raw, *(part.data for part in parts))
    }
    limit = max(_MAX_GROWTH * sum(buffers.values()), _ALWAYS_WRITTEN_BYTES)
    _check_size(sum(len(part.data) for part in parts), len(parts), limit)
    total = 0
    files = []
    for number, part in enumerate(parts):
        folder = () if is_single else (safe_name(number, part.name),)
        for path, data in _files_of(BlobFile(source.raw, part)):
            files.append(((*folder, *path), data))
            total += len(data)
            _check_size(total, len(files), limit)
    return files


def _check_size(size: int, files: int, limit: int) -> None:
    if size > limit or files > MAX_FILES:
        raise UnsupportedError(
            f"unpacking it would pass the limit of {MAX_FILES:,} files or {limit:,} bytes",
            "Extract one part at a time, as FILE#PART.",
        )


def _files_of(blob: BlobFile) -> Iterator[File]:
    yield ("bare.blob",), blob.elf.raw[: blob.elf.end]
    if blob.export is not None and len(blob.part.layers) > 1:
        yield ("export.blob",), blob.export
    for section in blob.elf.sections:
        if len(section.data):
            folder = "constants" if purpose_of(section) == "constants" else "sections"
            yield (folder, f"{safe_name(section.index, section.name.lstrip('.'))}.bin"), section.data
    try:
        codes = dict.fromkeys(task.code for task in blob.schedule.invocations if task.code)
    except UnsupportedError:  # an unknown chip still has its sections
        return
    for number, code in enumerate(codes):
        kernel = blob.kernel(code)
        name = KernelSummary.of(kernel).name
        kernel = replace(kernel, notes=replace(kernel.notes, name=name))
        yield ("kernels", f"{safe_name(number, name or 'kernel')}.elf"), write_kernel_elf(kernel)


def library_files(path: StrPath) -> list[File]:
    from blobkit.formats.kernels.library import extract_kernels

    kernels = extract_kernels(path)
    if not kernels:
        raise InputError(
            "this library holds no SHAVE kernel", "Give openvino_intel_npu_compiler.dll.", file=path
        )
    return [(("kernels", f"{_UNSAFE.sub('_', name)}.elf"), image) for name, image in kernels.items()]


@unwinding_on_termination()
def write_files(folder: StrPath, files: Iterable[File]) -> list[Path]:
    """Fill a new or empty folder: with all the files or, on an error, with none."""
    target = Path(folder)
    partial = target / f".blobkit-{os.urandom(6).hex()}.tmp"
    written = []
    is_new = False
    try:
        is_new = not target.exists()
        if not is_new and (not target.is_dir() or any(target.iterdir())):
            raise InputError(
                "the output exists, and is not an empty folder", "Choose a new folder.", file=folder
            )
        partial.mkdir(parents=True)
        for path, data in files:
            partial.joinpath(*path[:-1]).mkdir(parents=True, exist_ok=True)
            with partial.joinpath(*path).open("xb") as stream:
                stream.write(data)
            written.append(target.joinpath(*path))
        for entry in list(partial.iterdir()):
            entry.rename(target / entry.name)
    except OSError as error:
        raise InputError(
            f"cannot write it: {error.strerror or error}",
            "Check that it is writable and has room.",
            file=folder,
        ) from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                target.rmdir()  # only if nothing was written
    return written
