"""Gives each suitable innermost loop a fast twin, whose iterations are independent and handle several lanes.

The twin runs when a test at run time finds that the arrays do not overlap; the original loop runs otherwise.
Iterations that do not fill a round go first, in a *head*: one round with its other lanes switched off. Where
that cannot be, the original loop does them last. A twin of one lane is still worth having, because it can be
pipelined.
"""

from __future__ import annotations

from contextlib import suppress

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.flow import Flow, Loop
from blobkit.patches.cc.ir.linear import linear
from blobkit.patches.cc.ir.ssa import I32, Block, Const, Function, Inst, Location, Value, Writer
from blobkit.patches.cc.passes.folding import reduce_lanes
from blobkit.patches.cc.passes.inlining import Templates
from blobkit.patches.cc.passes.simplification import DIVISIONS, is_speculable
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.vectorize.extremes import MOST_ROUNDS
from blobkit.patches.cc.vectorize.hoisting import SETUP, hoist_setup
from blobkit.patches.cc.vectorize.loops import LoopBody, Unsuitable, divide, why_not_inlined
from blobkit.patches.cc.vectorize.recurrences import MOST_NUMBERED, Plan, identity
from blobkit.patches.cc.vectorize.rereads import carry_reread_values
from blobkit.patches.cc.vectorize.rounds import RARE, Round, State
from blobkit.patches.cc.vectorize.segments import split_into_segments
from blobkit.patches.cc.vectorize.sites import COLD, Site, prepare_sites
from blobkit.patches.cc.vectorize.streams import (
    all_of,
    bounds_tests,
    can_speculate,
    find_streams,
    independence_tests,
)

_NARROW_LANES = 8  # of the second twin, for rows too short or too long for the first
_LARGEST_NARROW_BODY = 80
_LIGHT = 16  # cycles a round, up to which more lanes cost little code
_ZERO = Const(I32, 0)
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
    loops = [loop for loop in flow.loops if not loop.children and "short" not in loop.latches[0].hints]
    simple = [
        x.header for x in loops if enabled and len(x.blocks) == 1 and len(set(x.header.successors)) == 2
    ]
    sites = prepare_sites(function, flow, simple)
    position = {block: index for index, block in enumerate(flow.order)}
    remarks = []
    for loop in loops:
        latch = loop.latches[0]
        if loop.header in sites:
            reason = _speed_up(sites[loop.header], target, templates)
        elif enabled:
            reason = _why_not_one_block(loop, sorted(loop.blocks, key=position.__getitem__), templates)
        else:
            reason = "that takes -O2 or -O3"
        if reason:
            remarks.append((latch.loop_start or latch.insts[-1].where, reason))
    hoist_setup(function)
    return remarks


def _why_not_one_block(loop: Loop[Block], blocks: list[Block], templates: Templates) -> str:
    insts = [inst for block in blocks for inst in block.insts]
    if call := next((inst for inst in insts if inst.op == "call" and not templates.of(inst)), None):
        return why_not_inlined(call)
    if len(blocks) == 1:
        return "its number of iterations is not known when it starts"
    if any(not loop.blocks.issuperset(block.successors) for block in blocks if block not in loop.latches):
        return "it can leave in the middle of an iteration"
    guarded = (
        x.op for block in blocks[1:] for x in block.insts[:-1] if x.op != "phi" and not is_speculable(x)
    )
    return next((_CONDITIONAL[op] for op in guarded if op in _CONDITIONAL), "its branches are too long")


def _speed_up(site: Site, target: Target, templates: Templates) -> str:
    """Returns why the loop has only one lane, if there is a reason to give."""
    carry_reread_values(site)
    for spare in split_into_segments(site, templates):
        with suppress(Unsuitable):
            _add_twin(spare, target, templates)
    try:
        return _add_twin(site, target, templates)
    except Unsuitable as refusal:
        return str(refusal)


