import numpy as np
import pytest

from blobkit.oracle.compare import Tolerance, compare

INF, NAN = np.inf, np.nan


def halves(*values):
    return np.array(values, np.float16)


def test_the_three_errors():
    found = compare(halves(1, 1000, 0), np.array([1 + 2**-9, 1000.5, 0]))
    assert (found.max_abs_error, found.max_ulp_error) == (0.5, 2)
    assert found.max_rel_error == pytest.approx(2**-9 / (1 + 2**-9))


@pytest.mark.parametrize(
    ("got", "expected", "passes"),
    [
        (NAN, NAN, True),
        (NAN, 1, False),
        (1, NAN, False),
        (INF, INF, True),
        (INF, -INF, False),
        (INF, 70000, True),
        (INF, 60000, False),
        (65504, INF, False),
        (-0.0, 0, True),
        (0, 3e-5, True),
        (0, 7e-5, False),
    ],
)
def test_special_values(got, expected, passes):
    found = compare(halves(got), np.array([expected], np.float64), Tolerance(ulp=0.5))
    assert found.passed == passes
    is_special = not np.isfinite([got, expected]).all()
    assert found.not_finite == (is_special and not passes)
    assert np.isinf(found.max_abs_error) == found.not_finite
    assert found.flushed_subnormals == (expected == 3e-5)


def test_a_given_tolerance_replaces_the_default():
    got, expected = halves(1 + 2**-10), halves(1)
    assert compare(got, expected).passed
    assert not compare(got, expected, Tolerance(atol=0)).passed
    assert compare(got, expected, Tolerance(ulp=1)).passed


def test_integers_must_be_equal_even_past_53_bits():
    assert not compare(np.array([2**60]), np.array([2**60 + 1])).passed
    assert not compare(np.array([255], np.uint8), np.array([-1], np.int8)).passed


def test_the_first_mismatches_have_their_indices():
    found = compare(np.eye(20, dtype=np.float32), np.zeros((20, 20)))
    assert found.mismatch_count == 20
    assert [mismatch.index for mismatch in found.mismatches] == [(k, k) for k in range(10)]
