"""What a DPU invariant and one of its variants ask for. Addresses are offsets in the task's own tile."""

from __future__ import annotations

from collections.abc import Iterator

from blobkit.formats.layout import Row, signed
from blobkit.formats.readers import dpu_fields as fields
from blobkit.formats.readers.dpu_finish import ChannelTable, Result, floats_only, two_stages
from blobkit.formats.readers.npu4000.dpu_accounts import INVARIANT_ACCOUNT, VARIANT_ACCOUNT
from blobkit.formats.readers.npu4000.dpu_records import HALO_REGIONS
from blobkit.formats.readers.npu4000.memory_map import MAX_TILES, cmx_address, tiles_of
from blobkit.formats.tasks.dpu import (
    ADDRESS_UNIT,
    POINTER_BYTES,
    Box,
    Copy,
    Destination,
    DpuWork,
    Plane,
    Source,
    Sparsity,
    Weights,
    stored_box,
)

OUTPUT_BITS = {code: 1 << code for code in range(6)}  # by `odu_dtype`
_FUNCTION_MODE = 2
_FUNCTION_ADDRESS_UNIT = 32
_ELEMENTWISE = {0: "add", 1: "subtract", 2: "multiply"}
_PALETTE_INDEX_BITS = {1: 1, 2: 2, 3: 4}  # by `wt_plt_cfg`
_ELEMENT_UNIT = 16
_SWIZZLE_BLOCK_BYTES = 1024
_HALO_OFFSET_BITS = 22
_HALO_WIDTH_LOW_BITS = 10
_HALO_ENABLES = tuple(f"halo_enable_{n}" for n in range(HALO_REGIONS))


def operation_of(invariant: Row) -> str:
    if invariant.elop_wload:
        return _ELEMENTWISE.get(invariant.elop_operation, "elementwise")
    return fields.sliding_operation(invariant)


def read_work(invariant: Row, variant: Row) -> DpuWork:
    operation = operation_of(invariant)
    tiles = tiles_of(variant.invariant)
    base = cmx_address(tiles[0] if tiles else 0)
    box = fields.output_box(variant)
    channels = invariant.tensor_cmp_size or fields.stored_channels(invariant)  # NPU5010 pads a few by itself
    weights = _weights(invariant, variant, base) if operation in fields.WITH_WEIGHTS else None
    output_bits = OUTPUT_BITS.get(invariant.odu_dtype, 0)
    result = _post_processing(invariant, variant, base, output_bits, has_weights=weights is not None)
    features = {
        "no tile": len(tiles) != 1,
        "a sparse second operand": variant.sb_read_en and not variant.tensor2_act_dense,
        "a swizzled table of scales alone": variant.sb_read_en and variant.wt_swizzle_key,
    }
    return DpuWork(
        operation=operation,
        sources=_sources(invariant, variant, operation, base, channels),
        window=fields.input_box(invariant, variant, operation, channels),
        padding=fields.padding(variant),
        kernel=(invariant.kernel_y, invariant.kernel_x),
        stride=fields.stride(invariant),
        destination=_destination(invariant, variant, base, box, result.dtype),
        box=box,
        weights=weights,
        finish=result.finish,
        unsupported=INVARIANT_ACCOUNT.refusal(invariant)
        or VARIANT_ACCOUNT.refusal(variant)
        or result.unsupported
        or fields.unmodelled_combination(invariant, variant, operation, output_bits)
        or fields.first_of(features),
        swizzle_block=_SWIZZLE_BLOCK_BYTES,
    )


def _post_processing(
    invariant: Row, variant: Row, base: int, output_bits: int, *, has_weights: bool
) -> Result:
    """On NPU5010 a task without weights may have a table too, for its scales."""
    has_table = has_weights or variant.sb_read_en
    table = ChannelTable(base + variant.weight_start, variant.wt_swizzle_key) if has_table else None
    if not (invariant.ppe_sb_dtype or invariant.ppe_mode):
        return two_stages(invariant, table, output_bits)
    function = base + invariant.ppe_lut_ptr * _FUNCTION_ADDRESS_UNIT
    return floats_only(
        invariant, table, output_bits, function if invariant.ppe_mode == _FUNCTION_MODE else None
    )


