"""Scalar operations. An integer of any width is a list of 32-bit words, lowest first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import Inst, Type, assumes_no_nans, unsupported
from blobkit.patches.cc.select.builder import Builder, Compare, Condition, Piece, negate, uniform
from blobkit.patches.cc.target.machine import WHOLE, Instr, Lane, Register
from blobkit.patches.cc.target.operations import APPROXIMATIONS, CONDITIONS, EQ, GT, LT, NE, opposite

Words = list[Piece]

MIN_MAX_PREDICATES = {"smin": "slt", "smax": "sgt", "umin": "ult", "umax": "ugt"}
_DIVISIONS = {"udiv": "DIV.U32", "sdiv": "DIV.I32", "urem": "MOD.U32", "srem": "MOD.I32"}
_FLOAT_IMMEDIATES = {0.5: 0, 1.0: 1, 2.0: 2, 3.0: 3, 10.0: 8, 128.0: 9, 255.0: 10}
_NEGATED_IMMEDIATE = 16


def word_count(bits: int) -> int:
    return (bits + 31) // 32


def extend(b: Builder, words: Sequence[Piece], bits: int, is_signed: bool, count: int = 0) -> Words:
    """`words` with the bits above `bits` made meaningful, in `count` words or else as many as it had."""
    top_bits = (bits - 1) % 32 + 1
    top = b.sign_extend(words[-1], top_bits) if is_signed else b.zero_extend(words[-1], top_bits)
    missing = max(count - len(words), 0)
    fill = b.alu("SHR.I32", top, 31) if is_signed and missing else 0
    return [*words[:-1], top, *[fill] * missing]


def add(b: Builder, x: Words, y: Words) -> Words:
    low = b.alu("ADD", x[0], y[0])
    if len(x) == 1:
        return [low]
    if 0 in (x[0], y[0]):
        return [low, *add(b, x[1:], y[1:])]
    if len(x) > 2:
        carry = b.register(b.compare("U32", low, x[0], LT))
        return [low, *add(b, add(b, x[1:], y[1:]), [carry, *[0] * (len(x) - 2)])]
    x0, x1, y0, y1 = map(b.register, (*x, *y))
    results = b.new("i"), b.new("i")
    first = b.target.op("IAU.ADD", results[0], x0, y0, writes=WHOLE)
    b.emit(Instr([first, b.target.op("IAU.ADDCI", results[1], x1, y1, writes=WHOLE, time=1)]))
    return list(results)


def subtract(b: Builder, x: Words, y: Words) -> Words:
    low = b.alu("SUB", x[0], y[0])
    if len(x) == 1:
        return [low]
    borrow = 0 if y[0] == 0 else b.register(b.compare("U32", x[0], y[0], LT))
    return [low, *subtract(b, subtract(b, x[1:], y[1:]), [borrow, *[0] * (len(x) - 2)])]


def _high_product(b: Builder, x: Piece, y: Piece) -> Piece:
    """The upper word of an unsigned product. The hardware's is signed."""
    if 0 in (x, y):
        return 0
    high = b.alu("LMULH", x, y)
    for negative, other in ((x, y), (y, x)):
        high = b.alu("ADD", high, b.alu("AND", b.alu("SHR.I32", negative, 31), other))
    return high


def multiply(b: Builder, x: Words, y: Words) -> Words:
    low = b.alu("LMULL", x[0], y[0])
    if len(x) == 1:
        return [low]
    rest = add(b, multiply(b, x[1:], y[:-1]), multiply(b, [x[0], *[0] * (len(x) - 2)], y[1:]))
    return [low, *add(b, rest, [_high_product(b, x[0], y[0]), *[0] * (len(x) - 2)])]


def shift_by(b: Builder, name: str, x: Words, amount: int) -> Words:
    """A constant shift. For a right shift, `x` must be extended."""
    whole, rest = divmod(amount, 32)
    if name == "shl":
        padded: Words = [*[0] * (whole + 1), *x]
        return [_funnel(b, padded[k], padded[k + 1], 32 - rest) for k in range(len(x))]
    arithmetic = name == "ashr"
    fill = b.alu("SHR.I32", x[-1], 31) if arithmetic else 0
    kept = x[whole:] or [fill]
    top = b.alu("SHR.I32" if arithmetic else "SHR.U32", kept[-1], rest)
    lower = [_funnel(b, kept[k], kept[k + 1], rest) for k in range(len(kept) - 1)]
    return [*lower, top, *[fill] * (len(x) - len(kept))]


def _funnel(b: Builder, low: Piece, high: Piece, start: int) -> Piece:
    """32 bits of a pair of words, from bit `start`."""
    if start % 32 == 0:
        return high if start else low
    return b.alu("OR", b.alu("SHR.U32", low, start), b.alu("SHL", high, 32 - start))


