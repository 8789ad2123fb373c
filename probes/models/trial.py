"""Compiling one graph, running it, and judging its outputs."""

from __future__ import annotations

import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from blobkit._base.errors import BlobkitWarning, InputError, ToolError, UnsupportedError
from blobkit.faults.finding import known_faults
from blobkit.formats.blob import BlobFile
from blobkit.graph import Graph
from blobkit.graph.models import read_model
from blobkit.graph.unhandled import UnhandledNodes
from blobkit.intel.diagnostics import GraphRefused
from blobkit.oracle.compare import Tolerance
from blobkit.oracle.emulator import Settings
from blobkit.oracle.errors import NotModelled
from blobkit.probes.example import arrays_digest
from blobkit.probes.models.conditioning import excused, slack
from blobkit.probes.models.evaluating import Unfit, evaluate
from blobkit.probes.models.specimens import Specimen, Value
from blobkit.probes.results import Result
from blobkit.probes.running import Run, on_device, on_emulator
from blobkit.probes.tools import Tools
from blobkit.programs.building import compile
from blobkit.running.arrays import Array
from blobkit.running.checking import CheckResult, judge
from blobkit.running.sensitivity import Trials
from blobkit.running.sessions import RunResult

_COMPILE_MILLISECONDS = 60_000
_LEAST_JUDGED = 0.1  # the share of elements, below which a graph says nothing
_NO_TRIALS = Trials(lambda: None, {})  # a specimen has its own, which need no OpenVINO: see `slack`
_LONGEST_REASON = 140
_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|\[[^\]]*\]|(?<=<)(?:\d+x)+|0x[0-9a-f]+|(?<![\w.])-?\d[\d,.]*")


def blank_result(name: str, specimen: Specimen) -> Result:
    shapes = tuple(one.shape for one in specimen.inputs)
    return Result(name, "skipped", signature=specimen.signature, shapes=shapes)


def in_general(text: str) -> str:
    """Without the names and the numbers that differ from graph to graph."""
    return " ".join(_PARTICULARS.sub("_", text).split())[:_LONGEST_REASON]


@contextmanager
def as_file(model: bytes) -> Iterator[Path]:
    """Meanwhile nothing warns of known faults, which a result names itself."""
    with tempfile.TemporaryDirectory(prefix="blobkit-") as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", BlobkitWarning)
        path = Path(folder, "graph.onnx")
        path.write_bytes(model)
        yield path


class GraphBench:
    def __init__(self, tools: Tools) -> None:
        options = tools.compiler_options()
        self.backend = tools.backend if tools.device() else "emulator"
        self.options: Mapping[str, Any] = {
            "compiler": options.compiler,
            "chip": options.chip,
            "openvino": options.openvino,
            "timeout_ms": _COMPILE_MILLISECONDS,
        }

    def run(self, name: str, specimen: Specimen) -> Result:
        blank = blank_result(name, specimen)
        graph = None
        try:
            with as_file(specimen.model) as path:
                graph = read_model(path)
                program = compile(graph, backend="emulator", **self.options)
        except (GraphRefused, UnhandledNodes, ToolError) as error:
            return _refused(blank, specimen, error)
        except InputError as error:
            if graph is None:
                return _refused(blank, specimen, error)
            return _gap(blank, error)
        blob = program.blob._parsed
        try:
            result = self._run_blob(_Judge(blank, specimen, graph, blob))
        except UnsupportedError as error:
            return _gap(blank, error)
        if result.status != "failed" or result.blame in ("device", "emulator"):
            return result
        met = _entries_met(specimen, graph, blob, program._origin.openvino)
        return replace(result, blame="intel", known_fault=met) if met else result

    def _run_blob(self, case: _Judge) -> Result:
        """A blob that faults on the emulator never reaches a device. One that it cannot run does."""
        try:
            emulated = case.judged(on_emulator(case.blob, case.inputs, Settings()), "emulator")
        except NotModelled as error:
            emulated = _gap(case.blank, error)
        if emulated.symptom == "fault":
            return emulated
        ran = on_device(case.blob, case.inputs, self.backend, case.blank)
        if not isinstance(ran, Run):
            return ran or emulated
        result = case.judged(ran, "npu")
        if result.status == "failed":  # whatever the emulator does, it is not the cause
            return replace(result, blame="device" if emulated.status == "passed" else "intel")
        if result.status == "passed" and emulated.status == "failed":
            return replace(emulated, blame="emulator", backend="npu")
        return result


def _entries_met(specimen: Specimen, graph: Graph, blob: BlobFile, release: str | None) -> str:
    """The catalogue sees only those indices that are constant, and here the values of all are known."""
    found = known_faults(graph, blob.chip, release, blob=blob)
    indices = [one for one in specimen.inputs[1:] if one.dtype.kind == "i"]
    if indices and not found:
        with suppress(InputError), as_file(specimen.with_constants(indices)) as path:
            found = known_faults(read_model(path), blob.chip, release, blob=blob)
    return ", ".join(sorted({one.name for one in found}))


