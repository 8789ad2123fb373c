import pytest

from tests.evidence import missing
from tests.intel.fixtures import offline  # noqa: F401


@pytest.fixture(scope="session")
def openvino():
    """The `openvino` package. tests/conftest.py has turned its telemetry off."""
    try:
        import openvino
    except ImportError:
        missing("the openvino package")
    return openvino


@pytest.fixture(scope="session")
def core(openvino):
    return openvino.Core()
