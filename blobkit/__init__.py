"""Inspect Intel NPU blobs, run your own C kernels inside them, and check the results."""

from pathlib import Path as _Path

# In a checkout the other layers are this folder's siblings; installed, they are inside it.
_root = _Path(__file__).parent.parent
if not (_root / "blobkit" / "formats").is_dir():
    __path__.append(str(_root))
