"""LLVM text read into the SSA form, and printed."""

from blobkit.patches.cc.ir.printer import format_function
from tests.patches.cc.support import lines_of, read_ir


def test_address_arithmetic_is_spelled_out():
    function, _ = read_ir("""
        define half @f(ptr noalias %p, i16 %i) {
          %at = getelementptr { i32, [3 x half] }, ptr %p, i16 %i, i32 1, i32 2
          %x = load volatile half, ptr %at, align 2
          %y = fadd fast half %x, 0xH3E00
          ret half %y
        }""")
    assert format_function(function).splitlines() == [
        "function f16 @f(i32 noalias %0, i16 %1)",
        "b0:",
        "  %2 = sext i32 %1",
        "  %3 = mul i32 %2, 12",
        "  %4 = add pointer i32 %0, %3",
        "  %5 = add pointer i32 %4, 8",
        "  %6 = load volatile f16 %5",
        "  %7 = fadd fast f16 %6, 1.5",
        "  ret %7",
    ]


def test_arrays_that_never_live_together_share_their_space():
    function, _ = read_ir("""
        define void @f() {
          %a = alloca [64 x i8], align 1
          %b = alloca [32 x i32], align 4
          call void @llvm.lifetime.start.p0(ptr %a)
          store i8 1, ptr %a, align 1
          call void @llvm.lifetime.end.p0(ptr %a)
          call void @llvm.lifetime.start.p0(ptr %b)
          store i32 2, ptr %b, align 4
          ret void
        }""")
    assert lines_of(function) == ["b0:", "%0 = alloca i32 128, align 4", "store 1, %0", "store 2, %0", "ret"]
