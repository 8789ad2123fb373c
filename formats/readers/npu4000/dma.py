"""What DMA records move."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.layout import Row
from blobkit.formats.readers.npu4000 import memory_map
from blobkit.formats.readers.npu4000.accounts import DMA_ACCOUNT
from blobkit.formats.readers.npu4000.records import (
    DMA_CODEC,
    DMA_COMPRESS,
    DMA_CONVERSIONS,
    DMA_LIST_ABSOLUTE,
    MAX_DMA_DIMENSIONS,
)
from blobkit.formats.readers.tables import Table
from blobkit.formats.tasks.schedule import Compression, DmaTask, IndexList, Pattern

# Thousands of records have a few dozen shapes between them, and differ only in these.
_NOT_OF_THE_SHAPE = (
    "link source destination post_mask wait_mask post_mask_hi wait_mask_hi start_after clean_after"
)
_HALVES = 1  # as the codec's dtype; 0 is bytes
_FILL_BYTES = 4

Loops = tuple[tuple[int, int], ...]


class _Shape(NamedTuple):
    """A transfer, but for its addresses."""

    source_width: int
    source_loops: Loops
    width: int
    loops: Loops
    unsupported: str | None = None
    conversion: tuple[str, str] | None = None
    indices: IndexList | None = None
    compression: Compression | None = None
    fill: bytes | None = None


def read_transfers(table: Table, port: int, queue: str, first_index: int) -> list[DmaTask]:
    """The tasks of one list, still without their barriers."""
    shapes = table.decoded(_shape, ignoring=_NOT_OF_THE_SHAPE)
    refusals = DMA_ACCOUNT.refusals(table.data)
    records = zip(table.sites(), shapes, refusals, *table.columns("src dst"), strict=True)
    tasks = []
    for index, (site, shape, refusal, source, destination) in enumerate(records, first_index):
        task = DmaTask(
            index=index,
            queue=queue,
            waits=(),
            posts=(),
            site=site,
            port=port,
            source=Pattern(source, shape.source_width, shape.source_loops),
            destinations=(),
            unsupported=refusal or shape.unsupported,
        )
        if not (shape.source_width or shape.width or shape.compression):
            task.kind = "signal"
        elif source in memory_map.REGISTERS or destination in memory_map.REGISTERS:
            task.kind = "register"
            if destination in memory_map.REGISTERS and not memory_map.is_known_register(destination):
                task.unsupported = f"a write to the register at {destination:#x}"
        else:
            task.destinations = _destinations(destination, shape)
            task.conversion = shape.conversion
            task.indices = shape.indices
            task.compression = shape.compression
            task.fill = shape.fill
        tasks.append(task)
    return tasks


def size_restored_spills(tasks: Iterable[DmaTask]) -> None:
    """A task that restores a spilled tensor has no sizes. It gets the least that a task spilled there."""
    coded = [(task, task.compression) for task in tasks if task.compression]
    sizes: dict[int, int] = {}
    for task, compression in coded:
        if not compression.expands:
            address = task.destinations[0].address
            sizes[address] = min(task.source.size, sizes.get(address, task.source.size))
    for task, compression in coded:
        if compression.expands and compression.size_entry is not None:
            size = sizes.get(task.source.address, 0)
            task.source = Pattern(task.source.address, size)
            task.destinations = tuple([Pattern(pattern.address, size) for pattern in task.destinations])


def _destinations(address: int, shape: _Shape) -> tuple[Pattern, ...]:
    tiles = memory_map.tiles_of(address)
    if len(tiles) < 2:
        return (Pattern(address, shape.width, shape.loops),)
    offset = memory_map.cmx_offset(address)
    return tuple([Pattern(memory_map.cmx_address(tile, offset), shape.width, shape.loops) for tile in tiles])


def _shape(row: Row) -> _Shape:
    source = _pattern(row, "src")
    destination = _pattern(row, "dst")
    shape = _Shape(source.width, source.loops, destination.width, destination.loops)
    modes = ("memset_en", "acceleration_cfg", "conversion_cfg", "src_list_cfg", "dst_list_cfg")
    if len(chosen := [mode for mode in modes if row[mode]]) > 1:
        return shape._replace(unsupported=f"{' and '.join(chosen)} together")
    if row.acceleration_cfg:
        return _coded(row, shape)
    if row.rwf_en or row.rws_en:
        return shape._replace(unsupported="a width in memory, without compression")
    if row.memset_en:
        fill = row.acc_info.to_bytes(8, "little")[:_FILL_BYTES]
        return shape._replace(source_width=0, source_loops=(), fill=fill)
    if row.src_list_cfg or row.dst_list_cfg:
        return _listed(row, shape)
    conversion = DMA_CONVERSIONS.get(row.conversion_cfg)
    read_bits, written_bits = map(dtype_bits, conversion) if conversion else (8, 8)
    if source.size * written_bits != destination.size * read_bits or source.size * 8 % read_bits:
        return shape._replace(unsupported="sides of different sizes")
    return shape._replace(conversion=conversion)


def _listed(row: Row, shape: _Shape) -> _Shape:
    """The listed side's second dimension holds the list's length, and its third the list's address."""
    side, other = ("src", "dst") if row.src_list_cfg else ("dst", "src")
    indices = IndexList(
        address=row[f"dim_size_{side}_2"],
        length=row[f"dim_size_{side}_1"],
        is_absolute=row[f"{side}_list_cfg"] == DMA_LIST_ABSOLUTE,
        scatters=side == "dst",
    )
    width = row[f"{side}_width"]
    if indices.length * width != _pattern(row, other).size:
        return shape._replace(unsupported="an index list and sides of different sizes")
    if row[f"stride_{side}_1"] not in (0, width):
        return shape._replace(unsupported="an index list with a stride")
    if indices.scatters:
        return shape._replace(width=width, loops=(), indices=indices)
    return shape._replace(source_width=width, source_loops=(), indices=indices)


def _coded(row: Row, shape: _Shape) -> _Shape:
    codec = DMA_CODEC.at(row.acc_info.to_bytes(DMA_CODEC.size, "little"))
    expands = row.acceleration_cfg != DMA_COMPRESS
    if codec.sparse:
        return shape._replace(unsupported="compression of a sparse tensor")
    is_plain = codec.bitc_en and codec.dtype <= _HALVES and not (codec.reserved_1 or codec.reserved_2)
    if not is_plain or shape.source_loops or shape.loops or (row.rws_en if expands else row.rwf_en):
        return shape._replace(unsupported=f"compression with strides or options ({row.acc_info:#x})")
    size_entry = None
    if row.rws_en:
        size_entry = row.stride_dst_2
    elif row.rwf_en:
        size_entry = row.src_width
        shape = shape._replace(source_width=0)
    return shape._replace(compression=Compression(expands, True, codec.dtype == _HALVES, size_entry))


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
