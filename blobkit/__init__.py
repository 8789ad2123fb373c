"""Inspect Intel NPU blobs, run your own C kernels inside them, and check the results.

The public interface is what this module exports, and `blobkit.probes`. Other submodules may change.
"""

from __future__ import annotations

import os as _os
from importlib import import_module as _import_module

from blobkit._base import VERSION as _VERSION

__version__ = _VERSION

# In a checkout the other layers are this folder's siblings; installed, they are inside it.
_here = _os.path.dirname(__file__)  # noqa: PTH120 (pathlib is slow to import)
if not _os.path.isdir(f"{_here}/formats"):  # noqa: PTH112
    __path__.append(_os.path.dirname(_here))  # noqa: PTH120

TYPE_CHECKING = False  # `typing` would take most of the time of this import
if TYPE_CHECKING:  # for editors and type checkers; a test keeps it equal to _EXPORTS
    import typing as _typing

    from blobkit._base.clang import CSource as CSource
    from blobkit._base.errors import BlobkitError as BlobkitError
    from blobkit._base.errors import BlobkitWarning as BlobkitWarning
    from blobkit._base.errors import CompileError as CompileError
    from blobkit._base.errors import DamagedError as DamagedError
    from blobkit._base.errors import InputError as InputError
    from blobkit._base.errors import KernelFault as KernelFault
    from blobkit._base.errors import MissingToolError as MissingToolError
    from blobkit._base.errors import NativeError as NativeError
    from blobkit._base.errors import ToolError as ToolError
    from blobkit._base.errors import UnknownFormatError as UnknownFormatError
    from blobkit._base.errors import UnsupportedError as UnsupportedError
    from blobkit.blob import Blob as Blob
    from blobkit.blob import open as open
    from blobkit.compat.cache import ArtifactIdentity as ArtifactIdentity
    from blobkit.compat.cache import ProgramCache as ProgramCache
    from blobkit.compat.cache import movitools_manifest as movitools_manifest
    from blobkit.compat.contracts import ActGroupContract as ActGroupContract
    from blobkit.compat.contracts import CarrierContract as CarrierContract
    from blobkit.compat.contracts import ProgramContract as ProgramContract
    from blobkit.compat.foreign_ir import PreparedIr as PreparedIr
    from blobkit.compat.foreign_ir import ReviewedPatchBinding as ReviewedPatchBinding
    from blobkit.compat.foreign_ir import prepare_ir as prepare_ir
    from blobkit.compat.libraries import InferenceInput as InferenceInput
    from blobkit.compat.libraries import InferenceOutput as InferenceOutput
    from blobkit.compat.libraries import InferenceResult as InferenceResult
    from blobkit.compat.libraries import NativeLibraries as NativeLibraries
    from blobkit.compat.libraries import compare_native_graphs as compare_native_graphs
    from blobkit.compat.native import load_native as load_native
    from blobkit.compat.native import load_native_file as load_native_file
    from blobkit.compat.settings import configure as configure
    from blobkit.debugging.report import DebugReport as DebugReport
    from blobkit.debugging.report import LayerError as LayerError
    from blobkit.debugging.report import NextStep as NextStep
    from blobkit.debugging.report import Reproducer as Reproducer
    from blobkit.debugging.report import WrongLayer as WrongLayer
    from blobkit.debugging.session import debug_model as debug_model
    from blobkit.device.info import DeviceInfo as DeviceInfo
    from blobkit.device.origin import DeviceRecord as DeviceRecord
    from blobkit.faults.finding import KnownFault as KnownFault
    from blobkit.formats.container.metadata import Port as Port
    from blobkit.generating.records import GeneratedKernel as GeneratedKernel
    from blobkit.graph import CustomOp as CustomOp
    from blobkit.graph import DType as DType
    from blobkit.graph import Graph as Graph
    from blobkit.graph import ModelNode as ModelNode
    from blobkit.graph import Node as Node
    from blobkit.graph import SerializedIR as SerializedIR
    from blobkit.graph import Shape as Shape
    from blobkit.graph import Tensor as Tensor
    from blobkit.graph import TensorSpec as TensorSpec
    from blobkit.graph import constant as constant
    from blobkit.graph import custom as custom
    from blobkit.graph import input as input
    from blobkit.graph import op as op
    from blobkit.graph import serialize_ir as serialize_ir
    from blobkit.graph.models import read_model as read_model
    from blobkit.graph.selection import NodeInfo as NodeInfo
    from blobkit.graph.selection import list_nodes as list_nodes
    from blobkit.graph.unhandled import Unhandled as Unhandled
    from blobkit.graph.unhandled import UnhandledNodes as UnhandledNodes
    from blobkit.inspection.differences import Difference as Difference
    from blobkit.intel.offline import compile_ir as compile_ir
    from blobkit.kernels.listing import KernelInfo as KernelInfo
    from blobkit.kernels.listing import KernelOperand as KernelOperand
    from blobkit.kernels.listing import list_kernels as list_kernels
    from blobkit.kernels.objects import CompiledKernel as CompiledKernel
    from blobkit.kernels.objects import KernelSpec as KernelSpec
    from blobkit.kernels.objects import compile_kernel as compile_kernel
    from blobkit.kernels.replacing import replace_nodes as replace_nodes
    from blobkit.kernels.stages import emit_stage as emit_stage
    from blobkit.kernels.stages import explain_loops as explain_loops
    from blobkit.kernels.standalone import run_on_host as run_on_host
    from blobkit.kernels.stubs import write_stub as write_stub
    from blobkit.oracle.call import Outcome as Outcome
    from blobkit.oracle.call import PacketCount as PacketCount
    from blobkit.oracle.compare import Comparison as Comparison
    from blobkit.oracle.compare import Mismatch as Mismatch
    from blobkit.oracle.console import Printed as Printed
    from blobkit.oracle.errors import NotModelled as NotModelled
    from blobkit.oracle.host import HostKernel as HostKernel
    from blobkit.oracle.host import build_host_kernel as build_host_kernel
    from blobkit.oracle.timing.estimate import Estimate as Estimate
    from blobkit.patches.cc.report import LoopReport as LoopReport
    from blobkit.patches.splice import Change as Change
    from blobkit.patches.splice import KernelSummary as KernelSummary
    from blobkit.patches.verify import Finding as Finding
    from blobkit.programs.bindings import ReviewedBinding as ReviewedBinding
    from blobkit.programs.building import compile as compile
    from blobkit.programs.building import prepare as prepare
    from blobkit.programs.cached import CachedCompileResult as CachedCompileResult
    from blobkit.programs.cached import CacheStatus as CacheStatus
    from blobkit.programs.cached import compile_cached as compile_cached
    from blobkit.programs.comparison import GraphComparison as GraphComparison
    from blobkit.programs.coverage import ActGroupCompleteness as ActGroupCompleteness
    from blobkit.programs.coverage import ActGroupCoverage as ActGroupCoverage
    from blobkit.programs.deploying import wrap as wrap
    from blobkit.programs.evidence import CarrierMappingEvidence as CarrierMappingEvidence
    from blobkit.programs.evidence import CarrierProbe as CarrierProbe
    from blobkit.programs.evidence import CarrierProbeFailure as CarrierProbeFailure
    from blobkit.programs.evidence import CarrierProbeReport as CarrierProbeReport
    from blobkit.programs.groups import ActGroup as ActGroup
    from blobkit.programs.groups import CustomMapping as CustomMapping
    from blobkit.programs.groups import PatchTarget as PatchTarget
    from blobkit.programs.groups import PatchTargetV2 as PatchTargetV2
    from blobkit.programs.groups import PatchTensorContract as PatchTensorContract
    from blobkit.programs.loading import load as load
    from blobkit.programs.models import compile_model as compile_model
    from blobkit.programs.plans import BuildPlan as BuildPlan
    from blobkit.programs.prepared import PreparedGraph as PreparedGraph
    from blobkit.programs.prepared import load_prepared as load_prepared
    from blobkit.programs.program import Program as Program
    from blobkit.programs.program import SharedArray as SharedArray
    from blobkit.programs.program import TensorContract as TensorContract
    from blobkit.programs.program_set import ProgramSet as ProgramSet
    from blobkit.programs.records import IrCompileResult as IrCompileResult
    from blobkit.programs.records import NpuProvenance as NpuProvenance
    from blobkit.programs.records import PatchReport as PatchReport
    from blobkit.running.checking import CheckResult as CheckResult
    from blobkit.running.profile import Profile as Profile
    from blobkit.running.sessions import RunResult as RunResult
