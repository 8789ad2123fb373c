"""The registers through which Intel's kernels for the later chips give work to their tile's DPU."""

from __future__ import annotations

import re

import numpy as np

from blobkit.formats.readers.npu4000.dpu_jobs import read_job
from blobkit.formats.readers.npu4000.memory_map import DPU_FIFO, FIFO_BYTES, REGISTERS, seen_from
from blobkit.oracle.dpu.workload import run_workload
from blobkit.oracle.errors import NotModelled
from blobkit.oracle.memory import Bytes, Memory

_QUEUEING_KERNELS = re.compile(r"lstm_dpu|attention.*|flash_sdpa|gated_delta_net|.*_dma")
_MAX_CHAIN = 1 << 16  # a job's number has 16 bits, so a longer chain is a loop


def uses_registers(kernel_name: str) -> bool:
    return bool(_QUEUEING_KERNELS.fullmatch(kernel_name))


class TileRegisters:
    """Queued work is done at once, so the kernel finds it finished soon after it starts to wait."""

    def __init__(self, memory: Memory, tile: int, keep_subnormals: bool) -> None:
        self._memory = memory
        self._tile = tile
        self._keep_subnormals = keep_subnormals
        self._queued: Bytes | None = None
        self.flushes = 0

    def reach(self, address: int, size: int, writes: bool) -> Bytes | None:
        if (own := seen_from(self._tile, address)) != address:
            return self._memory.view(own, size) if self._memory.find(own, size) else None
        if address not in REGISTERS:
            return None
        if not (writes and size == 4 and address in (DPU_FIFO, DPU_FIFO + FIFO_BYTES * self._tile)):
            raise NotModelled(
                f"its kernel uses the register at {address:#x}, which the emulator does not model"
            )
        self._queued = np.zeros(size, np.uint8)
        return self._queued

    def settle(self) -> None:
        if self._queued is None:
            return
        number: int | None = int(self._queued.view("<u4")[0])
        self._queued = None
        for _ in range(_MAX_CHAIN):
            if number is None:
                return
            job = read_job(lambda *span: self._memory.view(*span).tobytes(), self._tile, number)
            if job.work and job.work.unsupported:
                raise NotModelled(
                    f"its kernel gives the DPU {job.work.unsupported}, which the emulator does not model"
                )
            if job.work:
                self.flushes += run_workload(self._memory, job.work, self._keep_subnormals).flushes
            if job.statistics:
                self._memory.view(job.statistics.start, len(job.statistics)).view("<u4")[:] = 1
            number = job.successor
        raise NotModelled("its kernel gives the DPU a chain of jobs without an end")
