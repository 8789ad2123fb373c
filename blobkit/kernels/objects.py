"""Kernels as objects: C source with its settings, and linked code."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError, blaming, in_stage
from blobkit._base.files import MAX_SOURCE_BYTES, StrPath, decode_source, read_bytes, write_atomic
from blobkit.formats.chips import DEFAULT_CHIP
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE
from blobkit.formats.kernels.kernel_elf import read_kernel_elf, write_kernel_elf
from blobkit.kernels.source import Definitions, KernelSource, as_definitions, kernel_of
from blobkit.patches.movitools import set_default_directory
from blobkit.patches.toolchains import DEFAULT_TIMEOUT, BuildOptions, Target


def configure(*, movi_dll_dir: StrPath | None) -> None:
    """Say where MoviTools is, for this process. None forgets it."""
    if movi_dll_dir == "":
        raise InputError("movi_dll_dir is empty", "Give MoviTools' folder, or None.")
    set_default_directory(movi_dll_dir)


def content_of(given: bytes | StrPath) -> tuple[bytes, str | None]:
    """The bytes, and the name of the file that they were read from."""
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given), None
    return read_bytes(given, MAX_SOURCE_BYTES), os.fspath(given)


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

    def __init__(
        self,
        source: bytes | StrPath,
        *,
        definitions: Definitions = (),
        linker_script: bytes | StrPath | None = None,
        include_dirs: Sequence[StrPath] = (),
    ) -> None:
        raw, name = content_of(source)
        script = None if linker_script is None else content_of(linker_script)[0]
        folder = None if name is None else Path(name).absolute().parent
        text = decode_source(raw, name or "kernel.c")
        includes = tuple(Path(one).absolute() for one in include_dirs)
        code = CSource(text, name or "kernel.c", folder, as_definitions(definitions), includes)
        vars(self).update(
            source=raw,
            definitions=code.definitions,
            linker_script=script,
            source_name=name,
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

    def __init__(self, elf: bytes | StrPath) -> None:
        raw, name = content_of(elf)
        with blaming(name or "the kernel"):
            vars(self).update(
                elf=raw, elf_name=name, _kernel=KernelSource(read_kernel_elf(raw), is_complete=True)
            )

    @property
    def elf_sha256(self) -> str:
        return _sha256(self.elf)

    def save(self, path: StrPath) -> None:
        write_atomic(path, self.elf)

    def __repr__(self) -> str:
        return f"<CompiledKernel {self.elf_name or self.elf_sha256[:8]}>"


def with_settings(
    kernel: KernelSource,
    definitions: Definitions,
    linker_script: bytes | StrPath | None,
    include_dirs: Sequence[StrPath] = (),
) -> KernelSource:
    """The kernel with a plan's settings, unless it has its own."""
    if kernel.is_complete or not isinstance(kernel.code, CSource):
        return kernel
    includes = tuple(Path(one).absolute() for one in include_dirs)
    code = replace(kernel.code, definitions=as_definitions(definitions), include_dirs=includes)
    return KernelSource(code, None if linker_script is None else content_of(linker_script)[0])


def seconds(timeout_ms: float | None, default: float) -> float:
    if timeout_ms is not None and not timeout_ms > 0:
        raise InputError(f"timeout_ms is {timeout_ms!r}", "Give a positive number of milliseconds.")
    return default if timeout_ms is None else timeout_ms / 1000


def compile_kernel(
    kernel: KernelSpec | bytes | StrPath,
    *,
    toolchain: str = "auto",
    optimization: str = "2",
    fast_math: bool = False,
    chip: str = DEFAULT_CHIP,
    descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE,
    definitions: Definitions = (),
    include_dirs: Sequence[StrPath] = (),
    linker_script: bytes | StrPath | None = None,
    movi_dll_dir: StrPath | None = None,
    timeout_ms: float | None = None,
    movi_worker: object = None,
    native_dir: object = None,
    libraries: object = None,
) -> CompiledKernel:
    """Compile C to a linked ELF. The last three keywords name parts of npunlock, and have no effect."""
    source = kernel_of(kernel)
    if source.is_complete and (definitions or linker_script is not None or include_dirs):
        raise InputError("a KernelSpec's own settings cannot be overridden", "Put them in the KernelSpec.")
    options = BuildOptions(
        toolchain, optimization, fast_math, movi_dll_dir, None, seconds(timeout_ms, DEFAULT_TIMEOUT)
    )
    with in_stage("shavecc"):
        built = with_settings(source, definitions, linker_script, include_dirs).build(
            Target(chip, descriptor_size), options
        )
    return CompiledKernel(write_kernel_elf(built))
