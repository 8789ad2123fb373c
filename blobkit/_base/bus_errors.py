"""Surviving a read of a mapped file that was cut short, which Linux answers with SIGBUS.

Python's own handlers run only after the read has ended, which it never does. So this one is called by the
kernel directly. It puts zeros in the mapping's place, and its owner then refuses what was made from them.
"""

from __future__ import annotations

import ctypes
import mmap
import signal
import threading
import weakref

_SA_SIGINFO = 4
_MAP_FIXED = 0x10
_BUS_ADRERR = 2


class _Action(ctypes.Structure):
    """`struct sigaction` of glibc and musl, on x86-64 and AArch64."""

    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_uint8 * 128),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


class _Fault(ctypes.Structure):
    """The start of `siginfo_t`."""

    _fields_ = (
        ("number", ctypes.c_int),
        ("errno", ctypes.c_int),
        ("code", ctypes.c_int),
        ("address", ctypes.c_size_t),
    )


class _Buffer(ctypes.Structure):
    """`Py_buffer`, the only way to a read-only mapping's address."""

    _fields_ = (("address", ctypes.c_size_t), ("rest", ctypes.c_size_t * 9))


_libc = ctypes.CDLL(None)
_libc.mmap.argtypes = (ctypes.c_size_t, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
_libc.mmap.restype = ctypes.c_size_t
_guards: dict[int, Guard] = {}
_earlier = _Action()
_installing = threading.Lock()


class Guard:
    """Watches a mapping for as long as that lives."""

    def __init__(self, mapping: mmap.mmap) -> None:
        buffer = _Buffer()
        ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(mapping), ctypes.byref(buffer), 0)
        self.span = range(buffer.address, buffer.address + len(mapping))
        ctypes.pythonapi.PyBuffer_Release(ctypes.byref(buffer))
        self.has_tripped = False
        _guards[id(self)] = self
        weakref.finalize(mapping, _guards.pop, id(self)).atexit = False
        _install()

    def trip(self) -> bool:
        self.has_tripped = True
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
        return bool(
            _libc.mmap(self.span.start, len(self.span), mmap.PROT_READ, flags, -1, 0) == self.span.start
        )


def _handle(number: int, details: int, _context: int) -> None:
    fault = _Fault.from_address(details)
    guards = list(_guards.values()) if fault.code == _BUS_ADRERR else []
    if any(guard.trip() for guard in guards if fault.address in guard.span):
        return
    # It is somebody else's. A fault comes again by itself, and a signal that was sent does not.
    _libc.sigaction(number, ctypes.byref(_earlier), None)
    if fault.code <= 0:
        signal.pthread_kill(threading.get_ident(), number)


_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t)(_handle)


def _install() -> None:
    """Ahead of any handler that has come since the last time, such as `faulthandler`'s."""
    ours = _Action(handler=ctypes.cast(_HANDLER, ctypes.c_void_p), flags=_SA_SIGINFO)
    found = _Action()
    with _installing:
        _libc.sigaction(signal.SIGBUS, ctypes.byref(ours), ctypes.byref(found))
        if found.handler != ours.handler:
            ctypes.pointer(_earlier)[0] = found
