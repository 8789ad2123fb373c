"""The C toolchains, and the choice between them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError
from blobkit.formats.descriptor import DEFAULT_DESCRIPTOR_SIZE
from blobkit.formats.extension import Extension
from blobkit.patches.cc import Compilation, compile_c

TOOLCHAINS = ("auto", "open")
OPTIMIZATION_LEVELS = ("0", "1", "2", "3", "s")


@dataclass(frozen=True)
class Target:
    """What a kernel is built for."""

    chip: str = "3720"
    descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE
    extension: Extension | None = None


@dataclass(frozen=True)
class BuildOptions:
    toolchain: str = "auto"
    optimization: str = "2"
    fast_math: bool = False

    def __post_init__(self) -> None:
        if self.toolchain not in TOOLCHAINS:
            raise InputError(
                f"unknown toolchain {self.toolchain!r}", f"Choose one of {', '.join(TOOLCHAINS)}."
            )
        if self.optimization not in OPTIMIZATION_LEVELS:
            levels = ", ".join(OPTIMIZATION_LEVELS)
            raise InputError(f"unknown optimisation level {self.optimization!r}", f"Choose one of {levels}.")


def source_for(source: CSource, target: Target) -> CSource:
    """The source with the macros that describe the target's parameter block."""
    macros = target.extension.c_definitions() if target.extension else ()
    return replace(source, definitions=(*source.definitions, *macros))


def build_kernel(source: CSource, target: Target, options: BuildOptions) -> Compilation:
    built = compile_c(
        source_for(source, target),
        descriptor_size=target.descriptor_size,
        optimization=options.optimization,
        fast_math=options.fast_math,
        chip=target.chip,
    )
    notes = replace(built.kernel.notes, extension=target.extension)
    return replace(built, kernel=replace(built.kernel, notes=notes))
