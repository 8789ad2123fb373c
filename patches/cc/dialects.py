"""How NPU4000 and NPU5010 spell the operations that the back end selects, which are NPU3720's.

Their vector registers have 64 bytes. The back end keeps its 16-byte vectors at the start of them, and the
other lanes compute junk that nothing reads.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from blobkit.formats.shave.forms import Operand, Reg

Operands = tuple[Operand, ...]

_CONTROL_REGISTERS = {31: 0, 26: 5}  # pre-emption requests, and their handler
# These narrow by dropping bits, where NPU3720's saturate.
_CONVERSIONS = {"U32.U16": "I32.I16.WRAP", "U32.U8": "I32.I8.WRAP", "U16.U8": "I16.I8.WRAP"}


class Spelling(NamedTuple):
    key: str  # UNIT.NAME, where a group may stand for the unit
    operands: Callable[[Operands], Operands] = tuple


def _with_element(index: int, element: int | None) -> Callable[[Operands], Operands]:
    def change(operands: Operands) -> Operands:
        register = operands[index]
        assert isinstance(register, Reg)
        return (*operands[:index], register._replace(element=element), *operands[index + 1 :])

    return change


def _renumbered(operands: Operands) -> Operands:
    return tuple(_CONTROL_REGISTERS[x] if isinstance(x, int) else x for x in operands)


def later_spelling(key: str) -> Spelling:
    if match := re.fullmatch(r"(LSU\...O\.64)\.([LH])", key):
        return Spelling(match[1], _with_element(0, "LH".index(match[2])))
    if re.fullmatch(r"LSU\...O\.(8|16)", key):
        return Spelling(key, _with_element(0, 0))
    if match := re.fullmatch(r"CMU\.CV([48])\.(.*)", key):
        return Spelling(f"CMU.CV{4 * int(match[1])}.{_CONVERSIONS.get(match[2], match[2])}")
    if key.startswith(("CMU.CMTI", "CMU.CPTI")):
        return Spelling(key, _renumbered)
    return {
        "MOVE.CP.128": Spelling("MOVE.CP.512"),
        "CMU.CPZV": Spelling("VAU.XOR", lambda operands: operands[:1] * 3),
        "CMU.SPLAT.U32.U32": Spelling(key, _with_element(1, None)),
        "VAU.CMB": Spelling("VAU.OR", lambda operands: (*operands[:2], operands[1])),  # only of all words
    }.get(key, Spelling(key))
