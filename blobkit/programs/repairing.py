"""Compiling a model with generated kernels in the place of the nodes that are refused or come out wrong."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from blobkit._base.errors import MissingToolError, warn
from blobkit.faults.finding import KnownFault, fault_warnings, known_faults
from blobkit.graph import Graph
from blobkit.graph.selection import Selection, select, units
from blobkit.graph.unhandled import KERNEL_ADVICE, UnhandledNodes, unhandled_error, unread
from blobkit.intel.diagnostics import CompilerCrashed, GraphRefused
from blobkit.intel.precision import kept_in_f32
from blobkit.programs.building import compile, prepare
from blobkit.programs.carried import config_of
from blobkit.programs.program import Program
from blobkit.programs.refusals import refused_nodes

if TYPE_CHECKING:
    from blobkit.generating.generator import Generator

_COMPILER_OPTIONS = ("compiler", "chip", "openvino", "build_flags", "timeout_ms")
_TRY_GENERATING = (
    "\n`--generate-missing`, or `generate_missing=True`, writes them for most of ONNX's operators."
)
_REPAIR = "`--generate-missing`, or `generate_missing=True`, repairs that in an ONNX model."
_USE_ONNX = (
    "Kernels are generated from ONNX, and this model is an OpenVINO IR. Compile the ONNX file that it was "
    "converted from, or export one from your framework."
)

Reasons = dict[Selection, str]


def misread_nodes(graph: Graph) -> list[str]:
    """The ONNX nodes whose outputs OpenVINO sizes otherwise than ONNX's rules do."""
    if not graph.model_nodes:
        return []
    from blobkit.generating.piece import is_misread

    return [match.name for match in units(graph) if not match.stand_ins and is_misread(graph, match)]


def _not_from_onnx(graph: Graph, reasons: Reasons) -> UnhandledNodes:
    return unhandled_error(graph, list(reasons.items()), f"{_USE_ONNX}\nOr else: {KERNEL_ADVICE}")


class ModelBuild:
    """`options` are the keywords of `compile`."""

    def __init__(self, options: Mapping[str, Any], is_onnx: bool) -> None:
        self._is_onnx = is_onnx
        self._options = options

    def with_generated(self, graph: Graph, selectors: Sequence[str]) -> Graph:
        reasons = {match: "asked for" for selector in selectors for match in select(graph, selector)}
        return self._require_kernels(graph, reasons) if reasons else graph

    def as_it_is(self, graph: Graph) -> Program:
        outcome = self._compile_or_list(graph)
        if not isinstance(outcome, Program):
            can_generate = any(match.origin and match.is_standard for match in outcome)
            advice = KERNEL_ADVICE + (_TRY_GENERATING if can_generate else "")
            raise unhandled_error(graph, list(outcome.items()), advice)
        return self._finished(outcome, graph, _REPAIR)

    def repaired(self, graph: Graph) -> Program:
        if not self._is_onnx:
            return self._unrepaired(graph)
        program, graph = self._compile_with_kernels(graph)
        found = self._known_faults(program, graph)
        by_name = {match.name: match for match in units(graph)}
        wrong = {by_name[one.node]: str(one) for one in found if one.node in by_name}
        wrong.update(self._generator.wrong_nodes(graph, list(wrong)))
        mended, failures = self._generator.replace(graph, wrong)
        self._generator.doubts += (
            f"node {match.name!r} may come out wrong: {wrong[match]}. No kernel was generated: {cause}"
            for match, cause in failures.items()
        )
        if mended is not graph:
            program, graph = self._compile_with_kernels(mended)
        return self._finished(program, graph, None)

    def _unrepaired(self, graph: Graph) -> Program:
        """An IR compiles as it is, but the user must not take it for checked."""
        outcome = self._compile_or_list(graph)
        if not isinstance(outcome, Program):
            raise _not_from_onnx(graph, outcome)
        outcome.doubts = (f"no node was tried or repaired. {_USE_ONNX}",)
        return self._finished(outcome, graph, "Give it a kernel with `--custom`, or compile the ONNX file.")

    @cached_property
    def _generator(self) -> Generator:
        if not find_spec("emx_onnx_cgen"):
            raise MissingToolError(
                "generating kernels needs the emx-onnx-cgen package",
                'Install blobkit with its extra: `pip install ".[generate]"`.',
            )
        from blobkit.generating.generator import Generator

        options = {key: value for key, value in self._options.items() if key != "kernels"}
        options["backend"] = "emulator"
        return Generator(partial(compile, **options))

    def _compile_with_kernels(self, graph: Graph) -> tuple[Program, Graph]:
        """Each round leaves fewer stock nodes, so it ends."""
        while not isinstance(outcome := self._compile_or_list(graph), Program):
            graph = self._require_kernels(graph, outcome)
        return outcome, graph

    def _require_kernels(self, graph: Graph, reasons: Reasons) -> Graph:
        if not self._is_onnx:
            raise _not_from_onnx(graph, reasons)
        replaced, failures = self._generator.replace(graph, reasons)
        if failures:
            listed = [
                (one, f"{reasons[one]}; no kernel was generated: {why}") for one, why in failures.items()
            ]
            raise unhandled_error(graph, listed)
        return replaced

    def _compile_or_list(self, graph: Graph) -> Program | Reasons:
        unreadable = unread(graph)
        refusal = None
        if not unreadable:
            try:
                return compile(graph, **self._options)
            except (GraphRefused, CompilerCrashed) as error:
                refusal = error
        chosen = {key: self._options[key] for key in _COMPILER_OPTIONS if key in self._options}
        refused = refused_nodes(graph, partial(prepare, **chosen), refusal)
        if refusal and not refused:
            raise refusal
        return dict([*unreadable, *refused])

    def _known_faults(self, program: Program, graph: Graph) -> list[KnownFault]:
        kept = kept_in_f32(config_of(self._options.get("build_flags", ""), warns=False))
        return known_faults(
            graph, str(program.blob.chip), program._origin.openvino, kept, program.blob._parsed
        )

    def _finished(self, program: Program, graph: Graph, advice: str | None) -> Program:
        program.known_faults = tuple(self._known_faults(program, graph))
        if "_generator" in vars(self):
            program.generated = tuple(self._generator.made)
            program.doubts = tuple(self._generator.doubts)
        if advice:
            program.doubts += tuple(fault_warnings(program.known_faults, advice))
        warn(program.doubts)
        return program
