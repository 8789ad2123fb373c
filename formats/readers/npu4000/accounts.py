"""What each field of the DMA, ACT and barrier records is taken for.

The reasons are from the comments of the driver's headers (see `records`), and from `dma_composer.cpp` in
openvinotoolkit/npu_compiler.
"""

from __future__ import annotations

from blobkit.formats.readers.accounts import Account
from blobkit.formats.readers.npu4000.records import (
    ACT_INVOCATION,
    ACT_RANGE,
    BARRIER,
    DMA,
    DMA_CONVERSIONS,
    MAX_DMA_DIMENSIONS,
    RANGE_KINDS,
    WORK_DMA,
    WORK_DPU,
    WORK_ITEM,
    WORK_SHAVE,
)

_MASKS = "wait_mask wait_mask_hi post_mask post_mask_hi"
_DIMENSIONS = " ".join(
    f"{field}_{side}_{dimension}"
    for field in ("dim_size", "stride")
    for side in ("src", "dst")
    for dimension in range(1, MAX_DMA_DIMENSIONS)
)
_WORKLOAD_MANAGEMENT = "they tell the firmware when to fetch, which work items and DMA tasks do here"

DMA_ACCOUNT = Account(
    DMA,
    modelled=f"link_address src dst src_width dst_width barrier_en memset_en watermark_en rwf_en rws_en "
    f"acc_info {_MASKS} {_DIMENSIONS}",
    inert={
        "they set how the engine shares the bus": "src_burst_length dst_burst_length arb_qos",
        "it is clear only where the compiler lets independent tasks overlap": "ord",
        "it prefetches address translations": "atp_en",
        "they route the transfer through the memory-side cache": "src_aub dst_aub axi_user_bits_cfg",
        "they label the task in the profiling log": "hwp_id_en hwp_id hwp_skip",
        "they tell the firmware that the task has ended": "int_en int_id",
        _WORKLOAD_MANAGEMENT: "start_after clean_after",
    },
    limited={
        "num_dim": range(MAX_DMA_DIMENSIONS),
        "src_list_cfg": range(3),
        "dst_list_cfg": range(3),
        "conversion_cfg": (0, *DMA_CONVERSIONS),
        "acceleration_cfg": range(3),
    },
    features={
        "relative addresses": "lra sra dra lba_addr sba_addr dba_addr",
        "a tiled layout": "tile4_cfg",
        "a dynamic size": "dynamic_task_en src_dyn_size_cfg dst_dyn_size_cfg task_dyn_id task_dyn_addr",
        "a store of its own address": "ptr_wr_en ptr_wr_addr",
        "weight preparation": "acceleration_cfg",
        "an unknown conversion": "conversion_cfg",
    },
)
RANGE_ACCOUNT = Account(
    ACT_RANGE,
    modelled="kernel_entry text_window_base code_size",
    inert={"the firmware counts with it when the range's slot is free": "kernel_invo_count"},
    limited={"type": RANGE_KINDS},
    features={"barriers in memory": "use_ram_barriers"},
)
INVOCATION_ACCOUNT = Account(
    ACT_INVOCATION,
    modelled=f"range kernel_args kernel_range_index next_aki_wl_addr {_MASKS}",
    inert={
        "a kernel that touches the data window stops the run, since it is unmapped": "data_window_base",
        "profiling counters go there": "perf_packet_out",
        "they repeat the wait mask": "barrier_group barrier_group_mask",
        "they repeat the record's place and its list's tile": "invo_index invo_tile",
        _WORKLOAD_MANAGEMENT: "start_after clean_after",
    },
)
BARRIER_ACCOUNT = Account(
    BARRIER,
    modelled="next_same_id producer_count consumer_count real_id work_item_idx enqueue_count",
    inert={},
)
WORK_ITEM_ACCOUNT = Account(
    WORK_ITEM,
    modelled="wi_desc_ptr unit next_workitem_idx",
    inert={"it repeats which list the first record is in": "sub_unit"},
    limited={"type": (WORK_DPU, WORK_DMA, WORK_SHAVE)},
)
