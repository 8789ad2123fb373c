"""How long one task takes on its engine, in microseconds."""

from __future__ import annotations

from typing import NamedTuple

from blobkit.formats.chips import Core, Costs
from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.layout import ceil_div
from blobkit.formats.shave.forms import Unit
from blobkit.formats.tasks.dpu import Box, DpuWork
from blobkit.formats.tasks.schedule import ActTask, DmaTask, DpuTask, Pattern, Schedule
from blobkit.oracle.call import Outcome

_BURST_BYTES = 64  # a shorter run takes DMA as long as this
_CONTROL_SHARE = 0.25  # of a DMA task's latency, for one that moves no tensor
_GRID_SIDE = 4  # the DPU works on 4 x 4 pixels of 16 channels at a time
_GRID_CHANNELS = 16
_DEPTHWISE_SLOWDOWN = 8  # without a sum over channels, most multipliers are idle
_LSUS = [number for number, unit in enumerate(Unit) if unit.name.startswith("LSU")]


class ShaveTime(NamedTuple):
    running: float
    stalls: float = 0
    cold_code: float = 0


def dma_time(task: DmaTask, schedule: Schedule, costs: Costs) -> float:
    if task.kind != "data" or not task.destinations:
        return costs.dma_task_us * _CONTROL_SHARE
    sides = [task.destinations[0]] if task.fill else [task.source, task.destinations[0]]
    times = []
    for side in sides:
        segment = schedule.segment_at(range(side.address, side.address + 1))
        is_in_cmx = segment is not None and segment.tile is not None
        times.append(_burst_bytes(side) / (costs.cmx_bytes_per_us if is_in_cmx else costs.dma_bytes_per_us))
    return costs.dma_task_us + max(times)


def _burst_bytes(pattern: Pattern) -> int:
    run = pattern.width
    for count, stride in reversed(pattern.loops):
        if count > 1 and stride != run:
            break
        run *= count
    return pattern.size // run * max(run, _BURST_BYTES) if run else 0


def dpu_time(task: DpuTask, costs: Costs) -> float:
    return costs.dpu_task_us + sum(_work_time(work, costs) for work in task.workloads())


def _work_time(work: DpuWork, costs: Costs) -> float:
    """The slower of multiplying and of streaming the operands."""
    y, x, z = map(len, work.box)
    padded = _round_up(y, _GRID_SIDE) * _round_up(x, _GRID_SIDE) * _round_up(z, _GRID_CHANNELS)
    area = work.kernel[0] * work.kernel[1]
    codings = [source.coding for source in work.sources]
    streams = [
        sum(_elements(work.window) * coding.bits for coding in codings),
        _elements(work.box) * dtype_bits(work.destination.dtype),
    ]
    macs = padded * area * _DEPTHWISE_SLOWDOWN
    if work.operation == "convolution" and work.weights:
        macs = padded * area * work.weights.channels
        streams.append(z * area * work.weights.channels * work.weights.coding.bits)
    is_narrow = all(coding.bits <= 8 for coding in codings)
    rate = costs.dpu_int8_macs_per_us if is_narrow else costs.dpu_f16_macs_per_us
    return max(macs / rate, max(streams) / 8 / costs.cmx_bytes_per_us)


def _elements(box: Box) -> int:
    return len(box.y) * len(box.x) * len(box.z)


def _round_up(number: int, step: int) -> int:
    return ceil_div(number, step) * step


def shave_time(task: ActTask, outcome: Outcome | None, is_cold: bool, core: Core, costs: Costs) -> ShaveTime:
    """A call that did not run counts as one pass over its output, a vector a cycle."""
    if outcome is None or outcome.cycles is None:
        bits = sum(operand.count * dtype_bits(operand.dtype) for operand in task.outputs[:1] if task.code)
        return ShaveTime(costs.invocation_us + bits / 8 / core.vector_bytes / costs.shave_mhz)
    packets = (outcome.profile or {}).values()
    # The first of two calls that work together has the counts of both.
    share = outcome.cycles / max(sum(packet.cycles for packet in packets), 1)
    accesses = share * sum(packet.operations[unit] for packet in packets for unit in _LSUS)
    stall = costs.ddr_stall_cycles if task.has_operands_in_ddr else costs.cmx_stall_cycles
    return ShaveTime(
        costs.invocation_us + outcome.cycles / costs.shave_mhz,
        accesses * stall / costs.shave_mhz,
        len(packets) * costs.cold_packet_cycles / costs.shave_mhz if is_cold else 0,
    )
