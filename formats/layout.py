"""A thin layer on construct: fixed-size records that also know their field offsets."""

from __future__ import annotations

import re
import struct
from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import construct as c

from blobkit._base.errors import DamagedError, UnsupportedError

Buffer = bytes | bytearray | memoryview

_WORD_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_UNKNOWN_FIELD = re.compile(r"(^|[._])(reserved|unused|unk|rsvd)|(^|_)pad($|_[0-9a-f]+$|_runtime)")


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def align(value: int, alignment: int) -> int:
    return ceil_div(value, alignment) * alignment if alignment > 1 else value


def signed(value: int, bits: int) -> int:
    """An unsigned number of so many bits, read as two's complement."""
    is_negative = value >> (bits - 1)
    return value - (1 << bits) if is_negative else value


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
    """One record in place. Fields, bit fields included, are read on access: much quicker than parsing.

    Each Record makes a subclass with a property for each field.
    """

    __slots__ = ("_offset", "_raw")

    def __init__(self, raw: Buffer, offset: int) -> None:
        self._raw = raw
        self._offset = offset

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def _field_reader(start: int, field: Any) -> Callable[[Row], Any]:
    if isinstance(field, c.FormatField):
        unpack = struct.Struct(field.fmtstr).unpack_from
        return lambda row: unpack(row._raw, row._offset + start)[0]
    if isinstance(field, c.Array) and isinstance(field.subcon, c.FormatField):
        unpack = struct.Struct(f"<{field.count}{field.subcon.fmtstr[1]}").unpack_from
        return lambda row: unpack(row._raw, row._offset + start)
    size = field.sizeof()
    parse = bytes if isinstance(field, c.Bytes) else field.parse
    return lambda row: parse(row._raw[row._offset + start : row._offset + start + size])


def _bit_reader(start: int, size: int, shift: int, width: int) -> Callable[[Row], int]:
    unpack = struct.Struct("<" + _WORD_CODES[size]).unpack_from
    mask = (1 << width) - 1
    return lambda row: unpack(row._raw, row._offset + start)[0] >> shift & mask


class Field(NamedTuple):
    """One value of a record, for those who list them all."""

    name: str
    offset: int
    size: int  # of a bit field's whole word
    code: str  # as the struct module spells one element; "s" for bytes
    shift: int = 0
    width: int = 0  # in bits; 0 unless it is a bit field

    @property
    def is_unknown(self) -> bool:
        """Whether nothing public says what it holds."""
        return _UNKNOWN_FIELD.search(self.name) is not None

    def cut(self, words: Sequence[int]) -> Sequence[int]:
        """Its value in each of these words."""
        shift = self.shift
        mask = (1 << self.width) - 1
        return [word >> shift & mask for word in words] if mask else words

    def read(self, raw: Buffer, record: int = 0) -> Any:
        """A number, bytes, or a tuple of numbers."""
        values = struct.unpack_from(
            f"<{self.size // struct.calcsize('<' + self.code)}{self.code}", raw, record + self.offset
        )
        if self.width:
            return values[0] >> self.shift & ((1 << self.width) - 1)
        return values[0] if len(values) == 1 else values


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
    def fields(self) -> tuple[Field, ...]:
        """Every value in order. Together they cover each bit of the record once."""
        found = []
        for name, (start, field) in self._fields.items():
            size = field.sizeof()
            shift = 0
            if isinstance(field, _BitFields):
                for part, width in field.widths.items():
                    label = f"{name}.{part}" if part == "unused" else part
                    found.append(Field(label, start, size, _WORD_CODES[size], shift, width))
                    shift += width
            elif not isinstance(field, c.Struct):
                element = field.subcon if isinstance(field, c.Array) else field
                found.append(
                    Field(name, start, size, element.fmtstr[1] if isinstance(element, c.FormatField) else "s")
                )
        return tuple(found)

    @cached_property
    def _row(self) -> type[Row]:
        readers = {
            **{name: _bit_reader(*place) for name, place in self._bits.items()},
            **{name: _field_reader(*place) for name, place in self._fields.items()},
        }
        return type(
            "Row", (Row,), {"__slots__": (), **{name: property(read) for name, read in readers.items()}}
        )

    def at(self, raw: Buffer, offset: int = 0) -> Row:
        if not 0 <= offset <= len(raw) - self.size:
            span(raw, offset, self.size, f"a {self.name}")
        return self._row(raw, offset)

    def raw(self, row: Row) -> Buffer:
        """The bytes of one of this layout's rows."""
        return row._raw[row._offset : row._offset + self.size]

    def rows(self, raw: Buffer, count: int | None = None, offset: int = 0) -> list[Row]:
        count = len(raw) // self.size if count is None else count
        span(raw, offset, count * self.size, f"the table of {count:,} {self.name} records")
        return list(map(self._row, repeat(raw), range(offset, offset + count * self.size, self.size)))

    @cached_property
    def _integers(self) -> struct.Struct:
        return struct.Struct("<" + "".join(field.fmtstr[1] for _, field in self._fields.values()))

    @cached_property
    def _named_tuple(self) -> Any:
        return namedtuple("Values", self._fields)

    @cached_property
    def _fields_by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    def values(self, raw: Buffer, offset: int) -> Any:
        """A record of plain integers as a named tuple. Quicker than a row, if most fields are wanted."""
        if not 0 <= offset <= len(raw) - self.size:
            span(raw, offset, self.size, f"a {self.name}")
        return self._named_tuple._make(self._integers.unpack_from(raw, offset))

    def tuples(self, raw: Buffer) -> Iterator[tuple[int, ...]]:
        """Every record of a table of plain integers, as fast as Python reads them."""
        return self._integers.iter_unpack(raw[: len(raw) - len(raw) % self.size])

    def columns(self, table: Buffer, names: str) -> list[Sequence[int]]:
        """For each of the numeric fields in `names`, its value in every record. Much quicker than rows."""
        wanted = [self._fields_by_name[name] for name in names.split()]
        words = {field.offset: field for field in sorted(wanted, key=lambda field: field.offset)}
        codes = "<"
        position = 0
        for start, word in words.items():
            codes += f"{start - position}x{word.code}"
            position = start + word.size
        records = struct.iter_unpack(f"{codes}{self.size - position}x", table)
        columns = zip(*records, strict=True) if len(table) else repeat(())
        values = dict(zip(words, columns, strict=False))
        return [field.cut(values[field.offset]) for field in wanted]

    def without(self, table: Buffer, names: str) -> Iterator[tuple[bytes, ...]]:
        """The bytes of each record, less those of the fields in `names`."""
        codes = "<"
        position = 0
        for start, size in sorted((self.offset(n), self._fields[n][1].sizeof()) for n in names.split()):
            if start > position:
                codes += f"{start - position}s"
            codes += f"{size}x"
            position = start + size
        return struct.iter_unpack(f"{codes}{self.size - position}s", table)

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
                mask = ((1 << width) - 1) << shift
                built = (word & ~mask | value << shift).to_bytes(size, "little")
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
