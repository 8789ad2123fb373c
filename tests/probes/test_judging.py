"""Faults are told apart by their type, and error plots follow the oracle's verdicts."""

import numpy as np
import pytest

import blobkit as npu
from blobkit import probes
from blobkit.oracle.compare import Tolerance, compare
from blobkit.probes.results import error_points

EXAMPLE = probes.Example((np.ones(4, np.float32),), ("f32",))


def failure_of(path, text, **settings):
    path.write_text(text)
    subject = probes.Subject(path, np.abs, dtype="f32", backend="emulator", **settings)
    with pytest.raises(AssertionError) as failure:
        probes.assert_example(subject, EXAMPLE)
    return str(failure.value)


def test_the_name_of_a_file_does_not_decide_what_a_fault_is(tmp_path):
    overrun = "#include <blobkit/kernel.h>\nBLOBKIT_KERNEL(a) { ((float *)bk_data(a, 1))[-1] = 1; }"
    assert "its host build faults too" in failure_of(tmp_path / "stack overflow.c", overrun)


def test_a_spent_budget_is_the_kernels_fault_without_a_host_build(tmp_path):
    slow = "void controlled_act(unsigned a) { for (volatile int i = 0; i < 9999; i++) {} }"
    message = failure_of(tmp_path / "slow.c", slow, cycle_budget=500)
    assert "kernel's logic" in message
    assert "host build" not in message


@pytest.mark.parametrize("form", ["IAU.RAW3 0x1e", "CMU.TP4R v0 v4"])
def test_what_the_emulator_does_not_model_is_skipped(tmp_path, form):
    (tmp_path / "k.s").write_text(f".descriptor 0x28\n{form}\nBRU.JMP i30\nNOP 6")
    subject = probes.Subject(tmp_path / "k.s", np.abs, dtype="f32", backend="emulator")
    with pytest.raises(npu.UnsupportedError, match="cannot be run"):
        probes.assert_example(subject, EXAMPLE)


@pytest.mark.parametrize(
    ("got", "expected", "failed"),
    [
        (np.int64([2**62, 1]), np.int64([2**62 + 1, 1]), [True, False]),
        (np.float16([0, 0]), np.float64([1e-12, 1e-6]), [True, False]),
        (np.float16([np.inf, np.nan]), np.float64([1e6, 1]), [False, True]),
    ],
)
def test_points_fail_exactly_where_the_comparison_does(got, expected, failed):
    comparison = compare(got, expected, Tolerance(0, 0, 0))
    assert [one.index for one in comparison.mismatches] == [(failed.index(True),)]
    points = error_points(np.float32([1, 100]), got, expected, comparison)
    assert [point.failed for point in points] == failed
