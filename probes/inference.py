"""Which bytes of a blob track which property of its graph.

This reads the ELF container and nothing else. It uses none of blobkit's layouts of tasks, descriptors or
metadata, so it can check them, and it works where there are none.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blobkit._base.errors import InputError
from blobkit.formats.container import elf

if TYPE_CHECKING:
    from blobkit.blob import Blob

Property = int | float | str  # text is a category, such as a dtype
_Key = tuple[str, int]  # a section's name, and how many before it have that name

_ENCODINGS = {"u32": "<u4", "f32": "<f4", "u16": "<u2", "f16": "<f2", "u8": "u1"}
_CONTAINER = (elf.SHT_NULL, elf.SHT_STRTAB, elf.SHT_SYMTAB, elf.SHT_RELA)
_LEAST_POINTS = 4  # two define any line, and a third may fall on it by chance
_ADDRESS_BYTES = 4
_LARGEST_DIVISOR = 64


class Field(NamedTuple):
    section: str
    section_index: int  # in the first blob
    offset: int
    encoding: str  # "u32", "f32" and so on; "address" is the addend of a relocation
    tracks: str | None  # the property; None if it changes and nothing explains it
    formula: str


def infer_fields(family: Sequence[tuple[Blob, Mapping[str, Property]]]) -> list[Field]:
    """Every place at which the blobs differ. Each blob comes with its properties, the likeliest first."""
    if len(family) < 2 or any(properties.keys() != family[0][1].keys() for _, properties in family):
        raise InputError(
            "a family needs two blobs or more, all with the same properties", "Give such a list."
        )
    files = [blob._parsed.elf for blob, _ in family]
    contents = list(map(_contents, files))
    properties = {name: [own[name] for _, own in family] for name in family[0][1]}
    found: list[Field] = []
    for key, (index, _, addresses) in contents[0].items():
        if all(key in other for other in contents):
            size = min(len(other[key][1]) for other in contents)
            table = np.stack([np.frombuffer(other[key][1], np.uint8, size) for other in contents])
            steady = addresses.intersection(*(other[key][2] for other in contents))
            found += (Field(key[0], index, *one) for one in _fields(table, steady, properties))
    return found


def _contents(file: elf.Elf) -> dict[_Key, tuple[int, bytearray, set[int]]]:
    """Each section's index, its bytes with the addends of its relocations in place, and where those are."""
    seen = Counter[str]()
    by_index = {}
    keys = {}
    for section in file.sections:
        if section.type not in _CONTAINER and len(section.data):
            by_index[section.index] = (section.index, bytearray(section.data), set[int]())
            keys[section.index] = (section.name, seen[section.name])
            seen[section.name] += 1
    for table in (table for table in file.of_type(elf.SHT_RELA) if table.info in by_index):
        _, data, addresses = by_index[table.info]
        for offset, _, _, addend in elf.RELOCATION.tuples(table.data):
            if data[offset : offset + _ADDRESS_BYTES] == bytes(_ADDRESS_BYTES):
                low_word = addend % 256**_ADDRESS_BYTES
                data[offset : offset + _ADDRESS_BYTES] = low_word.to_bytes(_ADDRESS_BYTES, "little")
                addresses.add(offset)
    return {keys[index]: content for index, content in by_index.items()}


def _fields(
    table: np.typing.NDArray[np.uint8], addresses: set[int], properties: Mapping[str, Sequence[Property]]
) -> Iterator[tuple[int, str, str | None, str]]:
    """`table` has a row of bytes for each blob."""
    done = 0
    for changed in np.flatnonzero((table != table[0]).any(axis=0)).tolist():
        if changed < done:
            continue
        found: tuple[int, str, str | None, str] = (changed, "u8", None, "")
        for encoding, code in _ENCODINGS.items():
            size = np.dtype(code).itemsize
            start = changed - changed % size
            if start < done or start + size > table.shape[1]:
                continue
            fit = _explain(table[:, start : start + size].copy().view(code).ravel().tolist(), properties)
            is_address = start in addresses and size == _ADDRESS_BYTES
            if fit or is_address:
                tracks, formula = fit if fit else (None, "")
                found = (start, "address" if is_address else encoding, tracks, formula)
                break
        done = found[0] + (
            _ADDRESS_BYTES if found[1] == "address" else np.dtype(_ENCODINGS[found[1]]).itemsize
        )
        yield found


def _explain(values: Sequence[float], properties: Mapping[str, Sequence[Property]]) -> tuple[str, str] | None:
    """The property with the simplest formula."""
    if not np.isfinite(values).all():
        return None
    fits = []
    for name, column in properties.items():
        if isinstance(column[0], str):
            if codes := _codes(values, column):
                fits.append((3, name, codes))
        elif line := _line(values, [float(one) for one in column]):
            slope, offset = line
            complexity = [slope != 1, offset != 0].count(True)
            fits.append((complexity, name, _formula(name, slope, offset)))
    return min(fits, key=lambda fit: fit[0])[1:] if fits else None


def _codes(values: Sequence[float], categories: Sequence[Property]) -> str | None:
    """Each category must have a code of its own, and keep it while something else changes."""
    codes = dict(zip(categories, values, strict=True))
    is_steady = all(codes[category] == value for category, value in zip(categories, values, strict=True))
    is_tested = min(Counter(categories).values()) > 1 and isinstance(values[0], int)
    if is_steady and is_tested and len(set(codes.values())) == len(codes):
        return ", ".join(f"{category}: {code}" for category, code in codes.items())
    return None


def _line(values: Sequence[float], column: Sequence[float]) -> tuple[Fraction, Fraction] | None:
    points = dict(zip(map(Fraction, column), map(Fraction, values), strict=True))
    if len(points) < 2:
        return None
    (x0, y0), (x1, y1), *_ = points.items()
    slope = (y1 - y0) / (x1 - x0)
    offset = y0 - slope * x0
    fits = all(slope * Fraction(x) + offset == Fraction(y) for x, y in zip(column, values, strict=True))
    is_plain = (
        slope and slope.denominator <= _LARGEST_DIVISOR and (len(points) >= _LEAST_POINTS or not offset)
    )
    return (slope, offset) if fits and is_plain else None


def _formula(name: str, slope: Fraction, offset: Fraction) -> str:
    text = name
    if slope.numerator != 1:
        text = f"{slope.numerator} x {text}"
    if slope.denominator != 1:
        text += f" / {slope.denominator}"
    if offset:
        text += f" {'-' if offset < 0 else '+'} {abs(offset)}"
    return text
