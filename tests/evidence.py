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


def corpus_blobs(pattern="2026.*/3720/*.blob"):
    """Parameters for a test over the corpus; the test also takes the `corpus` fixture."""
    paths = sorted((SHARED / "corpus").glob(pattern))
    return [pytest.param(path, id=f"{path.parts[-3]}-{path.stem}") for path in paths] or [None]
