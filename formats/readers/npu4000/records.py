"""Task records. Names are from `vpu_nnrt_api_40xx.h`, `vpu_nnrt_wlm.h` and `vpu_dma_hw_40xx.h` in
intel/linux-npu-driver, except that every task calls its barrier masks `wait_mask` and `post_mask`."""

from __future__ import annotations

import construct as c

from blobkit.formats.layout import Record, bits
from blobkit.formats.readers.npu4000.memory_map import MAX_TILES, SHAVES_PER_TILE

_U8, _U16, _U32, _U64 = c.Int8ul, c.Int16ul, c.Int32ul, c.Int64ul

RANGE_KINDS = {
    0: "kernel",
    5: "cache flush",
    6: "cache invalidate",
    7: "cache flush and invalidate",
    8: "cache prefetch",
}
WORK_DPU, WORK_DMA, WORK_SHAVE = range(3)
DMA_CONVERSIONS = {1: ("i8", "i4"), 3: ("f32", "f16"), 4: ("f32", "bf16")}
DMA_LIST_ABSOLUTE = 1  # 2 is relative
DMA_COMPRESS = 1  # 2 decompresses
DMA_WATERMARK = 1  # the engine sets this bit of a finished record's link, if watermark_en asks
MAX_DMA_DIMENSIONS = 6

BARRIER_FIELDS = (
    "wait_mask_hi" / _U64,
    "wait_mask" / _U64,
    "post_mask_hi" / _U64,
    "post_mask" / _U64,
    "barrier_group" / _U8,  # obsolete, like the next
    "barrier_group_mask" / _U8,
    "barrier_pad" / c.Bytes(6),
    "start_after" / _U32,
    "clean_after" / _U32,
)
_REFERENCE = c.Struct("reserved" / c.Bytes(24), "address" / _U64, "count" / _U64)
_SHAVE_RUNTIME = (
    "reserved_runtime" / c.Bytes(8),
    "runtime_entry" / _U64,
    "act_rt_window_base" / _U64,
    "stack_frames" / _U32[MAX_TILES * SHAVES_PER_TILE],  # the top of each SHAVE's stack
    "stack_size" / _U32,
    "code_window_buffer_size" / _U32,
    "perf_metrics_mask" / _U32,
    "runtime_version" / _U32,
    "use_schedule_embedded_rt" / _U8,
    "dpu_perf_mode" / _U8,
    "pad_runtime" / c.Bytes(6),
)
TILE_LISTS = ("dma_ddr", "dma_cmx", "invariants", "variants", "ranges", "invocations")
_STORAGE = ("dma_ddr", "dma_cmx", "invariant", "variant", "range", "invocation", "media")

MAPPED_INFERENCE = Record(
    "mapped inference",
    1728,
    "api_version" / _U32,
    "pad_04" / c.Bytes(4),
    "reserved_08" / c.Bytes(8),
    "logaddr_dma_hwp" / _U64,
    "reserved_18" / c.Bytes(8),
    *(f"{name}_storage" / _U32 for name in _STORAGE),
    "task_storage_size" / _U32,
    *(f"{name}_{tile}" / _REFERENCE for name in TILE_LISTS for tile in range(MAX_TILES)),
    "media_tasks" / _REFERENCE,
    "barrier_configs" / _REFERENCE,
    *_SHAVE_RUNTIME,
    "hwp_workpoint_cfg_addr" / _U64,
    "managed_inference" / _REFERENCE,
)
MANAGED_INFERENCE = Record(
    "managed inference",
    704,
    "api_version" / _U32,
    "final_barrier" / _U32,
    "work_items" / _REFERENCE,
    "task_configs" / _REFERENCE,  # the barriers
    "reserved_58" / c.Bytes(160),
    "barriers_configuration" / _REFERENCE,
    "num_of_barrier_reprogrammings" / _REFERENCE,
    "initial_barriers" / _REFERENCE,
    "nnrt_config" / _REFERENCE,
    *(f"{name}_used" / _U8 for name in ("actshv", "dpu", "media", "dma_from_ddr", "dma_from_cmx")),
    "pad_19d" / c.Bytes(2),
    "barrier_programming_mode" / _U8,
    "inference_info" / _REFERENCE,
    "barrier_configuration_stride" / _U32,
    "inference_feature_cfg" / _U8,
    "pad_1cd" / c.Bytes(3),
    "model_identifier" / _U32,
    "pad_1d4" / c.Bytes(228),
    "bootstrap_workitems_count" / _U32,
    "pad_2bc" / c.Bytes(4),
)
RUNTIME_CONFIG = Record(
    "runtime configuration", 112, *_SHAVE_RUNTIME, "logaddr_dma_hwp" / _U64, "hwp_workpoint_cfg_addr" / _U64
)
WORK_ITEM = Record(
    "work item",
    64,
    "wi_desc_ptr" / _U64,
    "type" / _U8,
    "unit" / _U8,  # a DMA port or a tile
    "sub_unit" / _U8,
    "pad_0b" / c.Bytes(1),
    "next_workitem_idx" / _U32,
    "pad_10" / c.Bytes(48),
)
BARRIER = Record(
    "barrier",
    24,
    "next_same_id" / c.Int32sl,
    "producer_count" / _U16,
    "consumer_count" / _U16,
    "real_id" / _U8,
    "pad" / c.Bytes(3),
    "work_item_idx" / _U32,
    "enqueue_count" / _U32,
    "reserved" / c.Bytes(4),
)
INITIAL_BARRIER = Record("initial barrier", 4, "barrier" / _U32)

