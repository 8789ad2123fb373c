"""A pytest plugin for the Windows Python: it hands `zig cc` to the same zig on Linux.

Under Wine 8.0, `zig.exe clang` works, but `zig.exe cc` can neither lock its cache nor find its own libraries.
"""

import os
import re
import subprocess

from blobkit._base import clang
from tests.windows import spool

VARIABLE = "BLOBKIT_TEST_ZIG_SPOOL"


def pytest_configure():
    run_here = clang.run_tool

    def run_tool(argv, *, cwd=None, **options):
        if argv[1] != "cc":
            return run_here(argv, cwd=cwd, **options)
        status, out, err = spool.ask(os.environ[VARIABLE], *map(os.fsencode, (cwd, *argv[1:])))
        return subprocess.CompletedProcess(argv, status[0], out, err)

    clang.run_tool = run_tool


def answer(*fields):
    """The Linux end."""
    words = (field.decode() for field in fields)
    cwd, *arguments = (spool.host_path(word) if re.match(r"[A-Za-z]:\\", word) else word for word in words)
    done = clang.run_zig(arguments, cwd=cwd, timeout=spool.PATIENCE_SECONDS)
    return done.returncode, done.stdout, done.stderr
