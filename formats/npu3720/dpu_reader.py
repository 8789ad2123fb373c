"""What a DPU invariant and one of its variants ask for."""

from __future__ import annotations

import math
import struct

from blobkit.formats.dpu import Box, Destination, DpuWork, Source, Weights
from blobkit.formats.layout import Row
from blobkit.formats.npu3720.memory_map import TILE_BYTES

_F16_INPUT, _BF16_INPUT = 0, 5
_OUTPUT_DTYPES = {0: "f16", 4: "f32"}
_MAX_POOL = 2
_PERMUTATIONS = ("zxy", "zyx", "yzx", "yxz", "xzy", "xyz")  # innermost first
_NO_HIGH_CLAMP, _NO_LOW_CLAMP = 0x7FFFFFFF, 0x80000000
_ADDRESS_UNIT = 16
_CASTS = tuple((f"cast_enable_{k}", f"cast_offset_{k}") for k in range(3))  # copies to other tiles
_COMPRESSED_CHANNELS = 4  # in each pixel of a first layer's input, which the DPU reads as 16
_PIXELS_PER_SEGMENT_UNIT = 4


def operation_of(invariant: Row) -> str:
    if invariant.elop_wload:
        return "add"
    if invariant.workload_operation == _MAX_POOL:
        return "max pool"
    if invariant.pool_wt_rd_dis:
        return "average pool"
    return "depthwise" if invariant.dw_input else "convolution"


def read_work(invariant: Row, variant: Row) -> DpuWork:
    operation = operation_of(invariant)
    has_weights = operation in ("convolution", "depthwise")
    box = Box(
        range(variant.te_beg_y, variant.te_end_y + 1),
        range(variant.te_beg_x, variant.te_end_x + 1),
        range(variant.te_beg_z, variant.te_end_z + 1),
    )
    y = _stretch(variant.workload_start_y, variant.workload_size_y)
    x = _stretch(variant.workload_start_x, variant.workload_size_x)
    z = _stretch(variant.workload_start_z, variant.workload_size_z)
    # A first layer stores weights only for the channels in its pattern.
    channels = invariant.cm_sp_pattern.bit_count() if invariant.layer1_wt_sp_ins else invariant.tensor_size_z
    stride_x = invariant.stride + 1
    weights = Weights(
        variant.weight_table_offset,
        invariant.wt_offset,
        not invariant.wt_dense,
        variant.wt_swizzle_key,
        channels,
    )
    from_table = has_weights and not invariant.ppe_fp_scale_override
    scale_and_bias = None if from_table else (invariant.ppe_fp_scale, invariant.ppe_fp_bias)
    high = invariant.ppe_scale_hclamp
    return DpuWork(
        operation=operation,
        sources=_sources(invariant, variant, operation),
        window=Box(
            y, x, box.z if operation == "add" else range(channels) if operation == "convolution" else z
        ),
        padding=(
            variant.pad_count_up,
            variant.pad_count_down,
            variant.pad_count_left,
            variant.pad_count_right,
        ),
        kernel=(invariant.kernel_y, invariant.kernel_x),
        stride=(invariant.stride_y + 1 if invariant.stride_y_en else stride_x, stride_x),
        destination=_destination(invariant),
        box=box,
        weights=weights if has_weights else None,
        pool_weight=_half(invariant.pool_wt_data),
        scale_and_bias=(1.0, 0.0) if invariant.ppe_fp_bypass else scale_and_bias,
        negative_slope=invariant.ppe_fp_prelu if invariant.ppe_fp_prelu_en else None,
        clamp=(-math.inf, math.inf if high == _NO_HIGH_CLAMP else _half(high)),
        unsupported=_unsupported(invariant, variant, has_weights),
    )


def _stretch(start: int, size: int) -> range:
    return range(start, start + size)


def _half(word: int) -> float:
    value: float = struct.unpack("<e", struct.pack("<H", word & 0xFFFF))[0]
    return value


def _sources(invariant: Row, variant: Row, operation: str) -> tuple[Source, ...]:
    element_bytes = 2 if invariant.amode in (_F16_INPUT, _BF16_INPUT) else 1
    channels = _COMPRESSED_CHANNELS if invariant.layer1_cmp_en else invariant.tensor_size_z
    split = invariant.se_seg_size * _PIXELS_PER_SEGMENT_UNIT if invariant.sp_se_tbl_segment else None
    first, second = invariant.act_offset[:2]
    offsets = (invariant.tensor_start, invariant.weight_start) if operation == "add" else (0,)
    return tuple(
        Source(
            first + offset * _ADDRESS_UNIT,
            invariant.tensor_size_x,
            channels * element_bytes,
            variant.swizzle_key,
            split,
            second + TILE_BYTES + offset * _ADDRESS_UNIT,
        )
        for offset in offsets
    )


def _destination(invariant: Row) -> Destination:
    dtype = _OUTPUT_DTYPES.get(invariant.odu_dtype, "u8")
    step, strides = int(dtype[1:]) // 8, {}
    last = {"y": invariant.te_dim_y, "x": invariant.te_dim_x, "z": invariant.te_dim_z}
    for axis in _PERMUTATIONS[invariant.permutation % len(_PERMUTATIONS)]:
        strides[axis] = step
        step *= last[axis] + 1
    base = invariant.base_adr[0]
    addresses = (base, *[base + invariant[at] * _ADDRESS_UNIT for used, at in _CASTS if invariant[used]])
    return Destination(
        addresses, dtype, (strides["y"], strides["x"], strides["z"]), invariant.odu_swizzle_key
    )


def _unsupported(invariant: Row, variant: Row, has_weights: bool) -> str | None:
    features = {
        "quantised input": invariant.amode != _F16_INPUT,
        "quantised weights": has_weights and invariant.wmode != _F16_INPUT,
        "quantised output": invariant.odu_dtype not in _OUTPUT_DTYPES,
        "palettised weights": invariant.wt_plt_cfg,
        "sparse activations": not invariant.act_dense or invariant.sp_out_en,
        "a storage-element table": not variant.dense_se,
        "a continued convolution": variant.conv_cond,
        "gaps in its input channels": invariant.layer1_wt_sp_ins
        and invariant.cm_sp_pattern & invariant.cm_sp_pattern + 1,
        "a lower clamp": invariant.ppe_scale_lclamp != _NO_LOW_CLAMP,
        "an unknown output layout": invariant.permutation >= len(_PERMUTATIONS),
    }
    return next(filter(features.get, features), None)
