"""What DMA records move."""

from __future__ import annotations

from typing import NamedTuple

from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.layout import Row
from blobkit.formats.readers.npu4000 import memory_map
from blobkit.formats.readers.npu4000.records import DMA_CONVERSIONS, MAX_DMA_DIMENSIONS
from blobkit.formats.readers.tables import Table
from blobkit.formats.tasks.schedule import DmaTask, Pattern

_FEATURES = {
    "memset_en": "a memset",
    "acceleration_cfg": "compression",
    "src_list_cfg": "an index list",
    "dst_list_cfg": "an index list",
    "rwf_en": "a width known only at run time",
    "rws_en": "a width known only at run time",
    "dynamic_task_en": "a dynamic size",
    "tile4_cfg": "a tiled layout",
}
# Thousands of records have a few dozen shapes between them, and differ only in these.
_NOT_OF_THE_SHAPE = (
    "link source destination post_mask wait_mask post_mask_hi wait_mask_hi start_after clean_after"
)

Loops = tuple[tuple[int, int], ...]


class _Shape(NamedTuple):
    """A transfer, but for its addresses."""

    source_width: int
    source_loops: Loops
    width: int
    loops: Loops
    conversion: tuple[str, str] | None
    unsupported: str | None


def read_transfers(table: Table, port: int, queue: str, first_index: int) -> list[DmaTask]:
    """The tasks of one list, still without their barriers."""
    shapes = table.decoded(_shape, ignoring=_NOT_OF_THE_SHAPE)
    records = zip(table.sites(), shapes, *table.columns("src dst"), strict=True)
    tasks = []
    for index, (site, shape, source, destination) in enumerate(records, first_index):
        task = DmaTask(
            index=index,
            queue=queue,
            waits=(),
            posts=(),
            site=site,
            port=port,
            source=Pattern(source, shape.source_width, shape.source_loops),
            destinations=(),
        )
        if not shape.source_width and not shape.width:
            task.kind = "signal"
        elif source in memory_map.REGISTERS or destination in memory_map.REGISTERS:
            task.kind = "register"
        else:
            task.destinations = _destinations(destination, shape)
            task.conversion = shape.conversion
            task.unsupported = shape.unsupported
        tasks.append(task)
    return tasks


def _destinations(address: int, shape: _Shape) -> tuple[Pattern, ...]:
    tiles = memory_map.tiles_of(address)
    if len(tiles) < 2:
        return (Pattern(address, shape.width, shape.loops),)
    offset = memory_map.cmx_offset(address)
    return tuple([Pattern(memory_map.cmx_address(tile, offset), shape.width, shape.loops) for tile in tiles])


def _shape(row: Row) -> _Shape:
    source = _pattern(row, "src")
    destination = _pattern(row, "dst")
    conversion = DMA_CONVERSIONS.get(row.conversion_cfg)
    unsupported = next((feature for field, feature in _FEATURES.items() if row[field]), None)
    read_bits, written_bits = map(dtype_bits, conversion) if conversion else (8, 8)
    if unsupported is None and source.size * written_bits != destination.size * read_bits:
        unsupported = "sides of different sizes"
    if unsupported:
        conversion = None
    elif conversion:
        unsupported = "conversion from {} to {}".format(*conversion)
    elif row.conversion_cfg:
        unsupported = "an unknown conversion"
    return _Shape(source.width, source.loops, destination.width, destination.loops, conversion, unsupported)


def _pattern(row: Row, side: str) -> Pattern:
    """One side, as if it began at address 0."""
    width = row[f"{side}_width"]
    loops: list[tuple[int, int]] = []
    for dimension in range(1, min(row.num_dim + 1, MAX_DMA_DIMENSIONS)):
        count = row[f"dim_size_{side}_{dimension}"] + 1
        stride = row[f"stride_{side}_{dimension}"]
        if stride == width and not loops:
            width *= count
        elif count > 1:
            loops.append((count, stride))
    return Pattern(0, width, tuple(reversed(loops)))
