"""Loops over rows, positions and broadcasts: that they fill each chip's registers, and are right."""

import numpy as np
import pytest

import blobkit
from blobkit._base.clang import CSource
from blobkit.formats.kernels.extension import IndexLevel, IndexMap
from blobkit.formats.shave.flow import code_packets
from blobkit.formats.shave.hazards import check_hazards
from blobkit.formats.shave.isa import instruction_set
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from blobkit.patches.cc import compile_c

HALF_LANES = {"3720": 8, "4000": 32, "5010": 32}
BOTH_WIDTHS = pytest.mark.parametrize("chip", ["3720", "4000"])
LENGTHS = (1, 2, 7, 8, 9, 31, 32, 33, 64, 95, 250, 300, 417, 513, 640, 777)
HEAD = """#define BLOBKIT_OPERANDS 3
#define BLOBKIT_INDEX_AT 0
#include <blobkit/kernel.h>
#include <math.h>
BLOBKIT_KERNEL(args) {
    const _Float16 *restrict a = bk_data(args, 0), *restrict b = bk_data(args, 1);
    _Float16 *restrict y = bk_data(args, 2);
    unsigned n = bk_dim(args, 2, 0), count = bk_count(args, 2);
"""


def build(body, chip, **options):
    built = compile_c(CSource(HEAD + body + "\n}"), chip=chip, verify=True, **options)
    assert check_hazards(built.kernel, chip) == []
    return built


def by_rows(body):
    return f"for (unsigned row = 0; row < count / n; row++, a += n, b += n, y += n) {{\n{body}\n}}"


def run(built, chip, a, b, index=None):
    attributes = (index or IndexMap.contiguous(0, a.size)).to_bytes()
    staged = stage([a, b], [a], attributes=attributes, skew=a.size % 4)
    outcome = ShaveCore(staged.memory, chip).run(built.kernel, staged.call)
    assert not outcome.warnings  # nothing was read past an operand
    return staged.outputs[0], outcome.cycles


