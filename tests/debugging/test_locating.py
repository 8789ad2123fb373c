"""Finding tensors among chunks, and the bisection."""

import numpy as np
import pytest

from blobkit.debugging.locating import Locator
from blobkit.debugging.searching import first_true

TENSOR = np.random.default_rng(0).normal(size=(1, 12, 10, 14)).astype(np.float32)
HALVES = TENSOR.astype(np.float16)[0]
CHANNELS_LAST = HALVES.transpose(1, 2, 0)
TILINGS = {
    "whole": [HALVES],
    "rows, channels last": [CHANNELS_LAST[:4], CHANNELS_LAST[4:]],
    "channels": [CHANNELS_LAST[..., 8:], CHANNELS_LAST[..., :8]],
    "overlapping": [CHANNELS_LAST[:6], CHANNELS_LAST[4:]],
    "padded": [np.pad(CHANNELS_LAST, [(0, 0), (0, 0), (0, 4)])],
    "reshaped": list(CHANNELS_LAST.reshape(3, 35, 16)),
}


@pytest.mark.parametrize("tiling", TILINGS)
def test_a_tensor_is_found_once_however_it_is_tiled(tiling):
    decoy = np.random.default_rng(1).permuted(HALVES.ravel()).reshape(HALVES.shape)
    locator = Locator([decoy, *TILINGS[tiling]])
    assert np.array_equal(locator.find(TENSOR), HALVES[None])
    assert locator.find(TENSOR) is None


def test_one_wrong_or_missing_element_is_enough_not_to_find_it():
    wrong = HALVES.copy()
    wrong[-1, -1, -1] += 0.25
    assert Locator([wrong]).find(TENSOR) is None
    assert Locator([HALVES.ravel()[:-1]]).find(TENSOR) is None


def test_integers_must_be_equal_but_a_code_may_be_the_next_one():
    codes = np.random.default_rng(0).integers(-100, 100, (12, 32), np.int8)
    held = codes.copy()
    assert np.array_equal(Locator([held[6:], held[:6]]).find(codes), codes)
    held[3, 3] += 1
    assert Locator([held]).find(codes) is None
    as_unsigned = (held.astype(np.int16) + 128).astype(np.uint8)
    assert np.array_equal(Locator([as_unsigned]).find_codes(codes), held)
    held[3, 3] += 1
    assert Locator([held]).find_codes(codes) is None


def test_first_true_from_any_guess():
    for count in range(8):
        for first in range(count + 1):
            for guess in (None, *range(count)):
                found = first_true(count, lambda at, first=first: at >= first, guess)
                assert found == (first if first < count else None)
