"""Cuts a loop into segments within which a quotient does not change.

In each, `i / n` is fixed and `i % n`, `bk_offset` and `bk_index` move in even steps, so that they need no
division and the accesses through them become streams. Where segments would be too short to pay, a spare copy
of the loop runs instead.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import I32, I64, Const, Inst, Value, Writer
from blobkit.patches.cc.passes.inlining import Templates
from blobkit.patches.cc.passes.simplification import DIVISIONS
from blobkit.patches.cc.vectorize.hoisting import SETUP
from blobkit.patches.cc.vectorize.loops import LoopBody, Unsuitable
from blobkit.patches.cc.vectorize.recurrences import MOST_NUMBERED
from blobkit.patches.cc.vectorize.sites import Site
from blobkit.patches.cc.vectorize.streams import all_of

_SHORTEST_SEGMENT = 32
_DEEPEST = 2  # as for `i % (height * width) / width`
_ZERO = Const(I32, 0)
_ONE = Const(I32, 1)


def split_into_segments(site: Site, templates: Templates) -> list[Site]:
    """Changes the site into the loop over one segment. Returns the spare copies."""
    spares = []
    try:
        if any(inst.op == "lookup" for inst in site.block.insts):
            _split_at_lookups(site, LoopBody(site, templates))
        for _ in range(_DEEPEST):
            if any(map(_divisor_of, site.block.insts)):
                spares += _split_at_quotients(site, LoopBody(site, templates))
    except Unsuitable:
        pass  # the vectoriser will find the same reason
    return spares


class _Segments:
    """The loop around a loop. `head` runs before each segment, and `latch` after it."""

    def __init__(self, site: Site, before: Writer, count: Value) -> None:
        self.site = site
        self.head = site.new_block(frozenset({SETUP}))
        self.latch = site.new_block()
        self._before = before
        self._count = count
        self._firsts = [self.carry(ssa.incoming(phi, site.entrance)) for phi in site.block.phis]
        self.done = self.carry(_ZERO)
        self._replacements: dict[Inst, Value] = {}
        self._own: list[Inst] = []
        self.body = Writer(self._own, site.block.loop_start)
        self.step = Inst("phi", I32, [_ZERO, _ZERO], where=self.body.where)  # counts within the segment
        self.step.args[1] = self.body.op("add", self.step, 1)

    def carry(self, first: Value) -> Inst:
        """A value that goes from one segment to the next. The caller sets its second argument."""
        phi = Inst("phi", first.type, [first, first], blocks=[self._before.block, self.latch.block])
        self.head.insts.insert(0, phi)
        return phi

    def length(self, limits: Iterable[Value]) -> Value:
        length = self.head.op("sub", self._count, self.done)
        for limit in (Const(I32, MOST_NUMBERED), *limits):
            length = self.head.op("umin", length, limit)
        return length

    def replace(self, inst: Inst, value: Value) -> None:
        self._replacements[inst] = value

    def close(self, length: Value) -> None:
        site = self.site
        block = site.block
        phis = block.phis
        rest = [inst for inst in block.insts[len(phis) : -1] if inst not in self._replacements]
        leave = site.new_block()

        def leaving(value: Value) -> Value:
            return leave.phi((block, ssa.resolve(value, self._replacements)))

        for first, phi in zip(self._firsts, phis, strict=True):
            first.args[1] = leaving(ssa.incoming(phi, block))
        results = [leaving(result) for result in site.results]
        site.exit.drop_predecessor(block)
        site.leave_from(self.latch.block, results)
        leave.jump(self.latch.block)
        self.done.args[1] = self.latch.op("add", self.done, length)
        more = self.latch.compare("ne", self.done.args[1], self._count)
        self.latch.jump(self.head.block, site.exit, condition=more)

        self._before.jump(self.head.block)
        entrance = site.new_block()
        self.head.jump(entrance.block)
        site.enter_from(entrance.block, self._firsts)
        site.exit = leave.block
        site.is_nested = True
        self.step.blocks = [entrance.block, block]
        block.insts = [self.step, *phis, *self._own, *rest]
        end = Writer.of(block, block.loop_start)
        end.jump(block, leave.block, condition=end.compare("ne", self.step.args[1], length))
        for inst in block.insts:
            inst.args = [ssa.resolve(arg, self._replacements) for arg in inst.args]


def _moving(body: LoopBody, inst: Inst, position: int) -> Value | None:
    """The operand at `position`, if it is affine and no other changes."""
    args = [body.copy_of.get(arg, arg) for arg in inst.args]
    moving = args.pop(position)
    return moving if moving in body.affine and body.varying.isdisjoint(args) else None


def _split_at_lookups(site: Site, body: LoopBody) -> None:
    lookups = {
        inst: index
        for inst in site.block.insts
        if inst.op == "lookup" and inst.detail in ("bk_offset", "bk_index")
        if (index := _moving(body, inst, -1)) and body.stride(index) == _ONE
    }
    if not lookups:
        return
    count = body.exact_trip_count()
    starts = {inst: body.at(body.setup, index, 0) for inst, index in lookups.items()}
    before = site.reopen_entrance()
    before.insts += body.setup.insts
    segments = _Segments(site, before, count)
    limits = []
    for inst, start in starts.items():
        fixed = [body.copy_of.get(arg, arg) for arg in inst.args[:-1]]
        first = segments.head.op("add", start, segments.done)
        if inst.detail == "bk_offset":
            limits.append(_spell_offset(segments, before, inst, fixed, first))
        else:
            limits.append(_spell_index(segments, inst, fixed, first))
    segments.close(segments.length(limits))


def _look_up_pair(w: Writer, name: str, *args: Value) -> tuple[Value, Value]:
    pair = w.emit("lookup", I64, *args, detail=name)
    return w.resize(pair, 32), w.resize(w.op("lshr", pair, 32), 32)


def _spell_offset(segments: _Segments, before: Writer, inst: Inst, fixed: list[Value], first: Value) -> Value:
    """Returns how many elements are left in the sheet; <blobkit/kernel.h> says what that is."""
    head = segments.head
    w = segments.body
    run, packed = _look_up_pair(before, "bk_offset_sheet_", *fixed)
    sheet = before.op("lshr", packed, 1)
    moves_in_runs = before.compare("ne", before.op("and", packed, 1), 0)
    within = head.op("urem", first, sheet)
    base = head.emit("lookup", I32, *fixed, head.op("sub", first, within), detail="bk_offset")
    place = w.op("add", within, segments.step)
    offset = w.select(moves_in_runs, w.op("urem", place, run), w.op("udiv", place, run))
    segments.replace(inst, w.op("add", base, offset))
    return head.op("sub", sheet, within)


def _spell_index(segments: _Segments, inst: Inst, fixed: list[Value], first: Value) -> Value:
    """Returns how many elements are left in the run."""
    w = segments.body
    left, step = _look_up_pair(segments.head, "bk_index_run_", *fixed, first)
    base = segments.head.emit("lookup", I32, *fixed, first, detail="bk_index")
    segments.replace(inst, w.op("add", base, w.op("mul", segments.step, step)))
    return left


def _divisor_of(inst: Inst) -> Value | None:
    """What it divides by, if it gives a quotient or a remainder that may last long enough."""
    if inst.type != I32 or inst.op not in (*DIVISIONS, "lshr", "and"):
        return None
    divisor = inst.args[1]
    if not isinstance(divisor, Const):
        return divisor if inst.op in DIVISIONS else None
    number = {"lshr": 1 << (divisor.bits % 32), "and": divisor.bits + 1}.get(inst.op, divisor.bits)
    is_division = inst.op in DIVISIONS or number.bit_count() == 1
    return Const(I32, number) if is_division and _SHORTEST_SEGMENT <= number < ssa.sign_bit(32) else None


def _in_addresses(site: Site) -> set[Value]:
    found: set[Value] = set()
    for inst in reversed(site.block.insts):
        if inst.op in ("load", "store"):
            found.add(inst.args[-1])
        elif inst in found and inst.op != "phi":
            found.update(inst.args)
    return found


def _remainders_of(site: Site, quotient: Inst) -> list[Inst]:
    """Beside `a / b`, clang writes `a % b` as `a - a / b * b`."""
    dividend, divisor = quotient.args
    return [
        inst
        for inst in site.block.insts
        if inst.op == "sub" and inst.args[0] is dividend and quotient.op in ("udiv", "sdiv")
        if (product := ssa.made_by(inst.args[1], "mul")) and set(product.args) == {quotient, divisor}
    ]


@dataclass(frozen=True)
class _Cut:
    dividend: Value
    divisor: Value


def _split_at_quotients(site: Site, body: LoopBody) -> list[Site]:
    addressing = _in_addresses(site)
    cuts: dict[_Cut, list[Inst]] = {}
    for inst in site.block.insts:
        divisor = _divisor_of(inst)
        dividend = divisor and _moving(body, inst, 0)
        # A shift or a mask is cheap in lanes, unless an access depends on it.
        if divisor and dividend and (inst.op in DIVISIONS or inst in addressing):
            stride = body.stride(dividend)
            if stride == _ONE or not isinstance(stride, Const):
                cuts.setdefault(_Cut(dividend, body.copy_of.get(divisor, divisor)), []).append(inst)
    if not cuts:
        return []
    count = body.exact_trip_count()
    setup = body.setup
    starts = {cut: body.at(setup, cut.dividend, 0) for cut in cuts}
    tests = []
    for cut, start in starts.items():
        signs = setup.op("or", setup.op("or", start, count), setup.op("add", start, count))
        tests.append(setup.compare("sge", signs, 0))
        tests.append(setup.compare("sge", cut.divisor, _SHORTEST_SEGMENT))
        tests.append(setup.compare("eq", body.stride(cut.dividend), 1))
    spare = site.spare_copy()
    before = site.new_block()
    choosing = site.reopen_entrance()
    choosing.insts += setup.insts
    choosing.jump(before.block, spare.entrance, condition=all_of(choosing, tests))

    segments = _Segments(site, before, count)
    latch = segments.latch
    quotients = {cut: segments.carry(before.op("udiv", starts[cut], cut.divisor)) for cut in cuts}
    remainders = {cut: segments.carry(before.op("urem", starts[cut], cut.divisor)) for cut in cuts}
    length = segments.length([segments.head.op("sub", cut.divisor, remainders[cut]) for cut in cuts])
    for cut, insts in cuts.items():
        quotient = quotients[cut]
        remainder = remainders[cut]
        reached = latch.op("add", remainder, length)
        wraps = latch.compare("eq", reached, cut.divisor)
        quotient.args[1] = latch.select(wraps, latch.op("add", quotient, 1), quotient)
        remainder.args[1] = latch.select(wraps, _ZERO, reached)
        moving = segments.body.op("add", remainder, segments.step)
        for inst in insts:
            segments.replace(inst, quotient if inst.op in ("udiv", "sdiv", "lshr") else moving)
            for rest in _remainders_of(site, inst):
                segments.replace(rest, moving)
    segments.close(length)
    return [spare]
