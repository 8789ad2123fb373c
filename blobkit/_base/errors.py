"""blobkit's errors. Each says what is wrong and what to do next, and carries its exit code."""

from __future__ import annotations

import errno
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from blobkit._base.text import printable

# In the order of npunlock's status numbers.
STATUS_NAMES = (
    "ok",
    "invalid argument",
    "out of memory",
    "overflow",
    "malformed input",
    "unsupported",
    "not found",
    "timeout",
    "I/O",
    "tool failed",
    "driver failed",
    "not implemented",
    "internal",
)


class BlobkitError(Exception):
    """Base of every error that blobkit raises on purpose."""

    exit_code = 2

    def __init__(self, cause: str, advice: str = "", *, file: object = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.advice = advice
        self.file = None if file is None else str(file)

    def __str__(self) -> str:
        text = self.cause if self.file is None else f"{printable(self.file)}: {self.cause}"
        return f"{text}\n{self.advice}" if self.advice else text

    def details(self) -> dict[str, object]:
        """What a JSON report holds besides the message."""
        return {}

    def __reduce__(self) -> tuple[object, ...]:
        """So that it crosses a process pool with all its fields, whatever its constructor takes."""
        return _blank_error, (type(self), self.args), vars(self)


def _blank_error(kind: type[BlobkitError], args: tuple[object, ...]) -> BlobkitError:
    return kind.__new__(kind, *args)


class _Diagnostic(str):
    """Text, which also answers as the bytes that npunlock gives."""

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self)

    def __bytes__(self) -> bytes:
        return self.encode(errors="backslashreplace")


class NativeError(BlobkitError, RuntimeError):
    """A compiler, a tool or a run failed. The name and the fields are those that npunlock's programs use."""

    stage = ""  # set by the graph API: "ir2blob", "shavecc" or "graphinfer"
    status = STATUS_NAMES.index("internal")
    stdout_log = b""

    @property
    def status_name(self) -> str:
        return STATUS_NAMES[self.status]

    @property
    def diagnostic(self) -> str:
        return _Diagnostic(self)

    @property
    def stderr_log(self) -> bytes:
        return self.cause.encode(errors="backslashreplace")


class InputError(BlobkitError, ValueError):
    """A file or an argument that cannot be used as given."""


class UnknownFormatError(InputError):
    """The file is not of the kind that was asked for."""


class DamagedError(InputError):
    """The file is of the right kind, but contradicts itself."""

    def __init__(
        self,
        cause: str,
        advice: str = "The file is damaged or cut short. Copy or compile it again.",
        *,
        file: object = None,
    ) -> None:
        super().__init__(cause, advice, file=file)


class UnsupportedError(InputError):
    """Well-formed input that needs something blobkit does not model, or exceeds a stated limit."""


class CompileError(NativeError, InputError):
    """A kernel or a graph did not compile."""

    status = STATUS_NAMES.index("tool failed")


class KernelFault(NativeError):
    """A run did something that would corrupt memory, hang or give junk on a device."""

    exit_code = 1
    status = STATUS_NAMES.index("driver failed")


class MissingToolError(NativeError):
    """A tool or a device that the request needs is absent."""

    exit_code = 3
    status = STATUS_NAMES.index("not found")


class ToolError(NativeError):
    """A compiler or a child process crashed, or passed its deadline."""

    exit_code = 3
    status = STATUS_NAMES.index("tool failed")


def host_error(error: OSError) -> InputError:
    """For a failure of the system that nothing nearer to it explained."""
    advice = "Check the path and its permissions."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        advice = "Make room for the output, for the temporary folder and for blobkit's cache."
    return InputError(error.strerror or str(error), advice, file=error.filename)


class BlobkitWarning(UserWarning):
    """Something that may be wrong, but that blobkit cannot establish."""


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, BlobkitWarning, stacklevel=_callers_level())


def _callers_level() -> int:
    """That of the nearest code outside blobkit, counted from `warn`."""
    frame = sys._getframe(1)
    level = 1
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("blobkit."):
        frame = frame.f_back
        level += 1
    return level


@contextmanager
def in_stage(stage: str) -> Iterator[None]:
    """Name the stage in any NativeError raised inside that names none yet."""
    try:
        yield
    except NativeError as error:
        error.stage = error.stage or stage
        raise


@contextmanager
def blaming(file: object) -> Iterator[None]:
    """Name `file` in any error raised inside that names none yet."""
    try:
        yield
    except BlobkitError as error:
        if error.file is None:
            error.file = str(file)
        raise
