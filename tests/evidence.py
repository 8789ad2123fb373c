"""Where the tests find material that is not part of the project."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


def missing(what):
    if os.environ.get("BLOBKIT_REQUIRE_EVIDENCE"):
        pytest.fail(f"needs {what}, which BLOBKIT_REQUIRE_EVIDENCE makes compulsory")
    pytest.skip(f"needs {what}")


def from_shared(name):
    """A folder of ../shared, which is not distributed. Only where ../shared exists can it be compulsory."""
    if not SHARED.is_dir():
        pytest.skip(f"needs ../shared/{name}, which is not part of the project")
    if not (SHARED / name).is_dir():
        missing(f"../shared/{name}")
    return SHARED / name


def corpus_blobs(pattern="2026.*/3720/*.blob"):
    """Parameters for a test over the corpus; the test also takes the `corpus` fixture."""
    paths = sorted((SHARED / "corpus").glob(pattern))
    return [pytest.param(path, id=f"{path.parts[-3]}-{path.stem}") for path in paths] or [None]
