"""Finding the user's MoviTools. blobkit looks only where it is told to."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from blobkit._base import wine
from blobkit._base.errors import InputError, MissingToolError
from blobkit._base.files import StrPath

VARIABLES = ("BLOBKIT_MOVITOOLS_DIR", "NPUNLOCK_MOVITOOLS_DIR")
HOW_TO_CONFIGURE = (
    "Name the folder MVC_DEPEND, or one above it, with --movi-dll-dir, configure(movi_dll_dir=) or "
    "BLOBKIT_MOVITOOLS_DIR. wiki/movitools.md says how to get it."
)
MAX_DEPTH = 8
MAX_FOLDERS = 5000
MATH_LIBRARY = "mlibm.a"

_DLLS = ("bin/moviCompile64.dll", "bin/moviAsm64.dll", "bin/moviLLD64.dll")
_LINUX = ("linux64", ("linux64/bin/moviCompile", "linux64/bin/moviLLD"))
# Each layout's files, the compiler first and the linker last. Those that need no Wine come first.
_LAYOUTS = (
    *([] if wine.NATIVE else [_LINUX]),
    ("dll", _DLLS),
    ("win64", ("win64/bin/moviCompile.exe", "win64/bin/moviLLD.exe")),
    ("win64", ("win32/bin/moviCompile.exe", "win64/bin/moviLLD.exe")),
)

_default: Path | None = None


@dataclass(frozen=True)
class MoviTools:
    """One installation."""

    root: Path
    layout: str  # "dll" (from the driver package), or Intel's executables: "linux64" or "win64"
    tools: tuple[Path, ...]

    @property
    def needs_wine(self) -> bool:
        return not wine.NATIVE and self.layout != "linux64"

    def library_folder(self, chip: str) -> Path:
        if self.layout == "dll":
            return self.root / "lib"
        return self.root / "common" / "moviCompile" / "lib" / f"{chip[:2]}xxxx"


def set_default_directory(path: StrPath | None) -> None:
    """Where this process looks when a call names no folder. None leaves it to the environment."""
    global _default
    _default = None if path is None else _folder(path)


def default_directory() -> Path | None:
    return _default


def find_movitools(directory: StrPath | None = None) -> MoviTools | None:
    """MoviTools in or below `directory`, else the default folder, else the one that the environment names.

    None if no folder is named. A folder that is named and wrong raises MissingToolError.
    """
    named = [("movi_dll_dir", directory), ("--movi-dll-dir or configure()", _default)]
    named += [(variable, os.environ.get(variable) or None) for variable in VARIABLES]
    for origin, path in named:
        if path is not None:
            folder = _folder(path)
            try:
                return _find_below(folder)
            except MissingToolError as error:
                raise MissingToolError(
                    f"{error.cause} (named by {origin})", error.advice, file=error.file or folder
                ) from None
    return None


def is_placeholder(path: StrPath) -> bool:
    """Whether this is a folder with no part of MoviTools in or below it."""
    folder = _folder(path)
    files = (root / name for root in _candidates(folder) for _, names in _LAYOUTS for name in names)
    return os.path.isdir(folder) and not any(map(_is_file, files))  # noqa: PTH112


def _folder(path: StrPath) -> Path:
    text = os.fspath(path)
    if len(text) > 1 and text[0] == text[-1] == '"':  # cmd.exe keeps the quotes of `set NAME="..."`
        text = text[1:-1]
    if not text.strip() or "\0" in text:
        raise InputError(f"{text!r} is not the name of a MoviTools folder", HOW_TO_CONFIGURE)
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (pathlib raises for an unknown user)


def _find_below(folder: Path) -> MoviTools:
    found = _search(folder)
    if not all(map(_is_file, found.tools)):  # it has moved since the last search
        _search.cache_clear()
        found = _search(folder)
    return found


@lru_cache(maxsize=8)
def _search(folder: Path) -> MoviTools:
    if not os.path.isdir(folder):  # noqa: PTH112 (pathlib raises for a name that is too long)
        what = "a file, not MoviTools' folder" if _is_file(folder) else "not a folder that exists"
        raise MissingToolError(f"this is {what}", HOW_TO_CONFIGURE)
    incomplete = None
    for root in _candidates(folder):
        for layout, names in _LAYOUTS:
            absent = [name for name in names if not _is_file(root / name)]
            if not absent:
                return MoviTools(root, layout, tuple(root / name for name in names))
            if len(absent) < len(names) and incomplete is None:
                incomplete = MissingToolError(
                    f"this MoviTools lacks {', '.join(absent)}", "Unpack its package again.", file=root
                )
    raise incomplete or MissingToolError(
        f"there is no {_DLLS[0]} or {_LINUX[1][0]} here or just below", HOW_TO_CONFIGURE
    )


def _candidates(folder: Path) -> Iterator[Path]:
    """The folder and those below it, nearest first, and of equally near versions the last by name."""
    if folder.name.lower() == "bin":
        yield from folder.parents[:2]
    pending = deque([(folder, 0)])
    for _ in range(MAX_FOLDERS):
        if not pending:
            return
        current, depth = pending.popleft()
        yield current
        if depth < MAX_DEPTH:
            with suppress(OSError), os.scandir(current) as entries:
                names = sorted((entry.name for entry in entries if entry.is_dir()), reverse=True)
                pending.extend((current / name, depth + 1) for name in names if not name.startswith("."))


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (pathlib raises for a folder that cannot be read)
