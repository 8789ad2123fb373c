"""Each pass by itself, on a few lines of IR."""

import pytest

from blobkit.patches.cc.approximate.rewriting import use_approximations
from blobkit.patches.cc.passes.expansion import expand
from blobkit.patches.cc.passes.fast_math import use_min_max
from blobkit.patches.cc.passes.narrowing import narrow_choices
from blobkit.patches.cc.passes.simplification import convert_branches, remove_unused
from blobkit.patches.cc.target.description import target_for
from tests.patches.cc.support import lines_of, read_ir

TARGET = target_for("3720")
GUARDED = """
    define i32 @f(i1 %c, i32 %a) {{
    head:
      br i1 %c, label %arm, label %tail
    arm:
      %x = {}
      br label %tail
    tail:
      %y = phi i32 [ %x, %arm ], [ 0, %head ]
      ret i32 %y
    }}"""


def test_unused_results_go_and_effects_stay():
    function, _ = read_ir("""
        define void @f(ptr %p) {
          %a = load i32, ptr %p, align 4
          %b = add i32 %a, 1
          %c = load volatile i32, ptr %p, align 4
          ret void
        }""")
    remove_unused(function)
    assert lines_of(function) == ["b0:", "%1 = load volatile i32 %0", "ret"]


def test_a_short_branch_becomes_a_select():
    function, _ = read_ir(GUARDED.format("udiv i32 %a, 7"))
    convert_branches(function, lambda call: None, loop_budget=0)
    assert lines_of(function) == ["b0:", "%2 = udiv i32 %1, 7", "%3 = select i32 %0, %2, 0", "ret %3"]


def test_a_division_that_may_be_by_zero_keeps_its_branch():
    function, _ = read_ir(GUARDED.format("udiv i32 7, %a"))
    before = lines_of(function)
    convert_branches(function, lambda call: None, loop_budget=0)
    assert lines_of(function) == before


def test_double_arithmetic_becomes_a_call():
    function, program = read_ir("""
        define double @f(double %x) {
          %y = fmul double %x, 2.5
          ret double %y
        }""")
    expand(function, TARGET, program)
    assert lines_of(function) == ["b0:", "%1 = call f64 @/__muldf3, %0, 2.5", "ret %1"]


def test_a_trap_spins_and_feeds_no_phi():
    function, program = read_ir(GUARDED.format("add i32 %a, 1\n      call void @llvm.debugtrap()"))
    expand(function, TARGET, program)
    assert lines_of(function)[4:] == ["br b3", "b2:", "%3 = phi i32 [0, b0]", "ret %3", "b3: short", "br b3"]


def test_a_short_copy_moves_vectors_of_the_targets_width():
    def loads(target):
        function, program = read_ir("""
            define void @f(ptr %to, ptr %from) {
              call void @llvm.memcpy.p0.p0.i32(ptr %to, ptr %from, i32 40, i1 false)
              ret void
            }""")
        expand(function, target, program)
        return [inst.type.length for inst in function.instructions() if inst.op == "load"]

    assert loads(TARGET) == [16, 16, 8]
    assert loads(target_for("4000")) == [40]


def test_a_select_of_the_smaller_float_becomes_a_minimum():
    function, _ = read_ir("""
        define float @f(float %a, float %b) {
          %more = fcmp ogt float %a, %b
          %y = select i1 %more, float %b, float %a
          ret float %y
        }""")
    use_min_max(function)
    assert lines_of(function)[2] == "%3 = fmin f32 %1, %0"


def test_an_approximation_needs_an_fp16_result():
    def approximated(result, ending):
        function, _ = read_ir(f"""
            define {result} @f(half %x) {{
              %wide = fpext half %x to float
              %y = call float @llvm.tanh.f32(float %wide)
              %narrow = fptrunc float %y to half
              ret {result} {ending}
            }}""")
        use_approximations(function)
        remove_unused(function)
        return lines_of(function)[1:]

    assert approximated("half", "%narrow") == ["%1 = half.tanh f16 %0", "ret %1"]
    assert approximated("float", "%y") == ["%1 = fpext f32 %0", "%2 = tanh f32 %1", "ret %2"]


@pytest.mark.parametrize(("first", "type_"), [("1.5", "f16"), ("0x3FB99999A0000000", "f32")])
def test_a_maximum_of_halves_is_a_half_if_it_starts_as_one(first, type_):
    function, _ = read_ir(f"""
        define float @f(ptr %p, i1 %more) {{
        entry:
          br label %loop
        loop:
          %m = phi float [ {first}, %entry ], [ %next, %loop ]
          %x = load volatile half, ptr %p, align 2
          %wide = fpext half %x to float
          %test = fcmp ogt float %wide, %m
          %next = select i1 %test, float %wide, float %m
          br i1 %more, label %loop, label %done
        done:
          ret float %next
        }}""")
    narrow_choices(function)
    remove_unused(function)
    text = "\n".join(lines_of(function))
    assert f"phi {type_}" in text and f"select {type_}" in text and text.count("fpext") == 1