def small_numbers(*shape, seed=0):
    """Their sums are exact in any order, and many are equal."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float16)


def last_largest(x):
    return x.shape[1] - 1 - x[:, ::-1].argmax(1)


EACH = "for (unsigned i = 0; i < n; i++)"
REDUCTIONS = {
    "sum": (f"float r = 5; {EACH} r += a[i];", lambda a, b: 5 + a.sum(1)),
    "dot": (f"float r = 0; {EACH} r += (float)a[i] * b[i];", lambda a, b: (a * b).sum(1)),
    "three sums": (
        f"float p = 0, q = 0, r = 0; {EACH} p += a[i], q -= b[i], r += (float)a[i] * a[i]; r += p + q;",
        lambda a, b: (a * a + a - b).sum(1),
    ),
    "maximum": (f"float r = -2.5001f; {EACH} r = fmaxf(r, a[i]);", lambda a, b: a.max(1).clip(-2.5001)),
    "first largest": (
        f"float top = -9, r; int at = 0; {EACH} if (a[i] > top) top = a[i], at = i; r = at;",
        lambda a, b: a.argmax(1),
    ),
    "last smallest": (
        f"float low = a[0], r; int at = 0; {EACH} if (a[i] <= low) low = a[i], at = i; r = at;",
        lambda a, b: last_largest(-a),
    ),
    "largest by its index": (
        f"unsigned at = 0; {EACH} if (a[i] > a[at]) at = i; float r = at;",
        lambda a, b: a.argmax(1),
    ),
}


@BOTH_WIDTHS
@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_runs_in_lanes_at_every_length(name, chip):
    body, reference = REDUCTIONS[name]
    built = build(by_rows(f"{body}\ny[0] = r;"), chip, fast_math=True)
    (loop,) = built.loops
    assert loop.lanes >= HALF_LANES[chip] // 2 and loop.cycles <= 8
    for length in LENGTHS:
        a, b = (small_numbers(5, length, seed=length + k) for k in range(2))
        a[:, : length // 2] = a[:, : length // 2].clip(-2, 2)  # the extremes are not always at the start
        expected = reference(a.astype(np.float64), b.astype(np.float64)).astype(np.float16)
        np.testing.assert_array_equal(run(built, chip, a, b)[0][:, 0], expected, f"{length} elements")


@BOTH_WIDTHS
def test_a_row_costs_little_more_than_its_vectors(chip):
    built = build(by_rows(f"{EACH} y[i] = a[i] * b[i];\n{EACH} y[i] += a[i];"), chip)
    for length in range(1, 22 * HALF_LANES[chip], HALF_LANES[chip] - 1):
        a, b = (small_numbers(16, length, seed=seed) for seed in range(2))
        y, cycles = run(built, chip, a, b)
        np.testing.assert_array_equal(y, a * b + a)
        if length >= HALF_LANES[chip]:
            assert cycles / 16 < 6 * length / HALF_LANES[chip] + 160


@BOTH_WIDTHS
def test_entering_a_loop_hides_behind_the_sum_before_it(chip):
    total = f"float r = 0; {EACH} r += a[i];\nr = 1 / r;"
    a = np.ones((16, 8 * HALF_LANES[chip]), np.float16)
    cycles = []
    for ending in ("y[0] = r;", f"{EACH} y[i] = b[i] * (_Float16)r;"):
        y, spent = run(build(by_rows(f"{total}\n{ending}"), chip, fast_math=True), chip, a, a)
        assert y[-1, 0] == 1 / a.shape[1]
        cycles.append(spent / 16)
    assert cycles[1] - cycles[0] < 8 * 2 + 24  # eight vectors, and the length of one iteration


@BOTH_WIDTHS
@pytest.mark.parametrize("few", [(4, 1, 1), (1, 1, 160), (1, 6, 1), (4, 1, 160), (1, 1, 1), (4, 6, 160)])
def test_broadcasts_move_as_vectors(chip, few):
    built = build("for (unsigned i = 0; i < count; i++) y[i] = a[i] * b[bk_offset(args, 1, 2, i)];", chip)
    a, b = small_numbers(4, 6, 160), small_numbers(*few, seed=1)
    y, cycles = run(built, chip, a, b)
    np.testing.assert_array_equal(y, a * b)
    assert cycles < 1.5 * a.size


@BOTH_WIDTHS
@pytest.mark.parametrize("length", [5, 128, 200])
def test_positions_need_no_division_for_each_element(chip, length):
    body = """for (unsigned i = 0; i < count; i++) {
        unsigned index = bk_index(args, i);
        _Float16 x = a[i];
        y[i] = index % n <= index / n % n ? x : 9;
    }"""
    a = small_numbers(12, length)
    index = IndexMap(3 * length, (IndexLevel(7, 4 * length, 1), IndexLevel(0, 4, 30 * length)))
    outer, inner = np.divmod(np.arange(a.size).reshape(a.shape) + 7, 4 * length)
    query, key = np.divmod(3 * length + inner + 30 * length * outer, length)
    y, cycles = run(build(body, chip), chip, a, a, index)
    np.testing.assert_array_equal(y, np.where(key <= query % length, a, 9))
    assert cycles < (2.5 if length > 32 else 60) * a.size


@BOTH_WIDTHS
def test_a_load_under_a_condition_runs_in_lanes_only_inside_its_operand(chip):
    built = build(by_rows(f"{EACH} y[i] = i ? a[(int)i - 1] + b[i] : 7;"), chip)
    a, b = (small_numbers(64, 256, seed=seed) for seed in range(2))
    y, cycles = run(built, chip, a, b)  # the first row would read before `a`
    np.testing.assert_array_equal(y, np.where(np.arange(256), np.roll(a, 1) + b, 7))
    assert cycles < 2 * a.size


def test_restrict_saves_the_tests_for_overlap():
    def minima(text):
        kernel = compile_c(CSource(text), verify=True).kernel
        return sum("MINU" in str(packet) for packet in code_packets(kernel, instruction_set("3720")))

    text = HEAD + f"{EACH} y[i] = a[i] * b[i]; }}"
    assert minima(text) + 3 == minima(text.replace("restrict", ""))


@pytest.mark.parametrize("chip", HALF_LANES)
def test_each_loop_is_explained(chip, tmp_path):
    path = tmp_path / "k.c"
    path.write_text("""#include <blobkit/kernel.h>
        BLOBKIT_KERNEL(args) {
            _Float16 *x = bk_row(args, 0, 0), *y = bk_row(args, 1, 0);
            unsigned n = bk_row_length(args, 0);
            for (unsigned i = 0; i < n; i++) y[i] = (x[i] * x[i] + 5) * x[i] + 7;
            for (unsigned i = 0; i < n && x[i]; i++) y[i] = 0;
        }""")
    cubic, search = blobkit.explain_loops(path, chip=chip)
    assert (cubic.line, cubic.lanes, cubic.cycles, cubic.bound) == (5, HALF_LANES[chip], 4, "VAU")
    assert str(cubic).endswith(
        f"k.c:5: loop has {HALF_LANES[chip]} lanes, 4 cycles an iteration, bound by VAU"
    )
    assert (search.line, search.lanes, search.cycles) == (6, 1, None) and search.reason
