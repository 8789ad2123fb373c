"""Inspect Intel NPU blobs, run your own C kernels inside them, and check the results.

The public interface is what this module exports, and `blobkit.testing`. Other submodules may change.
"""

from __future__ import annotations

import os as _os
import typing as _typing
from importlib import import_module as _import_module

from blobkit._base import VERSION as _VERSION

__version__ = _VERSION

# In a checkout the other layers are this folder's siblings; installed, they are inside it.
_here = _os.path.dirname(__file__)  # noqa: PTH120 (pathlib is slow to import)
if not _os.path.isdir(f"{_here}/formats"):  # noqa: PTH112
    __path__.append(_os.path.dirname(_here))  # noqa: PTH120

# Each name is imported from its module at first use, since NumPy alone takes longer than all of this.
_EXPORTS = {
    "_base.errors": "BlobkitError BlobkitWarning CompileError DamagedError InputError KernelFault "
    "MissingToolError ToolError UnknownFormatError UnsupportedError",
    "backends": "RunResult",
    "blob": "Blob open",
    "checking": "CheckResult",
    "compat.bindings": "ReviewedBinding",
    "compat.building": "compile prepare",
    "compat.cached": "CachedCompileResult CacheStatus compile_cached",
    "compat.contracts": "ActGroupContract CarrierContract ProgramContract",
    "compat.errors": "NativeError",
    "compat.groups": "ActGroup CustomMapping PatchTarget PatchTargetV2 PatchTensorContract",
    "compat.kernels": "CompiledKernel KernelSpec compile_kernel configure",
    "compat.prepared": "BuildPlan PreparedGraph",
    "compat.prepared_files": "load_prepared",
    "compat.records": "IrCompileResult NpuProvenance PatchReport",
    "graph": "DType Graph Node SerializedIR Shape Tensor TensorSpec constant custom input op serialize_ir",
    "graph.models": "read_model",
    "graph.selection": "list_nodes",
    "loading": "load load_native load_native_file",
    "models": "compile_model replace_nodes",
    "program": "Program SharedArray TensorContract",
    "program_set": "ProgramSet",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> _typing.Any:
    """An exported name, or, if it is capitalised, the factory of the OpenVINO operation of that name."""
    if name in _HOMES:
        globals()[name] = getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]
    if name[:1].isupper():
        return _import_module(f"{__name__}.graph").factory(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
