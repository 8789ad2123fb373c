"""`debug_model`: one compile and run of the real blob, and what follows if its outputs are wrong."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from blobkit._base.errors import BlobkitError, InputError, KernelFault, MissingToolError, blaming
from blobkit._base.files import StrPath, refuse_overwriting
from blobkit._base.jobs import job
from blobkit._base.progress import log
from blobkit.debugging import causes
from blobkit.debugging.chunks import Recorder
from blobkit.debugging.layers import Layer, LayeredModel, Values
from blobkit.debugging.reducing import files_of, write_reproducer
from blobkit.debugging.remedies import citing, next_step
from blobkit.debugging.report import DebugReport, NextStep, Reproducer, WrongLayer
from blobkit.debugging.runs import EMULATOR, Built, Parts
from blobkit.debugging.searching import Culprit, Search, agree
from blobkit.debugging.table import Table, chosen_tensors
from blobkit.debugging.tracing import Standard, Trace, follow
from blobkit.faults.finding import KnownFault
from blobkit.formats.container.metadata import Port
from blobkit.graph import Graph, Shape
from blobkit.graph.models import is_onnx, read_model
from blobkit.graph.ranges import integer_ranges
from blobkit.graph.selection import select
from blobkit.intel.flags import format_build_flags, parse_build_flags
from blobkit.kernels.replacing import Replacements, parse_replacements
from blobkit.oracle.compare import Tolerance
from blobkit.oracle.emulator import Settings
from blobkit.oracle.errors import NotModelled
from blobkit.oracle.precision import steps_in_a_row, working_precision
from blobkit.programs.models import compile_model
from blobkit.running import DEFAULT_RANGE
from blobkit.running.arrays import Inputs, in_port_order, random_inputs
from blobkit.running.backends import open_session, split_backend
from blobkit.running.checking import Reference, judge, model_share

_STEPS_IN_A_LAYER = 4
_PREPROCESSOR = ("definitions", "include_dirs")


@job
def debug_model(
    path: StrPath,
    custom: Replacements | None = None,
    *,
    inputs: Inputs | Callable[[Sequence[Port]], Inputs] | None = None,
    shapes: Mapping[str, Shape] | None = None,
    references: Replacements | None = None,
    seed: int = 0,
    value_range: tuple[float, float] = DEFAULT_RANGE,
    atol: float | None = None,
    rtol: float | None = None,
    backend: str = "auto",
    every_layer: bool = False,
    dump: Sequence[str] = (),
    reproducer: StrPath | None = None,
    **options: Any,
) -> DebugReport:
    """Compile a model as `compile_model` does, run it, and name the first layer that makes it wrong.

    `inputs` may be a function of the model's ports. `references` gives the right answer of nodes that the CPU
    cannot run, as `custom` does in `check`. `dump` names tensors or nodes, for the report's `tensors`.
    `reproducer` is where to write the smallest model that still fails. Other keywords go to `compile`.
    """
    split_backend(backend)
    tolerance = Tolerance(atol, rtol)
    with blaming(os.fspath(path)):
        if reproducer is not None:
            _require_writable(Path(reproducer), Path(path))
        subject = _Subject(Path(path), custom or {}, references or {}, shapes, options)
        wanted = chosen_tensors(subject.model, [dump] if isinstance(dump, str) else dump)
        values = subject.inputs(inputs, seed, value_range)
        session = _Session(subject, values, tolerance, backend)
        return session.report(every_layer, wanted, None if reproducer is None else Path(reproducer))


def _require_writable(output: Path, model: Path) -> None:
    suffix = ".onnx" if is_onnx(model) else ".xml"
    if output.suffix.lower() != suffix:
        raise InputError(
            "the small model has the same format as the model", f"Name a {suffix} file.", file=output
        )
    for file in files_of(output):
        refuse_overwriting(file, [model, model.with_suffix(".bin")])


class _Subject:
    """A model file with its kernels, and how to compile it."""

    def __init__(
        self,
        path: Path,
        custom: Replacements,
        references: Replacements,
        shapes: Mapping[str, Shape] | None,
        options: Mapping[str, Any],
    ) -> None:
        self.path = path
        self.custom = custom
        self.shapes = shapes
        self.options = options
        self.known_faults: Sequence[KnownFault] = ()
        kernels = parse_replacements(custom)
        hints = {one.selector: one.hint for one in (*parse_replacements(references), *kernels)}
        self.graph: Graph = read_model(path, shapes, hints)
        lacking = [key for key in custom if any(match.stand_ins for match in select(self.graph, key))]
        self.by_host_build = [key for key in lacking if key not in references]
        self.references = {**{key: custom[key] for key in self.by_host_build}, **references}
        self.preprocessor = {key: options[key] for key in _PREPROCESSOR if key in options}
        self.model = LayeredModel(self.graph, kernels, parse_replacements(self.references), self.preprocessor)

    def inputs(
        self,
        given: Inputs | Callable[[Sequence[Port]], Inputs] | None,
        seed: int,
        value_range: tuple[float, float],
    ) -> Values:
        graph = self.graph
        ports = [
            Port(name, one.shape, one.dtype)
            for name, one in zip(graph.input_names, graph.inputs, strict=True)
        ]
        if callable(given):
            given = given(ports)
        if given is None:
            valid = {tensor.name or "": allowed for tensor, allowed in integer_ranges(graph).items()}
            given = random_inputs(ports, seed, value_range, valid)
        return dict(zip(graph.input_names, in_port_order(ports, given), strict=True))

    def build(self, without: str | None = None, **changes: Any) -> Built:
        custom = {key: kernel for key, kernel in self.custom.items() if key != without}
        program = compile_model(self.path, custom, shapes=self.shapes, **{**self.options, **changes})
        if without is None and not changes:
            self.known_faults = program.known_faults
        outputs = list(self.model.outputs.values())
        return Built.of(program.blob._parsed, self.graph, self.graph.input_names, outputs)

    def reference(self) -> Reference:
        return Reference(self.path, custom=self.references, **self.preprocessor)


class _Session:
    def __init__(self, subject: _Subject, inputs: Values, tolerance: Tolerance, backend: str) -> None:
        self.subject = subject
        self.model = subject.model
        self.inputs = inputs
        self.tolerance = tolerance
        self.notes = [
            f"The CPU cannot run {key}, so its kernel's host build stands in, and a wrong formula cannot "
            "show. --reference takes a function."
            for key in subject.by_host_build
        ]
        log.info("Compiling %s", subject.path)
        self.real = subject.build()
        blob = self.real.blob
        probe = open_session(blob, backend)
        probe.close()
        self.backend = EMULATOR if probe.backend == EMULATOR else backend
        self.recorder = Recorder()
        log.info("Running it")
        self._run()
        self.expected, self.reference = subject.reference().evaluate(
            blob, self.real.arrays(inputs), backend, Settings()
        )
        self.trials = self.model.trials(list(inputs), self.real.outputs, inputs)
        self.check = judge(blob, self.run.result, self.expected, self.reference, tolerance, True, self.trials)
        shaped = (array.reshape(shape) for array, shape in zip(self.expected, self.real.shapes, strict=True))
        expected = dict(zip(self.real.outputs, shaped, strict=True))
        verdicts = dict(zip(self.real.outputs, self.check.outputs.values(), strict=True))
        share = model_share(blob, self.trials) if tolerance == Tolerance() else None
        self.standard = Standard(self.model, expected, verdicts, self.trials, share)
        precision = working_precision(blob)
        self.layer_share = precision.error_after(_STEPS_IN_A_LAYER)
        self.model_share = precision.error_after(steps_in_a_row(blob))
        self.parts = Parts(self.model, {**subject.options, "chip": blob.chip})
        log.info("Computing %d layers on the CPU", len(self.model.layers))
        constants = {name: array for name, array in expected.items() if name not in self.model.producers}
        self.exact = self.model.completed(constants | inputs, {})
        self.search = Search(self.standard, self.parts, self.exact, self._follow)

    def _run(self) -> None:
        """Only the emulator shows what is inside, so it runs beside a device."""
        self.emulated = None
        try:
            self.emulated = self.real.run(self.inputs, recorder=self.recorder)
        except (NotModelled, KernelFault) as error:
            if self.backend == EMULATOR:
                raise
            self.notes.append(f"The emulator cannot run this blob: {error.cause}")
        is_enough = self.emulated and self.backend == EMULATOR
        self.run = self.emulated if self.emulated and is_enough else self.real.run(self.inputs, self.backend)

    def _follow(self, assumed: Values | None = None) -> Trace:
        if self.emulated is None:
            return follow(self.standard, [], self.inputs, self.run.values, assumed)
        return follow(self.standard, self.recorder.chunks, self.inputs, self.emulated.values, assumed)

    @cached_property
    def _is_emulated_alike(self) -> bool:
        if self.emulated is None or self.run is self.emulated:
            return self.emulated is not None
        is_as_wrong = not self.standard.failed or not self.standard.is_met(self.emulated.values)
        return is_as_wrong and agree(self.run.values, self.emulated.values, self.model_share)

    def report(self, every_layer: bool, dump: Sequence[str], output: Path | None) -> DebugReport:
        trace = self._follow()
        parting = None
        if self.emulated and not self._is_emulated_alike:
            parting = self.search.parting(self.backend, self.model_share)
            self.notes.append(
                "The device's outputs are not the emulator's. The table has the emulator's values."
            )
        culprit = wrong = reproducer = None
        if not self.standard.is_met(self.exact):
            wrong = self._misread()
        elif self.standard.failed:
            log.info("The outputs are wrong. Looking for the first wrong layer")
            if self._is_emulated_alike:
                culprit, trace = self.search.in_trace(trace)
            else:
                culprit = self.search.by_cuts(self.model.layers, self.exact, self.backend)
            wrong = self._explained(culprit, parting) if culprit else self._not_found()
        elif self.run.unwritten:
            wrong = self._right_by_luck(self.run.unwritten)
        if culprit and output:
            reproducer = self._reduced(culprit, output)
        if output and not reproducer:
            self.notes.append(f"{output} was not written, as no failing part was found.")
        table = Table(self.model, self.parts, trace, self.exact)
        if culprit and self._is_emulated_alike:
            table.add(culprit.got, culprit.values)
        table.fill(list(self.model.producers) if every_layer else dump)
        notes = (*self.notes, *table.notes, *self.run.result.warnings)
        parts_at = parting.name if parting else None
        return DebugReport(
            self.real.blob.chip,
            self.check,
            table.rows(),
            wrong,
            parts_at,
            reproducer,
            notes,
            table.tensors(dump),
        )

    def _explained(self, culprit: Culprit, parting: Layer | None) -> WrongLayer:
        run = self.emulated or self.run
        examination = causes.Examination(self.standard, self.parts, self.real, run, culprit, self.layer_share)
        if self._is_emulated_alike:
            cause, evidence = examination.cause()
        else:
            culprit = replace(culprit, is_confirmed=False)
            cause = causes.DEVICE if culprit.layer is parting else causes.UNKNOWN
            evidence = (
                f"Found on the device, with blobs that end after it and before it. {examination.mismatches()}"
            )
        return self._with_next_step(culprit, cause, evidence)

    def _right_by_luck(self, fault: KernelFault) -> WrongLayer:
        """The outputs pass with what the emulator's memory happened to hold. A device's may differ."""
        layer = self.search.first_to_leave_unwritten()
        if layer is None:
            raise fault
        cause = causes.UNWRITTEN if layer.selector is None else causes.KERNEL
        evidence = f"In {fault.cause}. The outputs pass only with what that memory held before."
        return self._with_next_step(Culprit(layer, self.exact, {}), cause, evidence)

    def _with_next_step(self, culprit: Culprit, cause: str, evidence: str) -> WrongLayer:
        layer = culprit.layer
        config = parse_build_flags(self.subject.options.get("build_flags", ""))
        step = next_step(self.model, culprit, cause, self.exact, config, self._passes)
        fused = tuple(one.name for one in culprit.fused)
        step = citing(step, [one for one in self.subject.known_faults if one.node in (layer.name, *fused)])
        return WrongLayer(layer.name, layer.op, cause, evidence, culprit.is_confirmed, fused, step)

    def _misread(self) -> WrongLayer:
        evidence = f"OpenVINO's reading of the model already differs from {self.reference}, here or before."
        return self._at_output(
            causes.CONVERSION, evidence, "Export the model with other operators or another opset."
        )

    def _not_found(self) -> WrongLayer:
        evidence = "This output is wrong, but no part of the model that was compiled apart shows why."
        return self._at_output(causes.UNKNOWN, evidence, "Report the whole model, with its inputs.")

    def _at_output(self, cause: str, evidence: str, advice: str) -> WrongLayer:
        name = self.standard.failed[0]
        layers = self.model.ancestors([name])
        node, op = (layers[-1].name, layers[-1].op) if layers else (name, "Result")
        return WrongLayer(
            node, op, cause, evidence, False, tuple(one.name for one in layers[:-1]), NextStep(advice)
        )

    def _passes(self, config: Mapping[str, str], without: str | None) -> bool:
        try:
            built = self.subject.build(without, build_flags=format_build_flags(config))
            run = built.run(self.inputs, self.backend)
        except MissingToolError:
            raise
        except BlobkitError as error:
            log.info("That does not work: %s", error.cause)
            return False
        return (
            not run.unwritten
            and judge(built.blob, run.result, self.expected, "", self.tolerance, True, self.trials).passed
        )

    def _reduced(self, culprit: Culprit, output: Path) -> Reproducer | None:
        return write_reproducer(self.subject.path, self.model, culprit, partial(_fails, self), output)


def _fails(session: _Session, path: Path, layers: Sequence[Layer], inputs: Values) -> bool:
    """Whether a small model's outputs are wrong. One that cannot be compiled or run shows nothing."""
    whole = session.subject
    names = {layer.selector for layer in layers}
    custom = {key: kernel for key, kernel in whole.custom.items() if key in names}
    references = {key: function for key, function in whole.references.items() if key in names}
    try:
        small = _Subject(path, custom, references, None, whole.options)
        built = small.build()
        run = built.run(inputs, session.backend)
        expected, _ = small.reference().evaluate(built.blob, built.arrays(inputs), EMULATOR, Settings())
    except MissingToolError:
        raise
    except BlobkitError:
        return False
    trials = small.model.trials(list(inputs), built.outputs, inputs)
    verdict = judge(built.blob, run.result, expected, "", session.tolerance, True, trials)
    return not (verdict.passed or verdict.undecided)
