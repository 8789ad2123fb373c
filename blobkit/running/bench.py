"""How fast a blob is: timed on a device, estimated on the emulator."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from typing import Any

from blobkit._base.errors import DamagedError, KernelFault, UnsupportedError
from blobkit._base.progress import log
from blobkit.device.origin import DeviceRecord
from blobkit.formats.blob import BlobFile
from blobkit.oracle.emulator import Settings
from blobkit.oracle.timing.estimate import Estimate, estimate_time
from blobkit.running.arrays import Array
from blobkit.running.backends import open_session
from blobkit.running.estimating import run_and_estimate
from blobkit.running.sessions import EmulatorSession

CYCLES_NOTE = "Emulator cycles count SHAVE instructions only: they leave out memory stalls, DMA and the DPU."
ESTIMATE_NOTE = "An estimate comes from a model of the chip, launch included. It is not a measurement."
_EMULATORS_LIMITS = (DamagedError, KernelFault, UnsupportedError)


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
    estimate: Estimate | None = None  # None where the tasks cannot be read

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
            **(self.estimate.to_json() if self.estimate else {"estimated_us": None}),
        }


def measure(blob: BlobFile, inputs: Sequence[Array], backend: str, runs: int, warmup: int) -> Measurement:
    """The emulator runs it once, since its count does not vary."""
    with closing(open_session(blob, backend, isolate=False)) as session:
        if isinstance(session, EmulatorSession):
            only, estimate = run_and_estimate(blob, inputs, session.settings)
            return Measurement(
                only.backend, 1, shave_cycles=only.shave_cycles, warnings=only.warnings, estimate=estimate
            )
        first = session.run(inputs)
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
    beside = _best_estimate(blob, inputs)
    return Measurement(
        first.backend, runs, Latency.of(times), throughput, None, first.device, first.warnings, beside
    )


def _best_estimate(blob: BlobFile, inputs: Sequence[Array]) -> Estimate | None:
    """A device runs blobs that the emulator cannot, and their measurement must not be lost."""
    log.info("Running it on the emulator, for the estimate")
    with suppress(*_EMULATORS_LIMITS):
        return run_and_estimate(blob, inputs, Settings(allow_unwritten=True))[1]
    with suppress(*_EMULATORS_LIMITS):
        return estimate_time(blob.schedule)
    return None
