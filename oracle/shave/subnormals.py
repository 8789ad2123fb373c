"""Flushing subnormal floats to zero, as the core does with the operands and results of its arithmetic."""

from __future__ import annotations

from blobkit.formats.chips import Core
from blobkit.oracle.shave import state
from blobkit.oracle.shave.codegen import STATE, Function
from blobkit.oracle.shave.ir import U32, U64, Type, Value

_LARGEST_SUBNORMAL = {16: 0x3FF, 32: 0x7FFFFF}


def flush_limits(core: Core, keep_subnormals: bool) -> list[int]:
    """What FLUSH_LIMITS holds: for halves and for floats, the largest magnitude that becomes zero."""
    flushed_bits = () if keep_subnormals else core.flushed_float_bits
    return [largest if bits in flushed_bits else 0 for bits, largest in _LARGEST_SUBNORMAL.items()]


def flushed(value: Value) -> Value:
    """Each subnormal lane as a zero of its sign, and counted. Integers pass unchanged."""
    f = value.code
    assert isinstance(f, Function)
    type = value.type
    if not type.is_float or type.bits not in f.core.flushed_float_bits or (value.origin, type) in f.flushed:
        return value
    lane = Type("U", type.bits)
    bits = value.view(type.of("U"))
    sign = bits & 1 << (type.bits - 1)
    limit = f.at(state.FLUSH_LIMITS.element(type.bits // 32, 4)).get(U32).to(lane).splat(type.lanes)
    is_subnormal = (bits ^ sign) - 1 < limit  # a zero wraps round to the top
    usual = f.label
    with f.when(_as_number(is_subnormal).differs(0), rarely=True):
        zeroed = sign.where(is_subnormal, bits)
        # The upper half of an i register holds junk beside a scalar half float.
        count = _as_number(is_subnormal[0] if type.size <= 4 else is_subnormal).to(U64).count_ones()
        f.store(f.load(U64, STATE, state.FLUSHES.offset) + count, STATE, state.FLUSHES.offset)
        rare = f.label
    result = f.merge((bits, usual), (zeroed, rare)).view(type)
    f.flushed.add((result.origin, type))
    return result


def _as_number(flags: Value) -> Value:
    return flags.view(Type("U", flags.type.lanes))
