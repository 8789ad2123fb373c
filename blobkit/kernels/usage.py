"""What a kernel's C text shows of the operands, scalars and scope that it expects.

This reads the text and not the syntax tree, so it says "unknown" wherever it cannot be sure.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from blobkit._base.clang import CSource
from blobkit._base.files import read_source
from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.kernels.kernel import Kernel

C_TYPES = {
    "f16": "__fp16",
    "f32": "float",
    "f64": "double",
    "boolean": "uint8_t",
    **{f"i{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}_t" for bits in (8, 16, 32, 64)},
}

# Pointers to single bytes may walk any type, so those are left out.
_DTYPES = {
    **{name: dtype for dtype, name in C_TYPES.items() if dtype_bits(dtype) > 8},
    "_Float16": "f16",
    "half": "f16",
    "short": "i16",
    "int": "i32",
    "unsigned": "i32",
    "long": "i32",
    "long long": "i64",
}
_QUALIFIERS = {"const", "volatile", "restrict", "__restrict", "__restrict__", "static", "register", "signed"}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_ALIAS = re.compile(
    r"typedef\s+([\w ]{1,60}?)\s+(\w+)\s*;|#[ \t]*define[ \t]+(\w+)[ \t]+([\w ]{1,60})$", re.M
)
_ACCESS = re.compile(r"\bbk_(?:data|row)\s*\(\s*\w+\s*,\s*(?:(\d{1,4})[uU]?\s*[,)])?")
_CAST = re.compile(r"\(([\w\s]+)\*[\w\s]*\)\s*$")
_DECLARED = re.compile(r"^\s*([\w\s]+)\*(?:.*,\s*\*)?[\w\s]+=\s*$", re.DOTALL)
_SCALAR = re.compile(r"\bbk_scalar\s*\(\s*\w+\s*,\s*(\w+)\s*\)")
_ROWS = re.compile(r"\bbk_(?:rows|row|row_length|row_index)\b")
_REQUIRED_SCOPE = re.compile(r"#[ \t]*ifndef[ \t]+BLOBKIT_SCOPE_(ROW|TENSOR)\s*#[ \t]*error")
_LOOK_BACK = 400  # characters before an access in which its declaration is looked for


@dataclass(frozen=True)
class Usage:
    operands: int | None = None  # one more than the highest number that it takes a pointer to
    scope: str | None = None  # the one that it cannot do without
    scalars: tuple[str, ...] = ()  # those that it reads by name
    words: frozenset[str] | None = frozenset()  # whatever may name a scalar; None if a header is out of sight
    pointers: tuple[tuple[int, str], ...] = ()  # an operand, and a C type that it is read as
    indexed: bool = False
    scratch: bool = False
    is_built: bool = False  # so its scalars must come in their order

    def may_read(self, scalar: str) -> bool:
        return self.words is None or scalar in self.words


def usage_of(code: CSource | Kernel | None) -> Usage:
    if isinstance(code, Kernel) and (built_for := code.notes.extension):
        names = tuple(name for name, _ in built_for.scalars)
        return Usage(built_for.operands, built_for.scope, names, frozenset(names), is_built=True)
    if not isinstance(code, CSource):
        return Usage()
    text, is_whole = _with_headers(code)
    numbers = [access[1] for access in _ACCESS.finditer(text)]
    is_counted = is_whole and numbers and None not in numbers
    required = _REQUIRED_SCOPE.search(text)
    scalars = tuple(dict.fromkeys(_SCALAR.findall(text)))
    # A macro may pass bk_scalar any word of the text.
    is_in_macro = any("bk_scalar" in line for line in _DIRECTIVE.findall(text.replace("\\\n", " ")))
    words = frozenset(re.findall(r"\w+", text) if is_in_macro else scalars)
    return Usage(
        operands=max(map(int, numbers)) + 1 if is_counted else None,
        scope=required[1].lower() if required else "row" if _ROWS.search(text) else None,
        scalars=scalars,
        words=words if is_whole else None,
        pointers=() if re.search(r"\bbk_dtype\b", text) else tuple(dict.fromkeys(_pointers(text))),
        indexed=bool(re.search(r"\bbk_(row_)?index\b", text)),
        scratch=bool(re.search(r"\bbk_scratch", text)),
    )


def type_warnings(code: CSource | Kernel | None, dtypes: Sequence[str], subject: str) -> Iterator[str]:
    """For each operand that the kernel reads or writes through a pointer to another type."""
    for operand, c_type in usage_of(code).pointers:
        if operand >= len(dtypes) or dtypes[operand] not in C_TYPES:
            continue
        actual = dtypes[operand]
        assumed = _DTYPES[c_type]
        # An integer pointer of the right width is how C gets at the bits of any value.
        is_bits = not assumed.startswith("f") and dtype_bits(assumed) == dtype_bits(actual)
        if assumed != actual and not is_bits:
            assert isinstance(code, CSource)
            yield (
                f"{code.name} takes operand {operand} of {subject} as `{c_type} *`, but its data is "
                f"{actual}: write `{C_TYPES[actual]} *`"
            )


def _with_headers(source: CSource) -> tuple[str, bool]:
    """The text and that of its own headers, without comments; and whether all of those were found."""
    texts = [(_COMMENT.sub(" ", source.text), source.folder)]
    seen: set[Path] = set()
    is_whole = True
    for text, folder in texts:
        for name in _INCLUDE.findall(text):
            paths = (one / name for one in (folder, *source.include_dirs) if one is not None)
            path = next((one.resolve() for one in paths if os.path.isfile(one)), None)  # noqa: PTH113
            if path is None:
                is_whole &= name.startswith(("blobkit/", "npunlock/"))
            elif path not in seen:
                seen.add(path)
                texts.append((_COMMENT.sub(" ", read_source(path)), path.parent))
    return "\n".join(text for text, _ in texts), is_whole


def _pointers(text: str) -> Iterator[tuple[int, str]]:
    meanings: dict[str, set[str]] = {}
    for typedef_of, typedef, macro, macro_of in _ALIAS.findall(text):
        meanings.setdefault(typedef or macro, set()).add(typedef_of or macro_of)
    # With two meanings, or a default for -D, the preprocessor decides.
    optional = set(re.findall(r"#[ \t]*ifndef[ \t]+(\w+)", text))
    aliases = {name: min(all) for name, all in meanings.items() if len(all) == 1 and name not in optional}
    code = _DIRECTIVE.sub(";", _unconditional(text))
    for access in (one for one in _ACCESS.finditer(code) if one[1]):
        statement = re.split(r"[;{}]", code[max(access.start() - _LOOK_BACK, 0) : access.start()])[-1]
        if found := _CAST.search(statement) or _DECLARED.match(statement):
            words = " ".join(aliases.get(word, word) for word in found[1].split()).split()
            words = [word for word in words if word not in _QUALIFIERS]
            core = [word for word in words if word not in ("unsigned", "int")] or words[-1:]
            if " ".join(core) in _DTYPES:
                yield int(access[1]), " ".join(core)


def _unconditional(text: str) -> str:
    """The lines outside any #if."""
    kept = []
    depth = 0
    for line in text.splitlines():
        if re.match(r"\s*#\s*if", line):
            depth += 1
        elif re.match(r"\s*#\s*endif", line):
            depth -= 1
        elif not depth:
            kept.append(line)
    return "\n".join(kept)
