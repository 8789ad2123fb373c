"""One-tile graphs take turns on an NPU, across threads and processes: two at once lose the device."""

from __future__ import annotations

import os
import sys
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path

from blobkit._base.cache import digest
from blobkit._base.errors import ToolError

_PAUSE_SECONDS = 0.0002


class Turn:
    """A lock on a file that all users share. The system frees it when its holder dies."""

    def __init__(self, loader: str, index: int) -> None:
        self._path = Path(tempfile.gettempdir(), f"blobkit-npu-{digest([loader])[:8]}-{index}.lock")
        flags = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0)
        try:
            # Linux refuses O_CREAT on another user's file in a shared folder, even where it exists.
            with suppress(FileExistsError):
                os.close(os.open(self._path, flags | os.O_CREAT | os.O_EXCL, 0o644))
            self._descriptor = os.open(self._path, flags)
        except OSError as error:
            raise ToolError(
                f"cannot open the NPU's lock: {error.strerror}", "Delete this file.", file=self._path
            ) from None
        weakref.finalize(self, os.close, self._descriptor).atexit = False

    def take(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            try:
                return self._lock(True)
            except OSError:
                if time.monotonic() > deadline:
                    raise ToolError(
                        f"another one-tile graph has held the NPU for {seconds:g} s",
                        "Two at once would lose the device. Resume or end the other program.",
                        file=self._path,
                    ) from None
                time.sleep(_PAUSE_SECONDS)

    def give_up(self) -> None:
        with suppress(OSError):  # on Windows, if it was never taken
            self._lock(False)

    if sys.platform == "win32":

        def _lock(self, wanted: bool) -> None:
            import msvcrt

            msvcrt.locking(self._descriptor, msvcrt.LK_NBLCK if wanted else msvcrt.LK_UNLCK, 1)

    else:

        def _lock(self, wanted: bool) -> None:
            import fcntl

            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if wanted else fcntl.LOCK_UN)
