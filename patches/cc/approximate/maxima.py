"""Finds `x[i] - m`, where an earlier loop made m the largest of the same elements.

No such difference is positive, and one of them is zero. That bounds what is computed from them.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.flow import Flow
from blobkit.patches.cc.ir.linear import Linear, combined, linear
from blobkit.patches.cc.ir.ssa import HALF_MAX, Block, Function, Inst, Value, made_by, number_of, origins_of

_Address = frozenset[tuple[Hashable, int]]


class _Sweep(NamedTuple):
    """A load that visits `array[start]` up to `array[stop - 1]`."""

    array: _Address
    start: float
    stop: Value


def _unwidened(value: Value) -> Value:
    return wide.args[0] if (wide := made_by(value, "fpext")) else value


def _holds(test: Inst, left: float, right: float) -> bool:
    return bool(getattr(operator, test.detail[-2:])(left, right))


def _first_value(phi: Inst, loop: Block) -> Value | None:
    firsts = {arg for arg, source in zip(phi.args, phi.blocks, strict=True) if source is not loop}
    return firsts.pop() if len(firsts) == 1 and phi in loop.insts and loop in phi.blocks else None


def _address(form: Linear) -> _Address:
    """Equal for equal sums, even if each loop works out a product such as `row * n` for itself."""
    terms = Counter[Hashable]()
    for term, factor in form.items():
        product = term and made_by(term, "mul")
        terms[frozenset(product.args) if product else term] += factor
    return frozenset((term, factor) for term, factor in terms.items() if factor)


class _Counter(NamedTuple):
    """An index or a pointer that goes from `first` up to, but not including, `bound`."""

    phi: Inst
    first: Value
    step: float | None
    bound: Value


def _counter_of(loop: Block) -> _Counter | None:
    branch = loop.insts[-1]
    test = made_by(branch.args[0], "icmp") if branch.op == "br" and branch.args else None
    following = made_by(test.args[0], "add") if test else None
    phi = made_by(following.args[0], "phi") if following else None
    first = _first_value(phi, loop) if phi else None
    if not (test and following and phi and first):
        return None
    if ssa.incoming(phi, loop) is not following or test.args[1] in loop.insts:
        return None
    goes_on = branch.blocks[0] is loop
    stops_at_bound = _holds(test, 0, 1) == goes_on and _holds(test, 1, 1) != goes_on
    return _Counter(phi, first, number_of(following.args[1]), test.args[1]) if stops_at_bound else None


def _sweep(value: Value, loop: Block) -> _Sweep | None:
    load = made_by(_unwidened(value), "load")
    counter = _counter_of(loop)
    if not load or "volatile" in load.flags or not counter:
        return None
    size = ssa.size_of(load.type)
    address = linear(load.args[0])
    moves = (address.pop(counter.phi, 0), counter.step)
    start = number_of(counter.first)
    if moves == (size, 1) and start is not None:
        return _Sweep(_address(address), start, counter.bound)
    if moves != (1, size):
        return None
    length = combined(linear(counter.bound), linear(counter.first), -1)
    skipped = -length.pop(None, 0)
    stop = next(iter(length), None)
    if not stop or length != {stop: size} or skipped % size:
        return None
    array = combined(combined(address, linear(counter.first), 1), {None: skipped}, -1)
    return _Sweep(_address(array), skipped // size, stop)


def _is_for_few(source: Block, target: Block, count: Value, most: int) -> bool:
    """Whether the branch from `source` to `target` needs `count` to be `most` or less."""
    branch = source.insts[-1]
    test = made_by(branch.args[0], "icmp") if branch.op == "br" and branch.args else None
    limit = number_of(test.args[1]) if test else None
    if not test or test.args[0] != count or limit is None or not 0 <= limit <= most + 1:
        return False
    taken_if = branch.blocks[0] is target
    return all(_holds(test, more, limit) != taken_if for more in (most + 1, most + 2))


class _Finder:
    def __init__(self, function: Function) -> None:
        self._flow = Flow(function.blocks[0])
        self._homes = {inst: block for block in self._flow.order for inst in block.insts}

    def differences(self) -> set[Inst]:
        return {inst for inst in self._homes if inst.op == "fsub" and self._is_from_maximum(inst)}

    def _is_from_maximum(self, difference: Inst) -> bool:
        loop = self._homes[difference]
        sweep = _sweep(difference.args[0], loop)
        if not sweep or sweep.start != 0:
            return False
        largest = _unwidened(difference.args[1])
        merge = made_by(largest, "phi")
        arrivals = list(zip(merge.args, merge.blocks, strict=True)) if merge else [(largest, loop)]
        searches = []
        for value, source in arrivals:
            value = _unwidened(value)
            own = sweep
            stop = made_by(sweep.stop, "phi")
            if merge and stop and self._homes[stop] is self._homes[merge]:
                own = sweep._replace(stop=ssa.incoming(stop, source))
            if search := self._search(value, own):
                searches.append(search)
                continue
            seen = self._elements_seen(value, own)
            if not merge or seen is None:
                return False
            if number_of(own.stop) != seen and not self._skips(source, self._homes[merge], own, seen):
                return False
        return bool(searches) and all(self._is_unchanged(first, difference) for first in searches)

    def _elements_seen(self, value: Value, sweep: _Sweep) -> int | None:
        """How many elements a starting value is the largest of."""
        load = made_by(_unwidened(value), "load")
        if load and _address(linear(load.args[0])) == sweep.array:
            return 1
        number = number_of(value)
        is_lowest = number is not None and number <= -HALF_MAX
        return 0 if is_lowest else None

    def _search(self, value: Value, sweep: _Sweep) -> Inst | None:
        """The first instruction that takes part, if `value` is the result of a search for the largest."""
        step = made_by(value, "maxnum", "fmax")
        if not step:
            return None
        loop = self._homes[step]
        for carried, element in (step.args, step.args[::-1]):
            phi = made_by(carried, "phi")
            first = _first_value(phi, loop) if phi else None
            own = _sweep(element, loop)
            if not (phi and first and own) or ssa.incoming(phi, loop) is not step:
                continue
            seen = self._elements_seen(first, sweep)
            if own._replace(start=0) == sweep and seen is not None and 0 <= own.start <= seen:
                return made_by(_unwidened(first), "load") or phi
        return None

    def _skips(self, source: Block, target: Block, sweep: _Sweep, seen: int) -> bool:
        """Whether this way round the search is taken only when there are no more than `seen` elements."""
        while not _is_for_few(source, target, sweep.stop, seen):
            if len(self._flow.predecessors[source]) != 1:
                return False
            target = source
            (source,) = self._flow.predecessors[source]
        return True

    def _is_unchanged(self, first: Inst, difference: Inst) -> bool:
        """Nothing is stored on the way, but for the last loop's own results: in place, or in other arrays."""
        order = self._flow.order
        loop = self._homes[difference]
        start = self._homes[first]
        between = [inst for block in order[order.index(start) : order.index(loop)] for inst in block.insts]
        if first not in between or any(map(_may_store, between[between.index(first) :])):
            return False
        element = _unwidened(difference.args[0])
        assert isinstance(element, Inst)
        for inst in filter(_may_store, loop.insts):
            if inst.op != "store":
                return False
            in_place = inst.args[1] is element.args[0] and inst.args[0].type == element.type
            if in_place and loop.insts.index(inst) < loop.insts.index(element):
                return False
            if not in_place and origins_of(inst.args[1]) & origins_of(element.args[0]):
                return False
        return True


def _may_store(inst: Inst) -> bool:
    return ssa.has_effect(inst) and inst.op not in ("br", "switch", "ret", "unreachable", "alloca")


def differences_from_maxima(function: Function) -> set[Inst]:
    return _Finder(function).differences()
