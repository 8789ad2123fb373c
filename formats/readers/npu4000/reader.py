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
from blobkit.formats.readers.npu4000.accounts import (
    BARRIER_ACCOUNT,
    INVOCATION_ACCOUNT,
    RANGE_ACCOUNT,
    WORK_ITEM_ACCOUNT,
)
from blobkit.formats.readers.npu4000.barriers import Pending, resolve_barriers
from blobkit.formats.readers.npu4000.dispatch import Dispatch
from blobkit.formats.readers.npu4000.dma import read_transfers, size_restored_spills
from blobkit.formats.readers.npu4000.dpu_jobs import JOB_BYTES
from blobkit.formats.readers.npu4000.dpu_reader import OUTPUT_BITS, operation_of, read_work
from blobkit.formats.readers.npu4000.dpu_records import INVARIANT, VARIANT
from blobkit.formats.readers.npu4000.lists import Lists
from blobkit.formats.readers.npu4000.records import (
    ACT_INVOCATION,
    ACT_RANGE,
    DMA,
    RANGE_KINDS,
    WORK_DMA,
    WORK_DPU,
    WORK_SHAVE,
)
from blobkit.formats.readers.tables import Table, read_barriers
from blobkit.formats.tasks.dpu import DpuWork
from blobkit.formats.tasks.schedule import ActTask, Code, DmaTask, DpuTask, Schedule, Task

DPU_OUTPUT_BITS = OUTPUT_BITS

_DMA_LISTS = ("DDR", "CMX")  # what a port's first and second list read from
_MAX_FAULTS = 20


def read_schedule(file: Elf, metadata: Metadata, chip: str) -> Schedule:
    if not 0 < metadata.tiles <= memory_map.MAX_TILES:
        raise DamagedError(f"its metadata asks for {metadata.tiles} tiles")
    image = Image(file)
    reader = _Reader(image)
    dma = list(reader.dma_tasks())  # first: they say where the other records go
    size_restored_spills(pending.task for pending in dma if isinstance(pending.task, DmaTask))
    act = list(reader.act_tasks())
    dpu = list(reader.dpu_tasks())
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
        unsupported=reader.refusal(),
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
    for pending in tasks:
        task = pending.task
        last_wait = task.waits[-1] if task.waits else -1
        first_post = task.posts[0] if task.posts else -1
        place = max((last_wait, first_post), reached.get(task.queue, (-1, -1)))
        keys[task] = reached[task.queue] = place
    ordered = sorted(keys, key=keys.__getitem__)
    for index, task in enumerate(ordered):
        task.index = index
    return ordered


def _masks(table: Table) -> list[Sequence[int]]:
    """Each record's wait mask, and each one's post mask."""
    waits, high_waits, posts, high_posts = table.columns("wait_mask wait_mask_hi post_mask post_mask_hi")
    return [_joined(waits, high_waits), _joined(posts, high_posts)]


def _joined(lows: Sequence[int], highs: Sequence[int]) -> Sequence[int]:
    return [high << 64 | low for low, high in zip(lows, highs, strict=True)] if any(highs) else lows


