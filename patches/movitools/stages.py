"""What the DLLs and the executables have in common: two stages, and their messages."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from blobkit._base.text import printable

MAX_MESSAGE_CHARACTERS = 20_000


class StageResult(NamedTuple):
    output: bytes | None  # None if the tool refused its input
    messages: str


class Stages(Protocol):
    """Both raise ToolError when a tool crashes or passes its deadline."""

    def compile(self, source: bytes, options: Sequence[str]) -> StageResult:
        """C to an object file."""

    def link(self, object_file: bytes, script: bytes, libraries: Sequence[str]) -> StageResult:
        """An object file to an executable ELF. `libraries` are names in the library folder."""


def readable(*streams: bytes) -> str:
    """What a tool said, without colours or control characters, and without its middle if it is long."""
    said = b"\n".join(filter(None, (stream.rstrip(b"\0 \r\n") for stream in streams)))
    half = MAX_MESSAGE_CHARACTERS // 2
    if len(said) > 2 * half:
        said = said[:half] + f"\n[{len(said) - 2 * half:,} bytes left out]\n".encode() + said[-half:]
    text = re.sub(r"\x1b\[[\d;]*m", "", said.decode(errors="replace").replace("\r\n", "\n"))
    return printable(text, keep="\n\t").strip()


def last_words(messages: str) -> str:
    """The end of `messages`, ready to follow a sentence."""
    return "".join(f"\n{line[:300]}" for line in messages.splitlines()[-8:])
