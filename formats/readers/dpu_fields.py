"""What the fields of DPU records mean, as far as that is the same on every chip.

The meanings are from openvinotoolkit/npu_compiler: `runtime_dpu_parser_imports.cpp.inc` for NPU3720, and the
VPUIPDPU dialect for the later chips.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from functools import cache

import construct as c

from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.layout import Row, bits, ceil_div, signed
from blobkit.formats.tasks.dpu import ADDRESS_UNIT, Box, Coding

_WORD = c.Int32ul
ARITHMETIC_FIELDS = (
    "mpe_cfg"
    / bits(
        4,
        mpe_wtbias=8,
        mpe_actbias=8,
        mpe_mode=3,
        mpe_dense=1,
        mrm_weight_dense=1,
        mrm_act_dense=1,
        mpe_daz=1,
        mpe_ftz=1,
    ),
    "mpe_bus_data_sel" / _WORD,
    "elop_scale" / bits(4, elop_scale_b=16, elop_scale_a=16),
    "ppe_cfg" / bits(4, ppe_g8_bias_c=9, ppe_g8_bias_b=9, ppe_g8_bias_a=9),
    "ppe_bias" / c.Int32sl,
    "ppe_scale"
    / bits(
        4,
        scale_unused_0=2,
        ppe_scale_shift=6,
        scale_unused_8=2,
        ppe_scale_round=2,
        scale_unused_12=4,
        ppe_scale_mult=16,
    ),
    "ppe_scale_ctrl" / bits(4, ppe_scale_override=1, ppe_fp_scale_override=1),
    "ppe_prelu" / bits(4, prelu_unused_0=8, ppe_prelu_shift=5, prelu_unused_13=3, ppe_prelu_mult=11),
)

PERMUTATIONS = ("zxy", "zyx", "yzx", "yxz", "xzy", "xyz")  # innermost first
INPUT_DTYPES = dict(enumerate(("f16", "u8", "i8", "i4", "i2", "bf16", "u4", "u1", "f8e5m2", "f8e4m3")))
WITH_WEIGHTS = ("convolution", "depthwise")
ACROSS_CHANNELS = ("channel sum", "sum of squares")
_ONES = {"f16": 0x3C00, "u8": 0x0101, "i8": 0x0101, "f8e5m2": 0x3C3C, "f8e4m3": 0x3838}  # filling 16 bits
_MAX_POOL = 2
_SQUARES = 3
_COMPRESSED_CHANNELS = 4  # in each pixel of a first layer's input, which the DPU reads as 16
_LARGEST_ELEMENT = 8192
_ELEMENT_UNIT = 8
_LEAST_DEPTH = 16

# For the accounts of each generation's records.
MODELLED = """
    se_z_split num_ses_in_z_dir cm_sp_pattern kernel_y kernel_x act_dense wt_dense stride stride_y_en stride_y
    dw_input dw_wt_sp_ins layer1_wt_sp_ins layer1_cmp_en tensor_size_x tensor_size_z tensor_start wmode amode
    workload_operation elop_wload pool_wt_rd_dis act_offset wt_offset odu_dtype sp_value
    sp_out_en write_sp sp_base odu_mode odu_swizzle_key permutation te_dim_x te_dim_y te_dim_z
    mpe_wtbias mpe_actbias elop_scale_a elop_scale_b ppe_g8_bias_c ppe_bias ppe_scale_shift ppe_scale_round
    ppe_scale_mult ppe_scale_override ppe_fp_scale_override ppe_prelu_shift ppe_prelu_mult ppe_scale_hclamp
    ppe_scale_lclamp ppe_fp16_clamp ppe_i32_convert ppe_fp_bias ppe_fp_scale ppe_fp_prelu ppe_fp_convert
    ppe_fp_bypass ppe_fp_prelu_en variant_count
"""
INERT = {
    "The order of work and the reuse of operands (`ops.td` of the VPUIPDPU dialect).": "nthw dynamic_bw_en",
    "Marked as unused in `vpu_nce_hw_37xx.h`.": "mpe_assign pad_enables",
    "The input's height. Each workload gives its own window.": "tensor_size_y",
    "The waited barriers again, and when the record's slot is free (`vpu_nnrt_api_37xx.h`).": (
        "barrier_group barrier_group_mask clean_after"
    ),
}
LIMITED = {
    "addr_format_sel": (1,),
    "rst_ctxt": (1,),
    "zm_input": (1,),
    "write_ac": (1,),
    "base_offset_a": (0x200,),  # a storage element's base 0 or 1 is act_offset 0 or 1
    "odu_mode": (0, 1),
    "pool_wt_data": (0, *_ONES.values()),
    "permutation": range(len(PERMUTATIONS)),
    "odu_swizzle_key": range(6),
    "ppe_scale_round": (0, 3),
    "ppe_i32_convert": (0, 1),
}
FEATURES = {
    "an input type that is not known": "amode",
    "a weight type that is not known": "wmode",
    "a table of storage elements as output": "write_pt",
    "an unknown output layout": "permutation",
}
VARIANT_MODELLED = """
    workload_size_x workload_size_y workload_size_z workload_start_x workload_start_y workload_start_z
    pad_count_up pad_count_left pad_count_down pad_count_right dense_se swizzle_key wt_swizzle_key
    te_beg_x te_beg_y te_beg_z te_end_x te_end_y te_end_z weight_size
