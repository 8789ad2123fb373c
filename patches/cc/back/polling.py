"""The pre-emption poll. As in Intel's kernels, each outermost loop tests bit 0 of a control register.

When the bit is set, the kernel calls the handler whose address is in another one. The handler keeps
every register but the scratch register that it returns through, and the flags.
"""

from __future__ import annotations

from dataclasses import replace

from blobkit.patches.cc.ir.flow import Flow
from blobkit.patches.cc.ir.ssa import Location
from blobkit.patches.cc.target import machine
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import WHOLE, Instr, MachineBlock, MachineFunction, Op, Register
from blobkit.patches.cc.target.operations import EQ, opposite


def request_bit(target: Target, where: Location | None) -> tuple[Register, Instr]:
    register = Register("i", constant=1)
    return register, Instr(target.load_immediate(register, 1), where)


def unless_requested(target: Target, bit: Register, time: int) -> list[Op]:
    """Directly after a compare, this makes every condition false while a request is pending."""
    return [
        target.op("CMU.CMTI.BITN", bit, target.dialect.request_register, time=time),
        target.op("PEU.ANDACC", time=time),
    ]


def yielding(target: Target, then: MachineBlock, where: Location | None) -> MachineBlock:
    fetch = Instr(
        [target.op("CMU.CPTI", machine.SCRATCH, target.dialect.handler_register, writes=WHOLE)], where
    )
    call = Instr([machine.reading(machine.SCRATCH)], where, callee=machine.PREEMPTION_HANDLER)
    return MachineBlock([fetch, call], [then], Instr([], where), hints=frozenset({"cold"}))


def add_polls(function: MachineFunction, target: Target) -> None:
    if not target.core.polls_for_preemption:
        return
    for loop in Flow(function.blocks[0]).loops:
        if not loop.parent and not any("short" in block.hints for block in loop.latches):
            for latch in loop.latches:
                _poll(target, latch, loop.header)
    function.blocks = Flow(function.blocks[0]).order


def _poll(target: Target, latch: MachineBlock, header: MachineBlock) -> None:
    where = latch.exit.where
    bit, load = request_bit(target, where)
    handler = yielding(target, header, where)
    if latch.successors[-1] is header and len(latch.successors) == 2 and latch.invertible:
        latch.successors.reverse()
        latch.condition = opposite(latch.condition)
    if latch.successors[0] is header and len(latch.successors) == 2:
        again = Instr([replace(each, operands=list(each.operands)) for each in latch.exit.ops], where)
        latch.successors[1] = MachineBlock(
            [], [handler, latch.successors[1]], again, latch.condition, latch.invertible
        )
        latch.instrs.append(load)
        latch.exit.ops += unless_requested(target, bit, time=1)
        latch.invertible = False
    else:
        test = Instr([target.op("CMU.CMTI.C16", bit, target.dialect.request_register)], where)
        latch.successors[latch.successors.index(header)] = MachineBlock(
            [load], [header, handler], test, EQ, False
        )
