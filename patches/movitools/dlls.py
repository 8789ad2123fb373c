"""MoviTools as three DLLs. Each call gets a process of its own, whose source is worker.c.

The calling convention and the arguments are the ones that npunlock documents and ran on hardware.
"""

from __future__ import annotations

import math
import re
import struct
import tempfile
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

from blobkit._base import wine
from blobkit._base.clang import ENTRY_POINT
from blobkit._base.errors import BlobkitError, MissingToolError, ToolError, UnsupportedError
from blobkit.formats.chips import NPU3720
from blobkit.patches.movitools.location import MoviTools
from blobkit.patches.movitools.stages import StageResult, last_words, readable

WORKER_SOURCE = Path(__file__).with_name("worker.c")

_CHIP = NPU3720.name
_CPU = f"{NPU3720.family}xx"
_REQUEST = struct.Struct("<6I")  # stage, milliseconds, argc, sizes of the arguments, input and script
_REPLY = struct.Struct("<4I")  # outcome, code, sizes of the output and messages
_START_SECONDS = 60  # the worker keeps the deadline itself, once it has started
_LONGEST_SECONDS = 1_000_000
_EXCEPTIONS = {
    0xC0000005: "an access violation",
    0xC0000017: "no memory left",
    0xC000001D: "an illegal instruction",
    0xC00000FD: "a stack overflow",
}
_LOAD_ERRORS = {
    126: "a DLL that it needs is missing",
    127: "it lacks a function that blobkit calls",
    193: "it is not a 64-bit Windows DLL",
}
_TRY_OTHERWISE = "Try another optimisation level, or --toolchain open."


class _Stage(IntEnum):
    COMPILE = 0
    ASSEMBLE = 1
    LINK = 2


class _Outcome(IntEnum):
    RETURNED = 0
    NOT_LOADED = 1
    CRASHED = 2
    TIMED_OUT = 3
    BAD_RESULT = 4


class DllStages:
    def __init__(self, installation: MoviTools, chip: str, timeout: float) -> None:
        if chip != _CHIP:
            raise UnsupportedError(
                f"MoviTools' DLLs cannot make code for NPU{chip}",
                f"They target NPU{_CHIP}. Intel's executable distribution has the later chips.",
            )
        self._dlls = installation.tools
        self._libraries = installation.library_folder(chip)
        self._timeout = min(timeout, _LONGEST_SECONDS)

    def compile(self, source: bytes, options: Sequence[str]) -> StageResult:
        target = ("-cc1", "-triple", "shave", "-target-cpu", _CPU)  # -cc1 counts only in first place
        sections = ("-ffunction-sections", "-fdata-sections")
        argv = ["moviCompile.dll", *target, "-S", *options, "-x", "c", "entry.c", *sections, "-o", "-"]
        assembly = self._call(_Stage.COMPILE, argv, source)
        if assembly.output is None:
            return assembly
        argv = ["moviAsm.dll", "--cv", _CPU, "--noSPrefixing"]
        assembled = self._call(_Stage.ASSEMBLE, argv, assembly.output.rstrip(b"\0"))
        return StageResult(assembled.output, f"{assembly.messages}\n{assembled.messages}".strip())

    def link(self, object_file: bytes, script: bytes, libraries: Sequence[str]) -> StageResult:
        # The DLL may read its arguments in any code page. A bare name works in all: it runs in that folder.
        paths = [wine.windows_path(self._libraries / name) for name in libraries]
        names = [path if path.isascii() else name for path, name in zip(paths, libraries, strict=True)]
        options = ("-flavor", "gnu", "-EL", "-e", ENTRY_POINT, "-z", "max-page-size=0x10", "--gc-sections")
        return self._call(_Stage.LINK, ["moviLLD.dll", *options, *names], object_file, script)

    def _call(self, stage: _Stage, argv: Sequence[str], given: bytes, script: bytes = b"") -> StageResult:
        dll = self._dlls[stage]
        arguments = b"".join(f"{argument}\0".encode() for argument in argv)
        sizes = map(len, (arguments, given, script))
        header = _REQUEST.pack(stage, math.ceil(self._timeout * 1000), len(argv), *sizes)
        with tempfile.TemporaryDirectory(prefix="blobkit-", ignore_cleanup_errors=True) as scratch:
            reply_file = Path(scratch) / "reply"
            reply_file.touch()
            places = {"FOLDER": dll.parent, "LIBRARY": dll, "REPLY": reply_file}
            done = wine.run_program(
                wine.build_program(WORKER_SOURCE),
                timeout=self._timeout + _START_SECONDS,
                stdin=header + arguments + given + script,
                cwd=self._libraries,
                env={f"BLOBKIT_MOVI_{name}": wine.windows_path(path) for name, path in places.items()},
            )
            reply = reply_file.read_bytes()
        printed = readable(done.stdout, done.stderr)
        if len(reply) < _REPLY.size:
            if re.search(r"\berror: ", printed):  # LLVM's tools exit on some errors
                return StageResult(None, printed)
            raise ToolError(
                f"{dll.name} ended its process (status {done.returncode}){last_words(printed)}",
                _TRY_OTHERWISE,
            )
        outcome, code, output_size, messages_size = _REPLY.unpack_from(reply)
        body = reply[_REPLY.size :]
        is_whole = len(body) == output_size + messages_size
        is_empty_success = code == 0 and output_size == 0
        if outcome == _Outcome.RETURNED and (not is_whole or is_empty_success):
            outcome = _Outcome.BAD_RESULT
        if outcome != _Outcome.RETURNED:
            raise self._failure(dll, outcome, code, last_words(printed))
        messages = readable(body[output_size:], done.stdout, done.stderr)
        return StageResult(None if code else body[:output_size], messages)

    def _failure(self, dll: Path, outcome: int, code: int, said: str) -> BlobkitError:
        if outcome == _Outcome.NOT_LOADED:
            runtime = "Microsoft's Visual C++ Redistributable (x64)" if wine.NATIVE else "Wine 8 or later"
            return MissingToolError(
                f"it did not load: {_LOAD_ERRORS.get(code, f'Windows error {code}')}{said}",
                f"Unpack MoviTools' package again, and check that you have {runtime}.",
                file=dll,
            )
        if outcome == _Outcome.TIMED_OUT:
            return ToolError(
                f"{dll.name} did not finish in {self._timeout:g} s and was stopped{said}",
                "Give it a longer timeout, or try a lower optimisation level.",
            )
        if outcome == _Outcome.CRASHED:
            how = _EXCEPTIONS.get(code, f"exception {code:#x}")
            return ToolError(f"{dll.name} crashed ({how}){said}", _TRY_OTHERWISE)
        return ToolError(
            f"{dll.name} gave a result that is empty or cannot be read{said}",
            "This version of MoviTools may be called differently. wiki/movitools.md names the known one.",
        )
