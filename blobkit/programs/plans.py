"""Giving the custom nodes of a prepared graph their kernels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from blobkit._base.clang import CSource
from blobkit._base.errors import in_stage, warn
from blobkit._base.files import StrPath
from blobkit._base.jobs import job
from blobkit.blob import Blob
from blobkit.compiling.carrier import Placement, install
from blobkit.compiling.requests import Request
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.kernels.building import movitools_folder, target_in
from blobkit.kernels.objects import CompiledKernel, KernelSpec
from blobkit.kernels.source import KernelSource
from blobkit.patches.splice import check_fit
from blobkit.patches.toolchains import Target
from blobkit.programs.bindings import ReviewedBinding
from blobkit.programs.carried import CarriedGraph
from blobkit.programs.program import Origin, Program, contracts_of
from blobkit.programs.records import write_patch_report

_Prepared = TypeVar("_Prepared", bound=CarriedGraph, covariant=True)


@dataclass(frozen=True)
class Step:
    request: Request
    placement: Placement
    kernel: KernelSource
    given: object  # the kernel as the user gave it


@dataclass(frozen=True)
class BuildPlan(Generic[_Prepared]):
    """Each custom node's groups and kernel, in graph order."""

    prepared: _Prepared
    _steps: tuple[Step, ...]
    reviewed_bindings: tuple[ReviewedBinding | None, ...]

    @property
    def group_indices(self) -> tuple[tuple[int, ...], ...]:
        return tuple(self.prepared._indices_of(step.placement) for step in self._steps)

    @property
    def kernels(self) -> tuple[KernelSpec | CompiledKernel, ...]:
        return tuple(map(_as_object, self._steps))

    def explain(self) -> str:
        rows = zip(self._steps, self.group_indices, self.kernels, strict=True)
        return "\n".join(
            f"{step.request.name}: groups {list(groups)} run {kernel!r}" for step, groups, kernel in rows
        )

    @job
    def build(
        self,
        *,
        toolchain: str | None = None,
        optimization: str | None = None,
        fast_math: bool | None = None,
        backend: str | None = None,
        allow_unwritten: bool | None = None,
        movi_dll_dir: StrPath | None = None,
        movi_worker: object = None,
    ) -> Program:
        """Compile the kernels, equal ones once, and install them."""
        prepared = self.prepared
        blob = prepared._carrier.blob
        chosen: dict[str, Any] = {
            "toolchain": toolchain,
            "optimization": optimization,
            "fast_math": fast_math,
            "movi_dll_dir": movitools_folder(movi_dll_dir, toolchain or "auto"),
        }
        options = replace(prepared._defaults.build, **{k: v for k, v in chosen.items() if v is not None})
        built: dict[tuple[KernelSource, Target], Kernel] = {}
        work = []
        for step in self._steps:
            tasks = step.placement.tasks_in(blob)
            target = target_in(blob, step.request.extension, tasks)
            if (step.kernel, target) not in built:
                with in_stage("shavecc"):
                    built[step.kernel, target] = step.kernel.build(target, options)
                warn([f"{step.request}: {one}" for one in check_fit(blob, built[step.kernel, target], tasks)])
            work.append((step.request, step.placement, built[step.kernel, target]))
        origin = Origin(
            prepared.compiler,
            prepared.graph,
            prepared._provenance,
            lambda: prepared.serialized_ir,
            lambda: prepared.ir_provenance,
            lambda: self._reports(work),
            prepared._defaults.openvino,
        )
        patched = Blob([install(blob, work) if work else blob.raw], f"the blob of {prepared.graph.name}")
        backend = backend or prepared._defaults.backend
        return Program(patched, *contracts_of(prepared.graph), origin, backend, allow_unwritten)

    def _reports(self, work: Sequence[tuple[Request, Placement, Kernel]]) -> Iterator[bytes]:
        before = carrier = self.prepared._carrier.blob
        targets = {
            target.invocation_index: target for group in self.prepared.groups for target in group.targets
        }
        for count, (request, placement, kernel) in enumerate(work, start=1):
            after = BlobFile(install(carrier, work[:count]))
            yield write_patch_report(
                before, after, request.name, kernel, [targets[i] for i in placement.invocations]
            )
            before = after


def _as_object(step: Step) -> KernelSpec | CompiledKernel:
    code = step.kernel.code
    if isinstance(step.given, KernelSpec | CompiledKernel):
        return step.given
    if isinstance(code, CSource):
        return KernelSpec(
            code.text.encode(), definitions=code.definitions, linker_script=step.kernel.linker_script
        )
    return CompiledKernel(write_kernel_elf(code))
