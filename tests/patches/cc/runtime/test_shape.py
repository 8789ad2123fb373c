"""What the back end relies on in the runtime's LLVM code."""

import re
from functools import cache

import pytest

from tests.patches.cc.runtime import fit_coefficients
from tests.patches.cc.runtime.hosted import RUNTIME, clang, signatures

BRANCH_FREE = """exp exp2 expm1 log log2 log10 log1p pow erf sqrt atan floor ceil round trunc rint
    nearbyint fabs fmin fmax copysign""".split()  # noqa: SIM905
WITH_DIVISION = "sinh cosh tanh asin acos asinh acosh atanh atan2 cbrt hypot erfc".split()  # noqa: SIM905


@cache
def functions(file):
    module = clang("riscv32", "-S", "-emit-llvm", RUNTIME / file, "-o", "-").decode()
    return dict(re.findall(r"^define [^@]*@([\w.]+)\(.*?\n(.*?)^}", module, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("name", BRANCH_FREE + WITH_DIVISION)
def test_float_functions_are_straight_32_bit_code(name):
    bodies = functions("math_float.c")
    body = bodies[f"{name}f"]
    assert not re.findall(r"\b(?:br|load|store|double|i64)\b|@(?!llvm)\w+", body)
    assert name in WITH_DIVISION or "fdiv" not in body


@pytest.mark.parametrize("name", ["sinf", "cosf", "tanf"])
def test_large_angles_are_one_rare_call(name):
    body = functions("math_float.c")[name]
    assert len(re.findall(r"\bbr i1", body)) == len(re.findall(r"@long_\w+\(float", body)) == 1


@pytest.mark.parametrize("file", ["soft_double.c", "conversions.c", "integers.c", "string.c"])
def test_helpers_do_not_need_themselves(file):
    assert functions(file)
    needs_a_helper = (
        r"\b(f(add|sub|mul|div|rem|cmp)|fpto|fptrunc|[su]itofp|is\.fpclass|[su](div|rem) i64|llvm\.mem)"
    )
    assert not [name for name, body in functions(file).items() if re.search(needs_a_helper, body)]


def test_every_declared_function_is_defined(runtime):
    assert len(signatures()) > 190 and all(name in runtime.exports for name in signatures())


def test_generated_headers_are_current():
    folder = fit_coefficients.FOLDER
    assert (folder / "pi_bits.h").read_text() == fit_coefficients.pi_header()
    assert (folder / "coefficients_float.h").read_text() == fit_coefficients.coefficient_header("float")
