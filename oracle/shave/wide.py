"""Moves between the lanes of a wide vector, which came with NPU4000."""

from __future__ import annotations

from blobkit.oracle.shave.codegen import Function, Operand
from blobkit.oracle.shave.ir import U8, U32, Type, Value
from blobkit.oracle.shave.moves import align
from blobkit.oracle.shave.operations import Operation, Pick, bit_fields, means, permuted, rearrangement
from blobkit.oracle.shave.state import Place
from blobkit.oracle.shave.steps import Step, step


@means(r"CMU\.VROT")
def _rotate(op: Operation) -> list[Step]:
    return [step(align, op.vector_bytes, op.result(), op.place(1), op.place(1), op.source(2))]


def shift_bytes(f: Function, verb: str, size: int, target: Operand, source: Operand, count: Operand) -> None:
    lanes = f.constants(U8, range(size))
    distance = (count.get(U8) & (size - 1)).splat(size)
    picks = lanes + distance if verb == "VSHR" else lanes - distance
    target.set(permuted(source.get(U8.times(size)), picks).where(picks < size, 0))


@means(r"CMU\.VSH[LR]")
def _shift_bytes(op: Operation) -> list[Step]:
    return [step(shift_bytes, op.verb, op.vector_bytes, op.result(), op.place(1), op.place(2))]


def _chosen_lanes(mask: Operand, lanes: int) -> list[tuple[Value, Value]]:
    """For each lane: whether its bit is set, and how many of the bits below it are."""
    bits = mask.get(Type("U", max(lanes, 32)))
    below = bits.code.constant(U32, 0)
    result = []
    for lane in range(lanes):
        bit = (bits >> lane & 1).to(U32)
        result.append((bit.differs(0), below))
        below = below + bit
    return result


def _mask(op: Operation) -> Place:
    return op.place(2, max(op.type().lanes // 8, 4))


def compress(f: Function, type: Type, target: Operand, source: Operand, mask: Operand) -> None:
    """The chosen lanes move down to lie side by side, and the rest become zero."""
    value = source.get(type)
    result = f.constant(type, 0)
    numbers = f.constants(Type("U", type.bits), range(type.lanes))
    for lane, (chosen, below) in enumerate(_chosen_lanes(mask, type.lanes)):
        slot = below.where(chosen, type.lanes).to(type).splat(type.lanes)
        result = result.unless(numbers.equals(slot), value[lane].splat(type.lanes))
    target.set(result)


@means(r"CMU\.COMPRESS\..*")
def _compress(op: Operation) -> list[Step]:
    return [step(compress, op.type(), op.result(), op.place(1), _mask(op))]


def expand(f: Function, merges: bool, type: Type, target: Operand, old: Operand, *sources: Operand) -> None:
    """The inverse of `compress`. The lanes not chosen become zero, or with `merges` stay as they were."""
    value = sources[0].get(type)
    rest = old.get(type) if merges else f.constant(type, 0)
    chosen_lanes = enumerate(_chosen_lanes(sources[1], type.lanes))
    target.set(f.vector([value[below].where(chosen, rest[lane]) for lane, (chosen, below) in chosen_lanes]))


@means(r"CMU\.EXPANDM?\..*")
def _expand(op: Operation) -> list[Step]:
    return [step(expand, op.verb == "EXPANDM", op.type(), op.result(), op.place(0), op.place(1), _mask(op))]


def gather_low_bits(f: Function, type: Type, target: Operand, source: Operand) -> None:
    bits = (source.get(type) & 1).differs(0)
    target.set(bits.view(Type("U", type.lanes)).to(Type("U", max(type.lanes, 32))))


@means(r"CMU\.LOWBITS\..*")
def _gather_low_bits(op: Operation) -> list[Step]:
    type = op.type(1)
    return [step(gather_low_bits, type, op.result(0, max(type.lanes // 8, 4)), op.place(1))]


@means(r"CMU\.SWZ4\..*")
def _swizzle_fours(op: Operation) -> list[Step]:
    groups = range(0, op.type().lanes, 4)
    picks = [Pick(group + lane) for group in groups for lane in bit_fields(op.number(2), 4, 2)]
    return [rearrangement(op.result(), op.place(1), op.place(1), picks)]


def permute(f: Function, type: Type, target: Operand, source: Operand, picks: Operand) -> None:
    target.set(permuted(source.get(type), picks.get(type)))


@means(r"CMU\.PERM\..*")
def _permute(op: Operation) -> list[Step]:
    return [step(permute, op.type(), op.result(), op.place(1), op.place(2))]
