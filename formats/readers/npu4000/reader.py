"""From a loaded NPU4000 or NPU5010 blob to its Schedule."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from blobkit._base.errors import DamagedError
from blobkit.formats.chips import CHIPS
from blobkit.formats.container.elf import Elf
from blobkit.formats.container.loader import Image
from blobkit.formats.container.metadata import Metadata
from blobkit.formats.container.segments import Segment
from blobkit.formats.kernels.parameters import ParameterBlock, read_parameter_block
from blobkit.formats.layout import Row
from blobkit.formats.readers.npu4000 import memory_map
from blobkit.formats.readers.npu4000.barriers import Pending, resolve_barriers
from blobkit.formats.readers.npu4000.dispatch import Dispatch
from blobkit.formats.readers.npu4000.dma import read_transfer
from blobkit.formats.readers.npu4000.dpu_reader import operation_of, read_work
from blobkit.formats.readers.npu4000.dpu_records import INVARIANT, VARIANT
from blobkit.formats.readers.npu4000.lists import Lists
from blobkit.formats.readers.npu4000.records import (
    ACT_INVOCATION,
    ACT_RANGE,
    DMA,
    NO_SUCCESSOR,
    RANGE_KINDS,
    WORK_DMA,
    WORK_DPU,
    WORK_SHAVE,
)
from blobkit.formats.readers.tables import Table
from blobkit.formats.tasks.dpu import DpuWork
from blobkit.formats.tasks.schedule import ActTask, Barrier, Code, DmaTask, DpuTask, Schedule, Task

_DMA_LISTS = ("DDR", "CMX")  # what a port's first and second list read from
_JOB_SHIFT = 5  # a variant names the next by its offset in CMX, in units of 32 bytes
_MAX_FAULTS = 20


def read_schedule(file: Elf, metadata: Metadata, chip: str) -> Schedule:
    if not 0 < metadata.tiles <= memory_map.MAX_TILES:
        raise DamagedError(f"its metadata asks for {metadata.tiles} tiles")
    image = Image(file)
    reader = _Reader(image)
    dma = list(reader.dma_tasks())  # first: they say where the other records go
    act, dpu = list(reader.act_tasks()), list(reader.dpu_tasks())
    stalls = resolve_barriers(reader.barriers, [*dma, *act, *dpu])
    stacks, workspace = _tile_layout(reader.lists, metadata.tiles, CHIPS[chip].cmx_bytes)
    cmx = [
        Segment(f"CMX {tile}", memory_map.cmx_address(tile, workspace.start), len(workspace), tile=tile)
        for tile in stacks
    ]
    return Schedule(
        chip=chip,
        segments=tuple(sorted([*cmx, *image.segments], key=lambda segment: segment.address)),
        inputs=image.buffers["input"],
        outputs=image.buffers["output"],
        barriers=reader.barriers,
        tasks=(*(pending.task for pending in dma), *_numbered(act), *_numbered(dpu)),
        stacks=stacks,
        sites=reader.lists.sites,
        faults=tuple([*reader.dispatch.faults, *stalls][:_MAX_FAULTS]),
    )


def _tile_layout(lists: Lists, tiles: int, size: int) -> tuple[dict[int, range], range]:
    """The first SHAVE's stack on each tile, and the offsets in a tile that records and tensors share."""
    for config in lists.runtime.rows()[:1]:
        tops = [memory_map.cmx_offset(top) for top in config.stack_frames[: memory_map.SHAVES_PER_TILE]]
        if 0 < config.stack_size <= min(tops) and max(tops) <= memory_map.RECORDS_OFFSET:
            ends = {tile: memory_map.cmx_address(tile, tops[0]) for tile in range(tiles)}
            stacks = {tile: range(end - config.stack_size, end) for tile, end in ends.items()}
            return stacks, range(max(tops), size)
    stacks = {tile: memory_map.default_stack(tile) for tile in range(tiles)}
    return stacks, range(memory_map.RECORDS_OFFSET, size)


def _numbered(tasks: Sequence[Pending]) -> list[Task]:
    """The tasks of all tiles as one list, in the order of their barriers, with each queue still in order."""
    reached: dict[str, tuple[int, int]] = {}
    keys = {}
    for task in (pending.task for pending in tasks):
        place = max(task.waits, default=-1), min(task.posts, default=-1)
        keys[task] = reached[task.queue] = max(place, reached.get(task.queue, place))
    ordered = sorted(keys, key=keys.__getitem__)
    for index, task in enumerate(ordered):
        task.index = index
    return ordered


def _masks(row: Row) -> tuple[int, int]:
    return row.wait_mask | row.wait_mask_hi << 64, row.post_mask | row.post_mask_hi << 64


