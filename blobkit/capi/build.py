"""Building the C library, for this machine and this Python."""

from __future__ import annotations

import os
import platform
import sys
import tempfile
from pathlib import Path

from blobkit._base.clang import run_zig, zig_folder
from blobkit._base.errors import InputError, ToolError, UnsupportedError
from blobkit._base.files import StrPath, write_atomic
from blobkit._base.text import printable
from blobkit.capi.server import GREETING

SOURCES = Path(__file__).parent
HEADER = "blobkit.h"

_COMMON = ("values.c", "session.c", "program.c")
_OLDEST_GLIBC = "2.17"
_BUILD_SECONDS = 900


def build_library(folder: StrPath) -> dict[str, Path]:
    """Write the `header`, the `library` and, on Windows, the `import_library` into `folder`."""
    names, options = _windows() if sys.platform == "win32" else _linux()
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use this folder: {error.strerror}", "Name another.", file=folder) from None
    with tempfile.TemporaryDirectory(prefix="blobkit-") as scratch:
        Path(scratch, "config.h").write_text(configuration(), "ascii")
        arguments = [
            "cc",
            "-shared",
            "-std=gnu11",
            "-O2",
            "-s",
            "-rtlib=none",
            "-Wall",
            "-Wextra",
            "-I.",
            *options,
        ]
        arguments += [*(str(SOURCES / name) for name in _COMMON), "-o", names["library"]]
        done = run_zig(arguments, cwd=scratch, timeout=_BUILD_SECONDS)
        if done.returncode:
            messages = printable(done.stderr.decode(errors="replace").replace("\r\n", "\n"), keep="\n")
            raise ToolError(f"zig could not build the library:\n{messages}", "Reinstall blobkit.")
        built = {"header": SOURCES / HEADER} | {role: Path(scratch, name) for role, name in names.items()}
        for path in built.values():
            write_atomic(Path(folder, path.name), path.read_bytes())
    return {role: Path(folder, path.name) for role, path in built.items()}


def _linux() -> tuple[dict[str, str], list[str]]:
    if sys.platform != "linux":
        raise UnsupportedError(f"the C library is for Linux and Windows, and this is {sys.platform}")
    libc = f"gnu.{_OLDEST_GLIBC}" if platform.libc_ver()[0] == "glibc" else "musl"
    options = ["-target", f"{platform.machine()}-linux-{libc}", "-fPIC", "-fvisibility=hidden"]
    return {"library": "libblobkit.so"}, [
        *options,
        "-Wl,-soname,libblobkit.so",
        str(SOURCES / "host_posix.c"),
    ]


def _windows() -> tuple[dict[str, str], list[str]]:
    headers = zig_folder() / "lib" / "libc" / "include" / "any-windows-any"
    options = ["-target", "x86_64-windows-gnu", "-nostdlib", "-fno-builtin", "-fno-stack-protector"]
    options += ["-isystem", str(headers), "-Wl,--entry=start", "-Wl,--out-implib,blobkit.lib", "-lkernel32"]
    names = {"library": "blobkit.dll", "import_library": "blobkit.lib"}
    return names, [*options, str(SOURCES / "host_windows.c")]


def configuration() -> str:
    """The text of config.h."""
    # `python -c` looks for modules in the working folder first, where the caller may have a numpy.py.
    clean_path = "import os, sys; sys.path[:] = filter(None, sys.path); "
    # This Python may know blobkit only through its working folder or PYTHONPATH.
    home = os.fsencode(SOURCES.absolute().parent.parent).hex()
    add_home = f"sys.path.append(os.fsdecode(bytes.fromhex('{home}'))); "
    serve = "from blobkit.capi.server import main; main()"
    macros = {
        "BUILDING_PYTHON": sys.executable,
        "START_BUILDING_SERVER": clean_path + add_home + serve,
        "START_SERVER": clean_path + serve,
        "GREETING": GREETING,
    }
    return "".join(f"#define {name} {_c_string(value)}\n" for name, value in macros.items())


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'
