"""The verifier passes sound IR, and names each kind of damage."""

import pytest

from blobkit._base.clang import CSource
from blobkit.patches.cc import compile_c, driver
from blobkit.patches.cc.ir.ssa import F32, I16, I32, Block, Const, Inst
from blobkit.patches.cc.ir.verifier import BrokenIR, verify
from tests.patches.cc.support import PRELUDE, elementwise, read_ir

DIAMOND = """
    define i32 @f(i32 %a, i32 %b) {
    head:
      %less = icmp slt i32 %a, %b
      br i1 %less, label %arm, label %tail
    arm:
      %sum = add i32 %a, %b
      %twice = mul i32 %sum, 2
      br label %tail
    tail:
      %chosen = phi i32 [ %twice, %arm ], [ %a, %head ]
      %result = xor i32 %chosen, 1
      ret i32 %result
    }"""


def swap(items):
    items[0], items[1] = items[1], items[0]


def set_operand(inst, position, value):
    inst.args[position] = value


DAMAGE = {
    "b1 is empty": lambda head, arm, tail: arm.insts.clear(),
    "ends the block, but does not leave it": lambda head, arm, tail: arm.insts.pop(),
    "is not the last of its block": lambda head, arm, tail: swap(head.insts),
    "stands in two places": lambda head, arm, tail: arm.insts.insert(0, head.insts[0]),
    "follows an instruction that is no phi": lambda head, arm, tail: swap(tail.insts),
    "block that is not in the function": lambda head, arm, tail: arm.retarget(tail, Block()),
    "one value for each predecessor": lambda head, arm, tail: tail.drop_predecessor(arm),
    "phi.*one value for each predecessor": lambda head, arm, tail: head.retarget(tail, arm),
    "value that is not in the function": lambda head, arm, tail: arm.insts.pop(0),
    "mul.*not computed on every path": lambda head, arm, tail: swap(arm.insts),
    "xor.*not computed on every path": lambda head, arm, tail: set_operand(tail.insts[1], 0, arm.insts[0]),
    "phi.*not computed on every path": lambda head, arm, tail: swap(tail.insts[0].args),
    "add.*wrong number or type": lambda head, arm, tail: set_operand(arm.insts[0], 1, Const(I16, 1)),
    "mul.*wrong number or type": lambda head, arm, tail: arm.insts[1].args.pop(),
    "icmp.*wrong number or type": lambda head, arm, tail: set_operand(head.insts[0], 1, Const(F32, 0)),
    "br.*wrong number or type": lambda head, arm, tail: set_operand(head.insts[1], 0, Const(I32, 1)),
    "ret.*wrong number or type": lambda head, arm, tail: tail.insts[-1].args.clear(),
    "zext.*wrong number or type": lambda head, arm, tail: arm.insts.insert(
        1, Inst("zext", I16, [arm.insts[0]])
    ),
}


@pytest.mark.parametrize("problem", DAMAGE)
def test_damage_is_named(problem):
    function, _ = read_ir(DIAMOND)
    DAMAGE[problem](*function.blocks)
    with pytest.raises(BrokenIR, match=f"after a test, the IR of 'f' is broken: .*{problem}"):
        verify(function, after="a test")


PASSES = "use_approximations use_min_max expand join_lanes remove_unused convert_branches vectorize"


@pytest.mark.parametrize("name", PASSES.split())
def test_a_broken_pass_is_blamed(name, monkeypatch):
    sound = getattr(driver, name)

    def broken(function, *args, **kwargs):
        sound(function, *args, **kwargs)
        function.blocks[0].insts.pop()

    broken.__name__ = name
    monkeypatch.setattr(driver, name, broken)
    source = CSource(PRELUDE + elementwise("float", "y[i] = a[i] + b[i];"), "broken_pass.c")
    with pytest.raises(BrokenIR, match=f"after {name}, the IR of 'controlled_act' is broken"):
        compile_c(source, fast_math=True, verify=True)
