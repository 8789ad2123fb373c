"""A run's progress on disk, a line for each case, so that a run that was killed can go on."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

from blobkit._base.cache import cache_folder
from blobkit._base.errors import InputError
from blobkit._base.files import StrPath
from blobkit._base.progress import log
from blobkit.probes.example import JSON_ERRORS
from blobkit.probes.results import Result
from blobkit.probes.starts import on_start

SCHEMA = "blobkit.journal.v1"
MAX_LOSSES_IN_A_ROW = 3
_LONGEST_HEADER = 4096
_LOCKED_BYTE = 1 << 30  # past the content, since a lock on Windows also stops reads


class Journal:
    """A case that was under way when the process died runs once more. If it may have been on a device, or if
    that happens twice, it is taken to be the cause and is reported as a crash."""

    def __init__(self, stream: BinaryIO | None, seed: int, uses_device: bool) -> None:
        self.seed = seed
        self.results = dict[str, Result]()
        self.is_finished = False  # set it, and a journal in the cache is deleted
        self._stream = stream
        self._uses_device = uses_device
        self._lock = Lock()
        self._starts = Counter[str]()
        self._losses: list[str] = []  # the cases that the device has just failed to finish
        self.is_device_down = False

    def read(self, stream: BinaryIO) -> None:
        """Take in the lines after the header, and cut off one that was left half written."""
        end = stream.tell()
        with suppress(*JSON_ERRORS):
            for line in stream:
                entry = json.loads(line if line.endswith(b"\n") else b"")
                if "result" in entry:
                    self.results[entry["result"]["id"]] = Result.from_json(entry["result"])
                elif "withdrawn" in entry:
                    self.results.pop(entry["withdrawn"], None)
                    self._starts[entry["withdrawn"]] = 0
                else:
                    self._starts[entry["started"]] += 1
                end += len(line)
        stream.truncate(end)

    def write(self, entry: dict[str, Any]) -> None:
        with self._lock:
            if self._stream is None:
                return
            try:
                self._stream.write(json.dumps(entry, separators=(",", ":")).encode() + b"\n")
                self._stream.flush()
                if self._uses_device:  # a bad job can take the whole machine down
                    os.fsync(self._stream.fileno())
            except OSError as error:
                log.warning(
                    "The journal cannot be written (%s), so this run cannot be resumed.", error.strerror
                )
                self._stream = None

    def run(self, blank: Result, work: Callable[[], Result]) -> Result:
        """The stored result of the case that `blank` names, or else that of `work`."""
        if blank.id in self.results:
            return self.results[blank.id]
        if self._starts[blank.id] > (0 if self._uses_device else 1):
            detail = "the process or the machine stopped while this case was running"
            blame = "device" if self._uses_device else None
            result = replace(blank, status="crashed", blame=blame, symptom="crash", detail=detail)
        else:
            try:
                with on_start(lambda: self.write({"started": blank.id})):
                    result = work()
            except BaseException:  # Ctrl-C or an error of the user's, for which the case is not to blame
                self.write({"withdrawn": blank.id})
                raise
        self.write({"result": result.to_json()})
        self._watch_device(result)
        return result

    def _watch_device(self, result: Result) -> None:
        if result.blame == "device" and result.status in ("lost", "crashed"):
            self._losses.append(result.id)
        elif result.backend == "npu":
            self._losses.clear()
        if len(self._losses) >= MAX_LOSSES_IN_A_ROW:
            if not self.is_device_down:
                log.warning(
                    "The NPU failed %d times in a row. Revive it, and run this again to go on.",
                    len(self._losses),
                )
            self.is_device_down = True
            for name in self._losses[1:]:  # it never came back after the first, so these were not tried
                self.write({"withdrawn": name})


@contextmanager
def open_journal(
    key: str, seed: int, uses_device: bool, path: StrPath | None = None, fresh: bool = False
) -> Iterator[Journal]:
    """The journal of the run that `key` identifies; in the cache, unless `path` is given.

    If it is resumed, it has that run's seed and not `seed`.
    """
    with ExitStack() as stack:
        place, stream = _open(key, path, stack)
        journal = Journal(stream, seed, uses_device)
        if stream:
            header = _header(stream, None if path is None else place)
            if header.get("key") == key and not fresh:
                journal.seed = header["seed"]
                journal.read(stream)
            elif header and path is not None and not fresh:
                advice = "Name another file, or start again with --fresh."
                raise InputError(
                    "this journal is of a run with other settings or versions", advice, file=path
                )
            else:
                stream.truncate(0)
                journal.write({"schema": SCHEMA, "key": key, "seed": seed})
        if journal.results:
            log.info("Resuming after %d cases. --fresh starts again.", len(journal.results))
        yield journal
    if stream and path is None and journal.is_finished:
        with suppress(OSError):
            place.unlink()


def _open(key: str, path: StrPath | None, stack: ExitStack) -> tuple[Path, BinaryIO | None]:
    try:
        place = cache_folder("journals") / f"{key[:32]}.jsonl" if path is None else Path(path)
        if place.exists() and not place.is_file():
            raise InputError("the journal is not a regular file", "Give the path of a file.", file=path)
        stream = place.open("a+b", buffering=1 << 16)
        stack.callback(_close, stream)
        _lock(stream)
    except (OSError, InputError) as error:
        if path is None:  # the cache is read-only, or the same run is going on in another process
            return Path(), None
        reason = getattr(error, "strerror", None) or getattr(error, "cause", error)
        advice = "Check that its folder is writable, and that no other run is using it."
        raise InputError(f"cannot use the journal: {reason}", advice, file=path) from None
    stream.seek(0)
    return place, stream


def _close(stream: BinaryIO) -> None:
    with suppress(OSError):  # a full disk has been reported already
        stream.close()


def _lock(stream: BinaryIO) -> None:
    if sys.platform == "win32":
        import msvcrt

        stream.seek(_LOCKED_BYTE)
        msvcrt.locking(stream.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _header(stream: BinaryIO, users_file: Path | None) -> dict[str, Any]:
    """Empty for a new journal. A file of the user's that is something else is never written to."""
    line = stream.readline(_LONGEST_HEADER)
    with suppress(*JSON_ERRORS):
        header = json.loads(line)
        if header["schema"] == SCHEMA and line.endswith(b"\n"):
            return {"key": header["key"], "seed": int(header["seed"])}
    if line and users_file:
        raise InputError("this is not a journal that this blobkit wrote", "Name a new file.", file=users_file)
    return {}
