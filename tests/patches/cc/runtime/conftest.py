import numpy as np
import pytest

from tests.patches.cc.runtime.hosted import hosted_runtime


@pytest.fixture(scope="session")
def runtime():
    return hosted_runtime()


@pytest.fixture(autouse=True)
def quiet_numpy():
    """These tests overflow and divide by zero on purpose."""
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(3720)
