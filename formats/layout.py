"""A thin layer on construct: fixed-size records that also know their field offsets."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import construct as c

from blobkit._base.errors import DamagedError, UnsupportedError

Buffer = bytes | bytearray | memoryview


def align(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment if alignment > 1 else value


def c_string(raw: Buffer) -> str:
    return bytes(raw).partition(b"\0")[0].decode(errors="backslashreplace")


def fixed_string(text: str, size: int) -> bytes:
    """`text` as a NUL-terminated field of `size` bytes."""
    raw = text.encode(errors="backslashreplace")
    if len(raw) >= size or b"\0" in raw:
        raise UnsupportedError(
            f"the name {text[:40]!r} cannot be stored", f"Use at most {size - 1} bytes, none of them NUL."
        )
    return raw.ljust(size, b"\0")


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


class Row:
    """One record in place. Fields, bit fields included, are read on access: much quicker than parsing."""

    __slots__ = ("_offset", "_raw", "_readers")

    def __init__(self, readers: dict[str, Callable[[Buffer, int], Any]], raw: Buffer, offset: int) -> None:
        self._readers, self._raw, self._offset = readers, raw, offset

    def __getattr__(self, name: str) -> Any:
        if name not in self._readers:
            raise AttributeError(name)
        return self._readers[name](self._raw, self._offset)

    def __getitem__(self, name: str) -> Any:
        return self._readers[name](self._raw, self._offset)


def _field_reader(start: int, field: Any) -> Callable[[Buffer, int], Any]:
    end = start + field.sizeof()
    if isinstance(field, c.FormatField):
        unpack = struct.Struct(field.fmtstr).unpack_from
        return lambda raw, at: unpack(raw, at + start)[0]
    if isinstance(field, c.Array) and isinstance(field.subcon, c.FormatField):
        unpack = struct.Struct(f"<{field.count}{field.subcon.fmtstr[1]}").unpack_from
        return lambda raw, at: unpack(raw, at + start)
    if isinstance(field, c.Bytes):
        return lambda raw, at: bytes(raw[at + start : at + end])
    return lambda raw, at: field.parse(raw[at + start : at + end])


def _bit_reader(start: int, size: int, shift: int, width: int) -> Callable[[Buffer, int], int]:
    mask = (1 << width) - 1
    return lambda raw, at: int.from_bytes(raw[at + start : at + start + size], "little") >> shift & mask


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

        def walk(parent: Any, prefix: str, offset: int) -> None:
            for field in parent.subcons:
                found[prefix + field.name] = offset, field.subcon
                if isinstance(field.subcon, c.Struct):
                    walk(field.subcon, f"{prefix}{field.name}.", offset)
                offset += field.sizeof()

        walk(self.struct, "", 0)
        return found

    @cached_property
    def _bits(self) -> dict[str, tuple[int, int, int, int]]:
        """Each bit field's word (offset and size), and its shift and width there."""
        found = {}
        for start, field in self._fields.values():
            shift = 0
            for name, width in field.widths.items() if isinstance(field, _BitFields) else ():
                found[name] = start, field.sizeof(), shift, width
                shift += width
        return found

    @cached_property
    def _readers(self) -> dict[str, Callable[[Buffer, int], Any]]:
        return {
            **{name: _bit_reader(*place) for name, place in self._bits.items()},
            **{name: _field_reader(*place) for name, place in self._fields.items()},
        }

    def at(self, raw: Buffer, offset: int = 0) -> Row:
        span(raw, offset, self.size, f"a {self.name}")
        return Row(self._readers, raw, offset)

    def rows(self, raw: Buffer, count: int | None = None, offset: int = 0) -> list[Row]:
        count = len(raw) // self.size if count is None else count
        span(raw, offset, count * self.size, f"the table of {count:,} {self.name} records")
        return [Row(self._readers, raw, offset + index * self.size) for index in range(count)]

    def tuples(self, raw: Buffer) -> Iterator[tuple[int, ...]]:
        """Every record of a table of plain integers, as fast as Python reads them."""
        codes = "".join(field.fmtstr[1] for _, field in self._fields.values())
        return struct.iter_unpack("<" + codes, raw[: len(raw) - len(raw) % self.size])

    def offset(self, field: str) -> int:
        """Where a field starts. Nested fields are named with dots."""
        return self._fields[field][0]

    def parse(self, raw: Buffer, offset: int = 0) -> Any:
        return self.struct.parse(span(raw, offset, self.size, self.name))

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
            if name in self._fields:
                start, field = self._fields[name]
                built = (
                    struct.pack(field.fmtstr, value) if type(field) is c.FormatField else field.build(value)
                )
            else:
                start, size, shift, width = self._bits[name]
                assert 0 <= value < 1 << width, f"{name} cannot hold {value}"
                word = int.from_bytes(record[start : start + size], "little")
                built = (word & ~((1 << width) - 1 << shift) | value << shift).to_bytes(size, "little")
            record[start : start + len(built)] = built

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
