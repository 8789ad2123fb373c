"""What the DPU's post-processor (PPE) is set to do with each sum.

NPU3720 and NPU4000 have an FP32 stage and then an integer stage, and the input's type selects one of them.
NPU5010 does it all in FP32. The source is the `ppe_factory.cpp` of each in openvinotoolkit/npu_compiler.
"""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

from blobkit.formats.layout import Row, signed
from blobkit.formats.readers import dpu_fields as fields
from blobkit.formats.tasks.dpu import Finish

_NO_LOW_CLAMP = 0x80000000
_NO_HIGH_CLAMP = 0x7FFFFFFF
_CONVERSIONS = {0: "f32", 1: "f16", 3: "f8e5m2", 4: "integer", 5: "f8e4m3"}  # by `ppe_fp_convert`
_WIDTHS = {"f32": (32,), "f16": (16,), "f8e5m2": (8,), "f8e4m3": (8,), "integer": (4, 8, 32)}
_LARGEST = {"f16": 65504, "f8e5m2": 57344, "f8e4m3": 448}
_NO_ROUNDING = 3
_FIXED_POINT_STEP = 2**-15  # integers become FP16 by way of a number with 15 bits of fraction
_IDLE_INTEGER_STAGE = {
    "ppe_scale_override": 1,
    "ppe_bias": 0,
    "ppe_scale_mult": 1,
    "ppe_scale_shift": 0,
    "ppe_prelu_mult": 1,
    "ppe_prelu_shift": 0,
    "ppe_i32_convert": 0,
}


class Result(NamedTuple):
    finish: Finish
    dtype: str
    unsupported: str | None


class ChannelTable(NamedTuple):
    address: int
    swizzle: int


def two_stages(invariant: Row, table: ChannelTable | None, output_bits: int) -> Result:
    if fields.coding(invariant.amode, 0).is_integer:
        kind = "f16" if invariant.ppe_i32_convert else "integer"
        finish = _integer_stage(invariant, kind)
        from_table = not invariant.ppe_scale_override
        uses_both = not invariant.ppe_fp_bypass or invariant.ppe_fp_convert or invariant.ppe_fp_prelu_en
    else:
        is_bypassed = invariant.ppe_fp_bypass  # as for a max pool, whose result is FP16 already
        kind = "f16" if is_bypassed else _CONVERSIONS.get(invariant.ppe_fp_convert, "unknown")
        finish = Finish() if is_bypassed else _float_stage(invariant, kind)
        from_table = not is_bypassed and not invariant.ppe_fp_scale_override
        uses_both = any(invariant[name] != idle for name, idle in _IDLE_INTEGER_STAGE.items())
    low = invariant.ppe_scale_lclamp
    high = invariant.ppe_scale_hclamp
    if kind == "integer":
        clamp: tuple[float, float] = signed(low, 32), signed(high, 32)
    else:
        clamp = -math.inf, math.inf if high == _NO_HIGH_CLAMP else fields.half(high)
    has_known_clamp = low == _NO_LOW_CLAMP and (high == _NO_HIGH_CLAMP or (high >> 15 == 0 and kind == "f16"))
    features = {
        "both of its post-processors": uses_both,
        "a conversion in a bypassed post-processor": invariant.ppe_fp_bypass and invariant.ppe_fp_convert,
        "a clamp of floats other than from above": kind != "integer" and not has_known_clamp,
    }
    return _result(invariant, finish._replace(clamp=clamp), kind, output_bits, from_table, table, features)


def _integer_stage(invariant: Row, kind: str) -> Finish:
    return Finish(
        in_integers=True,
        bias=invariant.ppe_bias,
        scale=signed(invariant.ppe_scale_mult, 16) / 2**invariant.ppe_scale_shift,
        negative_slope=invariant.ppe_prelu_mult / 2**invariant.ppe_prelu_shift,
        step=1 if kind == "integer" else _FIXED_POINT_STEP,
        rounds_down=invariant.ppe_scale_round == _NO_ROUNDING,
        zero_point=signed(invariant.ppe_g8_bias_c, 9),
    )


def _float_stage(invariant: Row, kind: str) -> Finish:
    """It has one multiplier, so the slope of a leaky ReLU includes the scale."""
    return Finish(
        bias=invariant.ppe_fp_bias,
        scale=invariant.ppe_fp_scale,
        negative_scale=invariant.ppe_fp_prelu if invariant.ppe_fp_prelu_en else None,
        step=1 if kind == "integer" else 0,
        zero_point=signed(invariant.ppe_g8_bias_c, 9),
    )


def floats_only(invariant: Row, table: ChannelTable | None, output_bits: int, function: int | None) -> Result:
    """After a function table, the second multiplier applies to both signs."""
    kind = _CONVERSIONS.get(invariant.ppe_fp_convert, "unknown")
    second = invariant.ppe_fp_prelu if invariant.ppe_fp_prelu_en else 1
    zero_point = signed(invariant.ppe_g8_bias_c, 9)
    low, high = struct.unpack(
        "<2f", struct.pack("<2I", invariant.ppe_scale_lclamp, invariant.ppe_scale_hclamp)
    )
    if kind == "integer":  # the chip clamps first, then rounds and adds the zero point
        low, high = (round(x) + zero_point if math.isfinite(x) else x for x in (low, high))
    finish = Finish(
        bias=invariant.ppe_fp_bias,
        scale=invariant.ppe_fp_scale,
        function_table=function,
        gain=1 if function is None else second,
        negative_slope=second if function is None else 1,
        step=1 if kind == "integer" else 0,
        zero_point=zero_point,
        clamp=(low, high),
    )
    integer_stage = invariant.ppe_bias, invariant.ppe_scale_mult, invariant.ppe_scale_shift
    features = {
        "a bypassed post-processor": invariant.ppe_fp_bypass,
        "both of its post-processors": any(integer_stage) or invariant.ppe_i32_convert,
    }
    return _result(invariant, finish, kind, output_bits, not invariant.ppe_fp_scale_override, table, features)


def _result(
    invariant: Row,
    finish: Finish,
    kind: str,
    output_bits: int,
    from_table: bool,
    table: ChannelTable | None,
    features: dict[str, object],
) -> Result:
    low, high = finish.clamp
    if from_table and table:
        finish = finish._replace(table=table.address, table_swizzle=table.swizzle)
    if invariant.ppe_fp16_clamp and kind in _LARGEST:
        finish = finish._replace(clamp=(max(low, -_LARGEST[kind]), min(high, _LARGEST[kind])))
    is_known = output_bits in _WIDTHS.get(kind, ())
    features |= {
        f"a {output_bits}-bit output of {kind} results": not is_known,
        "scales from a table that it does not have": from_table and not table,
        "a zero point for floats": finish.zero_point and kind != "integer",
    }
    dtype = f"{'i' if low < 0 else 'u'}{output_bits}" if kind == "integer" else kind
    return Result(finish, dtype if is_known else "u8", fields.first_of(features))
