"""Lane-by-lane operations on vectors: with the vector units where they can, and else one lane at a time."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import Inst, Type
from blobkit.patches.cc.select import scalars, shapes
from blobkit.patches.cc.select.builder import Builder, Compare, Condition, Piece, Write, negate, uniform
from blobkit.patches.cc.select.scalars import MIN_MAX_PREDICATES
from blobkit.patches.cc.select.shapes import is_native, mask_bits
from blobkit.patches.cc.target.description import MissingForm
from blobkit.patches.cc.target.machine import Lane
from blobkit.patches.cc.target.operations import APPROXIMATIONS, CONDITIONS, EQ, NE

Parts = list[Piece]

_CASTS = ("trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp")
_EVEN_LANES = 0x55555555
_ODD_LANES = 0xAAAAAAAA
_SHIFTS = {"shl": "VAU.SHL.X", "lshr": "VAU.SHR.U", "ashr": "VAU.SHR.I"}


def lower(b: Builder, inst: Inst, args: Sequence[Parts]) -> Parts:
    with suppress(MissingForm):
        if (whole := _on_registers(b, inst, args)) is not None:
            return whole
    lanes = [
        shapes.split(b, arg.type, parts) if arg.type.kind == "vector" else [parts] * inst.type.length
        for arg, parts in zip(inst.args, args, strict=True)
    ]
    source = inst.args[0].type.scalar
    return shapes.pack(
        b, inst.type, [scalars.lower(b, inst, source, lane) for lane in zip(*lanes, strict=True)]
    )


def _on_registers(b: Builder, inst: Inst, args: Sequence[Parts]) -> Parts | None:
    source = inst.args[0].type
    result = inst.type
    if inst.op == "select" and is_native(result):
        tests = [b.condition(args[0][0])] * len(args[1]) if source == ssa.I1 else _mask(b, args[0], result)
        return [b.select(*each, "v") for each in zip(tests, args[1], args[2], strict=True)]
    if source.scalar == ssa.I1:
        return _on_masks(b, inst, args)
    if not is_native(source):
        return None
    if inst.op in _CASTS:
        return _cast(b, inst.op, args[0], source, result) if is_native(result) else None
    parts = [_register(b, inst, source.scalar, each[0], each[-1]) for each in zip(*args, strict=True)]
    return None if None in parts else parts


def _mask(b: Builder, pieces: Parts, like: Type) -> list[Condition]:
    """Truth values as one condition for each register of a vector of type `like`."""
    bits = like.scalar.bits
    own_bits = mask_bits(pieces)
    if own_bits == bits:
        return [piece for piece in pieces if isinstance(piece, Condition)]
    if own_bits:
        numbers = _resize(b, [b.register(piece) for piece in pieces], like.length, own_bits, bits, fits=True)
    else:
        numbers = shapes.pack(b, like, [[b.zero_extend(piece, 1)] for piece in pieces])
    return [b.nonzero(b.register(part, "v"), bits) for part in numbers]


def _on_masks(b: Builder, inst: Inst, args: Sequence[Parts]) -> Parts | None:
    if inst.op in ("zext", "sext") and is_native(inst.type):
        true = b.repeated(1 if inst.op == "zext" else -1, inst.type.scalar.bits)
        return [b.select(test, true, b.zeros, "v") for test in _mask(b, args[0], inst.type)]
    bits = max(map(mask_bits, args))
    if not bits or inst.op not in ("and", "or", "xor"):
        return None
    like = inst.type.like(ssa.integer(bits))
    first = _mask(b, args[0], like)
    if inst.op == "xor" and all(piece == 1 for piece in args[1]):
        return [negate(test) for test in first]
    pairs = zip(first, _mask(b, args[1], like), strict=True)
    if inst.op == "xor":
        return [b.nonzero(b.compute("v", "VAU.XOR", b.register(x), b.register(y)), bits) for x, y in pairs]
    return [b.join(inst.op, x, y) for x, y in pairs]


def _binary(b: Builder, key: str, x: Piece, y: Piece) -> Piece:
    return b.compute("v", key, b.register(x, "v"), b.register(y, "v"))


def _register(b: Builder, inst: Inst, element: Type, x: Piece, y: Piece) -> Piece:
    """The operation on one register's worth of lanes, or None if no unit has it."""
    name = inst.op
    bits = element.bits
    if element.kind == "float":
        return _float_register(b, inst, bits, x, y)
    if name == "icmp":
        return _compare(b, inst.detail, x, y, bits)
    if name == "xor" and uniform(y, 8) == 0xFF:
        return b.compute("v", "VAU.NOT", b.register(x, "v"))
    if name in ("and", "or", "xor"):
        return _binary(b, "VAU." + name.upper(), x, y)
    if name in ("add", "sub", "mul"):
        return _arithmetic(b, name, x, y, bits)
    if name in _SHIFTS:
        return _shift(b, name, x, y, bits)
    if name == "abs":  # not the ABS forms, which may saturate
        return b.select(
            _compare(b, "slt", x, b.repeated(0, 8), bits), _arithmetic(b, "sub", None, x, bits), x, "v"
        )
    if name in MIN_MAX_PREDICATES:
        key = f"CMU.{name[1:].upper()}.{'I' if name[0] == 's' else 'U'}{bits}"
        if b.target.has_form(key, "vvv"):
            return _binary(b, key, x, y)
        return b.select(_compare(b, MIN_MAX_PREDICATES[name], x, y, bits), x, y, "v")
    return None