def _shift(b: Builder, name: str, x: Words, amount: Piece, bits: int) -> Words:
    if name != "shl":
        x = extend(b, x, bits, name == "ashr")
    amount = b.zero_extend(amount, min(bits, (32 * len(x) - 1).bit_length()))
    if isinstance(amount, int):
        return shift_by(b, name, x, amount)
    # The hardware's answer for a count of 32 or more is not known, so none reaches it.
    rest = b.zero_extend(amount, 5)
    near, far = ("SHL", "SHR.U32") if name == "shl" else ("SHR.U32", "SHL")
    shifted = [
        b.alu("SHR.I32" if name == "ashr" and k == len(x) - 1 else near, x[k], rest) for k in range(len(x))
    ]
    for k in range(len(x) - 1):
        receiver, giver = (k + 1, k) if name == "shl" else (k, k + 1)
        spilled = b.alu(far, b.alu(far, x[giver], 1), b.alu("SUB", 31, rest))
        shifted[receiver] = b.alu("OR", shifted[receiver], spilled)
    for step in (32 << k for k in range((len(x) - 1).bit_length())):
        test = b.compare("I32", b.alu("AND", amount, step), 0, NE)
        shifted = select(b, test, shift_by(b, name, shifted, step), shifted)
    return shifted


def select(b: Builder, condition: Condition, x: Sequence[Piece], y: Sequence[Piece]) -> Words:
    return [b.select(condition, chosen, otherwise) for chosen, otherwise in zip(x, y, strict=True)]


def compare_integers(b: Builder, predicate: str, x: Words, y: Words, bits: int) -> Condition:
    condition = CONDITIONS[predicate[-2:]]
    is_signed = predicate[0] == "s"
    x = extend(b, x, bits, is_signed)
    y = extend(b, y, bits, is_signed)
    kind = "I32" if is_signed or bits < 32 else "U32"
    if len(x) == 1:
        return b.compare(kind, x[0], y[0], condition)
    if condition in (EQ, NE):
        difference: Piece = 0
        for pair in zip(x, y, strict=True):
            difference = b.alu("OR", difference, b.alu("XOR", *pair))
        return b.compare("I32", difference, 0, condition)
    lower = compare_integers(b, "u" + predicate[1:], x[:-1], y[:-1], 32 * (len(x) - 1))
    tie = b.join("and", b.compare(kind, x[-1], y[-1], EQ), lower)
    strictly = condition & ~EQ
    return b.join("or", b.compare(kind, x[-1], y[-1], strictly), tie)


def compare_floats(b: Builder, inst: Inst, x: Piece, y: Piece, bits: int, file: str = "i") -> Condition:
    """Uses only the conditions that are false for a NaN."""
    key, lane_bits = (f"CMU.CMII.F{bits}", 0) if file == "i" else (f"CMU.CMVV.F{bits}", bits)
    predicate = inst.detail
    no_nans = assumes_no_nans(inst)

    def test(first: Piece, second: Piece, condition: int) -> Compare:
        operands = b.register(first, file), b.register(second, file)
        return Compare(key, operands, condition, lane_bits, invertible=no_nans)

    if predicate in ("ord", "uno"):
        unknown = [z for z in dict.fromkeys((x, y)) if not _is_number(z, bits)] or [x]
        tests = [test(z, z, EQ) for z in unknown]
        ordered = b.join("and", *tests) if len(tests) == 2 else tests[0]
        return ordered if predicate == "ord" else negate(ordered)
    inverted = predicate[0] == "u" and not no_nans
    condition = CONDITIONS[predicate[1:]]
    if inverted:
        condition = opposite(condition)
    result = b.join("or", test(x, y, LT), test(x, y, GT)) if condition == NE else test(x, y, condition)
    return negate(result) if inverted else result


def _is_number(piece: Piece, bits: int) -> bool:
    pattern = uniform(piece, bits)
    return pattern is not None and not math.isnan(ssa.float_value(pattern, bits))


def float_arithmetic(b: Builder, name: str, x: Piece, y: Piece, bits: int, file: str = "i") -> Register:
    unit = "SAU" if file == "i" else "VAU"
    if name in ("fadd", "fmul") and isinstance(x, int | bytes):
        x, y = y, x
    if name in ("fmin", "fmax"):
        unit = "CMU"
        if file == "i" and not b.target.has_form(f"CMU.{name[1:].upper()}.F{bits}", "iii"):
            pair = b.register(x), b.register(y)
            return b.select(Compare(f"CMU.CMII.F{bits}", pair, LT if name == "fmin" else GT), *pair)
    elif name != "fdiv" and (pattern := uniform(y, bits)) is not None:
        number = ssa.float_value(pattern, bits) * (-1 if name == "fsub" else 1)
        if abs(number) in _FLOAT_IMMEDIATES:
            selector = _FLOAT_IMMEDIATES[abs(number)]
            if number < 0:
                selector += _NEGATED_IMMEDIATE
            key = f"{unit}.{'MUL' if name == 'fmul' else 'ADD'}.F{bits}"
            return b.compute(file, key, b.register(x, file), selector)
    return b.compute(file, f"{unit}.{name[1:].upper()}.F{bits}", b.register(x, file), b.register(y, file))


