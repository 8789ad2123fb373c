"""Tables of text, and their Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from blobkit._base.text import printable

# An underscore inside a word is no markup, and neither is `->`.
_MARKUP = re.compile(r"[\\`*|<&~$@]|(?<!\w)_|_(?!\w)|(?<=\])[(\[]|(?<!\w)#(?=\d)")


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""

    def to_json(self) -> dict[str, object]:
        rows = [[cell if isinstance(cell, int | float) else str(cell) for cell in row] for row in self.rows]
        return {"title": self.title, "headings": list(self.headings), "rows": rows, "note": self.note}

    def to_markdown(self) -> str:
        head, *body = ("| " + " | ".join(map(plain, row)) + " |" for row in (self.headings, *self.rows))
        parts = [f"## {plain(self.title)}", "\n".join([head, "|" + "---|" * len(self.headings), *body])]
        if self.note:
            parts.append(plain(self.note))
        return "\n\n".join(parts)


def plain(text: object) -> str:
    """One line of Markdown that shows `text` as it is."""
    return _MARKUP.sub(lambda match: "\\" + match[0], printable(" ".join(str(text).split())))
