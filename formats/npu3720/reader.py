"""From a loaded NPU3720 blob to its Schedule."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import Any

from blobkit._base.errors import DamagedError
from blobkit.formats.dpu import DpuWork
from blobkit.formats.elf import Elf
from blobkit.formats.layout import Record, Row
from blobkit.formats.loader import Image
from blobkit.formats.metadata import Metadata
from blobkit.formats.npu3720 import memory_map
from blobkit.formats.npu3720.dpu_reader import operation_of, read_work
from blobkit.formats.npu3720.dpu_records import INVARIANT, VARIANT
from blobkit.formats.npu3720.records import (
    ACT_INVOCATION,
    ACT_RANGE,
    BARRIER,
    DMA,
    DMA_TYPE_PLAIN,
    MAPPED_INFERENCE,
    NO_SUCCESSOR,
    PLAIN_DMA,
    RANGE_KINDS,
)
from blobkit.formats.parameters import ParameterBlock, read_parameter_block
from blobkit.formats.relocation import MULTICAST_BITS
from blobkit.formats.schedule import (
    ActTask,
    Barrier,
    Code,
    DmaTask,
    DpuTask,
    Pattern,
    Schedule,
    Segment,
    Site,
)

_LISTS = {
    "dma_0": DMA,
    "dma_1": DMA,
    "invariants": INVARIANT,
    "variants": VARIANT,
    "ranges": ACT_RANGE,
    "invocations": ACT_INVOCATION,
    "barriers": BARRIER,
}


def read_schedule(file: Elf, metadata: Metadata) -> Schedule:
    image = Image(file, memory_map.runtime_symbols(metadata.tiles))
    reader = _Reader(image)
    tiles = range(memory_map.TILES)
    cmx = [Segment(f"CMX {t}", memory_map.workspace(t), memory_map.WORKSPACE_BYTES, tile=t) for t in tiles]
    return Schedule(
        chip="3720",
        segments=tuple(sorted([*cmx, *image.segments], key=lambda segment: segment.address)),
        inputs=image.buffers["input"],
        outputs=image.buffers["output"],
        barriers=reader.barriers,
        tasks=(*reader.dma_tasks(0), *reader.dma_tasks(1), *reader.act_tasks(), *reader.dpu_tasks()),
        stacks={tile: memory_map.stack(tile) for tile in tiles},
        sites=reader.sites,
    )


class _Reader:
    def __init__(self, image: Image) -> None:
        self.image = image
        entry = image.entry()
        _, self.entry_index, data = image.stored_at(entry.address, "the entry symbol")
        self.inference = MAPPED_INFERENCE.at(data)
        self.lists = {name: self._list(name, layout) for name, layout in _LISTS.items()}
        self.barriers = tuple(map(self._barrier, (row for row, _ in self.lists["barriers"])))
        self.users: dict[int, list[int]] = {}  # of each physical id, in order
        for index, barrier in enumerate(self.barriers):
            self.users.setdefault(barrier.physical_id, []).append(index)
        self.resolved: dict[tuple[int, int], tuple[int, ...]] = {}

    def sites(self) -> Iterator[Site]:
        yield Site(self.entry_index, 0, MAPPED_INFERENCE)
        for entries in self.lists.values():
            yield from (site for _, site in entries)

    def _list(self, name: str, layout: Record) -> list[tuple[Row, Site]]:
        address, count = self.inference[f"{name}.address"], self.inference[f"{name}.count"]
        if not count:
            return []
        segment, section, data = self.image.stored_at(address, f"the list of {layout.name} records")
        start = address - segment.address
        entries = []
        for index, row in enumerate(layout.rows(data, count, start)):
            site = Site(section, start + index * layout.size, layout)
            if layout is DMA and row.type == DMA_TYPE_PLAIN:
                row, site = PLAIN_DMA.at(data, site.offset), site._replace(layout=PLAIN_DMA)
            entries.append((row, site))
        return entries

    def _barrier(self, row: Row) -> Barrier:
        successor = row.next_same_id
        if not NO_SUCCESSOR <= successor < len(self.lists["barriers"]):
            raise DamagedError(f"a barrier is followed by barrier {successor}, which does not exist")
        return Barrier(
            row.real_id,
            row.producer_count,
            row.consumer_count,
            None if successor == NO_SUCCESSOR else successor,
        )

    def _resolve(self, mask: int, start_after: int) -> tuple[int, ...]:
        """Masks hold physical ids. A task starts after the last user below `start_after` has taken each."""
        if (mask, start_after) not in self.resolved:
            indices = []
            for physical_id in (bit for bit in range(mask.bit_length()) if mask >> bit & 1):
                users = self.users.get(physical_id)
                if users is None:
                    raise DamagedError(f"a task uses physical barrier {physical_id}, which is never set up")
                indices.append(users[max(bisect_left(users, start_after) - 1, 0)])
            self.resolved[mask, start_after] = tuple(sorted(indices))
        return self.resolved[mask, start_after]

    def _common(self, index: int, row: Row, site: Site) -> dict[str, Any]:
        start_after = row.start_after
        return {
            "index": index,
            "site": site,
            "waits": self._resolve(row.wait_mask, start_after),
            "posts": self._resolve(row.post_mask, start_after),
            "armed_below": start_after,
        }

    def dma_tasks(self, port: int) -> Iterator[DmaTask]:
        for index, (row, site) in enumerate(self.lists[f"dma_{port}"]):
            source, destination = _pattern(row, "src", site), _pattern(row, "dst", site)
            # Profiling builds copy timer registers, which lie below CMX and hold nothing that a run needs.
            moves_data = source.size and not 0 < source.address < memory_map.CMX_BASE
            uneven = source.size != destination.size
            yield DmaTask(
                queue=f"DMA {port}",
                port=port,
                source=source,
                destinations=_copies(destination) if moves_data else (),
                unsupported="compression" if row.dec_en else "a partial last row" if uneven else None,
                **self._common(index, row, site),
            )

    def act_tasks(self) -> Iterator[ActTask]:
        ranges = self.lists["ranges"]
        for index, (row, site) in enumerate(self.lists["invocations"]):
            range_index = row.kernel_range_index
            if range_index >= len(ranges):
                raise DamagedError(f"invocation {index} uses range {range_index}, which does not exist")
            code, range_site = ranges[range_index]
            kind = RANGE_KINDS.get(code.type, f"type {code.type}")
            block = self._parameters(index, row.kernel_args) if kind == "kernel" else ParameterBlock(range(0))
            # Blobs with one DMA list relocate every invocation's tile to 0, wherever its tensors lie.
            tiles = (memory_map.tile_of(operand.address) for operand in (*block.outputs, *block.inputs))
            queue = row.invo_tile % memory_map.TILES
            yield ActTask(
                queue=f"ACT {queue}",
                kind=kind,
                tile=next((tile for tile in tiles if tile is not None), queue),
                code=Code(code.text_window_base, code.code_size, code.kernel_entry)
                if kind == "kernel"
                else None,
                range_index=range_index,
                range_site=range_site,
                parameters=block,
                **self._common(index, row, site),
            )

    def _parameters(self, index: int, address: int) -> ParameterBlock:
        segment, _, data = self.image.stored_at(address, f"the parameter block of invocation {index}")
        return read_parameter_block(data, segment.address, address, self.image.pointers)

    def dpu_tasks(self) -> Iterator[DpuTask]:
        variants: dict[int, list[Row]] = {}
        for row, _ in self.lists["variants"]:
            variants.setdefault(row.invariant_index, []).append(row)
        for index, (row, site) in enumerate(self.lists["invariants"]):
            if len(variants.get(index, ())) != row.variant_count or not row.variant_count:
                raise DamagedError(f"DPU task {index} lacks some of its {row.variant_count} variants")
            tile = variants[index][0].cluster
            yield DpuTask(
                queue=f"DPU {tile}",
                tile=tile,
                weight=row.variant_count,
                operation=operation_of(row),
                workloads=partial(_workloads, row, variants[index]),
                **self._common(index, row, site),
            )


def _workloads(invariant: Row, variants: list[Row]) -> tuple[DpuWork, ...]:
    return tuple(read_work(invariant, variant) for variant in variants)


def _pattern(row: Row, side: str, site: Site) -> Pattern:
    length, planes = row.length, row.num_planes + 1
    width, stride = (row[f"{side}_width"], row[f"{side}_stride"]) if site.layout is DMA else (0, 0)
    loops = [(planes, row[f"{side}_plane_stride"])] if planes > 1 else []
    if 0 < width < length and width != stride:
        return Pattern(row[side], width, (*loops, (-(-length // width), stride)))
    return Pattern(row[side], length, tuple(loops))


def _copies(destination: Pattern) -> tuple[Pattern, ...]:
    address = destination.address & ~MULTICAST_BITS
    if destination.address & MULTICAST_BITS != MULTICAST_BITS or memory_map.tile_of(address) is None:
        return (destination,)
    offset = (address - memory_map.CMX_BASE) % memory_map.TILE_BYTES
    starts = (memory_map.CMX_BASE + tile * memory_map.TILE_BYTES for tile in range(memory_map.TILES))
    return tuple(destination._replace(address=start + offset) for start in starts)
