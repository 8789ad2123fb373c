"""The names of Intel's kernels, which blobs do not store, by a hash of their code.

`python -m blobkit.formats.kernels.make_names` writes the table.
"""

from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from blobkit.formats.layout import Buffer

TABLE = Path(__file__).with_suffix(".tsv")
_HASH_DIGITS = 12


class KnownKernel(NamedTuple):
    names: tuple[str, ...]  # several if Intel builds the same code under more than one
    chips: tuple[str, ...]
    releases: tuple[str, ...]  # of OpenVINO

    def to_row(self, digest: str) -> str:
        return "\t".join([digest, *map(",".join, self)])

    @classmethod
    def from_row(cls, row: str) -> KnownKernel:
        return cls(*(tuple(column.split(",")) for column in row.split("\t")[1:]))


def code_digest(text: Buffer) -> str:
    return hashlib.sha256(text).hexdigest()[:_HASH_DIGITS]


@cache
def _table() -> str:
    return TABLE.read_text(encoding="ascii")


def known_kernel(text: Buffer) -> KnownKernel | None:
    table = _table()
    start = table.find(f"\n{code_digest(text)}\t") + 1
    return KnownKernel.from_row(table[start : table.index("\n", start)]) if start else None
