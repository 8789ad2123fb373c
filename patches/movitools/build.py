"""From C to a checked, cached kernel, through either kind of MoviTools."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from blobkit._base.cache import cached, source_digest
from blobkit._base.clang import ENTRY_POINT, CSource
from blobkit._base.errors import CompileError, InputError, MissingToolError, UnsupportedError, blaming
from blobkit._base.jobs import note_read
from blobkit._base.text import printable
from blobkit.formats.kernels.descriptor import DESCRIPTORS, c_definitions
from blobkit.formats.kernels.kernel import DATA_BASE, TEXT_BASE, Kernel
from blobkit.formats.kernels.kernel_elf import read_kernel_elf
from blobkit.formats.shave.isa import instruction_set
from blobkit.formats.shave.jump_tables import find_jump_table
from blobkit.patches.cc import Compilation
from blobkit.patches.cc.front.frontend import RUNTIME_DIR
from blobkit.patches.movitools.dlls import DllStages
from blobkit.patches.movitools.executables import ExecutableStages
from blobkit.patches.movitools.halves import conversion_warnings, with_fp16
from blobkit.patches.movitools.location import MATH_LIBRARY, MoviTools
from blobkit.patches.movitools.pasting import paste
from blobkit.patches.movitools.stages import Stages

_FOLDER = Path(__file__).parent

# The section layout of Intel's own kernels, but with the entry function first.
LINKER_SCRIPT = f"""OUTPUT_FORMAT("elf32-sparc")
OUTPUT_ARCH(sparc)
SECTIONS {{
    . = {DATA_BASE:#x};
    .arg.data : {{ KEEP(*(.arg.data)) . = ALIGN(16); *(.data*) }}
    . = {TEXT_BASE:#x};
    .text : {{
        *(.text.{ENTRY_POINT}) *(.text*) . = ALIGN(16);
        *(.gnu.linkonce.text.*) . = ALIGN(16);
        *(.rodata*) . = ALIGN(16);
        KEEP(*(.uuid.rodata*))
    }}
}}
""".encode()

# As in sw_runtime_kernels/kernels/CMakeLists.txt of openvinotoolkit/npu_compiler.
_LSU1_ONLY = (
    "-mllvm",
    "-shave-lsu-load-policy=use-only-lsu1",
    "-mllvm",
    "-shave-lsu-store-policy=prefer-lsu0",
)
_RUNTIME_LIBRARIES = ("mlibc_lite.a", "mlibcrt.a")
# The math library refers to these. npunlock's header defines them, the first two only as `return 0`.
_LINK_STUBS = ("strtof", "__truncdfsf2", "__fixsfdi")
_UNDEFINED = re.compile(r"undefined (?:symbol:? ?|reference to )[`'\"]?([\w.$]+)")

# With its notes, and each one's excerpt and caret. Whatever else a tool prints is left out.
_DIAGNOSTIC = r"\S.*: (?:{}): .*(?:\n.*\n[ \t|~]*\^.*)?"
_WARNING = re.compile(rf"^{_DIAGNOSTIC.format('warning')}(?:\n{_DIAGNOSTIC.format('note')})*", re.MULTILINE)


def compile_with_movitools(
    installation: MoviTools,
    source: CSource,
    *,
    chip: str,
    descriptor_size: int,
    optimization: str,
    fast_math: bool,
    linker_script: bytes | None,
    timeout: float,
    loads_through_lsu1: bool = False,
) -> Compilation:
    """`timeout` is for each tool that runs."""
    if descriptor_size not in DESCRIPTORS:
        raise UnsupportedError(f"no known tensor descriptor has {descriptor_size} bytes")
    is_dll = installation.layout == "dll"
    stages = (DllStages if is_dll else ExecutableStages)(installation, chip, timeout)
    libraries = _libraries(installation, chip)
    options = [f"-O{optimization}", *(["-ffast-math"] if fast_math else [])]
    if loads_through_lsu1:
        options += _LSU1_ONLY
    # The executables bring a C library's headers. The DLLs bring none.
    headers = (_FOLDER / "include", RUNTIME_DIR / "include") if is_dll else ()
    macros = ("BLOBKIT_MOVITOOLS", *c_definitions(descriptor_size), *source.definitions)
    source = replace(source, definitions=macros)
    script = linker_script or LINKER_SCRIPT
    note_read(*installation.tools, *libraries)

    def build() -> bytes:
        library_names = [path.name for path in libraries]
        elf, warnings = _Build(stages, headers, options, script, library_names).run(source)
        if find_jump_table(read_kernel_elf(elf), instruction_set(chip)):  # `verify` would refuse it
            without = [*options, "-fno-jump-tables"]
            elf, warnings = _Build(stages, headers, without, script, library_names).run(source)
        return json.dumps(warnings).encode() + b"\n" + elf

    with blaming(printable(source.name)):
        pasted = paste(source, headers)
        key = (source_digest(_FOLDER), *_stamps([*installation.tools, *libraries]), chip, *options)
        warnings, _, elf = cached("movitools", (*key, script, pasted.text), build).partition(b"\n")
        kernel = read_kernel_elf(elf)
    notes = replace(
        kernel.notes,
        name=source.name,
        toolchain="movitools",
        chip=chip,
        descriptor_size=descriptor_size if pasted.has_kernel_header else None,
    )
    ours = (*_stub_warnings(kernel), *conversion_warnings(source.text, pasted.text))
    return Compilation(replace(kernel, notes=notes), (*json.loads(warnings), *ours))


def _libraries(installation: MoviTools, chip: str) -> list[Path]:
    folder = installation.library_folder(chip)
    if not (folder / MATH_LIBRARY).is_file():
        raise MissingToolError(
            f"this MoviTools lacks {MATH_LIBRARY} for NPU{chip}", "Unpack its package again.", file=folder
        )
    return [folder / name for name in (MATH_LIBRARY, *_RUNTIME_LIBRARIES) if (folder / name).is_file()]


def _stamps(files: Sequence[Path]) -> Iterator[str]:
    """These change when a tool is replaced, and cost less than hashing it."""
    for path in files:
        status = path.stat()
        yield f"{path} {status.st_size} {status.st_mtime_ns}"


def _stub_warnings(kernel: Kernel) -> Iterator[str]:
    names = {function.name for function in kernel.notes.functions}
    if "__truncdfsf2" in names or "strtof" in names:
        reached = " and ".join(sorted(names.intersection(_LINK_STUBS[:2])))
        yield f"the kernel holds {reached}; where that is the stub of MLIBM_DEFINE_LINK_COMPAT, it gives 0"


class _Build:
    def __init__(
        self,
        stages: Stages,
        headers: Sequence[Path],
        options: Sequence[str],
        script: bytes,
        libraries: Sequence[str],
    ) -> None:
        self.stages = stages
        self.headers = headers
        self.options = options
        self.script = script
        self.libraries = libraries
        self.undefined: set[str] = set()  # what the math library alone did not define

    def run(self, source: CSource) -> tuple[bytes, tuple[str, ...]]:
        """The ELF and the warnings."""
        object_file, warnings = self._compile(source)
        try:
            return self._link(object_file), warnings
        except InputError:
            if self.undefined.isdisjoint(_LINK_STUBS):
                raise
        with_stubs = replace(
            source,
            text=f"{source.text}\n\n#include <npunlock/npu3720_kernel.h>\n",
            definitions=(*source.definitions, "MLIBM_DEFINE_LINK_COMPAT"),
        )
        return self._link(self._compile(with_stubs)[0]), warnings

    def _compile(self, source: CSource) -> tuple[bytes, tuple[str, ...]]:
        text = with_fp16(paste(source, self.headers).text).encode(errors="replace")
        object_file, messages = self.stages.compile(text, self.options)
        if object_file is None:
            raise CompileError(f"MoviTools does not compile it:\n{messages}")
        return object_file, tuple(_WARNING.findall(messages))

    def _link(self, object_file: bytes) -> bytes:
        """The first try is the one proven on hardware: with the math library alone."""
        elf, messages = self.stages.link(object_file, self.script, self.libraries[:1])
        self.undefined = set(_UNDEFINED.findall(messages))
        if elf is None and self.undefined and len(self.libraries) > 1:
            elf, messages = self.stages.link(object_file, self.script, self.libraries)
        if "cannot find entry symbol" in messages:  # only a warning, to the linker
            raise CompileError(
                f"there is no function {ENTRY_POINT}", "Define it, not static, or use BLOBKIT_KERNEL(args)."
            )
        if elf is None:
            raise CompileError(f"MoviTools does not link it:\n{messages}")
        read_kernel_elf(elf)  # what a blob cannot carry must not reach the cache
        return elf
