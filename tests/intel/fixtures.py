"""Intel's compiler as a fixture. Tests never install it: `blobkit setup` does."""

import pytest

from tests.evidence import missing


@pytest.fixture(scope="session")
def offline():
    """The module `blobkit.intel.offline`, with the default version installed and able to run."""
    from blobkit.intel import install, offline

    if not offline.is_available(install.DEFAULT_VERSION):
        missing("Intel's compiler (run `blobkit setup`)")
    return offline
