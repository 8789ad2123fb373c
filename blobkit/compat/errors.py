"""NativeError: what npunlock's programs catch when a compiler, a tool or the device fails."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from blobkit._base.errors import BlobkitError, CompileError, KernelFault, MissingToolError, ToolError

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
_STATUSES = {
    CompileError: "tool failed",
    ToolError: "tool failed",
    MissingToolError: "not found",
    KernelFault: "driver failed",
}
NATIVE_KINDS = tuple(_STATUSES)


class NativeError(BlobkitError, RuntimeError):
    """Raised by the graph API. Each is also the blobkit error that it stands for, such as CompileError."""

    stage = ""
    status = STATUS_NAMES.index("internal")
    stdout_log = b""

    @property
    def status_name(self) -> str:
        return STATUS_NAMES[self.status]

    @property
    def diagnostic(self) -> str:
        return str(self)

    @property
    def stderr_log(self) -> bytes:
        return self.cause.encode(errors="backslashreplace")


def _native_kind(kind: type[BlobkitError]) -> type[NativeError]:
    return type(kind.__name__, (NativeError, kind), {"exit_code": kind.exit_code, "__module__": "blobkit"})


def as_native(error: BlobkitError, stage: str) -> NativeError:
    if isinstance(error, NativeError):
        return error
    native = Exception.__new__(_native_kind(type(error)), *error.args)
    vars(native).update(vars(error), stage=stage)
    native.status = STATUS_NAMES.index(next(s for kind, s in _STATUSES.items() if isinstance(error, kind)))
    return native


@contextmanager
def native_errors(stage: str) -> Iterator[None]:
    try:
        yield
    except NATIVE_KINDS as error:
        raise as_native(error, stage) from None