def _float_register(b: Builder, inst: Inst, bits: int, x: Piece, y: Piece) -> Piece:
    name = inst.op
    if name == "fcmp":
        return scalars.compare_floats(b, inst, x, y, bits, "v")
    if name in ("fadd", "fsub", "fmul", "fmin", "fmax"):
        return scalars.float_arithmetic(b, name, x, y, bits, "v")
    if name == "clamp0":
        return _binary(b, f"CMU.CLAMP0.F{bits}", x, y)
    if name == "fneg":
        return _binary(b, "VAU.XOR", x, b.repeated(ssa.sign_bit(bits), bits))
    if name == "fabs" and b.target.core.is_wide:  # their ABS flushes subnormals, and LLVM takes it for a mask
        return _binary(b, "VAU.AND", x, b.repeated(ssa.sign_bit(bits) - 1, bits))
    if name == "fabs":
        return b.compute("v", f"VAU.ABS.F{bits}", b.register(x, "v"))
    return b.compute("v", APPROXIMATIONS[name], b.register(x, "v")) if name in APPROXIMATIONS else None


def _arithmetic(b: Builder, name: str, x: Piece, y: Piece, bits: int) -> Piece:
    pattern = uniform(y, bits)
    if pattern is not None and name != "mul":
        amount = ssa.signed(pattern if name == "add" else -pattern, bits)
        key = f"VAU.{'ADD' if amount > 0 else 'SUB'}.I{bits}"
        if abs(amount) < 16 and b.target.has_form(key, "vv#"):
            return b.compute("v", key, b.register(x, "v"), abs(amount))
    return _binary(b, f"VAU.{name.upper()}.I{bits}", x, y)


def _shift(b: Builder, name: str, x: Piece, y: Piece, bits: int) -> Piece:
    key = f"{_SHIFTS[name]}{bits}"
    amount = uniform(y, bits)
    if amount is not None and b.target.has_form(key, "vv#"):
        return b.compute("v", key, b.register(x, "v"), amount % bits)
    if not b.target.has_form(key, "vvv"):
        return None
    count = (
        _binary(b, "VAU.AND", y, b.repeated(bits - 1, bits))
        if amount is None
        else b.repeated(amount % bits, bits)
    )
    return _binary(b, key, x, count)


def _compare(b: Builder, predicate: str, x: Piece, y: Piece, bits: int) -> Compare:
    condition = CONDITIONS[predicate[-2:]]
    kind = "U" if predicate[0] == "u" and condition not in (EQ, NE) else "I"
    if kind == "U" and bits == 8:
        x = _binary(b, "VAU.XOR", x, b.repeated(0x80, 8))
        y = _binary(b, "VAU.XOR", y, b.repeated(0x80, 8))
        kind = "I"
    if kind == "I" and bits > 8 and uniform(y, bits) == 0:
        return Compare(f"CMU.CMZ.I{bits}", (b.register(x, "v"),), condition, bits)
    return Compare(f"CMU.CMVV.{kind}{bits}", (b.register(x, "v"), b.register(y, "v")), condition, bits)


