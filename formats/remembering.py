"""Keeping what is slow to work out about a large blob's tasks in the cache, keyed by all but its weights."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from blobkit._base.cache import cached, digest
from blobkit.formats.container import elf
from blobkit.formats.container.elf import Elf

_FROM_RELOCATIONS = 2000  # smaller blobs are read in less time than the cache takes
_WEIGHTS = ("ConstIO", "buffer.Constant")
_FORMATS = Path(__file__).parent


def is_worth_remembering(file: Elf) -> bool:
    return (
        sum(len(table.data) for table in file.of_type(elf.SHT_RELA))
        >= _FROM_RELOCATIONS * elf.RELOCATION.size
    )


@cache
def _code_digest(*more: Path) -> str:
    """So that an entry does not outlive the code that made it."""
    patterns = ("**/*.py", "**/*.tsv")
    sources = [*(path for pattern in patterns for path in sorted(_FORMATS.glob(pattern))), *more]
    return digest(path.read_bytes() for path in sources)


def remembered(kind: str, file: Elf, make: Callable[[], Any], *sources: Path) -> Any:
    """The result of `make`, which is plain JSON data. `sources` is its code outside this package."""
    table = file.raw[file.table_span.start : file.table_span.stop]
    sections = (s.data for s in file.sections if not any(name in s.name for name in _WEIGHTS))
    key: list[bytes | str] = [_code_digest(*sources), bytes(table), *map(bytes, sections)]
    return json.loads(cached(kind, key, lambda: json.dumps(make()).encode()))
