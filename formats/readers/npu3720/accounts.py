"""What each field of the DMA, ACT and barrier records is taken for.

The reasons are from the comments of the driver's headers (see `records`), and from `VPUMI37XX/ops` in
openvinotoolkit/npu_compiler.
"""

from __future__ import annotations

from blobkit.formats.readers.accounts import Account
from blobkit.formats.readers.npu3720.records import (
    ACT_INVOCATION,
    ACT_RANGE,
    BARRIER,
    DMA,
    DMA_TYPE_PLAIN,
    DMA_TYPE_STRIDED,
    PLAIN_DMA,
    RANGE_KINDS,
)

_NO_SKIP = 63  # the compiler gives every task this number
_RING = "it tells the firmware when the record's slot in its ring is free"
_DMA_FIELDS = "src dst length num_planes src_plane_stride dst_plane_stride post_mask wait_mask start_after"
_DMA_INERT = {
    "it is the ring slot of the next record of the list": "link_address",
    "they set how the engine shares the bus": "burst_length critical",
    "it is clear only where the compiler lets independent tasks overlap": "order_forced",
    "they tell the firmware that the task has ended": "interrupt_en interrupt_trigger watermark_en watermark",
    "it labels the task": "task_id",
    _RING: "clean_after",
}
_DMA_LIMITS = {"barrier_en": (1,), "skip_nr": (_NO_SKIP,)}

DMA_ACCOUNTS = {
    PLAIN_DMA: Account(
        PLAIN_DMA,
        modelled=f"{_DMA_FIELDS} dec_en",
        inert=_DMA_INERT,
        limited={"type": (DMA_TYPE_PLAIN,), **_DMA_LIMITS},
    ),
    DMA: Account(
        DMA,
        modelled=f"{_DMA_FIELDS} src_width src_stride dst_width dst_stride",
        inert=_DMA_INERT,
        limited={"type": (DMA_TYPE_STRIDED,), **_DMA_LIMITS},
        features={"compression with strides": "dec_en"},
    ),
}
RANGE_ACCOUNT = Account(
    ACT_RANGE,
    modelled="kernel_entry text_window_base code_size",
    inert={"the firmware counts with it when the range's slot is free": "kernel_invo_count"},
    limited={"type": RANGE_KINDS},
    features={"a data section": "data_sec_size"},
)
INVOCATION_ACCOUNT = Account(
    ACT_INVOCATION,
    modelled="kernel_args wait_mask post_mask start_after invo_tile kernel_range_index",
    inert={
        "it is the ring slot of the range that kernel_range_index names": "range",
        "the window is empty unless the range has a data section": "data_window_base",
        "profiling counters go there": "perf_packet_out",
        "they repeat the wait mask": "barrier_group barrier_group_mask",
        "it repeats the record's place": "invo_index",
        _RING: "clean_after",
    },
)
BARRIER_ACCOUNT = Account(BARRIER, modelled="next_same_id producer_count consumer_count real_id", inert={})
