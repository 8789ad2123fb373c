"""Each short function keeps the promise on which the search relies."""

import math

import numpy as np
import pytest

from blobkit.patches.cc.approximate.enclosures import COARSE, COARSE_EXP_LIMIT, HARDWARE_ERROR
from tests.patches.cc.support import compiled, elementwise, emulate

REFERENCES = {"erf": np.vectorize(math.erf)}


@pytest.mark.parametrize("name", COARSE)
def test_the_error_is_as_stated(name):
    promise = COARSE[name]
    rng = np.random.default_rng(0)
    sizes = np.concatenate([2 ** rng.uniform(-126, 128, 20_000), rng.uniform(0, 4, 40_000)])
    sizes = np.concatenate([sizes, rng.uniform(0, 90, 20_000), rng.uniform(0, 65504, 20_000), [0, 1]])
    x = sizes[(sizes >= promise.least) & (sizes <= min(promise.most, 3e38))].astype(np.float32)
    if name not in ("log", "sqrt"):
        x[::2] *= -1
    declaration = f"float __coarse_{name}(float);"
    text = elementwise("float", f"y[i] = __coarse_{name}(a[i]);", declarations=declaration)
    y, _ = emulate(compiled(text).kernel, [x, x], x)

    wide = x.astype(float)
    if promise.function == "exp":
        wide = wide.clip(-COARSE_EXP_LIMIT, COARSE_EXP_LIMIT)
    exact = (REFERENCES.get(name) or getattr(np, promise.function))(wide)
    relative = promise.relative
    if name == "mixed_exp":  # the emulator's exp only rounds
        relative -= HARDWARE_ERROR - 2.0**-11
    np.testing.assert_allclose(y, exact, rtol=relative, atol=promise.absolute)
