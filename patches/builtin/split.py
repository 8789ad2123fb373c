"""Cutting a job into chunks that fit CMX, for both tiles and both SHAVEs of each."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from blobkit._base.errors import UnsupportedError
from blobkit.formats.layout import align
from blobkit.formats.readers.npu3720.memory_map import SHAVES_PER_TILE, TILES, USABLE_WORKSPACE_BYTES
from blobkit.patches.builtin.jobs import Job
from blobkit.patches.scopes import Shape, operand_shapes

BUFFER_ALIGNMENT = 64
MAX_LOADS = 50_000

Box = tuple[range, ...]  # over the outer axes; the axes after them are whole


@dataclass(frozen=True)
class Load:
    """What one tile holds at one time, and the part of it that each invocation gets."""

    box: Box
    parts: tuple[Box, ...]


@dataclass(frozen=True)
class Split:
    shapes: tuple[Shape, ...]  # of the operands, as the kernel sees them; a length of 1 broadcasts
    rounds: tuple[tuple[Load, ...], ...]  # in each, a load for each tile in use


def clip(box: Box, shape: Shape) -> Box:
    """The operand's own part of a box, over all its axes."""
    outer = (span if length > 1 else range(1) for span, length in zip(box, shape, strict=False))
    return (*outer, *map(range, shape[len(box) :]))


def buffer_bytes(box: Box, shape: Shape, itemsize: int) -> int:
    return align(math.prod(map(len, clip(box, shape))) * itemsize, BUFFER_ALIGNMENT)


def scratch_bytes(job: Job) -> int:
    """What each invocation's scratch memory takes up."""
    return align(job.scratch, BUFFER_ALIGNMENT)


def split_job(job: Job) -> Split:
    inputs, outputs = ([value.shape for value in side] for side in (job.inputs, job.outputs))
    shapes = operand_shapes(job.scope, job.row_axes, inputs, outputs)
    rank = len(shapes[-1])
    axes = {"tensor": 0, "row": rank - job.row_axes, "element": rank}[job.scope]  # those that may be cut
    itemsizes = [value.itemsize for value in job.operands]
    loads = [Load(box, _parts(box)) for box in _boxes(job, shapes, itemsizes, shapes[-1][:axes])]
    return Split(tuple(shapes), tuple(tuple(loads[at : at + TILES]) for at in range(0, len(loads), TILES)))


def _boxes(job: Job, shapes: Sequence[Shape], itemsizes: Sequence[int], lengths: Shape) -> Iterator[Box]:
    """Each box is one run of every operand: single steps of the outer axes, and a range of the next."""

    scratch = scratch_bytes(job) * (SHAVES_PER_TILE if lengths else 1)

    def size(axis: int, length: int) -> int:
        box = (*[range(1)] * axis, range(length)) if lengths else ()
        return scratch + sum(
            buffer_bytes(box, shape, itemsize) for shape, itemsize in zip(shapes, itemsizes, strict=True)
        )

    axis = next((axis for axis in range(len(lengths) or 1) if size(axis, 1) <= USABLE_WORKSPACE_BYTES), None)
    if axis is None:
        what = "a row of its operands needs" if job.scope == "row" else "its operands need"
        least = size(max(len(lengths) - 1, 0), 1)
        included = " with their scratch memory" if scratch else ""
        raise UnsupportedError(
            f"{what} {least:,} bytes{included}, and a tile's CMX holds {USABLE_WORKSPACE_BYTES:,}",
            "Use a smaller scope, or Intel's compiler (`blobkit setup`), which can leave operands in DDR.",
        )
    if not lengths:
        yield ()
        return
    longest = bisect_right(range(1, lengths[axis] + 1), USABLE_WORKSPACE_BYTES, key=lambda n: size(axis, n))
    pieces = math.ceil(lengths[axis] / longest)
    if axis == 0:
        pieces = align(pieces, TILES)
    if pieces * math.prod(lengths[:axis]) > MAX_LOADS:
        raise UnsupportedError(f"it needs more than {MAX_LOADS:,} chunks", "Use smaller tensors.")
    for outer in itertools.product(*map(range, lengths[:axis])):
        for span in _cut(range(lengths[axis]), pieces):
            yield (*(range(at, at + 1) for at in outer), span, *map(range, lengths[axis + 1 :]))


def _cut(span: range, pieces: int) -> list[range]:
    """Even pieces, the longer ones first, none empty."""
    bounds = [span.start + math.ceil(len(span) * k / pieces) for k in range(pieces + 1)]
    return [range(start, stop) for start, stop in itertools.pairwise(bounds) if start < stop]


def _parts(box: Box) -> tuple[Box, ...]:
    axis = next((axis for axis, span in enumerate(box) if len(span) > 1), None)
    if axis is None:
        return (box,)
    return tuple((*box[:axis], span, *box[axis + 1 :]) for span in _cut(box[axis], SHAVES_PER_TILE))
