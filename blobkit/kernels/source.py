"""A custom node's kernel, however it was given, and building it for a blob."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError, blaming, warn
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.kernel import Kernel
from blobkit.kernels.reading import read_kernel
from blobkit.patches.splice import choose_group
from blobkit.patches.toolchains import BuildOptions, Target, build_kernel

Definitions = Iterable[str] | Mapping[str, object]


@dataclass(frozen=True)
class KernelSource:
    code: CSource | Kernel
    linker_script: bytes | None = None
    is_complete: bool = False  # its settings are its own, and a plan's do not apply

    def build(self, target: Target, options: BuildOptions) -> Kernel:
        if isinstance(self.code, Kernel):
            return self.code
        built = build_kernel(self.code, target, replace(options, linker_script=self.linker_script))
        warn(built.warnings)
        return built.kernel


@runtime_checkable
class HasKernel(Protocol):
    @property
    def _kernel(self) -> KernelSource: ...


def kernel_of(given: object) -> KernelSource:
    """From C text as bytes, a path, a KernelSpec or a CompiledKernel."""
    if isinstance(given, HasKernel) and isinstance(given._kernel, KernelSource):
        return given._kernel
    if not isinstance(given, bytes | str | os.PathLike):
        raise InputError(
            f"a {type(given).__name__} is not a kernel",
            "Give C text as bytes, a path, a KernelSpec or a CompiledKernel.",
        )
    found = read_kernel(given)
    if isinstance(found, BlobFile):
        with blaming("the kernel's blob" if isinstance(given, bytes) else given):
            found = found.kernel(choose_group(found, None, "Blob.kernel_elf(group)").code)
    return KernelSource(found)


def as_definitions(definitions: Definitions) -> tuple[str, ...]:
    if isinstance(definitions, Mapping):
        return tuple(f"{name}={value}" for name, value in definitions.items())
    listed = (definitions,) if isinstance(definitions, str) else tuple(definitions)
    if not all(isinstance(one, str) for one in listed):
        raise InputError(f"cannot use {listed!r} as definitions", 'Give strings such as "SCALE=2".')
    return listed
