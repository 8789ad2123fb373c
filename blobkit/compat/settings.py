"""`configure`: npunlock's settings for the whole process."""

from __future__ import annotations

from blobkit._base.errors import InputError
from blobkit._base.files import StrPath
from blobkit.patches.movitools import set_default_directory


def configure(*, movi_dll_dir: StrPath | None) -> None:
    """Say where MoviTools is, for this process. None forgets it."""
    if movi_dll_dir == "":
        raise InputError("movi_dll_dir is empty", "Give MoviTools' folder, or None.")
    set_default_directory(movi_dll_dir)