def _gap(blank: Result, error: InputError) -> Result:
    return replace(blank, blame="emulator", symptom="gap", detail=error.cause, backend="emulator")


def _refused(blank: Result, specimen: Specimen, error: InputError | ToolError) -> Result:
    """The detail is the same for graphs that are refused alike."""
    lines = [line.strip() for line in error.cause.splitlines()]
    if isinstance(error, ToolError):
        return replace(blank, status="refused", symptom="crash", detail=in_general(lines[0]))
    if isinstance(error, UnhandledNodes):
        detail = f"{error.nodes[0].op}: {in_general(error.nodes[0].reason)}"
    elif isinstance(error, GraphRefused):
        named = re.search(r"' \((\w+)\)", lines[0])
        detail = f"{named[1] if named else specimen.operators[-1]}: {in_general(lines[1])}"
    else:
        detail = in_general(" ".join(lines))
    return replace(blank, status="refused", detail=detail)


class _Judge:
    """`check`'s rule for a model, after what rounding explains has been taken off each element's error."""

    def __init__(self, blank: Result, specimen: Specimen, graph: Graph, blob: BlobFile) -> None:
        self.blank = blank
        self.blob = blob
        self._specimen = specimen
        sources = _by_port([port.name for port in blob.metadata.inputs], graph.input_names, specimen.inputs)
        pairs = zip(sources, blob.metadata.inputs, strict=True)
        self.inputs = [value.stored.reshape(port.shape) for value, port in pairs]
        self._names = [port.name for port in blob.metadata.outputs]
        self._outputs = _by_port(self._names, graph.output_names, specimen.outputs)

    def judged(self, run: Run, backend: str) -> Result:
        so_far = replace(self.blank, backend=backend)
        failed = replace(so_far, status="failed", blame="undecided", symptom="mismatch")
        if run.fault:
            return replace(failed, symptom="fault", detail=run.fault.cause)
        for value, array in zip(self._outputs, run.outputs, strict=True):
            if array.shape != (value.shape or (1,)) and array.shape != value.shape:
                detail = f"{value.name} has the shape {list(array.shape)}, not {list(value.shape)}"
                return replace(failed, symptom="shape", detail=detail)
        got = list(run.outputs)
        expected = [value.array.reshape(array.shape) for value, array in zip(self._outputs, got, strict=True)]
        passed = replace(so_far, status="passed", digest=arrays_digest(got))
        if self._check(got, expected):
            return passed
        slacks = slack(self._specimen)
        allowed = [
            slacks[value.name].reshape(one.shape) for value, one in zip(self._outputs, got, strict=True)
        ]
        check = self._check(list(map(excused, got, expected, allowed)), expected)
        if check and max(np.isfinite(one).mean() for one in allowed) < _LEAST_JUDGED:
            return replace(so_far, detail="rounding alone could change nearly all of the result")
        if check:
            return passed
        if self._is_as_onnx_has_it(got, allowed):
            return replace(so_far, detail="ONNX Runtime and ONNX's reference differ, and it is as the latter")
        return self._with_first_mismatch(replace(failed, digest=passed.digest), check, got, run)

    def _check(self, got: list[Array], expected: list[Array]) -> CheckResult:
        result = RunResult(dict(zip(self._names, got, strict=True)), "")
        return judge(self.blob, result, expected, "", Tolerance(), is_exact=True, trials=_NO_TRIALS)

    def _is_as_onnx_has_it(self, got: list[Array], allowed: list[Array]) -> bool:
        values: dict[Value, Array] = {}
        try:
            for node, operands, results in self._specimen.operations:
                arrays = [values.get(one, one.array) for one in operands]
                answers = evaluate(node, self._specimen.opset, arrays, second=True)
                values.update(zip(results, answers, strict=True))
        except Unfit:
            return False
        if any(values[one].shape != one.shape for one in self._outputs):
            return False
        expected = [values[value].reshape(one.shape) for value, one in zip(self._outputs, got, strict=True)]
        return self._check(list(map(excused, got, expected, allowed)), expected).passed

    def _with_first_mismatch(self, failed: Result, check: CheckResult, got: list[Array], run: Run) -> Result:
        at, found = next((at, one) for at, one in enumerate(check.outputs.values()) if not one.passed)
        name = self._outputs[at].name
        failed = replace(failed, max_abs_error=found.max_abs_error, warning=next(iter(run.warnings), None))
        if not found.mismatches:
            return replace(failed, detail=f"{name} has an RMS error of {found.rms_error or 0:.3g}")
        first = found.mismatches[0]
        detail = (
            f"{name} is {got[at][first.index].item():.6g} at {list(first.index)}, not {first.expected:.6g} "
            f"({found.mismatch_count:,} of {found.count:,} elements differ)"
        )
        return replace(failed, detail=detail, index=first.index)


def _by_port(ports: list[str], names: Any, values: Any) -> list[Value]:
    """`names` are the graph's, in the order of `values`. An output may have taken its input's name."""
    if all(port in names for port in ports):
        return [values[list(names).index(port)] for port in ports]
    return list(values)
