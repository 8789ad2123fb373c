"""Soft doubles, conversions, 64-bit division and <string.h>, against the host's hardware and Python."""

import itertools
import operator

import numpy as np
import pytest

from tests.patches.cc.runtime.accuracy import all_pairs, assert_same, hard_values, random_bits, with_edges

INTEGERS = {"si": np.int32, "di": np.int64, "unsi": np.uint32, "undi": np.uint64}


def double_pairs(rng):
    x, y = (hard_values(rng, np.float64, 400_000) for _ in range(2))
    y[::4] = x[::4] * rng.choice([-1, 1, 0.5, -2], 100_000) * (1 + rng.integers(-4, 4, 100_000) * 2.0**-52)
    return with_edges([x, y])


def integers(rng, dtype, count):
    """Of every length, with runs of zeros and of ones, and the ends of the range."""
    info = np.iinfo(dtype)
    values = random_bits(rng, dtype, count) >> rng.integers(0, info.bits, count).astype(dtype)
    values <<= rng.integers(0, info.bits, count).astype(dtype) * (rng.random(count) < 0.3)
    values += rng.integers(-1, 2, count).astype(dtype)
    return np.concatenate([values, np.array([info.min, info.max, 0, 1], dtype)])


@pytest.mark.parametrize(
    ("name", "reference"), [("add", np.add), ("sub", np.subtract), ("mul", np.multiply), ("div", np.divide)]
)
def test_double_arithmetic(runtime, rng, name, reference):
    x, y = double_pairs(rng)
    assert_same(runtime(f"__{name}df3", x, y), reference(x, y), x, y)


def test_double_comparisons(runtime, rng):
    x, y = double_pairs(rng)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        holds = getattr(operator, name)
        assert (holds(runtime(f"__{name}df2", x, y), 0) == holds(x, y)).all(), name
    assert ((runtime("__unorddf2", x, y) != 0) == (np.isnan(x) | np.isnan(y))).all()


def test_widening_a_float(runtime, rng):
    (x,) = with_edges([hard_values(rng, np.float32, 100_000)])
    assert_same(runtime("__extendsfdf2", x), x.astype(np.float64), x)


@pytest.mark.parametrize(("name", "dtype"), [("__truncdfsf2", np.float32), ("__truncdfhf2", np.float16)])
def test_narrowing_a_double(runtime, rng, name, dtype):
    narrow = random_bits(rng, dtype, 100_000)
    ties = (narrow.astype(np.float64) + np.nextafter(narrow, dtype(np.inf))) / 2
    near = [ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [65519.99, 65520, 2.0**-25, 2.0**-150]]
    (x,) = with_edges([np.concatenate([*near, hard_values(rng, np.float64, 100_000)])])
    assert_same(runtime(name, x).view(dtype), x.astype(dtype), x)


@pytest.mark.parametrize("pair", ["si df", "di df", "unsi df", "undi df", "di sf", "undi sf"])
def test_integers_to_floats(runtime, rng, pair):
    source, target = pair.split()
    x = integers(rng, INTEGERS[source], 100_000)
    assert_same(runtime(f"__float{source}{target}", x), x.astype("f8" if target == "df" else "f4"), x)


@pytest.mark.parametrize("name", ["dfsi", "dfdi", "sfdi", "unsdfsi", "unsdfdi", "unssfdi"])
def test_floats_to_integers_truncate_and_saturate(runtime, rng, name):
    info = np.iinfo(INTEGERS["un" * name.startswith("uns") + name[-2:]])
    (x,) = with_edges([hard_values(rng, np.float64 if "df" in name else np.float32, 20_000)])
    x = np.append(x, np.array([info.min, info.max], x.dtype))
    expected = [0 if value != value else int(max(info.min, min(info.max, value))) for value in x.tolist()]
    assert runtime(f"__fix{name}", x).tolist() == expected


@pytest.mark.parametrize(("prefix", "dtype"), [("", np.int64), ("u", np.uint64)])
def test_long_division(runtime, rng, prefix, dtype):
    a, b = all_pairs(integers(rng, dtype, 700))
    a, b = a[b != 0], b[b != 0]
    rest = np.fmod(a, b)
    assert (runtime(f"__{prefix}moddi3", a, b) == rest).all()
    assert (runtime(f"__{prefix}divdi3", a, b) == (a - rest) // b).all()


def test_long_division_by_zero_ends(runtime):
    assert runtime.call("__udivdi3", 1 << 40, 0) == -1


def test_absolute_values_and_div(runtime):
    assert [runtime.call(name, -7) for name in ("abs", "labs", "llabs")] == [7, 7, 7]
    for name, dtype in (("div", np.int32), ("ldiv", np.int32), ("lldiv", np.int64)):
        runtime.call(name, runtime.heap, -7, 2)
        assert runtime.memory(16).view(dtype)[:2].tolist() == [-3, -1]


@pytest.mark.parametrize("name", ["memcpy", "memmove", "memset"])
def test_block_operations_at_every_alignment(runtime, name):
    memory = runtime.memory(128)
    sources = range(64, 69) if name == "memcpy" else range(10)
    for to, source, size in itertools.product(range(9), sources, (0, 1, 3, 4, 7, 16, 19, 41)):
        expected = np.arange(128, dtype=np.uint8)
        memory[:] = expected
        expected[to : to + size] = 0xA0 + source if name == "memset" else expected[source:][:size].copy()
        second = 0x1A0 + source if name == "memset" else runtime.heap + source
        assert runtime.call(name, runtime.heap + to, second, size) == runtime.heap + to
        assert (memory == expected).all(), (to, source, size)


def test_strings(runtime):
    memory, first, second = runtime.memory(32), runtime.heap, runtime.heap + 16
    for a, b in itertools.product([b"", b"ab", b"abc", b"ab\xff", b"b"], repeat=2):
        memory[:] = list(a.ljust(16, b"\0") + b.ljust(16, b"\0"))
        order = (a > b) - (a < b)
        assert np.sign(runtime.call("strcmp", first, second)) == order
        assert np.sign(runtime.call("memcmp", first, second, 16)) == order
        assert bool(runtime.call("bcmp", first, second, 16)) == (a != b)
        assert (runtime.call("strncmp", first, second, 2) == 0) == (a[:2] == b[:2])
        assert runtime.call("strlen", first) == runtime.call("strchr", first, 0) - first == len(a)
        assert runtime.call("memchr", first, -1, 16) == (first + 2 if b"\xff" in a else 0)
        runtime.call("strcpy", first, second)
        assert memory.tobytes().startswith(b + b"\0")
