"""What the CMU does: compares, copies, conversions and shuffles. The LSUs can copy too."""

from __future__ import annotations

from blobkit.formats.layout import signed
from blobkit.formats.shave.detect import PREEMPTION_CONTROL
from blobkit.oracle.shave import state
from blobkit.oracle.shave.codegen import Function, Operand
from blobkit.oracle.shave.ir import I32, U8, U32, U64, Type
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
    permuted,
    rearrangement,
)
from blobkit.oracle.shave.state import Place, Stop
from blobkit.oracle.shave.steps import Constant, Kind, Result, Step, routine, step

FLAGS_CONTROL = 18  # the control register that holds the flags of lanes 0 to 7
CONFIGURATION_CONTROL = 27  # it chooses how floats round to integers; a device starts it at 9, toward zero
# These never change here. Register 31 would ask for pre-emption, and 26 would say where to go for it.
_FIRST_CONTROLS = {26: 0, CONFIGURATION_CONTROL: 9, 31: 0}
_LATER_CONTROLS = {5: 0, 0: 0}  # NPU4000's numbers for 26 and 31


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


def _control(op: Operation, index: int) -> Place | Constant:
    controls = _LATER_CONTROLS if op.core.is_wide else _FIRST_CONTROLS
    if controls is _LATER_CONTROLS and op.number(index) == PREEMPTION_CONTROL:
        return state.PREEMPTION
    if op.number(index) not in controls:
        raise Refusal(f"what control register {op.number(index)} holds is not modelled")
    return Constant(controls[op.number(index)])


def probe_control(f: Function, kind: str, flags: Operand, bits: Operand, control: Operand) -> None:
    if kind == "BITN":  # some bit is clear: every flag, so that ANDACC changes nothing
        flags.set(f.constant(U8, 15).where((bits.get(U32) & ~control.get(U32)).differs(0), 0))
    else:
        flags.set(compared(bits.get(U32) & control.get(U32), 0))


@means(r"CMU\.CMTI\.(BITN|C16)")
def _probe_control(op: Operation) -> list[Step]:
    return [step(probe_control, op.words[1], op.flags(1), op.place(0), _control(op, 1))]


@means(r"CMU\.CPTI")
def _read_control(op: Operation) -> list[Step]:
    return [step(copy, 4, op.result(), _control(op, 1))]


@means(r"CMU\.CPTI\.16")
def _read_control_half(op: Operation) -> list[Step]:
    return [step(bitwise, "AND", 4, op.result(), _control(op, 2), Constant(0xFFFF))]


def unpack_flags(f: Function, flags: Operand, source: Operand) -> None:
    flags.set((source.get(U32).splat(8) >> f.constants(U32, range(0, 32, 4)) & 15).to(U8))


def keep_control(f: Function, site: Operand, source: Operand, control: Operand) -> None:
    value = source.get(U32)
    with f.when(value.differs(control.get(U32)), rarely=True):
        f.stop(Stop.CONFIGURATION, site.get(U64), value)


@means(r"CMU\.CPIT")
def _write_control(op: Operation) -> list[Step]:
    if op.number(0) == FLAGS_CONTROL and not op.core.is_wide:
        return [step(unpack_flags, op.flags(8), op.place(1))]
    if _control(op, 0) is state.PREEMPTION:
        return [step(copy, 4, state.PREEMPTION, op.place(1))]
    return [step(keep_control, Kind.SITE, op.place(1), _control(op, 0))]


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
    places = [op.place(0).element(index, 16) for index in range(op.number(1) + 1)]
    if places[-1].end > op.vector_file.end:
        raise Refusal("it names registers past the last one")
    return [step(copy, 16, op.result_at(place), Constant(0, 16)) for place in places]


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


def align(f: Function, size: int, target: Operand, low: Operand, high: Operand, start: Operand) -> None:
    type = U8.times(size)
    picks = (start.get(U8) & (size - 1)).splat(size) + f.constants(U8, range(size))
    target.set(permuted(low.get(type), picks).where(picks < size, permuted(high.get(type), picks)))


@means(r"CMU\.ALIGNVEC")
def _align(op: Operation) -> list[Step]:
    return [step(align, op.vector_bytes, op.result(), op.first_source(1), op.place(2), op.source(3))]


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
