"""What a DPU invariant and one of its variants ask for."""

from __future__ import annotations

import math

from blobkit.formats.dpu import Box, Destination, DpuWork
from blobkit.formats.layout import Row

_MAX_POOL = 2


def operation_of(invariant: Row) -> str:
    if invariant.elop_wload:
        return "add"
    if invariant.workload_operation == _MAX_POOL:
        return "max pool"
    if invariant.pool_wt_rd_dis:
        return "average pool"
    return "depthwise" if invariant.dw_input else "convolution"


def read_work(invariant: Row, variant: Row) -> DpuWork:
    box = Box(*(range(variant[f"te_beg_{axis}"], variant[f"te_end_{axis}"] + 1) for axis in "yxz"))
    return DpuWork(
        operation=operation_of(invariant),
        sources=(),
        window=box,
        padding=(0, 0, 0, 0),
        kernel=(invariant.kernel_y, invariant.kernel_x),
        stride=(1, 1),
        destination=Destination((), "f16", (0, 0, 0), 0),
        box=box,
        weights=None,
        pool_weight=0.0,
        scale_and_bias=None,
        negative_slope=None,
        clamp=(-math.inf, math.inf),
        unsupported="the DPU of this chip",
    )
