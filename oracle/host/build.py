"""Compiling a kernel for wasm32, in the dialect of the SHAVE compiler, against zig's WASI libc."""

from __future__ import annotations

import re
import tempfile
from functools import lru_cache
from pathlib import Path

from blobkit._base.cache import cache_folder, cached, source_digest
from blobkit._base.clang import ENTRY_POINT, HEADER_DIR, CSource, run_zig, zig_folder
from blobkit._base.errors import CompileError, InputError, blaming
from blobkit._base.files import write_atomic
from blobkit._base.progress import log
from blobkit._base.text import printable
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE, DESCRIPTORS, c_definitions
from blobkit.oracle.host.flushing import with_flushing
from blobkit.oracle.host.sandbox import HostKernel

_FOLDER = Path(__file__).parent
_LIBC_SECONDS = 1800  # about a minute on an idle core
_STACK_BYTES = 1 << 20  # the 7 KB limit is the SHAVE compiler's to check: frames differ here

_DIALECT = (
    *("--target=wasm32-wasip1", "-O2", "-std=gnu17", "-fsigned-char", "-ffp-contract=off"),
    *("-fno-strict-aliasing", "-fno-math-errno", "-fno-color-diagnostics", "-w"),
    *("-Xclang", "-mlong-double-64", "-Xclang", "-fnative-half-arguments-and-returns"),
    *("-Wno-implicit-function-declaration", "-Wno-int-conversion", "-Wno-incompatible-pointer-types"),
    *("-Wno-implicit-int", "-fno-delete-null-pointer-checks", "-fno-finite-loops"),
)
# size_t is `unsigned` on SHAVE, and kernels spell it so in their own prototypes.
_PRELUDE = """
#undef __SIZE_TYPE__
#define __SIZE_TYPE__ unsigned
#define __DEFINED_size_t
typedef unsigned size_t;
"""
_SYSTEM_HEADERS = ("include", "libc/include/wasm-wasi-musl", "libc/include/generic-musl")
# No shadow memory: every access calls guard.c.
_SANITIZER_OPTIONS = ("instrumentation-with-call-threshold=0", "stack=0", "globals=0", "opt=0")
_CHECKED_ACCESS = (
    *("-Xclang", "-fsanitize=kernel-address"),
    *(word for option in _SANITIZER_OPTIONS for word in ("-mllvm", f"-asan-{option}")),
)
# Without this feature clang holds an __fp16 as a 16-bit integer, and converts vectors of them as integers.
# wasmtime lacks its instructions, so it is taken away again before code is generated.
_TRUE_HALVES = ("-Xclang", "-target-feature", "-Xclang", "+fp16", "-fno-vectorize", "-fno-slp-vectorize")
# Strings and characters are matched only to be left alone.
_HALF_TOKENS = re.compile(
    rb""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\b(?P<type>_Float16|__fp16)\b"""
    rb"|(?<![\w.])(?P<literal>(?:0[xX][\da-fA-F.]+[pP]|[\d.]+[eE])[+-]?\d+|\d+\.\d*|\.\d+)[fF]16\b"
)
_LONG_DOUBLE_FUNCTION = re.compile(
    rb"(a?(?:cos|sin|tan)h?|atan2|cbrt|ceil|copysign|erfc?|exp(?:2|m1)?|fabs|fdim|floor|fma|fmax|fmin|fmod"
    rb"|frexp|hypot|ilogb|ldexp|[lt]gamma|l{0,2}(?:rint|round)|log(?:10|1p|2|b)?|modf|nan|nearbyint"
    rb"|nextafter|pow|remainder|remquo|scalbl?n|sqrt|trunc)l"
)
_GUARDED_FUNCTION = re.compile(rb"mem(cpy|move|set)|strcpy|(frexp|modf|remquo)f?|__assert_fail")
_FIXED_FUNCTION = re.compile(rb"(acoshf?|nexttowardf)|(?:llvm\.)?(log2|log10|fma)(?:\.f64)?")
_DECLARATION = re.compile(rb"^declare [^@\n]*@([\w.]+)\(.*\n", re.MULTILINE)


def build_host_kernel(source: CSource, descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE) -> HostKernel:
    """The host build of `source`, cached by its text after preprocessing."""
    if descriptor_size not in DESCRIPTORS:
        known = " or ".join(f"{size:#x}" for size in DESCRIPTORS)
        raise InputError(f"no tensor descriptor has {descriptor_size:#x} bytes", f"Use {known}.")
    with blaming(printable(source.name)):
        text = _preprocess(source, descriptor_size)
        return _load(
            cached("host", [_toolchain_key(), ENTRY_POINT, text], lambda: _link(_compile(text))),
            descriptor_size,
        )


@lru_cache(maxsize=32)
def _load(module: bytes, descriptor_size: int) -> HostKernel:
    return HostKernel(module, descriptor_size)


def _toolchain_key() -> str:
    from importlib.metadata import version

    return f"{version('ziglang')} {source_digest(_FOLDER)}"


def _clang(arguments: list[str], text: bytes) -> bytes:
    # clang looks for quoted includes of its standard input in the working folder; this one holds none.
    done = run_zig(["clang", *_DIALECT, *arguments, "-", "-o", "-"], stdin=text, cwd=zig_folder())
    if done.returncode:
        raise CompileError(f"the host build does not compile:\n{_messages(done.stderr)}")
    return done.stdout


def _messages(stderr: bytes) -> str:
    return printable(stderr.decode(errors="replace").replace("\r\n", "\n"), keep="\n\t").strip()


def _preprocess(source: CSource, descriptor_size: int) -> bytes:
    definitions = ("__BLOBKIT_HOST__=1", *c_definitions(descriptor_size), *source.definitions)
    system = (HEADER_DIR, _FOLDER / "include", *(zig_folder() / "lib" / folder for folder in _SYSTEM_HEADERS))
    arguments = [
        *(f"-D{definition}" for definition in definitions if definition),
        *([f"-iquote{source.folder.absolute()}"] if source.folder else []),
        *(f"-I{folder.absolute()}" for folder in source.include_dirs),
        *(f"-isystem{folder}" for folder in system),
    ]
    if any("\0" in argument for argument in arguments):
        raise CompileError("a macro or a folder name holds a NUL character", "Remove it.")
    name = re.sub(r'([\\"])', r"\\\1", printable(source.name))
    text = source.text.removeprefix("\ufeff")
    numbered = f'{_PRELUDE}#line 1 "{name}"\n{text}\n'.encode(errors="replace")
    return _clang([*arguments, "-nostdinc", "-E", "-x", "c"], numbered)


def _compile(text: bytes) -> bytes:
    """An object file from preprocessed C."""
    half_types = set()

    def as_fp16(token: re.Match[bytes]) -> bytes:
        if token["literal"]:
            half_types.add(b"_Float16")
            return b"((__fp16)" + token["literal"] + b")"
        if token["type"]:
            half_types.add(token["type"])
            return b"  __fp16"[-len(token["type"]) :]
        return token[0]

    # wasm32 has no _Float16. __fp16 computes in float, but it can be told to round each operation
    # as _Float16 does, if the kernel needs only one of the two behaviours.
    text = _HALF_TOKENS.sub(as_fp16, text)
    rounding = ["-Xclang", "-fnative-half-type"] if half_types == {b"_Float16"} else []
    module = _clang(
        [*_CHECKED_ACCESS, *_TRUE_HALVES, *rounding, "-S", "-emit-llvm", "-x", "cpp-output"], text
    )
    module = re.sub(rb'(?m)^(attributes .*"target-features"="[^"]*),\+fp16', rb"\1", module)
    return _clang(
        ["-Xclang", "-disable-llvm-passes", "-c", "-x", "ir"], _redirect_calls(with_flushing(module))
    )


def _library_name(name: bytes) -> bytes:
    """The function that stands in for one that the kernel calls and does not define."""
    # long double is double on SHAVE, but 128 bits wide in this libc.
    if long_form := _LONG_DOUBLE_FUNCTION.fullmatch(name):
        name = long_form[1]
    name = re.sub(rb"^nexttowardl?$", b"nextafter", name)
    if fixed := _FIXED_FUNCTION.fullmatch(name):
        return b"__fixed_" + (fixed[1] or fixed[2])
    return b"__guarded_" + name if _GUARDED_FUNCTION.fullmatch(name) else name


def _redirect_calls(module: bytes) -> bytes:
    """LLVM assembly in which each library function has its `_library_name`."""
    for declaration in list(_DECLARATION.finditer(module)):
        old = declaration[1]
        new = _library_name(declaration[1])
        if new != old:
            if b"@%s(" % new in module:
                module = module.replace(declaration[0], b"")
            module = re.sub(rb"@%s(?![\w.])" % re.escape(old), b"@" + new, module)
    return module


def _link(kernel_object: bytes) -> bytes:
    linker = [f"--export={ENTRY_POINT}", "--export=__heap_base", f"-z,stack-size={_STACK_BYTES}"]
    libc_marker = cache_folder("zig") / f"wasi-libc-{_toolchain_key().split()[0]}"
    if not libc_marker.exists():
        log.info("Building the C library for host builds. This happens once, and takes about a minute.")
    with tempfile.TemporaryDirectory(prefix="blobkit-") as scratch:
        (Path(scratch) / "kernel.o").write_bytes(kernel_object)
        options = ["-target", "wasm32-wasi", "-O2", "-s", "-mexec-model=reactor"]
        options += [f"-Wl,{option}" for option in linker]
        done = run_zig(
            ["cc", *options, *sorted(_FOLDER.glob("*.c")), "kernel.o", "-o", "kernel.wasm"],
            cwd=scratch,
            timeout=_LIBC_SECONDS,
        )
        if done.returncode:
            raise _link_error(_messages(done.stderr))
        if not libc_marker.exists():
            write_atomic(libc_marker)
        return (Path(scratch) / "kernel.wasm").read_bytes()


def _link_error(messages: str) -> CompileError:
    if re.search(rf"not found: {ENTRY_POINT}\b", messages):
        return CompileError(
            f"there is no function {ENTRY_POINT}", "Define it, not static, or use BLOBKIT_KERNEL(args)."
        )
    if missing := sorted(set(re.findall(r"undefined symbol: (\S+)", messages))):
        return CompileError(f"nothing defines {', '.join(missing)}", "Define it in the kernel's source.")
    return CompileError(f"the host build does not link:\n{messages}")
