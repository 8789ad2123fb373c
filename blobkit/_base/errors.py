"""blobkit's errors. Each says what is wrong and what to do next, and carries its exit code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class BlobkitError(Exception):
    """Base of every error that blobkit raises on purpose."""

    exit_code = 2

    def __init__(self, cause: str, advice: str = "", *, file: object = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.advice = advice
        self.file = None if file is None else str(file)

    def __str__(self) -> str:
        text = self.cause if self.file is None else f"{self.file}: {self.cause}"
        return f"{text}\n{self.advice}" if self.advice else text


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


class CompileError(InputError):
    """A kernel or a graph did not compile."""


class KernelFault(BlobkitError, RuntimeError):
    """A run did something that would corrupt memory, hang or give junk on a device."""

    exit_code = 1


class MissingToolError(BlobkitError, RuntimeError):
    """A tool or a device that the request needs is absent."""

    exit_code = 3


class ToolError(BlobkitError, RuntimeError):
    """A compiler or a child process crashed, or passed its deadline."""

    exit_code = 3


class BlobkitWarning(UserWarning):
    """Something that may be wrong, but that blobkit cannot establish."""


@contextmanager
def blaming(file: object) -> Iterator[None]:
    """Name `file` in any error raised inside that names none yet."""
    try:
        yield
    except BlobkitError as error:
        if error.file is None:
            error.file = str(file)
        raise
