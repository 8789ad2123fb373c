"""Shared fixtures. Evidence that a fresh machine lacks skips its tests there, and fails them in CI."""

import gc
import signal
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests import kernel_sample
from tests.evidence import from_shared, missing

sys.modules["openvino_telemetry"] = None  # importing openvino would otherwise send usage reports
# A shell starts background jobs with Ctrl-C ignored, and the tests of interruption would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
# As in the command line. At the default, looking for cycles takes an eighth of the time.
gc.set_threshold(100_000)

pytest_plugins = ["tests.intel.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

_LONGEST = ("tests/windows/", "tests/test_examples.py")


def pytest_addoption(parser):
    parser.addoption(
        "--every-kernel", action="store_true", help="Check all of Intel's kernels, not a sample."
    )


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left to finish one alone."""
    items.sort(key=lambda item: not item.nodeid.startswith(_LONGEST))


@pytest.fixture(scope="session")
def corpus():
    """The folder of blobs from several releases of Intel's compiler."""
    return from_shared("corpus")


@pytest.fixture(scope="session")
def kernel_library():
    """The kernel ELFs of every chip, taken from Intel's compiler when the tests run."""
    from blobkit.formats.kernels.library import extract_kernels
    from blobkit.intel.install import DEFAULT_VERSION, find_installation

    installation = find_installation(DEFAULT_VERSION)
    if installation is None:
        missing("Intel's compiler library (run `blobkit setup`)")
    return extract_kernels(installation.compiler_library)


@pytest.fixture(scope="session")
def intel_kernels(kernel_library):
    """Intel's 380 NPU3720 kernel ELFs, as bytes by name, such as "activation_abs_3720xx"."""
    return {name: image for name, image in kernel_library.items() if "_3720xx" in name}


@pytest.fixture(scope="session")
def sampled_kernels(intel_kernels, pytestconfig):
    """Those of `intel_kernels` that between them use every form, or with --every-kernel all."""
    assert len(intel_kernels) == 380
    if pytestconfig.getoption("every_kernel"):
        return intel_kernels
    return {name: intel_kernels[name] for name in kernel_sample.NAMES.read_text(encoding="ascii").split()}
