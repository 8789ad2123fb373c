import pytest

from blobkit.probes import assertions, command, drawing, journal
from tests.device.fixtures import few_forms, stand_in  # noqa: F401
from tests.intel.fixtures import offline  # noqa: F401


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory, monkeypatch):
    """Journals and examples start empty. Compiled kernels stay in the shared cache."""
    root = tmp_path_factory.mktemp("state")

    def folder(kind):
        (root / kind).mkdir(exist_ok=True)
        return root / kind

    monkeypatch.setattr(drawing, "cache_root", lambda: root)
    for module in (assertions, command, journal):
        monkeypatch.setattr(module, "cache_folder", folder)
    return root