def _convert(b: Builder, types: str, parts: Parts, length: int, old_bits: int, new_bits: int) -> Parts:
    """A form converts some lanes, from and to one element of a register unless they fill it."""
    target = b.target
    lanes = target.conversion_lanes(types, length)
    if lanes is None:
        raise MissingForm(f"no form converts vectors as {types}")
    key = f"CMU.CV{lanes}.{types}"
    old_count = target.vector_bits // (lanes * old_bits)
    new_count = target.vector_bits // (lanes * new_bits)
    registers = [b.register(part, "v") for part in parts]
    elements = [x if old_count == 1 else Lane(x, k) for x in registers for k in range(old_count)]
    sources = elements[: ssa.divide_up(length, lanes)]
    if new_count == 1:
        return [b.compute("v", key, source) for source in sources]
    writes = [Write(key, k % new_count, lanes * new_bits // 8, source) for k, source in enumerate(sources)]
    return [b.compose(writes[start : start + new_count]) for start in range(0, len(writes), new_count)]


def _widen(b: Builder, parts: Parts, length: int, old_bits: int, new_bits: int) -> Parts:
    """Signed integers."""
    types = f"I{old_bits}.I{new_bits}"
    if b.target.conversion_lanes(types, length):
        return _convert(b, types, parts, length, old_bits, new_bits)
    if old_bits == 8:  # FP16 holds every byte
        return _convert(b, "F16.I16", _convert(b, "I8.F16", parts, length, 8, 16), length, 16, 16)
    return [b.compute("v", "VAU.SHR.I32", b.register(x), 16) for x in _spread(b, parts, length, _ODD_LANES)]


def _spread(b: Builder, parts: Parts, length: int, lanes: int) -> Parts:
    """16-bit values, with a zero beside each."""
    halves = (half for part in parts for half in (part, b.rotate(part, b.target.vector_bytes // 2)))
    needed = islice(halves, b.target.registers_for(32 * length))
    return [b.compute("v", "CMU.EXPAND.X16", b.register(half, "v"), b.register(lanes)) for half in needed]


def _resize(
    b: Builder,
    parts: Parts,
    length: int,
    old_bits: int,
    new_bits: int,
    *,
    fits: bool,
    is_signed: bool = False,
) -> Parts:
    """Truncate or extend integers. With `fits`, none is negative or too large for the narrower type."""

    def low_bits(values: Parts) -> Parts:
        mask = b.repeated(ssa.low_bits(min(old_bits, new_bits)), max(old_bits, new_bits))
        return values if fits else [_binary(b, "VAU.AND", value, mask) for value in values]

    if old_bits == new_bits:
        return parts
    if old_bits > new_bits:
        types = b.target.dialect.narrowings[old_bits, new_bits]
        saturates = not types.endswith("WRAP")
        return _convert(b, types, low_bits(parts) if saturates else parts, length, old_bits, new_bits)
    if old_bits == 16 and not is_signed and not b.target.conversion_lanes("I16.I32", length):
        return _spread(b, parts, length, _EVEN_LANES)
    if (old_bits, new_bits, is_signed) == (8, 32, False):
        return _convert(b, "U8.U32", parts, length, old_bits, new_bits)
    widened = _widen(b, parts, length, old_bits, new_bits)
    return widened if is_signed else low_bits(widened)


def _cast(b: Builder, name: str, parts: Parts, source: Type, result: Type) -> Parts:
    length = source.length
    old_bits = source.scalar.bits
    new_bits = result.scalar.bits
    is_signed = name in ("sext", "sitofp", "fptosi")
    if name in ("trunc", "zext", "sext"):
        return _resize(b, parts, length, old_bits, new_bits, fits=False, is_signed=is_signed)
    letter = "I" if is_signed else "U"
    to_half = f"{letter}{old_bits}.F16"
    if source.scalar.kind == "int" and b.target.conversion_lanes(to_half, length):
        if new_bits == 16:
            return _convert(b, to_half, parts, length, old_bits, 16)
        if old_bits == 8:  # FP16 holds every byte
            return _convert(b, "F16.F32", _convert(b, to_half, parts, length, 8, 16), length, 16, 32)
    if source.scalar.kind == "int":
        parts = _resize(b, parts, length, old_bits, 32, fits=False, is_signed=is_signed)
        parts = _convert(b, "I32.F32" if is_signed or old_bits < 32 else "U32.F32", parts, length, 32, 32)
    elif old_bits == 16:
        parts = _convert(b, "F16.F32", parts, length, 16, 32)
    if result.scalar.kind == "int":
        parts = _convert(b, "F32.I32" if is_signed else "F32.U32", parts, length, 32, 32)
        return _resize(b, parts, length, 32, new_bits, fits=not is_signed)
    return _convert(b, "F32.F16", parts, length, 32, 16) if new_bits == 16 else parts
