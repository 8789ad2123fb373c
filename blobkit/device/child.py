"""Having the driver do one job in a child process, with a deadline."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from blobkit._base.errors import BlobkitError, MissingToolError, ToolError
from blobkit._base.process import kill_tree
from blobkit._base.text import printable
from blobkit.device.errors import AFTER_A_LOSS, DOCTOR, CallFailed, DeviceLost, Refused
from blobkit.device.worker import REPLY, REQUEST, STARTED

Part = Sequence[bytes | bytearray | memoryview]  # the pieces of one file

_ERRORS = {kind.__name__: kind for kind in (CallFailed, DeviceLost, MissingToolError, Refused)}
_START = "import sys; sys.path[0] = sys.argv[1]; from blobkit.device.worker import main; main(sys.argv[2])"
_PRINTED_BYTES = 1 << 16
_PRINTED_LINES = 6
_SECONDS_TO_DIE = 5


class Reply(NamedTuple):
    result: Any
    parts: list[bytes]
    printed: str  # the end of what the driver wrote to the console


def ask(request: Mapping[str, Any], parts: Sequence[Part] = (), *, deadline: float) -> Reply:
    """Raises what the job raised. A crash or a hang is DeviceLost once a blob has been submitted."""
    try:
        with tempfile.TemporaryDirectory(prefix="blobkit-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            (folder / REQUEST).write_text(json.dumps(request), encoding="ascii")
            for index, pieces in enumerate(parts):
                with (folder / f"in{index}").open("wb") as stream:
                    stream.writelines(pieces)
            return _collect(folder, request["job"], *_supervise(folder, deadline), deadline)
    except OSError as error:
        raise ToolError(
            f"cannot start the process that calls the NPU's driver: {error.strerror or error}",
            "Check that the folder for temporary files is writable and has room.",
        ) from None


def _supervise(folder: Path, deadline: float) -> tuple[int | None, str]:
    """The exit code (None after the deadline) and what was printed."""
    # The first entry of the path would be the working folder, where a user's json.py may lie.
    argv = [sys.executable, "-c", _START, str(Path(__file__).parents[2]), str(folder)]
    with (folder / "printed").open("w+b") as printed:
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=printed, stderr=printed)
        code = None
        try:
            with suppress(subprocess.TimeoutExpired):
                code = process.wait(deadline)
        finally:
            if code is None:
                kill_tree(process.pid)
                with suppress(subprocess.TimeoutExpired):  # stuck inside the kernel, it cannot even die
                    process.wait(_SECONDS_TO_DIE)
        printed.seek(max(printed.seek(0, os.SEEK_END) - _PRINTED_BYTES, 0))
        return code, printed.read().decode(errors="replace")


def _collect(folder: Path, job: str, code: int | None, printed: str, deadline: float) -> Reply:
    if not (folder / REPLY).exists():
        raise _no_reply(job, code, printed, deadline, (folder / STARTED).exists())
    reply = json.loads((folder / REPLY).read_bytes())
    if "error" in reply:
        raise _ERRORS.get(reply["error"], ToolError)(reply["cause"], reply["advice"])
    files = takewhile(Path.exists, (folder / f"out{index}" for index in count()))
    return Reply(reply["result"], [file.read_bytes() for file in files], printed)


def _no_reply(job: str, code: int | None, printed: str, deadline: float, started: bool) -> BlobkitError:
    culprit = "the driver's compiler" if job == "compile" else "the NPU's driver"
    if code is None:
        cause = f"{culprit} did not answer in {deadline:g} s, and its process was stopped"
    else:
        ending = f"signal {-code}" if code < 0 else f"exit code {code:#x}"
        cause = f"{culprit} crashed in its child process ({ending})"
    cause = "\n  ".join([cause, *(printable(line[:300]) for line in printed.splitlines()[-_PRINTED_LINES:])])
    if started:
        return DeviceLost(cause, AFTER_A_LOSS)
    if job == "compile":
        return ToolError(cause, "Try a smaller model, a newer driver, or `--compiler offline`.")
    return ToolError(cause, f"A half-installed driver can do this: install it again. {DOCTOR}")
