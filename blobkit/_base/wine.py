"""Building and running x86-64 Windows programs: natively on Windows, and under Wine elsewhere."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from blobkit._base.cache import cache_folder, cached, digest
from blobkit._base.clang import run_zig, zig_folder
from blobkit._base.errors import InputError, MissingToolError, ToolError
from blobkit._base.files import StrPath, replacing, write_atomic
from blobkit._base.process import kill_tree
from blobkit._base.progress import log
from blobkit._base.seals import broken_files, is_sealed, seal, unseal
from blobkit._base.text import printable

NATIVE = sys.platform == "win32"
WAIT_SLICE_SECONDS = 0.1  # Windows delivers Ctrl-C only between waits

_WINE_NAMES = ("wine64", "/usr/lib/wine/wine64", "wine")  # Debian keeps wine64 off the PATH
# Wine would offer to download .NET and a browser, add desktop menu entries, and debug a crash.
_NEVER_LOADED = "mscoree,mshtml,winemenubuilder.exe,winedbg.exe"
# A console program needs no services or desktop. wineboot must run: a second program would wait for it.
_NOT_LOADED_ONCE_READY = f"{_NEVER_LOADED},services.exe,explorer.exe"
_PREFIX_SECONDS = 600
_REGISTRY_HEADING_BYTES = 256
_REGISTRY_SECONDS = 60


def find_wine() -> Path | None:
    """Wine's 64-bit loader: BLOBKIT_WINE if that is set, or else the system's."""
    chosen = os.environ.get("BLOBKIT_WINE")
    found = next(filter(None, map(shutil.which, [chosen] if chosen else _WINE_NAMES)), None)
    return Path(found).absolute() if found else None


def can_run_windows_programs() -> bool:
    return NATIVE or find_wine() is not None


def require_wine() -> Path:
    if wine := find_wine():
        return wine
    if chosen := os.environ.get("BLOBKIT_WINE"):
        raise MissingToolError(
            f"BLOBKIT_WINE is {chosen!r}, which is not a program", "Point it at Wine's loader, or unset it."
        )
    if platform.machine().lower() not in ("x86_64", "amd64"):
        raise MissingToolError(
            f"Intel's tools are x86-64 Windows programs, and this machine is {platform.machine()}",
            "Use an x86-64 machine, or point BLOBKIT_WINE at a Wine that can run them here.",
        )
    raise MissingToolError(
        "Wine is missing: Intel's tools are Windows programs",
        "Install it: `sudo apt install --no-install-recommends wine wine64` (Debian, Ubuntu), "
        "`sudo dnf install wine-core` (Fedora) or `sudo pacman -S wine` (Arch). "
        "If it is already installed, point BLOBKIT_WINE at its loader.",
    )


def windows_path(path: StrPath) -> str:
    """The absolute name by which a Windows program reaches `path`."""
    absolute = str(Path(path).resolve())
    return absolute if NATIVE else "Z:" + absolute.replace("/", "\\")


def build_program(source: Path, *options: str) -> Path:
    """Compile one C file to a cached Windows executable, or to a DLL if `options` has `-shared`.

    The program gets <windows.h> and kernel32 but no C library, which would take zig a minute to build.
    It begins at `start`.
    """
    arguments = ["cc", "-target", "x86_64-windows-gnu", "-O2", "-s", "-nostdlib", "-fno-builtin"]
    arguments += ["-fno-stack-protector", "-mno-stack-arg-probe", "-Wl,--entry=start", *options]
    key = digest([source.read_bytes(), *arguments])[:16]
    suffix = ".dll" if "-shared" in options else ".exe"
    program = cache_folder("windows") / f"{source.stem}-{key}{suffix}"

    def build() -> bytes:
        headers = zig_folder() / "lib" / "libc" / "include" / "any-windows-any"
        with tempfile.TemporaryDirectory(prefix="blobkit-") as scratch:
            built = Path(scratch) / program.name
            done = run_zig([*arguments, "-isystem", headers, source, "-lkernel32", "-o", built], cwd=scratch)
            if done.returncode:
                messages = printable(done.stderr.decode(errors="replace"), keep="\n")
                raise ToolError(f"zig could not build it:\n{messages}", "Reinstall blobkit.", file=source)
            return built.read_bytes()

    # The cache's entry has a checksum, and the program is held to it at each use.
    content = cached("windows-builds", [program.name], build)
    with suppress(OSError):
        if program.read_bytes() == content:
            return program
    try:
        with replacing(program, 0o777) as stream:
            stream.write(content)
    except InputError:
        if not program.is_file():  # or else, on Windows, another process has put it there and is running it
            raise
    return program


def start_program(
    program: StrPath,
    arguments: Sequence[str] = (),
    *,
    stdin: int | IO[bytes],
    stdout: int | IO[bytes],
    stderr: IO[bytes],
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.Popen[bytes]:
    """Start a Windows program, out of reach of the terminal's Ctrl-C. The caller ends it.

    `stderr` must be a file: Wine's server inherits it and would keep a pipe open after the program's end.
    """
    argv = [os.fspath(program), *arguments]
    env = dict(env or {})
    if not NATIVE:
        wine = require_wine()
        argv = [str(wine), windows_path(program), *arguments]
        env.update(_wine_environment(prepare_prefix(wine), _NOT_LOADED_ONCE_READY))
    return _start(argv, stdin, stdout, stderr, cwd, env)


def run_program(
    program: StrPath,
    arguments: Sequence[str] = (),
    *,
    timeout: float,
    stdin: bytes = b"",
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run a Windows program to its end and capture its output. Under Wine the status keeps only 8 bits."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        child = start_program(program, arguments, stdin=given, stdout=out, stderr=err, cwd=cwd, env=env)
        _finish(child, Path(program).name, timeout)
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(child.args, child.returncode, out.read(), err.read())


def stop_program(child: subprocess.Popen[bytes]) -> None:
    """End a program and all that it started. Wine's server leaves by itself after its last program."""
    if child.poll() is None:
        kill_tree(child.pid)
    child.wait()


