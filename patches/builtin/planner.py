"""From jobs to stages: load a round's chunks into CMX, call the kernel on them, store the results.

Each stage starts when the one before has ended. Tensors between jobs stay in DDR.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from blobkit._base.errors import BlobkitError
from blobkit.formats.kernels.extension import SCRATCH_DTYPE, IndexMap
from blobkit.formats.kernels.parameters import Operand
from blobkit.formats.layout import align
from blobkit.formats.readers.npu3720.memory_map import TILE_BYTES
from blobkit.patches.builtin.jobs import Job, Value
from blobkit.patches.builtin.split import (
    BUFFER_ALIGNMENT,
    Box,
    Load,
    Split,
    buffer_bytes,
    clip,
    scratch_bytes,
    split_job,
)
from blobkit.patches.scopes import Shape, chunk_shape

_LONGEST_COPY = 1 << 23


class Place(NamedTuple):
    space: str  # "input", "output", "scratch", "constant" or "cmx"
    offset: int = 0
    number: int = 0  # which input or output

    def plus(self, offset: int) -> Place:
        return self._replace(offset=self.offset + offset)


class Side(NamedTuple):
    """`runs` runs of bytes, `stride` apart."""

    place: Place
    runs: int = 1
    stride: int = 0


class Copy(NamedTuple):
    port: int
    source: Side
    destination: Side
    size: int


class Launch(NamedTuple):
    tile: int
    job: Job
    inputs: tuple[Operand, ...]  # their addresses count from the start of tile 0's workspace
    outputs: tuple[Operand, ...]
    attributes: bytes


@dataclass
class Plan:
    stages: list[Sequence[Copy | Launch]] = field(default_factory=list)
    constants: bytearray = field(default_factory=bytearray)
    scratch_bytes: int = 0


def plan(
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    jobs: Sequence[Job],
    split: Callable[[Job], Split] = split_job,
) -> Plan:
    """`jobs` come in an order in which each follows those that it reads from."""
    result = Plan()
    places = {value: Place("input", number=number) for number, value in enumerate(inputs)}
    for number, value in enumerate(outputs):
        if value.data is None:
            places.setdefault(value, Place("output", number=number))
    for value in (*(value for job in jobs for value in job.operands), *outputs):
        if value not in places:
            places[value] = _allocate(result, value)
    for job in jobs:
        try:
            chosen = split(job)
        except BlobkitError as error:
            error.cause = f"custom node {job.name!r}: {error.cause}"
            raise
        for loads in chosen.rounds:
            result.stages += _round(job, chosen.shapes, loads, places)
    for number, value in enumerate(outputs):
        if places[value] != (target := Place("output", number=number)):
            for at in range(0, value.nbytes, _LONGEST_COPY):
                size = min(_LONGEST_COPY, value.nbytes - at)
                result.stages.append([Copy(0, Side(places[value].plus(at)), Side(target.plus(at)), size)])
    return result


def _allocate(result: Plan, value: Value) -> Place:
    size = align(value.nbytes, BUFFER_ALIGNMENT)
    if value.data is None:
        result.scratch_bytes += size
        return Place("scratch", result.scratch_bytes - size)
    result.constants += value.data.ljust(size, b"\0")
    return Place("constant", len(result.constants) - size)


def _round(
    job: Job, shapes: Sequence[Shape], loads: Sequence[Load], places: Mapping[Value, Place]
) -> list[Sequence[Copy | Launch]]:
    """Each operand has the same offset on both tiles, as in Intel's blobs."""
    offsets = [0]
    for value, shape in zip(job.operands, shapes, strict=True):
        offsets.append(offsets[-1] + max(buffer_bytes(load.box, shape, value.itemsize) for load in loads))
    fetches = []
    stores = []
    launches = []
    for tile, load in enumerate(loads):
        buffers = [tile * TILE_BYTES + offset for offset in offsets[:-1]]
        for index, (value, shape, buffer) in enumerate(zip(job.operands, shapes, buffers, strict=True)):
            box = clip(load.box, shape)
            in_ddr = _side(places[value], box, shape, value.itemsize)
            in_cmx = Side(Place("cmx", buffer))
            size = math.prod(map(len, box)) * value.itemsize
            if index < len(job.inputs):
                fetches.append(Copy(tile, in_ddr, in_cmx, size))
            else:
                stores.append(Copy(tile, in_cmx, in_ddr, size))
        for order, part in enumerate(load.parts):
            launch = _launch(job, shapes, tile, load.box, part, buffers)
            if job.scratch:
                address = tile * TILE_BYTES + offsets[-1] + order * scratch_bytes(job)
                scratch = Operand.dense(address, SCRATCH_DTYPE, [job.scratch])
                launch = launch._replace(outputs=(*launch.outputs, scratch))
            launches.append((order, launch))
    return [fetches, [launch for _, launch in sorted(launches, key=lambda entry: entry[0])], stores]


def _first_index(box: Box, within: Box) -> int:
    """Where a box starts in the row-major order of another."""
    index = 0
    for span, outer in zip(box, within, strict=True):
        index = index * len(outer) + span.start - outer.start
    return index


def _side(place: Place, box: Box, shape: Shape, itemsize: int) -> Side:
    start = place.plus(_first_index(box, tuple(map(range, shape))) * itemsize)
    partial = max((axis for axis, span in enumerate(box) if len(span) < shape[axis]), default=0)
    outer = [axis for axis in range(partial) if len(box[axis]) > 1]
    if not outer:
        return Side(start)
    assert len(outer) == 1, "a load may be strided along one axis only"
    return Side(start, len(box[outer[0]]), math.prod(shape[outer[0] + 1 :]) * itemsize)


def _launch(
    job: Job, shapes: Sequence[Shape], tile: int, load: Box, part: Box, buffers: Sequence[int]
) -> Launch:
    operands = []
    for value, shape, buffer in zip(job.operands, shapes, buffers, strict=True):
        box = clip(part, shape)
        address = buffer + _first_index(box, clip(load, shape)) * value.itemsize
        operands.append(Operand.dense(address, value.dtype, chunk_shape(job.scope, tuple(map(len, box)))))
    attributes = b""
    if extension := job.kernel.notes.extension:
        first = _first_index(clip(part, shapes[-1]), tuple(map(range, shapes[-1])))
        attributes = extension.attributes(job.scalars, IndexMap.contiguous(first, operands[-1].count))
    return Launch(
        tile, job, tuple(operands[: len(job.inputs)]), tuple(operands[len(job.inputs) :]), attributes
    )
