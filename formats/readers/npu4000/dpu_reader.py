"""What a DPU invariant and one of its variants ask for. Addresses are offsets in the task's own tile."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from blobkit.formats.layout import Row, signed
from blobkit.formats.readers import dpu_fields as fields
from blobkit.formats.readers.npu4000.dpu_records import HALO_REGIONS
from blobkit.formats.readers.npu4000.memory_map import MAX_TILES, cmx_address, tiles_of
from blobkit.formats.tasks.dpu import Box, Copy, Destination, DpuWork, Source, Weights

_OUTPUT_DTYPES = {(4, 1, 0): "f16", (4, 0, 1): "f16", (5, 0, 0): "f32"}  # by size code, conversion and bypass
_FUNCTION_MODE = 2
_FUNCTION_ADDRESS_UNIT = 32
_ELEMENTWISE = {0: "add", 1: "subtract", 2: "multiply"}
_SWIZZLE_BLOCK_BYTES = 1024
_HALO_OFFSET_BITS = 22
_HALO_WIDTH_LOW_BITS = 10


def operation_of(invariant: Row) -> str:
    if invariant.elop_wload:
        return _ELEMENTWISE.get(invariant.elop_operation, "elementwise")
    return fields.sliding_operation(invariant)


def _is_float_only(invariant: Row) -> bool:
    """NPU5010 has another post-processor, all in FP32, and with it other ways to find weights."""
    return bool(invariant.ppe_sb_dtype or invariant.ppe_mode)


def read_work(invariant: Row, variant: Row) -> DpuWork:
    operation = operation_of(invariant)
    tiles = tiles_of(variant.invariant)
    base = cmx_address(tiles[0] if tiles else 0)
    box = fields.output_box(variant)
    y, x, z = fields.input_box(variant)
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
        pool_weight=fields.half(invariant.pool_wt_data),
        scale_and_bias=(1.0, 0.0) if invariant.ppe_fp_bypass else scale_and_bias,
        negative_slope=invariant.ppe_fp_prelu if invariant.ppe_fp_prelu_en else None,
        clamp=_clamp(invariant),
        unsupported=_unsupported(invariant, variant, weights is not None),
        function_table=function_table if invariant.ppe_mode == _FUNCTION_MODE else None,
        swizzle_block=_SWIZZLE_BLOCK_BYTES,
    )


def _clamp(invariant: Row) -> tuple[float, float]:
    if _is_float_only(invariant):
        return struct.unpack(
            "<2f", struct.pack("<2I", invariant.ppe_scale_lclamp, invariant.ppe_scale_hclamp)
        )
    return fields.upper_clamp(invariant)


def _weights(invariant: Row, variant: Row, base: int) -> Weights:
    channels = fields.weighted_channels(invariant)
    table = base + variant.weight_start
    start = base + invariant.wt_offset
    return Weights(table, start, not invariant.wt_dense, variant.wt_swizzle_key, channels)


def _sources(invariant: Row, variant: Row, base: int) -> tuple[Source, ...]:
    # NPU5010 pads a few channels to 16 by itself.
    channels = invariant.tensor_cmp_size or fields.stored_channels(invariant)
    offsets = (invariant.tensor_start, variant.weight_start) if invariant.elop_wload else (0,)
    return tuple(
        Source(
            base + invariant.act_offset[0] + offset * fields.ADDRESS_UNIT,
            invariant.tensor_size_x,
            channels * fields.input_element_bytes(invariant),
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
    order = fields.PERMUTATIONS[invariant.permutation % len(fields.PERMUTATIONS)]
    size = int(dtype[1:]) // 8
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
            first = variant[f"halo_begin_{own}_{n}"]
            last = variant[f"halo_end_{own}_{n}"]
            axes[axis] = range(max(axes[axis].start, first), min(axes[axis].stop, last + 1))
        width = (
            variant[f"halo_target_width_msb_{n}"] << _HALO_WIDTH_LOW_BITS
            | variant[f"halo_target_width_lsb_{n}"]
        )
        offset = invariant.odu_ac_base + signed(variant[f"halo_ac_adr_offset_{n}"], _HALO_OFFSET_BITS)
        for tile in range(MAX_TILES):
            is_selected = variant[f"halo_tile_select_{n}"] >> tile & 1
            if is_selected and all(axes.values()):
                strides = _strides(invariant, order, element_bytes, width)
                yield Copy(cmx_address(tile) + offset, strides, Box(**axes))


def _unsupported(invariant: Row, variant: Row, has_weights: bool) -> str | None:
    shared = fields.unmodelled_feature(
        invariant,
        variant,
        has_weights=has_weights,
        writes_floats=_output_dtype(invariant) is not None,
        has_lower_clamp=invariant.ppe_scale_lclamp != fields.NO_LOW_CLAMP and not _is_float_only(invariant),
    )
    features = {
        "an unknown elementwise operation": invariant.elop_wload
        and invariant.elop_operation not in _ELEMENTWISE,
        "an unknown post-processing mode": invariant.ppe_mode > _FUNCTION_MODE,
        "no tile": len(tiles_of(variant.invariant)) != 1,
    }
    return shared or next(filter(features.get, features), None)
