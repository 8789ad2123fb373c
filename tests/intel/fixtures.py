"""Intel's compiler and Wine as fixtures. Tests never install the compiler: `blobkit setup` does."""

import pytest

from blobkit._base import wine
from tests.evidence import missing


@pytest.fixture(scope="session")
def offline():
    """The module `blobkit.intel.offline`, with the default version installed and able to run."""
    from blobkit.intel import install, offline

    if not offline.is_available(install.DEFAULT_VERSION):
        missing("Intel's compiler (run `blobkit setup`)")
    return offline


@pytest.fixture(scope="session")
def windows():
    if not wine.can_run_windows_programs():
        missing("Wine")
    if not wine.NATIVE:
        wine.prepare_prefix(wine.require_wine())


@pytest.fixture(params=["builtin", "offline"])
def compiler(request):
    if request.param == "offline":
        request.getfixturevalue("offline")
    return request.param


@pytest.fixture
def without_external_kernels(offline, monkeypatch):
    """The installed compiler then counts as a release that blobkit's extension does not know."""
    monkeypatch.setattr("blobkit.intel.external.RELEASE", "2099.1.0")