del TYPE_CHECKING

# Each name is imported from its module at first use, since NumPy alone takes longer than all of this.
_EXPORTS = {
    "_base.clang": "CSource",
    "_base.errors": "BlobkitError BlobkitWarning CompileError DamagedError InputError KernelFault "
    "MissingToolError NativeError ToolError UnknownFormatError UnsupportedError",
    "blob": "Blob open",
    "compat.cache": "ArtifactIdentity ProgramCache movitools_manifest",
    "compat.contracts": "ActGroupContract CarrierContract ProgramContract",
    "compat.foreign_ir": "PreparedIr ReviewedPatchBinding prepare_ir",
    "compat.libraries": "InferenceInput InferenceOutput InferenceResult NativeLibraries "
    "compare_native_graphs",
    "compat.native": "load_native load_native_file",
    "compat.settings": "configure",
    "debugging.report": "DebugReport LayerError NextStep Reproducer WrongLayer",
    "debugging.session": "debug_model",
    "device.info": "DeviceInfo",
    "device.origin": "DeviceRecord",
    "formats.container.metadata": "Port",
    "faults.finding": "KnownFault",
    "generating.records": "GeneratedKernel",
    "graph": "CustomOp DType Graph ModelNode Node SerializedIR Shape Tensor TensorSpec constant custom "
    "input op serialize_ir",
    "graph.models": "read_model",
    "graph.selection": "NodeInfo list_nodes",
    "graph.unhandled": "Unhandled UnhandledNodes",
    "inspection.differences": "Difference",
    "intel.offline": "compile_ir",
    "kernels.listing": "KernelInfo KernelOperand list_kernels",
    "kernels.objects": "CompiledKernel KernelSpec compile_kernel",
    "kernels.stages": "emit_stage explain_loops",
    "kernels.replacing": "replace_nodes",
    "kernels.standalone": "run_on_host",
    "kernels.stubs": "write_stub",
    "oracle.call": "Outcome PacketCount",
    "patches.cc.report": "LoopReport",
    "oracle.compare": "Comparison Mismatch",
    "oracle.errors": "NotModelled",
    "oracle.host": "HostKernel build_host_kernel",
    "patches.splice": "Change KernelSummary",
    "patches.verify": "Finding",
    "programs.bindings": "ReviewedBinding",
    "programs.building": "compile prepare",
    "programs.cached": "CachedCompileResult CacheStatus compile_cached",
    "programs.comparison": "GraphComparison",
    "programs.coverage": "ActGroupCompleteness ActGroupCoverage",
    "programs.deploying": "wrap",
    "programs.evidence": "CarrierMappingEvidence CarrierProbe CarrierProbeFailure CarrierProbeReport",
    "programs.groups": "ActGroup CustomMapping PatchTarget PatchTargetV2 PatchTensorContract",
    "programs.loading": "load",
    "programs.models": "compile_model",
    "programs.plans": "BuildPlan",
    "programs.prepared": "PreparedGraph load_prepared",
    "programs.program": "Program SharedArray TensorContract",
    "programs.program_set": "ProgramSet",
    "programs.records": "IrCompileResult NpuProvenance PatchReport",
    "running.checking": "CheckResult",
    "oracle.console": "Printed",
    "oracle.timing.estimate": "Estimate",
    "running.profile": "Profile",
    "running.sessions": "RunResult",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> _typing.Any:
    """An exported name, or, if it is capitalised, the factory of the OpenVINO operation of that name."""
    if name in _HOMES:
        globals()[name] = getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]
    if name[:1].isupper():
        return _import_module(f"{__name__}.compat.operations").factory(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
