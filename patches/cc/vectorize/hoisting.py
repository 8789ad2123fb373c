"""Moves what a twin's set-up computes out of the loops around it, so that a short row pays for little."""

from __future__ import annotations

from collections.abc import Hashable

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.flow import Flow, Loop
from blobkit.patches.cc.ir.ssa import I1, I32, Block, Function, Inst, Value, Writer
from blobkit.patches.cc.passes.simplification import is_speculable

SETUP = "setup"  # the hint on the blocks to hoist from


def hoist_setup(function: Function) -> None:
    _Hoister(function).run()


class _Hoister:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._flow = Flow(function.blocks[0])
        self._home: dict[Value, Block] = {inst: block for block in self._flow.order for inst in block.insts}
        self._known: dict[Hashable, Inst] = {}
        self._replacements: dict[Inst, Value] = {}

    def run(self) -> None:
        for block in self._flow.order:
            if SETUP in block.hints and "cold" not in block.hints and block in self._flow.loop_of:
                block.insts = [inst for inst in block.insts if not self._hoist(inst, block)]
            block.hints -= {SETUP}
        self._function.substitute(self._replacements)

    def _destination(self, inst: Inst, loop: Loop[Block] | None) -> Block | None:
        found = None
        while loop and not any(self._home.get(arg) in loop.blocks for arg in inst.args):
            entrances = self._flow.entrances(loop)
            if len(entrances) != 1:
                break
            found = entrances[0]
            loop = loop.parent
        return found

    def _hoist(self, inst: Inst, block: Block) -> bool:
        """Vectors stay: one is made sooner than it is fetched from the stack."""
        inst.args = [ssa.resolve(arg, self._replacements) for arg in inst.args]
        if not is_speculable(inst) or inst.type.members:
            return False
        destination = self._destination(inst, self._flow.loop_of[block])
        if destination is None:
            return False
        key = (destination, inst.op, inst.type, inst.detail, *inst.args)
        if key not in self._known:
            moved = [Inst(inst.op, inst.type, inst.args, inst.detail, inst.flags, inst.where)]
            if inst.type == I1 and inst.op in ("and", "or"):
                # A condition is worked out where it is used, unless it has become a number.
                writer = Writer(moved, inst.where)
                writer.compare("ne", writer.emit("zext", I32, moved[0]), 0)
            destination.insts[-1:-1] = moved
            self._home |= dict.fromkeys(moved, destination)
            self._known[key] = moved[-1]
        self._replacements[inst] = self._known[key]
        return True
