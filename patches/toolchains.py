"""The C toolchains, and the choice between them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError, MissingToolError
from blobkit._base.files import StrPath
from blobkit.formats.chips import DEFAULT_CHIP
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE
from blobkit.formats.kernels.extension import Extension
from blobkit.patches.cc import OPTIMIZATION_LEVELS, Compilation, compile_c, vector_definition
from blobkit.patches.movitools.location import HOW_TO_CONFIGURE, MoviTools, find_movitools

TOOLCHAINS = ("auto", "open", "movitools")
DEFAULT_TIMEOUT = 60.0


@dataclass(frozen=True)
class Target:
    """What a kernel is built for."""

    chip: str = DEFAULT_CHIP
    descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE
    extension: Extension | None = None
    loads_through_lsu1: bool = False  # as code must whose operands lie in the DDR of an NPU3720


@dataclass(frozen=True)
class BuildOptions:
    toolchain: str = "auto"
    optimization: str = "2"
    fast_math: bool = False
    # The rest is for MoviTools.
    movi_dll_dir: StrPath | None = None
    linker_script: bytes | None = None
    timeout: float = DEFAULT_TIMEOUT  # seconds, for each of its tools

    def __post_init__(self) -> None:
        if self.toolchain not in TOOLCHAINS:
            raise InputError(
                f"unknown toolchain {self.toolchain!r}", f"Choose one of {', '.join(TOOLCHAINS)}."
            )
        if self.optimization not in OPTIMIZATION_LEVELS:
            levels = ", ".join(OPTIMIZATION_LEVELS)
            raise InputError(f"unknown optimisation level {self.optimization!r}", f"Choose one of {levels}.")
        if not 0 < self.timeout < math.inf:
            raise InputError(f"the timeout is {self.timeout!r}", "Give a positive number of seconds.")

    def movitools(self) -> MoviTools | None:
        """The installation that these options choose, or None for the open toolchain."""
        found = None if self.toolchain == "open" else find_movitools(self.movi_dll_dir)
        if found is None and self.toolchain == "movitools":
            raise MissingToolError("MoviTools is not configured", HOW_TO_CONFIGURE)
        return found


def source_for(source: CSource, target: Target) -> CSource:
    """The source with the macros that describe the target's parameter block and its vectors."""
    macros = target.extension.c_definitions() if target.extension else ()
    return replace(source, definitions=(*source.definitions, *macros, vector_definition(target.chip)))


def build_kernel(source: CSource, target: Target, options: BuildOptions) -> Compilation:
    """`auto` takes MoviTools when a folder is configured. A toolchain chosen by name never falls back."""
    source = source_for(source, target)
    if installation := options.movitools():
        from blobkit.patches.movitools.build import compile_with_movitools

        built = compile_with_movitools(
            installation,
            source,
            chip=target.chip,
            descriptor_size=target.descriptor_size,
            optimization=options.optimization,
            fast_math=options.fast_math,
            linker_script=options.linker_script,
            timeout=options.timeout,
            loads_through_lsu1=target.loads_through_lsu1,
        )
    else:
        built = compile_c(
            source,
            descriptor_size=target.descriptor_size,
            optimization=options.optimization,
            fast_math=options.fast_math,
            chip=target.chip,
            loads_through_lsu1=target.loads_through_lsu1,
        )
        if options.linker_script:
            built = replace(built, warnings=(*built.warnings, "the open toolchain ignores the linker script"))
    notes = replace(built.kernel.notes, extension=target.extension)
    return replace(built, kernel=replace(built.kernel, notes=notes))
