"""What a kernel prints: C's formats, read from its memory, as lines marked with their source."""

from __future__ import annotations

import math
import re
import struct
import sys
from collections.abc import Callable
from typing import NamedTuple

from blobkit._base.text import printable

Read = Callable[[int, int], bytes]  # up to so many bytes from an address; fewer where the memory ends

MAX_LINES = 1000  # of one call
_MAX_TEXT_BYTES = 4096  # of a format, a string, a field or a line
_CONVERSION = re.compile(
    r"%([-+ #0]*)(\*|\d{0,9})(?:\.(\*|\d{0,9}))?(hh|h|ll|[ljztL]?)([diuoxXcspfFeEgGaA%])"
)
_INTEGER_BITS = {"hh": 8, "h": 16, "ll": 64, "j": 64}  # otherwise 32
_BAD_POINTER = "(bad pointer)"


class Printed(NamedTuple):
    """A line that a kernel printed."""

    invocation: int
    node: str | None
    text: str


class Console:
    """Collects one call's output. `flush` shows it on stderr, so that it cannot spoil JSON on stdout."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.lines: list[str] = []
        self._open_line = ""

    @property
    def is_full(self) -> bool:
        return len(self.lines) > MAX_LINES

    def clear(self) -> None:
        self.lines = []
        self._open_line = ""

    def print(self, read: Read, format_address: int, arguments_address: int) -> None:
        if self.is_full:
            return
        arguments = _Arguments(read, arguments_address)
        text = _CONVERSION.sub(arguments.convert, _string_at(read, format_address))
        *whole, self._open_line = (self._open_line + text).split("\n")
        self.lines += whole
        if len(self._open_line) > _MAX_TEXT_BYTES:
            self.end_line()

    def end_line(self) -> None:
        if self._open_line:
            self.lines.append(self._open_line)
        self._open_line = ""

    def flush(self) -> None:
        """`lines` then holds what was shown, without the marks."""
        self.end_line()
        if self.is_full:
            self.lines[MAX_LINES:] = [f"(the rest is left out: a call may print {MAX_LINES:,} lines)"]
        self.lines = [line.encode("latin-1", "replace").decode(errors="replace") for line in self.lines]
        for line in self.lines:
            print(printable(f"[{self.source}] {line}", keep="\t"), file=sys.stderr)


def _string_at(read: Read, address: int, most: int = _MAX_TEXT_BYTES) -> str:
    """A character for each byte, since widths count bytes."""
    data = read(address, most)
    return data.partition(b"\0")[0].decode("latin-1") if data or not most else _BAD_POINTER


class _Arguments:
    """A va_list of a 32-bit target: each argument lies at the next multiple of its size."""

    def __init__(self, read: Read, address: int) -> None:
        self._read = read
        self._address = address

    def _next(self, size: int) -> bytes:
        self._address += -self._address % size
        data = self._read(self._address, size).ljust(size, b"\0")
        self._address += size
        return data

    def _integer(self, bits: int = 32, signed: bool = True) -> int:
        return int.from_bytes(self._next(max(bits, 32) // 8)[: bits // 8], "little", signed=signed)

    def convert(self, conversion: re.Match[str]) -> str:
        flags, width_text, precision_text, length, kind = conversion.groups()
        if kind == "%":
            return kind
        width = self._integer() if width_text == "*" else int(width_text or 0)
        if width < 0:
            flags += "-"
        precision = None
        if precision_text is not None:
            given = self._integer() if precision_text == "*" else int(precision_text or 0)
            precision = min(given, _MAX_TEXT_BYTES) if given >= 0 else None
        prefix, body, takes_zeros = self._value(flags, precision, length, kind)
        width = min(abs(width), _MAX_TEXT_BYTES)
        if "-" in flags:
            return (prefix + body).ljust(width)
        if "0" in flags and takes_zeros:
            return prefix + body.rjust(width - len(prefix), "0")
        return (prefix + body).rjust(width)

    def _value(self, flags: str, precision: int | None, length: str, kind: str) -> tuple[str, str, bool]:
        """Its sign and base, its digits or text, and whether zeros may pad it."""
        if kind == "c":
            return "", chr(self._integer(8, signed=False)), False
        if kind == "s":
            most = _MAX_TEXT_BYTES if precision is None else precision
            return "", _string_at(self._read, self._integer(signed=False), most), False
        if kind == "p":
            return "0x", f"{self._integer(signed=False):x}", True
        if kind in "diuoxX":
            number = self._integer(_INTEGER_BITS.get(length, 32), signed=kind in "di")
            return *_integer_text(number, flags, precision, kind), precision is None
        (value,) = struct.unpack("<d", self._next(8))
        sign = _sign(math.copysign(1, value) < 0, flags)
        if kind in "aA" and math.isfinite(value):
            text = _hex_float(abs(value), precision, "#" in flags)
            text = text.upper() if kind == "A" else text
            return sign + text[:2], text[2:], True
        style = {"a": "f", "A": "F"}.get(kind, kind)
        specification = f"{'#' if '#' in flags else ''}.{6 if precision is None else precision}{style}"
        return sign, format(abs(value), specification), math.isfinite(value)


def _sign(is_negative: bool, flags: str) -> str:
    return "-" if is_negative else next((flag for flag in "+ " if flag in flags), "")


def _integer_text(number: int, flags: str, precision: int | None, kind: str) -> tuple[str, str]:
    digits = format(abs(number), kind if kind in "oxX" else "d") if number or precision != 0 else ""
    digits = digits.rjust(precision or 0, "0")
    if kind in "di":
        return _sign(number < 0, flags), digits
    if "#" in flags and kind == "o" and not digits.startswith("0"):
        return "", f"0{digits}"
    return f"0{kind}" if "#" in flags and kind in "xX" and number else "", digits


def _hex_float(magnitude: float, precision: int | None, keeps_point: bool) -> str:
    mantissa, _, exponent = magnitude.hex().removeprefix("0x").partition("p")
    whole, _, fraction = mantissa.partition(".")
    fraction = fraction.rstrip("0")
    if precision is not None:
        scaled = round(float.fromhex(mantissa) * 16 ** min(precision, len(fraction)))
        digits = f"{scaled:0{min(precision, len(fraction)) + 1}x}"
        whole = digits[0]
        fraction = digits[1:].ljust(precision, "0")
    return f"0x{whole}{'.' if fraction or keeps_point else ''}{fraction}p{exponent}"
