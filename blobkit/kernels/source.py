"""A custom node's kernel, however it was given, and building it for a blob."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError, blaming
from blobkit._base.files import MAX_SOURCE_BYTES, StrPath, read_bytes
from blobkit._base.jobs import note_use
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import DEFAULT_CHIP
from blobkit.formats.kernels.kernel import Kernel, KernelNotes
from blobkit.kernels.building import build_for_shave
from blobkit.kernels.reading import Definitions, read_kernel, with_preprocessor
from blobkit.patches.splice import choose_group
from blobkit.patches.toolchains import BuildOptions, Target


@dataclass(frozen=True)
class KernelSource:
    code: CSource | Kernel
    linker_script: bytes | None = None
    is_complete: bool = False  # its settings are its own, and a plan's do not apply

    def build(self, target: Target, options: BuildOptions) -> Kernel:
        if isinstance(self.code, Kernel):
            kernel = self.code
        else:
            options = replace(options, linker_script=self.linker_script)
            kernel = build_for_shave(self.code, target, options).kernel
        return replace(kernel, notes=replace(kernel.notes, for_npunlock=self.is_for_npunlock))

    @property
    def is_for_npunlock(self) -> bool:
        """Whether it has npunlock's entry point and not blobkit's header, or was linked without blobkit."""
        if isinstance(self.code, Kernel):
            return self.code.notes.for_npunlock or self.code.notes == KernelNotes()
        return "controlled_act" in self.code.text and "blobkit/kernel.h" not in self.code.text

    def with_settings(
        self, definitions: Definitions, linker_script: bytes | StrPath | None, include_dirs: Sequence[StrPath]
    ) -> KernelSource:
        """The kernel with a plan's settings, unless it has its own."""
        if self.is_complete or not isinstance(self.code, CSource):
            return self
        script = None if linker_script is None else content_of(linker_script)
        return KernelSource(with_preprocessor(self.code, definitions, include_dirs), script)


def content_of(given: bytes | StrPath) -> bytes:
    """The bytes themselves, or those of the file."""
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    return read_bytes(given, MAX_SOURCE_BYTES)


@runtime_checkable
class HasKernel(Protocol):
    @property
    def _kernel(self) -> KernelSource: ...


def kernel_of(given: object, chip: str = DEFAULT_CHIP) -> KernelSource:
    """From C text as bytes, a path, a KernelSpec or a CompiledKernel. Assembly is for `chip`."""
    if isinstance(given, HasKernel) and isinstance(given._kernel, KernelSource):
        note_use(given)
        return given._kernel
    if not isinstance(given, bytes | str | os.PathLike):
        raise InputError(
            f"a {type(given).__name__} is not a kernel",
            "Give C text as bytes, a path, a KernelSpec or a CompiledKernel.",
        )
    found = read_kernel(given, chip=chip)
    if isinstance(found, BlobFile):
        with blaming("the kernel's blob" if isinstance(given, bytes) else given):
            found = found.kernel(choose_group(found, None, "Blob.kernel_elf(group)").code)
    return KernelSource(found)