class _Reader:
    """Lists are long, so it reads them by columns."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self.lists = Lists(image)
        self.dispatch = Dispatch(self.lists)
        self.barriers = read_barriers(self.lists.barriers)

    def refusal(self) -> str | None:
        barriers = BARRIER_ACCOUNT.refusals(self.lists.barriers.data)
        work_items = WORK_ITEM_ACCOUNT.refusals(self.lists.work_items.data)
        return next(filter(None, barriers + work_items), None)

    def dma_tasks(self) -> Iterator[Pending]:
        counts: dict[int, int] = {}
        for (port, number), table in self.lists.of(DMA).items():
            queue = f"DMA {port} from {_DMA_LISTS[number] if number < len(_DMA_LISTS) else number}"
            first_index = counts.get(port, 0)
            counts[port] = first_index + table.length
            transfers = read_transfers(table, port, queue, first_index)
            destinations, links, uses_barriers = table.columns("dst link_address barrier_en")
            for task, destination in zip(transfers, destinations, strict=True):
                self.dispatch.observe(task, destination)
            tasks = list(map(Pending, transfers, *_masks(table)))
            for pending, is_enabled in zip(tasks, uses_barriers, strict=True):
                if not is_enabled:
                    pending.wait_mask = pending.post_mask = 0
            # Records that a kernel rewrites run from a copy in CMX, and the list goes on behind them.
            for task, link in zip(transfers, links, strict=True):
                task.detour = link if memory_map.tiles_of(link) else None
            links = [
                address + DMA.size if memory_map.tiles_of(link) else link
                for address, link in zip(table.addresses(), links, strict=True)
            ]
            self.dispatch.release((WORK_DMA, port), tasks, table.addresses(), links)
            yield from tasks

    def act_tasks(self) -> Iterator[Pending]:
        tiles = self.lists.of(ACT_INVOCATION)
        has_own_lists = any(shave for _, shave in tiles)
        for (tile, shave), table in tiles.items():
            ranges = self.lists.of(ACT_RANGE).get((tile, shave), Table(ACT_RANGE))
            queue = f"ACT {tile}.{shave}" if has_own_lists else f"ACT {tile}"
            tasks = list(map(Pending, self._invocations(table, ranges, tile, queue), *_masks(table)))
            links = list(map(memory_map.cmx_offset, *table.columns("next_aki_wl_addr")))
            self.dispatch.release((WORK_SHAVE, tile), tasks, self.dispatch.cmx_offsets(table), links)
            yield from tasks

    def _invocations(self, table: Table, ranges: Table, tile: int, queue: str) -> Iterator[ActTask]:
        places = self.dispatch.cmx_offsets(ranges)
        range_sites = ranges.sites()
        types, *code_fields = ranges.columns("type text_window_base code_size kernel_entry")
        codes = list(map(Code, *code_fields))
        refusals = INVOCATION_ACCOUNT.refusals(table.data)
        range_refusals = RANGE_ACCOUNT.refusals(ranges.data)
        columns = table.columns("kernel_range_index range kernel_args wait_mask")
        records = zip(table.sites(), *columns, strict=True)
        for index, (site, number, range_address, arguments, wait_mask) in enumerate(records):
            if number >= len(codes):
                raise DamagedError(f"an invocation uses range {number} of {queue}, which does not exist")
            if memory_map.cmx_offset(range_address) != places[number]:
                self.dispatch.faults.append(
                    f"no DMA task puts range {number} of {queue} at {range_address:#x}"
                )
            kind = RANGE_KINDS.get(types[number]) or f"type {types[number]}"
            block = self._parameters(arguments) if kind == "kernel" else ParameterBlock(range(0))
            if _is_warm_up(wait_mask, block):
                kind = "warm-up"
            yield ActTask(
                index=index,
                queue=queue,
                waits=(),
                posts=(),
                site=site,
                kind=kind,
                tile=tile,
                code=codes[number] if kind == "kernel" else None,
                preloads=codes[number] if kind in ("warm-up", "cache prefetch") else None,
                range_index=number,
                range_site=range_sites[number],
                parameters=block,
                unsupported=refusals[index] or range_refusals[number],
            )

    def _parameters(self, address: int) -> ParameterBlock:
        segment, _, data = self.image.stored_at(address, "an invocation's parameter block")
        return read_parameter_block(data, segment.address, address, self.image.pointers)

    def dpu_tasks(self) -> Iterator[Pending]:
        for (tile, number), invariants in self.lists.of(INVARIANT).items():
            variants = self.lists.of(VARIANT).get((tile, number), Table(VARIANT))
            self.dispatch.cmx_offsets(invariants)  # it notes any that are never copied
            tasks, owners = _dpu_tasks(invariants, variants, tile)
            used = len(owners)
            are_valid, successors = variants.columns("next_sram_job_valid next_sram_job_addr")
            links = [
                job * JOB_BYTES if valid else 0 for valid, job in zip(are_valid, successors, strict=True)
            ]
            offsets = self.dispatch.cmx_offsets(variants)
            self.dispatch.release((WORK_DPU, tile), owners, offsets[:used], links[:used])
            yield from tasks


def _dpu_tasks(invariants: Table, variants: Table, tile: int) -> tuple[list[Pending], list[Pending]]:
    """A task for each invariant, and the one that each variant belongs to."""
    tasks: list[Pending] = []
    owners: list[Pending] = []
    queue = f"DPU {tile}"
    variant_rows = variants.rows()
    wait_masks, post_masks = _masks(variants)
    for index, (row, site) in enumerate(zip(invariants.rows(), invariants.sites(), strict=True)):
        count = row.variant_count
        own = slice(len(owners), len(owners) + count)
        if not count or own.stop > len(variant_rows):
            raise DamagedError(f"a DPU task of tile {tile} lacks some of its {count} variants")
        # The variants count at the barriers: all of them, or the first to wait and the last to post.
        waiting = count - wait_masks[own].count(0)
        posting = count - post_masks[own].count(0)
        task = DpuTask(
            index=index,
            queue=queue,
            waits=(),
            posts=(),
            site=site,
            tile=tile,
            weight=max(1, waiting, posting),
            operation=operation_of(row),
            workloads=partial(_workloads, row, variant_rows[own]),
        )
        pending = Pending(task, wait_masks[own.start], post_masks[own.stop - 1])
        tasks.append(pending)
        owners += [pending] * count
    return tasks, owners


def _is_warm_up(wait_mask: int, block: ParameterBlock) -> bool:
    """A call that only fills the instruction cache waits for nothing, and works on one element."""
    operands = (*block.inputs, *block.outputs)
    return not wait_mask and bool(operands) and all(operand.count == 1 for operand in operands)


def _workloads(invariant: Row, variants: list[Row]) -> tuple[DpuWork, ...]:
    return tuple(read_work(invariant, variant) for variant in variants)
