"""How fast a blob is: timed on a device, counted in cycles on the emulator."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

from blobkit.device.origin import DeviceRecord
from blobkit.formats.blob import BlobFile
from blobkit.running.arrays import Array
from blobkit.running.backends import open_session

CYCLES_NOTE = "Emulator cycles count SHAVE instructions only: they leave out memory stalls, DMA and the DPU."


@dataclass(frozen=True)
class Latency:
    """In microseconds, from the call of `run` to its return, on shared arrays."""

    min: float
    median: float
    p99: float

    @classmethod
    def of(cls, nanoseconds: Sequence[int]) -> Latency:
        ordered = sorted(nanoseconds)
        count = len(nanoseconds)
        median = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
        return cls(ordered[0] / 1e3, median / 1e3, ordered[math.ceil(count * 0.99) - 1] / 1e3)


@dataclass(frozen=True)
class Measurement:
    backend: str
    runs: int
    latency: Latency | None = None
    throughput: float | None = None  # inferences a second, one at a time
    shave_cycles: int | None = None
    device: DeviceRecord | None = None
    warnings: tuple[str, ...] = ()

    @property
    def cost(self) -> float:
        """What compares it with another measurement on the same backend."""
        return self.latency.median if self.latency else self.shave_cycles or 0

    def to_json(self) -> dict[str, Any]:
        return {
            "backend": self.backend,
            "runs": self.runs,
            "latency_us": self.latency and asdict(self.latency),
            "throughput_per_second": self.throughput,
            "shave_cycles": self.shave_cycles,
            "device": self.device and self.device.to_json(),
            "warnings": self.warnings,
        }


def measure(blob: BlobFile, inputs: Sequence[Array], backend: str, runs: int, warmup: int) -> Measurement:
    """The emulator runs it once, since its count does not vary."""
    with closing(open_session(blob, backend, isolate=False)) as session:
        first = session.run(inputs)
        if first.device is None:
            return Measurement(first.backend, 1, shave_cycles=first.shave_cycles, warnings=first.warnings)
        shared, outputs = (
            [session.allocate(port.shape, port.dtype) for port in ports]
            for ports in (blob.metadata.inputs, blob.metadata.outputs)
        )
        for target, array in zip(shared, inputs, strict=True):
            target[...] = array
        for _ in range(1 + warmup):  # the first of these loads the blob
            session.run(shared, outputs)
        times = []
        for _ in range(runs):
            start = time.perf_counter_ns()
            session.run(shared, outputs)
            times.append(time.perf_counter_ns() - start)
    throughput = runs * 1e9 / max(sum(times), 1)
    return Measurement(first.backend, runs, Latency.of(times), throughput, None, first.device, first.warnings)
