"""Shared fixtures. Evidence that a fresh machine lacks skips its tests there, and fails them in CI."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.evidence import SHARED, missing

sys.modules["openvino_telemetry"] = None  # importing openvino would otherwise send usage reports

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
def intel_kernels():
    """Intel's 380 NPU3720 kernel ELFs, as bytes by name, such as "activation_abs_3720xx"."""
    folder = Path(os.environ.get("BLOBKIT_TEST_KERNELS", "missing"))
    if not folder.is_dir():
        missing("Intel's compiler library")
    return {path.stem: path.read_bytes() for path in sorted(folder.glob("*_3720xx*.elf"))}