def _add_twin(site: Site, target: Target, templates: Templates, most_lanes: int | None = None) -> str:
    body = LoopBody(site, templates, speculates=True)
    if not can_speculate(body):
        body = LoopBody(site, templates)
    if len(body.insts) > _LARGEST_BODY:
        raise Unsuitable("its body is too long")
    if lookup := next((inst for inst in body.insts if inst.op == "lookup"), None):
        raise Unsuitable(f"it calls {lookup.detail} for elements that do not follow one another")
    count = body.trip_count()
    streams = find_streams(body)
    tests = independence_tests(body.setup, streams, count, repeatable=bool(body.rare))
    tests += bounds_tests(body.setup, site.function, streams, count)
    results = [body.copy_of.get(value, value) for value in site.results]
    scalar, in_lanes = (Plan(body, streams, results, target, in_lanes) for in_lanes in (False, True))
    if body.rare and any(
        x.op in DIVISIONS or (x.op == "load" and x not in scalar.stream_of) for x in body.insts
    ):
        raise Unsuitable("it indexes or divides in a loop with sinf, cosf or tanf")
    may_double = site.is_nested and in_lanes.can_mask and len(body.insts) <= _LARGEST_NARROW_BODY
    is_short = count.bits <= MOST_NUMBERED if isinstance(count, Const) else may_double
    if is_short and not most_lanes:
        in_lanes.find_thresholds()
    limit = count.bits if isinstance(count, Const) else most_lanes
    width, reason = _choose_width(scalar, in_lanes, site.block, limit)
    if width == 1 and (most_lanes or count == Const(I32, 1)):
        raise Unsuitable("it has too few iterations")
    plan = in_lanes if width > 1 else scalar
    _Twin(site, plan, width, count).install(tests, results)
    leaves_rows = width > _NARROW_LANES or plan.thresholds
    if leaves_rows and may_double and not limit and not site.is_spare:
        site.is_spare = True
        with suppress(Unsuitable):
            _add_twin(site, target, templates, _NARROW_LANES)
    return reason


def _choose_width(scalar: Plan, plan: Plan, block: Block, limit: int | None) -> tuple[int, str]:
    try:
        plan.check_vectorisable()
    except Unsuitable as refusal:
        return 1, str(refusal)
    if "scalar" in block.hints:
        return 1, "a pragma forbids it"
    widths = [width for width in plan.widths() if width <= (limit or width)]
    best = 1
    best_cost = scalar.cycles(1)
    for width in widths:
        cost = plan.cycles(width) / width
        fills_register = best > 1 and plan.fits_a_register(width) and plan.cycles(width) <= _LIGHT
        if cost < 0.85 * best_cost or (fills_register and cost <= best_cost):
            best = width
            best_cost = cost
    if best > 1:
        return best, ""
    if not widths:
        return 1, "it has too few iterations"
    if any(isinstance(inst, Inst) and inst.op in ("fadd", "fmul") for inst in plan.serial):
        return 1, "its float sum or product must keep its order (-ffast-math lifts that)"
    return 1, "moving lanes in and out of vectors would cost more than it saves"


