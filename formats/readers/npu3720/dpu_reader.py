"""What a DPU invariant and one of its variants ask for."""

from __future__ import annotations

from blobkit.formats.layout import Row
from blobkit.formats.readers import dpu_fields as fields
from blobkit.formats.readers.dpu_finish import ChannelTable, two_stages
from blobkit.formats.readers.npu3720.dpu_accounts import INVARIANT_ACCOUNT, VARIANT_ACCOUNT
from blobkit.formats.tasks.dpu import (
    ADDRESS_UNIT,
    POINTER_BYTES,
    Destination,
    DpuWork,
    Plane,
    Source,
    Sparsity,
    Weights,
)

OUTPUT_BITS = {0: 16, 1: 8, 2: 8, 3: 8, 4: 32, 5: 4, 6: 2, 8: 1}  # by `odu_dtype`
_CASTS = tuple((f"cast_enable_{k}", f"cast_offset_{k}") for k in range(3))  # copies to other tiles
_ELEMENTS_PER_SEGMENT_UNIT = 4


def operation_of(invariant: Row) -> str:
    if invariant.elop_wload:
        return "add"
    return fields.sliding_operation(invariant)


def read_work(invariant: Row, variant: Row) -> DpuWork:
    operation = operation_of(invariant)
    weights = _weights(invariant, variant) if operation in fields.WITH_WEIGHTS else None
    output_bits = OUTPUT_BITS.get(invariant.odu_dtype, 0)
    result = two_stages(invariant, weights and ChannelTable(weights.table, weights.swizzle), output_bits)
    box = fields.output_box(variant)
    window = fields.input_box(invariant, variant, operation, fields.stored_channels(invariant))
    return DpuWork(
        operation=operation,
        sources=_sources(invariant, variant, operation),
        window=window._replace(z=box.z) if operation == "add" else window,
        padding=fields.padding(variant),
        kernel=(invariant.kernel_y, invariant.kernel_x),
        stride=fields.stride(invariant),
        destination=_destination(invariant, result.dtype),
        box=box,
        weights=weights,
        finish=result.finish,
        unsupported=INVARIANT_ACCOUNT.refusal(invariant)
        or VARIANT_ACCOUNT.refusal(variant)
        or result.unsupported
        or fields.unmodelled_combination(invariant, variant, operation, output_bits),
    )


def _weights(invariant: Row, variant: Row) -> Weights:
    return Weights(
        variant.weight_table_offset,
        invariant.wt_offset,
        not invariant.wt_dense,
        variant.wt_swizzle_key,
        fields.weighted_channels(invariant),
        fields.coding(invariant.wmode, invariant.mpe_wtbias),
    )


def _sources(invariant: Row, variant: Row, operation: str) -> tuple[Source, ...]:
    """An input split by rows has a segment on each tile."""
    channels = fields.stored_channels(invariant)
    first, second = invariant.act_offset[:2]
    split = None
    if invariant.sp_se_tbl_segment:
        unit = _ELEMENTS_PER_SEGMENT_UNIT if variant.dense_se else 1
        split = invariant.se_seg_size * unit // (invariant.num_ses_in_z_dir + 1)
    if variant.dense_se:  # the register that would point to the second segment's table
        second += invariant.se_sp_addr[2] * ADDRESS_UNIT
    offsets = (
        (invariant.tensor_start, invariant.weight_start) if operation == "add" else (invariant.tensor_start,)
    )
    swizzles = variant.swizzle_key, variant.wt_swizzle_key
    sparsity = None if invariant.act_dense else _sparsity(invariant, variant, split)
    sources = []
    for index, (coding, factor) in enumerate(fields.operands(invariant, operation)):
        offset = offsets[index] * ADDRESS_UNIT
        pixel_bytes = channels * coding.bits // 8
        data = Plane(
            first + offset, invariant.tensor_size_x, pixel_bytes, swizzles[index], split, second + offset
        )
        sources.append(Source(data, coding, factor, sparsity))
    return tuple(sources)


def _sparsity(invariant: Row, variant: Row, split: int | None) -> Sparsity:
    table, bitmap, second_table, second_bitmap = invariant.se_sp_addr[:4]
    width = invariant.tensor_size_x
    bitmap_bytes = max(invariant.tensor_size_z // 8, 1)
    table_bytes = (invariant.num_ses_in_z_dir + 1) * POINTER_BYTES
    bitmap_split = None if split is None else invariant.sp_seg_size * ADDRESS_UNIT // bitmap_bytes
    return Sparsity(
        fields.element_channels(invariant),
        Plane(bitmap, width, bitmap_bytes, variant.swizzle_key, bitmap_split, second_bitmap),
        None if variant.dense_se else Plane(table, width, table_bytes, 0, split, second_table),
        invariant.act_offset[:2],
    )


def _destination(invariant: Row, dtype: str) -> Destination:
    base = invariant.base_adr[0]
    return Destination(
        (base, *[base + invariant[at] * ADDRESS_UNIT for used, at in _CASTS if invariant[used]]),
        dtype,
        fields.output_strides(invariant, dtype),
        invariant.odu_swizzle_key,
        bitmap=invariant.sp_base if invariant.write_sp else None,
        omitted=invariant.sp_value,
    )
