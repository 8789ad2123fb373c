"""The process that holds Intel's compiler library. vcl_worker.c is its source."""

from __future__ import annotations

import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from blobkit._base import wine
from blobkit._base.errors import MissingToolError, ToolError
from blobkit._base.text import printable
from blobkit.formats.layout import Buffer
from blobkit.formats.wrappers.ir_payload import payload_parts
from blobkit.intel.diagnostics import CompilerCrashed

SOURCE = Path(__file__).with_name("vcl_worker.c")

_REQUEST = struct.Struct("<IIQQ")  # PCI device id, tiles, size of the flags, size of the payload
_REPLY = struct.Struct("<IIQ")  # outcome, code, size of the body
_VERSION = struct.Struct("<HH")
_START_SECONDS = 120
_CRASHES = {0xC0000005: "an access violation", 0xC0000017: "no memory left", 0xC00000FD: "a stack overflow"}


class Outcome(IntEnum):
    DONE = 0
    REFUSED = 1
    NOT_LOADED = 2
    CRASHED = 3


class Reply(NamedTuple):
    outcome: int
    code: int
    body: bytes


class Worker:
    """One running compiler. It takes one request at a time; any failure but a refusal ends it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        program = wine.build_program(SOURCE)
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed with the worker)
        try:
            self.process = wine.start_program(
                program,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output,
                cwd=program.parent,
                env={"BLOBKIT_VCL_FOLDER": wine.windows_path(folder)},
            )
        except BaseException:
            self._output.close()
            raise
        self.compiler_version: tuple[int, int] = _VERSION.unpack(self._exchange([], _START_SECONDS).body)

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def compile(
        self, device_id: int, tiles: int, flags: str, xml: Buffer, weights: Buffer, timeout: float
    ) -> Reply:
        self._output.seek(0)
        self._output.truncate()
        payload = payload_parts(self.compiler_version, xml, weights)
        options = flags.encode()
        header = _REQUEST.pack(device_id, tiles, len(options), sum(map(len, payload)))
        return self._exchange([header + options, *payload], timeout)

    def printed(self) -> str:
        """What the compiler has printed since the last request began."""
        self._output.seek(0)
        return self._output.read().decode(errors="replace")

    def stop(self) -> None:
        wine.stop_program(self.process)
        self.close_files()

    def close_files(self) -> None:
        for stream in (self.process.stdin, self.process.stdout, self._output):
            if stream is not None:
                stream.close()

    def _exchange(self, request: Sequence[Buffer], timeout: float) -> Reply:
        # Pipes have no deadline on Windows, so a thread blocks on them while this one watches the clock.
        replies: list[Reply] = []
        talker = threading.Thread(target=self._talk, args=(request, replies), daemon=True)
        deadline = time.monotonic() + timeout
        try:
            talker.start()
            while talker.is_alive() and self.alive:
                if time.monotonic() > deadline:
                    raise ToolError(
                        f"Intel's compiler did not finish in {timeout:g} s and was stopped",
                        "Give it a longer timeout, or try a smaller model.",
                    )
                talker.join(min(wine.WAIT_SLICE_SECONDS, timeout))
            talker.join(1)
            if not replies or replies[0].outcome not in (Outcome.DONE, Outcome.REFUSED):
                raise self._failure(replies[0] if replies else None)
        except BaseException:
            self.stop()
            raise
        return replies[0]

    def _talk(self, request: Sequence[Buffer], replies: list[Reply]) -> None:
        assert self.process.stdin is not None
        with suppress(OSError, ValueError, EOFError):  # the worker has ended: `_exchange` says why
            for part in request:
                rest = memoryview(part)
                while rest:
                    rest = rest[self.process.stdin.write(rest) :]
            outcome, code, size = _REPLY.unpack(self._read(_REPLY.size))
            replies.append(Reply(outcome, code, self._read(size)))

    def _read(self, size: int) -> bytes:
        assert self.process.stdout is not None
        chunks = []
        while size:
            if not (chunk := self.process.stdout.read(min(size, 1 << 16))):
                raise EOFError
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)

    def _failure(self, reply: Reply | None) -> Exception:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        last_words = printable("\n".join(self.printed().strip().splitlines()[-8:])[-2000:], keep="\n")
        said = f"\n{last_words}" if last_words else ""
        if reply is not None and reply.outcome == Outcome.NOT_LOADED:
            runtime = "Microsoft's Visual C++ Redistributable (x64)" if wine.NATIVE else "Wine 8 or later"
            return MissingToolError(
                f"Intel's compiler did not load (error {reply.code:#x}){said}",
                f"It needs {runtime}. If you have that, delete this folder and run `blobkit setup`.",
                file=self._folder,
            )
        if reply is None:
            how = f"exit status {self.process.returncode}"
        else:
            how = _CRASHES.get(reply.code, f"exception {reply.code:#x}")
        return CompilerCrashed(
            f"Intel's compiler crashed ({how}){said}",
            "Try another shape, data type or carrier, or another version of the compiler.",
        )
