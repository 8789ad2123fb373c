"""npunlock's viewer interface: annotate the bytes of files, and look at them in a browser."""

from blobkit.viz.annotations import Address, Artifact, Category, Field, Link, Node, Span
from blobkit.viz.artifact_graph import ArtifactGraph
from blobkit.viz.blobs import build_npunlock_graph
from blobkit.viz.serving import ViewerSession, show

__all__ = [
    "Address",
    "Artifact",
    "ArtifactGraph",
    "Category",
    "Field",
    "Link",
    "Node",
    "Span",
    "ViewerSession",
    "build_npunlock_graph",
    "show",
]
