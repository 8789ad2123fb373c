"""What a DPU invariant and one of its variants ask for."""

from __future__ import annotations

from blobkit.formats.layout import Row
from blobkit.formats.readers import dpu_fields as fields
from blobkit.formats.readers.npu3720.memory_map import TILE_BYTES
from blobkit.formats.tasks.dpu import Box, Destination, DpuWork, Source, Weights

_OUTPUT_DTYPES = {0: "f16", 4: "f32"}
_CASTS = tuple((f"cast_enable_{k}", f"cast_offset_{k}") for k in range(3))  # copies to other tiles
_PIXELS_PER_SEGMENT_UNIT = 4


def operation_of(invariant: Row) -> str:
    if invariant.elop_wload:
        return "add"
    return fields.sliding_operation(invariant)


def read_work(invariant: Row, variant: Row) -> DpuWork:
    operation = operation_of(invariant)
    has_weights = operation in ("convolution", "depthwise")
    box = fields.output_box(variant)
    y, x, z = fields.input_box(variant)
    channels = fields.weighted_channels(invariant)
    if operation == "add":
        z = box.z
    elif operation == "convolution":
        z = range(channels)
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
    return DpuWork(
        operation=operation,
        sources=_sources(invariant, variant, operation),
        window=Box(y, x, z),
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
        pool_weight=fields.half(invariant.pool_wt_data),
        scale_and_bias=(1.0, 0.0) if invariant.ppe_fp_bypass else scale_and_bias,
        negative_slope=invariant.ppe_fp_prelu if invariant.ppe_fp_prelu_en else None,
        clamp=fields.upper_clamp(invariant),
        unsupported=fields.unmodelled_feature(
            invariant,
            variant,
            has_weights=has_weights,
            writes_floats=invariant.odu_dtype in _OUTPUT_DTYPES,
            has_lower_clamp=invariant.ppe_scale_lclamp != fields.NO_LOW_CLAMP,
        ),
    )


def _sources(invariant: Row, variant: Row, operation: str) -> tuple[Source, ...]:
    channels = fields.stored_channels(invariant)
    split = invariant.se_seg_size * _PIXELS_PER_SEGMENT_UNIT if invariant.sp_se_tbl_segment else None
    first, second = invariant.act_offset[:2]
    offsets = (invariant.tensor_start, invariant.weight_start) if operation == "add" else (0,)
    return tuple(
        Source(
            first + offset * fields.ADDRESS_UNIT,
            invariant.tensor_size_x,
            channels * fields.input_element_bytes(invariant),
            variant.swizzle_key,
            split,
            second + TILE_BYTES + offset * fields.ADDRESS_UNIT,
        )
        for offset in offsets
    )


def _destination(invariant: Row) -> Destination:
    dtype = _OUTPUT_DTYPES.get(invariant.odu_dtype, "u8")
    step = int(dtype[1:]) // 8
    strides = {}
    last = {"y": invariant.te_dim_y, "x": invariant.te_dim_x, "z": invariant.te_dim_z}
    for axis in fields.PERMUTATIONS[invariant.permutation % len(fields.PERMUTATIONS)]:
        strides[axis] = step
        step *= last[axis] + 1
    base = invariant.base_adr[0]
    addresses = (
        base,
        *[base + invariant[at] * fields.ADDRESS_UNIT for used, at in _CASTS if invariant[used]],
    )
    return Destination(
        addresses, dtype, (strides["y"], strides["x"], strides["z"]), invariant.odu_swizzle_key
    )
