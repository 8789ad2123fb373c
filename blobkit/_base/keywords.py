"""Second names for arguments, where npunlock calls them something else."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def also_named(**aliases: str) -> Callable[[_Function], _Function]:
    """`also_named(path="destination")` lets callers write `destination=` for `path=`."""

    def decorate(function: _Function) -> _Function:
        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            for name, alias in aliases.items():
                if alias in keywords and name not in keywords:
                    keywords[name] = keywords.pop(alias)
            return function(*arguments, **keywords)

        return cast(_Function, call)

    return decorate