class _Twin:
    def __init__(self, site: Site, plan: Plan, width: int, count: Value) -> None:
        self.site = site
        self.plan = plan
        self.body = plan.body
        self.width = width
        self.count = count
        self.has_head = width > 1 and plan.can_mask
        setup = self.body.setup
        self.rounds = divide(setup, count, width)
        self.skipped: Value = _ZERO  # iterations that the head does
        if self.has_head and isinstance(count, Const):
            self.skipped = Const(I32, count.bits % width)
        elif self.has_head:
            self.skipped = setup.op("and", count, width - 1)
        self.before = site.new_block(frozenset({SETUP}))
        self.loop = site.new_block()
        self.after = site.new_block()
        sums = [phi.args[1] for phi, op in plan.reductions.items() if op == "fadd"]
        start = site.block.loop_start or site.block.insts[-1].where
        lanes = width * max([1, *(inst.type.length for inst in self.body.insts)])  # it may use vectors itself
        reorders_sums = bool(sums) and not plan.serial
        surplus = linear(count).get(None, 0) // width  # tensors' lengths tend to be round in binary
        self.loop.block.twin = ssa.Twin(lanes, start, site.is_spare, reorders_sums, surplus)
        self._increments: list[tuple[Inst, Value]] = []

    def install(self, tests: list[Value], results: list[Value]) -> None:
        """Leaves the site as the original loop's, behind the twin."""
        site = self.site
        body = self.body
        post = self.after
        finishes = (self.has_head or self.width == 1) and body.is_counted_exactly and not body.rare
        resume = site.new_block(COLD if self.has_head else frozenset())
        site.block.hints |= resume.block.hints
        state, refused = self._enter([*self._limits(), *tests], resume.block)
        state, last_round = self._fill_loop(state)

        done = self.count if self.has_head else post.op("mul", self.rounds, self.width)
        last = post.op("sub", done, 1)
        finals = self._finals(state)

        def final(value: Value) -> Value:
            if body.is_affine(value):
                return body.at(post, value, last)
            return finals.get(value) or last_round.last_lane(post, value)

        site.leave_from(post.block, [final(result) for result in results])
        if finishes:
            post.jump(site.exit)
            site.enter_from(resume.block)
            return
        continues = body.continues_after(post, last)
        reached = [body.at(post, x, done) if x in body.steps else final(x.args[1]) for x in body.phis]
        firsts = [phi.args[0] for phi in body.phis]
        if body.rare:  # the original loop starts again
            seen = reduce_lanes(post, "or", state[RARE]) if self.width > 1 else state[RARE]
            went_wrong = post.compare("ne", seen, 0)
            reached = [post.select(went_wrong, *pair) for pair in zip(firsts, reached, strict=True)]
            continues = post.op("or", continues, went_wrong)
        post.jump(resume.block, site.exit, condition=continues)
        pairs = zip(firsts, reached, strict=True)
        site.enter_from(resume.block, [resume.phi((refused, x), (post.block, y)) for x, y in pairs])

    def _limits(self) -> list[Value]:
        """What must hold of the count."""
        body = self.body
        w = body.setup
        plan = self.plan
        tests = [w.compare("ne", self.rounds, 0)]
        if any(extreme.is_placed for extreme in plan.extremes):
            tests.append(w.compare("ule", self.rounds, MOST_ROUNDS))
        if plan.thresholds:
            tests.append(w.compare("ule", self.count, MOST_NUMBERED))
        for counter, predicate, _ in plan.thresholds.values():
            first = body.at(w, counter, 0)
            if predicate not in ("eq", "ne") and first != _ZERO:
                tests.append(w.compare(predicate[0] + "le", first, w.op("add", first, self.count)))
        return tests

    def _first_state(self) -> State:
        plan = self.plan
        state: State = {phi: phi.args[0] for phi in self.body.phis if phi in plan.serial}
        for phi, op in plan.reductions.items():
            state[phi] = Const(ssa.vector(phi.type, self.width), identity(op, phi.args[1]).bits)
        for extreme in plan.extremes:
            state[extreme] = extreme.worst(self.width)
            state[extreme, "when"] = Const(ssa.vector(extreme.round_type, self.width), 0)
        if self.body.rare:
            state[RARE] = Const(ssa.vector(I32, self.width) if self.width > 1 else I32, 0)
        return state

    def _open_guard(self) -> tuple[Writer, Inst | None]:
        """Where the twin's test goes, and the branch that stood there.

        A branch just before the loop, as for its being empty, moves behind that test if it can.
        """
        site = self.site
        guard = site.guard
        entrance = site.reopen_entrance()
        if not guard or entrance.insts or not all(map(is_speculable, self.body.setup.insts)):
            return entrance, None
        branch = guard.insts[-1]
        if branch.op != "br" or len(set(branch.blocks)) != 2 or site.entrance not in branch.blocks:
            return entrance, None
        return Writer.of(guard, branch.where), guard.insts.pop()

    def _enter(self, tests: list[Value], resume: Block) -> tuple[State, Block]:
        """Returns the state before the loop, and the block that goes to `resume` if the twin cannot run."""
        site = self.site
        w, branch = self._open_guard()
        w.insts += self.body.setup.insts
        w.block.hints |= {SETUP}
        refusing = Writer.of(site.entrance, w.where) if branch else site.new_block()
        refusing.block.hints |= resume.hints
        refusing.jump(resume)
        refused = refusing.block
        if branch:
            enters = branch.args[0] if branch.blocks[0] is site.entrance else w.op("xor", branch.args[0], 1)
            tests = [enters, *tests]
            moved = site.new_block(resume.hints)
            moved.insts.append(branch)
            for successor in branch.blocks:
                successor.rename_predecessor(w.block, moved.block)
            refused = moved.block

        state = self._first_state()
        if isinstance(self.skipped, Const) or self.plan.only_searches:
            w.jump(self.before.block, refused, condition=all_of(w, tests))
            return state if self.skipped == _ZERO else self._head(self.before, state), refusing.block
        uneven = site.new_block(COLD)
        head = site.new_block(COLD)
        is_even = w.compare("eq", self.skipped, 0)
        w.jump(self.before.block, uneven.block, condition=all_of(w, [is_even, *tests]))
        uneven.jump(head.block, refused, condition=all_of(uneven, tests))
        headed = self._head(head, state)
        head.jump(self.before.block)
        merged = {key: self.before.phi((w.block, state[key]), (head.block, headed[key])) for key in state}
        return dict(merged), refusing.block

    def _head(self, w: Writer, state: State) -> State:
        round_ = Round(self.plan, self.width, w, w, _ZERO, lambda first, _: first, self.skipped)
        return round_.run(state, number=1)

    def _phi(self, first: Value) -> Inst:
        phi = Inst("phi", first.type, [first, first], where=self.loop.where)
        phi.blocks = [self.before.block, self.loop.block]
        self.loop.insts.insert(0, phi)
        return phi

    def _stepping(self, first: Value, step: Value) -> Inst:
        self._increments.append((self._phi(first), step))
        return self._increments[-1][0]

    def _fill_loop(self, firsts: State) -> tuple[State, Round]:
        w = self.loop
        round_ = Round(self.plan, self.width, self.before, w, self.skipped, self._stepping)
        phis = {key: self._phi(first) for key, first in firsts.items()}
        state = round_.run(dict(phis), number=2)
        for key, phi in phis.items():
            phi.args[1] = state[key]
        counter = self._stepping(self.rounds, ssa.constant(I32, -1))
        for phi, step in self._increments:
            phi.args[1] = w.op("add", phi, step)
        w.jump(w.block, self.after.block, condition=w.compare("ne", counter.args[1], 0))
        self.before.jump(w.block)
        return state, round_

    def _finals(self, state: State) -> dict[Value, Value]:
        """The last values of the recurrences that ran in lanes."""
        post = self.after
        finals: dict[Value, Value] = {}
        for phi, op in self.plan.reductions.items():
            first, update = phi.args
            assert isinstance(update, Inst)
            total = reduce_lanes(post, op, state[phi], update.flags)
            adds_nothing = op in ("add", "fadd") and ssa.number_of(first) == 0
            finals[update] = (
                total if adds_nothing else post.emit(op, phi.type, total, first, flags=update.flags)
            )
        for extreme in self.plan.extremes:
            finals |= extreme.finish(post, self.body, state[extreme], state[extreme, "when"], self.skipped)
        return finals
