"""`configure`: npunlock's settings for the whole process."""

from __future__ import annotations

from blobkit._base.errors import InputError
from blobkit._base.files import StrPath
from blobkit.kernels.building import movitools_folder
from blobkit.patches.movitools import set_default_directory


def configure(*, movi_dll_dir: StrPath | None) -> None:
    """Say where MoviTools is, for this process. None forgets it, and so does a folder that lacks it."""
    if movi_dll_dir == "":
        raise InputError("movi_dll_dir is empty", "Give MoviTools' folder, or None.")
    set_default_directory(movitools_folder(movi_dll_dir))
