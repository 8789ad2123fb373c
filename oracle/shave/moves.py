"""What the CMU does: compares, copies, conversions and shuffles. The LSUs can copy too."""

from __future__ import annotations

from blobkit.formats.layout import signed
from blobkit.oracle.shave import state
from blobkit.oracle.shave.codegen import Function, Operand
from blobkit.oracle.shave.ir import I32, U8, U32, Type, Value
from blobkit.oracle.shave.operations import (
    Operation,
    Pick,
    Refusal,
    bit_fields,
    bitwise,
    compared,
    converted,
    copy,
    means,
    rearrangement,
)
from blobkit.oracle.shave.state import Place
from blobkit.oracle.shave.steps import Constant, Kind, Result, Step, routine, step


def compare(f: Function, type: Type, flags: Operand, a: Operand, b: Operand) -> None:
    flags.set(compared(a.get(type), b.get(type)))


@means(r"CMU\.(CMII|CMVV|CMZ)\..*")
def _compare(op: Operation) -> list[Step]:
    type = op.type()
    other = Constant(0, type.size) if op.verb == "CMZ" else op.place(1)
    return [step(compare, type, op.flags(type.lanes), op.first_source(0), other)]


@means(r"CMU\.CMPI")
def _compare_immediate(op: Operation) -> list[Step]:
    immediate = signed(op.number(1), 16)
    return [step(compare, I32, op.flags(1), op.place(0), Constant.of_lanes([immediate], 4))]


def extreme(f: Function, verb: str, type: Type, target: Operand, flags: Operand, *sources: Operand) -> None:
    a, b = (source.get(type) for source in sources)
    first = a >= b if verb == "MAX" else a <= b
    flags.set(compared(a, b))
    target.set(a.where(first | b.is_nan() if type.is_float else first, b))


@means(r"CMU\.(MIN|MAX)\..*")
def _extreme(op: Operation) -> list[Step]:
    type = op.type()
    if op.flags_to != state.FLAGS:
        raise Refusal(f"how ANDACC applies to {op.verb} is not known")
    flags = Result(op.flags(type.lanes), op.latency, type.lanes)  # these land with the result
    return [step(extreme, op.verb, type, op.result(), flags, op.first_source(1), op.place(2))]


def clamp(f: Function, type: Type, target: Operand, value: Operand, low: Operand, high: Operand) -> None:
    target.set(value.get(type).at_least(low.get(type)).at_most(high.get(type)))


@means(r"CMU\.CLAMP(0|AB)\..*")
def _clamp(op: Operation) -> list[Step]:
    type = op.type()
    bounded = (op.place(1), Constant(0, type.size)) if op.verb == "CLAMP0" else (op.place(0), op.place(1))
    return [step(clamp, type, op.result(), *bounded, op.place(2))]


@means(r"(CMU|LSU.)\.CP\.\d+")
def _copy(op: Operation) -> list[Step]:
    size = int(op.words[1]) // 8
    return [step(copy, size, op.result(0, size), op.place(1, size))]


@means(r"CMU\.CPZV")
def _clear(op: Operation) -> list[Step]:
    size = op.vector_bytes
    places = [op.place(0).element(index, size) for index in range(op.number(1) + 1)]
    if places[-1].end > op.vector_file.end:
        raise Refusal("it names registers past the last one")
    return [step(copy, size, op.result_at(place), Constant(0, size)) for place in places]


def convert(
    f: Function, source_type: Type, lane: Type, saturate: bool, copies: int, target: Operand, source: Operand
) -> None:
    target.set(converted(source.get(source_type), lane, saturate).splat(copies))


@means(r"(CMU|LSU.)\.(CV\d+|SPLAT)\..*")
def _convert(op: Operation) -> list[Step]:
    splat = op.verb == "SPLAT"
    source, target = (Type.named(name).times(1 if splat else int(op.verb[2:])) for name in op.words[1:3])
    copies = op.place(0).size // target.size if splat else 1
    result = op.result(0, target.size * copies)
    return [step(convert, source, target, op.words[-1] != "WRAP", copies, result, op.place(1, source.size))]


def read_indexed(f: Function, type: Type, span: int, size: int, target: Operand, *sources: Operand) -> None:
    table, index = sources
    distance = (index.get(U32) * type.size) & (span - 1)
    target.set(f.load(type, table.pointer(span), distance).to(Type("U", 8 * size)))


def write_indexed(f: Function, size: int, span: int, table: Operand, value: Operand, index: Operand) -> None:
    element = value.get(Type.raw(size))
    distance = (index.get(U32) * size) & (span - 1)
    f.store(element, table.pointer(span), distance)


def _indexed_result(op: Operation, table: Place, size: int, index: Place) -> Result:
    if op.masked:
        raise Refusal("how a lane predicate applies to an indexed write is not known")
    landing = routine(write_indexed, (size, table.size, Kind.PLACE, Kind.PLACE, Kind.PLACE))
    return Result(table, op.latency, size, landing, index)


