"""Selection picks each chip's own forms."""

from dataclasses import FrozenInstanceError

import pytest

from blobkit.patches.cc.target.description import target_for
from blobkit.patches.cc.target.printer import format_machine_function
from tests.patches.cc.support import read_ir, selected

NARROWED = """
    define void @f(ptr %p) {
      %x = load <4 x i32>, ptr %p, align 4
      %y = trunc <4 x i32> %x to <4 x i16>
      store <4 x i16> %y, ptr %p, align 2
      ret void
    }"""
POSITIVE_PART = """
    define <4 x float> @f(<4 x float> %x) {
      %more = fcmp ogt <4 x float> %x, zeroinitializer
      %y = select <4 x i1> %more, <4 x float> %x, <4 x float> zeroinitializer
      ret <4 x float> %y
    }"""


def listing(llvm_text, target):
    function, _ = read_ir(llvm_text)
    return format_machine_function(selected(function, target))


@pytest.mark.parametrize(
    ("llvm_text", "on_3720", "on_4000"),
    [
        (NARROWED, "LSU.LDO.64.H %v1 %i0 8", "LSU.LDO.128 %v1.0 %i0 0"),
        (NARROWED, "CMU.CV4.U32.U16", "CMU.CV4.I32.I16.WRAP"),
        (POSITIVE_PART, "CMU.CPZV %v1 0", "VAU.XOR %v1 %v1 %v1"),
        (POSITIVE_PART, "VAU.CMB %v2 %v0 15", "VAU.OR %v2 %v0 %v0"),
        (POSITIVE_PART, "MOVE.CP.128 %v0 v23", "MOVE.CP.512 %v0 v23"),
    ],
    ids=["load", "narrow", "clear", "move lanes", "copy"],
)
def test_each_chip_gets_its_own_form(llvm_text, on_3720, on_4000):
    first = listing(llvm_text, target_for("3720"))
    later = listing(llvm_text, target_for("4000"))
    assert on_3720 in first and on_4000 not in first
    assert on_4000 in later and on_3720 not in later


@pytest.mark.parametrize(("chip", "additions"), [("3720", 4), ("4000", 1)])
def test_a_vector_takes_as_many_registers_as_the_width_asks(chip, additions):
    doubled = """
        define <16 x float> @f(<16 x float> %x) {
          %y = fadd <16 x float> %x, %x
          ret <16 x float> %y
        }"""
    target = target_for(chip)
    assert listing(doubled, target).count("VAU.ADD.F32") == additions


def test_a_target_cannot_be_changed():
    with pytest.raises(FrozenInstanceError):
        target_for("3720").core = target_for("4000").core
