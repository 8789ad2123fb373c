"""DPU work that a SHAVE kernel sets up in CMX and queues itself, as Intel's attention and LSTM kernels do."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from blobkit.formats.layout import Buffer, Record
from blobkit.formats.readers.npu4000.dpu_reader import read_work
from blobkit.formats.readers.npu4000.dpu_records import INVARIANT, VARIANT
from blobkit.formats.readers.npu4000.memory_map import cmx_address, cmx_offset
from blobkit.formats.tasks.dpu import DpuWork

JOB_BYTES = 32  # records and statistics are named by their place, in units of this size


class Job(NamedTuple):
    work: DpuWork | None  # None for the job without an output with which these kernels end
    statistics: range  # the DPU reports its times there, which is how the kernel learns that it has finished
    successor: int | None


def read_job(read: Callable[[int, int], Buffer], tile: int, job: int) -> Job:
    """`job` is what the kernel wrote to the DPU's FIFO, and `read` gives the bytes at an address."""

    def registers(record: Record, place: int, end: str) -> bytearray:
        """A kernel builds only the part of a record that the hardware loads."""
        return bytearray(read(cmx_address(tile, place * JOB_BYTES), record.offset(end))).ljust(
            record.size, b"\0"
        )

    raw = registers(VARIANT, job, "invariant")
    VARIANT.update(raw, 0, invariant=cmx_address(tile))
    variant = VARIANT.at(raw)
    invariant = INVARIANT.at(registers(INVARIANT, variant.invar_ptr, "wait_mask_hi"))
    statistics = cmx_address(tile, cmx_offset(variant.hwp_wload_id * JOB_BYTES))
    return Job(
        read_work(invariant, variant) if invariant.write_ac or invariant.write_sp else None,
        range(statistics, statistics + JOB_BYTES if invariant.hwp_en else statistics),
        variant.next_sram_job_addr if variant.next_sram_job_valid else None,
    )
