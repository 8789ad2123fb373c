"""The Python end of the C library. session.h describes the messages."""

from __future__ import annotations

import logging
import os
import struct
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import closing, suppress
from enum import IntEnum
from typing import BinaryIO

from blobkit._base import errors
from blobkit._base.progress import log
from blobkit._base.text import printable
from blobkit.capi.operations import Field, Operations
from blobkit.capi.options import Options

GREETING = "blobkit1"  # the digit is the version of the messages

_NUMBER = struct.Struct("<Q")


class Status(IntEnum):
    OK = 0
    INVALID_ARGUMENT = 1
    OUT_OF_MEMORY = 2
    UNKNOWN_FORMAT = 3
    DAMAGED = 4
    UNSUPPORTED = 5
    COMPILE_FAILED = 6
    KERNEL_FAULT = 7
    MISSING_TOOL = 8
    TOOL_FAILED = 9
    INTERNAL_ERROR = 10


_STATUSES: dict[type, Status] = {
    errors.UnknownFormatError: Status.UNKNOWN_FORMAT,
    errors.DamagedError: Status.DAMAGED,
    errors.UnsupportedError: Status.UNSUPPORTED,
    errors.CompileError: Status.COMPILE_FAILED,
    errors.InputError: Status.INVALID_ARGUMENT,
    errors.KernelFault: Status.KERNEL_FAULT,
    errors.MissingToolError: Status.MISSING_TOOL,
    errors.ToolError: Status.TOOL_FAILED,
    MemoryError: Status.OUT_OF_MEMORY,
}
_BY_EXIT_CODE = {1: Status.KERNEL_FAULT, 2: Status.INVALID_ARGUMENT, 3: Status.TOOL_FAILED}


def main() -> None:
    """Answer requests until the library closes its end."""
    requests, replies = _take_standard_streams()
    log.addHandler(logging.NullHandler())  # a library must not write to its caller's terminal
    with suppress(EOFError, OSError), requests, replies, closing(Operations()) as operations:
        replies.write(GREETING.encode())
        while True:
            replies.flush()
            _serve_one(requests, replies, operations)


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Whatever a driver or a child process prints or reads must stay clear of the messages."""
    with open(os.devnull, "r+b") as nothing:  # noqa: PTH123
        requests = os.fdopen(os.dup(0), "rb")
        replies = os.fdopen(os.dup(1), "wb")
        os.dup2(nothing.fileno(), 0)
        os.dup2(sys.stderr.fileno() if sys.stderr else nothing.fileno(), 1)
    return requests, replies


def _serve_one(requests: BinaryIO, replies: BinaryIO, operations: Operations) -> None:
    name = _read_field(requests).decode()
    counts = _read_number(requests), _read_number(requests)
    arguments, options = ([_read_field(requests) for _ in range(count)] for count in counts)
    status, message, results = _answer(operations, name, arguments, options)
    replies.write(_NUMBER.pack(status))
    for field in (printable(message, keep="\n\t").encode(), *results):
        replies.write(_NUMBER.pack(len(field)))
        replies.write(field)


def _answer(
    operations: Operations, name: str, arguments: Sequence[bytes], options: Sequence[bytes]
) -> tuple[Status, str, Sequence[Field]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", errors.BlobkitWarning)
        try:
            results = getattr(operations, name)(Options(options), *arguments)
        except (errors.BlobkitError, MemoryError) as error:
            return _status(error), str(error) or "there is no memory left", ()
        except Exception:  # noqa: BLE001 (a bug must not cost the session its programs)
            return Status.INTERNAL_ERROR, f"this is a bug in blobkit\n{traceback.format_exc()}", ()
    return Status.OK, "\n".join(str(warning.message) for warning in caught), results


def _status(error: Exception) -> Status:
    known = (_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
    return next(known, None) or _BY_EXIT_CODE.get(getattr(error, "exit_code", 0), Status.INTERNAL_ERROR)


def _read(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _read_number(stream: BinaryIO) -> int:
    return int(_NUMBER.unpack(_read(stream, _NUMBER.size))[0])


def _read_field(stream: BinaryIO) -> bytes:
    return _read(stream, _read_number(stream))
