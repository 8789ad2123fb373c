"""What the fields of DPU records mean, as far as that is the same on every chip."""

from __future__ import annotations

import math
import struct

from blobkit.formats.layout import Row
from blobkit.formats.tasks.dpu import Box

PERMUTATIONS = ("zxy", "zyx", "yzx", "yxz", "xzy", "xyz")  # innermost first
ADDRESS_UNIT = 16
NO_LOW_CLAMP = 0x80000000
_NO_HIGH_CLAMP = 0x7FFFFFFF
_F16_INPUT = 0
_BF16_INPUT = 5
_MAX_POOL = 2
_COMPRESSED_CHANNELS = 4  # in each pixel of a first layer's input, which the DPU reads as 16


def sliding_operation(invariant: Row) -> str:
    """That of a task that is not element-wise."""
    if invariant.workload_operation == _MAX_POOL:
        return "max pool"
    if invariant.pool_wt_rd_dis:
        return "average pool"
    return "depthwise" if invariant.dw_input else "convolution"


def output_box(variant: Row) -> Box:
    return Box(
        range(variant.te_beg_y, variant.te_end_y + 1),
        range(variant.te_beg_x, variant.te_end_x + 1),
        range(variant.te_beg_z, variant.te_end_z + 1),
    )


def input_box(variant: Row) -> Box:
    y = variant.workload_start_y
    x = variant.workload_start_x
    z = variant.workload_start_z
    return Box(
        range(y, y + variant.workload_size_y),
        range(x, x + variant.workload_size_x),
        range(z, z + variant.workload_size_z),
    )


def input_element_bytes(invariant: Row) -> int:
    return 2 if invariant.amode in (_F16_INPUT, _BF16_INPUT) else 1


def stored_channels(invariant: Row) -> int:
    return _COMPRESSED_CHANNELS if invariant.layer1_cmp_en else int(invariant.tensor_size_z)


def weighted_channels(invariant: Row) -> int:
    """A first layer stores weights only for the channels in its pattern."""
    return int(invariant.cm_sp_pattern.bit_count() if invariant.layer1_wt_sp_ins else invariant.tensor_size_z)


def half(word: int) -> float:
    value: float = struct.unpack("<e", struct.pack("<H", word & 0xFFFF))[0]
    return value


def upper_clamp(invariant: Row) -> tuple[float, float]:
    high = invariant.ppe_scale_hclamp
    return -math.inf, math.inf if high == _NO_HIGH_CLAMP else half(high)


def _has_gaps(pattern: int) -> bool:
    """Whether some bit below its highest is clear."""
    return pattern.bit_count() < pattern.bit_length()


def unmodelled_feature(
    invariant: Row, variant: Row, *, has_weights: bool, writes_floats: bool, has_lower_clamp: bool
) -> str | None:
    features = {
        "quantised input": invariant.amode != _F16_INPUT,
        "quantised weights": has_weights and invariant.wmode != _F16_INPUT,
        "quantised output": not writes_floats,
        "palettised weights": invariant.wt_plt_cfg,
        "sparse activations": not invariant.act_dense or invariant.sp_out_en,
        "a storage-element table": not variant.dense_se,
        "a continued convolution": variant.conv_cond,
        "gaps in its input channels": invariant.layer1_wt_sp_ins and _has_gaps(invariant.cm_sp_pattern),
        "a lower clamp": has_lower_clamp,
        "an unknown output layout": invariant.permutation >= len(PERMUTATIONS),
    }
    return next(filter(features.get, features), None)
