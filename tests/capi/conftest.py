from contextlib import closing

import pytest

from blobkit.capi.build import build_library
from tests.capi.binding import Library, Session


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return Library(build_library(tmp_path_factory.mktemp("native") / "bibliothèque 库"))


@pytest.fixture(scope="module")
def session(library):
    with closing(Session(library)) as opened:
        yield opened
