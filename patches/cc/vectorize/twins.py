"""Gives each suitable innermost loop a fast twin, whose iterations are independent and handle several lanes.

The twin runs when a test at run time finds that the arrays do not overlap. The original loop finishes the
iterations that are left, or runs them all if the test fails. A twin of one lane is still worth having,
because it can be pipelined.
"""

from __future__ import annotations

from dataclasses import replace

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.flow import Flow, Loop
from blobkit.patches.cc.ir.ssa import (
    I32,
    Block,
    Const,
    Function,
    Inst,
    Location,
    Symbol,
    Value,
    Writer,
    root_of,
)
from blobkit.patches.cc.passes.inlining import Templates
from blobkit.patches.cc.passes.simplification import DIVISIONS, is_speculable
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.vectorize.loops import (
    LoopBody,
    Unsuitable,
    combined,
    divide,
    evaluate,
    linear,
    why_not_inlined,
)
from blobkit.patches.cc.vectorize.recurrences import IDENTITIES, Plan
from blobkit.patches.cc.vectorize.streams import (
    Stream,
    address_of,
    all_of,
    bytes_of,
    find_streams,
    independence_tests,
)

_LARGEST_BODY = 600
_CONDITIONAL = {
    "store": "it stores only under a condition (store some value in every case)",
    "load": "it loads only under a condition (load into a variable before the test)",
    **dict.fromkeys(DIVISIONS, "it divides integers only under a condition"),
}


def vectorize(
    function: Function, target: Target, templates: Templates, enabled: bool
) -> list[tuple[Location | None, str]]:
    """Returns the loops that stay scalar, each with the reason."""
    flow = Flow(function.blocks[0])
    remarks = []
    for loop in flow.loops:
        latch = loop.latches[0]
        if loop.children or "short" in latch.hints:
            continue
        try:
            if not enabled:
                raise Unsuitable("that takes -O2 or -O3")
            reason = _add_twin(function, loop, target, templates)
        except Unsuitable as refusal:
            reason = str(refusal)
        if reason:
            remarks.append((latch.loop_start or latch.insts[-1].where, reason))
    return remarks


def _why_not_one_block(loop: Loop[Block], blocks: list[Block], templates: Templates) -> str:
    insts = [inst for block in blocks for inst in block.insts]
    if call := next((inst for inst in insts if inst.op == "call" and not templates.of(inst)), None):
        return why_not_inlined(call)
    if any(not loop.blocks.issuperset(block.successors) for block in blocks if block not in loop.latches):
        return "it can leave in the middle of an iteration"
    guarded = (
        x.op for block in blocks[1:] for x in block.insts[:-1] if x.op != "phi" and not is_speculable(x)
    )
    return next((_CONDITIONAL[op] for op in guarded if op in _CONDITIONAL), "its branches are too long")


def _add_twin(function: Function, loop: Loop[Block], target: Target, templates: Templates) -> str:
    """Returns why the twin has only one lane, if there is a reason to give."""
    block = loop.header
    if len(loop.blocks) > 1:
        raise Unsuitable(
            _why_not_one_block(loop, [x for x in function.blocks if x in loop.blocks], templates)
        )
    entrance = _single_entrance(function, block)
    body = LoopBody(block, entrance, templates)
    if len(body.insts) > _LARGEST_BODY:
        raise Unsuitable("its body is too long")
    count = body.trip_count()
    streams = find_streams(body)
    tests = independence_tests(body.setup, streams, count, repeatable=bool(body.rare))
    inside = set(block.insts)
    outside = [inst for other in function.blocks if other is not block for inst in other.insts]
    live_out = list(
        dict.fromkeys(x for inst in outside for x in inst.args if isinstance(x, Inst) and x in inside)
    )
    plan = Plan(body, streams, [body.copy_of[value] for value in live_out], target)
    if body.rare and any(
        x.op in DIVISIONS or (x.op == "load" and x not in plan.stream_of) for x in body.insts
    ):
        raise Unsuitable("it indexes or divides in a loop with sinf, cosf or tanf")
    width, reason = _choose_width(plan, block)
    if isinstance(count, Const) and count.bits < 2 * width:
        raise Unsuitable("it has too few iterations")
    _Twin(plan, width, count).install(function, block, entrance, tests, live_out, outside)
    return reason


def _choose_width(plan: Plan, block: Block) -> tuple[int, str]:
    try:
        plan.check_vectorisable()
    except Unsuitable as refusal:
        return 1, str(refusal)
    if "scalar" in block.hints:
        return 1, "a pragma forbids it"
    if (width := plan.best_width()) > 1:
        return width, ""
    if any(isinstance(inst, Inst) and inst.op in ("fadd", "fmul") for inst in plan.serial):
        return 1, "its float sum or product must keep its order (-ffast-math lifts that)"
    return 1, "moving lanes in and out of vectors would cost more than it saves"


