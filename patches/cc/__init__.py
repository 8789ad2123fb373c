"""The open C compiler: clang parses and optimises, and this package's back end makes SHAVE code."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from blobkit._base.cache import cached, source_digest
from blobkit._base.clang import CSource, zig_folder
from blobkit._base.errors import InputError, ToolError, UnsupportedError, blaming
from blobkit._base.text import printable
from blobkit.formats import shave
from blobkit.formats.chips import CHIPS, DEFAULT_CHIP, core_of
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE, DESCRIPTORS, c_definitions
from blobkit.formats.kernels.kernel import TEXT_BASE, Kernel, KernelNotes, read_notes
from blobkit.patches.cc.frontend import Frontend, includes_kernel_header

__all__ = ["OPTIMIZATION_LEVELS", "Compilation", "compile_c"]

OPTIMIZATION_LEVELS = ("0", "1", "2", "3", "s")


@dataclass(frozen=True)
class Compilation:
    kernel: Kernel
    warnings: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()  # which loops were not vectorised, and why


def compile_c(
    source: CSource,
    *,
    descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE,
    optimization: str = "2",
    fast_math: bool = False,
    chip: str = DEFAULT_CHIP,
) -> Compilation:
    """Compile and link a kernel whose entry point is `void controlled_act(unsigned)`."""
    if optimization not in OPTIMIZATION_LEVELS:
        raise InputError(f"there is no optimisation level {optimization!r}", "Choose 0, 1, 2, 3 or s.")
    if descriptor_size not in DESCRIPTORS:
        raise UnsupportedError(f"no known tensor descriptor has {descriptor_size} bytes")
    if chip not in CHIPS:
        raise UnsupportedError(
            f"the open compiler cannot make code for NPU{chip}", f"Choose one of {', '.join(CHIPS)}."
        )
    frontend = Frontend(source, c_definitions(descriptor_size), optimization, fast_math)
    preprocessed = frontend.preprocess()
    notes = KernelNotes(
        name=source.name,
        toolchain="open",
        chip=chip,
        descriptor_size=descriptor_size if includes_kernel_header(preprocessed.text) else None,
    )

    def build() -> bytes:
        from blobkit.patches.cc.driver import Options, build_kernel
        from blobkit.patches.cc.target import targeting

        llvm = frontend.compile(preprocessed.text)
        with blaming(printable(source.name)), targeting(core_of(chip).name):
            try:
                kernel, warnings, remarks = build_kernel(llvm.text, Options(optimization, fast_math), notes)
            except (LookupError, AssertionError, RecursionError) as error:
                raise ToolError(
                    f"the open compiler failed on it at -O{optimization} ({type(error).__name__})",
                    "This is a fault in blobkit, not in the kernel. Report it, and try -O1 or -O0.",
                ) from error
        return _serialize(Compilation(kernel, llvm.warnings + warnings, remarks))

    compiler = source_digest(Path(__file__).parent, Path(shave.__file__).parent)
    settings = repr((notes, optimization, fast_math, preprocessed.warnings, clang_identity()))
    return _deserialize(cached("cc", (compiler, settings, source.text, preprocessed.text), build))


def clang_identity() -> str:
    """Changes when the ziglang package is replaced."""
    return f"{zig_folder()} {(zig_folder() / '__init__.py').stat().st_mtime_ns}"


def _serialize(compilation: Compilation) -> bytes:
    messages = json.dumps([compilation.warnings, compilation.remarks]).encode()
    return messages + b"\n" + compilation.kernel.notes.to_bytes() + compilation.kernel.text


def _deserialize(stored: bytes) -> Compilation:
    messages, _, rest = stored.partition(b"\n")
    warnings, remarks = json.loads(messages)
    found = read_notes(rest)
    assert found
    notes, size = found
    return Compilation(Kernel(rest[size:], TEXT_BASE, notes), tuple(warnings), tuple(remarks))
