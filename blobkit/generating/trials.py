"""Running a piece alone on the emulator, with Intel's code or a kernel, and judging it by its reference."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Protocol

import numpy as np

from blobkit._base.errors import BlobkitWarning
from blobkit.blob import Blob
from blobkit.generating.examples import DISTINCT_FLOATS, Example, fits
from blobkit.generating.operators import OUTGROWING, PICKING
from blobkit.generating.piece import Piece
from blobkit.generating.references import STANDARD, answers
from blobkit.graph import Graph, Tensor, input
from blobkit.graph.cutting import part_of
from blobkit.graph.matches import Selection
from blobkit.graph.selection import replace_with_custom
from blobkit.running.arrays import Array

Make = Callable[[Selection, tuple[Tensor, ...]], Sequence[Tensor]]


class Runnable(Protocol):
    blob: Blob
    input_contracts: Any

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]: ...

    def close(self) -> None: ...


Compile = Callable[[Graph], Runnable]  # for the emulator


@dataclass(frozen=True)
class Margin:
    relative: float  # of an element, plus of the mean magnitude
    absolute: float
    outliers: float  # the share of the elements that may miss it
    largest: float = float(np.finfo(np.float64).max)  # expected values beyond it are not judged


EXACT = Margin(1e-3, 1e-5, 0)
HALF = Margin(1e-2, 1e-4, 0)
# Intel's code computes in FP16, which now and then tips a rounding, and which ends at 65,504.
INTELS = Margin(2e-2, 1e-3, 0.005, float(np.finfo(np.float16).max))


@dataclass(frozen=True)
class Verdict:
    reference: str
    difference: str | None
    microseconds: float | None = None
    dissent: str | None = None  # the difference from ONNX's reference, if only ONNX Runtime agrees


def try_alone(
    graph: Graph, piece: Piece, examples: Sequence[Example], compile_graph: Compile, make: Make | None = None
) -> Verdict:
    """`make` gives the custom node to try in the place of Intel's code."""
    part, fed = _alone(graph, piece.match, make)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BlobkitWarning)
        program = compile_graph(part)
        try:
            dissent = None
            for example in examples:
                values = dict(zip(piece.inputs, example.inputs, strict=True))
                ports = zip(program.input_contracts, fed, strict=True)
                feeds = {port.name: values[tensor].reshape(port.shape) for port, tensor in ports}
                verdict = _judge(piece, example, list(program.run(feeds).values()), is_stock=make is None)
                if verdict.difference:
                    return verdict
                dissent = dissent or verdict.dissent
            microseconds = program.blob.estimate(feeds).total_us if make else None
            return Verdict(verdict.reference, None, microseconds, dissent)
        finally:
            program.close()


def is_whole(graph: Graph, match: Selection) -> bool:
    return set(graph.inputs) == set(match.inputs) and graph.outputs == match.outputs


def _alone(graph: Graph, match: Selection, make: Make | None) -> tuple[Graph, Sequence[Tensor]]:
    """A graph of the match, and what each of its inputs stands for."""
    if is_whole(graph, match):  # then the compiler's cache serves the model too
        return replace_with_custom(graph, match, make) if make else graph, graph.inputs
    if make is None:
        return part_of(graph, match.inputs, [one for one in match.outputs if one])
    inputs = tuple(input(f"x{at}", shape=one.shape, dtype=one.dtype) for at, one in enumerate(match.inputs))
    outputs = [new for old, new in zip(match.outputs, make(match, inputs), strict=True) if old]
    return Graph(inputs, outputs), match.inputs


def _judge(piece: Piece, example: Example, got: Sequence[Array], is_stock: bool) -> Verdict:
    """The two references differ in places, so agreeing with either will do. ONNX's own may dissent."""
    specs = [*(one.spec for one in piece.inputs), *piece.match.output_specs]
    margin = INTELS if is_stock else HALF if any(spec.dtype == "f16" for spec in specs) else EXACT
    if any(step.op in OUTGROWING for step in piece.steps):
        margin = replace(margin, largest=EXACT.largest)
    may_tie = is_stock and piece.steps[-1].op in PICKING and example.inputs[0].size > DISTINCT_FLOATS
    is_rounded = any(one.dtype.kind == "f" for one in example.inputs) and piece.steps[-1].op != "Cast"
    first: Verdict | None = None
    for reference, expected in chain(
        [(example.reference, example.expected)], answers(piece.model, example.inputs)
    ):
        if not fits(piece, expected):
            continue
        wanted = [one for one, tensor in zip(expected, piece.match.outputs, strict=True) if tensor]
        pairs = [pair for pair in zip(got, wanted, strict=True) if not may_tie or pair[0].dtype.kind == "f"]
        found = next(filter(None, (difference(*pair, margin, is_rounded) for pair in pairs)), None)
        if found is None:
            dissent = first.difference if first and first.reference == STANDARD else None
            return Verdict(reference, None, dissent=dissent)
        first = first or Verdict(reference, found)
    assert first is not None
    return first


def difference(got: Array, expected: Array, margin: Margin, is_rounded: bool = False) -> str | None:
    """What the reference leaves infinite or undefined is not judged. `is_rounded` bytes may be off by one."""
    have = got.ravel().astype(np.float64)
    want = expected.ravel().astype(np.float64)
    judged = np.abs(want) <= margin.largest
    if got.dtype.kind == "f":
        typical = np.abs(want[judged]).mean() if judged.any() else 0
        allowed = margin.absolute + margin.relative * (np.abs(want) + typical)
    else:
        judged = np.isfinite(want)
        allowed = np.array(1 if is_rounded and got.dtype in (np.int8, np.uint8) else 0)
    with np.errstate(all="ignore"):
        (wrong,) = np.nonzero(judged & ~(np.abs(have - want) <= allowed))
    if len(wrong) <= margin.outliers * len(want):
        return None
    at = wrong[0]
    return f"{len(wrong):,} of {len(want):,} values differ, such as {have[at]:.6g} for {want[at]:.6g}"
