"""The compiler's own estimate of an inference, which it stores for the firmware's power manager.

Layout: `firmware/include/api/vpu_pwrmgr_api.h` in intel/linux-npu-driver.
"""

from __future__ import annotations

from typing import NamedTuple

import construct as c

from blobkit.formats.container import elf
from blobkit.formats.layout import Record

_STEPS = 5  # of frequency, and of bandwidth
_TICKS_PER_US = 38.4
# The start of the section.
PERFORMANCE_METRICS = Record(
    "performance metrics",
    16 + 8 * _STEPS * _STEPS,
    "freq_base" / c.Int32ul,
    "freq_step" / c.Int32ul,
    "bw_base" / c.Int32ul,
    "bw_step" / c.Int32ul,
    "ticks" / c.Int64ul[_STEPS * _STEPS],
)


class CompilersEstimate(NamedTuple):
    """At the highest clock in the table. It leaves out the launch, and knows nothing of custom kernels."""

    us: float
    mhz: int


def compilers_estimate(file: elf.Elf) -> CompilersEstimate | None:
    section = next(file.of_type(elf.SHT_PERF_METRICS), None)
    if section is None or len(section.data) < PERFORMANCE_METRICS.size:
        return None
    metrics = PERFORMANCE_METRICS.parse(section.data)
    top = metrics.freq_base + (_STEPS - 1) * metrics.freq_step
    return CompilersEstimate(metrics.ticks[-1] / _TICKS_PER_US, top) if metrics.ticks[-1] else None
