"""A thin layer on construct: fixed-size records that also know their field offsets."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import construct as c

from blobkit._base.errors import DamagedError

Buffer = bytes | bytearray | memoryview


def align(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment if alignment > 1 else value


def c_string(raw: Buffer) -> str:
    return bytes(raw).partition(b"\0")[0].decode(errors="backslashreplace")


def span(raw: Buffer, offset: int, size: int, what: str) -> memoryview:
    """`size` bytes at `offset`, all of which must be there."""
    if offset < 0 or size < 0 or offset + size > len(raw):
        raise DamagedError(
            f"{what} ({size:,} bytes at {offset:#x}) lies outside the {len(raw):,} bytes present"
        )
    return memoryview(raw)[offset : offset + size]


def bits(size: int, **widths: int) -> Any:
    """A little-endian word of `size` bytes, cut into fields from its lowest bit up."""
    rest = 8 * size - sum(widths.values())
    fields = {**widths, "unused": rest} if rest else widths
    return _BitFields(c.BytesInteger(size, swapped=True), fields)


class _BitFields(c.Adapter):  # type: ignore[misc]
    def __init__(self, word: Any, widths: dict[str, int]) -> None:
        super().__init__(word)
        self.widths = widths

    def _decode(self, word: int, context: Any, path: str) -> Any:
        fields = c.Container()
        for name, width in self.widths.items():
            word, fields[name] = divmod(word, 1 << width)
        return fields

    def _encode(self, fields: Any, context: Any, path: str) -> int:
        word = 0
        for name, width in reversed(self.widths.items()):
            word = word << width | fields[name]
        return word


class Record:
    """One declaration that parses, builds, locates fields and gives bulk NumPy views."""

    def __init__(self, name: str, size: int, *fields: Any) -> None:
        self.name = name
        self.size = size
        self.struct = c.Struct(*fields)
        assert self.struct.sizeof() == size, f"{name} has {self.struct.sizeof()} bytes"

    @cached_property
    def _fields(self) -> dict[str, tuple[int, Any]]:
        found: dict[str, tuple[int, Any]] = {}

        def walk(struct: Any, prefix: str, offset: int) -> None:
            for field in struct.subcons:
                found[prefix + field.name] = offset, field.subcon
                if isinstance(field.subcon, c.Struct):
                    walk(field.subcon, f"{prefix}{field.name}.", offset)
                offset += field.sizeof()

        walk(self.struct, "", 0)
        return found

    def offset(self, field: str) -> int:
        """Where a field starts. Nested fields are named with dots."""
        return self._fields[field][0]

    def parse(self, raw: Buffer, offset: int = 0) -> Any:
        return self.struct.parse(span(raw, offset, self.size, self.name))

    def parse_table(self, raw: Buffer, count: int, offset: int = 0) -> list[Any]:
        table = span(raw, offset, count * self.size, f"the table of {count:,} {self.name} records")
        return [self.parse(table, index * self.size) for index in range(count)]

    def build(self, fields: Any) -> bytes:
        built: bytes = self.struct.build(fields)
        return built

    def make(self, **values: Any) -> bytes:
        """A new record: zeros, except for `values`."""
        raw = bytearray(self.size)
        self.update(raw, 0, **values)
        return bytes(raw)

    def update(self, raw: bytearray, offset: int, /, **values: Any) -> None:
        """Change fields of the record at `offset` in place, leaving its other bytes alone."""
        record = span(raw, offset, self.size, self.name)
        for name, value in values.items():
            start, field = self._fields[name]
            record[start : start + field.sizeof()] = field.build(value)

    @cached_property
    def dtype(self) -> Any:
        """The plain numeric fields as a NumPy structured type."""
        import numpy as np

        plain = {name: at for name, at in self._fields.items() if isinstance(at[1], c.FormatField)}
        codes = {"L": "I", "l": "i"}  # 4 bytes in `struct`, but not on every platform in NumPy
        formats = ["<" + codes.get(field.fmtstr[1], field.fmtstr[1]) for _, field in plain.values()]
        offsets = [offset for offset, _ in plain.values()]
        return np.dtype({"names": list(plain), "formats": formats, "offsets": offsets, "itemsize": self.size})

    def view(self, raw: Buffer, count: int | None = None, offset: int = 0) -> Any:
        """A long table as a NumPy array over the same bytes."""
        import numpy as np

        count = len(raw) // self.size if count is None else count
        table = span(raw, offset, count * self.size, f"the table of {count:,} {self.name} records")
        return np.frombuffer(table, self.dtype)
