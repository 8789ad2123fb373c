"""Cleaning up when the process is told to end."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """A signal that would kill the process first unwinds the block, as Ctrl-C does, and then kills it.

    A signal that the program handles or ignores is left alone.
    """
    received: list[int] = []
    is_inside = True

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        if is_inside and len(received) == 1:  # a second one must not cut the cleaning short
            raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDING if is_main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, interrupt)
        yield
    finally:
        is_inside = False
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
