"""LLVM's integer intrinsics in terms of plain arithmetic. Each works on scalars and on vectors."""

from __future__ import annotations

from collections.abc import Callable

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import Const, Inst, Value, Writer


def _alternating(run: int, bits: int) -> int:
    """`run` ones, `run` zeros and so on, from bit 0."""
    return sum(1 << bit for bit in range(bits) if (bit // run) % 2 == 0)


def _padded(w: Writer, value: Value) -> Value:
    return w.resize(value, max(8, ssa.power_of_two_from(value.type.scalar.bits)))


def _population(w: Writer, inst: Inst) -> Value:
    x = _padded(w, inst.args[0])
    bits = x.type.scalar.bits
    for run in (1 << k for k in range(bits.bit_length() - 1)):
        mask = _alternating(run, bits)
        x = w.op("add", w.op("and", x, mask), w.op("and", w.op("lshr", x, run), mask))
    return w.resize(x, inst.type.scalar.bits)


def _reverse(w: Writer, inst: Inst) -> Value:
    x = _padded(w, inst.args[0])
    bits = x.type.scalar.bits
    for run in (1 << k for k in range(3 if inst.op == "bswap" else 0, bits.bit_length() - 1)):
        mask = _alternating(run, bits)
        x = w.op("or", w.op("shl", w.op("and", x, mask), run), w.op("and", w.op("lshr", x, run), mask))
    return w.resize(w.op("lshr", x, bits - inst.type.scalar.bits), inst.type.scalar.bits)


def _leading_zeros(w: Writer, inst: Inst) -> Value:
    x = inst.args[0]
    bits = inst.type.scalar.bits
    if bits > 32:
        high = w.resize(w.op("lshr", x, 32), bits - 32)
        low = w.resize(x, 32)
        upper, lower = (w.resize(w.op("ctlz", part), bits) for part in (high, low))
        return w.select(w.compare("eq", high, 0), w.op("add", lower, bits - 32), upper)
    top = w.resize(w.op("top_bit", w.op("or", w.resize(x, 32), 1)), bits)
    return w.select(w.compare("ne", x, 0), w.op("sub", ssa.constant(x.type, bits - 1), top), bits)


def _trailing_zeros(w: Writer, inst: Inst) -> Value:
    x = inst.args[0]
    below = w.op("and", w.op("sub", x, 1), w.op("xor", x, -1))
    return w.op("sub", ssa.constant(x.type, x.type.scalar.bits), w.op("ctlz", below))


def _funnel_shift(w: Writer, inst: Inst) -> Value:
    high, low, count = inst.args
    bits = inst.type.scalar.bits
    left = inst.op == "fshl"
    if isinstance(count, Const):
        up = count.bits % bits if left else bits - count.bits % bits
        if up % bits == 0:
            return high if left else low
        return w.op("or", w.op("shl", high, up), w.op("lshr", low, bits - up))
    count = w.op("and", count, bits - 1) if bits.bit_count() == 1 else w.op("urem", count, bits)
    rest = w.op("sub", ssa.constant(inst.type, bits - 1), count)
    if left:
        return w.op("or", w.op("shl", high, count), w.op("lshr", w.op("lshr", low, 1), rest))
    return w.op("or", w.op("shl", w.op("shl", high, 1), rest), w.op("lshr", low, count))


def _wrapped(w: Writer, name: str, x: Value, y: Value) -> tuple[Value, Value]:
    """The result of `sadd`, `umul` and the like, and whether it overflowed."""
    result = w.op(name[1:], x, y)
    is_signed = name[0] == "s"
    if name[1:] == "mul":
        a, b, narrow = (
            w.resize(z, 2 * x.type.scalar.bits, "sext" if is_signed else "zext") for z in (x, y, result)
        )
        return result, w.compare("ne", w.op("mul", a, b), narrow)
    if not is_signed:
        return result, w.compare("ult", result, x) if name == "uadd" else w.compare("ult", x, y)
    other = w.op("xor", y, result if name == "sadd" else x)
    return result, w.compare("slt", w.op("and", w.op("xor", x, result), other), 0)


def _with_overflow(w: Writer, inst: Inst) -> Value:
    pair: Value = Const(inst.type, 0, undefined=True)
    for index, member in enumerate(_wrapped(w, inst.op[:4], *inst.args)):
        pair = w.emit("insertvalue", inst.type, pair, member, detail=(index,))
    return pair


def _saturating(w: Writer, inst: Inst) -> Value:
    x = inst.args[0]
    bits = inst.type.scalar.bits
    result, overflowed = _wrapped(w, inst.op[:4], *inst.args)
    if inst.op[0] == "u":
        return w.select(overflowed, ssa.constant(x.type, -1 if inst.op == "uadd.sat" else 0), result)
    return w.select(overflowed, w.op("xor", w.op("ashr", x, bits - 1), ssa.low_bits(bits - 1)), result)


def _three_way(w: Writer, inst: Inst) -> Value:
    above, below = (w.compare(inst.op[0] + relation, *inst.args) for relation in ("gt", "lt"))
    return w.select(below, ssa.constant(inst.type, -1), w.emit("zext", inst.type, above))


INTEGER_EXPANSIONS: dict[str, Callable[[Writer, Inst], Value]] = {
    "abs": lambda w, inst: inst if len(inst.args) == 1 else w.op("abs", inst.args[0]),
    "ctpop": _population,
    "bswap": _reverse,
    "bitreverse": _reverse,
    "ctlz": _leading_zeros,
    "cttz": _trailing_zeros,
    "fshl": _funnel_shift,
    "fshr": _funnel_shift,
    "scmp": _three_way,
    "ucmp": _three_way,
    **{f"{sign}{name}.with.overflow": _with_overflow for sign in "su" for name in ("add", "sub", "mul")},
    **{f"{sign}{name}.sat": _saturating for sign in "su" for name in ("add", "sub")},
}
