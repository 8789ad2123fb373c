"""Shared fixtures. Evidence that a fresh machine lacks skips its tests there, and fails them in CI."""

import signal
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.evidence import SHARED, missing

sys.modules["openvino_telemetry"] = None  # importing openvino would otherwise send usage reports
# A shell starts background jobs with Ctrl-C ignored, and the tests of interruption would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.intel.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    """The folder of blobs from several releases of Intel's compiler."""
    if not (SHARED / "corpus").is_dir():
        missing("the blob corpus (../shared/corpus)")
    return SHARED / "corpus"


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
