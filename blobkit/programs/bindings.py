"""Binding a custom node to groups by hand, and the checks on that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blobkit._base.errors import InputError
from blobkit.compiling.requests import Request
from blobkit.graph import Tensor
from blobkit.programs.groups import ActGroup, output_of


@dataclass(frozen=True)
class ReviewedBinding:
    """What `probe_binding` gives: a node's groups, and how they were found."""

    output: Tensor
    group_indices: tuple[int, ...]
    coverage_kind: str | None
    reason: str

    @property
    def group_index(self) -> int:
        return self.group_indices[0]

    def explain(self) -> str:
        return (
            f"{self.output!r} is computed by group {', '.join(map(str, self.group_indices))}: {self.reason}"
        )


Binding = ActGroup | int | ReviewedBinding | Sequence[ActGroup | int]


def bound_indices(request: Request, binding: Binding, groups: Sequence[ActGroup]) -> tuple[int, ...]:
    if isinstance(binding, ReviewedBinding):
        if binding.output not in request.node.outputs:
            raise InputError(f"{request} was given the binding of another node", "Probe it on its own.")
        return binding.group_indices
    listed = [binding] if isinstance(binding, ActGroup | int) else list(binding)
    for one in listed:
        known = one in groups if isinstance(one, ActGroup) else type(one) is int and 0 <= one < len(groups)
        if not known:
            raise InputError(f"{request} is bound to {one}, which is not a group here", "See `explain()`.")
    return tuple(one.index if isinstance(one, ActGroup) else one for one in listed)


def unfit(request: Request, groups: Sequence[ActGroup]) -> str | None:
    """Why these groups cannot compute the node, if they cannot."""
    node = request.node
    wanted = tuple(tensor.dtype for tensor in node.inputs), node.output_specs[0].dtype
    for group in groups:
        if (group.input_dtypes, group.output_dtype) != wanted:
            return f"it needs ({', '.join(wanted[0])}) -> {wanted[1]}, and is bound to {group}"
    covered = sum(output_of(target).element_count for group in groups for target in group.targets)
    needed = node.output_specs[0].element_count
    return f"its groups cover {covered:,} of its {needed:,} elements" if covered < needed else None