@means(r"CMU\.CPX\.32")
def _copy_indexed(op: Operation) -> list[Step]:
    target, source = op.place(0), op.place(1)
    result = op.result() if target.size == 4 else _indexed_result(op, target, 4, op.place(3))
    return [step(read_indexed, U32, source.size, 4, result, source, op.place(2))]


def _table(op: Operation) -> Place:
    """The v registers that are read as an array: all of them, or one of the upper quarters."""
    quarter = op.number(2) if op.core.is_wide else 0
    file = op.vector_file
    return file.element(quarter, file.size // 4) if quarter else file


@means(r"CMU\.LUT\..*")
def _read_table(op: Operation) -> list[Step]:
    type = Type.named(op.words[1])
    table = _table(op)
    return [step(read_indexed, type, table.size, 4, op.result(), table, op.place(1))]


@means(r"CMU\.LUTW\..*")
def _write_table(op: Operation) -> list[Step]:
    size = Type.named(op.words[1]).size
    return [step(copy, size, _indexed_result(op, _table(op), size, op.place(1)), op.place(0, size))]


def sliding(low: Value, high: Value, start: Value) -> Value:
    """As many bytes as either has, from byte `start` of one and then the other."""
    f = low.code
    assert isinstance(f, Function)
    pair = f.spill(low)
    f.spill(high, low.type.size)
    return f.load(low.type, pair, start)


def align(f: Function, size: int, target: Operand, low: Operand, high: Operand, start: Operand) -> None:
    first, second = (source.get(U8.times(size)) for source in (low, high))
    if start.known is None:
        target.set(sliding(first, second, start.get(U8) & (size - 1)))
    else:
        target.set(first.shuffled([start.known % size + byte for byte in range(size)], second))


@means(r"CMU\.ALIGNVEC")
def _align(op: Operation) -> list[Step]:
    return [step(align, op.vector_bytes, op.result(), op.first_source(1), op.place(2), op.source(3))]


def shift_in(f: Function, type: Type, target: Operand, source: Operand, last: Operand) -> None:
    lanes = source.get(type).shuffled([*range(1, type.lanes), 0])
    target.set(lanes.with_lane(type.lanes - 1, last.get(type.times(1))))


@means(r"CMU\.SHRIV\..*")
def _shift_in(op: Operation) -> list[Step]:
    """Lanes move down by one, and a scalar enters at the top. Later chips shift in place."""
    return [step(shift_in, op.type(), op.result(), op.place(-2), op.place(-1))]


@means(r"CMU\.VSZM\.(BYTE|WORD)")
def _pick_four(op: Operation) -> list[Step]:
    codes = bit_fields(op.number(2), 4, 3)
    if {2, 3} & set(codes):
        raise Refusal("the meaning of picks 2 and 3 is not known")
    lanes = op.place(0).size if op.words[1] == "BYTE" else 4
    picks = [
        Pick(group + code - 4) if code >= 4 else Pick(keep=code == 1)
        for group in range(0, lanes, 4)
        for code in codes
    ]
    return [rearrangement(op.result(), op.place(1), op.place(0), picks)]


@means(r"CMU\.VSIGNF\..*")
def _flip_signs(op: Operation) -> list[Step]:
    type = op.type()
    signs = (bit << (type.bits - 1) for bit in bit_fields(op.number(2), type.lanes, 1))
    return [
        step(bitwise, "XOR", type.size, op.result(), op.place(1), Constant.of_lanes(signs, type.bits // 8))
    ]


def spread_bits(f: Function, target: Operand, source: Operand, weights: Operand) -> None:
    type = U8.times(16)
    picks = weights.get(type)
    tested = source.get(U32).splat(16) >> picks.to(U32) & 1
    target.set(f.constant(type, 255).where(tested.differs(0), 0))


@means(r"CMU\.CMASK")
def _spread_bits(op: Operation) -> list[Step]:
    if op.number(2) > 2:
        raise Refusal("the meaning of lane size 3 is not known")
    weights = Constant.of_lanes(byte // (4 >> op.number(2)) for byte in range(16))
    return [step(spread_bits, op.result(), op.place(1), weights)]


def interleave(f: Function, verb: str, type: Type, first: Operand, second: Operand, *pair: Operand) -> None:
    a, b = (source.get(type) for source in pair)
    lanes = type.lanes
    if verb == "VDILV":
        picks = [*range(1, 2 * lanes, 2), *range(0, 2 * lanes, 2)]
    else:
        picks = [lane // 2 + lanes * (1 - lane % 2) for lane in range(2 * lanes)]
    first.set(a.shuffled(picks[:lanes], b))
    second.set(a.shuffled(picks[lanes:], b))


@means(r"CMU\.VD?ILV\..*")
def _interleave(op: Operation) -> list[Step]:
    return [step(interleave, op.verb, op.type(), op.result(0), op.result(1), op.first_source(2), op.place(3))]
