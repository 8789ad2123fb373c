"""Running clang. It targets 32-bit RISC-V, whose data layout and floats-in-integer-registers match SHAVE."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from blobkit._base.clang import HEADER_DIR, CSource, run_zig, zig_folder
from blobkit._base.errors import CompileError
from blobkit._base.text import printable

RUNTIME_DIR = Path(__file__).parent.parent / "runtime"

_TARGET = (
    *("--target=riscv32", "-march=rv32im_zfinx_zhinx_zbb", "-mabi=ilp32", "-fsigned-char", "-fno-pic"),
    *("-Xclang", "-mlong-double-64", "-Xclang", "-fnative-half-arguments-and-returns"),
    *("-U__riscv", "-D__shave__=1", "-D__BLOBKIT_SHAVE__=1", "-nostdinc"),
)
# Kernels written for MoviTools pun pointers, and call math functions that they never declare.
_DIALECT = (
    *("-std=gnu17", "-fno-strict-aliasing", "-fno-math-errno", "-fno-color-diagnostics"),
    *("-Wno-implicit-function-declaration", "-Wno-incompatible-library-redeclaration"),
    *("-Wno-error=int-conversion", "-Wno-error=incompatible-pointer-types", "-Wno-error=implicit-int"),
    *("-Wno-pass-failed", "-Wno-psabi", "-fno-delete-null-pointer-checks", "-fno-finite-loops"),
)
# Loops reach the back end whole, because it vectorises and pipelines them itself.
_PASSES = (
    *("-fno-vectorize", "-fno-slp-vectorize", "-ffp-contract=off"),
    *("-mllvm", "-disable-loop-idiom-all", "-mllvm", "-unroll-runtime=false"),
    *("-mllvm", "-unroll-allow-partial=false", "-mllvm", "-unroll-allow-peeling=false"),
    # A load that sinks under a condition cannot be vectorised.
    *("-mllvm", "-instcombine-code-sinking=false"),
)
# Infinities keep their meaning: masks and searches for a maximum are written with them.
_FAST_MATH = ("-ffast-math", "-fhonor-infinities", "-D__FAST_MATH__=1", "-Wno-overriding-option")
_TO_LLVM = ("-S", "-emit-llvm", *_PASSES)


class Output(NamedTuple):
    text: str
    warnings: tuple[str, ...]


class Frontend:
    """One source with its settings."""

    def __init__(self, source: CSource, definitions: tuple[str, ...], level: str, fast_math: bool) -> None:
        self._name = printable(source.name)
        quoted = re.sub(r'([\\"])', r"\\\1", self._name)
        text = source.text.removeprefix("\ufeff")
        self._input = f'#line 1 "{quoted}"\n{text}\n'.encode(errors="replace")
        self._arguments = [
            f"-O{level}",
            *(_FAST_MATH if fast_math else ()),
            *(f"-D{definition}" for definition in (*definitions, *source.definitions) if definition),
            *([f"-iquote{source.folder.absolute()}"] if source.folder else []),
            *(f"-I{folder.absolute()}" for folder in source.include_dirs),
        ]
        if any("\0" in argument for argument in self._arguments):
            raise CompileError("a macro or a folder name holds a NUL character", file=self._name)

    def preprocess(self) -> Output:
        return _clang([*self._arguments, "-E"], self._input, self._name)

    def compile(self, preprocessed: str) -> Output:
        # There is no other file to define a plain `inline` function, so GNU's rule does it here. That rule
        # would leave an `extern inline` one undefined instead.
        standard = re.search(r"\bextern\s+_*inline|inline_*\s+extern\b", preprocessed)
        inline = () if standard else ("-fgnu89-inline",)
        # Only the full debug information tells which local pointers are `restrict`.
        debug = ("-g" if "restrict" in preprocessed else "-gline-tables-only", "-fdebug-compilation-dir=.")
        return _clang([*self._arguments, *inline, *_TO_LLVM, *debug], self._input, self._name)


def clang_identity() -> str:
    """Changes when the ziglang package is replaced."""
    return f"{zig_folder()} {(zig_folder() / '__init__.py').stat().st_mtime_ns}"


def includes_kernel_header(preprocessed: str) -> bool:
    """Whether our header took part. Flag 3 tells it from a user's copy, which -I would find first."""
    return re.search(r'^# \d+ ".*blobkit[/\\]+kernel\.h" 1 3', preprocessed, re.M) is not None


def compile_runtime_file(path: Path) -> str:
    arguments = ["-O2", "-fno-builtin", "-w", f"-iquote{path.parent}", *_TO_LLVM]
    return _clang(arguments, path.read_bytes(), path.name).text


def _clang(arguments: list[str], source: bytes, name: str) -> Output:
    folders = (HEADER_DIR, RUNTIME_DIR / "include", zig_folder() / "lib" / "include")
    includes = (f"-isystem{folder}" for folder in folders)
    # clang looks for quoted includes of its standard input in the working folder; this one holds none.
    done = run_zig(
        ["clang", *_TARGET, *_DIALECT, *arguments, *includes, "-x", "c", "-", "-o", "-"],
        stdin=source,
        cwd=zig_folder(),
    )
    messages = printable(done.stderr.decode(errors="replace").replace("\r\n", "\n"), keep="\n\t")
    messages = re.sub(r"(?m)^\d+ (warning|error)s?( and \d+ errors?)? generated\.$", "", messages).strip()
    if done.returncode:
        raise CompileError(f"{name} does not compile:\n{messages}")
    return Output(done.stdout.decode(errors="replace").replace("\r\n", "\n"), _split_warnings(messages))


def _split_warnings(messages: str) -> tuple[str, ...]:
    """Each warning with its notes, its excerpt and the includes that led to it."""
    warnings: list[str] = []
    includes = ""
    for line in messages.splitlines(keepends=True):
        if line.startswith("In file included from"):
            includes += line
        elif not warnings or re.match(r"\S.*: warning: ", line):
            warnings.append(includes + line)
            includes = ""
        else:
            warnings[-1] += includes + line
            includes = ""
    return tuple(warning.rstrip() for warning in warnings)
