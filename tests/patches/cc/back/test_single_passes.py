"""The passes on machine code by themselves."""

import pytest

from blobkit.patches.cc.back.allocation import allocate
from blobkit.patches.cc.back.emission import jump
from blobkit.patches.cc.back.polling import add_polls
from blobkit.patches.cc.back.scheduling import schedule
from blobkit.patches.cc.back.stretches import Stretch
from blobkit.patches.cc.target.description import target_for
from blobkit.patches.cc.target.machine import WHOLE, I, Instr, Label
from blobkit.patches.cc.target.operations import EQ
from blobkit.patches.cc.target.printer import format_machine_function
from tests.patches.cc.support import SQUARING_LOOP, read_ir, selected


@pytest.mark.parametrize(("chip", "registers"), [("3720", [31]), ("4000", [0]), ("5010", [])])
def test_a_loop_polls_its_chips_control_register(chip, registers):
    target = target_for(chip)
    function = selected(read_ir(SQUARING_LOOP)[0], target)
    add_polls(function, target)
    ops = [op for instr in function.instructions() for op in instr.ops]
    assert [op.operands[1] for op in ops if op.operation.name.startswith("CMTI")] == registers


@pytest.mark.parametrize(("chip", "latency"), [("3720", 7), ("4000", 9)])
def test_a_use_waits_for_its_load_and_other_work_does_not(chip, latency):
    target = target_for(chip)
    load = target.op("LSU.LDO.32", I[1], I[2], 0, writes=WHOLE)
    use = target.op("IAU.ADD", I[3], I[1], 1, writes=WHOLE)
    other = target.op("IAU.SUB", I[4], I[5], 1, writes=WHOLE)
    packets = schedule([Instr([op]) for op in (load, use, other)], None, target, serial=False)
    cycle_of = {op: cycle for cycle, packet in enumerate(packets) for _, op, _ in packet}
    assert cycle_of == {load: 0, other: 0, use: latency}


def test_allocation_follows_the_calling_convention_without_copies():
    target = target_for("3720")
    difference, _ = read_ir("""
        define i32 @f(i32 %a, i32 %b) {
          %y = sub i32 %a, %b
          ret i32 %y
        }""")
    function = selected(difference, target)
    allocate(function, target, clobbers=None)
    assert format_machine_function(function).splitlines() == [
        "function @f, frame of 0 bytes",
        "b0:",
        "  IAU.SUB i18 i18 i17",
        "  reads i18",
        "  return",
    ]


def test_work_and_results_cross_an_early_branch():
    target = target_for("4000")
    load = target.op("LSU.LDO.32", I[1], I[2], 0, writes=WHOLE)
    use = target.op("IAU.ADD", I[3], I[1], 1, writes=WHOLE)
    branch = jump(target, Label(), Instr([target.op("CMU.CMPI", I[4], 0)]), EQ)
    packets, rest = Stretch(target).then([Instr([load]), Instr([use])]).fork(branch)
    assert len(packets) == 8  # the compare, the branch and its delay slots
    cycle_of = {op: cycle for cycle, packet in enumerate(packets + rest.finish()) for _, op, _ in packet}
    assert (cycle_of[load], cycle_of[use]) == (0, 9)
