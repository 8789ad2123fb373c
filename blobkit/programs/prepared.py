"""A graph compiled with its carriers, whose custom nodes still wait for their kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from blobkit._base.errors import InputError
from blobkit._base.files import StrPath
from blobkit._base.jobs import job
from blobkit._base.keywords import also_named
from blobkit.compiling.requests import requests_of
from blobkit.graph import Graph, Tensor
from blobkit.kernels.objects import CompiledKernel, KernelSpec
from blobkit.kernels.reading import Definitions
from blobkit.kernels.source import kernel_of
from blobkit.programs.bindings import Binding, ReviewedBinding
from blobkit.programs.carried import CarriedGraph, Defaults
from blobkit.programs.plans import BuildPlan, Step
from blobkit.programs.prepared_files import read_prepared, write_prepared
from blobkit.programs.probing import ProbedGraph
from blobkit.programs.program import Contract, Program

Kernels = Mapping[Tensor, KernelSpec | CompiledKernel | bytes | StrPath]


class PreparedGraph(ProbedGraph):
    """Made by `prepare` or `load_prepared`. Any number of programs can be built from it."""

    def require(self, contract: Contract[CarriedGraph]) -> PreparedGraph:
        contract.validate(self)
        return self

    @job
    def plan(
        self,
        *,
        bindings: Mapping[Tensor, Binding] | None = None,
        kernels: Kernels | None = None,
        linker_script: bytes | StrPath | None = None,
        definitions: Definitions = (),
        include_dirs: Sequence[StrPath] = (),
    ) -> BuildPlan[PreparedGraph]:
        """Settle each custom node's groups and kernel. No C is compiled yet."""
        bound = self._by_request(bindings or {}, "bindings")
        given = self._by_request(kernels or {}, "kernels")
        steps = []
        taken: set[int] = set()
        for request in self._requests:
            placement = self._placement_of(request, bound.get(request))
            for index in placement.invocations:
                if index in taken:
                    raise InputError(
                        f"invocation {index} is bound twice, once to {request}", "See `explain()`."
                    )
                taken.add(index)
            kernel = kernel_of(given[request]) if request in given else request.kernel
            if kernel is None:
                raise InputError(
                    f"{request} has no kernel", "Give it source=, or pass kernels={output: ...}."
                )
            kernel = kernel.with_settings(definitions, linker_script, include_dirs)
            steps.append(Step(request, placement, kernel, given.get(request, request.custom.kernel)))
        in_order = (bound.get(request) for request in self._requests)
        reviewed = tuple(one if isinstance(one, ReviewedBinding) else None for one in in_order)
        return BuildPlan(self, tuple(steps), reviewed)

    @job
    def build(
        self,
        *,
        bindings: Mapping[Tensor, Binding] | None = None,
        kernels: Kernels | None = None,
        linker_script: bytes | StrPath | None = None,
        definitions: Definitions = (),
        include_dirs: Sequence[StrPath] = (),
        **build_options: Any,
    ) -> Program:
        """`plan`, then the plan's `build`, which takes the remaining keywords."""
        return self.plan(
            bindings=bindings,
            kernels=kernels,
            linker_script=linker_script,
            definitions=definitions,
            include_dirs=include_dirs,
        ).build(**build_options)

    @also_named(path="destination")
    @job
    def export(self, path: StrPath, *, plan: BuildPlan[PreparedGraph] | None = None) -> None:
        """Write a bundle that `load_prepared` opens with no graph compiler. It holds no kernel source."""
        if plan is not None and plan.prepared is not self:
            raise InputError("the plan belongs to another prepared graph", "Make it with this one's `plan`.")
        carrier = self._carrier
        if plan is not None:
            carrier = replace(carrier, placements=tuple(step.placement for step in plan._steps))
        write_prepared(path, self.graph, self._requests, carrier, self._defaults.build_flags)


@also_named(path="source")
def load_prepared(
    path: StrPath,
    *,
    graph: Graph,
    backend: str = "auto",
    timeout_ms: float | None = None,
    native_dir: object = None,
    libraries: object = None,
    ir_worker: object = None,
) -> PreparedGraph:
    """What `PreparedGraph.export` wrote, for the same graph. Its kernels may differ.

    The last four keywords are npunlock's, and have no effect.
    """
    requests = requests_of(graph)
    carrier, build_flags = read_prepared(path, graph, requests)
    return PreparedGraph(graph, requests, carrier, None, Defaults(backend, build_flags=build_flags), "saved")
