"""One-block loops in the form that the vectoriser rewrites: with one way in, and one way out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.flow import Flow, Loop
from blobkit.patches.cc.ir.ssa import Block, Function, Inst, Value, Writer
from blobkit.patches.cc.passes.simplification import is_speculable

COLD = frozenset({"cold"})


@dataclass(eq=False)
class Site:
    """`entrance` leads only to the loop. Its values reach the rest of the function through `exit`'s phis."""

    function: Function
    entrance: Block
    block: Block
    exit: Block
    is_nested: bool
    guard: Block | None = None  # the one block before `entrance`
    is_spare: bool = False  # it runs only where a faster copy cannot

    def new_block(self, hints: frozenset[str] = frozenset()) -> Writer:
        block = Block(hints=hints | (COLD if self.is_spare else frozenset()))
        self.function.blocks.append(block)
        return Writer.of(block, self.block.loop_start)

    def reopen_entrance(self) -> Writer:
        """Takes its jump away."""
        self.entrance.insts.pop()
        return Writer.of(self.entrance, self.block.loop_start)

    def enter_from(self, entrance: Block, firsts: Sequence[Value] = ()) -> None:
        """`firsts` are new first values for the loop's phis."""
        self.block.rename_predecessor(self.entrance, entrance)
        for phi, first in zip(self.block.phis, firsts, strict=False):
            phi.args[phi.blocks.index(entrance)] = first
        Writer.of(entrance, self.block.loop_start).jump(self.block)
        self.entrance = entrance
        self.guard = None

    @property
    def results(self) -> list[Value]:
        return [ssa.incoming(phi, self.block) for phi in self.exit.phis]

    def leave_from(self, source: Block, results: Sequence[Value]) -> None:
        for phi, result in zip(self.exit.phis, results, strict=True):
            phi.args.append(result)
            phi.blocks.append(source)

    def spare_copy(self) -> Site:
        """The same loop with the same exit, behind an entrance that nothing leads to yet."""
        entrance = self.new_block(COLD)
        block = replace(self.block, insts=[], hints=self.block.hints | COLD)
        self.function.blocks.append(block)
        copies: dict[Value, Inst] = {inst: replace(inst) for inst in self.block.insts}
        places = {self.block: block, self.entrance: entrance.block}
        for copy in copies.values():
            copy.args = [copies.get(arg, arg) for arg in copy.args]
            copy.blocks = [places.get(other, other) for other in copy.blocks]
            block.insts.append(copy)
        entrance.jump(block)
        self.leave_from(block, [copies.get(result, result) for result in self.results])
        return Site(self.function, entrance.block, block, self.exit, self.is_nested, is_spare=True)


def prepare_sites(function: Function, flow: Flow[Block], loops: list[Block]) -> dict[Block, Site]:
    """Each of `loops` must be able to leave."""
    exits = {block: _own_exit(function, block) for block in loops}
    for block, leave in exits.items():
        _sink(block, leave)
    home = {inst: block for block in loops for inst in block.insts}
    leaving: dict[Inst, Value] = {}
    for block in function.blocks:
        for inst in list(block.insts):
            for position, arg in enumerate(inst.args):
                if isinstance(arg, Inst) and home.get(arg, block) is not block:
                    inst.args[position] = leaving.setdefault(arg, Inst("phi", arg.type, where=arg.where))
    for inner, phi in leaving.items():
        assert isinstance(phi, Inst)
        phi.args = [inner]
        phi.blocks = [home[inner]]
        exits[home[inner]].insts.insert(0, phi)
    sites = {}
    for block in loops:
        sources = [exits.get(source, source) for source in flow.predecessors[block] if source is not block]
        entrance = _own_entrance(function, block, sources)
        guard = _guard_of(entrance, sources, flow, flow.loop_of[block].parent)
        sites[block] = Site(function, entrance, block, exits[block], flow.depth(block) > 1, guard)
    return sites


def _guard_of(
    entrance: Block, sources: list[Block], flow: Flow[Block], around: Loop[Block] | None
) -> Block | None:
    """The block before the entrance. One that only prepares the loop is emptied into its own source."""
    if len(sources) != 1 or flow.loop_of.get(sources[0]) is not around:
        return None
    (source,) = sources
    earlier = flow.predecessors.get(source, [])
    only_prepares = source.successors == [entrance] and all(map(is_speculable, source.insts[:-1]))
    if not only_prepares or len(earlier) != 1 or earlier[0].successors.count(source) != 1:
        return source
    if flow.loop_of.get(earlier[0]) is not around:
        return source
    earlier[0].insts[-1:-1] = source.insts[:-1]
    del source.insts[:-1]
    earlier[0].retarget(source, entrance)
    return earlier[0]


def _own_exit(function: Function, loop: Block) -> Block:
    following = next(block for block in loop.successors if block is not loop)
    leave = Block()
    function.blocks.append(leave)
    Writer.of(leave, loop.insts[-1].where).jump(following)
    following.rename_predecessor(loop, leave)
    loop.retarget(following, leave)
    return leave


def _sink(loop: Block, leave: Block) -> None:
    """Moves out what only the code after the loop needs."""
    used: set[Value] = {arg for phi in loop.phis for arg in phi.args}
    kept = []
    for inst in reversed(loop.insts):
        if inst in used or not is_speculable(inst):
            used.update(inst.args)
            kept.append(inst)
        else:
            leave.insts.insert(0, inst)
    loop.insts = kept[::-1]


def _own_entrance(function: Function, loop: Block, sources: list[Block]) -> Block:
    entrance = Block()
    function.blocks.append(entrance)
    writer = Writer.of(entrance, loop.loop_start)
    for phi in loop.phis:
        firsts = [(source, ssa.incoming(phi, source)) for source in sources]
        phi.args = [writer.phi(*firsts) if len(firsts) > 1 else firsts[0][1], ssa.incoming(phi, loop)]
        phi.blocks = [entrance, loop]
    writer.jump(loop)
    for source in sources:
        source.retarget(loop, entrance)
    return entrance