"""
VARIANT_INERT = {
    "The reuse of operands (`ops.td` of the VPUIPDPU dialect).": "nthw_ntk",
    "Clocks, counters and a cache of the controller (`vpu_nce_hw_37xx.h`).": "clocks_and_statistics",
    "The output's channels again, rounded up to 16 (`buildIDUWeightSet`).": "weight_num",
}
VARIANT_LIMITED = {"wt_swizzle_sel": (1,), "swizzle_key": range(6), "wt_swizzle_key": range(6)}
VARIANT_FEATURES = {"a continued convolution": "conv_cond", "binary operands": "bin_cfg"}


def sliding_operation(invariant: Row) -> str:
    """That of a task that is not element-wise."""
    if invariant.workload_operation == _MAX_POOL:
        return "max pool"
    if invariant.workload_operation == _SQUARES:
        return "sum of squares"
    if invariant.pool_wt_rd_dis:
        return "average pool" if invariant.dw_input else "channel sum"
    return "depthwise" if invariant.dw_input else "convolution"


def output_box(variant: Row) -> Box:
    return Box(
        range(variant.te_beg_y, variant.te_end_y + 1),
        range(variant.te_beg_x, variant.te_end_x + 1),
        range(variant.te_beg_z, variant.te_end_z + 1),
    )


def input_box(invariant: Row, variant: Row, operation: str, stored: int) -> Box:
    """A workload's depth is rounded up to 16, of which only `stored` channels may be there."""
    y = variant.workload_start_y
    x = variant.workload_start_x
    z = variant.workload_start_z
    if operation == "convolution":
        depth = weighted_channels(invariant)
    elif operation in ACROSS_CHANNELS:
        depth = min(variant.workload_size_z, stored)
    else:
        depth = min(variant.workload_size_z, variant.te_end_z + 1 - variant.te_beg_z)
    return Box(
        range(y, y + variant.workload_size_y), range(x, x + variant.workload_size_x), range(z, z + depth)
    )


def padding(variant: Row) -> tuple[int, int, int, int]:
    return variant.pad_count_up, variant.pad_count_down, variant.pad_count_left, variant.pad_count_right


def stride(invariant: Row) -> tuple[int, int]:
    along_x = invariant.stride + 1
    return invariant.stride_y + 1 if invariant.stride_y_en else along_x, along_x


def output_order(invariant: Row) -> str:
    return PERMUTATIONS[int(invariant.permutation) % len(PERMUTATIONS)]


def output_strides(invariant: Row, dtype: str, middle: int | None = None) -> tuple[int, int, int]:
    """Along y, x and z. A copy on another tile has its own length along the `middle` axis."""
    inner, second, outer = tuple(output_order(invariant))
    lengths = {"y": invariant.te_dim_y + 1, "x": invariant.te_dim_x + 1, "z": invariant.te_dim_z + 1}
    element_bits = dtype_bits(dtype)
    row = lengths[inner] * element_bits // 8
    plane = row * (lengths[second] if middle is None else middle)
    strides = {inner: ceil_div(element_bits, 8), second: row, outer: plane}
    return strides["y"], strides["x"], strides["z"]


@cache
def coding(mode: int, bias: int) -> Coding:
    """Only bytes have a zero point, which is of their own type."""
    dtype = INPUT_DTYPES.get(mode, f"type{mode}")
    zero_point = {"u8": bias, "i8": signed(bias, 8)}.get(dtype, 0)
    return Coding(dtype, dtype_bits(dtype), zero_point)


def operands(invariant: Row, operation: str) -> list[tuple[Coding, float]]:
    """The coding and the factor of each input. The second is described where weights would be."""
    first = coding(invariant.amode, 0 if operation == "max pool" else invariant.mpe_actbias)
    if not invariant.elop_wload:
        return [(first, 1)]
    second = coding(invariant.wmode, invariant.mpe_wtbias)
    factors = invariant.elop_scale_a, invariant.elop_scale_b
    if first.dtype.startswith("f8") or second.dtype.startswith("f8"):
        factors = half(factors[0]), half(factors[1])
    return [(first, factors[0]), (second, factors[1])]


