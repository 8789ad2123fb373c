"""The clang inside the `ziglang` package, and the C source that it is given."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from blobkit._base.cache import cache_folder
from blobkit._base.errors import MissingToolError
from blobkit._base.files import StrPath, read_source
from blobkit._base.jobs import is_tracking, note_read
from blobkit._base.process import run_tool
from blobkit._base.progress import log
from blobkit._base.seals import broken_files, seal

HEADER_DIR = Path(__file__).parent / "include"
ENTRY_POINT = "controlled_act"

_LIBRARIES = (".a", ".lib")
_Done = subprocess.CompletedProcess[bytes]


@dataclass(frozen=True)
class CSource:
    """One translation unit and its preprocessor settings."""

    text: str
    name: str = "kernel.c"
    folder: Path | None = None  # where its `#include "..."` looks first
    definitions: tuple[str, ...] = ()  # NAME or NAME=VALUE
    include_dirs: tuple[Path, ...] = ()

    @classmethod
    def from_file(
        cls, path: StrPath, definitions: Sequence[str] = (), include_dirs: Sequence[StrPath] = ()
    ) -> CSource:
        folder = Path(path).absolute().parent
        includes = tuple(Path(entry).absolute() for entry in include_dirs)
        return cls(read_source(path), os.fspath(path), folder, tuple(definitions), includes)


def zig_folder() -> Path:
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise MissingToolError(
            "the C compiler is missing", "Reinstall blobkit: it brings the ziglang package."
        )
    return Path(spec.origin).parent


def run_zig(
    arguments: Sequence[StrPath], *, stdin: bytes = b"", cwd: StrPath | None = None, timeout: float = 120
) -> _Done:
    """Run `zig clang ...` (plain clang) or `zig cc ...` (clang, a linker and a libc)."""
    executable = zig_folder() / ("zig.exe" if os.name == "nt" else "zig")
    zig_cache = cache_folder("zig")
    env = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(zig_cache))

    def run(*more: StrPath) -> _Done:
        return run_tool([executable, *arguments, *more], timeout=timeout, stdin=stdin, cwd=cwd, env=env)

    if arguments[0] == "cc":
        return _link_soundly(run, zig_cache)
    if "-E" not in arguments or not is_tracking():
        return run()
    with tempfile.TemporaryDirectory(prefix="blobkit-") as scratch:
        rule = Path(scratch, "included")
        done = run("-MD", "-MV", "-MT", "kernel", "-MF", rule)
        if done.returncode == 0:
            note_read(*(Path(cwd or "", name) for name in _prerequisites(rule.read_bytes())))
        return done


def _prerequisites(rule: bytes) -> list[str]:
    """The files in a rule for NMake, in which a name with a special character stands in quotes."""
    names = re.findall(rb'"([^"\r\n]*)"(?!\S)|(\S+)', rule.partition(b":")[2])
    return [os.fsdecode(quoted or bare) for quoted, bare in names if bare != b"\\"]


def _link_soundly(run: Callable[[], _Done], cache: Path) -> _Done:
    """zig trusts the libraries and objects that it built earlier, and blames their damage on the code."""
    done = None if any(name.endswith(_LIBRARIES) for name in broken_files(cache)) else run()
    if done is None or (done.returncode and _is_cache_to_blame(done, cache)):
        log.info("Rebuilding the damaged cache in %s", cache)
        shutil.rmtree(cache, ignore_errors=True)
        cache.mkdir(exist_ok=True)
        done = run()
    seal(cache, (path for path in cache.glob("o/*/*") if path.suffix in (*_LIBRARIES, ".o", ".obj")))
    return done


def _is_cache_to_blame(failure: _Done, cache: Path) -> bool:
    has_bad_manifest = b"InvalidFormat" in failure.stderr
    return has_bad_manifest or bool(broken_files(cache, thorough=True))
