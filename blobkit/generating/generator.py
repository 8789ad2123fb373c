"""Replacing nodes with generated kernels, and finding the nodes that Intel's code gets wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from blobkit._base.errors import BlobkitError, InputError, KernelFault, MissingToolError
from blobkit._base.progress import log
from blobkit.generating.examples import examples_for
from blobkit.generating.operators import FUSED
from blobkit.generating.piece import CannotGenerate, Piece, has_value, piece_of
from blobkit.generating.records import GeneratedKernel
from blobkit.generating.references import RUNTIME, STANDARD
from blobkit.generating.rendering import Rendered, renderings
from blobkit.generating.spreading import spreads_of
from blobkit.generating.trials import Compile, Make, Verdict, is_whole, try_alone
from blobkit.graph import NUMPY_TYPES, Graph, Tensor, constant, custom
from blobkit.graph.matches import Selection
from blobkit.graph.selection import replace_with_custom, units
from blobkit.intel.diagnostics import Misshaped
from blobkit.oracle.errors import NotModelled

MAX_TRIALS = 200
MAX_TRIED_ELEMENTS = 4 << 20


@dataclass(frozen=True)
class _Checked:
    rendered: Rendered
    verdict: Verdict


class Generator:
    """`made` lists what it has generated so far, and `doubts` the nodes that it cannot vouch for."""

    def __init__(self, compile_graph: Compile) -> None:
        self._compile = compile_graph
        self._known: dict[bytes, _Checked | str] = {}
        self.made: list[GeneratedKernel] = []
        self.doubts: list[str] = []

    def replace(self, graph: Graph, reasons: Mapping[Selection, str]) -> tuple[Graph, dict[Selection, str]]:
        """The graph with a kernel for each of these matches, and why there is none for the rest."""
        makers: dict[Selection, Make] = {}
        failures = {}
        for match, reason in reasons.items():
            try:
                makers[match] = self._maker(graph, piece_of(graph, match), reason)
            except CannotGenerate as error:
                failures[match] = error.cause
        if makers:
            graph = replace_with_custom(graph, makers, lambda match, inputs: makers[match](match, inputs))
        return graph, failures

    def wrong_nodes(self, graph: Graph, known: Sequence[Selection]) -> Iterator[tuple[Selection, str]]:
        """Each kind of stock node that is not `known` is compiled alone, and run against its reference."""
        kinds: dict[bytes, list[Piece]] = {}
        for match in units(graph):
            if match.origin and match not in known and (match.op not in FUSED or is_whole(graph, match)):
                try:
                    piece = piece_of(graph, match)
                except CannotGenerate:
                    continue
                kinds.setdefault(piece.key, []).append(piece)
        chosen = [pieces for pieces in kinds.values() if _can_be_tried(pieces[0])][:MAX_TRIALS]
        if kinds:
            log.info("Trying %d of %d kinds of stock node on the emulator", len(chosen), len(kinds))
        for pieces in chosen:
            if fault := self._stock_fault(graph, pieces[0]):
                yield from ((piece.match, f"alone on the emulator, {fault}") for piece in pieces)

    def _stock_fault(self, graph: Graph, piece: Piece) -> str | None:
        examples = examples_for(piece)
        try:
            verdict = try_alone(graph, piece, examples, self._compile) if examples else None
        except NotModelled as gap:
            self.doubts.append(f"node {piece.match.name!r} could not be tried: {_first_line(gap)}")
            return None
        except KernelFault as fault:
            return f"Intel's code stops: {_first_line(fault)}"
        except Misshaped:
            return "Intel's compiler gives it another shape"
        except BlobkitError:  # the whole model compiled, so this says nothing about it
            return None
        if verdict is None:
            return None
        self._note_dissent(piece, verdict)
        return verdict.difference and f"Intel's code disagrees with {verdict.reference}: {verdict.difference}"

    def _note_dissent(self, piece: Piece, verdict: Verdict) -> None:
        if verdict.dissent:
            self.doubts.append(
                f"node {piece.match.name!r} agrees with {RUNTIME}, but not with {STANDARD}: {verdict.dissent}"
            )

    def _maker(self, graph: Graph, piece: Piece, reason: str) -> Make:
        match = piece.match
        if not match.inputs:
            return self._constants(piece, reason)
        if piece.key not in self._known:
            log.info("Generating a kernel for %s (%s)", match.name, match.op)
            self._known[piece.key] = self._search(graph, piece)
        found = self._known[piece.key]
        if isinstance(found, str):
            raise CannotGenerate(found)
        rendered = found.rendered
        self._note_dissent(piece, found.verdict)
        self.made.append(
            GeneratedKernel(
                match.name,
                match.op,
                reason,
                rendered.scope,
                rendered.scratch,
                piece.operands != match.inputs,
                found.verdict.reference,
                found.verdict.microseconds,
                rendered.source,
            )
        )
        return partial(_custom_node, piece, rendered)

    def _constants(self, piece: Piece, reason: str) -> Make:
        """Intel's compiler would fold a node on constants, and never run its kernel."""
        examples = examples_for(piece) if all(map(has_value, piece.inputs)) else []
        if not examples:
            raise CannotGenerate("its inputs are all constant, and no reference computes it")
        match = piece.match
        pairs = zip(examples[0].expected, match.output_specs, strict=True)
        made = [constant(value.reshape(spec.shape).astype(NUMPY_TYPES[spec.dtype])) for value, spec in pairs]
        record = GeneratedKernel(
            match.name, match.op, reason, "tensor", 0, False, examples[0].reference, None, ""
        )
        self.made.append(record)
        return lambda match, inputs: made

    def _search(self, graph: Graph, piece: Piece) -> _Checked | str:
        """The first rendering that passes its trial, or why the last one did not."""
        examples = examples_for(piece)
        if not examples:
            return "neither ONNX's reference nor ONNX Runtime runs it, so a kernel could not be checked"
        refusals: list[str] = []
        failures: list[str] = []
        for spread in spreads_of(piece):
            for rendered in renderings(piece, spread, refusals):
                make = partial(_custom_node, piece, rendered)
                try:
                    verdict = try_alone(graph, piece, examples, self._compile, make)
                except MissingToolError:
                    raise
                except (InputError, KernelFault) as error:
                    failures.append(f"its C does not build or run: {_first_line(error)}")
                    continue
                if verdict.difference is None:
                    return _Checked(rendered, verdict)
                failures.append(f"its C disagrees with {verdict.reference}: {verdict.difference}")
        return (failures or refusals)[-1]


def _can_be_tried(piece: Piece) -> bool:
    specs = [*(one.spec for one in piece.inputs), *piece.match.output_specs]
    has_values = all(one in piece.match.inputs or has_value(one) for one in piece.inputs)
    return has_values and sum(spec.element_count for spec in specs) <= MAX_TRIED_ELEMENTS


def _custom_node(
    piece: Piece, rendered: Rendered, match: Selection, inputs: tuple[Tensor, ...]
) -> Sequence[Tensor]:
    current = dict(zip(match.inputs, inputs, strict=True))
    made = custom(
        *(current.get(one, one) for one in piece.operands),
        source=rendered.source.encode(),
        scope=rendered.scope,  # type: ignore[arg-type]
        scratch=rendered.scratch,
        name=match.name,
        _outputs=match.output_specs,
    )
    return made if isinstance(made, tuple) else [made]


def _first_line(error: BlobkitError) -> str:
    lines = error.cause.splitlines()
    return next((line for line in lines if "error: " in line), lines[0]).strip()
