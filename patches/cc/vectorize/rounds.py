"""The code of one round of a twin: as many iterations as it has lanes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.linear import combined, evaluate, linear
from blobkit.patches.cc.ir.ssa import I16, I32, Const, Inst, Symbol, Value, Writer, root_of
from blobkit.patches.cc.vectorize.recurrences import Plan
from blobkit.patches.cc.vectorize.streams import Stream, address_of, bytes_of

# What a twin carries from round to round, by the phi or the extreme that it belongs to.
State = dict[Hashable, Value]
RARE = "whether a lane needed a rare path"


class Round:
    """`pre` runs once before it, and `w` holds it. Its first lane is iteration `start`.

    `stepping` makes a value that grows by a step in each round. With `limit`, the lanes from there on store
    what memory held already, and add nothing to a reduction.
    """

    def __init__(
        self,
        plan: Plan,
        width: int,
        pre: Writer,
        w: Writer,
        start: Value,
        stepping: Callable[[Value, Value], Value],
        limit: Value | None = None,
    ) -> None:
        self.plan = plan
        self.body = plan.body
        self.width = width
        self.pre = pre
        self.w = w
        self._start = start
        self._stepping = stepping
        self._limit = limit
        self._wide: dict[Value, Value] = {}
        self._last: dict[Value, Value] = {}  # of serial values
        self._halves: dict[Value, Value] = {}  # loads of bytes, done again as FP16
        self._words: dict[Stream, Value] = {}  # the fields that wait to be stored
        self._pointers: dict[Hashable, Value] = {}
        self._numbers: Value | None = None

    def run(self, state: State, number: int) -> State:
        """The state after the round. `number` is that of the first round, for the extremes."""
        body = self.body
        plan = self.plan
        w = self.w
        for phi in body.phis:
            if phi in state:
                self._wide[phi] = state[phi]
            elif phi in body.steps and phi in plan.needed:
                self._wide[phi] = self._induction(phi)
        for inst in body.insts:
            w.where = inst.where
            if inst in plan.needed and not self._is_serial(inst):
                self._wide[inst] = self._access(inst) if inst.op in ("load", "store") else self._widen(inst)
        following = self._run_serially(state)
        w.where = body.setup.where
        for phi in body.phis:
            if phi in state and phi not in following:
                following[phi] = self._masked(self.wide(phi.args[1]), state[phi])
        for extreme in plan.extremes:
            when = state[extreme, "when"]
            now = self._stepping(ssa.constant(when.type, number), ssa.constant(when.type, 1))
            advanced = extreme.advance(w, self.wide(extreme.term), state[extreme], when, now)
            following[extreme], following[extreme, "when"] = advanced
        for rare in body.rare:
            seen = following.get(RARE, state[RARE])
            following[RARE] = w.select(self.wide(rare), self.wide(Const(I32, 1)), seen)
        return following

    def last_lane(self, w: Writer, value: Value) -> Value:
        return self._last.get(value) or self._lane(w, value, self.width - 1)

    def _is_serial(self, value: Value) -> bool:
        return self.width > 1 and value in self.plan.serial

    def _lane(self, w: Writer, value: Value, index: int) -> Value:
        if value not in self.body.varying:
            return value
        return w.lane(self._wide[value], index) if self.width > 1 else self._wide[value]

    def wide(self, value: Value) -> Value:
        if self.width == 1 and value not in self.body.varying:
            return value
        if isinstance(value, Const):
            return replace(value, type=ssa.vector(value.type, self.width))
        if value not in self._wide:
            self._wide[value] = self.pre.gather([value] * self.width)
        return self._wide[value]

    def _masked(self, new: Value, old: Value) -> Value:
        if self._limit is None:
            return new
        bits = 32 if new.type.scalar.bits > 16 else max(new.type.scalar.bits, 8)
        limit = self.w.gather([self.w.resize(self._limit, bits)] * self.width)
        return self.w.select(
            self.w.compare("slt", ssa.lane_numbers(limit.type.scalar, self.width), limit), new, old
        )

    def _induction(self, phi: Inst) -> Value:
        pre = self.pre
        step = self.body.steps[phi]
        first = self.wide(self.body.at(pre, phi, self._start))
        if self.width > 1:
            numbers = ssa.lane_numbers(I32, self.width)
            offsets = numbers if step == {None: 1} else pre.op("mul", numbers, self.wide(evaluate(pre, step)))
            first = pre.op("add", first, offsets)
        return self._stepping(first, self.wide(evaluate(pre, combined({}, step, self.width))))

    def _widen(self, inst: Inst) -> Value:
        type_ = ssa.vector(inst.type, self.width) if self.width > 1 else inst.type
        if inst in self.plan.thresholds:
            return self._compare_iterations(inst)
        if inst.op == "uitofp" and inst.args[0] in self._halves:
            return self.w.cast("fpext", self._halves[inst.args[0]], type_)
        args = [self.wide(arg) for arg in inst.args]
        if inst.op == "select" and inst.args[0] not in self.body.varying:
            args[0] = inst.args[0]
        return self.w.emit(inst.op, type_, *args, detail=inst.detail, flags=inst.flags)

    def _compare_iterations(self, test: Inst) -> Value:
        """Compares the iteration's number, in 16 bits, with the one in which the counter meets the bound."""
        pre = self.pre
        counter, predicate, bound = self.plan.thresholds[test]
        first = self.body.at(pre, counter, 0)
        meeting = pre.op("umin", pre.op("sub", bound, first), ssa.sign_bit(16) - 1)
        if predicate not in ("eq", "ne"):
            meeting = pre.select(pre.compare(predicate[0] + "ge", bound, first), meeting, -1)
            predicate = "s" + predicate[1:]
        if self._numbers is None:
            numbers = pre.op("add", ssa.lane_numbers(I16, self.width), self.wide(pre.resize(self._start, 16)))
            self._numbers = self._stepping(numbers, ssa.constant(numbers.type, self.width))
        return self.w.compare(predicate, self._numbers, self.wide(pre.resize(meeting, 16)))

    def _first_address(self, stream: Stream) -> Value:
        if self._start == Const(I32, 0):
            return stream.first
        return self.pre.offset(stream.first, self.pre.op("mul", self._start, stream.stride))

    def _addresses(self, access: Inst, count: int) -> list[Value]:
        """Those of the first `count` lanes."""
        stream = self.plan.stream_of.get(access)
        w = self.w
        if not stream:
            return [self._lane(w, address_of(access), k) for k in range(count)]
        # A pointer that is stepped by a register cannot be read at two stages of a pipeline.
        key = stream, access.op if stream.step is None else ""
        if key not in self._pointers:
            step = evaluate(self.pre, combined({}, linear(stream.stride), self.width))
            self._pointers[key] = self._stepping(self._first_address(stream), step)
        steps = [evaluate(self.pre, combined({}, linear(stream.stride), k)) for k in range(count)]
        return [w.offset(w.offset(self._pointers[key], step), stream.offsets[access]) for step in steps]

    def _access(self, access: Inst) -> Value:
        if self.width > 1 and self.plan.is_packed(access):
            return self._field(access, self.plan.stream_of[access])
        if access.op == "load":
            return self._load(access, access.type)
        value = self.wide(access.args[0])
        if self._limit is not None:
            value = self._masked(value, self._load(access, access.args[0].type))
        is_whole = self.width == 1 or self.plan.is_contiguous(access)
        values = [value] if is_whole else [self.w.lane(value, k) for k in range(self.width)]
        for each, address in zip(values, self._addresses(access, len(values)), strict=True):
            store = self.w.emit("store", ssa.VOID, each, address, detail=self._group(access))
        return store

    def _field(self, access: Inst, stream: Stream) -> Value:
        """Takes it out of its words, or puts it in. The last field of a word stores them."""
        w = self.w
        position = stream.offsets[access] - stream.window.start
        address = w.offset(self._addresses(access, 1)[0], -position)
        words = ssa.vector(ssa.integer(8 * len(stream.window)), self.width)
        if access.op == "load":
            loaded = w.emit("load", words, address, detail=stream.group)
            field = w.resize(w.op("lshr", loaded, 8 * position) if position else loaded, access.type.bits)
            return w.cast("bitcast", field, ssa.vector(access.type, self.width))
        value = self.wide(access.args[0])
        value = w.resize(w.cast("bitcast", value, value.type.as_integer), words.scalar.bits)
        value = w.op("shl", value, 8 * position) if position else value
        if stream in self._words:
            value = w.op("or", self._words[stream], value)
        self._words[stream] = value
        if access is not [x for x in stream.offsets if x.op == "store"][-1]:
            return value
        if self._limit is not None:
            value = self._masked(value, w.emit("load", words, address, detail=stream.group))
        return w.emit("store", ssa.VOID, value, address, detail=stream.group)

    def _group(self, access: Inst) -> ssa.Group | None:
        stream = self.plan.stream_of.get(access)
        return stream.group if stream else None

    def _load(self, access: Inst, element: ssa.Type) -> Value:
        stream = self.plan.stream_of.get(access)
        is_constant = isinstance(root_of(address_of(access)), Symbol) or "constant" in access.flags

        def load(type_: ssa.Type, address: Value, op: str = "load") -> Value:
            flags = ["constant"] if is_constant else []
            return self.w.emit(op, type_, address, flags=flags, detail=self._group(access))

        if stream and stream.step == 0:
            self.pre.where = access.where
            return self.wide(
                self.pre.emit("load", element, self.pre.offset(stream.first, stream.offsets[access]))
            )
        if self.width == 1:
            return load(element, self._addresses(access, 1)[0])
        if stream and self.plan.may_stand_still(access):
            return self.w.emit("load", ssa.vector(element, self.width), self._moving_or_not(stream, access))
        if not self.plan.is_contiguous(access):
            return self.w.gather([load(element, address) for address in self._addresses(access, self.width)])
        (address,) = self._addresses(access, 1)
        if element == ssa.I8 and self.plan.loads_bytes_as_halves(self.width):
            self._halves[access] = load(ssa.vector(ssa.F16, self.width), address, "load_bytes")
        return load(ssa.vector(element, self.width), address)

    def _moving_or_not(self, stream: Stream, load: Inst) -> Value:
        """A pointer to whole vectors. If the stream stands still, that is to a vector of its one element."""
        pre = self.pre
        size = bytes_of(load) * self.width
        first = pre.offset(self._first_address(stream), stream.offsets[load])
        cell = pre.emit("alloca", I32, Const(I32, size), detail=4, flags=("fixed",))
        pre.emit("store", ssa.VOID, self.wide(pre.emit("load", load.type, first)), cell)
        moves = pre.compare("ne", stream.stride, 0)
        return self._stepping(pre.select(moves, first, cell), pre.op("mul", stream.stride, self.width))

    def _run_serially(self, state: State) -> State:
        phis = [phi for phi in self.body.phis if phi in state and self._is_serial(phi)]
        current: dict[Value, Value] = {phi: state[phi] for phi in phis}
        for index in range(self.width if phis else 0):
            self._last = current
            for inst in filter(self._is_serial, self.body.insts):
                args = (current.get(arg) or self._lane(self.w, arg, index) for arg in inst.args)
                current[inst] = self.w.emit(inst.op, inst.type, *args, detail=inst.detail, flags=inst.flags)
            for following in (phi.args[1] for phi in phis):
                current[following] = current.get(following) or self._lane(self.w, following, index)
            current = {phi: current[phi.args[1]] for phi in phis}
        return {phi: current[phi] for phi in phis}