def stored_channels(invariant: Row) -> int:
    return _COMPRESSED_CHANNELS if invariant.layer1_cmp_en else int(invariant.tensor_size_z)


def weighted_channels(invariant: Row) -> int:
    """A first layer stores weights only for the channels in its pattern."""
    return int(invariant.cm_sp_pattern.bit_count() if invariant.layer1_wt_sp_ins else invariant.tensor_size_z)


def element_channels(invariant: Row) -> int:
    """Those of a storage element whose size is a power of two."""
    return int(_ELEMENT_UNIT << invariant.se_z_split if invariant.se_z_split else _LARGEST_ELEMENT)


def half(word: int) -> float:
    value: float = struct.unpack("<e", struct.pack("<H", word & 0xFFFF))[0]
    return value


def first_of(features: Mapping[str, object]) -> str | None:
    return next(filter(features.get, features), None)


def _has_gaps(pattern: int) -> bool:
    """Whether some bit below its highest is clear."""
    return pattern.bit_count() < pattern.bit_length()


def unmodelled_combination(invariant: Row, variant: Row, operation: str, output_bits: int) -> str | None:
    """Fields that are each understood, but not with these values together."""
    source = coding(invariant.amode, 0)
    other = coding(invariant.wmode, 0)
    is_dense = invariant.act_dense
    is_weighted = operation in WITH_WEIGHTS
    is_sum = operation in ("average pool", *ACROSS_CHANNELS)
    order = output_order(invariant)
    row_bits = (invariant[f"te_dim_{order[0]}"] + 1) * output_bits
    depth = max(invariant.tensor_size_z, _LEAST_DEPTH)
    # NPU5010 starts a task that has a function table with a tiny workload, which the next one overwrites.
    is_delay = (variant.te_beg_y, variant.te_beg_x, _LEAST_DEPTH) == (
        variant.te_end_y,
        variant.te_end_x,
        variant.workload_size_z,
    )
    has_all_channels = (
        not variant.workload_start_z
        and (variant.workload_size_z == depth or is_delay)
        and variant.weight_size == invariant.kernel_y * invariant.kernel_x * depth
    )
    return first_of(
        {
            "float weights on an integer input": is_weighted and source.is_integer and not other.is_integer,
            "operands of different kinds": invariant.elop_wload and source.is_integer != other.is_integer,
            "a sparse input narrower than a byte": source.bits < 8 and not is_dense,
            "half a byte of channels": min(output_bits, source.bits) < 8
            and (variant.te_beg_z % 2 or (variant.te_end_z + 1) % 2 or variant.workload_start_z % 2),
            "a sparse or permuted 4-bit output": output_bits < 8 and (invariant.sp_out_en or order[0] != "z"),
            "scaled FP16 operands": invariant.elop_wload
            and source.dtype == other.dtype == "f16"
            and (invariant.elop_scale_a, invariant.elop_scale_b) != (1, 1),
            "an element-wise operation over a window": invariant.elop_wload
            and (invariant.kernel_y, invariant.kernel_x, *stride(invariant), *padding(variant))
            != (1, 1, 1, 1, 0, 0, 0, 0),
            "an element-wise pool": invariant.elop_wload
            and (invariant.dw_input or invariant.workload_operation or invariant.pool_wt_rd_dis),
            "a pool whose weight is not one": is_sum and invariant.pool_wt_data != _ONES.get(source.dtype),
            "a depthwise task without its pattern": invariant.dw_input != invariant.dw_wt_sp_ins,
            f"a first layer's tensor of 16 channels with a workload of {variant.workload_size_z}": (
                invariant.layer1_wt_sp_ins and variant.workload_size_z > _LEAST_DEPTH
            ),
            "a convolution over part of its channels": operation == "convolution" and not has_all_channels,
            "gaps in its input channels": invariant.layer1_wt_sp_ins and _has_gaps(invariant.cm_sp_pattern),
            "sparse element-wise operands": invariant.elop_wload and not (is_dense and invariant.wt_dense),
            "a sparse max pool": operation == "max pool" and not is_dense,
            "sparse weights narrower than a byte": is_weighted
            and not invariant.wt_dense
            and (other.bits < 8 or invariant.wt_plt_cfg),
            "storage elements of a dense input": is_dense and not variant.dense_se,
            "swizzled storage elements": variant.swizzle_key and not variant.dense_se,
            "a sparse output without its bitmap": invariant.sp_out_en != invariant.write_sp,
            "a sparse output that is permuted": invariant.sp_out_en and order[0] != "z",
            "output rows that the DPU pads": not invariant.odu_mode and row_bits % (8 * ADDRESS_UNIT),
        }
    )
