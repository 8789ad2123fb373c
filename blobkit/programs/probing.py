"""npunlock's ways to find and review a node's group. They confirm blobkit's own mapping."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cached_property

from blobkit._base.errors import InputError, NativeError, UnsupportedError, in_stage
from blobkit.compiling.compilers import CompilerOptions, compile_carrier
from blobkit.compiling.requests import Request, requests_of
from blobkit.graph import OPERATIONS, Graph, Node, SerializedIR, Tensor, custom
from blobkit.programs.bindings import Review, ReviewedBinding
from blobkit.programs.carried import CarriedGraph, config_of
from blobkit.programs.comparison import compare_blobs
from blobkit.programs.coverage import KINDS, ActGroupCompleteness, ActGroupCoverage, Routes
from blobkit.programs.evidence import (
    CarrierMappingEvidence,
    CarrierProbe,
    CarrierProbeFailure,
    CarrierProbeReport,
)


def _sha256(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def _ir_sha256(ir: SerializedIR | None) -> str:
    return _sha256(ir.xml + ir.weights if ir else b"")


class ProbedGraph(CarriedGraph):
    """`ir_worker` names a part of npunlock, and has no effect."""

    @cached_property
    def _routes(self) -> Routes:
        return Routes(self._carrier.blob.schedule, [group.invocation_indices for group in self.groups])

    def inspect_group_completeness(self) -> tuple[ActGroupCompleteness, ...]:
        return self._routes.completeness()

    def inspect_group_coverage(self) -> tuple[ActGroupCoverage, ...]:
        return self._routes.coverage()

    def probe_carrier(self, output: Tensor, carrier: str, *, ir_worker: object = None) -> CarrierProbe:
        """Compile the graph again, with another carrier for one node, and compare the blobs."""
        request = self._request_of(output)
        if self.compiler == "builtin":
            raise UnsupportedError("the builtin compiler has no carriers to probe", "Use `mappings`.")
        if carrier == request.custom.carrier:
            raise InputError(f"{carrier} is already the carrier of {request}", "Name another operation.")
        graph = _with_carrier(self.graph, request, carrier)
        blob = self._carrier.blob
        config = config_of(self._defaults.build_flags)
        options = CompilerOptions(self.compiler, blob.chip, config, openvino=self._defaults.openvino)
        requests = requests_of(graph)
        with in_stage("ir2blob"):
            other = CarriedGraph(graph, requests, *compile_carrier(graph, requests, options), self._defaults)
        groups = [group.invocation_indices for group in self.groups]
        return CarrierProbe(
            output,
            request.custom.carrier or "",
            carrier,
            compare_blobs(blob, other._carrier.blob, groups),
            _ir_sha256(self.serialized_ir),
            _ir_sha256(other.serialized_ir),
            _sha256(blob.raw),
            _sha256(other._carrier.blob.raw),
            other.serialized_ir,
            other.ir_provenance,
        )

    def probe_mapping(
        self, output: Tensor, carriers: Sequence[str], *, ir_worker: object = None
    ) -> CarrierMappingEvidence:
        return CarrierMappingEvidence(
            output, tuple(self.probe_carrier(output, one) for one in _listed(carriers))
        )

    def probe_candidates(
        self, output: Tensor, carriers: Sequence[str], *, ir_worker: object = None
    ) -> CarrierProbeReport:
        """`probe_mapping`, which goes on when a carrier does not compile."""
        self._request_of(output)
        probes = []
        failures = []
        for carrier in _listed(carriers):
            try:
                probes.append(self.probe_carrier(output, carrier))
            except (InputError, NativeError) as error:
                failures.append(_failure(carrier, error))
        return CarrierProbeReport(output, tuple(probes), tuple(failures))

    def probe_binding(
        self,
        output: Tensor,
        carriers: Sequence[str] | CarrierProbeReport = (),
        *,
        coverage_kind: str | None = None,
        ir_worker: object = None,
    ) -> ReviewedBinding:
        """A node's groups, from the exact mapping. `carriers` are compiled only if `evidence` is read."""
        request = self._request_of(output)
        placement = self._carrier.placements[self._requests.index(request)]

        def evidence() -> CarrierMappingEvidence:
            if isinstance(carriers, CarrierProbeReport):
                return carriers.evidence
            return self.probe_candidates(output, carriers).evidence

        if not placement.invocations and carriers:
            return self._reviewed(output, evidence(), coverage_kind)
        indices = self._indices_of(self._placement_of(request, None))
        review = Review(
            _sha256(self._carrier.blob.raw), evidence, lambda: self._routes.coverage()[indices[0]]
        )
        return ReviewedBinding(output, indices, coverage_kind, placement.reason, review)

    def review_binding(
        self, output: Tensor, evidence: CarrierMappingEvidence, *, coverage_kind: str
    ) -> ReviewedBinding:
        """A binding to the group that the evidence agrees on, whose results all take that kind of route."""
        if coverage_kind not in KINDS:
            raise InputError(f"unknown coverage kind {coverage_kind!r}", f"Choose one of {', '.join(KINDS)}.")
        return self._reviewed(output, evidence, coverage_kind)

    def _reviewed(
        self, output: Tensor, evidence: CarrierMappingEvidence, kind: str | None
    ) -> ReviewedBinding:
        request = self._request_of(output)
        baseline = _sha256(self._carrier.blob.raw)
        if evidence.output is not output or any(
            p.baseline_graph_blob_sha256 != baseline for p in evidence.probes
        ):
            raise InputError(f"the evidence is not about {request} in this prepared graph", "Probe it here.")
        if evidence.group_index is None:
            raise InputError(
                evidence.explain(), "Probe with two other carriers that keep the graph's structure."
            )
        coverage = self._routes.coverage()[evidence.group_index]
        if kind is not None and kind not in coverage.complete_kinds:
            raise InputError(
                f"group {evidence.group_index} has no complete {kind} coverage",
                f"Its complete kinds are: {', '.join(coverage.complete_kinds) or 'none'}.",
            )
        review = Review(baseline, lambda: evidence, lambda: coverage)
        return ReviewedBinding(output, (evidence.group_index,), kind, "its code follows the carrier", review)

    def _request_of(self, output: Tensor) -> Request:
        (request,) = self._by_request({output: None}, "the probe")
        return request


def _listed(carriers: Sequence[str]) -> Sequence[str]:
    if isinstance(carriers, str):
        raise InputError(f"{carriers!r} is not a list of carriers", f"Write [{carriers!r}].")
    return carriers


def _with_carrier(graph: Graph, request: Request, carrier: str) -> Graph:
    def swap(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        if node is not request.node:
            return None
        known = OPERATIONS[carrier].attributes if carrier in OPERATIONS else {}
        made = custom(
            *inputs,
            source=request.custom.source,
            kernel=request.custom.kernel,
            carrier=carrier,
            scope=request.custom.scope,
            scalars=request.custom.scalars,
            index=request.custom.index,
            name=request.name,
            _outputs=node.output_specs,
            **{key: value for key, value in node.attrs.items() if key in known},
        )
        return made if isinstance(made, tuple) else [made]

    return graph.rewritten(swap)


def _failure(carrier: str, error: InputError | NativeError) -> CarrierProbeFailure:
    if not isinstance(error, NativeError):
        return CarrierProbeFailure(carrier, type(error).__name__, error.cause)
    return CarrierProbeFailure(
        carrier,
        type(error).__name__,
        error.cause,
        error.stage,
        error.status,
        error.diagnostic.encode(errors="backslashreplace"),
        error.stdout_log,
        error.stderr_log,
    )
