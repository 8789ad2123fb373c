"""From a loaded NPU3720 blob to its Schedule."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, partial
from itertools import count, repeat
from typing import Any

from blobkit._base.errors import DamagedError
from blobkit.formats.container.elf import Elf
from blobkit.formats.container.loader import Image
from blobkit.formats.container.metadata import Metadata
from blobkit.formats.container.relocation import MULTICAST_BITS
from blobkit.formats.container.segments import Segment
from blobkit.formats.kernels.parameters import ParameterBlock, read_parameter_block
from blobkit.formats.layout import Record, Row, ceil_div, span
from blobkit.formats.readers.npu3720 import memory_map
from blobkit.formats.readers.npu3720.accounts import (
    BARRIER_ACCOUNT,
    DMA_ACCOUNTS,
    INVOCATION_ACCOUNT,
    RANGE_ACCOUNT,
)
from blobkit.formats.readers.npu3720.dpu_reader import OUTPUT_BITS, operation_of, read_work
from blobkit.formats.readers.npu3720.dpu_records import INVARIANT, VARIANT
from blobkit.formats.readers.npu3720.records import (
    ACT_INVOCATION,
    ACT_RANGE,
    BARRIER,
    DMA,
    DMA_TYPE_PLAIN,
    MAPPED_INFERENCE,
    PLAIN_DMA,
    RANGE_KINDS,
)
from blobkit.formats.readers.tables import Table, read_barriers
from blobkit.formats.tasks.dpu import DpuWork
from blobkit.formats.tasks.schedule import (
    ActTask,
    Code,
    Compression,
    DmaTask,
    DpuTask,
    Pattern,
    Schedule,
    Site,
)

DPU_OUTPUT_BITS = OUTPUT_BITS

_LISTS = {
    "dma_0": DMA,
    "dma_1": DMA,
    "invariants": INVARIANT,
    "variants": VARIANT,
    "ranges": ACT_RANGE,
    "invocations": ACT_INVOCATION,
    "barriers": BARRIER,
}
_DECOMPRESSION = Compression(expands=True, is_aligned=False)
_TILE_STARTS = [memory_map.CMX_BASE + tile * memory_map.TILE_BYTES for tile in range(memory_map.TILES)]


def read_schedule(file: Elf, metadata: Metadata, chip: str) -> Schedule:
    image = Image(file, memory_map.runtime_symbols(metadata.tiles))
    reader = _Reader(image)
    tiles = range(memory_map.TILES)
    cmx = [Segment(f"CMX {t}", memory_map.workspace(t), memory_map.WORKSPACE_BYTES, tile=t) for t in tiles]
    return Schedule(
        chip=chip,
        segments=tuple(sorted([*cmx, *image.segments], key=lambda segment: segment.address)),
        inputs=image.buffers["input"],
        outputs=image.buffers["output"],
        barriers=reader.barriers,
        tasks=(*reader.dma_tasks(0), *reader.dma_tasks(1), *reader.act_tasks(), *reader.dpu_tasks()),
        stacks={tile: memory_map.stack(tile) for tile in tiles},
        sites=reader.sites,
        unsupported=next(filter(None, BARRIER_ACCOUNT.refusals(reader.lists["barriers"].data)), None),
    )


def _sites(table: Table) -> list[Site]:
    """A DMA list mixes two layouts."""
    layouts = [table.layout] * table.length
    if table.layout is DMA:
        layouts = [PLAIN_DMA if kind == DMA_TYPE_PLAIN else DMA for kind in table.columns("type")[0]]
    return list(map(Site, repeat(table.section), count(table.offset, table.layout.size), layouts))


class _Reader:
    def __init__(self, image: Image) -> None:
        self.image = image
        entry = image.entry()
        _, self.entry_index, data = image.stored_at(entry.address, "the entry symbol")
        self.inference = MAPPED_INFERENCE.at(data)
        self.lists = {name: self._list(name, layout) for name, layout in _LISTS.items()}
        self.barriers = read_barriers(self.lists["barriers"])
        self.users: dict[int, list[int]] = {}  # of each physical id, in order
        for index, barrier in enumerate(self.barriers):
            self.users.setdefault(barrier.physical_id, []).append(index)
        self._resolve = cache(self._barriers_in)

    def sites(self) -> Iterator[Site]:
        yield Site(self.entry_index, 0, MAPPED_INFERENCE)
        for records in self.lists.values():
            yield from _sites(records)

    def _list(self, name: str, layout: Record) -> Table:
        address = self.inference[f"{name}.address"]
        length = self.inference[f"{name}.count"]
        return Table.at(self.image, layout, address, length) if length else Table(layout)

    def _barriers_in(self, mask: int, start_after: int) -> tuple[int, ...]:
        """Masks hold physical ids. A task starts after the last user below `start_after` has taken each."""
        indices = []
        while mask:
            physical_id = mask.bit_length() - 1
            mask ^= 1 << physical_id
            users = self.users.get(physical_id)
            if users is None:
                raise DamagedError(f"a task uses physical barrier {physical_id}, which is never set up")
            earlier = bisect_left(users, start_after)
            indices.append(users[max(earlier - 1, 0)])
        return tuple(sorted(indices))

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
        """Most tasks of a blob are these, so they are read by columns."""
        records = self.lists[f"dma_{port}"]
        queue = f"DMA {port}"
        plain, strided = (layout.columns(records.data, "wait_mask post_mask") for layout in (PLAIN_DMA, DMA))
        start_afters, compressed, lengths, more_planes = records.columns(
            "start_after dec_en length num_planes"
        )
        refusals = DMA_ACCOUNTS[DMA].refusals(records.data)
        sides = zip(_sites(records), _patterns(records, "src"), _patterns(records, "dst"), strict=True)
        for index, (site, source, destination) in enumerate(sides):
            wait_masks, post_masks = strided if site.layout is DMA else plain
            start_after = start_afters[index]
            size = source.size
            refusal = refusals[index]
            if site.layout is PLAIN_DMA:
                refusal = DMA_ACCOUNTS[PLAIN_DMA].refusal(PLAIN_DMA.at(records.data, index * DMA.size))
            if not size == destination.size == lengths[index] * (more_planes[index] + 1):
                refusal = "a partial last row"
            compression = _DECOMPRESSION if compressed[index] and not refusal else None
            if compression:
                destination = Pattern(destination.address, self._expanded_size(source))
            # Profiling builds copy timer registers, which lie below CMX and hold nothing that a run needs.
            moves_data = size and not 0 < source.address < memory_map.CMX_BASE
            yield DmaTask(
                index=index,
                queue=queue,
                waits=self._resolve(wait_masks[index], start_after),
                posts=self._resolve(post_masks[index], start_after),
                site=site,
                armed_below=start_after,
                port=port,
                source=source,
                destinations=_copies(destination) if moves_data else (),
                compression=compression,
                unsupported=refusal,
            )

    def _expanded_size(self, source: Pattern) -> int:
        """The record has only the stream's length."""
        from blobkit.formats.tasks.compression import expanded_size

        segment, _, data = self.image.stored_at(source.address, "a compressed stream")
        stream = span(data, source.address - segment.address, source.size, "a compressed stream")
        return expanded_size(stream, _DECOMPRESSION)

    def act_tasks(self) -> Iterator[ActTask]:
        ranges, invocations = (
            list(zip(self.lists[name].rows(), _sites(self.lists[name]), strict=True))
            for name in ("ranges", "invocations")
        )
        for index, (row, site) in enumerate(invocations):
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
                unsupported=INVOCATION_ACCOUNT.refusal(row) or RANGE_ACCOUNT.refusal(code),
                **self._common(index, row, site),
            )

    def _parameters(self, index: int, address: int) -> ParameterBlock:
        segment, _, data = self.image.stored_at(address, f"the parameter block of invocation {index}")
        return read_parameter_block(data, segment.address, address, self.image.pointers)

    def dpu_tasks(self) -> Iterator[DpuTask]:
        variants: dict[int, list[Row]] = {}
        for row in self.lists["variants"].rows():
            variants.setdefault(row.invariant_index, []).append(row)
        invariants = self.lists["invariants"]
        for index, (row, site) in enumerate(zip(invariants.rows(), _sites(invariants), strict=True)):
            own = variants.get(index)
            if own is None or len(own) != row.variant_count:
                raise DamagedError(f"DPU task {index} lacks some of its {row.variant_count} variants")
            tile = own[0].cluster
            yield DpuTask(
                queue=f"DPU {tile}",
                tile=tile,
                weight=len(own),
                operation=operation_of(row),
                workloads=partial(_workloads, row, own),
                **self._common(index, row, site),
            )


def _workloads(invariant: Row, variants: list[Row]) -> tuple[DpuWork, ...]:
    return tuple(read_work(invariant, variant) for variant in variants)


def _patterns(records: Table, side: str) -> Iterator[Pattern]:
    names = f"type length num_planes {side} {side}_width {side}_stride {side}_plane_stride"
    return map(_pattern, *records.columns(names))


def _pattern(
    kind: int, length: int, more_planes: int, address: int, width: int, stride: int, plane_stride: int
) -> Pattern:
    loops = ((more_planes + 1, plane_stride),) if more_planes else ()
    if kind != DMA_TYPE_PLAIN and 0 < width < length and width != stride:
        return Pattern(address, width, (*loops, (ceil_div(length, width), stride)))
    return Pattern(address, length, loops)


def _copies(destination: Pattern) -> tuple[Pattern, ...]:
    address = destination.address & ~MULTICAST_BITS
    if destination.address & MULTICAST_BITS != MULTICAST_BITS or memory_map.tile_of(address) is None:
        return (destination,)
    offset = (address - memory_map.CMX_BASE) % memory_map.TILE_BYTES
    return tuple([Pattern(start + offset, destination.width, destination.loops) for start in _TILE_STARTS])
