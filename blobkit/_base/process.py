"""Child processes with a deadline that ends their whole tree."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from blobkit._base.errors import MissingToolError, ToolError
from blobkit._base.files import StrPath


def kill_tree(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.Error):
                process.kill()


def run_tool(
    argv: Sequence[StrPath],
    *,
    timeout: float,
    stdin: bytes = b"",
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run a program to its end and capture its output. `env` adds to this process's environment."""
    name = Path(argv[0]).name
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env={**os.environ, **(env or {})}
        )
    except OSError as error:
        raise MissingToolError(
            f"cannot start {name}: {error.strerror}", "Check that it is installed and executable."
        ) from None
    with child:
        try:
            stdout, stderr = child.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            kill_tree(child.pid)
            raise ToolError(
                f"{name} did not finish in {timeout:g} s and was stopped", "Try a smaller input."
            ) from None
        except BaseException:
            kill_tree(child.pid)
            raise
    return subprocess.CompletedProcess(argv, child.returncode, stdout, stderr)
