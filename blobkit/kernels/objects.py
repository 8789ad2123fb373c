"""Kernels as objects: C source with its settings, and linked code."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError, blaming, in_stage
from blobkit._base.files import StrPath, write_atomic
from blobkit._base.jobs import job
from blobkit._base.keywords import also_named
from blobkit.formats.chips import DEFAULT_CHIP
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE
from blobkit.formats.kernels.kernel_elf import read_kernel_elf, write_kernel_elf
from blobkit.kernels.building import movitools_folder
from blobkit.kernels.reading import Definitions, path_of, read_c
from blobkit.kernels.source import KernelSource, content_of, kernel_of
from blobkit.kernels.standalone import Scalars, extension_for
from blobkit.patches.toolchains import DEFAULT_TIMEOUT, BuildOptions, Target


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True, init=False, repr=False)
class KernelSpec:
    """C source with its own settings. Bytes are C text and a string is a path; files are read at once."""

    source: bytes
    definitions: tuple[str, ...]
    linker_script: bytes | None
    source_name: str | None
    _kernel: KernelSource

    @job
    def __init__(
        self,
        source: bytes | StrPath,
        *,
        definitions: Definitions = (),
        linker_script: bytes | StrPath | None = None,
        include_dirs: Sequence[StrPath] = (),
    ) -> None:
        raw = content_of(source)
        script = None if linker_script is None else content_of(linker_script)
        code = read_c(source, definitions, include_dirs)
        vars(self).update(
            source=raw,
            definitions=code.definitions,
            linker_script=script,
            source_name=path_of(source),
            _kernel=KernelSource(code, script, is_complete=True),
        )

    @property
    def source_sha256(self) -> str:
        return _sha256(self.source)

    @property
    def linker_script_sha256(self) -> str | None:
        return None if self.linker_script is None else _sha256(self.linker_script)

    def __repr__(self) -> str:
        return f"<KernelSpec {self.source_name or self.source_sha256[:8]}>"


@dataclass(frozen=True, init=False, repr=False)
class CompiledKernel:
    """A linked kernel ELF, from bytes or a path."""

    elf: bytes
    elf_name: str | None
    _kernel: KernelSource

    @job
    def __init__(self, elf: bytes | StrPath) -> None:
        raw = content_of(elf)
        name = path_of(elf)
        with blaming(name or "the kernel"):
            kernel = KernelSource(read_kernel_elf(raw), is_complete=True)
        vars(self).update(elf=raw, elf_name=name, _kernel=kernel)

    @property
    def elf_sha256(self) -> str:
        return _sha256(self.elf)

    @also_named(path="destination")
    @job
    def save(self, path: StrPath) -> None:
        is_there = os.path.isfile(path) and Path(path).stat().st_size == len(self.elf)  # noqa: PTH113
        if not is_there or Path(path).read_bytes() != self.elf:  # so it may be saved to where it came from
            write_atomic(path, self.elf)

    def __repr__(self) -> str:
        return f"<CompiledKernel {self.elf_name or self.elf_sha256[:8]}>"


def seconds(timeout_ms: float | None, default: float) -> float:
    if timeout_ms is not None and not timeout_ms > 0:
        raise InputError(f"timeout_ms is {timeout_ms!r}", "Give a positive number of milliseconds.")
    return default if timeout_ms is None else timeout_ms / 1000


@job
def compile_kernel(
    kernel: KernelSpec | bytes | StrPath,
    *,
    toolchain: str = "auto",
    optimization: str = "2",
    fast_math: bool = False,
    chip: str = DEFAULT_CHIP,
    descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE,
    scope: str | int | None = None,
    scalars: Scalars | None = None,
    operands: int | None = None,
    definitions: Definitions = (),
    include_dirs: Sequence[StrPath] = (),
    linker_script: bytes | StrPath | None = None,
    movi_dll_dir: StrPath | None = None,
    timeout_ms: float | None = None,
    movi_worker: object = None,
    native_dir: object = None,
    libraries: object = None,
) -> CompiledKernel:
    """Compile C, or assemble a `.s` file, to a linked ELF.

    `scope`, `scalars` and the number of `operands` are those of the custom node that it is for, and by
    default what the source shows. The last three keywords name parts of npunlock, and have no effect.
    """
    source = kernel_of(kernel, chip)
    if source.is_complete and (definitions or linker_script is not None or include_dirs):
        raise InputError("a KernelSpec's own settings cannot be overridden", "Put them in the KernelSpec.")
    timeout = seconds(timeout_ms, DEFAULT_TIMEOUT)
    folder = movitools_folder(movi_dll_dir, toolchain)
    options = BuildOptions(toolchain, optimization, fast_math, folder, timeout=timeout)
    source = source.with_settings(definitions, linker_script, include_dirs)
    extension = (
        extension_for(source.code, scope, scalars, operands) if isinstance(source.code, CSource) else None
    )
    with in_stage("shavecc"):
        built = source.build(Target(chip, descriptor_size, extension), options)
    return CompiledKernel(write_kernel_elf(built))
