"""The moment at which a case's set-up ends and its blob first runs. Only a later death is held against it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[], None] | None] = ContextVar("start_listener", default=None)


@contextmanager
def on_start(listener: Callable[[], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def announce_start() -> None:
    """Tells the listener, if there is one and it has not been told yet."""
    if listener := _listener.get():
        _listener.set(None)
        listener()
