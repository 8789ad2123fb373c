"""What a DMA record moves."""

from __future__ import annotations

from typing import Any

from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.layout import Row
from blobkit.formats.readers.npu4000 import memory_map
from blobkit.formats.readers.npu4000.records import DMA_CONVERSIONS, MAX_DMA_DIMENSIONS
from blobkit.formats.tasks.schedule import Pattern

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


def read_transfer(row: Row) -> dict[str, Any]:
    """The fields of a DmaTask that describe the transfer."""
    source, destination = _pattern(row, "src"), _pattern(row, "dst")
    if not source.width and not destination.width:
        return {"kind": "signal", "source": source, "destinations": ()}
    if source.address in memory_map.REGISTERS or destination.address in memory_map.REGISTERS:
        return {"kind": "register", "source": source, "destinations": ()}
    conversion = DMA_CONVERSIONS.get(row.conversion_cfg)
    unsupported = next((feature for field, feature in _FEATURES.items() if row[field]), None)
    read_bits, written_bits = map(dtype_bits, conversion) if conversion else (8, 8)
    if unsupported is None and source.size * written_bits != destination.size * read_bits:
        unsupported = "sides of different sizes"
    if unsupported:
        conversion = None
    elif row.conversion_cfg:
        unsupported = (
            "conversion from {} to {}".format(*conversion) if conversion else "an unknown conversion"
        )
    tiles = memory_map.tiles_of(destination.address)
    offset = memory_map.cmx_offset(destination.address)
    copies = [destination._replace(address=memory_map.cmx_address(tile, offset)) for tile in tiles]
    return {
        "source": source,
        "destinations": tuple(copies) or (destination,),
        "conversion": conversion,
        "unsupported": unsupported,
    }


def _pattern(row: Row, side: str) -> Pattern:
    width = row[f"{side}_width"]
    loops: list[tuple[int, int]] = []
    for dimension in range(1, min(row.num_dim + 1, MAX_DMA_DIMENSIONS)):
        count, stride = row[f"dim_size_{side}_{dimension}"] + 1, row[f"stride_{side}_{dimension}"]
        if stride == width and not loops:
            width *= count
        elif count > 1:
            loops.append((count, stride))
    return Pattern(row[side], width, tuple(reversed(loops)))
