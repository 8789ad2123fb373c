"""The clang inside the `ziglang` package, and the C source that it is given."""

from __future__ import annotations

import importlib.util
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from blobkit._base.cache import cache_folder
from blobkit._base.errors import MissingToolError
from blobkit._base.files import StrPath, read_source
from blobkit._base.process import run_tool

HEADER_DIR = Path(__file__).parent / "include"
ENTRY_POINT = "controlled_act"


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
) -> subprocess.CompletedProcess[bytes]:
    """Run `zig clang ...` (plain clang) or `zig cc ...` (clang, a linker and a libc)."""
    executable = zig_folder() / ("zig.exe" if os.name == "nt" else "zig")
    zig_cache = str(cache_folder("zig"))
    env = {"ZIG_GLOBAL_CACHE_DIR": zig_cache, "ZIG_LOCAL_CACHE_DIR": zig_cache}
    return run_tool([executable, *arguments], timeout=timeout, stdin=stdin, cwd=cwd, env=env)
