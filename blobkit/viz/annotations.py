"""Files, and what can be said about their bytes."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from blobkit._base.errors import InputError
from blobkit._base.files import StrPath, map_file
from blobkit.formats.layout import Buffer


class Artifact:
    """The bytes of one file, as they were when it was added. A string is a path."""

    def __init__(
        self,
        artifact_id: str,
        *,
        data: Buffer | StrPath | None = None,
        path: StrPath | None = None,
        name: str | None = None,
        media_type: str = "application/octet-stream",
    ) -> None:
        source = path if data is None else data
        if source is None or (data is not None and path is not None):
            raise InputError(f"artifact {artifact_id!r} needs one source", "Give data= or path=.")
        self.id = artifact_id
        self.name = name or artifact_id
        self.media_type = media_type
        self.source_kind = "file" if isinstance(source, str | os.PathLike) else "memory"
        self._content = bytes(map_file(source) if isinstance(source, str | os.PathLike) else source)
        self.size = len(self._content)
        self.sha256 = hashlib.sha256(self._content).hexdigest()

    def read(self, start: int = 0, end: int | None = None) -> bytes:
        stop = self.size if end is None else end
        if not 0 <= start <= stop <= self.size:
            raise InputError(f"{self.name} has {self.size:,} bytes, so none from {start} to {stop}")
        return self._content[start:stop]


@dataclass(frozen=True)
class Span:
    """From `start` up to `end`, as offsets in the file."""

    artifact: Artifact
    start: int
    end: int

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise InputError(
                f"there are no bytes from {self.start} to {self.end}", "A span needs at least one."
            )

    @property
    def size(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class Category:
    id: str
    label: str
    color: str

    def __post_init__(self) -> None:
        if not re.fullmatch("#(?:[0-9a-fA-F]{3}){1,2}", self.color):
            raise InputError(f"{self.color!r} is not a colour", "Write #rgb or #rrggbb.")


@dataclass(frozen=True)
class Address:
    """A place in a memory, rather than in a file."""

    space: str
    value: int


@dataclass(frozen=True)
class Field:
    value: Any
    spans: Sequence[Span] = ()
    display: str | None = None  # shown in place of the value
    description: str | None = None
    properties: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "spans", tuple(self.spans))


@dataclass(frozen=True)
class Node:
    id: str
    label: str
    kind: str
    category: str
    spans: tuple[Span, ...] = ()
    properties: Mapping[str, Any] = field(default_factory=dict)
    fields: Mapping[str, Field] = field(default_factory=dict)
    addresses: Mapping[str, Address] = field(default_factory=dict)
    description: str | None = None


@dataclass(frozen=True)
class Link:
    source: str
    target: str
    kind: str
    properties: Mapping[str, Any] = field(default_factory=dict)
