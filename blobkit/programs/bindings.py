"""Binding a custom node to groups by hand, and the checks on that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from blobkit._base.errors import InputError
from blobkit.compiling.requests import Request
from blobkit.graph import Tensor
from blobkit.programs.coverage import ActGroupCoverage
from blobkit.programs.evidence import CarrierMappingEvidence
from blobkit.programs.groups import ActGroup, output_of


class Review(NamedTuple):
    """What stands behind a binding. The functions are called only if their result is asked for."""

    baseline_graph_blob_sha256: str
    evidence: Callable[[], CarrierMappingEvidence]
    coverage: Callable[[], ActGroupCoverage]


@dataclass(frozen=True)
class ReviewedBinding:
    """What `probe_binding` gives: a node's groups, and how they were found."""

    output: Tensor
    group_indices: tuple[int, ...]
    coverage_kind: str | None
    reason: str
    _review: Review | None = field(default=None, repr=False, compare=False)

    @property
    def baseline_graph_blob_sha256(self) -> str | None:
        return self._review.baseline_graph_blob_sha256 if self._review else None

    @cached_property
    def evidence(self) -> CarrierMappingEvidence:
        return self._review.evidence() if self._review else CarrierMappingEvidence(self.output, ())

    @cached_property
    def coverage(self) -> ActGroupCoverage | None:
        return self._review.coverage() if self._review else None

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
    indices: list[int] = []
    for one in listed:
        found = _indices_in(one, groups)
        if not found:
            raise InputError(f"{request} is bound to {one}, which is not a group here", "See `explain()`.")
        indices += found
    return tuple(indices)


def _indices_in(bound: ActGroup | int, groups: Sequence[ActGroup]) -> list[int]:
    """An ActGroup of a whole operation stands for each of its rounds."""
    if not isinstance(bound, ActGroup):
        return [bound] if type(bound) is int and 0 <= bound < len(groups) else []
    parts = [group for group in groups if set(group.targets) <= set(bound.targets)]
    is_whole = sum(len(group.targets) for group in parts) == len(bound.targets)
    return [group.index for group in parts] if is_whole else []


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
