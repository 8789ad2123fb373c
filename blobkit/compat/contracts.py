"""Assertions on how a graph was cut up and on a program's ports, for kernels that depend on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from blobkit._base.errors import InputError
from blobkit._base.keywords import also_named
from blobkit.formats.chips import NPU3720
from blobkit.graph import TensorSpec
from blobkit.programs.carried import CarriedGraph
from blobkit.programs.groups import ActGroup
from blobkit.programs.program import Program

_ADVICE = "Check that the kernel still suits the graph as compiled here, then update the contract."


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _first_difference(checks: Sequence[tuple[str, object, object]]) -> str | None:
    """Each check is a name, what is wanted (None for anything) and what there is."""
    differing = (check for check in checks if check[1] is not None and check[1] != check[2])
    return next((f"{name} is {found}, not {wanted}" for name, wanted, found in differing), None)


@dataclass(frozen=True)
class _Contract:
    def __post_init__(self) -> None:
        vars(self).update({one.name: _frozen(getattr(self, one.name)) for one in fields(self)})

    def mismatch(self, subject: Any) -> str | None:
        raise NotImplementedError

    @also_named(subject="prepared")
    @also_named(subject="program")
    def validate(self, subject: Any) -> None:
        if problem := self.mismatch(subject):
            raise InputError(f"the {type(self).__name__} does not hold: {problem}", _ADVICE)

    def to_json(self) -> dict[str, Any]:
        return dict(_plain(asdict(self)))


@dataclass(frozen=True)
class ActGroupContract(_Contract):
    """The element counts are those of each invocation."""

    input_dtypes: tuple[str, ...]
    output_dtype: str
    input_element_counts: tuple[int, ...]
    output_element_count: int
    target_count: int
    invocation_indices: tuple[int, ...] | None = None
    range_indices: tuple[int, ...] | None = None

    @also_named(subject="group")
    def mismatch(self, subject: ActGroup) -> str | None:
        return _first_difference(
            [
                ("input_dtypes", self.input_dtypes, subject.input_dtypes),
                ("output_dtype", self.output_dtype, subject.output_dtype),
                (
                    "input_element_counts",
                    self.input_element_counts,
                    subject.per_invocation_input_element_counts,
                ),
                (
                    "output_element_count",
                    self.output_element_count,
                    subject.per_invocation_output_element_count,
                ),
                ("target_count", self.target_count, len(subject.targets)),
                ("invocation_indices", self.invocation_indices, subject.invocation_indices),
                ("range_indices", self.range_indices, subject.range_indices),
            ]
        )


@dataclass(frozen=True)
class CarrierContract(_Contract):
    groups: tuple[ActGroupContract, ...]
    mapping_indices: tuple[tuple[int, ...], ...] | None = None

    def mismatch(self, subject: CarriedGraph) -> str | None:
        """It may describe whole operations, or each round of them."""
        problem = self._mismatch(subject)
        return problem if problem and self._mismatch(subject._regrouped()) else None

    def _mismatch(self, subject: CarriedGraph) -> str | None:
        if problem := _first_difference([("the number of groups", len(self.groups), len(subject.groups))]):
            return problem
        for contract, group in zip(self.groups, subject.groups, strict=True):
            if problem := contract.mismatch(group):
                return f"in group {group.index}, {problem}"
        mapped = tuple(mapping.group_indices for mapping in subject.mappings)
        return _first_difference([("mapping_indices", self.mapping_indices, mapped)])


@dataclass(frozen=True)
class ProgramContract(_Contract):
    """Ports are (name, shape, dtype). The compiler's version is checked only if it is given."""

    inputs: tuple[tuple[str, tuple[int, ...], str], ...]
    outputs: tuple[tuple[str, tuple[int, ...], str], ...]
    patch_count: int
    compiler: str | None = None
    npu: str | None = NPU3720.name
    targets_per_patch: tuple[int, ...] | int | None = None

    def mismatch(self, subject: Program) -> str | None:
        def wanted(ports: Sequence[tuple[str, tuple[int, ...], str]]) -> list[str]:
            return [f"{name}: {TensorSpec(shape, dtype)}" for name, shape, dtype in ports]

        reports = subject.patch_evidence
        targets = self.targets_per_patch
        return _first_difference(
            [
                ("inputs", wanted(self.inputs), [f"{c.name}: {c.spec}" for c in subject.input_contracts]),
                ("outputs", wanted(self.outputs), [f"{c.name}: {c.spec}" for c in subject.output_contracts]),
                ("patch_count", self.patch_count, len(reports)),
                ("compiler", self.compiler, subject.blob._parsed.versions.compiler),
                ("npu", self.npu, subject.blob.chip),
                (
                    "targets_per_patch",
                    (targets,) * len(reports) if isinstance(targets, int) else targets,
                    tuple(len(report.targets) for report in reports),
                ),
            ]
        )
