"""Compiling one source: checking the request, running clang and the back end, and caching the result."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from blobkit import _base
from blobkit._base.cache import cached, source_digest
from blobkit._base.clang import CSource
from blobkit._base.errors import CompileError, InputError, ToolError, UnsupportedError, blaming
from blobkit._base.text import printable
from blobkit.formats import chips
from blobkit.formats.chips import CHIPS, DEFAULT_CHIP
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE, DESCRIPTORS, c_definitions
from blobkit.formats.kernels.kernel import PRINT_PORT, TEXT_BASE, Kernel, KernelNotes, read_notes
from blobkit.patches.cc.front.frontend import Frontend, Output, clang_identity, includes_kernel_header
from blobkit.patches.cc.options import STAGES, Options
from blobkit.patches.cc.report import LoopReport

# All the code and tables that a result depends on.
SOURCE_FOLDERS = (Path(__file__).parent, Path(chips.__file__).parent, Path(_base.__file__).parent)


@dataclass(frozen=True)
class Compilation:
    kernel: Kernel
    warnings: tuple[str, ...] = ()
    loops: tuple[LoopReport, ...] = ()

    @property
    def remarks(self) -> tuple[str, ...]:
        """Which loops were not vectorised, and why."""
        lines = (f"{x.file}:{x.line}: loop not vectorised: {x.reason}" for x in self.loops if x.reason)
        return tuple(dict.fromkeys(lines))


def compile_c(
    source: CSource,
    *,
    descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE,
    optimization: str = "2",
    fast_math: bool = False,
    chip: str = DEFAULT_CHIP,
    verify: bool = False,
    loads_through_lsu1: bool = False,
) -> Compilation:
    """Compile and link a kernel whose entry point is `void controlled_act(unsigned)`.

    With `verify`, the IR is checked after every pass.
    """
    options = Options(optimization, fast_math, verify)
    frontend = _frontend(source, descriptor_size, chip, options)
    preprocessed = frontend.preprocess()
    notes = KernelNotes(
        name=source.name,
        toolchain="open",
        chip=chip,
        descriptor_size=descriptor_size if includes_kernel_header(preprocessed.text) else None,
    )

    def build() -> bytes:
        from blobkit.patches.cc.driver import build_kernel  # a cached kernel needs no back end
        from blobkit.patches.cc.target.description import target_for

        llvm = _shared_llvm(frontend, source, preprocessed, options)
        with _explaining_failure(source, options):
            target = target_for(chip, loads_through_lsu1)
            kernel, warnings, loops = build_kernel(llvm.text, target, options, notes)
            if printing := _printing_llvm(source, preprocessed.text, descriptor_size, chip, options):
                try:
                    text = build_kernel(printing, target, options, notes)[0].text
                    kernel = replace(kernel, notes=replace(kernel.notes, printing_text=text))
                except CompileError as error:
                    warnings += (f"it will not print, as the build that does is refused: {error.cause}",)
        return _serialize(Compilation(kernel, llvm.warnings + warnings, loops))

    settings = repr((notes, options, loads_through_lsu1, preprocessed.warnings, clang_identity()))
    key = (source_digest(*SOURCE_FOLDERS), settings, source.text, preprocessed.text)
    return _deserialize(cached("cc", key, build))


def stage_text(
    source: CSource,
    stage: str,
    *,
    descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE,
    optimization: str = "2",
    fast_math: bool = False,
    chip: str = DEFAULT_CHIP,
) -> str:
    """The kernel's code as one of `STAGES` leaves it."""
    from blobkit.formats.shave.listing import disassemble
    from blobkit.patches.cc.driver import functions_after
    from blobkit.patches.cc.target.description import target_for

    if stage not in STAGES:
        raise InputError(f"the compiler has no stage {stage!r}", f"Choose one of {', '.join(STAGES)}.")
    if stage == "asm":
        built = compile_c(
            source, descriptor_size=descriptor_size, optimization=optimization, fast_math=fast_math, chip=chip
        )
        return disassemble(built.kernel)
    options = Options(optimization, fast_math)
    frontend = _frontend(source, descriptor_size, chip, options)
    llvm = frontend.compile(frontend.preprocess().text)
    if stage == "llvm":
        return llvm.text
    with _explaining_failure(source, options):
        return "\n".join(functions_after(stage, llvm.text, target_for(chip), options))


def vector_definition(chip: str) -> str:
    """The macro that gives <blobkit/shave.h> the chip's width."""
    return f"BLOBKIT_VECTOR_BYTES={chips.core_of(chip).vector_bytes}"


def _shared_llvm(frontend: Frontend, source: CSource, preprocessed: Output, options: Options) -> Output:
    """clang's output, which is the same for all the chips that preprocess the source alike."""

    def build() -> bytes:
        return json.dumps(frontend.compile(preprocessed.text)).encode()

    settings = repr((options.level, options.fast_math, preprocessed.warnings, clang_identity()))
    key = (source_digest(*SOURCE_FOLDERS), settings, source.text, preprocessed.text)
    text, warnings = json.loads(cached("cc-llvm", key, build))
    return Output(text, tuple(warnings))


def _printing_llvm(
    source: CSource, preprocessed: str, descriptor_size: int, chip: str, options: Options
) -> str | None:
    """The kernel with a printf that prints, if it has any call of it."""
    if "__bk_printf" not in preprocessed:
        return None
    printing = replace(source, definitions=(*source.definitions, f"__BLOBKIT_PRINTING__={PRINT_PORT:#x}"))
    text = _frontend(printing, descriptor_size, chip, options).compile(preprocessed).text
    return text if "@__bk_print(" in text else None


def _frontend(source: CSource, descriptor_size: int, chip: str, options: Options) -> Frontend:
    if descriptor_size not in DESCRIPTORS:
        raise UnsupportedError(f"no known tensor descriptor has {descriptor_size} bytes")
    if chip not in CHIPS:
        raise UnsupportedError(
            f"the open compiler cannot make code for NPU{chip}", f"Choose one of {', '.join(CHIPS)}."
        )
    definitions = (*c_definitions(descriptor_size), vector_definition(chip))
    return Frontend(source, definitions, options.level, options.fast_math)


@contextmanager
def _explaining_failure(source: CSource, options: Options) -> Iterator[None]:
    with blaming(printable(source.name)):
        try:
            yield
        except (LookupError, AssertionError, RecursionError) as error:
            raise ToolError(
                f"the open compiler failed on it at -O{options.level} ({type(error).__name__})",
                "This is a fault in blobkit, not in the kernel. Report it, and try -O1 or -O0.",
            ) from error


def _serialize(compilation: Compilation) -> bytes:
    messages = json.dumps([compilation.warnings, list(map(astuple, compilation.loops))]).encode()
    return messages + b"\n" + compilation.kernel.notes.to_bytes() + compilation.kernel.text


def _deserialize(stored: bytes) -> Compilation:
    messages, _, rest = stored.partition(b"\n")
    warnings, loops = json.loads(messages)
    found = read_notes(rest)
    assert found
    notes, size = found
    reports = tuple(LoopReport(*fields) for fields in loops)
    return Compilation(Kernel(rest[size:], TEXT_BASE, notes), tuple(warnings), reports)