def prepare_prefix(wine: Path) -> Path:
    """blobkit's own Wine prefix, made on first use, and again when Wine changes or the prefix is damaged."""
    prefix = cache_folder("wine") / "prefix"
    marker = prefix / "blobkit-ready"
    loader = wine.resolve()
    stamp = os.fsencode(f"{loader} {loader.stat().st_mtime_ns}")

    def ready() -> bool:
        return marker.is_file() and marker.read_bytes() == stamp and not _is_damaged(prefix)

    if ready():
        _seal_prefix(prefix)
        return prefix
    with _locked(prefix.with_suffix(".lock")), tempfile.TemporaryFile() as output:
        if ready():
            return prefix
        log.info("Preparing a private Wine prefix in %s", prefix)
        env = _wine_environment(prefix, _NEVER_LOADED)
        if _is_damaged(prefix):
            shutil.rmtree(prefix, ignore_errors=True)
        action = "--update" if prefix.exists() else "--init"
        for command in (["wineboot", action], ["winecfg", "-v", "win10"]):
            child = _start([str(wine), *command], subprocess.DEVNULL, output, output, prefix.parent, env)
            _finish(child, command[0], _PREFIX_SECONDS)
            if child.returncode:
                output.seek(0)
                said = printable(output.read().decode(errors="replace").strip()[-1000:], keep="\n")
                raise ToolError(
                    f"Wine could not prepare this folder ({command[0]} gave {child.returncode})\n{said}",
                    "Check that 64-bit Wine works, and that the folder is yours and has 1 GB free.",
                    file=prefix,
                )
        _wait_for_server(wine, env, output)
        unseal(prefix)  # an update replaces the libraries
        _seal_prefix(prefix)
        write_atomic(marker, stamp)
    return prefix


def _seal_prefix(prefix: Path) -> None:
    if not is_sealed(prefix):
        seal(prefix, prefix.glob("drive_c/windows/system32/*.dll"))


def _is_damaged(prefix: Path) -> bool:
    """Wine rewrites its registry as it runs, so only the heading of that is looked at."""
    try:
        with (prefix / "system.reg").open("rb") as registry:
            has_registry = b"#arch=win64" in registry.read(_REGISTRY_HEADING_BYTES)
    except FileNotFoundError:
        has_registry = _is_recent(prefix)  # the server writes it some time after the prefix was made
    except OSError:
        return True
    has_drives = all((prefix / "dosdevices" / drive).exists() for drive in ("c:", "z:"))
    return not has_registry or not has_drives or bool(broken_files(prefix))


def _is_recent(path: Path) -> bool:
    return path.exists() and time.time() - path.stat().st_mtime < _REGISTRY_SECONDS


def _wait_for_server(wine: Path, env: Mapping[str, str], output: IO[bytes]) -> None:
    """The prefix's registry reaches the disk only when Wine's server ends."""
    server = shutil.which("wineserver", path=wine.resolve().parent) or shutil.which("wineserver")
    if server:
        with suppress(ToolError):  # another program is using the prefix
            _finish(_start([server, "-w"], subprocess.DEVNULL, output, output, None, env), "wineserver", 30)


def _wine_environment(prefix: Path, disabled: str) -> dict[str, str]:
    return {
        "WINEPREFIX": str(prefix),
        "WINEARCH": "win64",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": f"{disabled}=d",
        "DISPLAY": "",
        "WAYLAND_DISPLAY": "",
        "LC_ALL": "C.UTF-8",  # Wine decodes file names by the locale
    }


def _start(
    argv: Sequence[str],
    stdin: int | IO[bytes],
    stdout: int | IO[bytes],
    stderr: IO[bytes],
    cwd: StrPath | None,
    env: Mapping[str, str],
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            argv,
            bufsize=0,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=cwd,
            env={**os.environ, **env},
            start_new_session=not NATIVE,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise MissingToolError(
            f"cannot start {argv[0]}: {error.strerror}", "Check that it is installed and executable."
        ) from None


def _finish(child: subprocess.Popen[bytes], name: str, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    try:
        while child.poll() is None:
            if time.monotonic() > deadline:
                raise ToolError(
                    f"{name} did not finish in {timeout:g} s and was stopped", "Try a longer deadline."
                )
            with suppress(subprocess.TimeoutExpired):
                child.wait(WAIT_SLICE_SECONDS)
    finally:
        stop_program(child)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold a lock that other processes respect and that ends with this one. Only Wine's hosts need it."""
    with path.open("ab") as stream:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(stream, fcntl.LOCK_EX)
        yield
