"""What a loaded blob asks the chip to do, in terms that hold for every chip."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

from blobkit.formats.chips import chip_named
from blobkit.formats.container.segments import Segment
from blobkit.formats.kernels.descriptor import LOCATION_DDR
from blobkit.formats.kernels.parameters import Operand, ParameterBlock
from blobkit.formats.layout import Record
from blobkit.formats.tasks.dpu import DpuWork


class Site(NamedTuple):
    """Where a record is stored."""

    section: int
    offset: int
    layout: Record


class Barrier(NamedTuple):
    physical_id: int
    producers: int
    consumers: int
    successor: int | None  # the next barrier to use the same physical id


@dataclass(eq=False, kw_only=True)
class Task:
    engine: ClassVar[str]

    index: int  # among the invocations, the DPU tasks, or the tasks of one DMA port
    queue: str  # tasks of one queue start in order
    waits: tuple[int, ...]  # indices into Schedule.barriers
    posts: tuple[int, ...]
    site: Site
    armed_below: int = 0  # it starts only once every barrier below this index has its physical id
    weight: int = 1  # what it takes from each barrier's count
    unsupported: str | None = None  # something in its record that blobkit does not model, to follow "uses"

    def __str__(self) -> str:
        return f"{self.engine} task {self.index}"


class Pattern(NamedTuple):
    """One side of a transfer: runs of `width` bytes, repeated over (count, stride) loops, outermost first."""

    address: int
    width: int
    loops: tuple[tuple[int, int], ...] = ()

    @property
    def size(self) -> int:
        size = self.width
        for count, _ in self.loops:
            size *= count
        return size

    @property
    def span(self) -> range:
        low, width, loops = self
        high = low + width
        if not loops:
            return range(low, high)
        for count, stride in loops:
            if stride < 0:
                low += (count - 1) * stride
            else:
                high += (count - 1) * stride
        return range(low, high if self.size else low)


class IndexList(NamedTuple):
    """64-bit entries in memory, one for each row of a transfer's side. That side's pattern is row 0."""

    address: int
    length: int
    is_absolute: bool = False  # whether an entry is an address, and not the number of a row
    scatters: bool = False  # whether it lists the destination's rows, and not the source's

    @property
    def span(self) -> range:
        return range(self.address, self.address + 8 * self.length)


class Compression(NamedTuple):
    expands: bool
    is_aligned: bool  # whether headers and blocks are padded to whole bytes, as after NPU3720
    of_halves: bool = False  # whether the bytes of FP16 values are sorted apart first
    size_entry: int | None = None  # the address of the stream's length, which only a run can tell

    @property
    def size_span(self) -> range:
        return range(0) if self.size_entry is None else range(self.size_entry, self.size_entry + 4)


@dataclass(eq=False, kw_only=True)
class DmaTask(Task):
    engine = "DMA"

    port: int
    source: Pattern
    destinations: tuple[Pattern, ...]  # several for a broadcast to tiles; none for a task that moves no data
    # "data", "signal" (barriers only), "fetch" (task records to CMX), or "register" (to or from an engine)
    kind: str = "data"
    detour: int | None = None  # where in CMX its list goes on, with records that a kernel writes
    # At most one of these four is set.
    conversion: tuple[str, str] | None = None  # the element types that it reads and writes, if they differ
    indices: IndexList | None = None
    compression: Compression | None = None
    fill: bytes | None = None  # what it writes over and over, in place of a source

    @property
    def feature(self) -> str | None:
        """What makes it more than a copy of bytes."""
        if self.unsupported:
            return self.unsupported
        if self.conversion:
            return "conversion from {} to {}".format(*self.conversion)
        if self.indices:
            return "an index list"
        if self.compression:
            return "compression"
        return "a memset" if self.fill else None

    def __str__(self) -> str:
        return f"DMA task {self.index} on port {self.port}"


class Code(NamedTuple):
    address: int
    size: int
    entry: int


@dataclass(eq=False, kw_only=True)
class ActTask(Task):
    """One invocation on a SHAVE core."""

    engine = "ACT"

    kind: str  # "kernel", "warm-up", or the name of a cache operation, such as "cache prefetch"
    tile: int
    code: Code | None  # only for kind "kernel"
    range_index: int
    range_site: Site
    parameters: ParameterBlock
    # The code that a prefetch loads, or that a warm-up calls on its own dummy parameters, ahead of its use.
    preloads: Code | None = None

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self.parameters.inputs

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return self.parameters.outputs

    @property
    def has_operands_in_ddr(self) -> bool:
        return any(operand.location == LOCATION_DDR for operand in (*self.inputs, *self.outputs))

    def __str__(self) -> str:
        return f"invocation {self.index}"


@dataclass(eq=False, kw_only=True)
class DpuTask(Task):
    engine = "DPU"

    tile: int
    operation: str
    # Decoded on demand, since inspecting a large model needs none of it.
    workloads: Callable[[], tuple[DpuWork, ...]] = field(repr=False)

    def __post_init__(self) -> None:
        self.workloads = _Once(self.workloads)


class _Once:
    """functools.cache for a function without arguments, but cheap to make thousands of."""

    __slots__ = ("_decode", "_works")

    def __init__(self, decode: Callable[[], tuple[DpuWork, ...]]) -> None:
        self._decode = decode
        self._works: tuple[DpuWork, ...] | None = None

    def __call__(self) -> tuple[DpuWork, ...]:
        if self._works is None:
            self._works = self._decode()
        return self._works


@dataclass(frozen=True, eq=False)
class Schedule:
    chip: str
    segments: tuple[Segment, ...]  # by address
    inputs: tuple[Segment, ...]  # in the order of the metadata's ports
    outputs: tuple[Segment, ...]
    barriers: tuple[Barrier, ...]
    tasks: tuple[Task, ...]
    stacks: Mapping[int, range]  # a SHAVE's stack on each tile
    sites: Callable[[], Iterable[Site]]  # every record that the schedule was read from
    faults: tuple[str, ...] = ()  # reasons why some of its tasks would never reach their engine
    unsupported: str | None = None  # as for a task, but in a barrier or a work item

    @cached_property
    def invocations(self) -> tuple[ActTask, ...]:
        return tuple(task for task in self.tasks if isinstance(task, ActTask))

    @cached_property
    def _starts(self) -> list[int]:
        return [segment.address for segment in self.segments]

    def segment_at(self, span: range) -> Segment | None:
        """The segment that holds all of `span`."""
        index = bisect_right(self._starts, span.start)
        segment = self.segments[index - 1] if index else None
        return segment if segment and span.stop <= segment.address + segment.size else None

    def lsu1_only(self, task: ActTask) -> tuple[range, ...]:
        """The operands that the invocation must not load through LSU0."""
        if not chip_named(self.chip).reads_ddr_through_lsu1:
            return ()
        return tuple(one.span for one in (*task.inputs, *task.outputs) if one.location == LOCATION_DDR)

    def describe(self, address: int) -> str:
        segment = self.segment_at(range(address, address))
        return f"{segment.name}+{address - segment.address:#x}" if segment else f"{address:#x}"
