"""A graph compiled with its carriers: its groups, and which of them each custom node has."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from blobkit._base.errors import CompileError, InputError, UnsupportedError, warn
from blobkit.compiling.carrier import Carrier, Placement
from blobkit.compiling.requests import Request
from blobkit.formats.chips import NPU3720
from blobkit.graph import Graph, SerializedIR, Tensor, serialize_ir
from blobkit.intel.flags import parse_build_flags
from blobkit.patches.toolchains import BuildOptions
from blobkit.programs.bindings import Binding, bound_indices, unfit
from blobkit.programs.groups import ActGroup, CustomMapping, describe_group, in_rounds, output_of
from blobkit.programs.records import IrCompileResult, NpuProvenance

_BARE_SETTINGS = re.compile(r"""(?:\s*\w+=(?:"[^"]*"|'[^']*'|[^\s"']*)(?=\s|$))+""")
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Defaults:
    """What `prepare` was told about the steps after it."""

    backend: str = "auto"
    build: BuildOptions = BuildOptions()  # noqa: RUF009 (it is frozen)
    build_flags: str = ""
    openvino: str | None = None  # the release of the offline compiler, if that compiled it


def config_of(build_flags: str, *, warns: bool = False) -> dict[str, str]:
    """Intel's compiler reads no setting that stands before `--config`."""
    ignored = _BARE_SETTINGS.match(build_flags)
    if ignored and warns:
        warn([f"the build flags {ignored[0].strip()} change nothing: write --config before them"])
    return parse_build_flags(build_flags[ignored.end() if ignored else 0 :])


class CarriedGraph:
    """What there is to know about a prepared graph. PreparedGraph adds what can be made from it."""

    def __init__(
        self,
        graph: Graph,
        requests: Sequence[Request],
        carrier: Carrier,
        ir: SerializedIR | None,
        defaults: Defaults,
        status: str = "automatic",
    ) -> None:
        self.graph = graph
        self.compiler = carrier.compiler
        self._requests = requests
        self._carrier = carrier
        self._ir = ir
        self._defaults = defaults
        self._status = status
        # npunlock makes a group of each round of an operation, and its programs assert those groups.
        kernels = [request.kernel for request in requests if request.kernel]
        is_as_npunlocks = carrier.compiler != "builtin" and carrier.blob.chip == NPU3720.name
        self._in_rounds = is_as_npunlocks and bool(kernels) and all(one.is_for_npunlock for one in kernels)
        raw = [request.custom.patch_targets is not None for request in requests]
        if any(raw) and not all(raw):
            raise InputError("only some custom nodes have _patch_targets", "Give them to all, or to none.")

    @cached_property
    def serialized_ir(self) -> SerializedIR | None:
        """What Intel's compiler was given. For the builtin one, the graph's IR if it has one."""
        if self._ir:
            return replace(self._ir, custom_nodes=self.graph.custom_nodes)
        try:
            return serialize_ir(self.graph)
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
        blob = self._carrier.blob
        placements = [placement for placement in self._carrier.placements if placement.invocations]
        taken = {index for placement in placements for index in placement.invocations}
        if any(task.code and task.index not in taken for task in blob.schedule.invocations):
            rest = (
                tuple(t.index for t in g.invocations if t.index not in taken and t.outputs)
                for g in blob.groups
            )
            placements += [Placement(invocations) for invocations in rest if invocations]
        if self._in_rounds:
            placements = [
                replace(placement, invocations=invocations)
                for placement in placements
                for invocations in in_rounds(blob, placement.invocations)
            ]
        tasks = blob.schedule.invocations
        return tuple(
            describe_group(
                number, [(tasks[at], *placement.operands(tasks[at])) for at in placement.invocations]
            )
            for number, placement in enumerate(sorted(placements, key=lambda one: one.invocations))
        )

    def _regrouped(self) -> CarriedGraph:
        """The same, with a group for each round if this has one for each operation, and the reverse."""
        other = CarriedGraph(
            self.graph, self._requests, self._carrier, self._ir, self._defaults, self._status
        )
        other._in_rounds = not self._in_rounds
        return other

    @property
    def mappings(self) -> tuple[CustomMapping, ...]:
        mappings = []
        for request, placement in zip(self._requests, self._carrier.placements, strict=True):
            status = self._status if placement.invocations else "explicit-required"
            if request.custom.patch_targets is not None:
                placement = self._from_targets(request, placement)
                status = "raw-explicit"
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
        """The one group that `find_groups` finds, or else the one operation."""
        found = self.find_groups(**filters)
        if len(found) != 1 and self._in_rounds:
            operations = self._regrouped().find_groups(**filters)
            found = operations if len(operations) == 1 else found
        if len(found) != 1:
            raise InputError(f"{len(found)} groups match {filters}", "\n".join(map(str, self.groups)))
        return found[0]

    def _placement_of(self, request: Request, binding: Binding | None) -> Placement:
        """Where the node's kernel goes: as the user bound it, or else as it was found."""
        placement = self._carrier.placements[self._requests.index(request)]
        if binding is not None:
            placement = self._from_binding(request, placement, binding)
        elif request.custom.patch_targets is not None:
            placement = self._from_targets(request, placement)
        if not placement.invocations:
            raise _unmapped(request, placement)
        return placement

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
        if (own_groups := self._indices_of(own)) and [group.index for group in groups] == [own_groups[0]]:
            return own  # the first round stands for the whole operation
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
