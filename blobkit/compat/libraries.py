"""`NativeLibraries`: npunlock's calls on the bytes of a blob."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from blobkit._base.errors import InputError
from blobkit._base.files import StrPath
from blobkit.blob import open as open_blob
from blobkit.compat.native import load_native
from blobkit.formats.blob import BlobFile
from blobkit.formats.container.metadata import Port
from blobkit.formats.dtypes import numpy_dtype
from blobkit.formats.layout import Buffer
from blobkit.graph import Graph, custom
from blobkit.graph import input as graph_input
from blobkit.programs.building import prepare
from blobkit.programs.comparison import GraphComparison, compare_blobs
from blobkit.programs.coverage import ActGroupCompleteness, ActGroupCoverage, Routes
from blobkit.programs.groups import PatchTarget, PatchTargetV2, described_target, in_rounds, target_of
from blobkit.programs.records import IrCompileResult


@dataclass(frozen=True)
class InferenceInput:
    selector: int | str  # the input's number or name
    data: Buffer


@dataclass(frozen=True)
class InferenceOutput:
    argument_index: int  # the inputs come first
    argument_name: str
    shape: tuple[int, ...]
    dtype: str
    data: bytes


@dataclass(frozen=True)
class InferenceResult:
    """The numbers are 0 where the emulator ran it."""

    outputs: tuple[InferenceOutput, ...]
    driver_index: int = 0
    device_index: int = 0
    driver_version: int = 0
    vendor_id: int = 0
    device_id: int = 0
    backend: str = "emulator"


def parsed(raw: Buffer) -> BlobFile:
    return open_blob(bytes(raw))._parsed


def groups_in(blob: BlobFile) -> list[tuple[int, ...]]:
    """The invocations of each group, as npunlock numbers them."""
    operations = (tuple(task.index for task in group.invocations if task.outputs) for group in blob.groups)
    return sorted(one for invocations in operations for one in in_rounds(blob, invocations))


def compare_native_graphs(
    baseline: Buffer, candidate: Buffer, *, native_dir: object = None, libraries: object = None
) -> GraphComparison:
    """Which groups run other code in `candidate`, and whether anything else differs."""
    blob = parsed(baseline)
    return compare_blobs(blob, parsed(candidate), groups_in(blob))


class NativeLibraries:
    """blobkit has no such libraries to find, so `directory` has no effect."""

    def __init__(self, directory: StrPath | None = None) -> None:
        self.directory = directory

    def query_ir_provenance(
        self, *, timeout_ms: float | None = None, worker: object = None
    ) -> IrCompileResult:
        """That of the compiler which `prepare` chooses. It is asked with a tiny graph."""
        x = graph_input("x", shape=(1, 32), dtype="f16")
        prepared = prepare(Graph([x], [custom(x, carrier="Abs")]), timeout_ms=timeout_ms)
        return replace(prepared.ir_provenance, graph_blob=b"")

    def discover_patch_targets(
        self, graph_blob: Buffer
    ) -> tuple[tuple[PatchTarget | PatchTargetV2, ...], ...]:
        blob = parsed(graph_blob)
        groups = ([blob.schedule.invocations[at] for at in group] for group in groups_in(blob))
        return tuple(tuple(target_of(task, task.inputs, task.outputs) for task in tasks) for tasks in groups)

    def discover_patch_targets_v2(self, graph_blob: Buffer) -> tuple[tuple[PatchTargetV2, ...], ...]:
        blob = parsed(graph_blob)
        groups = ([blob.schedule.invocations[at] for at in group] for group in groups_in(blob))
        return tuple(tuple(described_target(t, t.inputs, t.outputs) for t in tasks) for tasks in groups)

    def compare_graphs(self, baseline_graph_blob: Buffer, candidate_graph_blob: Buffer) -> GraphComparison:
        return compare_native_graphs(baseline_graph_blob, candidate_graph_blob)

    def inspect_group_completeness(self, graph_blob: Buffer) -> tuple[ActGroupCompleteness, ...]:
        blob = parsed(graph_blob)
        return Routes(blob.schedule, groups_in(blob)).completeness()

    def inspect_group_coverage(self, graph_blob: Buffer) -> tuple[ActGroupCoverage, ...]:
        blob = parsed(graph_blob)
        return Routes(blob.schedule, groups_in(blob)).coverage()

    def infer_graph(
        self, graph_blob: Buffer, inputs: Iterable[InferenceInput], *, timeout_ms: float | None = None
    ) -> InferenceResult:
        with load_native(bytes(graph_blob)) as program:
            ports = program.blob.inputs
            arrays = {}
            for given in inputs:
                port = _port_for(given, ports)
                arrays[port.name] = np.frombuffer(given.data, numpy_dtype(port.dtype)).reshape(port.shape)
            results = program.run(arrays)
        outputs = tuple(
            InferenceOutput(index, port.name, port.shape, port.dtype, results[port.name].tobytes())
            for index, port in enumerate(program.blob.outputs, start=len(ports))
        )
        record = program.last_run.device if program.last_run else None
        if record is None:
            return InferenceResult(outputs)
        device = record.device
        numbers = (device.driver_index, device.device_index, device.driver_version)
        return InferenceResult(outputs, *numbers, device.vendor_id, device.device_id, "npu")


def _port_for(given: InferenceInput, ports: Sequence[Port]) -> Port:
    for index, port in enumerate(ports):
        if given.selector in (index, port.name, *port.aliases):
            size = memoryview(given.data).nbytes
            if size != port.nbytes:
                raise InputError(
                    f"input {port.name!r} takes {port.nbytes:,} bytes, not {size:,}", "Resize it."
                )
            return port
    names = ", ".join(repr(port.name) for port in ports)
    raise InputError(f"the blob has no input {given.selector!r}", f"Its inputs are: {names}.")
