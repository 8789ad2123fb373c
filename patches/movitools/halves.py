"""FP16 as MoviTools is known to take it: `__fp16`, in memory and in casts."""

from __future__ import annotations

import re
from collections.abc import Iterator

# Comments, strings and characters are matched only to be left alone.
_UNREAD = r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_NUMBER = r"(?:0[xX][\da-fA-F.]+[pP]|[\d.]+[eE])[+-]?\d+|\d+\.\d*|\.\d+"
_HALF_TOKEN = re.compile(
    rf"{_UNREAD}|\b(?P<type>_Float16)\b|(?<![\w.])(?P<number>{_NUMBER})[fF]16\b", re.DOTALL
)
_TYPEDEF = re.compile(r"\btypedef\b([^;{}]*vector_(?:type|size)[^;{}]*);")
_CONVERSION = re.compile(r"\b__builtin_convertvector\s*\(")


def with_fp16(text: str) -> str:
    """C in which `_Float16` and its literals are spelled with `__fp16`. No line moves."""

    def respelled(token: re.Match[str]) -> str:
        if token["number"]:
            return f"((__fp16){token['number']}f)"
        return "  __fp16" if token["type"] else token[0]

    return _HALF_TOKEN.sub(respelled, text)


def conversion_warnings(own_text: str, pasted: str) -> Iterator[str]:
    """`pasted` has the headers too. C's types are not worked out here, so the two kinds of vector suffice."""
    code = re.sub(_UNREAD, " ", pasted, flags=re.DOTALL)
    typedefs = [set(re.findall(r"\w+", found)) for found in _TYPEDEF.findall(code)]
    has_halves = "bk_half8" in own_text or any(words & {"__fp16", "_Float16", "half"} for words in typedefs)
    floats = {"bk_float4"}.union(*(words for words in typedefs if "float" in words))
    results = (_last_argument(code, call.end()) for call in _CONVERSION.finditer(code))
    if has_halves and any(result in floats for result in results):
        yield (
            "MoviTools miscompiles __builtin_convertvector from FP16 to float: it converts the bits as "
            "integers. If the kernel does that, convert each element by itself, or use the open toolchain"
        )


def _last_argument(code: str, start: int) -> str:
    depth = 1
    for mark in re.compile(r"[(),;]").finditer(code, start):
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if depth == 0:
            return code[start : mark.start()].strip()
        if mark[0] == "," and depth == 1:
            start = mark.end()
    return ""
