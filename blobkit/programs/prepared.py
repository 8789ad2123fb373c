"""A graph compiled with its carriers, whose custom nodes still wait for their kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from blobkit._base.errors import CompileError, InputError, UnsupportedError, warn
from blobkit._base.files import StrPath
from blobkit.compiling.carrier import Carrier, Placement
from blobkit.compiling.requests import Request
from blobkit.graph import Graph, SerializedIR, Tensor, serialize_ir
from blobkit.kernels.objects import CompiledKernel, KernelSpec, with_settings
from blobkit.kernels.source import Definitions, kernel_of
from blobkit.patches.toolchains import BuildOptions
from blobkit.programs.bindings import Binding, ReviewedBinding, bound_indices, unfit
from blobkit.programs.groups import ActGroup, CustomMapping, describe_group, output_of
from blobkit.programs.plans import BuildPlan, Step
from blobkit.programs.program import Program
from blobkit.programs.records import IrCompileResult, NpuProvenance

if TYPE_CHECKING:
    from blobkit.compat.contracts import CarrierContract

_Value = TypeVar("_Value")
Kernels = Mapping[Tensor, KernelSpec | CompiledKernel | bytes | StrPath]


@dataclass(frozen=True)
class Defaults:
    """What `prepare` was told about the steps after it."""

    backend: str = "auto"
    build: BuildOptions = BuildOptions()  # noqa: RUF009 (it is frozen)
    build_flags: str = ""


class PreparedGraph:
    """Made by `prepare` or `load_prepared`. Any number of programs can be built from it."""

    def __init__(
        self,
        graph: Graph,
        requests: Sequence[Request],
        carrier: Carrier,
        ir: SerializedIR | None,
        defaults: Defaults,
        status: str = "automatic",
    ) -> None:
        self.graph, self.compiler = graph, carrier.compiler
        self._requests, self._carrier, self._ir, self._defaults, self._status = (
            requests,
            carrier,
            ir,
            defaults,
            status,
        )
        raw = [request.custom.patch_targets is not None for request in requests]
        if any(raw) and not all(raw):
            raise InputError("only some custom nodes have _patch_targets", "Give them to all, or to none.")

    @cached_property
    def serialized_ir(self) -> SerializedIR | None:
        """What Intel's compiler was given. For the builtin one, the graph's IR if it has one."""
        try:
            return (
                replace(self._ir, custom_nodes=self.graph.custom_nodes)
                if self._ir
                else serialize_ir(self.graph)
            )
        except InputError:
            return None

    @property
    def ir_provenance(self) -> IrCompileResult:
        return IrCompileResult(**vars(self._provenance), graph_blob=bytes(self._carrier.blob.raw))

    @property
    def _provenance(self) -> NpuProvenance:
        return NpuProvenance.from_json(self._carrier.provenance)

    @cached_property
    def groups(self) -> tuple[ActGroup, ...]:
        """In schedule order. Those of custom nodes are exact; the rest are inferred."""
        blob, placements = self._carrier.blob, [p for p in self._carrier.placements if p.invocations]
        taken = {index for placement in placements for index in placement.invocations}
        if any(task.code and task.index not in taken for task in blob.schedule.invocations):
            rest = (
                tuple(t.index for t in g.invocations if t.index not in taken and t.outputs)
                for g in blob.groups
            )
            placements += [Placement(invocations) for invocations in rest if invocations]
        tasks = blob.schedule.invocations
        return tuple(
            describe_group(
                number, [(tasks[at], *placement.operands(tasks[at])) for at in placement.invocations]
            )
            for number, placement in enumerate(sorted(placements, key=lambda one: one.invocations))
        )

    @property
    def mappings(self) -> tuple[CustomMapping, ...]:
        mappings = []
        for request, placement in zip(self._requests, self._carrier.placements, strict=True):
            status = self._status if placement.invocations else "explicit-required"
            if request.custom.patch_targets is not None:
                placement, status = self._from_targets(request, placement), "raw-explicit"
            indices = self._indices_of(placement)
            mappings.append(
                CustomMapping(request.node.outputs[0], request.name, indices, placement.reason, status)
            )
        return tuple(mappings)

    def _indices_of(self, placement: Placement) -> tuple[int, ...]:
        return tuple(g.index for g in self.groups if set(g.invocation_indices) & set(placement.invocations))

    def explain(self) -> str:
        lines = [f"{self.graph!r}, from the {self.compiler} compiler", *map(str, self.groups)]
        lines += [f"{m.name}: {m.status}, groups {list(m.group_indices)} ({m.reason})" for m in self.mappings]
        return "\n".join(lines)

    def find_groups(
        self,
        *,
        input_count: int | None = None,
        dtype: str | None = None,
        input_dtypes: Sequence[str] | None = None,
        output_dtype: str | None = None,
        element_count: int | None = None,
        scalar_input_indices: Sequence[int] | None = None,
        input_1_scalar: bool | None = None,
    ) -> tuple[ActGroup, ...]:
        """The groups that pass every filter that is given."""
        filters = {
            "input_count": input_count,
            "dtype": dtype,
            "input_dtypes": None if input_dtypes is None else tuple(input_dtypes),
            "output_dtype": output_dtype,
            "element_count": element_count,
            "scalar_input_indices": None if scalar_input_indices is None else tuple(scalar_input_indices),
            "input_1_scalar": input_1_scalar,
        }
        given = {key: value for key, value in filters.items() if value is not None}
        return tuple(g for g in self.groups if all(getattr(g, key) == value for key, value in given.items()))

    def find_group(self, **filters: Any) -> ActGroup:
        """The one group that `find_groups` finds."""
        found = self.find_groups(**filters)
        if len(found) != 1:
            raise InputError(f"{len(found)} groups match {filters}", "\n".join(map(str, self.groups)))
        return found[0]

    def probe_binding(
        self, output: Tensor, carriers: object = (), *, coverage_kind: str | None = None
    ) -> ReviewedBinding:
        """A node's groups. The mapping is exact, so nothing is compiled and `carriers` has no effect."""
        (request,) = self._by_request({output: None}, "probe_binding")
        placement = self._carrier.placements[self._requests.index(request)]
        if not placement.invocations:
            raise _unmapped(request, placement)
        return ReviewedBinding(output, self._indices_of(placement), coverage_kind, placement.reason)

    def require(self, contract: CarrierContract) -> PreparedGraph:
        contract.validate(self)
        return self

    def plan(
        self,
        *,
        bindings: Mapping[Tensor, Binding] | None = None,
        kernels: Kernels | None = None,
        linker_script: bytes | StrPath | None = None,
        definitions: Definitions = (),
        include_dirs: Sequence[StrPath] = (),
    ) -> BuildPlan:
        """Settle each custom node's groups and kernel. No C is compiled yet."""
        bound, given = (
            self._by_request(bindings or {}, "bindings"),
            self._by_request(kernels or {}, "kernels"),
        )
        steps, owners = [], dict[int, Request]()
        for request, placement in zip(self._requests, self._carrier.placements, strict=True):
            if request in bound:
                placement = self._from_binding(request, placement, bound[request])
            elif request.custom.patch_targets is not None:
                placement = self._from_targets(request, placement)
            if not placement.invocations:
                raise _unmapped(request, placement)
            for index in placement.invocations:
                if index in owners:
                    raise InputError(
                        f"invocation {index} is bound twice, once to {request}", "See `explain()`."
                    )
                owners[index] = request
            kernel = kernel_of(given[request]) if request in given else request.kernel
            if kernel is None:
                raise InputError(
                    f"{request} has no kernel", "Give it source=, or pass kernels={output: ...}."
                )
            original = given.get(request, request.custom.kernel)
            steps.append(
                Step(
                    request,
                    placement,
                    with_settings(kernel, definitions, linker_script, include_dirs),
                    original,
                )
            )
        reviewed = tuple(
            one if isinstance(one := bound.get(r), ReviewedBinding) else None for r in self._requests
        )
        return BuildPlan(self, tuple(steps), reviewed)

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

    def export(self, path: StrPath, *, plan: BuildPlan | None = None) -> None:
        """Write a bundle that `load_prepared` opens with no graph compiler. It holds no kernel source."""
        from blobkit.programs.prepared_files import export_prepared

        if plan is not None and plan.prepared is not self:
            raise InputError("the plan belongs to another prepared graph", "Make it with this one's `plan`.")
        placements = (
            self._carrier.placements if plan is None else tuple(step.placement for step in plan._steps)
        )
        export_prepared(
            path, self.graph, self._requests, replace(self._carrier, placements=placements), self._defaults
        )

    def _by_request(self, by_tensor: Mapping[Tensor, _Value], what: str) -> dict[Request, _Value]:
        requests = {tensor: request for request in self._requests for tensor in request.node.outputs}
        for tensor in by_tensor:
            if tensor not in requests:
                raise InputError(
                    f"{what}: {tensor!r} is not the output of a custom node here", "Check the key."
                )
        return {requests[tensor]: value for tensor, value in by_tensor.items()}

    def _from_binding(self, request: Request, own: Placement, binding: Binding) -> Placement:
        groups = [self.groups[index] for index in bound_indices(request, binding, self.groups)]
        invocations = tuple(index for group in groups for index in group.invocation_indices)
        if sorted(invocations) != sorted(own.invocations) and (reason := unfit(request, groups)):
            raise InputError(f"{request}: {reason}", "See `explain()`.")
        return _overriding(request, own, invocations)

    def _from_targets(self, request: Request, own: Placement) -> Placement:
        known = {target.invocation_index: target for group in self.groups for target in group.targets}
        for target in request.custom.patch_targets or ():
            found = known.get(getattr(target, "invocation_index", -1))
            if found is None or _essentials(found) != _essentials(target):
                raise InputError(
                    f"{request}: {target} is not in the blob, which has {found}", "Leave _patch_targets out."
                )
        return _overriding(
            request, own, tuple(t.invocation_index for t in request.custom.patch_targets or ())
        )


def _essentials(target: Any) -> tuple[int, ...]:
    output = output_of(target)
    return target.range_index, target.input_count, output.element_count, output.span_bytes


def _overriding(request: Request, own: Placement, invocations: tuple[int, ...]) -> Placement:
    if sorted(invocations) == sorted(own.invocations):
        return own
    if request.extension or own.blocks:
        raise UnsupportedError(
            f"{request} cannot be bound by hand", "Leave its binding out: it is found by name."
        )
    if own.invocations and set(invocations) != set(own.invocations):
        warn([f"{request} is bound to invocations {invocations}, but its own are {own.invocations}"])
    return Placement(invocations, reason="bound by hand")


def _unmapped(request: Request, placement: Placement) -> CompileError:
    return CompileError(
        f"{request} has no invocations of its own: {placement.reason}",
        "Try another carrier or shape, or leave `carrier` out. `prepare(graph).explain()` lists the groups.",
    )
