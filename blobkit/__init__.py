"""Inspect Intel NPU blobs, run your own C kernels inside them, and check the results.

The public interface is what this module exports, and `blobkit.probes`. Other submodules may change.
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

if _typing.TYPE_CHECKING:  # for editors and type checkers; a test keeps it equal to _EXPORTS
    from blobkit._base.errors import (
        BlobkitError as BlobkitError,
        BlobkitWarning as BlobkitWarning,
        CompileError as CompileError,
        DamagedError as DamagedError,
        InputError as InputError,
        KernelFault as KernelFault,
        MissingToolError as MissingToolError,
        ToolError as ToolError,
        UnknownFormatError as UnknownFormatError,
        UnsupportedError as UnsupportedError,
    )
    from blobkit.backends import RunResult as RunResult
    from blobkit.blob import Blob as Blob, open as open
    from blobkit.checking import CheckResult as CheckResult
    from blobkit.compat.bindings import ReviewedBinding as ReviewedBinding
    from blobkit.compat.building import compile as compile, prepare as prepare
    from blobkit.compat.cached import (
        CachedCompileResult as CachedCompileResult,
        CacheStatus as CacheStatus,
        compile_cached as compile_cached,
    )
    from blobkit.compat.contracts import (
        ActGroupContract as ActGroupContract,
        CarrierContract as CarrierContract,
        ProgramContract as ProgramContract,
    )
    from blobkit.compat.errors import NativeError as NativeError
    from blobkit.compat.groups import (
        ActGroup as ActGroup,
        CustomMapping as CustomMapping,
        PatchTarget as PatchTarget,
        PatchTargetV2 as PatchTargetV2,
        PatchTensorContract as PatchTensorContract,
    )
    from blobkit.compat.kernels import (
        CompiledKernel as CompiledKernel,
        KernelSpec as KernelSpec,
        compile_kernel as compile_kernel,
        configure as configure,
    )
    from blobkit.compat.prepared import BuildPlan as BuildPlan, PreparedGraph as PreparedGraph
    from blobkit.compat.prepared_files import load_prepared as load_prepared
    from blobkit.compat.records import (
        IrCompileResult as IrCompileResult,
        NpuProvenance as NpuProvenance,
        PatchReport as PatchReport,
    )
    from blobkit.graph import (
        DType as DType,
        Graph as Graph,
        Node as Node,
        SerializedIR as SerializedIR,
        Shape as Shape,
        Tensor as Tensor,
        TensorSpec as TensorSpec,
        constant as constant,
        custom as custom,
        input as input,
        op as op,
        serialize_ir as serialize_ir,
    )
    from blobkit.graph.models import read_model as read_model
    from blobkit.graph.selection import list_nodes as list_nodes
    from blobkit.loading import load as load, load_native as load_native, load_native_file as load_native_file
    from blobkit.models import compile_model as compile_model, replace_nodes as replace_nodes
    from blobkit.program import (
        Program as Program,
        SharedArray as SharedArray,
        TensorContract as TensorContract,
    )
    from blobkit.program_set import ProgramSet as ProgramSet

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
