"""What the IAU, the SAU and the VAU do. The last two work lane by lane, on `i` and `v` registers."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from functools import cache, reduce

import numpy as np
from numpy.typing import NDArray

from blobkit.formats.shave.forms import Unit
from blobkit.oracle.shave import state
from blobkit.oracle.shave.codegen import Function, Operand
from blobkit.oracle.shave.ir import F16, I32, I64, U16, U32, U64, Type, Value
from blobkit.oracle.shave.operations import (
    LOGIC,
    Operation,
    Pick,
    Refusal,
    bit_fields,
    bitwise,
    means,
    rearrangement,
)
from blobkit.oracle.shave.state import Place, Stop
from blobkit.oracle.shave.steps import Constant, Kind, Live, Result, Step, step
from blobkit.oracle.shave.subnormals import flushed

# A float immediate selects one of these; bit 4 negates it.
_FLOAT_IMMEDIATES = {0: 0.5, 1: 1.0, 2: 2.0, 3: 3.0, 6: math.pi, 8: 10.0, 9: 128.0, 10: 255.0}


def _shift_left(a: Value, count: Value) -> Value:
    return (a << count).where(count.view(a.type.of("U")) < a.type.bits, 0)


def _shift_right(a: Value, count: Value) -> Value:
    unsigned = count.view(a.type.of("U"))
    if a.type.kind == "I":
        return a >> unsigned.at_most(a.type.bits - 1)
    return (a >> count).where(unsigned < a.type.bits, 0)


def _absolute(a: Value) -> Value:
    if a.type.is_float:
        all_but_the_sign = (1 << (a.type.bits - 1)) - 1
        return (a.view(a.type.of("U")) & all_but_the_sign).view(a.type)
    return a.unless(a < 0, ~a + 1)


def _fraction(a: Value) -> Value:
    x = a.widened()
    whole = x.to(I32).to(x.type).where(_absolute(x) < 2**23, x)
    floor = whole.unless(whole > x, whole - 1)
    return (x - floor).unless(_absolute(x).equals(math.inf) | x.equals(0), 0).to(a.type)


_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "ADD": lambda a, b: a + b,
    "SUB": lambda a, b: a - b,
    "MUL": lambda a, b: a * b,
    "DIV": lambda a, b: a / b,
    **LOGIC,
    "SHL": _shift_left,
    "SHL_MODULO": lambda a, count: a << (count & (a.type.bits - 1)),
    "SHR": _shift_right,
    "ROL": lambda a, b: a << (b & 31) | a >> ((~b + 1) & 31),
    "MIN": lambda a, b: a.at_most(b),
    "MAX": lambda a, b: a.at_least(b),
    "LMULH": lambda a, b: ((a.to(I64) * b.to(I64)) >> 32).to(I32),
    "MULH": lambda a, b: ((a.to(U64) * b.to(U64)) >> 32).to(U32),
    "SUBSU": lambda a, b: a.at_least(b) - b,
    "ADIFF": lambda a, b: _absolute(a - b),
}
_UNARY: dict[str, Callable[[Value], Value]] = {
    "NOT": lambda a: ~a,
    "ABS": _absolute,
    "FRAC": _fraction,
    "BSR": lambda a: ~a.count_zeros("leading") + 32,  # -1 if no bit is set
    "BSF": lambda a: a.count_zeros("trailing").unless(a.equals(0), -1),
    "ONES": lambda a: a.to(U64).count_ones().to(U32),
}


def _evaluate(verb: str, type: Type, sources: tuple[Operand, ...]) -> Value:
    values = [flushed(source.get(type)) for source in sources]
    return flushed(_UNARY[verb](*values) if verb in _UNARY else _BINARY[verb](*values))


# The IAU. Each of its results is also kept for the predicates that test its sign.

_IAU_VERBS = {
    "LMULL": ("MUL", U32),
    "LMULH": ("LMULH", I32),
    "SHR.U32": ("SHR", U32),
    "SHR.I32": ("SHR", I32),
    "MINU": ("MIN", U32),
    "MINI": ("MIN", I32),
    "MAXU": ("MAX", U32),
    "MAXI": ("MAX", I32),
    "ABS": ("ABS", I32),
}


def _iau_targets(op: Operation) -> tuple[Result, Place | Result]:
    kept = state.IAU_RESULT
    return op.result(), kept if op.latency == 1 else Result(kept, op.latency, kept.size)


def integer(f: Function, verb: str, type: Type, target: Operand, kept: Operand, *sources: Operand) -> None:
    result = _evaluate(verb, type, sources)
    target.set(result)
    kept.set(result)


@means(r"IAU\.(MUL|LMUL[LH]|AND|OR|XOR|SHL|SHR\..32|ROL|M(IN|AX)[IU]|SUBSU|NOT|ABS|BS[RF]|ONES)")
def _integer(op: Operation) -> list[Step]:
    verb, type = _IAU_VERBS.get(op.form.name, (op.verb, U32))
    return [step(integer, verb, type, *_iau_targets(op), *map(op.source, range(1, len(op.operands))))]


def carrying(f: Function, verb: str, chained: bool, target: Operand, kept: Operand, *terms: Operand) -> None:
    carry = f.at(state.CARRY)
    total = _BINARY[verb](*(term.get(U32).to(U64) for term in terms))
    if chained:
        total = _BINARY[verb](total, carry.get(U32).to(U64))
    target.set(total.to(U32))
    kept.set(total.to(U32))
    carry.set((total >> 32).to(U32) & 1)


@means(r"IAU\.(ADD|SUB|ADDCI|SUBCI|INCS)")
def _carrying(op: Operation) -> list[Step]:
    verb = "SUB" if op.verb.startswith("SUB") else "ADD"
    return [step(carrying, verb, op.verb.endswith("CI"), *_iau_targets(op), op.source(-2), op.source(-1))]


@means(r"IAU\.CMP")
def _keep_difference(op: Operation) -> list[Step]:
    return [step(lanewise, "SUB", U32, state.IAU_RESULT, op.place(0), op.source(1))]


def bit_field(f: Function, inserts: bool, target: Operand, kept: Operand, *sources: Operand) -> None:
    old, value, position, mask = (source.get(U32) for source in sources)
    if inserts:
        kept_bits = old & ~(mask << position)
        result = kept_bits | (value & mask) << position
    else:
        result = value >> position & mask
    target.set(result)
    kept.set(result)


@means(r"IAU\.(FEXTU|FINS)")
def _bit_field(op: Operation) -> list[Step]:
    mask = Constant((2 << op.number(3)) - 1)
    return [step(bit_field, op.verb == "FINS", *_iau_targets(op), *map(op.source, range(3)), mask)]


# The SAU and the VAU.


def lanewise(f: Function, verb: str, type: Type, target: Operand, *sources: Operand) -> None:
    target.set(_evaluate(verb, type, sources))


def _second_source(op: Operation, type: Type) -> Place | Constant:
    number = op.operands[2]
    if not isinstance(number, int):
        return op.place(2)
    if type.is_float:
        negated, selector = divmod(number, 16)
        if selector not in _FLOAT_IMMEDIATES:
            raise Refusal(f"the value of float immediate {number} is not known")
        value = _FLOAT_IMMEDIATES[selector] * (-1 if negated else 1)
        number = int.from_bytes(struct.pack("<e" if type.is_half else "<f", value), "little")
    return Constant.of_lanes([number] * type.lanes, type.bits // 8)


@means(r"[SV]AU\.((ADD|SUB|MULH?|SHL|SHR|ADIFF)\..*|DIV\.F..)")
def _binary(op: Operation) -> list[Step]:
    type = op.type()
    # Of all the shifts, only this one has met a large count on a device.
    verb = "SHL_MODULO" if (op.unit, op.form.name) == (Unit.VAU, "SHL.X32") else op.verb
    return [step(lanewise, verb, type, op.result(), op.first_source(1), _second_source(op, type))]


def clear_signs(f: Function, type: Type, target: Operand, source: Operand) -> None:
    target.set(_absolute(source.get(type)))


@means(r"[SV]AU\.(ABS|FRAC|BSR|BSF)\..*")
def _unary(op: Operation) -> list[Step]:
    # Only a later chip's ABS was seen to flush.
    if op.verb == "ABS" and op.type().is_float and not op.core.is_wide:
        return [step(clear_signs, op.type(), op.result(), op.first_source(1))]
    return [step(lanewise, op.verb, op.type(), op.result(), op.first_source(1))]


@means(r"[SV]AU\.(AND|OR|XOR)")
def _logic(op: Operation) -> list[Step]:
    return [step(bitwise, op.verb, op.place(0).size, op.result(), op.first_source(1), op.place(2))]


@means(r"[SV]AU\.NOT")
def _not(op: Operation) -> list[Step]:
    return [step(lanewise, "NOT", Type.raw(op.place(0).size), op.result(), op.first_source(1))]


def combine(f: Function, type: Type, target: Operand, old: Operand, source: Operand, mask: Operand) -> None:
    target.set(source.get(type).where(mask.get(type).differs(0), old.get(type)))


@means(r"VAU\.CMB")
def _combine(op: Operation) -> list[Step]:
    type = U32.times(op.vector_bytes // 4)
    mask = Constant.of_lanes(bit_fields(op.number(2), 4, 1) * (type.lanes // 4), 4)
    return [step(combine, type, op.result(), op.place(0), op.first_source(1), mask)]


@means(r"SAU\.SWZ")
def _swizzle_bytes(op: Operation) -> list[Step]:
    picks = [Pick(lane) for lane in bit_fields(op.number(2), 4, 2)]
    return [rearrangement(op.result(), op.place(1), op.place(1), picks)]


def divide(f: Function, verb: str, type: Type, site: Operand, target: Operand, *sources: Operand) -> None:
    # Twice the width, because the host traps on the lowest number divided by -1.
    wide = type.of(type.kind, type.bits * (2 if type.kind == "I" else 1))
    a, b = (source.get(type).to(wide) for source in sources)
    with f.when(b[0].equals(0), rarely=True):  # the other lane of a 16-bit division is often junk
        f.stop(Stop.DIVISION, site.get(U64))
    quotient = (a // b.unless(b.equals(0), 1)).unless(b.equals(0), 0)
    target.set((quotient if verb == "DIV" else a - quotient * b).to(type))


@means(r"SAU\.(DIV|MOD)\.[IU]..")
def _divide(op: Operation) -> list[Step]:
    return [step(divide, op.verb, op.type(), Kind.SITE, op.result(), op.place(1), op.place(2))]


def add_lanes(f: Function, type: Type, target: Operand, source: Operand) -> None:
    lanes = flushed(source.get(type)).to(Type("F", 64))
    total = lanes[0]
    for lane in range(1, type.lanes):
        total += lanes[lane]
    if type.is_half:  # round to odd first, so that passing through float changes nothing
        bits = total.view(U64)
        lost = (1 << 29) - 1
        sticky = (bits & lost) + lost  # it carries into the lowest kept bit if any lost bit is set
        total = ((bits | sticky) & ~lost).view(total.type)
    target.set(flushed(total.to(type.times(1))).view(Type("U", type.bits)).to(U32))


@means(r"SAU\.SUMX\.F..")
def _add_lanes(op: Operation) -> list[Step]:
    return [step(add_lanes, Type.named(op.words[1], 16), op.result(), op.place(1, 16))]


def add_whole_vector(f: Function, type: Type, target: Operand, source: Operand) -> None:
    lanes = source.get(type)
    target.set(reduce(operator.add, (lanes[lane] for lane in range(type.lanes))))


@means(r"SAU\.SUMV\.X32")
def _add_whole_vector(op: Operation) -> list[Step]:
    return [step(add_whole_vector, Type.named("U32", op.vector_bytes), op.result(), op.place(1))]


def or_lanes(f: Function, type: Type, target: Operand, source: Operand) -> None:
    lanes = source.get(type)
    target.set(reduce(operator.or_, (lanes[lane] for lane in range(type.lanes))).to(U32))


@means(r"SAU\.ORX\..*")
def _or_lanes(op: Operation) -> list[Step]:
    return [step(or_lanes, Type.named(op.words[1], 16), op.result(), op.place(1, 16))]


def accumulate(f: Function, verb: str, type: Type, accumulator: Operand, *operands: Operand) -> None:
    """MAC multiplies first; P adds and N subtracts; Z starts from zero; W also writes a register."""
    term = flushed(operands[-1].get(type))
    if verb.startswith("MAC"):
        term = flushed(flushed(operands[-2].get(type)) * term)
    start = f.constant(type, 0) if verb.endswith("Z") else accumulator.get(type)
    total = flushed(start - term if verb[3] == "N" else start + term)
    accumulator.set(total)
    if verb.endswith("W"):
        operands[0].set(total)


@means(r"[SV]AU\.(MAC|ACC)[PN][ZW]?\..*")
def _accumulate(op: Operation) -> list[Step]:
    first_of_unit = 2 if op.unit == Unit.SAU else 0
    accumulator = state.ACCUMULATORS.element(first_of_unit + op.number(-1), op.vector_bytes)
    written = [op.result()] if op.verb.endswith("W") else []
    factors = [op.place(-2)] if op.verb.startswith("MAC") else []
    return [
        step(accumulate, op.verb, op.type(), accumulator, *written, op.first_source(len(written)), *factors)
    ]


Reals = NDArray[np.float64]
_FUNCTIONS: dict[str, Callable[[Reals], Reals]] = {
    "SQT": np.sqrt,
    "RCP": lambda x: 1 / x,
    "RQT": lambda x: 1 / np.sqrt(x),
    "SIN": np.sin,
    "COS": np.cos,
    "LOG": np.log,
    "LOG2": np.log2,
    "EXP": np.exp,
    "EXP2": np.exp2,
    "SIGM": lambda x: 1 / (1 + np.exp(-x)),
    "TANH": np.tanh,
}


@cache
def _function_table(name: str) -> NDArray[np.float16]:
    """The correctly rounded result for every half float. The device's is within 6e-4 of it."""
    with np.errstate(all="ignore"):
        arguments = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float64)
        return _FUNCTIONS[name](arguments).astype(np.float16)


def look_up(f: Function, lanes: int, target: Operand, source: Operand, table: Operand) -> None:
    entries = f.pointer(table.get(U64))
    arguments = flushed(source.get(F16.times(lanes))).view(U16.times(lanes))
    results = flushed(f.gathered(U16, entries, arguments).view(F16.times(lanes)))
    target.set(results.view(U16).to(U32) if lanes == 1 else results)


@means(rf"[SV]AU\.({'|'.join(_FUNCTIONS)})")
def _function(op: Operation) -> list[Step]:
    source = op.first_source(1) if op.unit == Unit.VAU else op.place(1, 2)
    if op.register(1).file == "i" and (op.register(1).element or 0) > 1:
        raise Refusal("it names an element that an i register does not have")
    return [step(look_up, source.size // 2, op.result(), source, Live(_function_table(op.verb).ctypes.data))]