def lower(b: Builder, inst: Inst, source: Type, args: Sequence[Words]) -> Words:
    """`inst` on scalars, or on one lane of vectors. `source` is its first operand's scalar type."""
    name = inst.op
    result = inst.type.scalar
    if name == "icmp":
        return [compare_integers(b, inst.detail, args[0], args[1], source.bits)]
    if name == "fcmp":
        return [compare_floats(b, inst, args[0][0], args[1][0], source.bits)]
    if name == "select":
        return _select(b, args[0][0], args[1], args[2], result)
    if name == "trunc":
        return args[0][: word_count(result.bits)]
    if name in ("zext", "sext"):
        return extend(b, args[0], source.bits, name == "sext", word_count(result.bits))
    if "float" in (source.kind, result.kind):
        return [_float(b, inst, source, result, args)]
    if name in ("and", "or", "xor"):
        return [logic(b, name, x, y) for x, y in zip(*args, strict=True)]
    return _integer(b, inst, source.bits, args[0], args[-1])


def logic(b: Builder, name: str, x: Piece, y: Piece) -> Piece:
    if isinstance(x, Condition) and isinstance(y, Condition) and name != "xor":
        return b.join(name, x, y)
    if isinstance(x, Condition) and y == 1 and name == "xor":
        return negate(x)
    return b.alu(name.upper(), x, y)


def _select(b: Builder, test: Piece, x: Words, y: Words, type_: Type) -> Words:
    if isinstance(test, int):
        return x if test & 1 else y
    return select(b, b.condition(test), x, y)


def _integer(b: Builder, inst: Inst, bits: int, x: Words, y: Words) -> Words:
    name = inst.op
    if name in ("add", "sub", "mul"):
        return {"add": add, "sub": subtract, "mul": multiply}[name](b, x, y)
    if name in ("shl", "lshr", "ashr"):
        return _shift(b, name, x, y[0], bits)
    is_signed = name.startswith("s") or name == "abs"
    x = extend(b, x, bits, is_signed)
    y = extend(b, y, bits, is_signed)
    if name.endswith("rem") and not b.target.has_form("SAU." + _DIVISIONS[name], "iii"):
        quotient = _integer(b, replace(inst, op=name[0] + "div"), 32, x, y)
        return subtract(b, x, multiply(b, quotient, y))
    if name in _DIVISIONS:
        result = b.new("i")  # not shared or moved: it may be guarded against a zero divisor
        b.emit(
            Instr(
                [
                    b.target.op(
                        "SAU." + _DIVISIONS[name], result, b.register(x[0]), b.register(y[0]), writes=WHOLE
                    )
                ]
            )
        )
        return [result]
    if name in MIN_MAX_PREDICATES and len(x) == 1:
        return [b.alu(name[1:].upper() + ("I" if is_signed else "U"), x[0], y[0])]
    if name in MIN_MAX_PREDICATES:
        return select(b, compare_integers(b, MIN_MAX_PREDICATES[name], x, y, 32 * len(x)), x, y)
    if name == "abs":
        return select(b, b.compare("I32", x[-1], 0, LT), subtract(b, [0] * len(x), x), x)
    if name == "top_bit":  # of a word that is not zero
        return [b.compute("i", "IAU.BSR", b.register(x[0]))]
    raise unsupported(inst)


def _float(b: Builder, inst: Inst, source: Type, result: Type, args: Sequence[Words]) -> Piece:
    name = inst.op
    x = args[0][0]
    bits = source.bits
    if name in ("fadd", "fsub", "fmul", "fdiv", "fmin", "fmax"):
        return float_arithmetic(b, name, x, args[1][0], bits)
    if name == "fneg":
        return b.alu("XOR", x, ssa.sign_bit(bits))
    if name == "fabs":
        return b.zero_extend(x, bits - 1)
    if name in APPROXIMATIONS:
        return b.compute(
            "i", "MOVE.CP.16", Lane(b.compute("v", APPROXIMATIONS[name], b.splat(x, 16)), 0), lane=0
        )
    if name in ("sitofp", "uitofp"):
        kind = "U32" if name == "uitofp" and bits == 32 else "I32"
        x = b.compute("i", f"CMU.CV1.{kind}.F32", b.register(extend(b, args[0], bits, name == "sitofp")[0]))
    elif name not in ("fpext", "fptrunc", "fptosi", "fptoui"):
        raise unsupported(inst)
    elif bits == 16:
        x = b.compute("i", "CMU.CV1.F16.F32", Lane(b.register(x), 0))
    if result.kind == "int":
        kind = "U32" if name == "fptoui" and result.bits == 32 else "I32"
        return b.compute("i", f"CMU.CV1.F32.{kind}", b.register(x))
    return b.compute("i", "CMU.CV1.F32.F16", b.register(x), lane=0) if result.bits == 16 else x
