"""Which bytes of a blob track size, shape, dtype, stride, address or attribute?

It compiles families of graphs that differ in one thing, and fits each changing field to their properties.
blobkit's own layouts are withheld from the fit, and only name the fields afterwards.
--family chooses among rank, shape, size, dtype and attribute. --op and --attribute say which attribute.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import construct as c

from blobkit._base.errors import InputError
from blobkit.blob import Blob
from blobkit.formats.byte_map import content_of, iter_records
from blobkit.formats.dtypes import dtype_bits
from blobkit.graph import Graph, input, op
from blobkit.probes.discovery import Findings, Lab
from blobkit.probes.inference import Field, Property, infer_fields
from blobkit.probes.operations import OPERATIONS
from blobkit.probes.tables import Table

Member = tuple[Graph, dict[str, str], dict[str, Property]]

_BASE = (2, 3, 5, 7)
_ATTRIBUTE_VALUES = (0.5, 1.25, 3.0, 7.5, 20.0)


def _member(name: str, dtype: str, shape: Sequence[int], /, **more: Property) -> Member:
    count = math.prod(shape)
    bits = dtype_bits(dtype)
    properties = {**more, "elements": count, "bytes": count * bits // 8}
    return OPERATIONS[name].graph(dtype, shape), OPERATIONS[name].config(dtype), properties


def _rank() -> Iterator[Member]:
    """Element-wise operations are all reshaped to four axes. ScatterNDUpdate keeps its own."""
    for shape in ((420,), (60, 7), (12, 5, 7), (4, 3, 5, 7), (2, *_BASE)):
        data = input("x", shape=shape, dtype="f16")
        update = input("u", shape=(1,), dtype="f16")
        inputs = [data, input("i", shape=(1, len(shape)), dtype="i32"), update]
        yield Graph(inputs, [op("ScatterNDUpdate", *inputs)]), {}, {"rank": len(shape)}


def _shape() -> Iterator[Member]:
    """SoftSign is never cut into chunks."""
    varied = [(*_BASE[:axis], n, *_BASE[axis + 1 :]) for axis in range(len(_BASE)) for n in (4, 9, 11)]
    for shape in (_BASE, *varied):
        dims = {f"dim {axis}": length for axis, length in enumerate(shape)}
        strides = {f"stride {axis}": math.prod(shape[axis + 1 :]) for axis in range(len(shape) - 2)}
        yield _member("SoftSign", "f16", shape, **dims, **strides)


def _size() -> Iterator[Member]:
    """Abs is cut into chunks, whose addresses then move."""
    for count in (2048, 4096, 6144, 10240, 14336):
        yield _member("Abs", "f16", (1, count))


def _dtype() -> Iterator[Member]:
    for dtype in ("f16", "f32", "i32"):
        for shape in (_BASE, (2, 3, 5, 11)):
            yield _member(
                "FloorMod",
                dtype,
                shape,
                dtype=dtype,
                **{"element bits": dtype_bits(dtype), "dim 3": shape[3]},
            )


def _attribute(name: str, attribute: str, values: Sequence[float]) -> Iterator[Member]:
    fixed = OPERATIONS[name].attributes if name in OPERATIONS else {}
    for value in values:
        x = input("x", shape=_BASE, dtype="f16")
        yield Graph([x], [op(name, x, **{**fixed, attribute: value})]), {}, {attribute: value}


def run(
    lab: Lab,
    *,
    family: tuple[str, ...] = (),
    op: str = "Elu",
    attribute: str = "alpha",
    value: tuple[str, ...] = (),
) -> Findings:
    families: dict[str, Callable[[], Iterator[Member]]] = {
        "rank": _rank,
        "shape": _shape,
        "size": _size,
        "dtype": _dtype,
        "attribute": lambda: _attribute(op, attribute, list(map(_number, value)) or _ATTRIBUTE_VALUES),
    }
    if unknown := set(family) - set(families):
        raise InputError(f"there is no family {min(unknown)!r}", f"Choose among {', '.join(families)}.")
    tables = []
    listed = []
    for name in family or families:
        members = lab.track(list(families[name]()), f"Compiling the {name} family")
        blobs = [(lab.compile(graph, config), properties) for graph, config, properties in members]
        names = _Names(blobs[0][0])
        found = [
            {"family": name, **field._asdict(), "name": names.of(field)} for field in infer_fields(blobs)
        ]
        tables.append(_table(name, len(blobs), found))
        listed += found
    explained = [one for one in listed if one["tracks"]]
    unnamed = sum(one["name"] == "unknown" for one in explained)
    answer = (
        f"{len(explained):,} fields follow a property exactly. blobkit has no name for {unnamed:,} of them."
    )
    return Findings(answer, tables, {"fields": listed})


def _number(text: str) -> float:
    try:
        return int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        raise InputError(f"the value {text!r} is not a number", "Give four or more numbers.") from None


def _table(family: str, count: int, found: Sequence[dict[str, Any]]) -> Table:
    """Fields that repeat, as in each task of a list, share a row."""
    alike: dict[tuple[str, ...], list[int]] = {}
    for one in (one for one in found if one["tracks"] or one["encoding"] == "address"):
        key = (one["section"], one["encoding"], one["formula"] or "moves", one["name"])
        alike.setdefault(key, []).append(one["offset"])
    rows = [[section, f"{at[0]:#x}", len(at), *rest] for (section, *rest), at in alike.items()]
    left = len(found) - sum(map(len, alike.values()))
    note = f"{left:,} more bytes change, and follow no property." if left else ""
    headings = ("Section", "First at", "Places", "Type", "Value", "blobkit's name")
    return Table(f"The {family} family, {count} blobs", headings, rows, note)


class _Names:
    def __init__(self, blob: Blob) -> None:
        self.file = blob._parsed
        self.records = list(iter_records(self.file))

    def of(self, field: Field) -> str:
        section = self.file.elf.sections[field.section_index]
        place = self.file.elf_offset + section.offset + field.offset
        start, layout = self.records[bisect_right(self.records, place, key=lambda record: record[0]) - 1]
        if place < start + layout.size:
            return f"{layout.name}: {_field_at(layout.struct, place - start)}"
        return "attributes, dims or strides" if content_of(section) == "parameters" else content_of(section)


def _field_at(layout: Any, offset: int) -> str:
    for field in layout.subcons:
        if offset < field.sizeof():
            inner = isinstance(field.subcon, c.Struct)
            return f"{field.name}.{_field_at(field.subcon, offset)}" if inner else str(field.name)
        offset -= field.sizeof()
    return "unknown"