class _Reader:
    def __init__(self, image: Image) -> None:
        self.image = image
        self.lists = Lists(image)
        self.dispatch = Dispatch(self.lists)
        self.barriers = tuple(map(self._barrier, self.lists.barriers.rows()))

    def _barrier(self, row: Row) -> Barrier:
        successor = row.next_same_id
        if not NO_SUCCESSOR <= successor < self.lists.barriers.length:
            raise DamagedError(f"a barrier is followed by barrier {successor}, which does not exist")
        successor = None if successor == NO_SUCCESSOR else successor
        return Barrier(row.real_id, row.producer_count, row.consumer_count, successor)

    def dma_tasks(self) -> Iterator[Pending]:
        counts: dict[int, int] = {}
        for (port, number), table in self.lists.of(DMA).items():
            queue = f"DMA {port} from {_DMA_LISTS[number] if number < len(_DMA_LISTS) else number}"
            rows, first, tasks = table.rows(), counts.get(port, 0), []
            for index, row in enumerate(rows):
                task = DmaTask(
                    index=first + index,
                    queue=queue,
                    waits=(),
                    posts=(),
                    site=table.site(index),
                    port=port,
                    **read_transfer(row),
                )
                self.dispatch.observe(task, row.dst)
                tasks.append(Pending(task, *(_masks(row) if row.barrier_en else (0, 0))))
            counts[port] = first + len(rows)
            addresses = list(map(table.address_of, range(len(rows))))
            # Records that a kernel rewrites run from a copy in CMX, and the list goes on behind them.
            links = [
                address + DMA.size if memory_map.tiles_of(row.link_address) else row.link_address
                for address, row in zip(addresses, rows, strict=True)
            ]
            self.dispatch.release((WORK_DMA, port), tasks, addresses, links)
            yield from tasks

    def act_tasks(self) -> Iterator[Pending]:
        tiles = self.lists.of(ACT_INVOCATION)
        has_own_lists = any(shave for _, shave in tiles)
        for (tile, shave), table in tiles.items():
            ranges = self.lists.of(ACT_RANGE).get((tile, shave), Table(ACT_RANGE))
            rows, codes, places = table.rows(), ranges.rows(), self.dispatch.cmx_addresses(ranges)
            queue = f"ACT {tile}.{shave}" if has_own_lists else f"ACT {tile}"
            tasks = []
            for index, row in enumerate(rows):
                number = row.kernel_range_index
                if number >= len(codes):
                    raise DamagedError(f"an invocation uses range {number} of {queue}, which does not exist")
                if memory_map.cmx_offset(row.range) != memory_map.cmx_offset(places[number]):
                    self.dispatch.faults.append(
                        f"no DMA task puts range {number} of {queue} at {row.range:#x}"
                    )
                kind, code, block = self._call(row, codes[number])
                task = ActTask(
                    index=index,
                    queue=queue,
                    waits=(),
                    posts=(),
                    site=table.site(index),
                    kind=kind,
                    tile=tile,
                    code=code if kind == "kernel" else None,
                    preloads=None if kind == "kernel" else code,
                    range_index=number,
                    range_site=ranges.site(number),
                    parameters=block,
                )
                tasks.append(Pending(task, *_masks(row)))
            addresses = list(map(memory_map.cmx_offset, self.dispatch.cmx_addresses(table)))
            links = [memory_map.cmx_offset(row.next_aki_wl_addr) for row in rows]
            self.dispatch.release((WORK_SHAVE, tile), tasks, addresses, links)
            yield from tasks

    def _call(self, invocation: Row, code_range: Row) -> tuple[str, Code | None, ParameterBlock]:
        kind = RANGE_KINDS.get(code_range.type, f"type {code_range.type}")
        code = Code(code_range.text_window_base, code_range.code_size, code_range.kernel_entry)
        if kind != "kernel":
            return kind, code if kind == "cache prefetch" else None, ParameterBlock(range(0))
        segment, _, data = self.image.stored_at(invocation.kernel_args, "an invocation's parameter block")
        block = read_parameter_block(data, segment.address, invocation.kernel_args, self.image.pointers)
        return "warm-up" if _is_warm_up(invocation, block) else kind, code, block

    def dpu_tasks(self) -> Iterator[Pending]:
        for (tile, number), table in self.lists.of(INVARIANT).items():
            listed = self.lists.of(VARIANT).get((tile, number), Table(VARIANT))
            variants, tasks = listed.rows(), []
            owners: list[Pending] = []  # of each variant
            self.dispatch.cmx_addresses(table)
            for index, row in enumerate(table.rows()):
                own = variants[len(owners) : len(owners) + row.variant_count]
                if not own or len(own) < row.variant_count:
                    raise DamagedError(
                        f"a DPU task of tile {tile} lacks some of its {row.variant_count} variants"
                    )
                # The variants count at the barriers: all of them, or the first to wait and the last to post.
                masks = list(map(_masks, own))
                task = DpuTask(
                    index=index,
                    queue=f"DPU {tile}",
                    waits=(),
                    posts=(),
                    site=table.site(index),
                    tile=tile,
                    weight=max(1, *(sum(map(bool, side)) for side in zip(*masks, strict=True))),
                    operation=operation_of(row),
                    workloads=partial(_workloads, row, own),
                )
                tasks.append(Pending(task, masks[0][0], masks[-1][1]))
                owners += [tasks[-1]] * len(own)
            addresses = list(map(memory_map.cmx_offset, self.dispatch.cmx_addresses(listed)))
            links = [row.next_sram_job_valid * row.next_sram_job_addr << _JOB_SHIFT for row in variants]
            used = len(owners)
            self.dispatch.release((WORK_DPU, tile), owners, addresses[:used], links[:used])
            yield from tasks


def _is_warm_up(invocation: Row, block: ParameterBlock) -> bool:
    """A call that only fills the instruction cache waits for nothing, and works on one element."""
    operands = (*block.inputs, *block.outputs)
    return not invocation.wait_mask and bool(operands) and all(operand.count == 1 for operand in operands)


def _workloads(invariant: Row, variants: list[Row]) -> tuple[DpuWork, ...]:
    return tuple(read_work(invariant, variant) for variant in variants)
