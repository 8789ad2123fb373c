"""What blobkit adds to the parameter block of a custom node: named scalars, and where the chunk lies.

Both take the place of the carrier's attributes: first the scalars, four bytes each, then the index map.
Scratch memory is one more operand, of bytes, after the outputs.
`<blobkit/kernel.h>` reads them through the macros of `Extension.c_definitions`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import construct as c

from blobkit._base.errors import InputError
from blobkit.formats.kernels.descriptor import MAX_RANK
from blobkit.formats.layout import Record

SCOPES = ("element", "row", "tensor")
MAX_SCALARS = 64
MAX_INDEX_LEVELS = 8
MAX_SCRATCH_BYTES = 256 << 20
SCRATCH_ALIGNMENT = 16
SCRATCH_DTYPE = "u8"

_SCALAR_FIELDS = {"int": c.Int32sl, "float": c.Float32l}
_SCALAR_BYTES = 4
_IDENTIFIER = re.compile(r"[A-Za-z_]\w{0,63}", re.ASCII)
INDEX_HEADER = Record("index map", 8, "first" / c.Int32ul, "levels" / c.Int32ul)
INDEX_LEVEL = Record("index level", 12, "skip" / c.Int32ul, "length" / c.Int32ul, "step" / c.Int32sl)


class IndexLevel(NamedTuple):
    skip: int  # the chunk may start part of the way through this loop
    length: int
    step: int


class IndexMap(NamedTuple):
    """A loop nest, innermost first, that gives each element of a chunk its row-major index in the tensor."""

    first: int  # the index at which the nest would start if nothing were skipped
    levels: tuple[IndexLevel, ...]

    @classmethod
    def contiguous(cls, first: int, count: int) -> IndexMap:
        return cls(first, (IndexLevel(0, count, 1),))

    def to_bytes(self) -> bytes:
        header = INDEX_HEADER.make(first=self.first % (1 << 32), levels=len(self.levels))
        return header + b"".join(INDEX_LEVEL.make(**level._asdict()) for level in self.levels)


@dataclass(frozen=True)
class Extension:
    """The layout that a kernel was compiled for."""

    operands: int
    scope: str = "element"
    indexed: bool = False
    scalars: tuple[tuple[str, str], ...] = ()  # each one's name and C type
    # Version 2 of the notes added the rest. A graph's fingerprint holds the repr, and must not change.
    row_axes: int = field(default=1, repr=False)  # the innermost axes, which make up one row
    outer_axes: int = field(default=1, repr=False)  # those that count the rows; several if inputs broadcast
    scratch: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        if self.scope not in SCOPES:
            raise InputError(f"unknown scope {self.scope!r}", f"Choose one of {', '.join(SCOPES)}.")
        if min(self.row_axes, self.outer_axes) < 1 or self.row_axes + self.outer_axes > MAX_RANK:
            raise InputError(f"a kernel's operands have at most {MAX_RANK} axes", "Merge some of them.")
        if len(self.scalars) > MAX_SCALARS:
            raise InputError(f"a kernel takes at most {MAX_SCALARS} scalars", "Pass a tensor instead.")
        for name, kind in self.scalars:
            if not _IDENTIFIER.fullmatch(name) or kind not in _SCALAR_FIELDS:
                raise InputError(f"{name!r} cannot name a scalar", "Use a C identifier.")

    @classmethod
    def from_json(cls, fields: Any) -> Extension:
        scalars = tuple((str(name), str(kind)) for name, kind in fields["scalars"])
        return cls(
            operands=int(fields["operands"]),
            scope=str(fields["scope"]),
            indexed=bool(fields["indexed"]),
            scalars=scalars,
            row_axes=int(fields.get("row_axes", 1)),
            outer_axes=int(fields.get("outer_axes", 1)),
            scratch=bool(fields.get("scratch", False)),
        )

    def to_json(self) -> dict[str, Any]:
        first = {key: getattr(self, key) for key in ("operands", "scope", "indexed", "scalars")}
        return first | self.additions

    @property
    def additions(self) -> dict[str, int]:
        """The fields that version 1 of the notes cannot express, where they are in use."""
        plain = {"row_axes": 1, "outer_axes": 1, "scratch": False}
        return {key: getattr(self, key) for key, value in plain.items() if getattr(self, key) != value}

    def c_definitions(self) -> tuple[str, ...]:
        macros = [f"BLOBKIT_OPERANDS={self.operands}", f"BLOBKIT_SCOPE_{self.scope.upper()}=1"]
        macros += [f"BLOBKIT_{key.upper()}={int(value)}" for key, value in self.additions.items()]
        for position, (name, kind) in enumerate(self.scalars):
            macros += [
                f"BLOBKIT_SCALAR_AT_{name}={position * _SCALAR_BYTES}",
                f"BLOBKIT_SCALAR_TYPE_{name}={kind}",
            ]
        if self.indexed:
            macros.append(f"BLOBKIT_INDEX_AT={len(self.scalars) * _SCALAR_BYTES}")
        return tuple(macros)

    def attributes(self, values: Mapping[str, int | float], index: IndexMap | None) -> bytes:
        """The bytes that follow one invocation's descriptors."""
        out = b""
        for name, kind in self.scalars:
            try:
                out += _SCALAR_FIELDS[kind].build(values[name])
            except (c.ConstructError, OverflowError):
                raise InputError(
                    f"the scalar {name} = {values[name]} does not fit a 32-bit {kind}", "Pass it in a tensor."
                ) from None
        return out + (index.to_bytes() if self.indexed and index else b"")
