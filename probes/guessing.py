"""What a kernel's C source says about its operands, so that most kernels need no options."""

from __future__ import annotations

import re

from blobkit.probes.domains import Signature

_TYPES = {
    **dict.fromkeys(("_Float16", "__fp16", "half", "bk_half8"), "f16"),
    **dict.fromkeys(("float", "bk_float4"), "f32"),
    **dict.fromkeys(("int", "bk_int4"), "i32"),
    **dict.fromkeys(("unsigned", "unsigned int"), "u32"),
    **dict.fromkeys(("short", "bk_short8"), "i16"),
    **dict.fromkeys(("signed char", "bk_char16"), "i8"),
    "double": "f64",
    "long long": "i64",
    "unsigned long long": "u64",
    "unsigned short": "u16",
    "unsigned char": "u8",
    **{f"{sign}int{bits}_t": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
_TYPE = r"\b(?P<type>" + "|".join(sorted(_TYPES, key=len, reverse=True)) + r")\b"
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_OPERAND = re.compile(
    r"\b(?:bk_(?:data|row)\( ?\w+|ACT_ABI_\w+_PTR32\([^,()]+,[^,()]+) ?, ?(\d{1,2})u? ?[,)]"
)
_TYPE_NAME = re.compile(_TYPE)
_DTYPE_MACRO = re.compile(r"\bBLOBKIT_DTYPE_([FIU](?:8|16|32|64))\b")
_LONGEST_STATEMENT = 400


class Hints:
    def __init__(self, source: str) -> None:
        self.text = " ".join(_COMMENT.sub(" ", source).split())
        self.operands: dict[int, set[str]] = {}
        for use in _OPERAND.finditer(self.text):
            before = self.text[max(use.start() - _LONGEST_STATEMENT, 0) : use.end()]
            named = _TYPE_NAME.findall(re.split(r"[;{}]", before)[-1])
            self.operands.setdefault(int(use[1]), set()).update(_TYPES[name] for name in named[-1:])

    @property
    def scope(self) -> str:
        return "row" if re.search(r"\bbk_row(s|_length|_index)?\b", self.text) else "element"

    @property
    def broadcasts(self) -> bool:
        return bool(re.search(r"\bbk_(offset|stride|row)\b", self.text))

    @property
    def input_count(self) -> int | None:
        return max(self.operands, default=0) or None

    def signatures(self, input_count: int) -> list[Signature]:
        """Empty if the source does not say."""
        types = [self.operands.get(at, set()) for at in range(max(input_count, *self.operands, 0) + 1)]
        if "bk_dtype" in self.text:
            named = {name.lower() for name in _DTYPE_MACRO.findall(self.text)}.union(*types)
            return [Signature((dtype,) * input_count, (dtype,)) for dtype in sorted(named)]
        if len(every := set().union(*types)) == 1:
            types = [every] * len(types)
        if any(len(one) != 1 for one in types):
            return []
        dtypes = tuple(min(one) for one in types)
        return [Signature(dtypes[:input_count], dtypes[input_count:])]