def _weights(invariant: Row, variant: Row, base: int) -> Weights:
    coding = fields.coding(invariant.wmode, invariant.mpe_wtbias)
    if index_bits := _PALETTE_INDEX_BITS.get(invariant.wt_plt_cfg):
        coding = coding._replace(bits=index_bits, palette=invariant.pallet[: 1 << index_bits])
    return Weights(
        base + variant.weight_start,
        base + invariant.wt_offset,
        not invariant.wt_dense,
        variant.wt_swizzle_key,
        fields.weighted_channels(invariant),
        coding,
    )


def _sources(invariant: Row, variant: Row, operation: str, base: int, channels: int) -> tuple[Source, ...]:
    start = base + invariant.act_offset[0]
    offsets = invariant.tensor_start, invariant.tensor2_start if variant.sb_read_en else variant.weight_start
    swizzles = variant.swizzle_key, variant.wt_swizzle_key
    sparsity = None if invariant.act_dense else _sparsity(invariant, variant, base)
    sources = []
    for index, (coding, factor) in enumerate(fields.operands(invariant, operation)):
        address = start + offsets[index] * ADDRESS_UNIT
        data = Plane(address, invariant.tensor_size_x, channels * coding.bits // 8, swizzles[index])
        sources.append(Source(data, coding, factor, sparsity))
    return tuple(sources)


def _sparsity(invariant: Row, variant: Row, base: int) -> Sparsity:
    """A pointer's base is the number of a tile, but each DPU reads only its own."""
    width = invariant.tensor_size_x
    bitmap = Plane(base + invariant.sparsity_addr, width, invariant.tensor_size_z // 8, variant.swizzle_key)
    pointers = Plane(base + invariant.se_addr, width, (invariant.num_ses_in_z_dir + 1) * POINTER_BYTES, 0)
    other_size = (invariant.npo2_se_size + 1) * _ELEMENT_UNIT
    return Sparsity(
        other_size if invariant.npo2_se_z_split_enable else fields.element_channels(invariant),
        None if variant.se_only_en else bitmap,
        None if variant.dense_se else pointers,
        (base + invariant.act_offset[0],) * MAX_TILES,
    )


def _destination(invariant: Row, variant: Row, base: int, box: Box, dtype: str) -> Destination:
    return Destination(
        (base + invariant.odu_ac_base,),
        dtype,
        fields.output_strides(invariant, dtype),
        invariant.odu_swizzle_key,
        tuple(_halos(invariant, variant, dtype, stored_box(box, dtype))),
        bitmap=base + invariant.sp_base if invariant.write_sp else None,
        omitted=invariant.sp_value,
    )


def _halos(invariant: Row, variant: Row, dtype: str, box: Box) -> Iterator[Copy]:
    """A halo region's x and y are the middle and the outer axis of the output as it is stored."""
    for n, enable in enumerate(_HALO_ENABLES):
        if not variant[enable]:
            continue
        axes = box._asdict()
        for own, axis in zip("xy", fields.output_order(invariant)[1:], strict=True):
            first = variant[f"halo_begin_{own}_{n}"]
            last = variant[f"halo_end_{own}_{n}"]
            axes[axis] = range(max(axes[axis].start, first), min(axes[axis].stop, last + 1))
        if not all(axes.values()):
            continue
        width = (
            variant[f"halo_target_width_msb_{n}"] << _HALO_WIDTH_LOW_BITS
            | variant[f"halo_target_width_lsb_{n}"]
        )
        strides = fields.output_strides(invariant, dtype, width)
        offset = invariant.odu_ac_base + signed(variant[f"halo_ac_adr_offset_{n}"], _HALO_OFFSET_BITS)
        bitmap = invariant.sp_base + signed(variant[f"halo_sp_adr_offset_{n}"], _HALO_OFFSET_BITS)
        selected = variant[f"halo_tile_select_{n}"]
        for start in (cmx_address(tile) for tile in range(MAX_TILES) if selected >> tile & 1):
            yield Copy(start + offset, strides, Box(**axes), start + bitmap if invariant.write_sp else None)
