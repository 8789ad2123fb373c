"""Lets local arrays that never live at the same time share their stack space, as after inlining."""

from __future__ import annotations

from collections.abc import Iterator

from blobkit.patches.cc.ir.flow import Flow
from blobkit.patches.cc.ir.ssa import Block, Const, Function, Inst, Value, made_by

_MARKERS = ("lifetime.start", "lifetime.end")
_WORTH_SHARING = 64  # bytes


def _size(alloca: Value) -> int:
    inst = made_by(alloca, "alloca")
    return inst.args[0].bits if inst and isinstance(inst.args[0], Const) else 0


def _walk(block: Block, live: set[Value]) -> Iterator[Value]:
    """Updates `live` through the block, and yields each object as its life starts."""
    for inst in block.insts:
        if inst.op == "lifetime.start":
            live.add(inst.args[-1])
            yield inst.args[-1]
        elif inst.op == "lifetime.end":
            live.discard(inst.args[-1])


def _overlaps(function: Function) -> dict[Value, set[Value]]:
    """For each object with a marked life, those that may be alive when it starts."""
    order = Flow(function.blocks[0]).order
    at_entry: dict[Block, set[Value]] = {block: set() for block in order}
    overlaps: dict[Value, set[Value]] = {}
    changed = True
    while changed:
        changed = False
        for block in order:
            live = set(at_entry[block])
            for started in _walk(block, live):
                overlaps.setdefault(started, set()).update(live)
            for successor in block.successors:
                if not live <= at_entry[successor]:
                    at_entry[successor] |= live
                    changed = True
    return overlaps


def share_locals(function: Function) -> None:
    """Also removes the lifetime markers."""
    large = [inst for inst in function.blocks[0].insts if _size(inst) >= _WORTH_SHARING]
    overlaps = _overlaps(function) if len(large) > 1 else {}
    groups: list[list[Inst]] = []
    for alloca in sorted((alloca for alloca in large if alloca in overlaps), key=_size, reverse=True):
        for group in groups:
            if not any(other in overlaps[alloca] or alloca in overlaps[other] for other in group):
                group[0].detail = max(group[0].detail, alloca.detail)
                group.append(alloca)
                break
        else:
            groups.append([alloca])
    function.substitute({alloca: group[0] for group in groups for alloca in group[1:]})
    gone = {alloca for group in groups for alloca in group[1:]}
    for block in function.blocks:
        block.insts = [inst for inst in block.insts if inst.op not in _MARKERS and inst not in gone]
