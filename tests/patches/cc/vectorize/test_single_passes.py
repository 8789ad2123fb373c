"""The vectoriser's passes by themselves, on a few lines of IR."""

import pytest

from blobkit.patches.cc.passes.inlining import Templates
from blobkit.patches.cc.passes.simplification import remove_unused
from blobkit.patches.cc.target.description import target_for
from blobkit.patches.cc.vectorize.lanes import join_lanes
from blobkit.patches.cc.vectorize.twins import vectorize
from tests.patches.cc.support import SQUARING_LOOP, lines_of, read_ir


@pytest.mark.parametrize(("chip", "lanes"), [("3720", 4), ("4000", 16)])
def test_a_twin_has_the_targets_width(chip, lanes):
    target = target_for(chip)
    function, program = read_ir(SQUARING_LOOP)
    assert vectorize(function, target, Templates(program, target, fast_math=False), enabled=True) == []
    products = [line.split(" = ")[1].partition(" %")[0] for line in lines_of(function) if "fmul" in line]
    assert products == ["fmul f32", *[f"fmul <{lanes} x f32>"] * 2]  # the original, the twin and its head


def test_lanes_with_one_formula_are_joined():
    function, program = read_ir("""
        define <2 x float> @f(<2 x float> %v) {
          %a = extractelement <2 x float> %v, i32 0
          %b = extractelement <2 x float> %v, i32 1
          %c = fadd float %a, 1.0
          %d = fadd float %b, 1.0
          %low = insertelement <2 x float> poison, float %c, i32 0
          %both = insertelement <2 x float> %low, float %d, i32 1
          ret <2 x float> %both
        }""")
    join_lanes(function, Templates(program, target_for("3720"), fast_math=False))
    remove_unused(function)
    assert lines_of(function) == ["b0:", "%1 = fadd <2 x f32> %0, 1.0", "ret %1"]
