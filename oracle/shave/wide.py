"""Moves between the lanes of a wide vector, which came with NPU4000."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from blobkit.oracle.shave.codegen import Function, Operand
from blobkit.oracle.shave.ir import U8, U64, Type, Value
from blobkit.oracle.shave.moves import align, sliding
from blobkit.oracle.shave.operations import (
    Operation,
    Pick,
    bit_fields,
    lane_mask,
    means,
    rearrangement,
)
from blobkit.oracle.shave.state import Place
from blobkit.oracle.shave.steps import Constant, Step, step


@means(r"CMU\.VROT")
def _rotate(op: Operation) -> list[Step]:
    return [step(align, op.vector_bytes, op.result(), op.place(1), op.place(1), op.source(2))]


def shift_bytes(f: Function, verb: str, size: int, target: Operand, source: Operand, count: Operand) -> None:
    value = source.get(U8.times(size))
    zeros = f.constant(value.type, 0)
    distance = count.get(U8) & (size - 1)
    if verb == "VSHR":
        target.set(sliding(value, zeros, distance))
    else:
        target.set(sliding(zeros, value, f.constant(U8, size) - distance))


@means(r"CMU\.VSH[LR]")
def _shift_bytes(op: Operation) -> list[Step]:
    return [step(shift_bytes, op.verb, op.vector_bytes, op.result(), op.place(1), op.place(2))]


@contextmanager
def _each_chosen(f: Function, mask: Operand, type: Type) -> Iterator[tuple[Value, Value]]:
    """For each lane whose bit is set: its offset in a vector, and its offset among the chosen alone."""
    bits = mask.get(Type("U", max(type.lanes, 32))).to(U64)
    with f.each(type.lanes) as number:
        lane = number.to(U64)
        bit = f.constant(U64, 1) << lane
        with f.when((bits & bit).differs(0)):
            yield lane * (type.bits // 8), (bits & (bit - 1)).count_ones() * (type.bits // 8)


def _mask(op: Operation) -> Place:
    return op.place(2, max(op.type().lanes // 8, 4))


def compress(f: Function, type: Type, target: Operand, source: Operand, mask: Operand) -> None:
    """The chosen lanes move down to lie side by side, and the rest become zero."""
    value = f.spill(source.get(type))
    result = f.spill(f.constant(type, 0), type.size)
    with _each_chosen(f, mask, type) as (spread, packed):
        f.store(f.load(type.times(1), value, spread), result, packed)
    target.set(f.load(type, result))


@means(r"CMU\.COMPRESS\..*")
def _compress(op: Operation) -> list[Step]:
    return [step(compress, op.type(), op.result(), op.place(1), _mask(op))]


def expand(f: Function, merges: bool, type: Type, target: Operand, old: Operand, *sources: Operand) -> None:
    """The inverse of `compress`. The lanes not chosen become zero, or with `merges` stay as they were."""
    value = f.spill(sources[0].get(type))
    result = f.spill(old.get(type) if merges else f.constant(type, 0), type.size)
    with _each_chosen(f, sources[1], type) as (spread, packed):
        f.store(f.load(type.times(1), value, packed), result, spread)
    target.set(f.load(type, result))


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


def take_masked(
    f: Function, size: int, target: Operand, old: Operand, source: Operand, mask: Operand
) -> None:
    type = Type.raw(size)
    chosen = mask.get(type)
    target.set(source.get(type) & chosen | old.get(type) & ~chosen)


@means(r"CMU\.CMB4\..*")
def _combine_fours(op: Operation) -> list[Step]:
    type = op.type()
    chosen = map(lane_mask, bit_fields(op.number(2), 4, 1) * (type.lanes // 4))
    mask = Constant.of_lanes(chosen, type.bits // 8)
    return [step(take_masked, type.size, op.result(), op.place(0), op.place(1), mask)]


def sort_pair(f: Function, type: Type, lower: Operand, higher: Operand, *pair: Operand) -> None:
    a, b = (source.get(type) for source in pair)
    lower.set(a.at_most(b))
    higher.set(a.at_least(b))


@means(r"CMU\.MINMAX\..*")
def _sort_pair(op: Operation) -> list[Step]:
    return [step(sort_pair, op.type(), op.result(0), op.result(1), op.place(2), op.place(3))]


def permute(f: Function, type: Type, target: Operand, source: Operand, picks: Operand) -> None:
    target.set(f.gathered(type.times(1), f.spill(source.get(type)), picks.get(type) & (type.lanes - 1)))


@means(r"CMU\.PERM\..*")
def _permute(op: Operation) -> list[Step]:
    return [step(permute, op.type(), op.result(), op.place(1), op.place(2))]
