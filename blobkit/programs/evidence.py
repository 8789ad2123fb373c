"""What compiling a node with other carriers showed: the group whose code changes is the node's."""

from __future__ import annotations

from dataclasses import dataclass

from blobkit.graph import SerializedIR, Tensor
from blobkit.programs.comparison import GraphComparison
from blobkit.programs.records import IrCompileResult


@dataclass(frozen=True)
class CarrierProbe:
    output: Tensor
    baseline_carrier: str
    candidate_carrier: str
    comparison: GraphComparison
    baseline_ir_sha256: str
    candidate_ir_sha256: str
    baseline_graph_blob_sha256: str
    candidate_graph_blob_sha256: str
    candidate_ir: SerializedIR | None
    candidate_provenance: IrCompileResult

    @property
    def accepted(self) -> bool:
        return self.comparison.accepted

    @property
    def group_index(self) -> int | None:
        return self.comparison.changed_group_indices[0] if self.accepted else None

    def __str__(self) -> str:
        changed = f"changes the code of groups {list(self.comparison.changed_group_indices)}"
        return ", and ".join([f"{self.candidate_carrier} {changed}", *self.comparison.mismatch_names])


@dataclass(frozen=True)
class CarrierMappingEvidence:
    output: Tensor
    probes: tuple[CarrierProbe, ...]

    @property
    def accepted_probes(self) -> tuple[CarrierProbe, ...]:
        return tuple(probe for probe in self.probes if probe.accepted)

    @property
    def status(self) -> str:
        """It is "consistent" once two different carriers point at one group, and none at another."""
        accepted = self.accepted_probes
        if len({probe.group_index for probe in accepted}) > 1:
            return "conflicting"
        return "consistent" if len({probe.candidate_carrier for probe in accepted}) > 1 else "insufficient"

    @property
    def group_index(self) -> int | None:
        return self.accepted_probes[0].group_index if self.status == "consistent" else None

    def explain(self) -> str:
        return "\n  ".join([f"{self.output!r}: the evidence is {self.status}", *map(str, self.probes)])


@dataclass(frozen=True)
class CarrierProbeFailure:
    """A carrier that did not compile."""

    candidate_carrier: str
    error_type: str
    message: str
    stage: str | None = None
    status: int | None = None
    diagnostic: bytes = b""
    stdout_log: bytes = b""
    stderr_log: bytes = b""


@dataclass(frozen=True)
class CarrierProbeReport:
    output: Tensor
    probes: tuple[CarrierProbe, ...]
    failures: tuple[CarrierProbeFailure, ...]

    @property
    def evidence(self) -> CarrierMappingEvidence:
        return CarrierMappingEvidence(self.output, self.probes)

    @property
    def status(self) -> str:
        return self.evidence.status

    @property
    def group_index(self) -> int | None:
        return self.evidence.group_index

    def explain(self) -> str:
        failures = (f"{one.candidate_carrier} failed: {one.message}" for one in self.failures)
        return "\n  ".join([self.evidence.explain(), *failures])
