"""Lets a program under Wine ask the test's own process for something, through files in a folder.

The asker renames a finished file to `request` and waits for `reply`. Each is a list of fields, and a field is
its size in 4 bytes, then its bytes. This module imports nothing of the project's, so scripts start quickly.
"""

import os
import struct
import threading
import time
import traceback
from contextlib import contextmanager
from pathlib import Path

POLL_SECONDS = 0.005
PATIENCE_SECONDS = 1800


def _post(path, fields):
    draft = path.with_suffix(".draft")
    draft.write_bytes(b"".join(struct.pack("<I", len(field)) + field for field in fields))
    os.replace(draft, path)  # noqa: PTH105


def _take(path):
    raw, fields = path.read_bytes(), []
    path.unlink()
    while raw:
        end = 4 + struct.unpack_from("<I", raw)[0]
        fields.append(raw[4:end])
        raw = raw[end:]
    return fields


def ask(folder, *fields):
    _post(Path(folder, "request"), fields)
    reply, deadline = Path(folder, "reply"), time.monotonic() + PATIENCE_SECONDS
    while not reply.exists():
        assert time.monotonic() < deadline, "nothing serves this folder"
        time.sleep(POLL_SECONDS)
    return _take(reply)


@contextmanager
def serving(folder, answer):
    """`answer` takes a request's fields and gives (status, output, messages). If it raises, so does this."""
    done, failures = threading.Event(), []

    def serve():
        while not done.wait(POLL_SECONDS):
            if (folder / "request").exists():
                try:
                    status, *rest = answer(*_take(folder / "request"))
                except Exception:  # noqa: BLE001
                    failures.append(traceback.format_exc())
                    status, rest = 99, (b"", failures[-1].encode())
                _post(folder / "reply", [bytes([status]), *rest])

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert not failures, failures[0]


def host_path(windows_path):
    """The file that a Windows program means by an absolute path."""
    from blobkit._base import wine

    if wine.NATIVE:
        return Path(windows_path)
    drives = wine.prepare_prefix(wine.require_wine()) / "dosdevices"
    return (drives / windows_path[:2].lower()).resolve(strict=True) / windows_path[3:].replace("\\", "/")
