"""`if (x[i] > x[best]) best = i` reads `x[best]` anew in each iteration. A phi can carry that value."""

from __future__ import annotations

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.linear import Linear, combined, evaluate, linear
from blobkit.patches.cc.ir.ssa import Inst, Value, Writer, made_by
from blobkit.patches.cc.vectorize.sites import Site


def carry_reread_values(site: Site) -> None:
    block = site.block
    if any(ssa.has_effect(inst) for inst in block.insts[:-1]):
        return
    loads = [inst for inst in block.insts if inst.op == "load"]
    for index in block.phis:
        update = made_by(ssa.incoming(index, block), "select")
        if not update or update not in block.insts or update.args[1:].count(index) != 1:
            continue
        (candidate,) = (arg for arg in update.args[1:] if arg is not index)
        earlier = [load for load in loads if block.insts.index(load) < block.insts.index(update)]
        for reread in earlier:
            address = linear(reread.args[0])
            is_fixed = all(term is index or term not in block.insts for term in address)
            if index not in address or not is_fixed:
                continue
            wanted = _with(address, index, candidate)
            fresh = next((x for x in earlier if x.type == reread.type and linear(x.args[0]) == wanted), None)
            if fresh:
                _carry(site, index, update, reread, fresh)
                return


def _with(address: Linear, index: Inst, value: Value) -> Linear:
    return combined(address, combined(linear(value), {index: 1}, -1), address[index])


def _carry(site: Site, index: Inst, update: Inst, reread: Inst, fresh: Inst) -> None:
    block = site.block
    before = Writer([], reread.where)
    address = evaluate(before, _with(linear(reread.args[0]), index, ssa.incoming(index, site.entrance)))
    first = before.emit("load", reread.type, address)
    site.entrance.insts[-1:-1] = before.insts
    carried = Inst("phi", reread.type, where=reread.where, blocks=[site.entrance, block])
    choices = [carried if arg is index else fresh for arg in update.args[1:]]
    following = Inst("select", reread.type, [update.args[0], *choices], where=update.where)
    carried.args = [first, following]
    block.insts.insert(block.insts.index(update), following)
    block.insts.remove(reread)
    block.insts.insert(0, carried)
    for inst in (*block.insts, *site.exit.phis):
        inst.args = [carried if arg is reread else arg for arg in inst.args]
