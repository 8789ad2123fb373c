"""One self-contained source text. MoviTools' DLLs take a single buffer and know no include path.

Only `#include` is carried out here. Conditions and macros are left to MoviTools, whose predefined macros
differ from clang's, so a header is pasted even where a condition will skip it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from blobkit._base.clang import HEADER_DIR, CSource
from blobkit._base.errors import CompileError, UnsupportedError
from blobkit._base.files import MAX_SOURCE_BYTES, read_source
from blobkit._base.text import printable

MAX_PASTED_FILES = 5000
MAX_LEVELS = 200

# Comments and literals are matched so that a directive inside one is left alone.
_COMMENT = r"/\*.*?(?:\*/|\Z)|//(?:\\\n|[^\n])*"
_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_GAP = r"(?:[ \t\f\v]|\\\n|/\*(?:[^*]|\*(?!/))*\*/)*"
_TOKENS = re.compile(
    rf"^{_GAP}#{_GAP}(?P<directive>\w+){_GAP}(?P<rest>(?:{_COMMENT}|{_LITERAL}|\\\n|[^\n])*)"
    rf"|{_COMMENT}|{_LITERAL}",
    re.MULTILINE | re.DOTALL,
)
_HEADER_NAME = re.compile(r'"(?P<quoted>[^"\n]+)"|<(?P<angled>[^>\n]+)>')
_LINE_MARK = re.compile(r'(?P<line>\d{1,9})\b(?:\s+(?P<name>"(?:\\.|[^"\\\n])*"))?')
_DEFINITION = re.compile(r"(?P<name>[A-Za-z_]\w*(?:\([\w, .]*\))?)(?:=(?P<value>[^\n\r\0]*(?<!\\)))?")


class Pasted(NamedTuple):
    text: str
    has_kernel_header: bool


class _Header(NamedTuple):
    path: Path
    real_path: Path
    text: str


def paste(source: CSource, system_folders: Sequence[Path]) -> Pasted:
    """`source` with its macros and headers written in, and `#line` marks that keep its line numbers."""
    paster = _Paster((*source.include_dirs, HEADER_DIR, *system_folders))
    macros = "".join(_define(definition) for definition in source.definitions if definition)
    body = "".join(paster.pieces(source.text.removeprefix("\ufeff"), source.name, source.folder, ()))
    kernel_header = (HEADER_DIR / "blobkit" / "kernel.h").resolve()
    return Pasted(f'#line 1 "<command line>"\n{macros}{body}', kernel_header in paster.numbers)


def _define(definition: str) -> str:
    parts = _DEFINITION.fullmatch(definition)
    if parts is None:
        raise CompileError(
            f"{definition!r} does not define a macro", "Write NAME or NAME=VALUE, on one line."
        )
    return f"#define {parts['name']} {1 if parts['value'] is None else parts['value']}\n"


def _c_string(text: str) -> str:
    return '"' + re.sub(r'([\\"?])', r"\\\1", printable(text)) + '"'


class _Paster:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = folders
        self.numbers: dict[Path, int] = {}  # of every header seen
        self.pasted_files = self.pasted_size = 0
        self._find = cache(self._search)

    def pieces(self, text: str, name: str, folder: Path | None, chain: tuple[Path, ...]) -> Iterator[str]:
        """`chain` holds the headers that are being pasted, this one last."""
        label = _c_string(name)
        line = 1
        copied = 0
        yield f"#line 1 {label}\n"
        closing = ""
        for token in _TOKENS.finditer(text):
            directive = token["directive"]
            rest = token["rest"]
            if directive is None:
                continue
            yield text[copied : token.start()]
            line += text.count("\n", copied, token.end())
            copied = token.end()
            if directive == "include" and (header := self._find(rest, folder)):
                yield from self._header(header, chain)
            elif directive == "pragma" and re.match(r"once\b", rest) and chain and not closing:
                guard = f"BLOBKIT_ONCE_{self.numbers[chain[-1]]}"
                yield f"#ifndef {guard}\n#define {guard}"
                closing = "#endif\n"
            else:
                yield token[0]
                if directive == "line" and (mark := _LINE_MARK.match(rest)):
                    label = mark["name"] or label
                    line = int(mark["line"]) - 1
                if not directive.startswith(("el", "endif")):
                    continue
            # After a branch too: the marks inside one that is skipped do not count.
            yield f"\n#line {line + 1} {label}"
        yield f"{text[copied:]}\n\n{closing}"  # the blank line absorbs a last backslash

    def _search(self, operand: str, folder: Path | None) -> _Header | None:
        """What is not found stays an `#include`, for MoviTools to find, skip or report."""
        name = _HEADER_NAME.match(operand)
        if name is None:
            return None
        first = [folder] if folder and name["quoted"] else []
        paths = (place / (name["quoted"] or name["angled"]) for place in (*first, *self.folders))
        path = next(filter(os.path.isfile, paths), None)
        return _Header(path, path.resolve(), read_source(path)) if path else None

    def _header(self, header: _Header, chain: tuple[Path, ...]) -> Iterator[str]:
        path, real, text = header
        if real in chain:  # its guard would stop it here
            return
        self.numbers.setdefault(real, len(self.numbers))
        self.pasted_files += 1
        self.pasted_size += len(text)
        if (
            self.pasted_files > MAX_PASTED_FILES
            or self.pasted_size > MAX_SOURCE_BYTES
            or len(chain) >= MAX_LEVELS
        ):
            raise UnsupportedError(
                f"its headers come to over {MAX_PASTED_FILES:,} inclusions, {MAX_SOURCE_BYTES:,} bytes "
                f"or {MAX_LEVELS} levels",
                "MoviTools gets a copy of a header for each #include. Include fewer.",
            )
        yield from self.pieces(text, os.fspath(path), path.parent, (*chain, real))