DMA = Record(
    "DMA task",
    224,
    "link" / bits(8, link_address=48, link_reserved=15, lra=1),
    "lba_addr" / _U32,
    "src_aub" / _U8,
    "reserved_0d" / c.Bytes(1),
    "dst_aub" / _U8,
    "reserved_0f" / c.Bytes(1),
    "cfg"
    / bits(
        8,
        num_dim=3,  # one less than their number, like each dim_size
        int_en=1,
        int_id=8,
        src_burst_length=4,
        dst_burst_length=4,
        arb_qos=8,
        ord=1,
        barrier_en=1,
        memset_en=1,
        atp_en=1,
        watermark_en=1,
        rwf_en=1,
        rws_en=1,
        src_list_cfg=2,
        dst_list_cfg=2,
        conversion_cfg=3,
        acceleration_cfg=2,
        tile4_cfg=2,
        axi_user_bits_cfg=2,
        hwp_id_en=1,
        hwp_id=12,
        hwp_skip=1,
        dynamic_task_en=1,
        ptr_wr_en=1,
    ),
    "src_width" / _U32,
    "dst_width" / _U32,
    "acc_info" / _U64,  # or the value of a memset
    "source" / bits(8, src=48, src_reserved=15, sra=1),
    "destination" / bits(8, dst=48, dst_reserved=15, dra=1),
    "sba_addr" / _U32,
    "dba_addr" / _U32,
    "post_mask" / _U64,
    "wait_mask" / _U64,
    "post_mask_hi" / _U64,
    "wait_mask_hi" / _U64,
    *(
        field
        for n in (1, 2)
        for field in (
            f"dim_size_src_{n}" / _U32,
            f"dim_size_dst_{n}" / _U32,
            f"stride_src_{n}" / c.Int32sl,
            f"stride_dst_{n}" / c.Int32sl,
        )
    ),
    *(f"dim_size_{side}_{n}" / _U16 for side in ("src", "dst") for n in (3, 4)),
    "dim_size_src_5" / _U16,
    "src_dyn_size_cfg" / _U16,
    "dim_size_dst_5" / _U16,
    "dst_dyn_size_cfg" / _U16,
    *(f"stride_{side}_{n}" / c.Int32sl for n in (3, 4, 5) for side in ("src", "dst")),
    "task_dyn_id" / _U16,
    "reserved_aa" / c.Bytes(2),
    "task_dyn_addr" / _U32,
    "ptr_wr_addr" / _U32,
    "reserved_b4" / c.Bytes(12),
    "start_after" / _U32,
    "clean_after" / _U32,
    "pad" / c.Bytes(24),
)
DMA_CODEC = Record(
    "DMA task's acc_info",
    8,
    "codec"
    / bits(
        8,
        dtype=2,
        reserved_1=1,
        sparse=1,
        bitc_en=1,
        z=10,
        bitmap_buf_sz=19,
        reserved_2=3,
        bitmap_base_addr=27,
    ),
)

ACT_RANGE = Record(
    "ACT range",
    40,
    "type" / _U8,
    "use_ram_barriers" / _U8,
    "pad_02" / c.Bytes(6),
    "kernel_entry" / _U64,
    "text_window_base" / _U64,
    "code_size" / _U32,
    "reserved_1c" / c.Bytes(4),
    "kernel_invo_count" / _U32,
    "pad_24" / c.Bytes(4),
)
ACT_INVOCATION = Record(
    "ACT invocation",
    96,
    "range" / _U64,  # where a DMA task will have put it in CMX
    "kernel_args" / _U64,
    "data_window_base" / _U64,
    "perf_packet_out" / _U64,
    *BARRIER_FIELDS,
    "invo_index" / _U32,
    "invo_tile" / _U32,
    "kernel_range_index" / _U32,
    "next_aki_wl_addr" / _U32,
)
