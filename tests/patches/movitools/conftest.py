"""MoviTools for tests: stand-ins at its C boundary, and under `-m movitools` the user's own."""

import os
from contextlib import ExitStack

import pytest

from blobkit._base import wine
from blobkit.patches.movitools import find_movitools, set_default_directory
from blobkit.patches.movitools.location import VARIABLES
from tests.evidence import missing
from tests.patches.movitools.stand_in import StandIn
from tests.windows.spool import serving

REAL = next(filter(None, map(os.environ.get, VARIABLES)), None)


@pytest.fixture(autouse=True)
def nothing_configured(monkeypatch):
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    yield
    set_default_directory(None)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a stand-in installation of one layout."""

    def make(layout, name="MVC_DEPEND"):
        if layout == "linux64" and wine.NATIVE:
            pytest.skip("needs Linux")
        if layout != "linux64" and not wine.can_run_windows_programs():
            missing("Wine")
        folder = tmp_path / "spool"
        folder.mkdir()
        monkeypatch.setenv(
            "STAND_IN_SPOOL", str(folder) if layout == "linux64" else wine.windows_path(folder)
        )
        stand_in = StandIn(tmp_path / "driver package" / name, layout, folder)
        stack.enter_context(serving(folder, stand_in.answer))
        return stand_in

    with ExitStack() as stack:
        yield make


@pytest.fixture
def dlls(install):
    return install("dll")


@pytest.fixture(params=["dll", "linux64", pytest.param("real", marks=pytest.mark.movitools)])
def movitools(request, install):
    """The folder of each kind of installation."""
    if request.param != "real":
        return install(request.param).root
    if REAL is None:
        pytest.skip("needs MoviTools: set BLOBKIT_MOVITOOLS_DIR")
    return find_movitools(REAL).root
