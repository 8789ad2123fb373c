"""Cases on several processes. A process that dies costs the one case that it held."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeVar

import blobkit
from blobkit._base import errors
from blobkit._base.process import kill_tree
from blobkit.patches import movitools
from blobkit.probes.journal import Journal
from blobkit.probes.results import Result
from blobkit.probes.starts import announce_start, on_start

# The first entry of the path would be the working folder, where a user's json.py may lie.
_START = "import sys; sys.path[0] = sys.argv[1]; from blobkit.probes.workers import serve; serve()"
_SET_UP = "set up"  # a process says this before it runs the kernel, and waits for a line


class _Sendable(Protocol):
    def to_json(self) -> dict[str, Any]: ...


_Case = TypeVar("_Case", bound=_Sendable)
Runner = Callable[[str, Any], Result]  # takes a case's name and its JSON


class Setup(NamedTuple):
    """How another process gets ready: it calls `opener`, a function of a module, with the settings."""

    opener: Callable[[Mapping[str, Any]], Runner]
    settings: Callable[[], Mapping[str, Any]]


def outcomes_of(
    cases: Iterable[tuple[Result, _Case]],
    run: Callable[[str, _Case], Result],
    setup: Setup,
    journal: Journal,
    jobs: int,
) -> Generator[tuple[_Case, Result], None, None]:
    """Each case comes with a blank result that names it. The order is theirs, however many processes run."""
    if jobs == 1:
        for blank, case in cases:
            yield case, journal.run(blank, partial(run, blank.id, case))
        return
    pending: deque[tuple[_Case, Future[Result]]] = deque()
    with closing(Workers(setup, jobs)) as workers, ThreadPoolExecutor(jobs) as threads:
        try:
            for blank, case in cases:
                pending.append((case, threads.submit(journal.run, blank, partial(workers.run, blank, case))))
                if len(pending) >= 4 * jobs:
                    first, future = pending.popleft()
                    yield first, future.result()
            yield from ((case, future.result()) for case, future in pending)
        finally:
            for _, future in pending:
                future.cancel()
            workers.stop()


class Workers:
    """`run` may be called from as many threads as there are processes."""

    def __init__(self, setup: Setup, count: int) -> None:
        folder = movitools.default_directory()
        self._opening = {
            "opener": [setup.opener.__module__, setup.opener.__name__],
            "settings": setup.settings(),
            "movitools": folder and os.fspath(folder),
        }
        self._idle: SimpleQueue[subprocess.Popen[bytes] | None] = SimpleQueue()
        self._started: list[subprocess.Popen[bytes]] = []
        self._is_closed = False
        for _ in range(count):
            self._idle.put(None)

    def _start(self) -> subprocess.Popen[bytes]:
        argv = [sys.executable, "-c", _START, str(Path(blobkit.__file__).parents[1])]
        process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._started.append(process)
        _send(process, self._opening)
        return process

    def run(self, blank: Result, example: _Sendable) -> Result:
        if self._is_closed:
            raise KeyboardInterrupt
        process = self._idle.get() or self._start()
        line = b""
        has_begun = False
        try:
            _send(process, {"id": blank.id, "example": example.to_json()})
            assert process.stdout
            line = process.stdout.readline()
            if line.strip() == _SET_UP.encode():
                has_begun = True
                line = b""
                announce_start()
                _send(process, {})
                line = process.stdout.readline()
        finally:
            self._idle.put(process if line.endswith(b"\n") else None)
        if not line.endswith(b"\n"):
            if self._is_closed:
                raise KeyboardInterrupt
            detail = f"the process that ran it died (exit code {process.wait()})"
            if not has_begun:
                return replace(blank, status="crashed", blame="toolchain", symptom="crash", detail=detail)
            return replace(blank, status="crashed", symptom="crash", detail=detail)
        reply = json.loads(line)
        if "error" in reply:
            raise getattr(errors, reply["error"])(reply["cause"], reply["advice"], file=reply["file"])
        return Result.from_json(reply)

    def stop(self) -> None:
        self._is_closed = True
        for process in self._started:
            if process.poll() is None:
                kill_tree(process.pid)

    def close(self) -> None:
        """Once no thread is inside `run`."""
        self.stop()
        for process in self._started:
            with suppress(OSError), process:
                pass


def _send(process: subprocess.Popen[bytes], message: dict[str, Any]) -> None:
    assert process.stdin
    with suppress(OSError):  # a dead process shows when its reply is read
        process.stdin.write(json.dumps(message).encode() + b"\n")
        process.stdin.flush()


def serve() -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    warnings.simplefilter("ignore", errors.BlobkitWarning)  # and it has shown these
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the reference may print
    opening = json.loads(sys.stdin.buffer.readline())
    movitools.set_default_directory(opening["movitools"])

    def begin() -> None:
        print(_SET_UP, file=replies, flush=True)
        if not sys.stdin.buffer.readline():
            os._exit(0)  # the parent has gone

    module, name = opening["opener"]
    run = None
    for line in sys.stdin.buffer:
        request = json.loads(line)
        try:
            run = run or getattr(import_module(module), name)(opening["settings"])
            with on_start(begin):
                reply = run(request["id"], request["example"]).to_json()
        except errors.BlobkitError as error:
            kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
            reply = {"error": kind.__name__, "cause": error.cause, "advice": error.advice, "file": error.file}
        print(json.dumps(reply), file=replies, flush=True)
