"""Every blob in a folder, such as a cache."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from blobkit._base.errors import InputError, UnknownFormatError, UnsupportedError
from blobkit._base.files import StrPath, map_file
from blobkit.formats.wrappers.parts import find_parts, may_hold_blob
from blobkit.inspection.summary import outline

SCHEMA = "blobkit.folder.v1"
MAX_ENTRIES = 20_000


def summarize_folder(folder: StrPath) -> dict[str, Any]:
    """One row for each blob below `folder`, and for each file that looks like one but is refused."""
    rows = []
    others = 0
    for path in list(_files(Path(folder))):
        found = _rows(path)
        rows += [{"file": path.relative_to(folder).as_posix(), **row} for row in found]
        if not found:
            others += 1
    return {"schema": SCHEMA, "blobs": rows, "other_files": others}


def _files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        if Path(error.filename) == folder:
            raise InputError(f"cannot read it: {error.strerror}", "Check its permissions.", file=folder)

    entries = 0
    for parent, folders, names in os.walk(folder, onerror=refuse):  # links to folders are not followed
        folders.sort()
        entries += len(folders) + len(names)
        if entries > MAX_ENTRIES:
            raise UnsupportedError(
                f"it has more than the limit of {MAX_ENTRIES:,} entries",
                "Give a smaller folder.",
                file=folder,
            )
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file())


def _rows(path: Path) -> list[dict[str, Any]]:
    try:
        raw = map_file(path)
        if not may_hold_blob(raw):
            return []
        return [outline(raw, part) for part in find_parts(raw, path.parent)]
    except UnknownFormatError:  # such as a model that is not compiled
        return []
    except InputError as error:
        return [{"part": None, "size": None, "wrappers": [], "error": error.cause}]
