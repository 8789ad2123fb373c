"""The DPU's arithmetic to the last bit, against plain Python and NumPy's own FP16."""

from fractions import Fraction

import numpy as np
import pytest

from blobkit.formats.tasks.dpu import (
    INTEGER_TABLE_ROW,
    Box,
    Coding,
    Destination,
    DpuWork,
    Finish,
    Plane,
    Source,
    Weights,
)
from blobkit.oracle.dpu.elements import decode, encode
from blobkit.oracle.dpu.halves import Halves
from blobkit.oracle.dpu.workload import run_workload
from blobkit.oracle.memory import Memory

EVERY_HALF = np.arange(1 << 16).astype("u2")
TABLE, INPUT, WEIGHTS, OUTPUT = 0, 0x1000, 0x10000, 0x80000


def flushed(halves):
    is_subnormal = (np.abs(halves) < np.finfo("f2").smallest_normal) & (halves != 0)
    return np.where(is_subnormal, np.copysign(np.float16(0), halves), halves), is_subnormal.sum()


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got), np.signbit(expected))


def test_every_half_widens_as_in_numpy_but_for_subnormals():
    halves = Halves(keep_subnormals=False)
    expected, count = flushed(EVERY_HALF[:-3].view("f2"))
    assert_same(halves.widen(EVERY_HALF[:-3]), expected.astype("f4"))
    assert halves.flushes == count == 2 * 1023


def test_narrowing_rounds_as_in_numpy_on_each_side_of_every_tie():
    exact = EVERY_HALF.view("f2").astype("f4")
    with np.errstate(all="ignore"):
        ties = np.append((exact[:-1] + exact[1:]) / 2, np.float32([65520, 1e30, 1e-40]))
        values = np.concatenate([exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        expected, count = flushed(values.astype("f2"))
    halves = Halves(keep_subnormals=False)
    assert_same(halves.narrow(values).view("f2"), expected)
    assert halves.flushes == count


@pytest.mark.parametrize(
    ("dtype", "largest", "smallest"), [("f8e4m3", 448, 2.0**-9), ("f8e5m2", 57344, 2.0**-16)]
)
def test_eight_bit_floats_have_their_range_and_round_ties_to_even(dtype, largest, smallest):
    halves = Halves(keep_subnormals=False)
    values = decode(np.arange(128, dtype="u1"), Coding(dtype, 8), halves)
    values = values[np.isfinite(values)]
    assert (values[1], values[-1]) == (smallest, largest)
    codes = np.arange(len(values))
    np.testing.assert_array_equal(encode(-values, dtype, halves), codes + 128)
    np.testing.assert_array_equal(encode((values[:-1] + values[1:]) / 2, dtype, halves), codes[1:] & ~1)


def one_pixel(x, source, weights, coding, finish, dtype, rows=None, keep_subnormals=False):
    """The results of a 1x1 convolution on one pixel, and how many subnormals it flushed."""
    cells = np.zeros(1 << 20, "u1")
    memory = Memory()
    memory.map("CMX", 0, cells)
    rows = rows or [{}] * len(weights)
    table = b"".join(
        INTEGER_TABLE_ROW.make(weights_offset=index * weights[0].nbytes, **row)
        for index, row in enumerate(rows)
    )
    for address, raw in (TABLE, table), (INPUT, x.tobytes()), (WEIGHTS, weights.tobytes()):
        cells[address : address + len(raw)] = np.frombuffer(raw, "u1")
    stored = np.dtype({"f16": "f2", "u8": "u1", "i32": "i4"}[dtype])
    pixel = range(1), range(1)
    work = DpuWork(
        operation="convolution",
        sources=(Source(Plane(INPUT, 1, x.nbytes, 0), source),),
        window=Box(*pixel, range(len(x))),
        padding=(0, 0, 0, 0),
        kernel=(1, 1),
        stride=(1, 1),
        destination=Destination((OUTPUT,), dtype, (0x1000, 0x1000, stored.itemsize), 0),
        box=Box(*pixel, range(len(weights))),
        weights=Weights(TABLE, WEIGHTS, False, 0, len(x), coding),
        finish=finish,
    )
    remarks = run_workload(memory, work, keep_subnormals)
    return cells[OUTPUT:].view(stored)[: len(weights)].tolist(), remarks.flushes


def test_sums_of_bytes_stay_exact_beyond_the_reach_of_fp32():
    rng = np.random.default_rng(0)
    x, weights = rng.integers(200, 256, 4096, "u1"), rng.integers(200, 256, (16, 4096), "u1")
    finish = Finish(in_integers=True, step=1)
    got, _ = one_pixel(x, Coding("u8", 8, 3), weights, Coding("u8", 8, 5), finish, "i32")
    assert got == ((weights.astype(int) - 5) @ (x.astype(int) - 3)).tolist()


def test_integers_take_the_bias_then_the_scale_and_round_ties_to_even():
    x = np.eye(1, 16, dtype="u1")[0]
    weights = np.arange(-128, 128).astype("i1")[:, None].repeat(16, axis=1)
    rows = [{"bias": n % 7 - 3, "multiplier": 5 << 11, "shift": 12} for n in range(256)]
    finish = Finish(TABLE, in_integers=True, negative_slope=1 / 4, step=1, zero_point=60, clamp=(0, 255))
    got, _ = one_pixel(x, Coding("u8", 8), weights, Coding("i8", 8), finish, "u8", rows)
    exact = [(n - 128 + n % 7 - 3) * Fraction(5, 2) for n in range(256)]
    assert got == [min(max(round(value / 4 if value < 0 else value) + 60, 0), 255) for value in exact]


@pytest.mark.parametrize(
    ("keep", "expected"), [(False, ([0, 0, 0, 1], 3)), (True, ([2**-5, 2**-10, 2**-20, 1], 0))]
)
def test_subnormal_inputs_weights_and_results_are_flushed_and_counted(keep, expected):
    x = np.float16([2**-15, 2**10, 2**-10, 1])
    weights = np.diag(np.float16([2**10, 2**-20, 2**-10, 1]))
    halves = Coding("f16", 16)
    assert one_pixel(x, halves, weights, halves, Finish(), "f16", keep_subnormals=keep) == expected
