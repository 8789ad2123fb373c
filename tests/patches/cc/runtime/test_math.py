"""The math library against NumPy, mpmath and exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.patches.cc.runtime.accuracy import (
    FUNCTIONS,
    all_pairs,
    assert_same,
    c_name,
    edge_values,
    hard_values,
    samples,
    ulp_errors,
    with_edges,
)
from tests.patches.cc.runtime.hosted import signatures

both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@both_types
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_the_stated_bound(runtime, rng, name, dtype):
    function = FUNCTIONS[name]
    arguments = with_edges(samples(function, dtype, 40_000 if dtype == np.float32 else 600, rng))
    errors = ulp_errors(function, arguments, runtime(c_name(name, dtype), *arguments))
    assert errors.max() <= function.bound, [argument[errors.argmax()] for argument in arguments]


def test_the_measure_sees_small_errors_and_wrong_specials():
    x = np.float32([1, 1, 200, -0.0])
    results = np.float32([math.expm1(1), math.expm1(1) + 3 * 2**-23, 3e38, 0])
    errors = ulp_errors(FUNCTIONS["expm1"], [x], results)
    assert errors[0] <= 0.5 and 2.5 <= errors[1] <= 3.5 and np.isinf(errors[2:]).all()


@both_types
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_next_to_multiples_of_half_pi(runtime, name, dtype):
    counts = np.arange(1, 8192) if dtype == np.float32 else np.geomspace(1, 1e7, 300).round()
    x = (counts * (np.pi / 2)).astype(dtype)
    if dtype == np.float64:
        x = np.append(x, 6381956970095103 * 2.0**797)  # the closest double of all (Kahan and McDonald)
    assert ulp_errors(FUNCTIONS[name], [x], runtime(c_name(name, dtype), x)).max() <= FUNCTIONS[name].bound


@both_types
def test_results_that_people_expect_to_be_exact(runtime, dtype):
    def apply(name, *arguments):
        return runtime(c_name(name, dtype), *(np.asarray(argument, dtype) for argument in arguments))

    k, n = np.arange(-149, 128), np.arange(1, 11)
    assert_same(apply("exp2", k), (2.0**k).astype(dtype))
    assert_same(apply("log2", 2.0**k), k.astype(dtype))
    assert_same(apply("pow", np.full(len(k), 2), k), (2.0**k).astype(dtype))
    assert_same(apply("log10", 10.0**n), n.astype(dtype))
    assert_same(apply("cbrt", n**3), n.astype(dtype))
    assert_same(apply("hypot", 3 * n, 4 * n), (5 * n).astype(dtype))
    assert_same(apply("tgamma", n + 1), np.cumprod(n).astype(dtype))
    assert apply("exp", [0]) == apply("cos", [0]) == apply("tanh", [30]) == apply("erf", [7]) == 1


def test_gelu_through_tanhf(runtime):
    x = np.linspace(-8, 8, 200_001, dtype=np.float32)

    def gelu(x, tanh):
        return 0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))

    assert np.abs(gelu(x, lambda v: runtime("tanhf", v)) - gelu(x.astype(np.float64), np.tanh)).max() < 1e-6


def round_half_away(x):
    return np.where(np.abs(x - np.trunc(x)) >= 0.5, np.trunc(x) + np.sign(x), np.trunc(x))


def logb(x):
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(np.abs(x))).astype(x.dtype)


UNARY = {
    **{name: getattr(np, name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "fabs")},
    "nearbyint": np.rint,
    "round": round_half_away,
    "logb": logb,
}
BINARY = {
    **{name: getattr(np, name) for name in ("fmod", "copysign")},
    "nextafter": lambda x, y: np.where(x == y, y, np.nextafter(x, y)),
    "fdim": lambda x, y: np.where(x <= y, 0, x - y),
    "fmax": lambda x, y: np.where(np.isnan(y) | (x > y) | (x == y) & np.signbit(y), x, y),
    "fmin": lambda x, y: np.where(np.isnan(y) | (x < y) | (x == y) & np.signbit(x), x, y),
}


@both_types
@pytest.mark.parametrize("name", UNARY)
def test_exact_unary_functions(runtime, rng, name, dtype):
    (x,) = with_edges([hard_values(rng, dtype, 100_000)])
    assert_same(runtime(c_name(name, dtype), x), UNARY[name](x), x)


def test_sqrtf_of_every_significand(runtime):
    for start in range(0x3F800000, 0x40800000, 1 << 22):
        x = np.arange(start, start + (1 << 22), dtype=np.uint32).view(np.float32)
        assert (runtime("sqrtf", x) == np.sqrt(x)).all()


def test_sqrt_next_to_ties(runtime, rng):
    roots = [Fraction(2 * int(k) + 1, 2**53) for k in rng.integers(2**52, 2**53, 20_000)]
    x = np.array([float(root * root) for root in roots])
    assert_same(runtime("sqrt", x), np.sqrt(x), x)


@both_types
@pytest.mark.parametrize("name", BINARY)
def test_exact_binary_functions(runtime, rng, name, dtype):
    x, y = with_edges([hard_values(rng, dtype, 20_000) for _ in range(2)])
    assert_same(runtime(c_name(name, dtype), x, y), BINARY[name](x, y), x, y)


@both_types
def test_remainder_and_its_quotient(runtime, rng, dtype):
    x, y = with_edges([hard_values(rng, dtype, 3000) for _ in range(2)])
    rest, low_bits = runtime(c_name("remquo", dtype), x, y)
    assert_same(runtime(c_name("remainder", dtype), x, y), rest)
    defined = np.isfinite(x) & (y != 0) & ~np.isnan(y)
    assert np.isnan(rest[~defined]).all()
    assert_same(rest[defined], np.vectorize(math.remainder)(x[defined], y[defined]).astype(dtype))
    for at in np.flatnonzero(defined & np.isfinite(y)):
        quotient = round(Fraction(float(x[at])) / Fraction(float(y[at])))
        assert low_bits[at] == math.copysign(abs(quotient) % 2**31, -1 if quotient < 0 else 1)


@both_types
def test_taking_numbers_apart_and_scaling_them(runtime, rng, dtype):
    (x,) = with_edges([hard_values(rng, dtype, 50_000)])
    for name, reference in (("frexp", np.frexp), ("modf", np.modf)):
        for ours, theirs in zip(runtime(c_name(name, dtype), x), reference(x), strict=True):
            assert_same(ours, theirs, x)
    exponents = np.select(
        [x == np.inf, x == -np.inf, np.isnan(x), x == 0],
        [2**31 - 1] * 2 + [-(2**31)] * 2,
        logb(x).astype(np.int64),
    )
    assert_same(runtime(c_name("ilogb", dtype), x), exponents, x)
    shifts = (rng.integers(-(2**31), 2**31, len(x)) >> rng.choice([0, 19, 23, 26], len(x))).astype(np.int32)
    for name in ("ldexp", "scalbn", "scalbln"):
        assert_same(runtime(c_name(name, dtype), x, shifts), np.ldexp(x, shifts), x, shifts)


@both_types
@pytest.mark.parametrize(("prefix", "bits"), [("l", 31), ("ll", 63)])
def test_rounding_to_integer_types(runtime, rng, dtype, prefix, bits):
    x = hard_values(rng, dtype, 20_000)
    x = x[np.abs(x) < 2.0**bits - 1]
    assert_same(runtime(c_name(f"{prefix}rint", dtype), x), np.rint(x).astype(np.int64), x)
    assert_same(runtime(c_name(f"{prefix}round", dtype), x), round_half_away(x).astype(np.int64), x)


def exact_fma(x, y, z):
    if not np.isfinite([x, y]).all() or x == 0 or y == 0:
        return x * y + z
    if not np.isfinite(z):
        return z
    total, info = Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z)), np.finfo(x.dtype)
    exponent = total.numerator.bit_length() - total.denominator.bit_length()  # the latter is a power of two
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = round(abs(total) / unit) * unit
    return (float(size) if size <= float(info.max) else math.inf) * (-1 if total < 0 else 1)


@both_types
def test_fma_rounds_once(runtime, rng, dtype):
    x, y, z = (hard_values(rng, dtype, 6000) for _ in range(3))
    z[::2] = -(x * y)[::2] * rng.choice([1, 1, 1 + 2**-20, 0.5, -(2**24), -(2**53), 2**-60], 3000).astype(
        dtype
    )
    corners = all_pairs(edge_values(dtype)[::3], 3)
    x, y, z = (np.concatenate(pair) for pair in zip((x, y, z), corners, strict=True))
    expected = np.array([exact_fma(*triple) for triple in zip(x, y, z, strict=True)], dtype)
    assert_same(runtime(c_name("fma", dtype), x, y, z), expected, x, y, z)


def test_long_double_forms_are_the_double_ones(runtime, rng):
    names = [name for name in signatures() if name.endswith("l") and name[:-1] in signatures()]
    assert len(names) == 56  # C99 has 57, and nanl takes a string
    for name in names:
        arguments = [rng.uniform(-3, 3, 50) for _ in signatures()[name][1]]
        assert_same(np.array(runtime(name, *arguments)), np.array(runtime(name[:-1], *arguments)))


def test_nexttowardf_sees_the_whole_double(runtime):
    result = runtime("nexttowardf", np.float32([1, 1, 1, 0, 1]), [1 + 1e-12, 1 - 1e-12, 1, -0.0, np.nan])
    assert_same(result, np.float32([1 + 2**-23, 1 - 2**-24, 1, -0.0, np.nan]))


@pytest.mark.parametrize(("letter", "dtype"), [("s", np.complex64), ("d", np.complex128)])
def test_complex_products_and_quotients(runtime, rng, letter, dtype):
    def apply(name, a, b):
        runtime.call(f"__{name}{letter}c3", runtime.heap, a.real, a.imag, b.real, b.imag)
        return complex(runtime.memory(16).view(dtype)[0])

    for a, b in (rng.normal(size=(50, 4)) * [1, 1, 1e30, 1e30]).view(complex).tolist():
        assert abs(apply("mul", a, b) / (a * b) - 1) < 4 * np.finfo(dtype).eps
        assert abs(apply("div", a, b) / (a / b) - 1) < 4 * np.finfo(dtype).eps
    infinite = complex(math.inf, math.nan)
    assert np.isinf(
        [apply("mul", infinite, 1 + 1j), apply("div", infinite, 1 + 1j), apply("div", 1j, 0j)]
    ).all()
    assert apply("div", 1 + 1j, infinite) == 0


def test_integer_powers(runtime):
    assert [runtime.call("__powisf2", -2.0, n) for n in (0, 5, -2)] == [1, -32, 0.25]
    assert runtime.call("__powidf2", 3.0, 30) == 3**30