def _single_entrance(function: Function, loop: Block) -> Block:
    sources = [block for block in function.blocks if block is not loop and loop in block.successors]
    if len(sources) == 1 and len(sources[0].successors) == 1:
        return sources[0]
    entrance = Block()
    function.blocks.append(entrance)
    writer = Writer(entrance.insts, loop.loop_start)
    for phi in loop.phis:
        firsts = [(source, ssa.incoming(phi, source)) for source in sources]
        phi.args = [writer.phi(*firsts) if len(firsts) > 1 else firsts[0][1], ssa.incoming(phi, loop)]
        phi.blocks = [entrance, loop]
    writer.jump(loop)
    for source in sources:
        source.retarget(loop, entrance)
    return entrance


class _Twin:
    def __init__(self, plan: Plan, width: int, count: Value) -> None:
        self.plan = plan
        self.body = plan.body
        self.width = width
        self.rounds = divide(self.body.setup, count, width)
        self.before = Block()
        self.loop = Block(twin=ssa.Twin(width, self.body.setup.where))
        self.after = Block()
        where = self.body.setup.where
        self.pre = Writer(self.before.insts, where)
        self.w = Writer(self.loop.insts, where)
        self.post = Writer(self.after.insts, where)
        self._wide: dict[Value, Value] = {}
        self._last: dict[Value, Value] = {}  # of serial values
        self._pointers: dict[tuple[Stream, str], Inst] = {}
        self._increments: list[tuple[Inst, Value]] = []

    def install(
        self,
        function: Function,
        original: Block,
        entrance: Block,
        tests: list[Value],
        live_out: list[Inst],
        outside: list[Inst],
    ) -> None:
        body = self.body
        post = self.post
        went_wrong = self._fill_loop()
        resume = Block()
        leave = Block()
        function.blocks += [self.before, self.loop, self.after, resume, leave]
        can_run = all_of(body.setup, [*tests, body.setup.compare("ne", self.rounds, 0)])
        body.setup.jump(self.before, resume, condition=can_run)
        entrance.insts[-1:] = body.setup.insts
        self.pre.jump(self.loop)

        done = post.op("mul", self.rounds, self.width)
        last = post.op("sub", done, 1)
        continues = body.continues_after(post, last)
        resumed = Writer(resume.insts, post.where)
        for phi, copy in zip(original.phis, body.phis, strict=True):
            reached = body.at(post, copy, done) if copy in body.steps else self._final(copy.args[1], last)
            if went_wrong:
                reached = post.select(went_wrong, copy.args[0], reached)
            phi.args = [
                resumed.phi((entrance, copy.args[0]), (self.after, reached)),
                ssa.incoming(phi, original),
            ]
            phi.blocks = [resume, original]
        resumed.jump(original)

        left = Writer(leave.insts, post.where)
        merged = {
            x: left.phi((original, x), (self.after, self._final(body.copy_of[x], last))) for x in live_out
        }
        for inst in outside:
            inst.args = [merged.get(arg, arg) if isinstance(arg, Inst) else arg for arg in inst.args]
        following = next(block for block in original.successors if block is not original)
        left.jump(following)
        following.rename_predecessor(original, leave)
        original.retarget(following, leave)
        post.jump(resume, leave, condition=post.op("or", continues, went_wrong) if went_wrong else continues)

    def _fill_loop(self) -> Value | None:
        """Returns whether any lane needed a rare path, in which case the original loop starts again."""
        body = self.body
        plan = self.plan
        w = self.w
        carried = {phi: self._start(phi) for phi in body.phis if phi in plan.needed}
        for inst in body.insts:
            w.where = inst.where
            if inst in plan.needed and not self._is_serial(inst):
                self._wide[inst] = self._access(inst) if inst.op in ("load", "store") else self._widen(inst)
        self._run_serially(carried)
        for phi, twin in carried.items():
            if phi not in body.steps:
                twin.args[1] = self._last[phi.args[1]] if self._is_serial(phi) else self.wide(phi.args[1])
        w.where = body.setup.where
        went_wrong = self._watch_rare_paths()
        counter = self._induction(self.rounds, ssa.constant(I32, -1))
        for phi, step in self._increments:
            phi.args[1] = w.op("add", phi, step)
        w.jump(self.loop, self.after, condition=w.compare("ne", counter.args[1], 0))
        return went_wrong

    def _is_serial(self, value: Value) -> bool:
        return self.width > 1 and value in self.plan.serial

    def _phi(self, first: Value) -> Inst:
        phi = Inst("phi", first.type, [first, first], where=self.w.where, blocks=[self.before, self.loop])
        self.loop.insts.insert(0, phi)
        return phi

    def _induction(self, first: Value, step: Value) -> Inst:
        self._increments.append((self._phi(first), step))
        return self._increments[-1][0]

    def _gather(self, w: Writer, lanes: list[Value]) -> Value:
        return w.gather(lanes) if self.width > 1 else lanes[0]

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

    def _start(self, phi: Inst) -> Inst:
        first = phi.args[0]
        pre = self.pre
        if phi in self.body.steps:
            step = self.body.steps[phi]
            lanes = [evaluate(pre, combined({first: 1}, step, k)) for k in range(self.width)]
            twin = self._induction(
                self._gather(pre, lanes), self.wide(evaluate(pre, combined({}, step, self.width)))
            )
        elif phi in self.plan.reductions and self.width > 1:
            identity = IDENTITIES[self.plan.reductions[phi]]
            rest = first if identity is None else ssa.constant(phi.type, identity)
            twin = self._phi(pre.gather([first, *[rest] * (self.width - 1)]))
        else:
            twin = self._phi(first)
        self._wide[phi] = twin
        return twin

    def _widen(self, inst: Inst) -> Value:
        type_ = ssa.vector(inst.type, self.width) if self.width > 1 else inst.type
        args = [self.wide(arg) for arg in inst.args]
        if inst.op == "select" and inst.args[0] not in self.body.varying:
            args[0] = inst.args[0]
        return self.w.emit(inst.op, type_, *args, detail=inst.detail, flags=inst.flags)

    def _addresses(self, access: Inst) -> list[Value]:
        stream = self.plan.stream_of.get(access)
        w = self.w
        if not stream:
            return [self._lane(w, address_of(access), k) for k in range(self.width)]
        # A pointer that is stepped by a register cannot be read at two stages of a pipeline.
        key = stream, access.op if stream.step is None else ""
        if key not in self._pointers:
            self._pointers[key] = self._induction(
                stream.first, evaluate(self.pre, combined({}, linear(stream.stride), self.width))
            )
        steps = [evaluate(self.pre, combined({}, linear(stream.stride), k)) for k in range(self.width)]
        return [w.offset(w.offset(self._pointers[key], step), stream.offsets[access]) for step in steps]

    def _access(self, access: Inst) -> Value:
        stream = self.plan.stream_of.get(access)
        w = self.w
        flags = ["constant"] if isinstance(root_of(address_of(access)), Symbol) else []
        if stream and stream.step == 0:
            self.pre.where = access.where
            return self.wide(
                self.pre.emit("load", access.type, self.pre.offset(stream.first, stream.offsets[access]))
            )
        addresses = self._addresses(access)
        element = access.args[0].type if access.op == "store" else access.type
        whole = self.width == 1 or (
            stream and stream.step == bytes_of(access) and element.bits == 8 * stream.step
        )
        if access.op == "load":
            if whole:
                return w.emit(
                    "load",
                    element if self.width == 1 else ssa.vector(element, self.width),
                    addresses[0],
                    flags=flags,
                )
            return w.gather([w.emit("load", element, address, flags=flags) for address in addresses])
        values = (
            [self.wide(access.args[0])]
            if whole
            else [self._lane(w, access.args[0], k) for k in range(self.width)]
        )
        for value, address in zip(values, addresses, strict=False):
            store = w.emit("store", ssa.VOID, value, address)
        return store

    def _run_serially(self, carried: dict[Inst, Inst]) -> None:
        phis = [phi for phi in carried if self._is_serial(phi)]
        current: dict[Value, Value] = {phi: carried[phi] for phi in phis}
        if not phis:
            return
        for index in range(self.width):
            self._last = current
            for inst in filter(self._is_serial, self.body.insts):
                args = (current.get(arg) or self._lane(self.w, arg, index) for arg in inst.args)
                current[inst] = self.w.emit(inst.op, inst.type, *args, detail=inst.detail, flags=inst.flags)
            for following in (phi.args[1] for phi in phis):
                current[following] = current.get(following) or self._lane(self.w, following, index)
            current = {phi: current[phi.args[1]] for phi in phis}

    def _watch_rare_paths(self) -> Value | None:
        if not self.body.rare:
            return None
        seen = self._phi(self.wide(Const(I32, 0)))
        for rare in self.body.rare:
            seen.args[1] = self.w.select(
                self.wide(rare),
                self.wide(Const(I32, 1)),
                seen if seen.args[1] is seen.args[0] else seen.args[1],
            )
        return self.post.compare("ne", self._reduce("or", seen.args[1]), 0)

    def _reduce(self, op: str, value: Value, flags: frozenset[str] = frozenset()) -> Value:
        lanes = [self.post.lane(value, k) for k in range(self.width)] if self.width > 1 else [value]
        while len(lanes) > 1:
            pairs = zip(lanes[::2], lanes[1::2], strict=True)
            lanes = [self.post.emit(op, a.type, a, b, flags=flags) for a, b in pairs]
        return lanes[0]

    def _final(self, value: Value, iteration: Value) -> Value:
        """A value in the last iteration that the twin ran."""
        if self.body.is_affine(value):
            return self.body.at(self.post, value, iteration)
        for phi, op in self.plan.reductions.items():
            if phi.args[1] is value and isinstance(value, Inst):
                return self._reduce(op, self._wide[value], value.flags)
        return self._last.get(value) or self._lane(self.post, value, self.width - 1)
