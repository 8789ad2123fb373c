"""Task records. Names are from `vpu_nnrt_api_37xx.h` and `vpu_dma_hw_37xx.h` in intel/linux-npu-driver."""

from __future__ import annotations

import construct as c

from blobkit.formats.layout import Record, bits

API_VERSION = 0x70000
RANGE_KINDS = {0: "kernel", 5: "cache flush", 6: "cache invalidate", 7: "cache flush and invalidate"}

BARRIER_FIELDS = (
    "wait_mask" / c.Int64ul,
    "post_mask" / c.Int64ul,
    "barrier_group" / c.Int8ul,  # the waited barriers again: which byte of wait_mask, from 1, and that byte
    "barrier_group_mask" / c.Int8ul,
    "barrier_pad" / c.Bytes(6),
    "start_after" / c.Int32ul,
    "clean_after" / c.Int32ul,
)
_TASK_LIST = c.Struct("reserved" / c.Bytes(24), "address" / c.Int64ul, "count" / c.Int64ul)

MAPPED_INFERENCE = Record(
    "mapped inference",
    448,
    "api_version" / c.Int32ul,
    "pad_04" / c.Bytes(4),
    "reserved_08" / c.Bytes(16),
    "dma_storage" / c.Int32ul,  # ring lengths, not task counts
    "invariant_storage" / c.Int32ul,
    "variant_storage" / c.Int32ul,
    "range_storage" / c.Int32ul,
    "invocation_storage" / c.Int32ul,
    "task_storage_size" / c.Int32ul,
    *(name / _TASK_LIST for name in ("dma_0", "dma_1", "invariants", "variants", "ranges", "invocations")),
    "barriers" / _TASK_LIST,
    "reserved_148" / c.Bytes(8),
    "runtime_entry" / c.Int32ul,
    "act_rt_window_base" / c.Int32ul,
    "stack_frames" / c.Int32ul[4],
    "stack_size" / c.Int32ul,
    "code_window_buffer_size" / c.Int32ul,
    "perf_metrics_mask" / c.Int32ul,
    "runtime_version" / c.Int32ul,
    "use_schedule_embedded_rt" / c.Int8ul,
    "dpu_perf_mode" / c.Int8ul,
    "pad_17a" / c.Bytes(6),
    "reserved_180" / _TASK_LIST,
    "pad_1a8" / c.Bytes(24),
)
BARRIER = Record(
    "barrier",
    12,
    "next_same_id" / c.Int32sl,
    "producer_count" / c.Int16ul,
    "consumer_count" / c.Int16ul,
    "real_id" / c.Int8ul,
    "pad" / c.Bytes(3),
)

_DMA_HEAD = (
    "link" / bits(8, link_address=40, link_reserved=23, watermark=1),
    "config"
    / bits(
        8,
        type=2,
        burst_length=8,
        critical=1,
        interrupt_en=1,
        interrupt_trigger=7,
        skip_nr=7,
        order_forced=1,
        watermark_en=1,
        dec_en=1,
        barrier_en=1,
    ),
    "src" / c.Int64ul,
    "dst" / c.Int64ul,
    "length" / c.Int32ul,  # bytes in each plane
    "planes" / bits(4, num_planes=8, task_id=24),  # one less than their number
    "src_plane_stride" / c.Int32sl,
    "dst_plane_stride" / c.Int32sl,
)
_DMA_MASKS = ("post_mask" / c.Int64ul, "wait_mask" / c.Int64ul)
_DMA_TAIL = ("start_after" / c.Int32ul, "clean_after" / c.Int32ul, "pad" / c.Bytes(40))
DMA_TYPE_PLAIN = 0
DMA_TYPE_STRIDED = 1
PLAIN_DMA = Record("plain DMA task", 128, *_DMA_HEAD, *_DMA_MASKS, "unused" / c.Bytes(16), *_DMA_TAIL)
DMA = Record(
    "DMA task",
    128,
    *_DMA_HEAD,
    "src_width" / c.Int32ul,
    "src_stride" / c.Int32sl,
    "dst_width" / c.Int32ul,
    "dst_stride" / c.Int32sl,
    *_DMA_MASKS,
    *_DMA_TAIL,
)

ACT_RANGE = Record(
    "ACT range",
    24,
    "type" / c.Int8ul,
    "pad" / c.Bytes(3),
    "kernel_entry" / c.Int32ul,
    "text_window_base" / c.Int32ul,
    "code_size" / c.Int32ul,
    "data_sec_size" / c.Int32ul,
    "kernel_invo_count" / c.Int32ul,
)
ACT_INVOCATION = Record(
    "ACT invocation",
    64,
    "range" / c.Int32ul,
    "kernel_args" / c.Int32ul,
    "data_window_base" / c.Int32ul,
    "perf_packet_out" / c.Int32ul,
    *BARRIER_FIELDS,
    "invo_index" / c.Int32ul,
    "invo_tile" / c.Int32ul,
    "kernel_range_index" / c.Int32ul,
    "pad" / c.Bytes(4),
)


def barrier_group(wait_mask: int) -> dict[str, int]:
    """The fields that repeat a wait mask whose bits all lie in one byte."""
    byte = max(wait_mask.bit_length() - 1, 0) // 8
    return {"barrier_group": byte + 1 if wait_mask else 0, "barrier_group_mask": wait_mask >> (8 * byte)}
