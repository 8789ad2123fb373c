"""Printing estimates of time."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from blobkit.oracle.timing.estimate import Estimate

_PART_NAMES = {
    "shave": "SHAVE",
    "shave_stalls": "stalls",
    "cold_code": "cold code",
    "dma": "DMA",
    "dpu": "DPU",
}


def estimate_line(estimate: Estimate) -> str:
    parts = (f"{_PART_NAMES.get(part, part)} {time:,.1f}" for part, time in estimate.parts_us.items() if time)
    gap = (
        f", and more for {estimate.calls_not_run:,} calls that did not run" if estimate.calls_not_run else ""
    )
    return f"an estimated {estimate.total_us:,.1f} us = {' + '.join(parts)}{gap}"
