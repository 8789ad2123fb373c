"""npunlock's two ways to load a bare blob. `load` opens one too."""

from __future__ import annotations

from blobkit._base.errors import blaming
from blobkit._base.files import StrPath
from blobkit._base.keywords import also_named
from blobkit.blob import open as open_blob
from blobkit.graph import Graph
from blobkit.programs.loading import program_of
from blobkit.programs.program import Program


def load_native(
    blob: bytes,
    *,
    graph: Graph | None = None,
    backend: str = "auto",
    allow_unwritten: bool | None = None,
    timeout_ms: float | None = None,
    native_dir: object = None,
    libraries: object = None,
) -> Program:
    """A Program from a blob's bytes. Its ports take their names from `graph`, or else from the blob."""
    return program_of(open_blob(bytes(blob)), graph, backend, allow_unwritten)


@also_named(path="source")
def load_native_file(
    path: StrPath,
    *,
    graph: Graph | None = None,
    backend: str = "auto",
    allow_unwritten: bool | None = None,
    timeout_ms: float | None = None,
    native_dir: object = None,
    libraries: object = None,
) -> Program:
    """`load_native`, from a file."""
    with blaming(path):
        return program_of(open_blob(path), graph, backend, allow_unwritten)
