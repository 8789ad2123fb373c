"""Accounting for every bit of a task record, so that nothing in it is passed over in silence."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property

from blobkit.formats.layout import Buffer, Field, Record, Row


class Account:
    """What the fields of one layout are taken for. A field that it does not name must be zero.

    `modelled`: the fields that the reader turns into meaning.
    `inert`: from the reason why they have no effect on values, with its source, to fields.
    `limited`: the only values that are understood, for a field that is otherwise a refusal or `modelled`.
    `features`: for the refusal's text, from what the fields turn on to the fields.

    Fields are given as in `Record.fields`, several in a string with spaces between.
    """

    def __init__(
        self,
        layout: Record,
        *,
        modelled: str,
        inert: Mapping[str, str],
        limited: Mapping[str, Collection[int]] | None = None,
        features: Mapping[str, str] | None = None,
    ) -> None:
        self.layout = layout
        self.modelled = frozenset(modelled.split())
        self.inert = _by_field(inert)
        self.limited = dict(limited or {})
        self.features = _by_field(features or {})

    @cached_property
    def _fields(self) -> dict[str, Field]:
        fields = {field.name: field for field in self.layout.fields}
        unknown = {*self.modelled, *self.inert, *self.limited, *self.features} - fields.keys()
        assert not unknown, f"a {self.layout.name} has no {sorted(unknown)}"
        twice = self.inert.keys() & {*self.modelled, *self.limited}
        assert not twice, f"{sorted(twice)} cannot also be inert"
        return fields

    @cached_property
    def _watched(self) -> dict[str, int]:
        """The bits of each field that can cause a refusal, in the record read as one number."""
        free = (self.modelled | self.inert.keys()) - self.limited.keys()
        return {name: _mask(field) for name, field in self._fields.items() if name not in free}

    @cached_property
    def _all_watched(self) -> int:
        return sum(self._watched.values())

    @cached_property
    def _understood(self) -> set[int]:
        """Patterns of the watched bits that have passed. A blob has few."""
        return set()

    def refusal(self, row: Row) -> str | None:
        """The first thing in the record that blobkit does not understand, worded to follow "uses"."""
        watched = int.from_bytes(self.layout.raw(row), "little") & self._all_watched
        if watched in self._understood:
            return None
        for name, mask in self._watched.items():
            lowest_bit = mask & -mask
            value = (watched & mask) // lowest_bit
            if value not in self.limited.get(name, (0,)):
                setting = f"{name} = {value:#x} in its {self.layout.name}"
                return f"{self.features[name]} ({setting})" if name in self.features else setting
        self._understood.add(watched)
        return None

    def refusals(self, table: Buffer) -> list[str | None]:
        """`refusal` of each record in a table."""
        size = self.layout.size
        mask = self._all_watched
        understood = self._understood
        return [
            None
            if int.from_bytes(table[at : at + size], "little") & mask in understood
            else self.refusal(self.layout.at(table, at))
            for at in range(0, len(table), size)
        ]


def _by_field(groups: Mapping[str, str]) -> dict[str, str]:
    return {name: text for text, names in groups.items() for name in names.split()}


def _mask(field: Field) -> int:
    ones = (1 << (field.width or 8 * field.size)) - 1
    return ones << (8 * field.offset + field.shift)
