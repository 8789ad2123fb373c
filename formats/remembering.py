"""Keeping what is slow to work out about a large blob's tasks in the cache, keyed by all but its weights."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from blobkit._base import VERSION
from blobkit._base.cache import cached, digest
from blobkit.formats.container import elf
from blobkit.formats.container.elf import Elf

_FROM_RELOCATIONS = 2000  # smaller blobs are read in less time than the cache takes
_WEIGHTS = ("ConstIO", "buffer.Constant")
_ALL_CODE = Path(__file__).parents[1]  # the installed package, or a checkout


def is_worth_remembering(file: Elf) -> bool:
    relocation_bytes = sum(len(table.data) for table in file.of_type(elf.SHT_RELA))
    return relocation_bytes >= _FROM_RELOCATIONS * elf.RELOCATION.size


@cache
def _code_digest(root: Path) -> str:
    """So that an entry does not outlive the code that made it, whichever part of blobkit that is."""
    return digest([VERSION, *sorted(_stamps(root))])


def _stamps(folder: Path) -> Iterator[str]:
    """Source files go by size and time, as for Python's own bytecode. Reading them all would be felt."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith((".py", ".tsv")):
                with suppress(OSError):  # such as an editor's lock, which is a link to nowhere
                    status = entry.stat()
                    yield f"{entry.path} {status.st_size} {status.st_mtime_ns}"
            elif entry.name.isidentifier() and entry.is_dir() and _is_package(entry.path):
                yield from _stamps(Path(entry.path))


def _is_package(folder: str) -> bool:
    return os.access(f"{folder}/__init__.py", os.R_OK)


def remembered(kind: str, file: Elf, make: Callable[[], Any]) -> Any:
    """The result of `make`, which is plain JSON data."""
    table = file.raw[file.table_span.start : file.table_span.stop]
    sections = (s.data for s in file.sections if not any(name in s.name for name in _WEIGHTS))
    key: list[bytes | str] = [_code_digest(_ALL_CODE), bytes(table), *map(bytes, sections)]
    return json.loads(cached(kind, key, lambda: json.dumps(make()).encode()))
