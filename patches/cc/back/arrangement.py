"""The final shape and order of a function's blocks, in which hot paths seldom branch or join."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate

from blobkit.patches.cc.ir.flow import Flow
from blobkit.patches.cc.target.machine import Instr, MachineBlock, MachineFunction

_LONGEST_COPY = 48  # instructions
_SLOTS_WITHIN_REACH = 3000


def arrange(function: MachineFunction, serial: bool) -> None:
    _skip_empty_blocks(function)
    if not serial:
        _join_blocks(function)
    function.blocks = Flow(function.blocks[0]).order
    _spread_cold(function)
    entrances = _part_ways_to_pipelines(function)
    function.blocks = _laid_out(function)
    for block, instrs in entrances.items():
        block.instrs = [*block.instrs, *instrs]
        block.successors = []
    _guess_far_labels(function)


def sources_of(function: MachineFunction) -> dict[MachineBlock, list[MachineBlock]]:
    sources: dict[MachineBlock, list[MachineBlock]] = {block: [] for block in function.blocks}
    sources[function.blocks[0]].append(MachineBlock())  # the caller
    for block in function.blocks:
        for successor in block.successors:
            sources[successor].append(block)
    return sources


def _spread_cold(function: MachineFunction) -> None:
    """To the blocks that only cold ones lead to."""
    sources = sources_of(function)
    for block in function.blocks:
        if all("cold" in source.hints for source in sources[block]):
            block.hints |= {"cold"}


def _way_into_pipeline(block: MachineBlock) -> list[Instr]:
    """If it begins with one that has versions, the set-up and the choice without the packets."""
    for index, instr in enumerate(block.instrs[:_LONGEST_COPY]):
        if instr.scheduled:
            return [*block.instrs[:index], replace(instr, scheduled=None)] if instr.choice else []
    return []


def _cold_block_between(source: MachineBlock, successor: MachineBlock) -> MachineBlock:
    between = MachineBlock([], [successor], Instr([], source.exit.where), hints=frozenset({"cold"}))
    source.successors = [between if x is successor else x for x in source.successors]
    return between


def _part_ways_to_pipelines(function: MachineFunction) -> dict[MachineBlock, list[Instr]]:
    """Work can cross a branch only where no paths join, so each cold way to a pipeline enters it by itself.

    Returns the code with which those ways must end.
    """
    entrances = {}
    sources = sources_of(function)
    for block in function.blocks:
        hot = [source for source in sources[block] if "cold" not in source.hints]
        way_in = _way_into_pipeline(block)
        if not way_in or len(hot) != 1 or "cold" in block.hints:
            continue
        for source in (source for source in sources[block] if source not in hot):
            is_branch = len(source.successors) > 1
            entrances[_cold_block_between(source, block) if is_branch else source] = way_in
        for other in hot[0].successors:
            if "cold" in other.hints and len(sources.get(other, ())) > 1:
                _cold_block_between(hot[0], other)
    return entrances


def _skip_empty_blocks(function: MachineFunction) -> None:
    def destination(block: MachineBlock) -> MachineBlock:
        seen = set()
        while not block.instrs and len(block.successors) == 1 and block not in seen:
            seen.add(block)
            block = block.successors[0]
        return block

    for block in function.blocks:
        block.successors = [destination(successor) for successor in block.successors]
        if len(set(block.successors)) == 1:
            del block.successors[1:]


def _join_blocks(function: MachineFunction) -> None:
    """Let a block take in its one successor, so that their work overlaps. Cold paths keep the original."""
    flow = Flow(function.blocks[0])
    sources = {block: set(found) for block, found in flow.predecessors.items()}
    sources[function.blocks[0]].add(MachineBlock())  # the caller
    headers = {loop.header for loop in flow.loops}
    for block in flow.order:
        seen = set()
        while (
            len(block.successors) == 1 and sources[block] and (following := block.successors[0]) is not block
        ):
            others = sources[following] - {block}
            is_small = len(following.instrs) <= _LONGEST_COPY and not any(
                x.scheduled for x in following.instrs
            )
            is_main_source = any(x.scheduled for x in block.instrs) or all("cold" in x.hints for x in others)
            is_hot_path = is_main_source and "cold" not in block.hints
            if following in headers or following in seen or (others and not (is_small and is_hot_path)):
                break
            seen.add(following)
            block.instrs = [*block.instrs, *following.instrs]
            block.successors = list(following.successors)
            block.exit = following.exit
            block.condition = following.condition
            block.invertible = following.invertible
            sources[following] = others
            following.hints |= {"cold"}
            for successor in block.successors:
                sources[successor].add(block)
                if not others:
                    sources[successor].discard(following)


def _slots_in(block: MachineBlock) -> int:
    return sum(len(list(x.scheduled.ops())) if x.scheduled else len(x.ops) for x in block.everything())


def _guess_far_labels(function: MachineFunction) -> None:
    """A right guess saves emitting a long function twice."""
    ends = dict(zip(function.blocks, accumulate(map(_slots_in, function.blocks)), strict=True))
    for block in function.blocks:
        for successor in block.successors:
            if abs(ends[successor] - ends[block]) > 2 * _SLOTS_WITHIN_REACH:
                successor.label.far = True


def _laid_out(function: MachineFunction) -> list[MachineBlock]:
    """Cold blocks go after the others, but not so far that a branch cannot reach them."""
    order: list[MachineBlock] = []
    cold: list[MachineBlock] = []
    slots = 0
    for block in Flow(function.blocks[0]).order:
        (cold if "cold" in block.hints else order).append(block)
        slots += _slots_in(block)
        if slots > _SLOTS_WITHIN_REACH:
            order += cold
            cold = []
            slots = 0
    return order + cold
