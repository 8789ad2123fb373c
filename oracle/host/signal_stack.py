"""A signal stack for the traps of a host build, which reach wasmtime as signals.

Each `Core` of OpenVINO's that uses the CPU installs its own on Linux. Two that end out of order leave
the thread with one that is unmapped, and the next trap would kill the process without a word.
"""

from __future__ import annotations

import ctypes
import sys
import threading

_BYTES = 256 << 10
_kept: dict[int, ctypes.Array[ctypes.c_char]] = {}  # by thread; never freed, as the kernel may point to one


class _Stack(ctypes.Structure):
    """`stack_t`."""

    _fields_ = (("address", ctypes.c_void_p), ("flags", ctypes.c_int), ("size", ctypes.c_size_t))


def install_signal_stack() -> None:
    if sys.platform == "linux":
        thread = threading.get_ident()
        if thread not in _kept:
            _kept[thread] = ctypes.create_string_buffer(_BYTES)
        stack = _Stack(ctypes.addressof(_kept[thread]), 0, _BYTES)
        ctypes.CDLL(None).sigaltstack(ctypes.byref(stack), None)
