"""What every wrapper's reader gives: facts about the wrapper, and the members inside it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from blobkit._base.errors import UnsupportedError
from blobkit.formats.layout import Buffer, Record

MAX_PARTS = 4096
EXTRACT_ADVICE = "Take the blob out with `blobkit extract`, and patch that."

Pieces = list[Buffer]
Rewrap = Callable[[Pieces], Pieces]


@dataclass(frozen=True)
class Member:
    name: str  # empty for the only content that a wrapper can have
    data: memoryview
    offset: int | None  # in the wrapper's bytes; None if it was unpacked, or lies in another file
    # From the member's new content to the wrapper's, or else the reason why the wrapper cannot take one.
    rewrap: Rewrap | str
    is_main: bool = False  # the one meant when the user names none


@dataclass(frozen=True)
class Wrapper:
    kind: str
    description: str
    members: Sequence[Member]
    facts: Mapping[str, object] = field(default_factory=dict)
    records: Sequence[tuple[int, Record]] = ()  # by offset in the wrapper's bytes


def size_of(pieces: Sequence[Buffer]) -> int:
    return sum(map(len, pieces))


def check_part_count(count: int) -> None:
    if count > MAX_PARTS:
        raise UnsupportedError(
            f"it holds more than the limit of {MAX_PARTS:,} blobs", "Check that this is the file you meant."
        )
