"""Inspect Intel NPU blobs, run your own C kernels inside them, and check the results.

The public interface is what this module exports. Its submodules may change in any release.
"""

from __future__ import annotations

import os as _os
from importlib import import_module as _import_module
from typing import Any

# In a checkout the other layers are this folder's siblings; installed, they are inside it.
_here = _os.path.dirname(__file__)  # noqa: PTH120 (pathlib would double the time of this import)
if not _os.path.isdir(f"{_here}/formats"):  # noqa: PTH112
    __path__.append(_os.path.dirname(_here))  # noqa: PTH120

from blobkit._base import VERSION as __version__  # noqa: E402, N811

_EXPORTS = {
    "_base.errors": "BlobkitError BlobkitWarning CompileError DamagedError InputError KernelFault "
    "MissingToolError ToolError UnknownFormatError UnsupportedError",
    "backends": "RunResult",
    "blob": "Blob open",
    "checking": "CheckResult",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        globals()[name] = getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
