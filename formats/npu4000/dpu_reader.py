"""What a DPU invariant and one of its variants ask for. Addresses are offsets in the task's own tile."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator

from blobkit.formats.dpu import Box, Copy, Destination, DpuWork, Source, Weights
from blobkit.formats.layout import Row
from blobkit.formats.npu4000.dpu_records import HALO_REGIONS
from blobkit.formats.npu4000.memory_map import MAX_TILES, cmx_address, tiles_of

_F16_INPUT, _BF16_INPUT = 0, 5
_OUTPUT_DTYPES = {(4, 1, 0): "f16", (4, 0, 1): "f16", (5, 0, 0): "f32"}  # by size code, conversion and bypass
_MAX_POOL = 2
_FUNCTION_MODE, _FUNCTION_ADDRESS_UNIT = 2, 32
_ELEMENTWISE = {0: "add", 1: "subtract", 2: "multiply"}
_PERMUTATIONS = ("zxy", "zyx", "yzx", "yxz", "xzy", "xyz")  # innermost first
_NO_HIGH_CLAMP, _NO_LOW_CLAMP = 0x7FFFFFFF, 0x80000000
_ADDRESS_UNIT = 16
_SWIZZLE_BLOCK_BYTES = 1024
_COMPRESSED_CHANNELS = 4  # in each pixel of a first layer's input, which the DPU reads as 16
_HALO_OFFSET_BITS, _HALO_WIDTH_LOW_BITS = 22, 10


def operation_of(invariant: Row) -> str:
    if invariant.elop_wload:
        return _ELEMENTWISE.get(invariant.elop_operation, "elementwise")
    if invariant.workload_operation == _MAX_POOL:
        return "max pool"
    if invariant.pool_wt_rd_dis:
        return "average pool"
    return "depthwise" if invariant.dw_input else "convolution"


def _is_float_only(invariant: Row) -> bool:
    """NPU5010 has another post-processor, all in FP32, and with it other ways to find weights."""
    return bool(invariant.ppe_sb_dtype or invariant.ppe_mode)


def read_work(invariant: Row, variant: Row) -> DpuWork:
    operation, tiles = operation_of(invariant), tiles_of(variant.invariant)
    base = cmx_address(tiles[0] if tiles else 0)
    box = Box(*(range(variant[f"te_beg_{axis}"], variant[f"te_end_{axis}"] + 1) for axis in "yxz"))
    starts, sizes = ([variant[f"workload_{part}_{axis}"] for axis in "yxz"] for part in ("start", "size"))
    y, x, z = (range(start, start + size) for start, size in zip(starts, sizes, strict=True))
    weights = _weights(invariant, variant, base) if operation in ("convolution", "depthwise") else None
    from_table = weights is not None and not invariant.ppe_fp_scale_override
    scale_and_bias = None if from_table else (invariant.ppe_fp_scale, invariant.ppe_fp_bias)
    function_table = base + invariant.ppe_lut_ptr * _FUNCTION_ADDRESS_UNIT
    stride_x = invariant.stride + 1
    return DpuWork(
        operation=operation,
        sources=_sources(invariant, variant, base),
        window=Box(
            y, x, range(weights.channels) if weights and operation == "convolution" else z[: len(box.z)]
        ),
        padding=(
            variant.pad_count_up,
            variant.pad_count_down,
            variant.pad_count_left,
            variant.pad_count_right,
        ),
        kernel=(invariant.kernel_y, invariant.kernel_x),
        stride=(invariant.stride_y + 1 if invariant.stride_y_en else stride_x, stride_x),
        destination=_destination(invariant, variant, base, box),
        box=box,
        weights=weights,
        pool_weight=_half(invariant.pool_wt_data),
        scale_and_bias=(1.0, 0.0) if invariant.ppe_fp_bypass else scale_and_bias,
        negative_slope=invariant.ppe_fp_prelu if invariant.ppe_fp_prelu_en else None,
        clamp=_clamp(invariant),
        unsupported=_unsupported(invariant, variant, weights is not None),
        function_table=function_table if invariant.ppe_mode == _FUNCTION_MODE else None,
        swizzle_block=_SWIZZLE_BLOCK_BYTES,
    )


def _half(word: int) -> float:
    value: float = struct.unpack("<e", struct.pack("<H", word & 0xFFFF))[0]
    return value


def _clamp(invariant: Row) -> tuple[float, float]:
    low, high = invariant.ppe_scale_lclamp, invariant.ppe_scale_hclamp
    if _is_float_only(invariant):
        return struct.unpack("<2f", struct.pack("<2I", low, high))
    return -math.inf, math.inf if high == _NO_HIGH_CLAMP else _half(high)


def _weights(invariant: Row, variant: Row, base: int) -> Weights:
    # A first layer stores weights only for the channels in its pattern.
    channels = invariant.cm_sp_pattern.bit_count() if invariant.layer1_wt_sp_ins else invariant.tensor_size_z
    table, start = base + variant.weight_start, base + invariant.wt_offset
    return Weights(table, start, not invariant.wt_dense, variant.wt_swizzle_key, channels)


def _sources(invariant: Row, variant: Row, base: int) -> tuple[Source, ...]:
    element_bytes = 2 if invariant.amode in (_F16_INPUT, _BF16_INPUT) else 1
    channels = _COMPRESSED_CHANNELS if invariant.layer1_cmp_en else invariant.tensor_size_z
    channels = invariant.tensor_cmp_size or channels  # NPU5010 pads a few channels to 16 by itself
    offsets = (invariant.tensor_start, variant.weight_start) if invariant.elop_wload else (0,)
    return tuple(
        Source(
            base + invariant.act_offset[0] + offset * _ADDRESS_UNIT,
            invariant.tensor_size_x,
            channels * element_bytes,
            variant.swizzle_key,
        )
        for offset in offsets
    )


def _strides(invariant: Row, order: str, element_bytes: int, middle: int) -> tuple[int, int, int]:
    """Along y, x and z, for a tensor with `middle` elements along the second axis of `order`."""
    row = element_bytes * (invariant[f"te_dim_{order[0]}"] + 1)
    strides = dict(zip(order, (element_bytes, row, row * middle), strict=True))
    return strides["y"], strides["x"], strides["z"]


def _output_dtype(invariant: Row) -> str | None:
    return _OUTPUT_DTYPES.get((invariant.odu_dtype, invariant.ppe_fp_convert, invariant.ppe_fp_bypass))


def _destination(invariant: Row, variant: Row, base: int, box: Box) -> Destination:
    dtype = _output_dtype(invariant) or "u8"
    order, size = _PERMUTATIONS[invariant.permutation % len(_PERMUTATIONS)], int(dtype[1:]) // 8
    return Destination(
        (base + invariant.odu_ac_base,),
        dtype,
        _strides(invariant, order, size, invariant[f"te_dim_{order[1]}"] + 1),
        invariant.odu_swizzle_key,
        tuple(_halos(invariant, variant, order, size, box)),
    )


def _halos(invariant: Row, variant: Row, order: str, element_bytes: int, box: Box) -> Iterator[Copy]:
    """A halo region's x and y are the middle and the outer axis of the output as it is stored."""
    for n in range(HALO_REGIONS):
        if not variant[f"halo_enable_{n}"]:
            continue
        axes = box._asdict()
        for own, axis in zip("xy", order[1:], strict=True):
            first, last = variant[f"halo_begin_{own}_{n}"], variant[f"halo_end_{own}_{n}"]
            axes[axis] = range(max(axes[axis].start, first), min(axes[axis].stop, last + 1))
        width = (
            variant[f"halo_target_width_msb_{n}"] << _HALO_WIDTH_LOW_BITS
            | variant[f"halo_target_width_lsb_{n}"]
        )
        offset = invariant.odu_ac_base + variant[f"halo_ac_adr_offset_{n}"]
        offset -= (variant[f"halo_ac_adr_offset_{n}"] >> _HALO_OFFSET_BITS - 1) << _HALO_OFFSET_BITS
        for tile in range(MAX_TILES):
            if variant[f"halo_tile_select_{n}"] >> tile & 1 and all(axes.values()):
                strides = _strides(invariant, order, element_bytes, width)
                yield Copy(cmx_address(tile) + offset, strides, Box(**axes))


def _unsupported(invariant: Row, variant: Row, has_weights: bool) -> str | None:
    features = {
        "quantised input": invariant.amode != _F16_INPUT,
        "quantised weights": has_weights and invariant.wmode != _F16_INPUT,
        "quantised output": not _output_dtype(invariant),
        "palettised weights": invariant.wt_plt_cfg,
        "sparse activations": not invariant.act_dense or invariant.sp_out_en,
        "a storage-element table": not variant.dense_se,
        "a continued convolution": variant.conv_cond,
        "gaps in its input channels": invariant.layer1_wt_sp_ins
        and invariant.cm_sp_pattern & invariant.cm_sp_pattern + 1,
        "a lower clamp": invariant.ppe_scale_lclamp != _NO_LOW_CLAMP and not _is_float_only(invariant),
        "an unknown output layout": invariant.permutation >= len(_PERMUTATIONS),
        "an unknown elementwise operation": invariant.elop_wload
        and invariant.elop_operation not in _ELEMENTWISE,
        "an unknown post-processing mode": invariant.ppe_mode > _FUNCTION_MODE,
        "no tile": len(tiles_of(variant.invariant)) != 1,
    }
    return next(filter(features.get, features), None)
