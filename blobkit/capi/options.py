"""A C caller's named options, as the arguments of the Python API."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from blobkit._base.errors import InputError


def _text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def _integer(raw: bytes) -> int:
    return int(raw, 16 if raw.lower().startswith(b"0x") else 10)


def _flag(raw: bytes) -> bool:
    if raw not in (b"0", b"1", b"false", b"true"):
        raise ValueError
    return raw in (b"1", b"true")


def _shape(raw: bytes) -> tuple[str, tuple[int, ...]]:
    name, equals, lengths = _text(raw).rpartition("=")
    if not equals or not re.fullmatch(r"[0-9, ]*", lengths):
        raise ValueError
    return name, tuple(map(int, lengths.split(","))) if lengths else ()


def _custom(raw: bytes) -> tuple[str, bytes]:
    selector, source = raw.split(b"\0", 1)
    return _text(selector), source


class _Kind(NamedTuple):
    parse: Callable[[bytes], Any] = _text
    hint: str = ""
    collected_as: str | None = None  # the keyword for one that may be repeated


_NUMBER = _Kind(_integer, "Give a whole number.")
_FLAG = _Kind(_flag, "Give 0 or 1.")
_KINDS = {
    **dict.fromkeys(("group", "kernel_group", "descriptor_size", "cycle_budget"), _NUMBER),
    **dict.fromkeys(("fast_math", "allow_unwritten", "keep_subnormals", "carry_state"), _FLAG),
    "define": _Kind(collected_as="definitions"),
    "include_dir": _Kind(collected_as="include_dirs"),
    "shape": _Kind(_shape, "Write NAME=1,128.", "shapes"),
    "custom": _Kind(_custom, "Add it with blobkit_options_add_custom.", "custom"),
}


class Options:
    def __init__(self, fields: Sequence[bytes]) -> None:
        self._pairs = list(zip(map(_text, fields[::2]), fields[1::2], strict=True))

    def keywords(self, *allowed: str) -> dict[str, Any]:
        """Those that were given, parsed. Any that is not `allowed` is refused."""
        found: dict[str, Any] = {}
        for name, raw in self._pairs:
            if name not in allowed:
                raise InputError(
                    f"this call has no option {name!r}", f"Its options: {', '.join(allowed) or 'none'}."
                )
            kind = _KINDS.get(name, _Kind())
            try:
                value = kind.parse(raw)
            except ValueError:
                raise InputError(f"the option {name} is {_text(raw[:80])!r}", kind.hint) from None
            if kind.collected_as:
                found.setdefault(kind.collected_as, []).append(value)
            else:
                found[name] = value
        return found
