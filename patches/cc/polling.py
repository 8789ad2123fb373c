"""The pre-emption poll. As in Intel's kernels, each outermost loop tests bit 0 of control register 31.

When the bit is set, the kernel calls the handler whose address is in control register 26. The handler keeps
every register but the scratch register that it returns through, and the flags.
"""

from __future__ import annotations

from dataclasses import replace

from blobkit.patches.cc import machine
from blobkit.patches.cc.flow import Flow
from blobkit.patches.cc.ir import Location
from blobkit.patches.cc.machine import WHOLE, Instr, MachineBlock, MachineFunction, Op, Register, op
from blobkit.patches.cc.target import EQ, NE, polls

_REQUESTS, _HANDLER = 31, 26


def request_bit(where: Location | None) -> tuple[Register, Instr]:
    register = Register("i", constant=1)
    return register, Instr(machine.load_immediate(register, 1), where)


def unless_requested(bit: Register, time: int) -> list[Op]:
    """Directly after a compare, this makes every condition false while a request is pending."""
    return [op("CMU.CMTI.BITN", bit, _REQUESTS, time=time), op("PEU.ANDACC", time=time)]


def yielding(then: MachineBlock, where: Location | None) -> MachineBlock:
    fetch = Instr([op("CMU.CPTI", machine.SCRATCH, _HANDLER, writes=WHOLE)], where)
    call = Instr([machine.reading(machine.SCRATCH)], where, callee=machine.PREEMPTION_HANDLER)
    return MachineBlock([fetch, call], [then], Instr([], where), hints=frozenset({"cold"}))


def add_polls(function: MachineFunction) -> None:
    if not polls():
        return
    for loop in Flow(function.blocks[0]).loops:
        if not loop.parent and not any("short" in block.hints for block in loop.blocks):
            for latch in loop.latches:
                _poll(latch, loop.header)
    function.blocks = Flow(function.blocks[0]).order


def _poll(latch: MachineBlock, header: MachineBlock) -> None:
    where = latch.exit.where
    bit, load = request_bit(where)
    handler = yielding(header, where)
    if latch.successors[-1] is header and len(latch.successors) == 2 and latch.invertible:
        latch.successors.reverse()
        latch.condition ^= EQ | NE
    if latch.successors[0] is header and len(latch.successors) == 2:
        again = Instr([replace(each, operands=list(each.operands)) for each in latch.exit.ops], where)
        latch.successors[1] = MachineBlock(
            [], [handler, latch.successors[1]], again, latch.condition, latch.invertible
        )
        latch.instrs.append(load)
        latch.exit.ops += unless_requested(bit, time=1)
        latch.invertible = False
    else:
        test = Instr([op("CMU.CMTI.C16", bit, _REQUESTS)], where)
        latch.successors[latch.successors.index(header)] = MachineBlock(
            [load], [header, handler], test, EQ, False
        )
