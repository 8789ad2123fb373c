import pytest

from tests.device.fixtures import few_forms, stand_in  # noqa: F401
from tests.surface import record


def pytest_addoption(parser):
    parser.addoption("--record-surface", action="store_true", help="Add new items to tests/surface/record.")


@pytest.fixture
def assert_kept(request):
    """Compares today's lines with those of one file of the record."""

    def compare(part, lines):
        __tracebackhide__ = True
        path = record.FOLDER / f"{part}.txt"
        today = set(lines)
        if request.config.getoption("record_surface", default=False):
            record.extend(path, today)
        recorded = record.read(path)
        assert recorded, f"{path} is empty"
        if broken := record.broken_promises(recorded, today):
            pytest.fail("\n".join([f"The public surface no longer has, of {path.name}:", *broken]))

    return compare
