import pytest

from tests.evidence import missing


@pytest.fixture
def earlier_release(offline):
    if not offline.is_available("2026.2.1"):
        missing("`blobkit setup --openvino 2026.2.1`")
    return "2026.2.1"
